"""Direct projection beside FINUFFT and PyNUFFT, on one core: 10 spokes of 512 samples, 8 coils, 256 x 256."""

import os
import sys
import timeit

os.environ.update(KOSTAL_THREADS="1", OPENBLAS_NUM_THREADS="1")
import numpy as np

from kostal.mri.radial.coil_maps import CoilMaps
from kostal.mri.radial.gridding import Gridder
from kostal.mri.radial.projection import Projection
from kostal.mri.radial.trajectory import GOLDEN_ANGLE_DEG, spoke_trajectory
from kostal.simulation.receivers import complex_noise, random_maps

MIN_SPEED_UP = 2  # or the operator is not worth its code


def main():
    rng, shape = np.random.default_rng(0), (256, 256)
    trajectory = spoke_trajectory(np.arange(10) * GOLDEN_ANGLE_DEG, (np.arange(512) - 256) / 512)
    maps, kspace = CoilMaps(random_maps(8, rng), shape, 2), complex_noise((8, 10, 512), rng)
    conjugates, finufft, pynufft = maps.dense().conj(), Gridder(shape), Gridder(shape, "pynufft")
    times = {}
    for name, adjoint in {
        "projection": lambda: Projection(trajectory, maps).adjoint(kspace),
        "FINUFFT": lambda: (finufft(kspace, trajectory) * conjugates).sum(0),
        "PyNUFFT": lambda: (pynufft(kspace, trajectory) * conjugates).sum(0),
    }.items():
        times[name] = np.median(timeit.repeat(adjoint, number=1, repeat=15))
        print(f"{name:<11} plan and adjoint through the coil maps: {1000 * times[name]:.1f} ms")
    return int(times["FINUFFT"] < MIN_SPEED_UP * times["projection"])


if __name__ == "__main__":
    sys.exit(main())
