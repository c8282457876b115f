"""Multi-contrast images invented from one magnitude image, for training the prior.

Tissue properties are random functions of the image's brightness and surroundings, so contrasts share its edges.
Other structures show in the properties alone, so that the prior does not learn to erase them.
"""

import numpy as np
from scipy import fft, ndimage

from ..mri.arrays import Array, positions
from ..simulation.cine import smooth_field
from ..simulation.steady_state import WATER, SteadyState

FAT_SHARE = 0.6  # of the examples; the rest stand for spin echoes, brains and phantoms


def _log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _random_curve(values: Array, rng: np.random.Generator) -> Array:
    """A random piecewise linear function of `values`, of about unit spread."""
    knots = np.sort(np.quantile(values[::4, ::4], rng.random(3)).tolist() + rng.random(rng.integers(1, 4)).tolist())
    knots += 0.04 * np.arange(len(knots)) - 0.04
    return np.interp(values, knots, rng.normal(size=len(knots))).astype(np.float32)


def _lesions(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    lesions = np.zeros(shape, np.float32)
    y, x = (positions(side).astype(np.float32) for side in shape)
    for _ in range(rng.integers(0, 5)):
        at, radius = rng.uniform(-0.45, 0.45, 2) * shape, _log_uniform(1.2, 14, rng)
        distance = np.hypot((y[:, None] - at[0]) * rng.uniform(0.7, 1.4), x - at[1])
        lesions += rng.normal() * np.clip(radius - distance + 0.5, 0, 1)
    return lesions


def tissue_property(image: Array, rng: np.random.Generator) -> Array:
    """A map (y, x) of about unit spread that follows the anatomy of `image`, whose bright tissue is near 1."""
    fine, coarse = (ndimage.gaussian_filter(image, rng.uniform(*widths)) for widths in ((0.3, 1), (1.5, 4)))
    regions = _random_curve(coarse, rng) + smooth_field(image.shape, int(rng.integers(2, 6)), rng)
    share = 0.5 + 0.5 * np.tanh(regions * _log_uniform(0.5, 12, rng))
    values = share * _random_curve(fine, rng) + (1 - share) * _random_curve(fine, rng)
    values += rng.uniform(0, 3) * rng.normal() * (fine - coarse) + 0.2 * smooth_field(image.shape, 4, rng)
    values += _log_uniform(0.01, 0.3, rng) * ndimage.gaussian_filter(rng.normal(size=image.shape), 1) * 3
    return (values + _lesions(image.shape, rng)).astype(np.float32)


def _signals(first: Array, second: Array, times: Array, kind: int, spread: float) -> Array:
    """Curves (contrasts, ...) for two tissue properties: decay, recovery from inversion or saturation, or both."""
    times = times.reshape(-1, *[1] * first.ndim).astype(np.float32)
    decay = np.exp(-times * np.exp(-spread * first))
    if kind == 0:
        slow = 0.1 / (1 + np.exp(2 - 1.5 * second))
        return (1 - slow) * decay + slow * np.exp(-times / 6)
    if kind < 3:
        return 1 - (1.85 if kind == 1 else 1) * (1 + 0.06 * second) * decay
    return 1 - decay * (1 + np.exp(-(np.arange(len(times)) % 3).reshape(times.shape) * np.exp(-spread * second) / 2))


def _window(image: Array, side: int, rng: np.random.Generator) -> Array:
    """A random square of the image, turned or mirrored, more often where there is tissue."""
    image = np.rot90(image if rng.random() < 0.5 else image.T, int(rng.integers(4)))
    image = np.pad(image, [(-(-max(0, side - have) // 2),) * 2 for have in image.shape])
    corners = rng.integers(0, np.array(image.shape) - side + 1, (2, 2))
    return max((image[top : top + side, left : left + side] for top, left in corners), key=np.sum)


def _resampled(images: Array, size: int) -> Array:
    """As a scan at that matrix would show them, ringing included."""
    if images.shape[-1] == size:
        return images
    spectrum = fft.dctn(images, axes=(-2, -1), norm="forward")
    return fft.idctn(spectrum, s=(size, size), axes=(-2, -1), norm="forward")


def invented_contrasts(source: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Complex images (contrasts, size, size) of a part of `source`, and curves (contrasts, n) of other tissue."""
    side = size if rng.random() < 0.25 else fft.next_fast_len(round(size * rng.uniform(0.8, 2.1)))
    image = _window(np.abs(source), side, rng)
    if rng.random() < 0.5:
        image = np.maximum(image - rng.uniform(0, 0.06), 0)  # the noise floor of a magnitude image is not anatomy
    if rng.random() < 0.1:
        image = np.abs(_lesions(image.shape, rng) + _lesions(image.shape, rng)).clip(0, 1)  # as a phantom
    first, second = tissue_property(image, rng), tissue_property(image, rng)
    density = image * (image + 0.08) ** rng.uniform(-0.8, 0.2) * np.exp(0.2 * smooth_field(image.shape, 3, rng))
    n_contrasts = int(rng.choice([2, 3, 4, 5, 8, 10, 12], p=[0.02, 0.08, 0.05, 0.15, 0.25, 0.3, 0.15]))
    times = np.linspace(rng.uniform(0, 0.4), _log_uniform(1, 4, rng), n_contrasts)
    kind, spread = rng.choice(4, p=[0.45, 0.35, 0.05, 0.15]), rng.uniform(0.15, 0.7)
    images: Array = (density * _signals(first, second, times, kind, spread)).astype(np.float32)
    elsewhere = _signals(rng.normal(size=6), rng.normal(size=6), times, kind, spread)
    turn: Array | float = 1
    if rng.random() < FAT_SHARE:
        fat = _fat_share(image, rng)
        if rng.random() < 0.5:  # it relaxes in its own way, so that a pixel of both has no one phase
            own = _signals(0.2 * first + rng.normal(-0.5, 1.2), second, times, kind, spread)
            of_water, of_fat = _in_sequence(np.stack([1 - fat, fat]), np.arange(2).reshape(2, 1, 1), rng)
            images = images * of_water + density * own * of_fat
        else:
            turn = ndimage.zoom(_in_sequence(np.ones_like(fat), fat, rng), size / side, order=1)
    images = _off_model(_resampled(images, size), rng) * turn
    return _with_phase(images, _resampled(second, size), rng), elsewhere


def _fat_share(image: Array, rng: np.random.Generator) -> Array:
    """Magnitudes do not tell fat from water, so some of the bright tissue is taken for fat."""
    blurred = ndimage.gaussian_filter(image, rng.uniform(0.5, 1.5))
    fat = blurred > max(0.1, np.quantile(blurred[::3, ::3], rng.uniform(0.45, 0.95)))
    if rng.random() < 0.5:
        fat &= smooth_field(image.shape, 4, rng) > -0.5
    return ndimage.gaussian_filter(fat.astype(np.float32), rng.uniform(0.3, 1.1))


def _in_sequence(images: Array, fat_share: Array, rng: np.random.Generator) -> Array:
    """With the fat and the bands of a random readout, less the smooth phase that the sampler takes out."""
    sequence, shape = SteadyState.random(rng), images.shape[-2:]
    offset_hz = sequence.field_t * rng.uniform(0, 50) * (rng.normal() + smooth_field(shape, 2, rng))
    mixed = sequence.mixed(images, fat_share, offset_hz)
    if sequence.kind == "gre":
        return mixed / sequence.response(offset_hz, WATER)
    return mixed * np.exp(1j * rng.normal(0, 0.4) * fat_share)  # the echo is seldom quite in the middle


def _fields(count: int, size: int, cells: int, rng: np.random.Generator) -> Array:
    return _resampled(rng.standard_normal((count, cells, cells), np.float32), size)


def _off_model(images: Array, rng: np.random.Generator) -> Array:
    """With what no signal model explains: a little motion, shading and texture of each contrast's own."""
    count, size = images.shape[:2]
    if rng.random() < 0.4:
        reach = _log_uniform(0.02, 0.5, rng)
        images = images + sum(reach * _fields(count, size, 3, rng) * np.gradient(images, axis=axis) for axis in (1, 2))
    if rng.random() < 0.4:
        images = images * (1 + _log_uniform(0.003, 0.04, rng) * _fields(count, size, int(rng.integers(2, 12)), rng))
    if rng.random() < 0.75:
        texture = _fields(count, size, round(size * min(1, rng.uniform(0.4, 1.4))), rng)
        strength = np.abs(images).max(0)
        if np.iscomplexobj(images):
            texture = texture * np.exp(1j * np.angle(images[np.abs(images).sum((1, 2)).argmax()]))
        images = images + _log_uniform(0.002, 0.035, rng) * texture * strength / (
            strength + _log_uniform(0.003, 0.2, rng)
        )
    if rng.random() < 0.35:  # an image whose matrix is finer than its resolution
        frequencies = np.arange(size, dtype=np.float32) / size
        radius = np.hypot(frequencies[:, None] / rng.uniform(0.5, 1.1), frequencies / rng.uniform(0.5, 1.1))
        images = fft.idctn(fft.dctn(images, axes=(1, 2)) / (1 + radius ** rng.uniform(3, 16)), axes=(1, 2))
    return images


def _with_phase(images: Array, tissue: Array, rng: np.random.Generator) -> Array:
    """What the sampler's smooth phases leave of an uneven field, of flow, and of each contrast's own phase."""
    count, size = images.shape[:2]
    reach = _log_uniform(0.002, 0.05, rng) if rng.random() < 0.55 else _log_uniform(0.05, 0.8, rng)
    phase = reach * (_fields(1, size, int(rng.integers(2, 16)), rng) + rng.uniform(0, 1) ** 2 * tissue)
    if rng.random() < 0.3:  # near a jump, the smooth phase is a compromise between its sides
        squares = ndimage.gaussian_filter(np.square(images).sum(0), rng.uniform(2.5, 6))
        phase = phase - 0.5 * squares.imag / (np.abs(squares) + 1e-6)
    if rng.random() < 0.35:
        phase = phase + _log_uniform(0.003, 0.15, rng) * _fields(count, size, int(rng.integers(2, 6)), rng)
    if rng.random() < 0.12:
        blood = np.clip(3 * (rng.choice([-1, 1]) * tissue - 0.5), 0, 1)
        phase = phase + _log_uniform(0.02, 0.4, rng) * blood * _fields(count, size, int(rng.integers(4, 16)), rng)
    if rng.random() < 0.1:
        grain = _fields(count, size, size, rng) / (np.abs(images) + 0.05)
        phase = phase + _log_uniform(0.001, 0.015, rng) * grain
    return (images * np.exp(1j * phase.astype(np.float32))).astype(np.complex64)
