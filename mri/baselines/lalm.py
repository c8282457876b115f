"""The ordered-subsets linearised augmented Lagrangian method (Nien and Fessler, IEEE TMI 2015), and its use on
the newest frames of a radial scan, as in Gadgetron's gpuLALMSenseGadget.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import fft

from ..arrays import Array, positions
from ..compression import apply_matrix
from ..gaussian import complex_normal
from ..radial.coil_maps import CoilMaps
from ..radial.projection import Projection
from ..radial.sense import SPOKE_WIDTH
from ..radial.trajectory import GOLDEN_ANGLE_DEG, density_weights, spoke_trajectory
from .total_variation import TotalVariation

MIN_RHO = 0.05  # below it the subsets' disagreement builds up
N_POWER_ITERATIONS = 8
CURVATURE_MARGIN = 1.1  # for what so few of them miss
# The curvature follows the coil maps, and hardly the matrix or the spokes. These come near its worst.
PROBE_SIDE, PROBE_SPOKES = 48, 20
MIN_PASS_STEPS = 4  # total variation advances once a step, so fewer subsets are visited again
TIME_GAIN = 2  # of differences between frames, over those between pixels
STILL_PASSES = 5
STILL_WEIGHT = 4  # times the frames' total variation, which clears the streaks within those passes
STILL_STEPS = 6  # that the still image counts as in the schedule of rho
Gradient = Callable[[Array], Array]
Spokes = tuple[Array, Array]  # samples (coils, spokes, samples), and their trajectory


def solve(
    gradients: Sequence[Gradient],
    start: Array,
    variation: TotalVariation,
    step: float,
    n_iterations: int,
    n_done: int = 0,
) -> Array:
    """Toward the least sum of the subsets' costs and the variation. `step` must suit the steepest subset.

    Steps lengthen as they go, and `start` counts as `n_done` of them.
    """
    images, n_subsets, rho = start, len(gradients), 1.0
    newest = mean = n_subsets * gradients[-1](images)
    for count in range(1, n_iterations * n_subsets + 1):
        images = variation.step(images - np.float32(step) * (newest + np.float32(1 / rho - 1) * mean), step / rho)
        if count == n_iterations * n_subsets:
            break
        newest = n_subsets * gradients[(count - 1) % n_subsets](images)
        mean = mean + np.float32(rho / (1 + rho)) * (newest - mean)
        angle = np.pi / (n_done + count + 1)
        rho = max(MIN_RHO, angle * np.sqrt(1 - (angle / 2) ** 2))
    return images


def curvature(gradient: Gradient, like: Array) -> float:
    """The largest eigenvalue of a linear `gradient`, by a few power iterations and a margin for what they miss."""
    probe = complex_normal(like.shape, np.random.default_rng(0))
    for _ in range(N_POWER_ITERATIONS):
        probe = gradient(probe / (np.linalg.norm(probe) or 1))
    return CURVATURE_MARGIN * float(np.linalg.norm(probe)) or 1


def _probed_curvature(maps: CoilMaps) -> float:
    small = CoilMaps(maps.coarse, (PROBE_SIDE, PROBE_SIDE), maps.extent)
    points = spoke_trajectory(np.arange(PROBE_SPOKES) * GOLDEN_ANGLE_DEG, positions(2 * PROBE_SIDE) / (2 * PROBE_SIDE))
    silence, weights = np.zeros((maps.n_coils, *points.shape[:2])), density_weights(points, SPOKE_WIDTH / PROBE_SIDE)
    normal = partial(Projection(points, small).residual_image, kspace=silence, weights=weights)
    return curvature(normal, np.zeros(small.shape))


class CoilSubsets:
    """Coil maps in subsets of like strength, and the longest step that these allow. Keep it while the maps last."""

    def __init__(self, maps: CoilMaps, coils_per_subset: int) -> None:
        # Compressed coils differ greatly in strength. A unitary mix keeps the cost, and makes the subsets alike.
        mix, count = (
            fft.fft(np.eye(maps.n_coils), norm="ortho").astype(np.complex64),
            -(-maps.n_coils // coils_per_subset),
        )
        self._mixes, self.shape = [mix[first::count] for first in range(count)], maps.shape
        self._maps = [CoilMaps(apply_matrix(own, maps.coarse), maps.shape, maps.extent) for own in self._mixes]
        self.step = 1 / (count * max(map(_probed_curvature, self._maps)))

    def gradients(self, frames: Sequence[Spokes]) -> list[Gradient]:
        """Of each subset's error, for images (frames, y, x)."""
        weights = [density_weights(points, SPOKE_WIDTH / max(self.shape)) for _, points in frames]
        problems = [
            [
                (Projection(points, maps), apply_matrix(mix, samples), density)
                for (samples, points), density in zip(frames, weights, strict=True)
            ]
            for mix, maps in zip(self._mixes, self._maps, strict=True)
        ]
        return [partial(_gradient, subset) for subset in problems]


@dataclass
class Lalm:
    """Minimises half the density-weighted squared SENSE error plus `weight` times the Huber TV over time, y and x.

    From a blank start, most passes go into filling the gaps between each frame's few spokes. With `from_still`, every
    frame starts as one still image of all the spokes, which leaves only the motion to find.
    """

    weight: float
    huber: float
    n_iterations: int
    damping: float
    from_still: bool

    def __call__(self, frames: Sequence[Spokes], subsets: CoilSubsets) -> Array:
        """Images (frames, y, x)."""

        def passes(parts: Sequence[Spokes], start: Array, weight: float, count: int, n_done: int) -> Array:
            gradients, variation = (
                subsets.gradients(parts),
                TotalVariation(start.shape, (TIME_GAIN, 1, 1), weight, self.huber),
            )
            count *= n_rounds(len(gradients))
            return solve(gradients, start, variation, self.damping * subsets.step, count, n_done)

        start, n_done = np.zeros((1, *subsets.shape), np.complex64), 0
        if self.from_still:
            samples, points = zip(*frames, strict=True)
            joined = np.concatenate(samples, 1), np.concatenate(points)
            start, n_done = passes([joined], start, STILL_WEIGHT * self.weight, STILL_PASSES, 0), STILL_STEPS
        return passes(frames, start.repeat(len(frames), 0), self.weight, self.n_iterations, n_done)


def n_rounds(n_subsets: int) -> int:
    """Through the subsets, in one pass."""
    return -(-MIN_PASS_STEPS // n_subsets)


def _gradient(frames: Sequence[tuple[Projection, Array, Array]], images: Array) -> Array:
    pairs = zip(images, frames, strict=True)
    return -np.array(
        [encoding.residual_image(image, samples, density) for image, (encoding, samples, density) in pairs]
    )
