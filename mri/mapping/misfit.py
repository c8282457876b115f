"""How far images lie from their fitted curves: pixel by pixel, and as what noise cannot explain."""

import numpy as np
from scipy import ndimage

from ..arrays import Array

WINDOW = 5  # pixels a side: noise averages out over it, and a wrong model does not


def misfit(images: Array, residuals: Array) -> Array:
    """(z, y, x): the length of each pixel's `residuals` over that of its `images`, both (contrasts, z, y, x)."""
    return np.linalg.norm(residuals, axis=0) / (np.linalg.norm(images, axis=0) + 1e-30)


def systematic_misfit(images: Array, residuals: Array) -> Array:
    """As `misfit`, of the residual that neighbours share, less their scatter about it.

    The scatter is taken off whole, since the floor that noise gives a magnitude is shared too, and is about as large.
    """

    def local(values: Array) -> Array:
        return ndimage.uniform_filter(values, (1, 1, WINDOW, WINDOW), float)

    shared = np.square(local(residuals)).sum(0)
    scatter = local(np.square(residuals, dtype=float)).sum(0) - shared
    return np.sqrt((shared - scatter).clip(0) / (np.square(local(images)).sum(0) + 1e-60))
