"""XD-GRASP (Feng et al., MRM 2016): spokes sorted by heartbeat and breathing, with total variation across the bins."""

from functools import partial
from typing import NamedTuple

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


class _Bin(NamedTuple):
    points: Array
    weights: Array
    adjoint: Array  # the gridded image, combined through the coil maps


def reconstruct_bins(
    kspace: Array, trajectory: Array, bins: Array, counts: Shape, shape: Shape, weight: float, n_iterations: int
) -> Array:
    """Complex images (breathing, cardiac, y, x). `bins` numbers each spoke's, as they lie in an array of `counts`."""
    calibration = Calibration(shape)
    calibration.add(kspace, trajectory)
    maps, scale = enlarge(calibration.maps(MAP_EXTENT), shape, MAP_EXTENT), calibration.scale() or 1
    conjugate, gridders = maps.conj(), dict[int, Gridder]()

    def problem(spokes: Array) -> _Bin:
        points = trajectory[spokes]
        weights = density_weights(points, 1 / max(shape))
        coil_images = gridders.setdefault(0, Gridder(shape))(kspace[:, spokes] * weights, points)
        return _Bin(points, weights, (conjugate * coil_images).sum(0) / scale)

    problems = [problem(spokes) if (spokes := bins == number).any() else None for number in range(np.prod(counts))]

    def normal(gridder: Gridder, bin_: _Bin, image: Array) -> Array:
        return (conjugate * gridder(gridder.sample(maps * image, bin_.points) * bin_.weights, bin_.points)).sum(0)

    def gradient(images: Array) -> Array:
        def part(numbers: slice) -> list[Array]:
            gridder = gridders.setdefault(numbers.start, Gridder(shape))
            pairs = zip(images.reshape(-1, *shape)[numbers], problems[numbers], strict=True)
            return [normal(gridder, bin_, image) - bin_.adjoint if bin_ else 0 * image for image, bin_ in pairs]

        return np.concatenate(parallel_map(part, len(problems))).reshape(images.shape)

    mean = problem(np.ones(len(bins), bool)).adjoint
    filled = sorted(filter(None, problems), key=lambda bin_: len(bin_.points))
    step = 1 / max(curvature(partial(normal, gridders[0], bin_), mean) for bin_ in (filled[0], filled[-1]))
    start = np.tile(mean, (*counts, 1, 1)).astype(np.complex64)
    variation = TotalVariation(start.shape, (BREATHING_SHARE, 1, 0, 0), weight, 0)
    return solve([gradient], start, variation, step, n_iterations) * np.float32(scale)
