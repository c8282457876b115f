"""Low-resolution coil images that follow a scan, and the coil maps and scale that come from them."""

import numpy as np

from .arrays import Array, Shape, brightness, crop, root_sum_of_squares
from .gridding import Gridder
from .trajectory import central_samples, density_weights, distances

CELLS = 40  # across the field of view
EXTENT = 2  # fields of view that the coarse images span, as far as twofold readout oversampling records
JOINT_SPOKES = 40
MEMORY_SPOKES = 400  # about a heartbeat and a half


def coarse_spokes(kspace: Array, trajectory: Array, shape: Shape) -> tuple[Array, Array]:
    """The part of each spoke that CELLS cells resolve: its samples, and their places in cycles per cell."""
    per_cell = trajectory * (np.array(shape[::-1], np.float32) / CELLS)
    keep = central_samples(per_cell, 0.5)
    return kspace[..., keep], per_cell[:, keep]


class Calibration:
    """A running mean of gridded low-resolution coil images, over EXTENT times an image of `shape`."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.n_spokes = 0
        self.images: Array = np.zeros(0, np.complex64)  # (coils, y, x), in the units of the full image
        self._first: list[tuple[Array, Array]] = []
        self._grid = Gridder((EXTENT * CELLS, EXTENT * CELLS))

    def add(self, kspace: Array, trajectory: Array) -> None:
        """Take in the spokes (coils, spokes, samples) at `trajectory`, in cycles per pixel."""
        samples, points = coarse_spokes(kspace, trajectory, self.shape)
        self.n_spokes += len(points)
        # A few spokes leave wide gaps, most of all if they turn slowly, so the first frames are gridded as one.
        self._first = [*self._first, (samples, points)] if self.n_spokes <= JOINT_SPOKES else []
        if self._first and len({part.shape[::2] for part, _ in self._first}) == 1:
            samples, points = (
                np.concatenate([s for s, _ in self._first], 1),
                np.concatenate([p for _, p in self._first]),
            )
        taper = np.cos(np.pi * distances(points)) ** 2
        weights = density_weights(points) * taper * (CELLS**2 / (self.shape[0] * self.shape[1]))
        images = self._grid(samples * weights, points)
        # The first frames, whose coil basis is still settling and whose signal is not yet steady, fade early.
        share = min(1, len(points) / min(MEMORY_SPOKES, 0.75 * self.n_spokes))
        self.images = images if share == 1 or not self.images.size else self.images + share * (images - self.images)

    def maps(self, extent: float) -> Array:
        """Coarse coil maps of unit length over the central `extent` fields of view. They hold the smooth phase."""
        images = crop(self.images, (round(extent * CELLS),) * 2)
        magnitude = root_sum_of_squares(images)
        return images / np.maximum(magnitude, 1e-6 * magnitude.max() + np.finfo(np.float32).tiny)

    def scale(self) -> float:
        return brightness(root_sum_of_squares(crop(self.images, (CELLS, CELLS))))
