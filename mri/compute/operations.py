"""Floating-point operations of the encoding operators, counted from their inner loops. An FFT is 5 n log2 n."""

import math

from ..arrays import Shape


def fft_flops(n_points: float) -> float:
    return 5 * n_points * math.log2(n_points)


def projection_flops(n_coils: int, n_spokes: int, n_samples: int, shape: Shape) -> float:
    """One way: each pixel meets its coil map, then each spoke."""
    return n_coils * (shape[0] * shape[1] * (12 + 14 * n_spokes) + n_spokes * fft_flops(2 * n_samples))


def gridding_flops(n_coils: int, n_spokes: int, n_samples: int, shape: Shape) -> float:
    """With a kernel of 5 x 5 cells on a grid 1.25 times as fine."""
    return n_coils * (100 * n_spokes * n_samples + fft_flops(1.25**2 * shape[0] * shape[1]))
