"""Noticing from the data alone that the imaging plane has changed."""

import numpy as np

from ..arrays import Array, Shape
from ..compute.compiled import kernel
from .calibration import CELLS, coarse_spokes
from .trajectory import directions, signed_radii

MEMORY_SPOKES = 89
NEAR_CYCLES = 0.12  # per field of view: samples this close agree unless the object has changed
MIN_CHANGE = 0.03  # of the energy compared; a beating heart and breathing stay below it
SURE_CHANGE = 0.25  # unrelated planes differ by 0.3 to 1
TIMES_USUAL = 6
# Opposed fat can cancel water at k = 0. The energy compared then counts as this share of that within so many cycles.
CENTRAL_SHARE, CENTRAL_CYCLES = 0.3, 2
_RADII = np.linspace(-8, 8, 17, dtype=np.float32)  # cycles per field of view


class PlaneWatch:
    """Compares the middle of each spoke with that of the recent spoke nearest in angle, on the raw channels."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self._profiles: Array = np.zeros((0, 0, 0), np.complex64)
        self._directions: Array = np.zeros((0, 2))
        self._usual: float | None = None

    def __call__(self, kspace: Array, trajectory: Array) -> int | None:
        """The first of these spokes (channels, spokes, samples) that shows another plane, or None."""
        profiles, along = self._centres(kspace, trajectory)
        first = None
        if self._profiles.shape[1:] == profiles.shape[1:]:
            change = _changes(profiles, along, self._profiles, self._directions)
            usual = 0.03 if self._usual is None else self._usual
            # A change lasts to the end of the frame; a lone odd spoke within it is a spike, not a change.
            limit = min(max(TIMES_USUAL * usual, MIN_CHANGE), usual + SURE_CHANGE)
            tails = np.cumsum(np.log(change / limit + 1e-6).clip(-1, 1)[::-1])[::-1]
            if tails.max() <= 0.9:
                self._usual = usual + 0.2 * (float(np.mean(np.minimum(change, limit))) - usual)
                self._profiles = np.concatenate([self._profiles, profiles])[-MEMORY_SPOKES:]
                self._directions = np.concatenate([self._directions, along])[-MEMORY_SPOKES:]
                return None
            first = int(tails.argmax())
            # A scan that is merely restless thus soon stops restarting.
            self._usual = max(2 * usual, 0.03)
        self._profiles, self._directions = profiles[first:], along[first:]
        return first

    def _centres(self, kspace: Array, trajectory: Array) -> tuple[Array, Array]:
        """The spokes sinc-interpolated to common radii, (spokes, channels, radii), and their directions."""
        samples, points = coarse_spokes(kspace, trajectory, self.shape)
        weights = _interpolators(signed_radii(points), np.float32(CELLS))
        return np.ascontiguousarray(samples.swapaxes(0, 1) @ weights, np.complex64), directions(points)


@kernel
def _interpolators(radii: Array, unit: float) -> Array:
    weights = np.zeros((*radii.shape, len(_RADII)), np.complex64)
    for spoke in range(len(radii)):
        step = (radii[spoke, -1] - radii[spoke, 0]) / (radii.shape[1] - 1)
        for place in range(len(_RADII)):
            first = (radii[spoke, 0] - _RADII[place] / unit) / step
            sine = np.sin(np.pi * first) / np.pi  # it only changes its sign from sample to sample
            for n in range(radii.shape[1]):
                weights[spoke, n, place] = sine / (first + n) if abs(first + n) > 1e-6 else 1
                sine = -sine
    return weights


@kernel
def _changes(profiles: Array, along: Array, old_profiles: Array, old_along: Array) -> Array:
    """For each spoke, the energy of its difference from the nearest old one, as a share of both."""
    changes = np.empty(len(along))
    for spoke in range(len(along)):
        nearest, cosine = 0, 0.0
        for other in range(len(old_along)):
            product = along[spoke, 0] * old_along[other, 0] + along[spoke, 1] * old_along[other, 1]
            if abs(product) > abs(cosine):
                nearest, cosine = other, product
        difference, both, central = 0.0, 1e-300, 0.0
        for place in range(len(_RADII)):
            radius = abs(_RADII[place])
            compared = radius * np.sqrt(max(1 - cosine**2, 0)) <= NEAR_CYCLES
            for coil in range(profiles.shape[1] if compared or radius <= CENTRAL_CYCLES else 0):
                new = np.complex128(profiles[spoke, coil, place])
                old = np.complex128(old_profiles[nearest, coil, -1 - place if cosine < 0 else place])
                energy = (radius + 0.25) * (new * np.conj(new) + old * np.conj(old)).real
                central += energy if radius <= CENTRAL_CYCLES else 0
                if compared:
                    difference += (radius + 0.25) * ((new - old) * np.conj(new - old)).real
                    both += energy
        changes[spoke] = difference / max(both, CENTRAL_SHARE * central)
    return changes
