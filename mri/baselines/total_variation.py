"""Huber total variation of complex arrays with periodic edges, minimised one dual step at a time."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..compute.compiled import kernel


@kernel
def _add_differences(total: Array, values: Array, gain: np.float32, offset: int) -> None:
    """total += gain * (values rolled by `offset` along the last axis - values)."""
    for row in range(len(values)):
        sums, source, length = total[row], values[row], values.shape[1]
        for start, count, shift in (0, length - offset, offset), (length - offset, offset, offset - length):
            target, here, there = sums[start : start + count], source[start:], source[start + shift :]
            for index in range(count):
                target[index] += gain * (there[index] - here[index])


@kernel
def _limit(dual: Array, shrink: np.float32, radius: np.float32, scales: Array) -> None:
    """Shrink each pixel's vector of (axes, real and imaginary), and keep it within `radius`."""
    scales[:] = 1e-30
    for axis in range(len(dual)):
        along_axis = dual[axis]
        for pixel in range(len(scales)):
            scales[pixel] += along_axis[2 * pixel] ** 2 + along_axis[2 * pixel + 1] ** 2
    for pixel in range(len(scales)):
        scales[pixel] = min(shrink, radius / np.sqrt(scales[pixel]))
    for axis in range(len(dual)):
        along_axis = dual[axis]
        for pixel in range(len(scales)):
            along_axis[2 * pixel] *= scales[pixel]
            along_axis[2 * pixel + 1] *= scales[pixel]


class TotalVariation:
    """`weight` times the sum of H(|D x|), where D stacks each axis's forward difference times its entry in `axes`.

    H(g) is g^2 / (2 huber) up to g = huber, and g - huber / 2 above.
    """

    def __init__(self, shape: tuple[int, ...], axes: Sequence[float], weight: float, huber: float) -> None:
        self._weight, self._huber = weight, huber
        self._axes = [(n, 2 * int(np.prod(shape[n + 1 :])), g) for n, g in enumerate(axes) if g and shape[n] > 1]
        self._dual = np.zeros((len(self._axes), 2 * int(np.prod(shape))), np.float32)
        self._pull, self._scales = np.zeros(shape, np.complex64), np.empty(self._dual.shape[1] // 2, np.float32)

    def step(self, images: Array, length: float) -> Array:
        """Toward the proximal point of `images` for a step of `length` (Loris and Verhoeven, 2011)."""
        if not (self._weight and self._axes):
            return images
        rate = 1 / (4 * length * sum(gain**2 for _, _, gain in self._axes))
        guess, pull = (images - np.float32(length) * self._pull).view(np.float32), self._pull.view(np.float32)
        for dual, (axis, stride, gain) in zip(self._dual, self._axes, strict=True):
            rows = (-1, images.shape[axis] * stride)
            _add_differences(dual.reshape(rows), guess.reshape(rows), np.float32(rate * gain), stride)
        _limit(
            self._dual, np.float32(1 / (1 + rate * self._huber / self._weight)), np.float32(self._weight), self._scales
        )
        pull[:] = 0
        for dual, (axis, stride, gain) in zip(self._dual, self._axes, strict=True):
            rows = (-1, images.shape[axis] * stride)
            _add_differences(pull.reshape(rows), dual.reshape(rows), np.float32(gain), rows[1] - stride)
        return images - np.float32(length) * self._pull
