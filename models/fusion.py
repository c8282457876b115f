"""A `PixelRule` compiled into one pass over the pixels before a stage's convolutions, and one after."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ..mri.arrays import Array
from ..mri.compute.compiled import kernel, routine
from ..mri.compute.lanes import LANES, load_rows, store_rows
from ..mri.compute.threads import alone_if_small, parallel_map
from .pixel_rules import PixelRule, inlined

# Pixels pass through a table with a row for each channel, padded so that rows do not compete in the cache.
CHUNK, WIDTH = 256, 264
N_AROUND = 8  # four neighbours, real and imaginary
Stage = Callable[..., list[Any]]


def fused(rule: PixelRule, convolve: Stage) -> Stage:
    """(images..., hidden states...) -> [image, hidden state], around a `convolve` that takes the groups of features."""

    def stage(*inputs: Any) -> list[Any]:
        before, after = _kernels(rule)
        images = tuple(np.ascontiguousarray(image, np.float32) for image in inputs[: len(rule.channels)])
        batch, _, height, width = images[0].shape
        # The kernels check no bounds.
        if [image.shape for image in images] != [(batch, n, height, width) for n in rule.channels]:
            raise ValueError("the images of a stage differ in size")
        groups = tuple(np.empty((batch, n, height, width), np.float32) for n in rule.groups)
        parallel_map(lambda lines: before(images, groups, lines.start, lines.stop), batch * height)
        cells, hidden = convolve(*groups, *inputs[len(images) :])
        patch = height // cells.shape[2]
        if cells.shape != (batch, rule.n_fine * patch**2 + rule.n_shared, height / patch, width / patch):
            raise ValueError("the model's output does not fit its kind of network; export it again")
        result = np.empty((batch, rule.n_results, height, width), np.float32)
        parallel_map(lambda lines: after(images, cells, (result,), lines.start, lines.stop), batch * height)
        return [result, hidden]

    return lambda *inputs: alone_if_small(inputs[0][:, 0].size, stage, *inputs)


@lru_cache
def _kernels(rule: PixelRule) -> tuple[Any, Any]:
    features, update = inlined(rule.features), inlined(rule.update)
    n_values, n_fine, n_heads = sum(rule.channels), rule.n_fine, rule.n_fine + rule.n_shared
    first_head, neighbours = n_values + N_AROUND, rule.neighbours
    first_result = first_head + n_heads
    n_rows = first_result + sum(rule.groups)

    @kernel
    def before(images: tuple[Array, ...], groups: tuple[Array, ...], start: int, stop: int) -> None:
        table, (height, width) = np.zeros((n_rows, WIDTH), np.float32), images[0].shape[2:]
        for line in range(start, stop):
            for left in range(0, width, CHUNK):
                place = line // height, line % height, left, min(CHUNK, width - left)
                _load(table, images, place, neighbours)
                for x in range(0, place[3], LANES):
                    values = load_rows(table, x, WIDTH, n_values)
                    around = load_rows(table, n_values * WIDTH + x, WIDTH, N_AROUND)
                    store_rows(table, first_result * WIDTH + x, WIDTH, features(values, around))
                _store(table, first_result, groups, place)

    @kernel
    def after(images: tuple[Array, ...], cells: Array, results: tuple[Array], start: int, stop: int) -> None:
        table, (height, width) = np.zeros((n_rows, WIDTH), np.float32), images[0].shape[2:]
        for line in range(start, stop):
            for left in range(0, width, CHUNK):
                place = line // height, line % height, left, min(CHUNK, width - left)
                _load(table, images, place, neighbours)
                _spread(
                    table[first_head:first_result],
                    cells,
                    place,
                    height // cells.shape[2],
                    n_fine,
                    line == start or width > CHUNK,
                )
                for x in range(0, place[3], LANES):
                    values = load_rows(table, x, WIDTH, n_values)
                    around = load_rows(table, n_values * WIDTH + x, WIDTH, N_AROUND)
                    heads = load_rows(table, first_head * WIDTH + x, WIDTH, n_heads)
                    store_rows(table, first_result * WIDTH + x, WIDTH, update(values, around, heads))
                _store(table, first_result, results, place)

    return before, after


# `place` is (image, row, first column, columns). Unsigned indices let the loops be vectorised.


@routine
def _load(table: Array, images: tuple[Array, ...], place: tuple[int, ...], neighbours: bool) -> None:
    item, y, left, count = place[0], place[1], np.uint64(place[2]), np.uint64(place[3])
    row = 0
    for image in images:
        for channel in range(image.shape[1]):
            for x in range(count):
                table[row, x] = image[item, channel, y, left + x]
            row += 1
    image, one = images[0], np.uint64(1)
    for part in range(2 if neighbours else 0):
        for side, other in enumerate((y + 1, y - 1)):
            inside = 0 <= other < image.shape[2]
            for x in range(count):
                table[row + side, x] = image[item, part, other, left + x] if inside else 0
        for x in range(count - one):
            table[row + 2, x] = image[item, part, y, left + x + one]
        for x in range(count - one):
            table[row + 3, x + one] = image[item, part, y, left + x]
        table[row + 2, count - one] = image[item, part, y, left + count] if left + count < image.shape[3] else 0
        table[row + 3, 0] = image[item, part, y, left - one] if left else 0
        row += 4


@routine
def _spread(table: Array, cells: Array, place: tuple[int, ...], patch: int, n_fine: int, afresh: bool) -> None:
    """A pixel shuffle of the first `n_fine` heads, and the rest repeated over each cell."""
    item, y, left, count = place
    for head in range(len(table) if afresh or y % patch == 0 else n_fine):
        first = (head * patch + y % patch) * patch if head < n_fine else n_fine * (patch**2 - 1) + head
        step, row = int(head < n_fine), y // patch
        if patch == 4 and left % 4 == 0:
            for cell in range(np.uint64(count // 4)):
                for x in range(4):
                    table[head, np.uint64(4 * cell + x)] = cells[
                        item, np.uint64(first + step * x), np.uint64(row), np.uint64(left // 4) + cell
                    ]
            continue
        for x in range(min(patch, count)):
            channel, start = first + step * ((left + x) % patch), np.uint64((left + x) // patch)
            for cell in range(np.uint64(-((x - count) // patch))):
                table[head, np.uint64(x) + cell * np.uint64(patch)] = cells[item, channel, row, start + cell]


@routine
def _store(table: Array, row: int, images: tuple[Array, ...], place: tuple[int, ...]) -> None:
    item, y, left, count = place[0], place[1], np.uint64(place[2]), np.uint64(place[3])
    for image in images:
        for channel in range(image.shape[1]):
            for x in range(count):
                image[item, channel, y, left + x] = table[row, x]
            row += 1
