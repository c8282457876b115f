"""Where a readout's samples lie: from a stored trajectory in any unit, or from the header."""

from typing import Literal

import ismrmrd
import numpy as np

from ...mrd.header import Header
from ...mrd.readouts import kept_samples
from ...mri.arrays import Array
from ...mri.radial.trajectory import check_spokes, distances

Units = Literal["auto", "cycles_per_pixel", "cycles_per_fov", "radians"]
MIN_SAMPLES = 16


def to_recon_pixels(header: Header, n_samples: int) -> Array:
    """The factors that turn (kx, ky) in cycles per encoded pixel into cycles per pixel of the recon matrix."""
    pixel_mm = np.array(header.fov_mm[:2]) / header.shape[::-1]
    matrix, fov_mm = (header.number(f"encoding/encodedSpace/{name}/x", 0) for name in ("matrixSize", "fieldOfView_mm"))
    if min(matrix, fov_mm, header.number("encoding/reconSpace/fieldOfView_mm/x", 0)) <= 0:
        matrix, fov_mm = 1, pixel_mm[0]
    # Some converters count the readout oversampling in the field of view and leave it out of the matrix.
    elif fov_mm > 1.9 * header.fov_mm[0] and n_samples > 1.1 * matrix:
        matrix *= 2
    factors = pixel_mm / (fov_mm / matrix)
    if not 1e-3 < factors.min() <= factors.max() < 1e3:
        raise ValueError("the header's encoded and recon pixels differ over a thousandfold; check its fields of view")
    return factors


def nominal_radii(readout: ismrmrd.Acquisition) -> Array:
    """The kept samples' places along the spoke, in cycles per encoded pixel. The longer side ends at 0.5."""
    kept = kept_samples(readout)
    centre = (
        readout.center_sample
        if 0 < readout.center_sample < readout.number_of_samples
        else (kept.start + kept.stop) // 2
    )
    offsets = np.arange(kept.start, kept.stop) - centre
    return offsets / (2 * max(-offsets[0], offsets[-1] + 1))


def unit_divisor(points: Array, units: Units, header: Header) -> float:
    """What a stored trajectory (..., samples, 2) is divided by to be in cycles per encoded pixel."""
    reach = float(distances(points).max())
    if units == "cycles_per_pixel" or (units == "auto" and 0.2 < reach < 0.56):
        return 1
    if units == "radians" or (units == "auto" and 2.5 < reach < 3.5):
        return 2 * np.pi
    # The field of view meant may be the recon one or the oversampled one.
    sizes = np.array([header.shape[1], header.number("encoding/encodedSpace/matrixSize/x", 0), points.shape[-2]])
    size = sizes[np.abs(sizes - 2 * reach).argmin()]
    if units == "cycles_per_fov" or abs(size - 2 * reach) < 0.12 * size:
        return float(size)
    raise ValueError(f"the stored trajectory reaches {reach:.4g}, which fits no usual unit; set Trajectory.units")


def usable_samples(trajectory: Array) -> slice:
    """The samples that are evenly spaced on straight spokes and within the recon matrix: ramps and excess are cut."""
    straight, crossing, kept = check_spokes(np.ascontiguousarray(trajectory, np.float32))
    if not straight:
        raise ValueError("the readouts are not straight, evenly sampled spokes; this pipeline takes 2-D radial scans")
    if not crossing:
        raise ValueError("the readouts do not cross the centre of k-space; this pipeline takes 2-D radial spokes")
    kept = np.flatnonzero(kept)
    if len(kept) < MIN_SAMPLES:
        raise ValueError("the spokes have too few samples within the recon matrix; check the header's fields of view")
    return slice(kept[0], kept[-1] + 1)
