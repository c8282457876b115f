"""Radial trajectories, (spokes, samples, 2) of (kx, ky) in cycles per pixel, and their density weights."""

import numpy as np

from ..arrays import Array
from ..compute.compiled import careful_kernel, kernel

GOLDEN_ANGLE_DEG = 90 * (5**0.5 - 1)
SAME_ANGLE = 1e-5  # radians; above the rounding of a trajectory in single precision
# In samples.
MAX_BEND = 0.15  # from a straight and even line; the projection takes spokes to be exactly that
MAX_MISS = 4  # between a spoke's line and k = 0: as much as the largest gradient delay
MIN_ROOM = 4  # on each side of k = 0
EDGE_SLACK = 2.01  # by which a delayed or off-centre spoke may reach beyond the matrix's edge


def tiny_golden_angle_deg(order: int) -> float:
    """111.25 degrees for order 1, 68.75 for 2, 23.63 for 7 (Wundrak et al., IEEE TMI 2015)."""
    return 180 / ((1 + 5**0.5) / 2 + order - 1)


def spoke_trajectory(angles_deg: Array, radii: Array) -> Array:
    """Spokes through the signed `radii` that, as in Gadgetron, point along angle + 180 degrees, from kx toward ky."""
    angles = np.deg2rad(np.asarray(angles_deg, np.float64) + 180)
    return np.stack([np.outer(np.cos(angles), radii), np.outer(np.sin(angles), radii)], -1).astype(np.float32)


def sample_steps(trajectory: Array) -> Array:
    """The step (spokes, 2) from one sample to the next."""
    return (trajectory[:, -1].astype(np.float64) - trajectory[:, 0]) / (trajectory.shape[1] - 1)


def directions(trajectory: Array) -> Array:
    """The unit vector (spokes, 2) along which each spoke is read."""
    steps = sample_steps(trajectory)
    return steps / np.hypot(steps[:, :1], steps[:, 1:])


def signed_radii(trajectory: Array) -> Array:
    """Each sample's place (spokes, samples) along its spoke, negative before the echo."""
    return _signed_radii(np.ascontiguousarray(trajectory, np.float32))


@careful_kernel
def _signed_radii(trajectory: Array) -> Array:
    radii = np.empty(trajectory.shape[:2], np.float32)
    for spoke in range(len(radii)):
        x, y = trajectory[spoke, -1, 0] - trajectory[spoke, 0, 0], trajectory[spoke, -1, 1] - trajectory[spoke, 0, 1]
        x, y = x / np.hypot(x, y), y / np.hypot(x, y)
        for n in range(trajectory.shape[1]):
            radii[spoke, n] = trajectory[spoke, n, 0] * x + trajectory[spoke, n, 1] * y
    return radii


def distances(points: Array) -> Array:
    """The lengths of (..., 2), many times faster than a norm along the last axis."""
    return np.sqrt(points[..., 0] ** 2 + points[..., 1] ** 2)


def scaled(trajectory: Array, factors: Array) -> Array:
    """Times `factors` for kx and ky. NumPy is slow to broadcast along so short an axis."""
    return trajectory * np.tile(factors.astype(np.float32), (trajectory.shape[1], 1))


def central_samples(trajectory: Array, limit: float) -> slice:
    """The samples that lie within `limit` of k = 0 on every spoke."""
    start, stop = _within(signed_radii(trajectory), limit * (1 + 1e-4))
    if stop - start < 2:
        raise ValueError("the spokes do not cross the centre of k-space; check the trajectory and its units")
    return slice(start, stop)


@careful_kernel
def _within(radii: Array, limit: float) -> tuple[int, int]:
    start, stop = 0, radii.shape[1]
    for spoke in range(len(radii)):
        while start < stop and not abs(radii[spoke, start]) <= limit:
            start += 1
        while start < stop and not abs(radii[spoke, stop - 1]) <= limit:
            stop -= 1
    return start, stop


def density_weights(trajectory: Array, widest: float = np.inf) -> Array:
    """The area of k-space (spokes, samples) that each sample stands for.

    A spoke owns half the angle to each neighbour, and twice that where an asymmetric echo leaves it no opposite
    half. `widest` caps the width across the spoke: one cycle per field of view is all that a sample really covers.
    """
    steps = sample_steps(trajectory)
    angles = np.arctan2(steps[:, 1], steps[:, 0]) % np.pi
    return _areas(signed_radii(trajectory), steps, angles, angles.argsort(), np.float32(min(widest, 1e30)))


@kernel
def _areas(radii: Array, steps: Array, angles: Array, order: Array, widest: float) -> Array:
    areas, n_spokes, start = np.empty_like(radii), len(order), 0
    while start < n_spokes:
        # Repeats of one angle share its sector equally.
        stop = start + 1
        while stop < n_spokes and angles[order[stop]] - angles[order[start]] < SAME_ANGLE:
            stop += 1
        before = angles[order[start - 1]] - np.pi * (start == 0)
        after = angles[order[stop % n_spokes]] + np.pi * (stop == n_spokes)
        sector = np.float32((after - before) / 2 / (stop - start))
        for spoke in order[start:stop]:
            spacing = np.float32(np.hypot(steps[spoke, 0], steps[spoke, 1]))
            paired = min(abs(radii[spoke, 0]), abs(radii[spoke, -1])) + np.float32(1.5) * spacing
            for n in range(radii.shape[1]):
                # A sixth of a step at k = 0 makes the sum over samples equal the integral of the ramp.
                width = max(abs(radii[spoke, n]), spacing / np.float32(6)) * sector
                areas[spoke, n] = spacing * min(width + width if abs(radii[spoke, n]) > paired else width, widest)
        start = stop
    return areas


@careful_kernel
def check_spokes(trajectory: Array) -> tuple[bool, bool, Array]:
    """Whether the middle half of every spoke is straight and even, and whether its line passes k = 0 with room on
    each side; and which samples lie on all those lines and within +-0.5."""
    n_samples = trajectory.shape[1]
    first, last = n_samples // 4, n_samples - n_samples // 4 - 1
    straight, crossing, kept = True, True, np.ones(n_samples, np.bool_)
    for spoke in trajectory:
        x, y = np.float64(spoke[first, 0]), np.float64(spoke[first, 1])
        step_x, step_y = (spoke[last, 0] - x) / (last - first), (spoke[last, 1] - y) / (last - first)
        spacing = np.hypot(step_x, step_y)
        # In samples: how far the line passes from k = 0, and which sample is nearest to it.
        miss, centre = (x * step_y - y * step_x) / spacing**2, first - (x * step_x + y * step_y) / spacing**2
        crossing &= abs(miss) <= MAX_MISS and MIN_ROOM <= centre <= n_samples - 1 - MIN_ROOM
        for n in range(n_samples):
            off = abs(spoke[n, 0] - x - step_x * (n - first)) + abs(spoke[n, 1] - y - step_y * (n - first))
            straight &= off < MAX_BEND * spacing or not first <= n <= last
            kept[n] &= off < MAX_BEND * spacing and (abs(n - centre) - EDGE_SLACK) * spacing <= 0.5
    return straight, crossing, kept
