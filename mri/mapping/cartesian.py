"""Encoding several contrasts of one slice through coil maps onto an undersampled Cartesian grid.

Maps are (sets, coils, y, x), and images (contrasts, sets, y, x). A second set holds anatomy that wraps.
"""

from collections.abc import Callable

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator, cg

from ..arrays import Array, to_images, to_kspace
from ..compute.compiled import kernel
from ..compute.threads import parallel_map
from ..gaussian import complex_normal

SOLVED = 1e-5  # of the first residual; single precision cannot do much better


@kernel
def _expanded(maps: Array, image: Array) -> Array:
    """What each coil sees of `image` (sets, y, x)."""
    coil_images = np.zeros(maps.shape[1:], np.complex64)
    for number in range(len(maps)):
        pixels = image[number].ravel()
        for coil in range(maps.shape[1]):
            weights, seen = maps[number, coil].ravel(), coil_images[coil].ravel()
            for place in range(len(pixels)):
                seen[place] += weights[place] * pixels[place]
    return coil_images


@kernel
def _combined(maps: Array, coil_images: Array) -> Array:
    """The adjoint of `_expanded`."""
    image = np.zeros((len(maps), maps.shape[2], maps.shape[3]), np.complex64)
    for number in range(len(maps)):
        pixels = image[number].ravel()
        for coil in range(maps.shape[1]):
            weights, seen = maps[number, coil].ravel(), coil_images[coil].ravel()
            for place in range(len(pixels)):
                pixels[place] += weights[place].conjugate() * seen[place]
    return image


def _single(values: Array) -> Array:
    return np.ascontiguousarray(values, np.complex64)


class CartesianData:
    """`kspace` (contrasts, coils, ky, kx) is the mean of `counts` (contrasts, ky, kx) measurements a sample."""

    def __init__(self, kspace: Array, counts: Array) -> None:
        self.counts = counts
        self._zero_filled = _single(to_images(kspace * counts[:, None]))
        # Along a fully sampled axis the transforms cancel.
        self._axes = [axis for axis in (-2, -1) if np.ptp(counts, axis).any()]
        self._weights = fft.ifftshift(counts, (-2, -1)).astype(np.complex64)

    @classmethod
    def simulated(
        cls, maps: Array, images: Array, counts: Array, noise: float, rng: np.random.Generator
    ) -> "CartesianData":
        """A scan of `images`, where `noise` is the deviation of one measurement's real part."""
        kspace = np.array([to_kspace(_expanded(maps, _single(image))) for image in images])
        kspace += complex_normal(kspace.shape, rng) * (noise / np.sqrt(counts.clip(1)))[:, None]
        return cls(kspace, counts)

    def _sampled(self, contrast: int, maps: Array, image: Array) -> Array:
        """What the contrast's sampling leaves of the coil images."""
        kspace = fft.fftn(_expanded(maps, _single(image)), axes=self._axes, overwrite_x=True)
        kspace *= self._weights[contrast]
        return fft.ifftn(kspace, axes=self._axes, overwrite_x=True)

    def _residual(self, contrast: int, maps: Array, image: Array) -> Array:
        return self._zero_filled[contrast] - self._sampled(contrast, maps, image)

    def _each(self, work: Callable[[int], Array]) -> Array:
        contrasts = range(len(self.counts))
        parts = parallel_map(lambda part: list(map(work, contrasts[part])), len(contrasts))
        return np.array([image for part in parts for image in part])

    def adjoint(self, maps: Array) -> Array:
        """A^H y."""
        return self._each(lambda contrast: _combined(maps, self._zero_filled[contrast]))

    def normal(self, maps: Array, images: Array) -> Array:
        """A^H A x."""
        return self._each(lambda contrast: _combined(maps, self._sampled(contrast, maps, images[contrast])))

    def residuals(self, maps: Array, images: Array) -> Array:
        """What the images leave unexplained, as zero-filled coil images (contrasts, coils, y, x)."""
        return self._each(lambda contrast: self._residual(contrast, maps, images[contrast]))

    def gradient(self, maps: Array, images: Array) -> Array:
        """A^H (y - A x)."""
        return self._each(lambda contrast: _combined(maps, self._residual(contrast, maps, images[contrast])))

    def solve(self, maps: Array, start: Array, damping: float, n_iterations: int) -> Array:
        """Conjugate gradients toward the least |A x - y|^2 + damping |x - start|^2."""

        def damped(flat: Array) -> Array:
            return self.normal(maps, flat.reshape(start.shape)).ravel() + np.float32(damping) * flat

        residual = self.gradient(maps, start).ravel()
        operator = LinearOperator((start.size, start.size), damped, dtype=residual.dtype)
        return start + cg(operator, residual, rtol=SOLVED, maxiter=n_iterations)[0].reshape(start.shape)
