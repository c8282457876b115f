"""Each frame as a SENSE problem, with coil maps and a scale that follow the scan."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array, Shape
from .calibration import Calibration
from .coil_maps import CoilMaps
from .trajectory import central_samples, density_weights

MAP_EXTENT = 1.05  # one coarse cell beyond each edge, to interpolate up to it
SPOKE_WIDTH = 2  # cycles per field of view: the coil maps widen what a spoke covers
DENSE_SPOKES = 0.2  # a frame, for each pixel of the image's side; training goes up to 0.13
EARLY_SPOKES = 40  # wait for their own maps
SETTLING_SPOKES = 200
LATER_EVERY = 3  # frames; coil maps change slowly


@dataclass
class SenseProblem:
    kspace: Array  # (coils, spokes, samples)
    trajectory: Array
    weights: Array  # (spokes, samples)
    maps: CoilMaps


@dataclass
class SenseFrame:
    full: SenseProblem  # its samples are divided by `scale`
    coarse: SenseProblem  # the same at half the resolution
    scale: float
    rescale: float  # converts an image of the previous frame to this frame's scale


class SenseTracker:
    """Call it with each frame of one plane, then `learn`, which can wait until the image has gone out."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self._calibration = Calibration(shape)
        self._pending: tuple[Array, Array] | None = None
        self._scale = self._last_scale = 0.0
        self._n_skipped = 0

    def __call__(self, kspace: Array, trajectory: Array) -> SenseFrame:
        self.learn()
        self._pending = kspace, trajectory
        if self._calibration.n_spokes < EARLY_SPOKES or not self._scale:
            self.learn()
        scale = self._scale or 1.0
        rescale, self._last_scale = self._last_scale / scale, self._scale
        kspace, weights = kspace * np.float32(1 / scale), density_weights(trajectory, SPOKE_WIDTH / max(self.shape))
        # The networks learn to overshoot, since few spokes recover only part of an error. Many spokes recover it all.
        weights *= np.clip(np.sqrt(DENSE_SPOKES * max(self.shape) / len(weights)), 0.35, 1)
        inner = central_samples(trajectory, 0.25 - 2 / max(self.shape))
        coarse = SenseProblem(kspace[..., inner] / 4, 2 * trajectory[:, inner], 4 * weights[:, inner], self._maps[1])
        return SenseFrame(SenseProblem(kspace, trajectory, weights, self._maps[0]), coarse, scale, rescale)

    def learn(self) -> None:
        """Renew the maps and the scale with the last frame."""
        pending, self._pending = self._pending, None
        if pending is None:
            return
        later = (
            bool(self._scale) and self._calibration.n_spokes >= SETTLING_SPOKES and self._n_skipped < LATER_EVERY - 1
        )
        self._calibration.add(*pending, later)
        if later:
            self._n_skipped += 1
            return
        coarse = self._calibration.maps(MAP_EXTENT)
        self._maps = [CoilMaps(coarse, (self.shape[0] // step, self.shape[1] // step), MAP_EXTENT) for step in (1, 2)]
        for maps in self._maps:
            maps.by_rows  # noqa: B018 (worked out now, rather than while the next image is awaited)
        self._scale, self._n_skipped = self._calibration.scale(), 0
