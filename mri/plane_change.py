"""Noticing from the data alone that the imaging plane has changed."""

import numpy as np

from .arrays import Array, Shape
from .calibration import CELLS, coarse_spokes
from .trajectory import directions, signed_radii

MEMORY_SPOKES = 89
NEAR_CYCLES = 0.12  # per field of view: samples this close agree unless the object has changed
LEAST_CHANGE = 0.03  # of the energy compared; a beating heart and breathing stay below it
SURE_CHANGE = 0.25  # unrelated planes differ by 0.3 to 1
TIMES_USUAL = 6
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
            change = self._change(profiles, along)
            usual = 0.03 if self._usual is None else self._usual
            # A change lasts to the end of the frame; a lone odd spoke within it is a spike, not a change.
            limit = np.clip(TIMES_USUAL * usual, LEAST_CHANGE, usual + SURE_CHANGE)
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
        radii = signed_radii(points) * CELLS
        distance = (radii[:, :, None] - _RADII) / (radii[0, 1] - radii[0, 0])
        return samples.swapaxes(0, 1) @ np.sinc(distance).astype(np.complex64), directions(points)

    def _change(self, profiles: Array, along: Array) -> Array:
        cosines = along @ self._directions.T
        nearest = np.abs(cosines).argmax(1)
        cosine = cosines[np.arange(len(along)), nearest]
        earlier = np.where(cosine[:, None, None] < 0, self._profiles[nearest, :, ::-1], self._profiles[nearest])
        apart = np.abs(_RADII) * np.sqrt(np.maximum(1 - cosine[:, None] ** 2, 0))
        weights = (apart <= NEAR_CYCLES) * (np.abs(_RADII) + 0.25)

        def energy(values: Array) -> Array:
            return (np.square(np.abs(values), dtype=np.float64).sum(1) * weights).sum(1)

        return energy(profiles - earlier) / (energy(profiles) + energy(earlier) + 1e-300)
