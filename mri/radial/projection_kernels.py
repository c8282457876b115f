"""The compiled loops of `projection`, which describes the method. They check no bounds.

A view is the image or its transpose as (2, rows, columns), with the columns padded to whole vectors.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from ..arrays import Array
from ..compute.compiled import kernel, routine
from ..compute.lanes import LANES, load, repeated, store
from .coil_maps import BLOCK, RowMaps

PHASES = 4
TAPS = 4
TABLE_STEPS = 1024
_MARGIN = BLOCK + LANES  # of zeros on each side of a row; spokes shift the rows of a block by less than BLOCK


class Plan(NamedTuple):
    """For the spokes of one view: where and with what weight each row enters the profile, and each bin the grid."""

    spokes: Array
    row_bins: Array
    row_weights: Array  # the phase, times the shares of the row's two bins
    used: Array  # the range of bins
    cells: Array
    cell_weights: Array  # the taps, then the phase


@routine
def _turned(cycles: float) -> complex:
    return complex(np.cos(2 * np.pi * cycles), np.sin(2 * np.pi * cycles))


@kernel
def plan(spokes: Array, steps: Array, middles: Array, height: int, width: int, n_grid: int, table: Array) -> Plan:
    """`steps` and `middles` are those of all spokes, as (along the rows, across them) of their own views."""
    n_spokes, length = len(spokes), width + height + 3 * LANES
    row_bins, row_weights = np.empty((n_spokes, height), np.int64), np.empty((n_spokes, height, 4), np.float32)
    used = np.empty((n_spokes, 2), np.int64)
    cells = np.empty((n_spokes, length * PHASES), np.uint32)
    cell_weights = np.empty((n_spokes, length * PHASES, TAPS + 2), np.float32)
    margin = height // 2 + 1
    for spoke in range(n_spokes):
        step, middle = steps[spokes[spoke], 0], middles[spokes[spoke], 0]
        slope = steps[spokes[spoke], 1] / step
        offset = middles[spokes[spoke], 1] - slope * middle
        phase, turn = _turned(offset * (height // 2)), _turned(-offset)
        for row in range(height):
            place = (margin + slope * (row - height // 2)) * PHASES
            row_bins[spoke, row] = int(place)
            upper = (place - int(place)) * phase
            row_weights[spoke, row, 0], row_weights[spoke, row, 1] = (phase - upper).real, (phase - upper).imag
            row_weights[spoke, row, 2], row_weights[spoke, row, 3] = upper.real, upper.imag
            phase *= turn
        ends = row_bins[spoke, 0], row_bins[spoke, height - 1]
        first, last = min(ends), max(ends) + width * PHASES
        used[spoke, 0], used[spoke, 1] = first, last
        start = first / PHASES - margin - width // 2
        phase, turn = _turned(-middle * start), _turned(-middle / PHASES)
        cycles, own = start * step - 1 / n_grid, np.uint64(spoke)
        for index in range(np.uint64(first), np.uint64(last)):
            place = (cycles - np.floor(cycles)) * n_grid
            cell = min(int(place), n_grid - 1)
            cells[own, index], entry = cell, np.uint64(int((place - cell) * TABLE_STEPS + 0.5))
            for tap in range(TAPS):
                cell_weights[own, index, tap] = table[entry, tap]
            cell_weights[own, index, TAPS], cell_weights[own, index, TAPS + 1] = phase.real, phase.imag
            phase, cycles = phase * turn, cycles + step / PHASES
    return Plan(spokes, row_bins, row_weights, used, cells, cell_weights)


@kernel
def project(
    real_imag: Array, maps: RowMaps, turned_maps: RowMaps, first_coil: int, flat: Plan, steep: Plan, grid: Array
) -> None:
    """Fill `grid` (coils, spokes, cells) from the image (2, y, x)."""
    view = real_imag
    if real_imag.shape[2] % LANES:
        view = _blank_view(maps)
        for part in range(2):
            for y in range(real_imag.shape[1]):
                for x in range(real_imag.shape[2]):
                    view[part, y, x] = real_imag[part, y, x]
    _project(view, maps, first_coil, flat, grid)
    view = _blank_view(turned_maps)
    _transpose(real_imag, view, real_imag.shape[1], real_imag.shape[2])
    _project(view, turned_maps, first_coil, steep, grid)


@kernel
def back_project(maps: RowMaps, turned_maps: RowMaps, first_coil: int, flat: Plan, steep: Plan, grid: Array) -> Array:
    """The adjoint of `project`."""
    view, turned = _blank_view(maps), _blank_view(turned_maps)
    _back_project(turned, turned_maps, first_coil, steep, grid)
    _transpose(turned, view, turned.shape[1], view.shape[1])
    _back_project(view, maps, first_coil, flat, grid)
    return view[:, :, : turned.shape[1]]


@routine
def _blank_view(maps: RowMaps) -> Array:
    return np.zeros((2, len(maps.nodes), maps.values.shape[3]), np.float32)


@routine
def _transpose(source: Array, target: Array, height: int, width: int) -> None:
    """Four rows at a time, as the rows of usual images compete for one place in the cache."""
    for part in range(2):
        for top in range(0, height - 3, 4):
            for x in range(np.uint64(width)):
                for y in range(4):
                    target[part, x, np.uint64(top + y)] = source[part, np.uint64(top + y), x]
        for y in range(height - height % 4, height):
            for x in range(width):
                target[part, x, y] = source[part, y, x]


@njit(inline="always")
def _map_at(maps: RowMaps, coil: int, row: int, x: int) -> tuple[Any, Any]:
    values, share, width = maps.values, maps.shares[row], maps.values.shape[3]
    at = (coil * values.shape[1] + maps.nodes[row]) * 2 * width + x
    real, imag = load(values, at), load(values, at + width)
    return real + share * (load(values, at + 2 * width) - real), imag + share * (load(values, at + 3 * width) - imag)


@routine
def _project(view: Array, maps: RowMaps, first_coil: int, plan: Plan, grid: Array) -> None:
    """Fill the plan's spokes of `grid` (coils, spokes, cells)."""
    (height, width), length = view.shape[1:], plan.cells.shape[1] // PHASES
    wide = width + 2 * _MARGIN
    lines = np.zeros((BLOCK, 2, wide), np.float32)
    starts, weights = np.empty((PHASES, BLOCK), np.int64), np.empty((PHASES, BLOCK, 4), np.float32)
    counts = np.empty(PHASES, np.int64)
    for coil in range(len(grid) if len(plan.spokes) else 0):
        # The extra phase is phase 0 of the next pixel, so that a row's two bins start at one column.
        profiles = np.zeros((len(plan.spokes), PHASES + 1, 2, length), np.float32)
        for top in range(0, height, BLOCK):
            n_rows, left, right = min(BLOCK, height - top), maps.spans[top // BLOCK, 0], maps.spans[top // BLOCK, 1]
            if left == right:
                continue
            for row in range(top, top + n_rows):
                for x in range(0, width, LANES):
                    cos, sin = _map_at(maps, first_coil + coil, row, x)
                    real, imag = load(view, row * width + x), load(view, (height + row) * width + x)
                    store(lines, 2 * (row - top) * wide + _MARGIN + x, cos * real - sin * imag)
                    store(lines, (2 * (row - top) + 1) * wide + _MARGIN + x, cos * imag + sin * real)
            for spoke in range(len(plan.spokes)):
                for phase in range(PHASES):
                    counts[phase] = 0
                for row in range(top, top + n_rows):
                    pixel, phase = divmod(plan.row_bins[spoke, row], PHASES)
                    starts[phase, counts[phase]] = 2 * (row - top) * wide + _MARGIN - pixel
                    for n in range(4):
                        weights[phase, counts[phase], n] = plan.row_weights[spoke, row, n]
                    counts[phase] += 1
                a, b = plan.row_bins[spoke, top] // PHASES, plan.row_bins[spoke, top + n_rows - 1] // PHASES
                for phase in range(PHASES):
                    own = np.uint64(phase)
                    for x in range(min(a, b) + left, max(a, b) + right if counts[phase] else 0, LANES):
                        at = (spoke * (PHASES + 1) + phase) * 2 * length + x
                        real, imag = load(profiles, at), load(profiles, at + length)
                        next_real, next_imag = load(profiles, at + 2 * length), load(profiles, at + 3 * length)
                        for n in range(np.uint64(counts[phase])):
                            u, v = load(lines, starts[own, n] + x), load(lines, starts[own, n] + wide + x)
                            cos, sin = weights[own, n, 0], weights[own, n, 1]
                            real, imag = real + cos * u - sin * v, imag + cos * v + sin * u
                            cos, sin = weights[own, n, 2], weights[own, n, 3]
                            next_real, next_imag = next_real + cos * u - sin * v, next_imag + cos * v + sin * u
                        store(profiles, at, real)
                        store(profiles, at + length, imag)
                        store(profiles, at + 2 * length, next_real)
                        store(profiles, at + 3 * length, next_imag)
        for spoke in range(len(plan.spokes)):
            _spread(
                profiles[spoke],
                plan.used[spoke],
                plan.cells[spoke],
                plan.cell_weights[spoke],
                grid[coil, plan.spokes[spoke]],
            )


@njit(inline="always")
def _plus_unturned(real: Any, imag: Any, profiles: Array, at: int, length: int, cos: Any, sin: Any) -> tuple[Any, Any]:
    """The sum, plus the profile's lanes at `at` times the conjugate of a row's weight."""
    u, v = load(profiles, at), load(profiles, at + length)
    return real + cos * u + sin * v, imag + cos * v - sin * u


@routine
def _back_project(view: Array, maps: RowMaps, first_coil: int, plan: Plan, grid: Array) -> None:
    """The adjoint of `_project`, added to `view`."""
    (height, width), length = view.shape[1:], plan.cells.shape[1] // PHASES
    profiles = np.zeros((len(plan.spokes), PHASES + 1, 2, length), np.float32)
    starts, weights = np.empty(len(plan.spokes), np.int64), plan.row_weights
    for coil in range(len(grid) if len(plan.spokes) else 0):
        for spoke in range(len(plan.spokes)):
            _gather(
                profiles[spoke],
                plan.used[spoke],
                plan.cells[spoke],
                plan.cell_weights[spoke],
                grid[coil, plan.spokes[spoke]],
            )
        for row in range(height):
            for spoke in range(len(starts)):
                pixel, phase = divmod(plan.row_bins[spoke, row], PHASES)
                starts[spoke] = (spoke * (PHASES + 1) + phase) * 2 * length + pixel
            own = np.uint64(row)
            for x in range(maps.spans[row // BLOCK, 0], maps.spans[row // BLOCK, 1], LANES):
                real = imag = next_real = next_imag = repeated(np.float32(0))
                for n in range(np.uint64(len(starts))):
                    at, cos, sin = starts[n] + x, weights[n, own, 0], weights[n, own, 1]
                    real, imag = _plus_unturned(real, imag, profiles, at, length, cos, sin)
                    at, cos, sin = at + 2 * length, weights[n, own, 2], weights[n, own, 3]
                    next_real, next_imag = _plus_unturned(next_real, next_imag, profiles, at, length, cos, sin)
                real, imag = real + next_real, imag + next_imag
                cos, sin = _map_at(maps, first_coil + coil, row, x)
                at = row * width + x
                store(view, at, load(view, at) + cos * real + sin * imag)
                store(view, at + height * width, load(view, at + height * width) + cos * imag - sin * real)


# Unsigned indices below spare Numba the test for negative ones.


@routine
def _spread(profile: Array, used: Array, cells: Array, weights: Array, grid: Array) -> None:
    for part in range(2):
        for pixel in range(np.uint64(profile.shape[2] - 1)):
            profile[0, part, pixel + np.uint64(1)] += profile[PHASES, part, pixel]
    flat = np.zeros(2 * (len(grid) + TAPS), np.float32)
    # Phase by phase, so that one bin's cells are rarely those that the last has just written.
    for phase in range(PHASES):
        for pixel in range(np.uint64(-((phase - used[0]) // PHASES)), np.uint64(-((phase - used[1]) // PHASES))):
            index = np.uint64(pixel * np.uint64(PHASES) + np.uint64(phase))
            real, imag = profile[phase, 0, pixel], profile[phase, 1, pixel]
            cos, sin = weights[index, TAPS], weights[index, TAPS + 1]
            real, imag, cell = cos * real - sin * imag, cos * imag + sin * real, np.uint64(2 * cells[index])
            for tap in range(TAPS):
                flat[cell + np.uint64(2 * tap)] += weights[index, tap] * real
                flat[cell + np.uint64(2 * tap + 1)] += weights[index, tap] * imag
    spread = flat.view(np.complex64)
    for place in range(len(grid)):
        grid[place] = spread[place]
    for tap in range(TAPS):
        grid[tap] += spread[len(grid) + tap]


@routine
def _gather(profile: Array, used: Array, cells: Array, weights: Array, grid: Array) -> None:
    spread = np.empty(len(grid) + TAPS, np.complex64)
    for place in range(len(grid)):
        spread[place] = grid[place]
    for tap in range(TAPS):
        spread[len(grid) + tap] = grid[tap]
    flat = spread.view(np.float32)
    for index in range(np.uint64(used[0]), np.uint64(used[1])):
        real, imag, cell = np.float32(0), np.float32(0), np.uint64(2 * cells[index])
        for tap in range(TAPS):
            real += weights[index, tap] * flat[cell + np.uint64(2 * tap)]
            imag += weights[index, tap] * flat[cell + np.uint64(2 * tap + 1)]
        cos, sin = weights[index, TAPS], weights[index, TAPS + 1]
        phase, pixel = index % np.uint64(PHASES), index // np.uint64(PHASES)
        profile[phase, 0, pixel], profile[phase, 1, pixel] = cos * real + sin * imag, cos * imag - sin * real
    for part in range(2):
        for x in range(np.uint64(profile.shape[2] - 1)):
            profile[PHASES, part, x] = profile[0, part, x + np.uint64(1)]


@kernel
def to_weighted_errors(spectra: Array, kspace: Array, weights: Array, gain: Array, errors: Array) -> None:
    """Fill `errors` with kspace - model, and turn the model's spectra into theirs, weighted. One call, so that threads
    do not queue."""
    n_grid, n_samples = spectra.shape[2], kspace.shape[2]
    below = n_samples // 2
    for coil in range(len(spectra)):
        for spoke in range(spectra.shape[1]):
            for sample in range(n_samples):
                mode, scale = sample - below + (n_grid if sample < below else 0), gain[spoke, sample]
                error = errors[coil, spoke, sample] = kspace[coil, spoke, sample] - scale * spectra[coil, spoke, mode]
                spectra[coil, spoke, mode] = error * (scale * weights[spoke, sample])
            spectra[coil, spoke, n_samples - below : n_grid - below] = 0
