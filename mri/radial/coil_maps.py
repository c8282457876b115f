"""Coil maps held on a coarse grid and interpolated as they are used, so that they are cheap to renew."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Shape, positions, to_real_imag
from ..compute.lanes import LANES

BLOCK = 32


@lru_cache(maxsize=64)
def _neighbours(n_nodes: int, size: int, extent: float) -> tuple[Array, Array]:
    """For each of `size` pixels, the node below it and its share of the node above."""
    places = np.clip(positions(size) * n_nodes / (size * extent) + n_nodes // 2, 0, n_nodes - 1)
    nodes = np.minimum(places.astype(np.int64), n_nodes - 2)
    return nodes, (places - nodes).astype(np.float32)


@lru_cache(maxsize=64)
def _interpolator(n_nodes: int, size: int, extent: float) -> Array:
    nodes, shares = _neighbours(n_nodes, size, extent)
    matrix = np.zeros((n_nodes, size), np.float32)
    matrix[nodes, np.arange(size)], matrix[nodes + 1, np.arange(size)] = 1 - shares, shares
    return matrix


@lru_cache(maxsize=64)
def _padded_interpolator(n_nodes: int, size: int, extent: float) -> Array:
    return np.pad(_interpolator(n_nodes, size, extent), ((0, 0), (0, -size % LANES)))


def enlarge(coarse: Array, shape: Shape, extent: float = 1) -> Array:
    """Interpolate (..., y, x) bilinearly to `shape`; the coarse grid spans `extent` times the fine one."""
    rows, columns = (_interpolator(n, size, extent) for n, size in zip(coarse.shape[-2:], shape, strict=True))
    if not np.iscomplexobj(coarse):
        return rows.T @ (coarse @ columns)
    # Real and imaginary parts side by side make the large product a real one.
    wide = np.ascontiguousarray(coarse @ columns.astype(np.complex64), np.complex64)
    return (rows.T @ wide.view(np.float32)).view(np.complex64)


class RowMaps(NamedTuple):
    """Coil maps as `projection` reads them, for the image or for its transpose."""

    values: Array  # (coils, nodes, 2, columns): enlarged along each row, and padded to whole vectors
    nodes: Array  # for each row, the node below it
    shares: Array  # and its share of the node above
    spans: Array  # for each BLOCK of rows, the range of columns that holds its support, in whole vectors


def _spans(support: Array) -> Array:
    used = np.logical_or.reduceat(support, np.arange(0, len(support), BLOCK))
    first, last = used.argmax(1), (used.shape[1] - used[:, ::-1].argmax(1)) * used.any(1)
    return np.stack([first // LANES, -(-last // LANES)], 1) * LANES


class CoilMaps:
    """The maps `coarse` (coils, y, x), which span `extent` times an image of `shape`, and are 0 off `support`."""

    def __init__(self, coarse: Array, shape: Shape, extent: float = 1, support: Array | None = None) -> None:
        self.coarse, self.shape, self.extent, self.support = coarse, shape, extent, support
        self.n_coils = len(coarse)

    def dense(self) -> Array:
        """The maps at every pixel, (coils, y, x)."""
        maps = enlarge(self.coarse, self.shape, self.extent)
        return maps if self.support is None else maps * self.support

    def at(self, y: float, x: float) -> Array:
        """(coils,), at the pixel nearest to a place from the image's centre."""
        rows, columns = (
            _interpolator(n_nodes, size, self.extent)[:, min(max(round(place) + size // 2, 0), size - 1)]
            for n_nodes, size, place in zip(self.coarse.shape[1:], self.shape, (y, x), strict=True)
        )
        return self.coarse @ columns @ rows

    def within(self, support: Array) -> "CoilMaps":
        """The same maps with another support, without enlarging them again."""
        maps = CoilMaps(self.coarse, self.shape, self.extent, support)
        maps._rows = self._rows
        return maps

    @cached_property
    def _rows(self) -> list[Array]:
        enlarged, real_imag = [], to_real_imag(self.coarse)
        for axes, width in ((0, 2, 1, 3), self.shape[1]), ((0, 3, 1, 2), self.shape[0]):
            rows = np.ascontiguousarray(real_imag.transpose(axes))
            wider = _padded_interpolator(rows.shape[-1], width, self.extent)
            enlarged.append((rows.reshape(-1, rows.shape[-1]) @ wider).reshape(*rows.shape[:3], -1))
        return enlarged

    @cached_property
    def by_rows(self) -> list[RowMaps]:
        """For the image and for its transpose."""
        support = np.ones(self.shape, bool) if self.support is None else self.support
        return [
            RowMaps(rows, *_neighbours(rows.shape[1], len(own), self.extent), _spans(own))
            for rows, own in zip(self._rows, (support, support.T), strict=True)
        ]
