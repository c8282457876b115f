"""Random complex arrays."""

import numpy as np

from .arrays import Array


def complex_normal(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Single precision, with a deviation of 1 in the real and in the imaginary part."""
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]
