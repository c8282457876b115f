"""Telling from the data which angle step a scan used.

Close to k = 0, the signal on a circle holds only a few angular harmonics. With the right angles the samples of all
spokes fit them, and with wrong ones they do not. A mirror image fits as well, so the sign is a convention.
"""

import numpy as np

from ..arrays import Array
from .delays import windowed_sinc

N_HARMONICS = 3
ROUGHNESS = 0.3, 0.1, 0, 0, 0, 0.1, 0.3  # of the harmonics from -3 to 3
MIN_LIKENESS = 0.8  # of the channels' pattern at the echo, from spoke to spoke
# Each echo's power over its median sample's, and the most by which echoes differ, as on the way to the steady state.
MIN_PROMINENCE, MAX_POWER_RATIO = 20, 10
SURE_PROMINENCE, SURE_POWER_RATIO = 100, 4  # enough by themselves, where gradient delays spoil the likeness


def cross_one_point(kspace: Array) -> bool:
    """Whether the readouts (channels, readouts, samples) all pass through one sharp peak, as spokes do at k = 0."""
    samples = kspace.astype(np.complex128)
    power = np.square(np.abs(samples)).sum(0)
    peaks = power.max(1)
    floors = np.median(power, 1)

    def is_even(prominence: float, ratio: float) -> bool:
        return bool((peaks > prominence * floors).all() and peaks.max() <= ratio * peaks.min())

    if is_even(SURE_PROMINENCE, SURE_POWER_RATIO):
        return True
    centres = samples[..., power.sum(0).argmax()]
    strengths = np.linalg.svd(centres, compute_uv=False) ** 2
    return is_even(MIN_PROMINENCE, MAX_POWER_RATIO) and bool(strengths[0] > MIN_LIKENESS * strengths.sum())


def ring_samples(kspace: Array, radii: Array) -> Array:
    """(2 * spokes, channels): the spokes at half a cycle per field of view after k = 0, then as far before it.

    `radii` (samples,) are in cycles per field of view. They are centred on the echo, to allow for a delay.
    """
    spacing, near = radii[1] - radii[0], np.abs(radii) <= 6
    samples, radii = kspace[..., near].astype(np.complex128), radii[near]
    samples /= np.abs(samples).max() or 1
    power = (np.abs(samples) ** 2).sum((0, 1)) ** 3
    distance = (radii[:, None] - radii @ power / (power.sum() or 1) - np.array([0.5, -0.5])) / spacing
    ring = (samples @ windowed_sinc(distance)).transpose(2, 1, 0)
    # Each spoke's own gain and phase, as on the way to the steady state, say nothing about its angle.
    centres = ring.sum(0)
    typical = np.linalg.svd(centres, full_matrices=False)[2][0]
    gains = centres @ typical.conj() if len(kspace) > 1 else np.ones(len(centres))
    return (ring / np.where(gains == 0, 1, gains)[:, None]).reshape(-1, len(kspace))


def channel_pattern(ring: Array) -> Array:
    """Without what all channels share. Coils stay put as the patient breathes, so only wrong angles turn this."""
    if ring.shape[1] == 1:
        return np.abs(ring).astype(complex)
    shared = ring @ np.linalg.svd(ring, full_matrices=False)[2][0].conj()
    return ring / np.where(shared == 0, 1, shared)[:, None]


def misfit(ring: Array, angles_deg: Array, smooth: bool = False) -> Array:
    """For each row of `angles_deg` (candidates, spokes), the share of the variation around `ring` left unexplained.

    A third of the true step explains the first harmonic as its third. With `smooth`, higher harmonics count for less.
    """
    around = np.deg2rad(np.concatenate([angles_deg, angles_deg + 180], 1))
    basis = np.exp(1j * around[..., None] * np.arange(-N_HARMONICS, N_HARMONICS + 1))
    varying = ring - ring.mean(0)
    adjoint = basis.conj().swapaxes(1, 2)
    projections = adjoint @ varying
    ridge = 1e-3 + smooth * len(ring) * np.array(ROUGHNESS)
    weights = np.linalg.solve(adjoint @ basis + np.diag(ridge), projections)
    explained = (projections.conj() * weights).real.sum((1, 2))
    return 1 - explained / (np.vdot(varying, varying).real + 1e-300)


def step_error(ring: Array, angles_deg: Array, numbers: Array) -> tuple[float, float]:
    """What must be added to the step so that spokes with these `numbers` fit best, and the misfit that is then left."""
    shares, turn_deg = (numbers - numbers.min()) / max(1, np.ptp(numbers)), 0.0
    for offsets in np.linspace(-60, 60, 9), np.linspace(-5, 5, 3):
        errors = misfit(ring, angles_deg + np.outer(turn_deg + offsets, shares))
        best = int(np.clip(errors.argmin(), 1, len(errors) - 2))
        before, middle, after = errors[best - 1 : best + 2]
        vertex = np.clip((before - after) / max(2 * (before - 2 * middle + after), 1e-12), -1, 1)
        turn_deg += offsets[best] + vertex * (offsets[1] - offsets[0])
    return float(turn_deg / max(1, np.ptp(numbers))), float(errors.min())
