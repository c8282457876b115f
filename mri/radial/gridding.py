"""Gridding: the density-compensated adjoint non-uniform Fourier transform, on FINUFFT or PyNUFFT."""

from typing import Any, Literal

import finufft
import numpy as np

from ..arrays import Array, Shape, crop, padded, to_kspace
from ..compute.threads import parallel_map
from .trajectory import density_weights

Engine = Literal["finufft", "pynufft"]


def _radians(trajectory: Array) -> Array:
    return (2 * np.pi * trajectory.reshape(-1, 2).T[::-1]).astype(np.float32, order="C")


class Gridder:
    """Sums samples * exp(+2 pi i k.r) over an image of `shape`. Keep one for a scan: it holds FINUFFT's plan."""

    def __init__(self, shape: Shape, engine: Engine = "finufft") -> None:
        self.shape, self.engine = shape, engine
        self._helpers: dict[int, Gridder] = {}
        self._plans: dict[tuple[int, int], finufft.Plan] = {}

    def __call__(self, kspace: Array, trajectory: Array) -> Array:
        """(coils, spokes, samples), already weighted, at (spokes, samples, 2) cycles per pixel -> (coils, y, x)."""
        samples = np.ascontiguousarray(kspace.reshape(len(kspace), -1), np.complex64)
        if self.engine == "pynufft":
            return self._pynufft(samples, _radians(trajectory))
        return self._plan(1, len(samples), trajectory).execute(samples).reshape(len(samples), *self.shape)

    def sample(self, images: Array, trajectory: Array) -> Array:
        """The adjoint of gridding: (coils, y, x) -> (coils, spokes, samples)."""
        samples = self._plan(2, len(images), trajectory).execute(np.ascontiguousarray(images, np.complex64))
        return samples.reshape(len(images), *trajectory.shape[:2])

    def _plan(self, kind: int, n_coils: int, trajectory: Array) -> finufft.Plan:
        if (kind, n_coils) not in self._plans:
            self._plans[kind, n_coils] = finufft.Plan(
                kind, self.shape, n_coils, eps=1e-3, isign=3 - 2 * kind, dtype="complex64", upsampfac=1.25, nthreads=1,
                maxbatchsize=1,  # so that a coil's grid stays in the cache
            )  # fmt: skip
        self._plans[kind, n_coils].setpts(*_radians(trajectory))
        return self._plans[kind, n_coils]

    def with_mask(self, kspace: Array, trajectory: Array, fill_gaps: bool = True) -> tuple[Array, Array]:
        """Density-compensated coil images (coils, y, x), and the sampling mask (ky, kx) of their spectra.

        With `fill_gaps` each sample stands for the whole gap to the next spoke, which gives a sharp, streaky image.
        Without, it stands for its own cell alone, and the mask is near 1 on the spokes and near 0 between them.
        """
        weights = density_weights(trajectory, np.inf if fill_gaps else 1 / max(self.shape))
        weighted = np.concatenate([weights[None], kspace * weights])
        images = np.empty((len(weighted), *self.shape), np.complex64)

        def part(coils: slice) -> Array | None:
            # A FINUFFT plan serves one thread. The first has the fewest images, and so makes the mask.
            images[coils] = self._helpers.setdefault(coils.start, Gridder(self.shape, self.engine))(
                weighted[coils], trajectory
            )
            return None if coils.start else to_kspace(images[0]).real * np.float32(np.sqrt(images[0].size))

        mask: Any = parallel_map(part, len(weighted))[0]
        return images[1:], mask

    def _pynufft(self, samples: Array, radians: Array) -> Array:
        try:
            from pynufft import NUFFT
        except ImportError:
            raise ValueError("the pynufft engine is not installed; run `pip install pynufft`") from None
        shape = padded(self.shape, 2)  # PyNUFFT centres odd sides between two pixels
        grid = (2 * shape[0], 2 * shape[1])
        transform = NUFFT()
        transform.plan(radians.T.astype(np.float64), shape, grid, (6, 6))
        images = np.stack([transform.adjoint(coil) for coil in samples]) * (grid[0] * grid[1])
        return crop(images, self.shape).astype(np.complex64)
