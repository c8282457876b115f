"""Values of an image between its pixels."""

from typing import Any

import numpy as np
from numba import njit

from .arrays import Array


@njit(cache=True, nogil=True, fastmath=True)
def resample(images: Array, places: Array, shifts: bool = False) -> Array:
    """Bicubic (Keys, a = -0.75) values of `images` (n, y, x) at `places` (2, rows, columns); 0 beyond them.

    With `shifts`, `places` count from each pixel's own, and a pixel that would look beyond the images stays as it is.
    """
    values = images.copy() if shifts else np.zeros((len(images), *places.shape[1:]), images.dtype)
    height, width = images.shape[1:]
    for i in range(places.shape[1]):
        for j in range(places.shape[2]):
            y, x = places[0, i, j] + np.float32(shifts * i), places[1, i, j] + np.float32(shifts * j)
            if not (1 <= y < height - 2 and 1 <= x < width - 2):
                continue
            down, across = _keys(y - np.floor(y)), _keys(x - np.floor(x))
            # Unsigned indices spare Numba the test for negative ones.
            top, left = np.uint64(int(y) - 1), np.uint64(int(x) - 1)
            for n in range(len(images)):
                values[n, i, j] = (
                    down[0] * _along(images, n, top, left, across)
                    + down[1] * _along(images, n, top + np.uint64(1), left, across)
                    + down[2] * _along(images, n, top + np.uint64(2), left, across)
                    + down[3] * _along(images, n, top + np.uint64(3), left, across)
                )
    return values


@njit(inline="always")
def _keys(t: Any) -> tuple[Any, ...]:
    one = np.float32(1)
    outer = np.float32(-0.75) * t * (one - t)
    near = (np.float32(1.25) * t - np.float32(2.25)) * t * t + one
    return outer * (one - t), near, one - outer - near, outer * t


@njit(inline="always")
def _along(images: Array, n: int, row: Any, left: Any, weights: tuple[Any, ...]) -> Any:
    return (
        weights[0] * images[n, row, left]
        + weights[1] * images[n, row, left + np.uint64(1)]
        + weights[2] * images[n, row, left + np.uint64(2)]
        + weights[3] * images[n, row, left + np.uint64(3)]
    )
