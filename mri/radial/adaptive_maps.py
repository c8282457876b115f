"""Coil maps from the local covariance of low-resolution coil images (Walsh et al., MRM 2000), with a smooth phase.

Where fat opposes water, a blurred coil image passes through zero and changes its sign, and so would a map made by
dividing by its magnitude. A covariance does not see the tissue's phase, so these maps run smoothly across such edges.
"""

from functools import lru_cache

import numpy as np

from ..arrays import Array, blurred, root_sum_of_squares

GUIDE_WIDTHS = 8, 4, 2  # cells; a step from wide to narrow carries the phase outward without a vortex
WIDTH = 0.8  # cells
FAINT = 0.003  # of the mean power; where there is less, as in air, the wider map stands
TINY = 1e-12  # against blank images, whose peak is otherwise 1
N_COSINES = 6  # a side, for the tissue's smooth phase


def _power_step(images: Array, maps: Array, width: float) -> Array:
    """The local covariance times `maps`, at unit length. It keeps their phase."""
    combined = (images.conj() * maps).sum(0)
    power = np.vdot(images, images).real / combined.size
    better = blurred(images * combined, width) + np.float32(FAINT * power + TINY) * maps
    return better / root_sum_of_squares(better)


@lru_cache(maxsize=8)
def _cosines(size: int) -> tuple[Array, Array]:
    """Smooth fields (n, y, x) without the constant one, and their steps between all pairs of neighbours (n, pairs)."""
    waves = np.cos(np.pi * np.outer(np.arange(N_COSINES), np.arange(size) + 0.5) / size).astype(np.float32)
    fields = (waves[:, None, :, None] * waves[:, None]).reshape(-1, size, size)[1:]
    return fields, np.concatenate([np.diff(fields, axis=axis).reshape(len(fields), -1) for axis in (1, 2)], 1)


def _smooth_phase(image: Array) -> Array:
    """The phase of a square image up to its signs and a constant, from the steps of its square: no unwrapping."""
    fields, steps = _cosines(len(image))
    squares = image * image / (np.abs(image) + TINY)
    turns = np.concatenate(
        [(squares[1:] * squares[:-1].conj()).ravel(), (squares[:, 1:] * squares[:, :-1].conj()).ravel()]
    )
    weights = np.abs(turns)
    normal = (steps * (weights + np.float32(0.02 * weights.mean() + TINY))) @ steps.T
    return np.tensordot(np.linalg.solve(normal, steps @ turns.imag / 2), fields, 1)


class AdaptiveMaps:
    """Follows one plane. The maps' phase is settled on the first frames, and then stays."""

    def __init__(self) -> None:
        self._guide: Array | None = None

    def __call__(self, coil_images: Array, settling: bool) -> Array:
        """Maps of unit length for square `coil_images` (coils, y, x)."""
        images = coil_images / (np.abs(coil_images).max() or 1)
        if settling or self._guide is None:
            self._guide = self._new_guide(images)
        return _power_step(images, _power_step(images, self._guide, WIDTH), WIDTH)

    def _new_guide(self, images: Array) -> Array:
        flat = images.reshape(len(images), -1)
        strongest = np.linalg.eigh(flat @ flat.conj().T)[1][:, -1:, None]
        maps = np.broadcast_to(strongest, images.shape)
        for width in GUIDE_WIDTHS:
            maps = _power_step(images, maps, width)
        # With the smooth phase in the maps, moving tissue carries none of it along.
        maps = maps * np.exp(1j * _smooth_phase((maps.conj() * images).sum(0)))
        # The constant phase is free. The image must not turn from frame to frame, and starts out nearly real.
        overlap = images if self._guide is None else self._guide * root_sum_of_squares(images)
        return (maps * np.exp(1j * np.angle(np.vdot(maps, overlap)))).astype(np.complex64)
