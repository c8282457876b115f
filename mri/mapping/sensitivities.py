"""Coil maps for Cartesian scans: a first estimate from the centre of k-space, refined against all contrasts.

Maps are (sets, coils, y, x). They have unit length in every pixel, and take up none of the images' phase, which need
not be smooth. Where anatomy wraps around the field of view, a second set lies at right angles to the first; elsewhere
it is zero.
"""

import numpy as np
from scipy import linalg, ndimage

from ..arrays import Array, Shape, blurred, crop, positions, root_sum_of_squares, to_images, to_kspace
from .cartesian import CartesianData
from .phase import in_smooth_phase

N_COSINES = 26  # a side
STIFFNESS = 3e-5  # the weight of roughness, which bridges air and dark tissue
CENTRE = 12  # the radius of the part of k-space that must be measured, in samples
MIN_COVERED = 0.7  # of the centre, by all contrasts together
WHOLE, NEARLY_WHOLE = 0.97, 0.9  # of the centre, by one contrast that is to give the maps alone
COARSE_SIDE, RIM = 40, 8  # the first estimate's pixels, and the samples that it is fitted to
ROUNDS_ALONE = [(1, 10, 4)]  # rank, cosines, rounds
ROUNDS_TOGETHER = [(1, 6, 10), (2, 8, 12)]
LAST_COSINES, WIDE_ROUNDS, LAST_ROUNDS = 18, 4, 6
ENLARGED_COSINES = 22
DAMPING = 0.05
N_ITERATIONS = 3
# A line needs a second set if the first leaves this share of the mean power unexplained in it, beyond the noise.
WRAP_SHARE = 0.0003
WRAP_MARGIN = 2  # coarse pixels
LOCAL_WIDTHS = {1.5: 1, 4: 0.1, 10: 0.01}  # of neighbourhoods in coarse pixels, with their weights


def _cosines(size: int, count: int, span: int) -> Array:
    """(size, count), over the field of view of a grid of `span` pixels."""
    places = positions(size) / size + (span // 2 + 0.5) / span
    return np.cos(np.pi * np.outer(places, np.arange(min(count, span))))


class _SmoothFit:
    """Weighted least squares on low cosines, which unlike Fourier terms need not wrap around."""

    def __init__(self, weights: Array, n_cosines: int) -> None:
        self._n_cosines, self._cosines = n_cosines, [_cosines(size, n_cosines, size) for size in weights.shape]
        n_rows, n_columns = (cosines.shape[1] for cosines in self._cosines)
        row_pairs, column_pairs = ((c[:, :, None] * c[:, None]).reshape(len(c), -1) for c in self._cosines)
        gram = (row_pairs.T @ weights @ column_pairs).reshape(n_rows, n_rows, n_columns, n_columns)
        gram = gram.swapaxes(1, 2).reshape(n_rows * n_columns, -1)
        roughness = (np.hypot(np.arange(n_rows)[:, None], np.arange(n_columns)).ravel() / 6) ** 4 + 1e-6
        self._factor = linalg.cho_factor(gram + np.diag(STIFFNESS * gram[0, 0] * roughness + 1e-30))

    def __call__(self, weighted: Array, shape: Shape | None = None) -> Array:
        """The smooth fields (n, y, x) nearest to `weighted / weights`, on their own grid or on one of `shape`."""
        rows, columns = self._cosines
        right = rows.T @ np.concatenate([weighted.real, weighted.imag]) @ columns
        solved = linalg.cho_solve(self._factor, right.reshape(len(right), -1).T).T.reshape(right.shape)
        if shape:
            rows, columns = map(_cosines, shape, [self._n_cosines] * 2, weighted.shape[1:])
        real, imaginary = np.split(rows @ solved @ columns.T, 2)
        return (real + 1j * imaginary).astype(np.complex64)


def _unit(maps: Array) -> Array:
    return maps / (root_sum_of_squares(maps) + np.float32(1e-20))


def _power(values: Array) -> Array:
    """Summed over the first axis."""
    return np.square(root_sum_of_squares(values))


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


def first_maps(kspace: Array, counts: Array, noise: float) -> Array:
    """From `kspace` (contrasts, coils, ky, kx): the brightest contrast that has the centre, or else all together.

    Smooth maps and coarse images of low rank are fitted in turn. Merging the contrasts' lines as they are would leave
    ghosts in the maps, so both start out stiff.
    """
    if not has_centre(counts):
        raise ValueError(
            "the contrasts together leave too much of the centre of k-space unmeasured to estimate coil maps; "
            "acquire calibration lines, or other lines in each contrast"
        )
    shape = kspace.shape[2:]
    if kspace.shape[1] == 1:
        return np.ones((1, 1, *shape), np.complex64)
    window, rounds = _centre_window(shape), ROUNDS_TOGETHER
    covered = (counts > 0).reshape(len(counts), -1) @ window.ravel() / window.sum()
    if (whole := covered >= np.clip(covered.max(), NEARLY_WHOLE, WHOLE)).any():
        brightest = np.where(whole, np.square(np.abs(kspace * window)).sum((1, 2, 3)), -1).argmax()
        kspace, counts, rounds = kspace[brightest, None], counts[brightest, None], ROUNDS_ALONE
    small = min(COARSE_SIDE, shape[0]), min(COARSE_SIDE, shape[1])
    centre, measured = _centre(kspace, counts, small)
    gains, data = _first_gains(centre, measured), CartesianData(centre, measured)
    merged = np.tensordot(gains, centre, 1) / (np.tensordot(gains**2, measured, 1) + 1e-6)
    maps = _local_maps(to_images(merged * _centre_window(small)))[None]
    images = gains[:, None, None, None] * (maps.conj() * to_images(merged)).sum(1)
    for rank, n_cosines, n_rounds in rounds:
        maps, images = _alternated(data, maps, images, rank, n_cosines, n_rounds)
    # Coarse images hide an overlap, so the last rounds take the readouts whole.
    both_axes = bool(((counts > 0) != counts.any(2, keepdims=True) & counts.any(1, keepdims=True)).any())
    wide = small[0], small[1] if both_axes else shape[1]
    data, spectra = CartesianData(*_centre(kspace, counts, wide)), np.zeros((*images.shape[:2], *wide), np.complex64)
    crop(spectra, small)[:] = to_kspace(images)
    maps, images = _alternated(data, _enlarged(maps, images, wide), to_images(spectra), rank, LAST_COSINES, WIDE_ROUNDS)
    if (second := _second_set(data, maps, images, noise, both_axes)) is not None:
        maps = _orthogonal(np.stack([maps[0], second]))
        images = data.solve(maps, np.concatenate([images, 0 * images], 1), DAMPING, N_ITERATIONS)
        maps, images = _alternated(data, maps, images, len(images), LAST_COSINES, LAST_ROUNDS)
    return _enlarged(maps, images, shape)


def _centre(kspace: Array, counts: Array, shape: Shape) -> tuple[Array, Array]:
    """K-space and what is measured of it, on a coarser grid. Its rim is left out, where a product would alias."""
    rows, columns = (have if have == want else want - RIM for have, want in zip(counts.shape[1:], shape, strict=True))
    measured = np.zeros((len(counts), *shape), np.float32)
    crop(measured, (rows, columns))[:] = crop(counts, (rows, columns)) > 0
    return crop(kspace, shape) * measured[:, None], measured


def _local(values: Array, width: float) -> Array:
    """Means over a `width` in coarse pixels."""
    rows, columns = (
        blurred(np.eye(size, dtype=np.float32), width * max(1, size / COARSE_SIDE) / 2**0.5)
        for size in values.shape[-2:]
    )
    return rows @ values @ columns.T


def _local_maps(coil_images: Array) -> Array:
    """Each neighbourhood's strongest combination of coils (Walsh et al., MRM 2000). Wider ones bridge the air."""
    products = coil_images[:, None] * coil_images.conj()
    local = np.sum([weight * _local(products, width) for width, weight in LOCAL_WIDTHS.items()], 0)
    return in_smooth_phase(np.linalg.eigh(local.transpose(2, 3, 0, 1))[1][..., -1].transpose(2, 0, 1))


def _alternated(
    data: CartesianData, maps: Array, images: Array, rank: int, n_cosines: int, n_rounds: int
) -> tuple[Array, Array]:
    """Better maps and images, whose contrasts have that `rank`."""
    for _ in range(n_rounds):
        maps = refined_maps(data, maps, images, n_cosines)
        flat = data.solve(maps, images, DAMPING, N_ITERATIONS).reshape(len(images), -1)
        basis = np.linalg.eigh(flat @ flat.conj().T)[1][:, -rank:]
        images = (basis @ (basis.conj().T @ flat)).reshape(images.shape)
    return maps, images


def _second_set(data: CartesianData, maps: Array, images: Array, noise: float, both_axes: bool) -> Array | None:
    """Maps (coils, y, x) of what one set leaves unexplained in the contrasts' strongest component, if much is left."""
    flat = images.reshape(len(images), -1)
    curve = np.linalg.eigh(flat @ flat.conj().T)[1][:, -1]
    density = np.tensordot(np.abs(curve) ** 2, data.counts, 1)
    gain = _centre_window((density.shape[0], 1)) / (density + DAMPING)
    left = to_images(to_kspace(np.tensordot(curve.conj(), data.residuals(maps, images), 1)) * gain)
    left -= maps[0] * (maps[0].conj() * left).sum(0)
    floor = 2 * noise**2 * (len(left) - 1) * np.mean(gain**2 * density)
    share = (_local(_power(left), min(LOCAL_WIDTHS)) - floor) / (_power(images[:, 0]).mean() + 1e-30)
    support = _wrapped(share.mean(1))[:, None] | (_wrapped(share.mean(0)) & both_axes)
    return _local_maps(left) * support if support.any() else None


def _wrapped(shares: Array) -> Array:
    """Bands that reach from either edge to beyond the last line whose unexplained share is high."""
    size, bands = len(shares), np.zeros(len(shares), bool)
    middle = max(0, np.median(shares[size // 3 : size - size // 3]))
    for lines, band in (shares, bands), (shares[::-1], bands[::-1]):
        if (high := np.flatnonzero(lines[: size // 3] > WRAP_SHARE + 2 * middle)).size:
            band[: high[-1] + 1 + WRAP_MARGIN] = True
    return bands


def _orthogonal(maps: Array) -> Array:
    maps = maps.astype(np.complex64)
    maps[0] = _unit(maps[0])
    for other in maps[1:]:
        other[:] = _unit(other - maps[0] * (maps[0].conj() * other).sum(0))
    return maps


def _enlarged(maps: Array, images: Array, shape: Shape) -> Array:
    """`maps` on a finer grid, true to where their `images` are bright."""
    nearest = np.ix_(
        *(
            (positions(n) * m / n + m // 2).round().astype(int).clip(0, m - 1)
            for n, m in zip(shape, maps.shape[2:], strict=True)
        )
    )
    fine = []
    for own, power in zip(maps, _power(images), strict=True):
        fine.append(_SmoothFit(power, ENLARGED_COSINES)(own * power, shape) * own.any(0)[nearest])
    return _orthogonal(np.array(fine))


def refined_maps(data: CartesianData, maps: Array, images: Array, n_cosines: int = N_COSINES) -> Array:
    """The images fill the unmeasured samples, and smooth maps are fitted to the coil images that result."""
    maps, n_averages = maps.copy(), data.counts.max((1, 2)).clip(1)[:, None, None]
    for number, power in enumerate(_power(images)):  # in turn, since a step of both at once could overshoot
        gradient = np.einsum("ncyx,nyx->cyx", data.residuals(maps, images), images[:, number].conj() / n_averages)
        fitted = _SmoothFit(power, n_cosines)(maps[number] * power + gradient)
        maps[number] = fitted * maps[number].any(0) if number else fitted
    return _orthogonal(maps)
