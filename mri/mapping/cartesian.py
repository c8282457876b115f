"""Encoding several contrasts of one slice through coil maps onto an undersampled Cartesian grid."""

from collections.abc import Callable

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator, cg

from ..arrays import Array, to_images
from ..compute.threads import parallel_map

SOLVED = 1e-5  # of the first residual; single precision cannot do much better


class CartesianData:
    """`kspace` (contrasts, coils, ky, kx) is the mean of `counts` (contrasts, ky, kx) measurements a sample."""

    def __init__(self, kspace: Array, counts: Array) -> None:
        self.counts = counts
        self._zero_filled = to_images(kspace * counts[:, None])
        # Along a fully sampled axis the transforms cancel.
        self._axes = [axis for axis in (-2, -1) if np.ptp(counts, axis).any()]
        weights = counts[:, :, :1] if -1 not in self._axes else counts
        self._weights = fft.ifftshift(weights, (-2, -1)).astype(np.complex64)

    def _sampled(self, contrast: int, coil_images: Array) -> Array:
        """What the contrast's sampling leaves of `coil_images`, which are overwritten."""
        kspace = fft.fftn(coil_images, axes=self._axes, overwrite_x=True)
        kspace *= self._weights[contrast]
        return fft.ifftn(kspace, axes=self._axes, overwrite_x=True)

    def _each(self, work: Callable[[int], Array]) -> Array:
        contrasts = range(len(self.counts))
        parts = parallel_map(lambda part: list(map(work, contrasts[part])), len(contrasts))
        return np.array([image for part in parts for image in part])

    def adjoint(self, maps: Array) -> Array:
        """A^H y, (contrasts, y, x), for `maps` (coils, y, x)."""
        conjugate = maps.conj()
        return self._each(lambda contrast: (conjugate * self._zero_filled[contrast]).sum(0))

    def normal(self, maps: Array) -> Callable[[Array], Array]:
        """The function A^H A of images (contrasts, y, x)."""
        conjugate = maps.conj()

        def one(contrast: int, image: Array) -> Array:
            coil_images = self._sampled(contrast, maps * image)
            coil_images *= conjugate
            return coil_images.sum(0)

        return lambda images: self._each(lambda contrast: one(contrast, images[contrast]))

    def solver(self, maps: Array, n_iterations: int) -> Callable[[Array, float], Array]:
        """The function of (start, damping) that steps toward the least |A x - y|^2 + damping |x - start|^2."""
        normal, adjoint = self.normal(maps), self.adjoint(maps)

        def solve(start: Array, damping: float) -> Array:
            def damped(flat: Array) -> Array:
                return normal(flat.reshape(start.shape)).ravel() + np.float32(damping) * flat

            residual = (adjoint - normal(start)).ravel()
            operator = LinearOperator((start.size, start.size), damped, dtype=residual.dtype)
            return start + cg(operator, residual, rtol=SOLVED, maxiter=n_iterations)[0].reshape(start.shape)

        return solve

    def map_gradient(self, maps: Array, images: Array) -> Array:
        """The residual of each coil times the conjugate images, summed over the contrasts: (coils, y, x)."""

        def part(contrasts: slice) -> Array:
            total = np.zeros_like(maps)
            for contrast in range(len(images))[contrasts]:
                residual = self._zero_filled[contrast] - self._sampled(contrast, maps * images[contrast])
                residual *= images[contrast].conj() / max(1, self.counts[contrast].max())
                total += residual
            return total

        return np.sum(parallel_map(part, len(images)), 0)
