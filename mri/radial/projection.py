"""Radial encoding through coil maps by direct projection, several times faster than a NUFFT for a few spokes.

On a straight spoke ky = offset + slope * kx, so a sample is the 1-D Fourier transform, at kx, of the image summed
along u = x + slope * y (the Fourier slice theorem). Steep spokes use the transposed image.

1. Each row, times its coil map and the phase of `offset`, is added to the spoke's profile at its shift
   slope * y. The profile has PHASES bins a pixel, stored phase by phase, so that this is a contiguous vector sum.
2. The profile is spread onto a grid that suits the spoke's sample spacing, and transformed by an FFT.

The error grows as k squared, from 1e-4 near the centre to a few per cent of the local signal at the edge.
"""

import math
import operator
from collections.abc import Callable
from functools import lru_cache, reduce

import numpy as np
from scipy import fft

from ..arrays import Array, from_real_imag, positions, to_real_imag
from ..compute.threads import alone_if_small, parallel_map
from .coil_maps import CoilMaps
from .projection_kernels import PHASES, TABLE_STEPS, TAPS, back_project, plan, project, to_weighted_errors
from .trajectory import sample_steps


def _window(distance: Array) -> Array:
    """FINUFFT's exponential-of-semicircle kernel, for twofold oversampling."""
    return np.exp(2.3 * TAPS * (np.sqrt(np.maximum(1 - (2 * distance / TAPS) ** 2, 0)) - 1))


_TABLE = _window(np.linspace(0, 1, TABLE_STEPS + 1)[:, None] + 1 - np.arange(TAPS)).astype(np.float32)


@lru_cache(maxsize=64)
def _window_gain(n_samples: int, n_grid: int) -> Array:
    """What undoes the spreading of step 2."""
    nodes = np.linspace(-TAPS / 2, TAPS / 2, 129)
    spectrum = (
        np.cos(2 * np.pi * np.outer(positions(n_samples) / n_grid, nodes)) @ _window(nodes) * (nodes[1] - nodes[0])
    )
    return (1 / spectrum).astype(np.float32)


class Projection:
    """The encoding A of an image (y, x) into samples (coils, spokes, samples), and its adjoint.

    `trajectory` is (spokes, samples, 2) in cycles per pixel, within +-0.5; each spoke is straight and evenly
    sampled, and need not cross k = 0.
    """

    def __init__(self, trajectory: Array, maps: CoilMaps) -> None:
        self.maps, self._layouts = maps, maps.by_rows
        n_spokes, n_samples = trajectory.shape[:2]
        self._n_grid = fft.next_fast_len(2 * n_samples)
        modes = positions(n_samples)
        self._modes = modes % self._n_grid
        steps = sample_steps(trajectory)
        if not (np.isfinite(trajectory).all() and steps.any(1).all()):
            raise ValueError("each spoke needs a finite trajectory of some length")
        middles = trajectory[:, 0] + steps * (n_samples // 2)
        steep = np.abs(steps[:, 1]) > np.abs(steps[:, 0])
        steps[steep], middles[steep] = steps[steep, ::-1], middles[steep, ::-1]
        along = (middles[:, :1] + steps[:, :1] * modes).astype(np.float32) * np.float32(np.pi / PHASES)
        # 1 / sinc squared, by its series, undoes the linear shares of step 1.
        self._gain = (1 + along**2 * (1 / 3 + along**2 / 15)) * _window_gain(n_samples, self._n_grid)
        self._n_spokes = n_spokes
        self._plans = [
            plan(np.flatnonzero(steep == transposed), steps, middles, *shape, self._n_grid, _TABLE)
            for transposed, shape in enumerate([maps.shape, maps.shape[::-1]])
        ]

    def forward(self, image: Array) -> Array:
        real_imag = self._supported(to_real_imag(image))
        spectra = self._by_coils(lambda coils: self._spectra(real_imag, coils))
        return np.concatenate(spectra).take(self._modes, -1) * self._gain

    def adjoint(self, kspace: Array) -> Array:
        spectra = np.zeros((*kspace.shape[:2], self._n_grid), np.complex64)
        spectra[..., self._modes] = kspace * self._gain
        return from_real_imag(self._summed(lambda coils: self._back_projected(spectra[coils], coils)))

    def residual_image(self, image: Array, kspace: Array, weights: Array) -> Array:
        """A^H W (kspace - A image), with the `weights` W of shape (spokes, samples)."""
        return from_real_imag(self.residual_real_imag(to_real_imag(image), kspace, weights)[0])

    def residual_real_imag(self, real_imag: Array, kspace: Array, weights: Array) -> tuple[Array, Array]:
        """The same on (2, y, x), real and imaginary; and kspace - A image."""
        if kspace.shape != (self.maps.n_coils, *self._gain.shape) or weights.shape != self._gain.shape:
            raise ValueError("the samples and weights do not fit the trajectory and the coil maps")
        real_imag, errors = self._supported(real_imag), np.empty(kspace.shape, np.complex64)
        kspace, weights = np.ascontiguousarray(kspace, np.complex64), np.ascontiguousarray(weights, np.float32)

        def part(coils: slice) -> Array:
            spectra = self._spectra(real_imag, coils)
            to_weighted_errors(spectra, kspace[coils], weights, self._gain, errors[coils])
            return self._back_projected(spectra, coils)

        return self._summed(part), errors

    def _supported(self, real_imag: Array) -> Array:
        """The kernels check no bounds, so the shape is checked here."""
        if real_imag.shape != (2, *self.maps.shape):
            raise ValueError(f"the image is {real_imag.shape[1:]}, but the coil maps are {self.maps.shape}")
        return np.ascontiguousarray(
            real_imag if self.maps.support is None else real_imag * self.maps.support, np.float32
        )

    def _by_coils(self, part: Callable[[slice], Array]) -> list[Array]:
        return alone_if_small(math.prod(self.maps.shape), parallel_map, part, self.maps.n_coils)

    def _summed(self, part: Callable[[slice], Array]) -> Array:
        total = reduce(operator.iadd, self._by_coils(part))
        return total if self.maps.support is None else total * self.maps.support

    def _spectra(self, real_imag: Array, coils: slice) -> Array:
        grid = np.empty((coils.stop - coils.start, self._n_spokes, self._n_grid), np.complex64)
        project(real_imag, *self._layouts, coils.start, *self._plans, grid)
        return fft.fft(grid, overwrite_x=True)

    def _back_projected(self, spectra: Array, coils: slice) -> Array:
        grid = fft.ifft(spectra, norm="forward", overwrite_x=True)
        return back_project(*self._layouts, coils.start, *self._plans, grid)
