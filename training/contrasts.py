"""Multi-contrast images invented from one magnitude image, for training the prior.

Tissue properties are random functions of the image's brightness and surroundings, so contrasts share its edges.
Other structures show in the properties alone, so that the prior does not learn to erase them.
"""

import numpy as np
from scipy import fft, ndimage

from ..mri.arrays import Array, positions
from ..simulation.cine import smooth_field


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
    images = _resampled((density * _signals(first, second, times, kind, spread)).astype(np.float32), size)
    elsewhere = _signals(rng.normal(size=6), rng.normal(size=6), times, kind, spread)
    return _with_phase(_off_model(images, rng), _resampled(second, size), rng), elsewhere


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
        images = images + _log_uniform(0.002, 0.035, rng) * texture * strength / (
            strength + _log_uniform(0.003, 0.2, rng)
        )
    if rng.random() < 0.35:  # an image whose matrix is finer than its resolution
        frequencies = np.arange(size, dtype=np.float32) / size
        radius = np.hypot(frequencies[:, None] / rng.uniform(0.5, 1.1), frequencies / rng.uniform(0.5, 1.1))
        images = fft.idctn(fft.dctn(images, axes=(1, 2)) / (1 + radius ** rng.uniform(3, 16)), axes=(1, 2))
    return images


def _with_phase(images: Array, tissue: Array, rng: np.random.Generator) -> Array:
    """Coil maps take up the smooth phase, so little is left as a rule. Fat, flow and off-resonance leave more."""
    count, size = images.shape[:2]
    reach = _log_uniform(0.002, 0.05, rng) if rng.random() < 0.7 else _log_uniform(0.05, 1.5, rng)
    phase = reach * (_fields(1, size, int(rng.integers(2, 10)), rng) + rng.uniform(0, 1) ** 2 * tissue)
    if rng.random() < 0.05:
        phase = phase + rng.uniform(-np.pi, np.pi) * (tissue > 0.8)
    if rng.random() < 0.15:
        phase = phase + _log_uniform(0.01, 0.5, rng) * _fields(count, size, 3, rng)
    return (images * np.exp(1j * phase.astype(np.float32))).astype(np.complex64)
