"""Whether a signal model describes a slice as a whole and, if it does not, the likely cause.

The limits lie between what simulated scans give when they are sound and when their times or sequence are wrong.
"""

from dataclasses import dataclass

import numpy as np

from ...mri.arrays import Array
from ...mri.mapping.misfit import misfit, systematic_misfit
from ...mri.mapping.sequences import DECAYS
from .sequence import KINDS, Protocol

BRIGHT = 0.25  # of bright tissue; fainter pixels are not judged
MAX_MISFIT = 0.05  # opposed fat, or shots whose gains differ by 5 %, leave up to 0.03
MAX_ECHO_MISFIT = 0.1  # one exponential leaves 0.08 of echoes that are refocused by 120 degrees
GROSS = 2  # times those limits, in three quarters of the tissue
MAX_AT_LIMIT, GROSS_AT_LIMIT = 0.25, 0.75  # shares of the tissue; at an SNR of 10 a sound scan has up to 0.13
NOISE_MISFIT = 0.25  # a slice that scatters more than this holds no tissue to judge by
MAX_LISTED = 12


@dataclass(frozen=True)
class Mismatch:
    text: str
    is_gross: bool  # nearly all the tissue is affected, so motion or flow cannot be the cause


def listed(numbers: Array | list[int]) -> str:
    return ", ".join(f"{number:.5g}" for number in numbers[:MAX_LISTED]) + ", ..." * (len(numbers) > MAX_LISTED)


def judged_pixels(images: Array, residuals: Array, fitted: Array, level: float) -> Array:
    """(z, y, x): the bright ones among those `fitted`; none if the slice is only noise."""
    tissue = fitted & (images.max(0) > BRIGHT * level)
    if not tissue.any():
        return tissue
    scatter = misfit(images, residuals) - systematic_misfit(images, residuals)
    return tissue & (np.median(scatter[tissue]) < NOISE_MISFIT)


def mismatch(protocol: Protocol, images: Array, residuals: Array, at_limit: Array, tissue: Array) -> Mismatch | None:
    """`images` and `residuals` are (contrasts, z, y, x), and the others are masks (z, y, x)."""
    limit = MAX_ECHO_MISFIT if protocol.sequence == "spin_echo" and not protocol.simulated else MAX_MISFIT
    quartile, median = np.quantile(systematic_misfit(images, residuals)[tissue], (0.25, 0.5))
    share = at_limit[tissue].mean()
    signs = [f"it misses the signal by {median:.0%}"] if median > limit else []
    signs += [f"{share:.0%} of the tissue ends at a limit of its range"] if share > MAX_AT_LIMIT else []
    if not signs:
        return None
    cause = _likely_cause(protocol, images[:, tissue].mean(1), median > limit)
    return Mismatch(f"{', and '.join(signs)}. {cause}", bool(quartile > GROSS * limit or share > GROSS_AT_LIMIT))


def _likely_cause(protocol: Protocol, strengths: Array, misses: bool) -> str:
    if protocol.sequence not in KINDS:
        return "The sequence file may not describe this scan; check its order of images, its times and its ranges"
    times = np.array(protocol.timing.times_ms)
    steps = np.diff([strengths[times == time].mean() for time in np.unique(times)])
    if (steps > 0).all() if protocol.sequence in DECAYS else (steps < 0).all():
        trend = "grows" if steps[0] > 0 else "falls"
        cause = (
            f"The signal only {trend} with time, so the sequence is not {protocol.sequence} or the times are reversed"
        )
    elif misses:
        cause = (
            f"The times are likely wrong or in another order than the images, or the scan is not {protocol.sequence}"
        )
    else:
        cause = f"The sequence is likely not {protocol.sequence}, or the times are wrong"
    return f"{cause}; check the properties sequence and times_ms (now {listed(times)})"
