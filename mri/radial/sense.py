"""Each frame as a SENSE problem, with coil maps and a scale that follow the scan."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Shape
from .adaptive_maps import AdaptiveMaps
from .calibration import Calibration
from .coil_maps import CoilMaps
from .trajectory import central_samples, density_weights

MAP_EXTENT = 1.05  # one coarse cell beyond each edge, to interpolate up to it
SPOKE_WIDTH = 2  # cycles per field of view: the coil maps widen what a spoke covers
DENSE_SPOKES = 0.2  # a frame, for each pixel of the image's side; training goes up to 0.13
EARLY_SPOKES = 40  # wait for their own maps
SETTLING_SPOKES = 200
EARLY_SHARE = 0.8  # as in training
LATER_EVERY, ADAPTIVE_EVERY = 3, 6  # frames; coil maps change slowly, and adaptive ones cost more


@dataclass
class SenseProblem:
    kspace: Array  # (coils, spokes, samples)
    trajectory: Array
    weights: Array  # (spokes, samples)
    maps: CoilMaps


@dataclass
class SenseFrame:
    full: SenseProblem  # its samples are divided by `scale`
    coarse: SenseProblem  # the early spokes, at half the resolution
    scale: float
    rescale: float  # converts an image of the previous frame to this frame's scale


def n_early(n_spokes: int, share: float) -> int:
    """How many of a frame's spokes the coarse stages wait for."""
    return max(1, round(share * n_spokes))


class SenseTracker:
    """Call it with each frame of one plane, then `learn`, which can wait until the image has gone out."""

    def __init__(self, shape: Shape, early_share: float = 1, adaptive: bool = False) -> None:
        """`adaptive` maps leave the tissue's own phase in the image. The others take up all that they resolve."""
        self.shape, self.early_share = shape, early_share
        self._adaptive = AdaptiveMaps() if adaptive else None
        self._calibration = Calibration(shape)
        self._pending: tuple[Array, Array] | None = None
        self._scale = self._last_scale = 0.0
        self._n_skipped = 0

    @property
    def settled(self) -> bool:
        """Whether the next frame's maps and scale are known without its spokes."""
        return self._pending is None and self._calibration.n_spokes >= EARLY_SPOKES and bool(self._scale)

    @property
    def rescale(self) -> float:
        return self._last_scale / (self._scale or 1.0)

    def __call__(self, kspace: Array, trajectory: Array, coarse: SenseProblem | None = None) -> SenseFrame:
        """Give `coarse` if it has been worked out already."""
        self.follow(kspace, trajectory)
        return self.frame(kspace, trajectory, coarse)

    def frame(self, kspace: Array, trajectory: Array, coarse: SenseProblem | None = None) -> SenseFrame:
        """With the maps and the scale as they are."""
        early = n_early(len(trajectory), self.early_share)
        coarse = coarse or self.coarse(kspace[:, :early], trajectory[:early])
        rescale, self._last_scale = self.rescale, self._scale
        return SenseFrame(self._problem(kspace, trajectory, 1), coarse, self._scale or 1.0, rescale)

    def follow(self, kspace: Array, trajectory: Array) -> tuple[CoilMaps, float]:
        """Take in a frame, for its maps and scale alone."""
        self.learn()
        settled, self._pending = self.settled, (kspace, trajectory)
        if not settled:
            self.learn()
        return self._maps[0], self._scale or 1.0

    def coarse(self, kspace: Array, trajectory: Array) -> SenseProblem:
        inner = central_samples(trajectory, 0.25 - 2 / max(self.shape))
        return self._problem(kspace[..., inner], 2 * trajectory[:, inner], 2)

    def _problem(self, kspace: Array, trajectory: Array, step: int) -> SenseProblem:
        weights = density_weights(trajectory, step * SPOKE_WIDTH / max(self.shape))
        # The networks learn to overshoot, since few spokes recover only part of an error. Many spokes recover it all.
        weights *= min(max((DENSE_SPOKES * max(self.shape) / len(weights)) ** 0.5, 0.35), 1)
        scaled = kspace * np.float32(1 / (step**2 * (self._scale or 1.0)))
        return SenseProblem(scaled, trajectory, weights, self._maps[step - 1])

    def learn(self) -> None:
        """Renew the maps and the scale with the last frame."""
        pending, self._pending = self._pending, None
        if pending is None:
            return
        settling = not self._scale or self._calibration.n_spokes < SETTLING_SPOKES
        later = not settling and self._n_skipped < (ADAPTIVE_EVERY if self._adaptive else LATER_EVERY) - 1
        self._calibration.add(*pending, later)
        if later:
            self._n_skipped += 1
            return
        if self._adaptive:
            coarse = self._adaptive(self._calibration.central(MAP_EXTENT), settling)
        else:
            coarse = self._calibration.maps(MAP_EXTENT)
        self._maps = [CoilMaps(coarse, (self.shape[0] // step, self.shape[1] // step), MAP_EXTENT) for step in (1, 2)]
        for maps in self._maps:
            maps.by_rows  # noqa: B018 (worked out now, rather than while the next image is awaited)
        self._scale, self._n_skipped = self._calibration.scale(), 0
