"""Coil maps for Cartesian scans: a first estimate from the centre of k-space, refined against all contrasts.

Maps have unit length in every pixel, and take up the images' smooth phase, so that the images are nearly real.
"""

import numpy as np
from scipy import linalg, ndimage

from ..arrays import Array, Shape, crop, positions, root_sum_of_squares, to_images, to_kspace
from .cartesian import CartesianData

N_COSINES = 28  # a side
STIFFNESS = 3e-5  # the weight of roughness, which bridges air and dark tissue
CENTRE = 12  # the radius of the part of k-space that gives the first estimate, in samples
MIN_COVERED = 0.7  # of the centre, by all contrasts together
WHOLE, NEARLY_WHOLE = 0.97, 0.9  # of the centre, by one contrast that is to give the maps alone
JOINT_SIDE = 32
JOINT_ROUNDS = (1, 6, 12), (2, 8, 14)  # rank, cosines, rounds
JOINT_DAMPING = 0.05
JOINT_ITERATIONS = 3


class _SmoothFit:
    """Weighted least squares on low cosines, which unlike Fourier terms need not wrap around."""

    def __init__(self, shape: Shape, n_cosines: int) -> None:
        self._cosines = [
            np.cos(np.pi * np.outer(np.arange(size) + 0.5, np.arange(min(n_cosines, size))) / size) for size in shape
        ]
        rows, columns = (np.arange(cosines.shape[1]) for cosines in self._cosines)
        self._roughness = (np.hypot(rows[:, None], columns).ravel() / 6) ** 4 + 1e-6

    def __call__(self, weighted: Array, weights: Array) -> Array:
        """The smooth fields (n, y, x) nearest to `weighted / weights`."""
        rows, columns = self._cosines
        (_, n_rows), (_, n_columns) = rows.shape, columns.shape
        row_pairs, column_pairs = ((c[:, :, None] * c[:, None]).reshape(len(c), -1) for c in self._cosines)
        gram = (row_pairs.T @ weights @ column_pairs).reshape(n_rows, n_rows, n_columns, n_columns)
        gram = gram.swapaxes(1, 2).reshape(n_rows * n_columns, -1)
        gram += np.diag(STIFFNESS * gram[0, 0] * self._roughness + 1e-30)
        parts = np.concatenate([weighted.real, weighted.imag])
        right = (rows.T @ parts @ columns).reshape(len(parts), -1)
        solved = linalg.cho_solve(linalg.cho_factor(gram), right.T).T.reshape(-1, n_rows, n_columns)
        real, imaginary = np.split(rows @ solved @ columns.T, 2)
        return (real + 1j * imaginary).astype(np.complex64)


def _unit(maps: Array) -> Array:
    return maps / (root_sum_of_squares(maps) + 1e-20)


def _first_gains(kspace: Array, counts: Array) -> Array:
    """Each contrast's strength and sign. Contrasts may share no line, but neighbouring lines are alike."""
    measured, energies = counts > 0, np.square(np.abs(kspace)).sum(1)
    strengths = np.sqrt(
        [np.median(energy[mask]) if mask.any() else 0 for energy, mask in zip(energies, measured, strict=True)]
    )
    signs = np.eye(len(kspace))[strengths.argmax()]
    near = crop(kspace, tuple(np.minimum(2 * CENTRE, counts.shape[1:])))  # type: ignore[arg-type]
    spread = ndimage.gaussian_filter(near, (0, 0, 0.6, 0.6)).reshape(len(near), -1)
    likeness = (near.reshape(len(near), -1) @ spread.conj().T).real
    while not signs.all():
        votes = likeness @ signs
        surest = np.where(signs, -1, np.abs(votes)).argmax()
        signs[surest] = np.copysign(1, votes[surest])
    return signs * strengths / (strengths.max() or 1)


def _centre_window(shape: Shape) -> Array:
    """A taper (ky, kx) over the part of k-space that gives the first maps."""
    radius = np.hypot(positions(shape[0])[:, None], positions(shape[1])) / (CENTRE + 0.5)
    return (np.cos(np.pi / 2 * radius) ** 2 * (radius < 1)).astype(np.float32)


def has_centre(counts: Array) -> bool:
    """Whether the contrasts together measure enough of the centre of k-space to tell the coil maps."""
    window = _centre_window(counts.shape[1:])
    return bool(window[counts.any(0)].sum() >= MIN_COVERED * window.sum())


def first_maps(kspace: Array, counts: Array) -> Array:
    """From `kspace` (contrasts, coils, ky, kx): the brightest contrast that has the centre, or else all together."""
    if not has_centre(counts):
        raise ValueError(
            "the contrasts together leave too much of the centre of k-space unmeasured to estimate coil maps; "
            "acquire calibration lines, or other lines in each contrast"
        )
    window = _centre_window(kspace.shape[2:])
    covered = (counts > 0).reshape(len(counts), -1) @ window.ravel() / window.sum()
    if (whole := covered >= np.clip(covered.max(), NEARLY_WHOLE, WHOLE)).any():
        return _maps_of(kspace[np.where(whole, np.square(np.abs(kspace * window)).sum((1, 2, 3)), -1).argmax()])
    small = tuple(np.minimum(JOINT_SIDE, window.shape).tolist())
    filled = np.zeros(kspace.shape[1:], np.complex64)
    crop(filled, small)[:] = _filled_centre(crop(kspace, small), (crop(counts, small) > 0).astype(np.float32))
    return _maps_of(filled)


def _maps_of(kspace: Array, n_cosines: int = N_COSINES) -> Array:
    """From the centre of one contrast (coils, ky, kx)."""
    blurred = to_images(kspace * _centre_window(kspace.shape[1:]))
    magnitude = root_sum_of_squares(blurred)
    weighted, signs = blurred * magnitude, np.ones_like(magnitude)
    # After an inversion some tissue is negative. That is the image's sign, not the coils'.
    for count in 4, min(6, n_cosines), n_cosines:
        maps = _SmoothFit(magnitude.shape, count)(weighted * signs, magnitude**2)
        signs = np.sign((maps.conj() * blurred).real.sum(0))
    return _unit(maps)


def _filled_centre(kspace: Array, counts: Array) -> Array:
    """The contrasts' first principal component without gaps, by fitting smooth maps and low-rank images in turn.

    Merging the contrasts' lines as they are would leave ghosts in the maps, so both models start out stiff.
    """
    gains, data = _first_gains(kspace, counts), CartesianData(kspace, counts)
    merged = np.tensordot(gains, kspace, 1) / (np.tensordot(gains**2, counts, 1) + 1e-6)
    maps = _maps_of(merged, JOINT_ROUNDS[0][1])
    images = (gains[:, None, None] * (maps.conj() * to_images(merged)).sum(0)).astype(np.complex64)
    for rank, n_cosines, n_rounds in JOINT_ROUNDS:
        for _ in range(n_rounds):
            flat = data.solver(maps, JOINT_ITERATIONS)(images, JOINT_DAMPING).reshape(len(images), -1)
            basis = np.linalg.eigh(flat @ flat.conj().T)[1][:, -rank:]
            images = (basis @ (basis.conj().T @ flat)).reshape(images.shape)
            maps, turn = refined_maps(data, maps, images, n_cosines)
            images = images * turn
    return np.tensordot(basis[:, -1].conj(), np.where(counts[:, None], kspace, to_kspace(images[:, None] * maps)), 1)


def refined_maps(data: CartesianData, maps: Array, images: Array, n_cosines: int = N_COSINES) -> tuple[Array, Array]:
    """Better maps, and the factor (y, x) that carries images over to them.

    The model fills the unmeasured samples, and smooth maps are fitted to the coil images that result.
    """
    power = np.square(np.abs(images)).sum(0)
    turn = np.exp(0.5j * np.angle(np.square(images).sum(0)))
    # Maps from a separate calibration, which these data cannot correct, take up the phase alone.
    weighted = (maps * power + (data.map_gradient(maps, images) if has_centre(data.counts) else 0)) * turn
    better = _unit(_SmoothFit(power.shape, n_cosines)(weighted, power))
    return better, np.exp(1j * np.angle((better.conj() * maps).sum(0)))
