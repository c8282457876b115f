"""Radial trajectories, (spokes, samples, 2) of (kx, ky) in cycles per pixel, and their density weights."""

import numpy as np

from .arrays import Array

GOLDEN_ANGLE_DEG = 90 * (5**0.5 - 1)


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
    along = directions(trajectory).astype(np.float32)
    return trajectory[..., 0] * along[:, :1] + trajectory[..., 1] * along[:, 1:]


def distances(points: Array) -> Array:
    """The lengths of (..., 2), many times faster than a norm along the last axis."""
    return np.sqrt(points[..., 0] ** 2 + points[..., 1] ** 2)


def central_samples(trajectory: Array, limit: float) -> slice:
    """The samples that lie within `limit` of k = 0 on every spoke."""
    within = np.flatnonzero((np.abs(signed_radii(trajectory)) <= limit * (1 + 1e-4)).all(0))
    if len(within) < 2:
        raise ValueError("the spokes do not cross the centre of k-space; check the trajectory and its units")
    return slice(within[0], within[-1] + 1)


def density_weights(trajectory: Array, widest: float = np.inf) -> Array:
    """The area of k-space (spokes, samples) that each sample stands for.

    A spoke owns half the angle to each neighbour, and twice that where an asymmetric echo leaves it no opposite
    half. `widest` caps the width across the spoke: one cycle per field of view is all that a sample really covers.
    """
    steps = sample_steps(trajectory)
    spacing = distances(steps).astype(np.float32)[:, None]
    angles = np.arctan2(steps[:, 1], steps[:, 0]) % np.pi
    # Repeats of one angle share its sector equally.
    unique, which, repeats = np.unique(angles.round(5), return_inverse=True, return_counts=True)
    around = np.concatenate([unique[-1:] - np.pi, unique, unique[:1] + np.pi])
    sectors = ((around[2:] - around[:-2]) / 2 / repeats).astype(np.float32)[which, None]
    radii = np.abs(signed_radii(trajectory))
    unpaired = radii > np.minimum(radii[:, :1], radii[:, -1:]) + 1.5 * spacing
    # A sixth of a step at k = 0 makes the sum over samples equal the integral of the ramp.
    widths = np.maximum(radii, spacing / 6) * sectors * (np.float32(1) + unpaired)
    return (spacing * np.minimum(widths, np.float32(widest))).astype(np.float32, copy=False)
