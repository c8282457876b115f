"""Where k = 0 lies and how far samples are oversampled. Headers and counters can be wrong, so the data have a say."""

from collections.abc import Sequence

import ismrmrd
import numpy as np
from scipy import fft

from ..mri.arrays import Array
from .header import Header
from .readouts import kept_samples

NEAR = 4  # samples or lines by which gradient delays and the object's phase may move the peak
PROMINENCE = 10  # how much more power a peak needs than the stated centre, to overrule it
MAX_OUTER_SHARE = 0.02  # of the power, in the half of a profile that oversampling adds


def conventional(samples: Array, header: Header) -> Array:
    """With our Fourier sign, under which the image lies along +read_dir and +phase_dir."""
    return samples.conj() if header.vendor.opposite_sign else samples


def stated_centres(readout: ismrmrd.Acquisition) -> list[int]:
    """Which of the kept samples may be k = 0, in the order in which they are stored.

    A reversed readout's `center_sample` counts the samples after flipping in some files, and as stored in others.
    """
    kept = kept_samples(readout)
    centre = (readout.center_sample or (kept.start + kept.stop) // 2) - kept.start
    return [kept.stop - kept.start - 1 - centre, centre] if readout.is_flag_set(ismrmrd.ACQ_IS_REVERSE) else [centre]


def true_centre(power: Array, stated: Sequence[int], shift: int = 0) -> int:
    """The stated centre that is nearest to the peak of `power`, or the peak itself where it clearly refutes them.

    `power` is 0 where nothing was measured. `shift` is how far the peak is known to lie beyond the centre.
    """
    peak, measured = int(power.argmax()), np.flatnonzero(power)
    if not len(measured):
        return stated[0]
    centre = min(stated, key=lambda each: abs(peak - shift - each))
    around = power[max(0, centre - NEAR // 2) : max(0, centre + NEAR // 2 + 1)]
    is_inside = measured[0] + NEAR < peak < measured[-1] - NEAR  # a scan that stopped short peaks at its last line
    is_clear = abs(peak - centre) > NEAR and power[peak] > PROMINENCE * around.max(initial=0)
    return peak if is_inside and is_clear else centre


def centre_line(counters: Array, powers: Array, stated: int, marked: set[int]) -> int:
    """The counter of k = 0, for lines with these counters and powers.

    With partial Fourier, the headers of the Siemens and Philips converters still name the middle line. The former
    marks the true one in `idx.user[5]`, and the true partition in `idx.user[6]`: `marked` holds those values.
    """
    power = np.zeros(counters.max() + 1)
    np.maximum.at(power, counters, powers)
    marks = [mark for mark in marked if len(marked) == 1 and mark and abs(mark - power.argmax()) <= NEAR]
    return true_centre(power, [stated, *marks])


def echo_length(n_samples: int, centre: int) -> int:
    """The samples that an asymmetric echo would have if it were whole."""
    return 2 * max(centre, n_samples - centre)


def looks_oversampled(samples: Array) -> bool:
    """Whether the object keeps to the middle half of the profiles of these readouts (..., samples)."""
    scaled = samples / (np.abs(samples).max() or 1)
    power = np.square(np.abs(fft.fft(scaled))).reshape(-1, samples.shape[-1]).sum(0)
    power -= power.min()  # the noise
    outer = np.abs(fft.fftfreq(len(power))) > 0.25
    return bool(power[outer].sum() < MAX_OUTER_SHARE * power.sum())
