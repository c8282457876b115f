"""The ordered-subsets linearised augmented Lagrangian method (Nien and Fessler, IEEE TMI 2015), and its use on
the newest frames of a radial scan, as in Gadgetron's gpuLALMSenseGadget.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import fft

from ..arrays import Array
from ..compression import apply_matrix
from ..gaussian import complex_normal
from ..radial.coil_maps import CoilMaps
from ..radial.projection import Projection
from ..radial.sense import SPOKE_WIDTH
from ..radial.trajectory import density_weights
from .total_variation import TotalVariation

MIN_RHO = 0.05  # below it the subsets' disagreement builds up
N_POWER_ITERATIONS = 8
CURVATURE_MARGIN = 1.1  # for what so few of them miss
Gradient = Callable[[Array], Array]


def solve(
    gradients: Sequence[Gradient], start: Array, variation: TotalVariation, step: float, n_iterations: int
) -> Array:
    """Toward the least sum of the subsets' costs and the variation. `step` must suit the steepest subset."""
    images, n_subsets, rho = start, len(gradients), 1.0
    newest = mean = n_subsets * gradients[-1](images)
    for count in range(1, n_iterations * n_subsets + 1):
        images = variation.step(images - np.float32(step) * (newest + np.float32(1 / rho - 1) * mean), step / rho)
        if count == n_iterations * n_subsets:
            break
        newest = n_subsets * gradients[(count - 1) % n_subsets](images)
        mean = mean + np.float32(rho / (1 + rho)) * (newest - mean)
        rho = max(MIN_RHO, np.pi / (count + 1) * np.sqrt(1 - (np.pi / (2 * count + 2)) ** 2))
    return images


def curvature(gradient: Gradient, like: Array) -> float:
    """The largest eigenvalue of a linear `gradient`, by a few power iterations and a margin for what they miss."""
    probe = complex_normal(like.shape, np.random.default_rng(0))
    for _ in range(N_POWER_ITERATIONS):
        probe = gradient(probe / (np.linalg.norm(probe) or 1))
    return CURVATURE_MARGIN * float(np.linalg.norm(probe)) or 1


@dataclass
class Lalm:
    """Minimises half the density-weighted squared SENSE error plus `weight` times the Huber TV over time, y and x."""

    weight: float
    huber: float
    n_iterations: int
    coils_per_subset: int
    damping: float

    def __call__(self, frames: Sequence[tuple[Array, Array]], maps: CoilMaps) -> Array:
        """Images (frames, y, x), from each frame's samples (coils, spokes, samples) and trajectory."""
        # Compressed coils differ greatly in strength. A unitary mix keeps the cost, and makes the subsets alike.
        mix = fft.fft(np.eye(maps.n_coils), norm="ortho").astype(np.complex64)
        coarse, n_subsets = apply_matrix(mix, maps.coarse), -(-maps.n_coils // self.coils_per_subset)
        weights = [density_weights(points, SPOKE_WIDTH / max(maps.shape)) for _, points in frames]

        subsets = [slice(first, None, n_subsets) for first in range(n_subsets)]
        subset_maps = [CoilMaps(coarse[subset], maps.shape, maps.extent) for subset in subsets]
        problems = [
            [
                (Projection(points, coils), apply_matrix(mix[subset], samples), density)
                for (samples, points), density in zip(frames, weights, strict=True)
            ]
            for subset, coils in zip(subsets, subset_maps, strict=True)
        ]
        start = np.zeros((len(frames), *maps.shape), np.complex64)
        # It follows the newest frame's angles, by a quarter from frame to frame, so it is found anew for each.
        steepest = max(
            curvature(partial(encoding.residual_image, kspace=0 * samples, weights=density), start[0])
            for encoding, samples, density in (subset[-1] for subset in problems)
        )
        variation = TotalVariation(start.shape, (1, 1, 1), self.weight, self.huber)
        gradients = [partial(_gradient, subset) for subset in problems]
        return solve(gradients, start, variation, self.damping / (n_subsets * steepest), self.n_iterations)


def _gradient(frames: Sequence[tuple[Projection, Array, Array]], images: Array) -> Array:
    pairs = zip(images, frames, strict=True)
    return -np.array(
        [encoding.residual_image(image, samples, density) for image, (encoding, samples, density) in pairs]
    )
