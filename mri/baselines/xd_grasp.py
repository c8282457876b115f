"""XD-GRASP (Feng et al., MRM 2016): spokes sorted by heartbeat and breathing, with total variation across the bins."""

from functools import partial

import numpy as np

from ..arrays import Array, Shape
from ..compute.threads import parallel_map
from ..radial.calibration import Calibration
from ..radial.coil_maps import enlarge
from ..radial.gridding import Gridder
from ..radial.sense import MAP_EXTENT
from ..radial.trajectory import density_weights
from .lalm import curvature, solve
from .total_variation import TotalVariation

BREATHING_SHARE = 0.5  # of the weight on differences between cardiac phases


def reconstruct_bins(
    kspace: Array, trajectory: Array, bins: Array, counts: Shape, shape: Shape, weight: float, n_iterations: int
) -> Array:
    """Complex images (breathing, cardiac, y, x). `bins` numbers each spoke's, as they lie in an array of `counts`."""
    calibration = Calibration(shape)
    calibration.add(kspace, trajectory)
    maps, scale = enlarge(calibration.maps(MAP_EXTENT), shape, MAP_EXTENT), calibration.scale() or 1
    conjugate, gridders = maps.conj(), dict[int, Gridder]()

    def problem(spokes: Array) -> tuple[Array, Array, Array]:
        points = trajectory[spokes]
        weights = density_weights(points, 1 / max(shape))
        return (
            points,
            weights,
            (conjugate * gridders.setdefault(0, Gridder(shape))(kspace[:, spokes] * weights, points)).sum(0) / scale,
        )

    problems = [problem(spokes) if (spokes := bins == number).any() else None for number in range(np.prod(counts))]

    def normal(gridder: Gridder, image: Array, points: Array, weights: Array) -> Array:
        return (conjugate * gridder(gridder.sample(maps * image, points) * weights, points)).sum(0)

    def gradient(images: Array) -> Array:
        def part(own: slice) -> list[Array]:
            gridder = gridders.setdefault(own.start, Gridder(shape))
            pairs = zip(images.reshape(-1, *shape)[own], problems[own], strict=True)
            return [normal(gridder, image, *each[:2]) - each[2] if each else 0 * image for image, each in pairs]

        return np.concatenate(parallel_map(part, len(problems))).reshape(images.shape)

    mean = problem(np.ones(len(bins), bool))[2]
    filled = sorted((each for each in problems if each), key=lambda each: len(each[0]))
    extremes = (partial(normal, gridders[0], points=each[0], weights=each[1]) for each in (filled[0], filled[-1]))
    step = 1 / max(curvature(operator, mean) for operator in extremes)
    start = np.tile(mean, (*counts, 1, 1)).astype(np.complex64)
    variation = TotalVariation(start.shape, (BREATHING_SHARE, 1, 0, 0), weight, 0)
    return solve([gradient], start, variation, step, n_iterations) * np.float32(scale)
