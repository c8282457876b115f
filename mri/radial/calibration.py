"""Low-resolution coil images that follow a scan, and the coil maps and scale that come from them."""

import numpy as np

from ..arrays import Array, Shape, brightness, crop, root_sum_of_squares
from .gridding import Gridder
from .trajectory import central_samples, density_weights, distances, scaled

CELLS = 40  # across the field of view
EXTENT = 2  # fields of view that the coarse images span, as far as twofold readout oversampling records
JOINT_SPOKES = 40
MAX_WAITING = 12  # frames; gridding more at once would hold an image up
MEMORY_SPOKES = 400  # about a heartbeat and a half


def coarse_spokes(kspace: Array, trajectory: Array, shape: Shape, cells: int = CELLS) -> tuple[Array, Array]:
    """The part of each spoke that `cells` cells resolve: its samples, and their places in cycles per cell."""
    per_cell = scaled(trajectory, np.array(shape[::-1]) / cells)
    keep = central_samples(per_cell, 0.5)
    return kspace[..., keep], per_cell[:, keep]


class Calibration:
    """A running mean of gridded low-resolution coil images, over EXTENT times an image of `shape`."""

    def __init__(self, shape: Shape, cells: int = CELLS) -> None:
        self.shape, self.cells = shape, cells
        self.n_spokes = 0
        self.images: Array = np.zeros(0, np.complex64)  # (coils, y, x), in the units of the full image
        self._waiting: list[tuple[Array, Array]] = []
        self._grid = Gridder((EXTENT * cells, EXTENT * cells))

    def add(self, kspace: Array, trajectory: Array, later: bool = False) -> None:
        """Take in the spokes (coils, spokes, samples) at `trajectory`, in cycles per pixel.

        With `later` they wait to be gridded with the next, which costs less and covers k-space more evenly.
        """
        samples, points = coarse_spokes(kspace, trajectory, self.shape, self.cells)
        self.n_spokes += len(points)
        self._waiting = [part for part in self._waiting if part[0].shape[::2] == samples.shape[::2]] + [
            (samples, points)
        ]
        if later and len(self._waiting) < MAX_WAITING:
            return
        samples, points = (
            np.concatenate([s for s, _ in self._waiting], 1),
            np.concatenate([p for _, p in self._waiting]),
        )
        # A few spokes leave wide gaps, most of all if they turn slowly, so the first frames are gridded as one.
        if self.n_spokes >= JOINT_SPOKES:
            self._waiting = []
        taper = np.cos(np.pi * distances(points)) ** 2
        weights = density_weights(points) * taper * (self.cells**2 / (self.shape[0] * self.shape[1]))
        images = self._grid(samples * weights, points)
        # The first frames, whose coil basis is still settling and whose signal is not yet steady, fade early.
        share = min(1, len(points) / min(MEMORY_SPOKES, 0.75 * self.n_spokes))
        self.images = images if share == 1 or not self.images.size else self.images + share * (images - self.images)

    def central(self, extent: float) -> Array:
        """The coil images over the central `extent` fields of view."""
        return crop(self.images, (round(extent * self.cells),) * 2)

    def maps(self, extent: float) -> Array:
        """Coarse coil maps of unit length over the central `extent` fields of view. They hold the smooth phase."""
        images = self.central(extent)
        magnitude = root_sum_of_squares(images)
        return images / np.maximum(magnitude, 1e-6 * magnitude.max() + np.finfo(np.float32).tiny)

    def scale(self) -> float:
        return brightness(root_sum_of_squares(self.central(1)))
