"""Radial encoding through coil maps by direct projection, several times faster than a NUFFT for a few spokes.

On a straight spoke ky = offset + slope * kx, so a sample is the 1-D Fourier transform, at kx, of the image summed
along u = x + slope * y (the Fourier slice theorem). Steep spokes use the transposed image.

1. Each row, times its coil map and the phase of `offset`, is added to the spoke's profile at its shift
   slope * y. The profile has PHASES bins a pixel, stored phase by phase, so that this is a contiguous vector sum.
2. The profile is spread onto a grid that suits the spoke's sample spacing, and transformed by an FFT.

The error grows as k squared, from 1e-4 near the centre to a few per cent of the local signal at the edge.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit
from scipy import fft

from .arrays import Array, from_planes, positions, to_planes
from .coil_maps import CoilMaps
from .threads import in_parts
from .trajectory import sample_steps

PHASES = 4
TAPS = 4
LANES = 8  # floats in a vector
_TABLE_STEPS = 1024
_kernel: Any = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


def _window(distance: Array) -> Array:
    """FINUFFT's exponential-of-semicircle kernel, for twofold oversampling."""
    return np.exp(2.3 * TAPS * (np.sqrt(np.maximum(1 - (2 * distance / TAPS) ** 2, 0)) - 1))


_TABLE = _window(np.linspace(0, 1, _TABLE_STEPS + 1)[:, None] + 1 - np.arange(TAPS)).astype(np.float32)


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
        self._plans = []
        for transposed, shape in enumerate([maps.shape, maps.shape[::-1]]):
            spokes = np.flatnonzero(steep == transposed)
            self._plans.append((spokes, *_plan(steps[spokes], middles[spokes], *shape, self._n_grid, _TABLE)))

    def forward(self, image: Array) -> Array:
        views = self._views(to_planes(image))
        spectra = in_parts(lambda coils: self._spectra(views, coils), self.maps.n_coils)
        return np.concatenate(spectra).take(self._modes, -1) * self._gain

    def adjoint(self, kspace: Array) -> Array:
        spectra = np.zeros((*kspace.shape[:2], self._n_grid), np.complex64)
        spectra[..., self._modes] = kspace * self._gain
        return from_planes(_summed(in_parts(lambda coils: self._images(spectra[coils], coils), self.maps.n_coils)))

    def residual_image(self, image: Array, kspace: Array, weights: Array) -> Array:
        """A^H W (kspace - A image), with the `weights` W of shape (spokes, samples)."""
        return from_planes(self.residual_planes(to_planes(image), kspace, weights))

    def residual_planes(self, planes: Array, kspace: Array, weights: Array) -> Array:
        """The same on (2, y, x), real and imaginary."""
        if kspace.shape != (self.maps.n_coils, *self._gain.shape) or weights.shape != self._gain.shape:
            raise ValueError("the samples and weights do not fit the trajectory and the coil maps")
        views = self._views(planes)
        kspace, weights = np.ascontiguousarray(kspace, np.complex64), np.ascontiguousarray(weights, np.float32)

        def part(coils: slice) -> list[Array]:
            spectra = self._spectra(views, coils)
            _to_weighted_errors(spectra, kspace[coils], weights, self._gain)
            return self._images(spectra, coils)

        return _summed(in_parts(part, self.maps.n_coils))

    def _views(self, planes: Array) -> list[Array]:
        """The image and its transpose. The kernels check no bounds, so the shape is checked here."""
        if planes.shape != (2, *self.maps.shape):
            raise ValueError(f"the image is {planes.shape[1:]}, but the coil maps are {self.maps.shape}")
        return [np.ascontiguousarray(planes), np.ascontiguousarray(planes.transpose(0, 2, 1))]

    def _spectra(self, views: list[Array], coils: slice) -> Array:
        grid = np.empty((coils.stop - coils.start, self._n_spokes, self._n_grid), np.complex64)
        for view, (maps, *layout), plan in zip(views, self._layouts, self._plans, strict=True):
            _project(view, maps[coils], *layout, *plan, grid)
        return fft.fft(grid, overwrite_x=True)

    def _images(self, spectra: Array, coils: slice) -> list[Array]:
        grid = fft.ifft(spectra, norm="forward", overwrite_x=True)
        views = [np.zeros((2, *shape), np.float32) for shape in (self.maps.shape, self.maps.shape[::-1])]
        for view, (maps, *layout), plan in zip(views, self._layouts, self._plans, strict=True):
            _back_project(view, maps[coils], *layout, *plan, grid)
        return views


def _summed(parts: list[list[Array]]) -> Array:
    upright, transposed = parts[0]
    for part in parts[1:]:
        upright += part[0]
        transposed += part[1]
    upright += transposed.transpose(0, 2, 1)
    return upright


@_kernel
def _to_weighted_errors(spectra: Array, kspace: Array, weights: Array, gain: Array) -> None:
    """In place, from the model's spectra to those of W (kspace - model). One call, so that threads do not queue."""
    n_grid, n_samples = spectra.shape[2], kspace.shape[2]
    below = n_samples // 2
    for coil in range(len(spectra)):
        for spoke in range(spectra.shape[1]):
            for sample in range(n_samples):
                mode, scale = sample - below + (n_grid if sample < below else 0), gain[spoke, sample]
                error = kspace[coil, spoke, sample] - scale * spectra[coil, spoke, mode]
                spectra[coil, spoke, mode] = error * (scale * weights[spoke, sample])
            spectra[coil, spoke, n_samples - below : n_grid - below] = 0


@_kernel
def _plan(steps: Array, middles: Array, height: int, width: int, n_grid: int, table: Array) -> tuple[Array, ...]:
    """For each spoke: where and with what weight each row enters the profile, and each bin the grid."""
    n_spokes, length = len(steps), (width + height + 2) // LANES * LANES + 3 * LANES
    row_bins, row_weights = np.empty((n_spokes, height), np.int64), np.empty((n_spokes, height, 3), np.float32)
    used = np.empty((n_spokes, 2), np.int64)
    cells = np.zeros((n_spokes, length * PHASES), np.uint32)
    cell_weights = np.empty((n_spokes, length * PHASES, TAPS + 2), np.float32)
    margin = height // 2 + 1
    for spoke in range(n_spokes):
        slope = steps[spoke, 1] / steps[spoke, 0]
        offset = middles[spoke, 1] - slope * middles[spoke, 0]
        phase, turn = np.exp(2j * np.pi * offset * (height // 2)), np.exp(-2j * np.pi * offset)
        for row in range(height):
            place = (margin + slope * (row - height // 2)) * PHASES
            row_bins[spoke, row] = int(place)
            row_weights[spoke, row] = place - int(place), phase.real, phase.imag
            phase *= turn
        first, last = row_bins[spoke].min(), row_bins[spoke].max() + width * PHASES
        used[spoke] = first, last
        start = first / PHASES - margin - width // 2
        phase, turn = np.exp(-2j * np.pi * middles[spoke, 0] * start), np.exp(-2j * np.pi * middles[spoke, 0] / PHASES)
        for index in range(first, last):
            cycles = (start + (index - first) / PHASES) * steps[spoke, 0] - 1 / n_grid
            place = (cycles - np.floor(cycles)) * n_grid
            cells[spoke, index] = min(int(place), n_grid - 1)
            entry = int((place - cells[spoke, index]) * _TABLE_STEPS + 0.5)
            for tap in range(TAPS):
                cell_weights[spoke, index, tap] = table[entry, tap]
            cell_weights[spoke, index, TAPS], cell_weights[spoke, index, TAPS + 1] = phase.real, phase.imag
            phase *= turn
    return row_bins, row_weights, used, cells, cell_weights


# Unsigned indices below spare Numba the test for negative ones, which would keep the loops from being vectorised.


@_kernel
def _project(
    image: Array, maps: Array, nodes: Array, shares: Array, runs: Array,
    spokes: Array, row_bins: Array, row_weights: Array, used: Array, cells: Array, cell_weights: Array, grid: Array,
) -> None:  # fmt: skip
    n_grid, length = grid.shape[2], cells.shape[1] // PHASES
    # The extra phase is phase 0 of the next pixel, so that a row's two bins start at one column.
    profiles = np.empty((len(spokes), PHASES + 1, 2, length), np.float32)
    lanes = np.uint64(LANES)
    line = np.zeros((2, (image.shape[2] // LANES + 4) * LANES), np.float32)
    spread = np.empty(n_grid + TAPS, np.complex64)
    for coil in range(len(maps)):
        profiles[:] = 0
        for run in range(len(runs)):
            row, start, count = runs[run, 0], runs[run, 1], runs[run, 2]
            node, share = nodes[row], shares[row]
            for i in range(count):
                x = start + i
                real = maps[coil, node, 0, x] + share * (maps[coil, node + 1, 0, x] - maps[coil, node, 0, x])
                imag = maps[coil, node, 1, x] + share * (maps[coil, node + 1, 1, x] - maps[coil, node, 1, x])
                line[0, lanes + i] = real * image[0, row, x] - imag * image[1, row, x]
                line[1, lanes + i] = real * image[1, row, x] + imag * image[0, row, x]
            for i in range(count + lanes, count + np.uint64(3 * LANES)):
                line[0, i], line[1, i] = 0, 0
            for spoke in range(len(spokes)):
                share, cos, sin = row_weights[spoke, row, 0], row_weights[spoke, row, 1], row_weights[spoke, row, 2]
                rest = np.float32(1) - share
                lower, at = np.uint64(row_bins[spoke, row] % PHASES), np.uint64(row_bins[spoke, row] // PHASES) + start
                # Unaligned stores cost twice as much, so the sum starts early, in the line's margin of zeros.
                upper, source, at = lower + np.uint64(1), lanes - at % lanes, at - at % lanes
                for i in range((count + np.uint64(2 * LANES - 1)) // lanes * lanes):
                    real = cos * line[0, source + i] - sin * line[1, source + i]
                    imag = cos * line[1, source + i] + sin * line[0, source + i]
                    profiles[spoke, lower, 0, at + i] += rest * real
                    profiles[spoke, lower, 1, at + i] += rest * imag
                    profiles[spoke, upper, 0, at + i] += share * real
                    profiles[spoke, upper, 1, at + i] += share * imag
        for spoke in range(len(spokes)):
            for i in range(np.uint64(length - 1)):
                profiles[spoke, 0, 0, i + np.uint64(1)] += profiles[spoke, PHASES, 0, i]
                profiles[spoke, 0, 1, i + np.uint64(1)] += profiles[spoke, PHASES, 1, i]
            spread[:] = 0
            flat = spread.view(np.float32)
            # Phase by phase, so that one bin's cells are rarely those that the last has just written.
            for phase in range(PHASES):
                for pixel in range(np.uint64(used[spoke, 0] // PHASES), np.uint64(used[spoke, 1] // PHASES + 1)):
                    index = np.uint64(pixel * np.uint64(PHASES) + np.uint64(phase))
                    real, imag = profiles[spoke, phase, 0, pixel], profiles[spoke, phase, 1, pixel]
                    if real == 0 and imag == 0:
                        continue
                    cos, sin = cell_weights[spoke, index, TAPS], cell_weights[spoke, index, TAPS + 1]
                    real, imag = cos * real - sin * imag, cos * imag + sin * real
                    cell = np.uint64(2 * cells[spoke, index])
                    for tap in range(TAPS):
                        weight = cell_weights[spoke, index, tap]
                        flat[cell + np.uint64(2 * tap)] += weight * real
                        flat[cell + np.uint64(2 * tap + 1)] += weight * imag
            for place in range(n_grid):
                grid[coil, spokes[spoke], place] = spread[place]
            for tap in range(TAPS):
                grid[coil, spokes[spoke], tap] += spread[n_grid + tap]


@_kernel
def _back_project(
    image: Array, maps: Array, nodes: Array, shares: Array, runs: Array,
    spokes: Array, row_bins: Array, row_weights: Array, used: Array, cells: Array, cell_weights: Array, grid: Array,
) -> None:  # fmt: skip
    n_grid, length = grid.shape[2], cells.shape[1] // PHASES
    profiles = np.zeros((len(spokes), PHASES, 2, length), np.float32)
    line = np.empty((2, image.shape[2]), np.float32)
    spread = np.empty(n_grid + TAPS, np.complex64)
    flat = spread.view(np.float32)
    for coil in range(len(maps)):
        for spoke in range(len(spokes)):
            for place in range(n_grid):
                spread[place] = grid[coil, spokes[spoke], place]
            for tap in range(TAPS):
                spread[n_grid + tap] = spread[tap]
            for index in range(np.uint64(used[spoke, 0]), np.uint64(used[spoke, 1])):
                real, imag, cell = np.float32(0), np.float32(0), np.uint64(2 * cells[spoke, index])
                for tap in range(TAPS):
                    real += cell_weights[spoke, index, tap] * flat[cell + np.uint64(2 * tap)]
                    imag += cell_weights[spoke, index, tap] * flat[cell + np.uint64(2 * tap + 1)]
                cos, sin = cell_weights[spoke, index, TAPS], cell_weights[spoke, index, TAPS + 1]
                phase, pixel = index % np.uint64(PHASES), index // np.uint64(PHASES)
                profiles[spoke, phase, 0, pixel] = cos * real + sin * imag
                profiles[spoke, phase, 1, pixel] = cos * imag - sin * real
        for run in range(len(runs)):
            row, start, count = runs[run, 0], runs[run, 1], runs[run, 2]
            for i in range(count):
                line[0, i], line[1, i] = 0, 0
            for spoke in range(len(spokes)):
                lower, upper = row_bins[spoke, row], row_bins[spoke, row] + 1
                share, cos, sin = row_weights[spoke, row, 0], row_weights[spoke, row, 1], row_weights[spoke, row, 2]
                rest = np.float32(1) - share
                a, b = np.uint64(lower % PHASES), np.uint64(upper % PHASES)
                at_a, at_b = np.uint64(lower // PHASES) + start, np.uint64(upper // PHASES) + start
                for i in range(count):
                    real = rest * profiles[spoke, a, 0, at_a + i] + share * profiles[spoke, b, 0, at_b + i]
                    imag = rest * profiles[spoke, a, 1, at_a + i] + share * profiles[spoke, b, 1, at_b + i]
                    line[0, i] += cos * real + sin * imag
                    line[1, i] += cos * imag - sin * real
            node, share = nodes[row], shares[row]
            for i in range(count):
                x = start + i
                real = maps[coil, node, 0, x] + share * (maps[coil, node + 1, 0, x] - maps[coil, node, 0, x])
                imag = maps[coil, node, 1, x] + share * (maps[coil, node + 1, 1, x] - maps[coil, node, 1, x])
                image[0, row, x] += real * line[0, i] + imag * line[1, i]
                image[1, row, x] += real * line[1, i] - imag * line[0, i]
