"""Moving images by a smooth field of shifts."""

from typing import Any

import numpy as np
from numba import njit

from ..arrays import Array
from ..compute.compiled import kernel
from ..compute.lanes import LANES, load, repeated, store


@njit(inline="always")
def bicubic_weights(t: Any) -> tuple[Any, ...]:
    """The bicubic weights (Keys, a = -0.75) of four pixels, for a place `t` of the way from the second to the third."""
    one = np.float32(1)
    outer = np.float32(-0.75) * t * (one - t)
    near = (np.float32(1.25) * t - np.float32(2.25)) * t * t + one
    return outer * (one - t), near, one - outer - near, outer * t


@kernel
def shifted(images: Array, shifts: Array) -> Array:
    """`images` (n, y, x) read at each pixel plus its `shifts` (2, y, x), both float32 and in C order.

    LANES pixels in a row share their whole shift, and stay as they are if that would look beyond the images.
    """
    values, (count, height, width) = images.copy(), images.shape
    weights = np.empty((2, 4, LANES), np.float32)
    for y in range(height):
        for x in range(0, width - LANES + 1, LANES):
            down, across = np.floor(shifts[0, y, x + LANES // 2]), np.floor(shifts[1, y, x + LANES // 2])
            if not (1 <= y + down < height - 2 and 1 <= x + across < width - LANES - 1):
                continue
            for axis, whole in enumerate((down, across)):
                for lane in range(LANES):
                    part = min(max(shifts[axis, y, np.uint64(x + lane)] - whole, np.float32(-0.5)), np.float32(1.5))
                    a, b, c, d = bicubic_weights(part)
                    weights[axis, 0, lane], weights[axis, 1, lane], weights[axis, 2, lane], weights[axis, 3, lane] = (
                        a,
                        b,
                        c,
                        d,
                    )
            for n in range(count):
                total, corner = repeated(np.float32(0)), (n * height + y + int(down) - 1) * width + x + int(across) - 1
                for row in range(4):
                    line = repeated(np.float32(0))
                    for column in range(4):
                        line = line + load(weights, (4 + column) * LANES) * load(images, corner + row * width + column)
                    total = total + load(weights, row * LANES) * line
                store(values, (n * height + y) * width + x, total)
    return values
