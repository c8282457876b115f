"""Where a readout's samples lie: from a stored trajectory in any unit, or from the header."""

from typing import Literal

import ismrmrd
import numpy as np

from ...mrd.echoes import echo_length, looks_oversampled, stated_centres, true_centre
from ...mrd.header import Header
from ...mrd.readouts import head_of, kept_samples
from ...mri.arrays import Array
from ...mri.radial.trajectory import check_spokes, distances

Units = Literal[
    "auto", "cycles_per_pixel", "cycles_per_fov", "radians", "per_metre", "radians_per_metre", "per_cm", "per_mm"
]
MIN_SAMPLES = 16
SLACK = 1.1  # between a header's matrix and the samples that it stands for
EXACT = 0.015  # between a stored trajectory's spacing and the field of view that it stands for
USUAL_OVERSAMPLING = 1, 1.25, 1.5, 2, 4
MAX_PIXEL_RATIO = 1000  # of encoded to recon pixels; no real scan comes near it
MAX_OFF_EDGE = 0.12  # of the matrix's edge, within which spokes must end where only their reach tells the unit
PIXEL_REACH = 0.2, 0.56  # of a trajectory in cycles per pixel


def _encoded(header: Header) -> tuple[float, float]:
    """The encoded matrix along x, and its field of view over the image's. Without them, those of the image."""
    matrix, fov_mm = header.number("encoding/encodedSpace/matrixSize/x", 0), header.size_mm("encoded", "x")
    if min(matrix, fov_mm, header.size_mm("recon", "x")) <= 0:
        return header.shape[1], 1
    return matrix, fov_mm / header.fov_mm[0]


def aspect(header: Header) -> Array:
    """The factors that turn (kx, ky) in cycles per pixel width into cycles per pixel of the recon matrix."""
    pixel_mm = np.array(header.fov_mm[:2]) / header.shape[::-1]
    return pixel_mm / pixel_mm[0]


def to_recon_pixels(header: Header, n_samples: int) -> Array:
    """The factors that turn (kx, ky) in cycles per encoded pixel into cycles per pixel of the recon matrix."""
    matrix, stated = _encoded(header)
    # Some converters count the readout oversampling in the field of view and leave it out of the matrix.
    if stated * SLACK > 2 and n_samples > SLACK * matrix:
        matrix *= 2
    factors = aspect(header) * matrix / (stated * header.shape[1])
    if not 1 / MAX_PIXEL_RATIO < factors.min() <= factors.max() < MAX_PIXEL_RATIO:
        raise ValueError("the header's encoded and recon pixels differ over a thousandfold; check its fields of view")
    return factors


def is_interpolated(header: Header) -> bool:
    """Whether the encoded matrix along x may be finer than the data. Siemens's then has half the image's lines."""
    n_lines = header.number("encoding/encodedSpace/matrixSize/y", 0)
    is_halved = abs(2 * n_lines - header.shape[0]) <= 1 and _encoded(header) == (header.shape[1], 1)
    return header.vendor.encodes_interpolated or is_halved


def readout_oversampling(header: Header, length: int, kspace: Array) -> float:
    """The field of view of spokes whose whole echoes have `length` samples, over the image's."""
    (matrix, stated), vendor = _encoded(header), header.vendor
    if vendor.encodes_interpolated:
        return stated
    if stated * SLACK > 2:
        was_removed = 2 * length < SLACK * matrix and not looks_oversampled(kspace)
        return stated / 2 if was_removed else stated
    # The header leaves the oversampling out, so the samples beyond its matrix are that, unless it is interpolated.
    implied = stated * length / matrix
    if vendor.always_oversamples:
        return 2 if implied > SLACK or is_interpolated(header) or looks_oversampled(kspace) else stated
    if is_interpolated(header) and looks_oversampled(kspace):
        return 2
    if any(abs(implied / usual - 1) < 2 * EXACT for usual in (stated, *USUAL_OVERSAMPLING)):
        return implied
    return 2 if looks_oversampled(kspace) else max(stated, implied)


def forward(readout: ismrmrd.Acquisition) -> ismrmrd.Acquisition:
    """A reversed spoke without a trajectory, flipped where that puts its echo at the sample of the others."""
    samples, (other, stored) = readout.data[:, kept_samples(readout)], stated_centres(readout)
    n_samples = samples.shape[1]
    centre = stored
    if abs(other - stored) > 1:  # an asymmetric echo, whose peak shows how `center_sample` counts
        centre = true_centre(np.square(np.abs(samples), dtype=float).sum(0), [stored, other])
    head = head_of(readout)
    if centre > n_samples // 2 or centre == n_samples // 2 - 1:
        head.clear_flag(ismrmrd.ACQ_IS_REVERSE)
        samples, centre = samples[:, ::-1], n_samples - 1 - centre
    elif centre == stored:
        return readout
    head.center_sample, data = centre + readout.discard_pre, readout.data.copy()
    data[:, kept_samples(readout)] = samples
    return ismrmrd.Acquisition(head, data, readout.traj)


def nominal_radii(readout: ismrmrd.Acquisition, kspace: Array, header: Header, oversampling: float | None) -> Array:
    """The kept samples' places along the spokes of `kspace`, in cycles per field of view of the image."""
    n_samples, stated = kspace.shape[2], stated_centres(readout)[-1]
    power = np.square(np.abs(kspace), dtype=float).sum((0, 1))
    centre = true_centre(power, [stated if 0 <= stated < n_samples else n_samples // 2])
    oversampling = oversampling or readout_oversampling(header, echo_length(n_samples, centre), kspace)
    return (np.arange(n_samples) - centre) / oversampling


def _divisors(header: Header, n_samples: int) -> dict[Units, list[float]]:
    """For each unit, its value of one cycle per encoded pixel."""
    width = to_recon_pixels(header, n_samples)[0] * header.shape[1]
    per_mm = width / header.fov_mm[0]
    return {
        "cycles_per_pixel": [1],
        "radians": [2 * np.pi],
        # The field of view meant may be the recon one or the oversampled one.
        "cycles_per_fov": [width, _encoded(header)[0], n_samples],
        "per_metre": [1000 * per_mm],
        "radians_per_metre": [2000 * np.pi * per_mm],
        "per_cm": [10 * per_mm],
        "per_mm": [per_mm],
    }


def unit_divisor(header: Header, units: Units, n_samples: int, reach: float, spacing: float) -> float:
    """What a stored trajectory is divided by to be in cycles per encoded pixel.

    In the right unit, samples lie as far apart as the field of view asks, and spokes end near the matrix's edge.
    """
    divisors = _divisors(header, n_samples)
    if units != "auto":
        return min(divisors[units], key=lambda divisor: abs(divisor - 2 * reach))
    width, stated = divisors["cycles_per_fov"][0], _encoded(header)[1]
    within = [
        each for of_unit in divisors.values() for each in of_unit if PIXEL_REACH[0] < reach / each < PIXEL_REACH[1]
    ]

    def is_spaced(divisor: float, oversampling: float) -> bool:
        return abs(spacing * width * oversampling / divisor - 1) < EXACT

    def off_edge(divisor: float) -> float:
        return abs(2 * reach / divisor - 1)

    if 1 in within and is_spaced(1, stated):
        return 1
    if spaced := [each for each in within if any(is_spaced(each, oversampling) for oversampling in (stated, 1, 2))]:
        return min(spaced, key=lambda each: (off_edge(each) > SLACK - 1, not is_spaced(each, stated)))
    if 1 in within:
        return 1
    if within and off_edge(nearest := min(within, key=off_edge)) < MAX_OFF_EDGE:
        return nearest
    raise ValueError(f"the stored trajectory reaches {reach:.4g}, which fits no usual unit; set Trajectory.units")


def respaced(
    header: Header, factors: Array, kspace: Array, divisor: float, spacing: float, oversampling: float | None
) -> Array:
    """`to_recon_pixels`, for a stored trajectory whose pixel may be the acquired one and not the encoded one."""
    if oversampling is None and divisor in (1, 2 * np.pi) and is_interpolated(header) and spacing:
        length = round(divisor / spacing)
        if looks_oversampled(kspace):
            oversampling = readout_oversampling(header, length, kspace)
    return (
        aspect(header) * divisor / (spacing * oversampling * header.shape[1]) if oversampling and spacing else factors
    )


def extent(points: Array) -> tuple[float, float]:
    """How far spokes (spokes, samples, 2) reach, and their samples' spacing clear of any ramps."""
    first, last = points.shape[1] // 4, 3 * points.shape[1] // 4
    points = points.astype(float)  # a damaged value's square may not fit single precision
    return float(distances(points).max()), float(distances(points[0, last] - points[0, first])) / (last - first)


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
