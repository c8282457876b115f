"""Each frame as a SENSE problem, with coil maps and a scale that follow the scan."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array, Shape
from .calibration import Calibration
from .coil_maps import CoilMaps
from .trajectory import density_weights

MAP_EXTENT = 1.05  # one coarse cell beyond each edge, to interpolate up to it
SPOKE_WIDTH = 2  # cycles per field of view: the coil maps widen what a spoke covers
EARLY_SPOKES = 40


@dataclass
class SenseFrame:
    kspace: Array  # (coils, spokes, samples), divided by `scale`
    trajectory: Array
    weights: Array  # (spokes, samples)
    maps: CoilMaps
    scale: float
    rescale: float  # converts an image of the previous frame to this frame's scale


class SenseTracker:
    """Call it with each frame of one plane, then `learn`, which can wait until the image has gone out."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self._calibration = Calibration(shape)
        self._pending: tuple[Array, Array] | None = None
        self._scale = self._last_scale = 0.0

    def __call__(self, kspace: Array, trajectory: Array) -> SenseFrame:
        self.learn()
        self._pending = kspace, trajectory
        if self._calibration.n_spokes < EARLY_SPOKES or not self._scale:
            self.learn()
        scale = self._scale or 1.0
        rescale, self._last_scale = self._last_scale / scale, self._scale
        weights = density_weights(trajectory, SPOKE_WIDTH / max(self.shape))
        return SenseFrame(kspace * np.float32(1 / scale), trajectory, weights, self._maps, scale, rescale)

    def learn(self) -> None:
        """Renew the maps and the scale with the last frame."""
        if self._pending is not None:
            self._calibration.add(*self._pending)
            self._maps = CoilMaps(self._calibration.maps(MAP_EXTENT), self.shape, MAP_EXTENT)
            self._maps.by_rows  # noqa: B018 (worked out now, rather than while the next image is awaited)
            self._scale, self._pending = self._calibration.scale(), None
