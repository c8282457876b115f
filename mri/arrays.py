"""The array type, and the few image operations that every module shares."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

Array = NDArray[Any]
Shape = tuple[int, int]  # (y, x)


def root_sum_of_squares(coil_images: Array) -> Array:
    """Combine (coils, y, x) into one magnitude image (y, x)."""
    power = np.einsum("c...,c...->...", coil_images.real, coil_images.real)
    if np.iscomplexobj(coil_images):
        power += np.einsum("c...,c...->...", coil_images.imag, coil_images.imag)
    return np.sqrt(power)


def positions(size: int) -> Array:
    """Each pixel's distance from the image centre, which is pixel `size // 2`."""
    return np.arange(size) - size // 2


def crop(images: Array, shape: Shape) -> Array:
    """A view of the central `shape` of (..., y, x) that keeps the centre pixel at the centre."""
    top, left = (have // 2 - want // 2 for have, want in zip(images.shape[-2:], shape, strict=True))
    return images[..., top : top + shape[0], left : left + shape[1]]


def brightness(magnitude: Array) -> float:
    """The level of the brighter tissue in the middle of an image (y, x), and at least a fifth of its peak."""
    power = np.square(crop(magnitude, (-(-magnitude.shape[0] * 5 // 8), -(-magnitude.shape[1] * 5 // 8))), dtype=float)
    return max(float(np.sqrt(np.sum(power**2) / (power.sum() or 1))), 0.2 * float(magnitude.max()))


def blurred(images: Array, sigma: float) -> Array:
    """A Gaussian filter of small images (..., y, x), as two matrix products."""
    return _blur(images.shape[-2], sigma) @ images @ _blur(images.shape[-1], sigma).T


@lru_cache(maxsize=64)
def _blur(size: int, sigma: float) -> Array:
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(size), np.arange(size)) / sigma) ** 2).round(6)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def padded(shape: Shape, multiple: int) -> Shape:
    """The smallest shape that holds `shape` and whose sides `multiple` divides."""
    return shape[0] + -shape[0] % multiple, shape[1] + -shape[1] % multiple


def to_kspace(images: Array) -> Array:
    """The unitary 2-D Fourier transform of (..., y, x), centred in both domains."""
    return fft.fftshift(fft.fft2(fft.ifftshift(images, (-2, -1)), norm="ortho", overwrite_x=True), (-2, -1))


def to_images(kspace: Array) -> Array:
    """The inverse of `to_kspace`."""
    return fft.fftshift(fft.ifft2(fft.ifftshift(kspace, (-2, -1)), norm="ortho", overwrite_x=True), (-2, -1))


def to_real_imag(values: Array) -> Array:
    """Complex (..., y, x) as float32 (..., 2, y, x), the layout of networks and vectorised loops."""
    real_imag = np.empty((*values.shape[:-2], 2, *values.shape[-2:]), np.float32)
    real_imag[..., 0, :, :], real_imag[..., 1, :, :] = values.real, values.imag
    return real_imag


def from_real_imag(real_imag: Array) -> Array:
    """The inverse of `to_real_imag`."""
    values = np.empty(real_imag.shape[:-3] + real_imag.shape[-2:], np.complex64)
    values.real, values.imag = real_imag[..., 0, :, :], real_imag[..., 1, :, :]
    return values


def to_centred(values: Array, inverse: bool = False) -> Array:
    """The unitary Fourier transform along the last axis, centred in both domains."""
    return fft.fftshift((fft.ifft if inverse else fft.fft)(fft.ifftshift(values, -1), norm="ortho"), -1)
