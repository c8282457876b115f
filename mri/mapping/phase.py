"""Smooth phases: the one that coil maps are free to take, and those that leave each contrast nearly real.

Opposed fat and inverted tissue change an image's sign, so images are judged by their squares, which have no sign.
"""

import numpy as np
from scipy import fft

from ..arrays import Array, blurred

SHARED_WIDTH = 3.0  # pixels, over which the phase that all contrasts share is smooth
OWN_WIDTH = 1 / 16  # of the field of view, likewise for what each contrast adds
FAINT = 0.003  # of the mean power; the phase of fainter regions stays as it is
N_UNWRAPPINGS = 6


def _integrated(down: Array, across: Array) -> Array:
    """The field (y, x) whose steps from row to row, and from column to column, are nearest to those given."""
    divergence = np.diff(down, axis=0, prepend=0, append=0) + np.diff(across, axis=1, prepend=0, append=0)
    rows, columns = (2 * np.cos(np.pi * np.arange(size) / size) - 2 for size in divergence.shape)
    laplacian = rows[:, None] + columns
    laplacian[0, 0] = np.inf
    return fft.idctn(fft.dctn(divergence) / laplacian)


def _links(vectors: Array) -> tuple[Array, Array]:
    """The inner products of `vectors` (n, y, x) with their neighbours, down and across."""
    return (vectors[:, 1:] * vectors[:, :-1].conj()).sum(0), (vectors[:, :, 1:] * vectors[:, :, :-1].conj()).sum(0)


def in_smooth_phase(vectors: Array) -> Array:
    """`vectors` (coils, y, x), which have any phase in each pixel, turned so that they vary least between pixels."""
    down, across = map(np.angle, _links(vectors))
    # First along the middle column and out along each row, which leaves no point that the phase winds around.
    middle = vectors.shape[2] // 2
    along_rows = np.cumsum(np.pad(across, [(0, 0), (1, 0)]), 1)
    path = np.cumsum(np.pad(down[:, middle], (1, 0)))[:, None] + along_rows - along_rows[:, middle, None]
    vectors = vectors * np.exp(-1j * path)
    return (vectors * np.exp(-1j * _integrated(*map(np.angle, _links(vectors))))).astype(np.complex64)


def _phasors(angles: Array) -> Array:
    single = angles.astype(np.float32)
    return np.cos(single) + np.complex64(1j) * np.sin(single)


def _smoothed(values: Array, width: float) -> Array:
    return blurred(values.real, width) + np.complex64(1j) * blurred(values.imag, width)


def first_phase(images: Array) -> Array:
    """Unit phasors (y, x) that follow the phase of `images` (contrasts, y, x), but none of its changes of sign."""
    squares = _smoothed(np.square(images).sum(0), SHARED_WIDTH)[None]
    faint, angles = (FAINT * np.abs(squares).mean()) ** 2 + 1e-30, np.zeros(images.shape[1:])
    for _ in range(N_UNWRAPPINGS):
        angles += _integrated(*(link.imag / (np.abs(link) + faint) for link in _links(squares * np.exp(-1j * angles))))
    phasors = _phasors((angles + np.angle((squares * np.exp(-1j * angles)).sum())) / 2)
    strongest = np.abs(images).sum((1, 2)).argmax()
    return phasors * np.copysign(np.float32(1), np.vdot(phasors, images[strongest]).real)


def remaining_phase(images: Array) -> Array:
    """Unit phasors (contrasts, y, x): the smooth phase that is left in each of `images`."""
    squares = np.square(images)
    total = squares.sum(0)
    faint = FAINT * np.abs(total).mean() + 1e-30
    shared = _smoothed(total, SHARED_WIDTH)
    own = _smoothed(squares * (total.conj() / (np.abs(total) + faint)), OWN_WIDTH * max(total.shape))
    return _phasors((shared.imag / (np.abs(shared) + faint) + np.angle(own + faint / len(images))) / 2)
