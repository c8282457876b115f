"""Breathing motion between contrasts, found by registering each to what the signal model predicts for it.

Contrasts look too different to be registered to one another (Xue et al., MRM 2012).
"""

import numpy as np
from scipy import ndimage
from skimage.transform import resize

from ..arrays import Array
from .fitting import fit
from .relaxation import SignalModel

SIDES = 48, 48, 48, 96, 96, 96  # of the images in each round
MIN_SIDE = 8
JUDGED_ROUND = 1  # after which a scan that hardly moves is let go
DAMPING = 0.1  # of the mean squared slope, which keeps flat regions still
MAX_STEP = 1.5  # pixels; further off, the slopes say nothing
OVERSHOOT = 1.5  # makes up for the damping and the smoothing
TISSUE = 0.2  # of the brightest pixels; the motion of fainter ones is noise
WINDOW = 4.0  # the motion is smooth over about this many of those pixels
MIN_MOTION = 0.003  # of the field of view
MIN_GAIN = 0.25  # the share of the model's squared error that motion must explain


def warped(images: Array, motion: Array) -> Array:
    """`images` (contrasts, y, x) read at each pixel plus its `motion` (contrasts, 2, y, x), in fields of view."""
    grid, sides = np.indices(images.shape[1:]), np.reshape(images.shape[1:], (2, 1, 1))
    pairs = zip(images, _resized(motion, images.shape[1:]), strict=True)
    moved = [ndimage.map_coordinates(image, grid + sides * shifts, mode="nearest") for image, shifts in pairs]
    return np.array(moved).clip(0)


def _resized(images: Array, shape: tuple[int, ...]) -> Array:
    if images.shape[-2:] == shape:
        return images
    resized = [resize(image, shape, mode="edge") for image in images.reshape(-1, *images.shape[-2:])]
    return np.reshape(resized, (*images.shape[:-2], *shape))


def _predicted(model: SignalModel, images: Array) -> Array:
    return fit(model, images.reshape(len(images), -1).T).curves.T.reshape(images.shape)


def _step(moving: Array, fixed: Array) -> Array:
    """The local shifts that take `moving` to `fixed` (Lucas and Kanade), in fields of view.

    scikit-image's `optical_flow_ilk` takes over twice as long, and would read a local change of brightness as motion.
    """

    def local(values: Array) -> Array:
        return ndimage.gaussian_filter(values, (0, WINDOW, WINDOW))

    dy, dx = np.gradient((moving + fixed) / 2, axis=(1, 2))
    # A contrast that is brighter than predicted all around has not moved.
    difference = fixed - moving - local(fixed - moving)
    yy, xx, xy, along_y, along_x = map(local, (dy * dy, dx * dx, dx * dy, dy * difference, dx * difference))
    damping = DAMPING * (yy + xx).mean() + 1e-30
    yy, xx = yy + damping, xx + damping
    shifts = np.stack([xx * along_y - xy * along_x, yy * along_x - xy * along_y], 1) / (yy * xx - xy**2)[:, None]
    return shifts.clip(-MAX_STEP, MAX_STEP) / np.reshape(moving.shape[1:], (2, 1, 1))


def _extent(motion: Array, images: Array) -> float:
    """How far the most mobile tenth of the tissue moves."""
    brightest = images.max(0)
    distances = np.hypot(*motion.swapaxes(0, 1)).max(0)
    return float(np.percentile(distances[brightest > TISSUE * np.percentile(brightest, 99)], 90))


def breathing_motion(model: SignalModel, images: Array, always: bool = False) -> Array | None:
    """The motion for `warped` that brings magnitude `images` to their mean position.

    It is None if there are too few contrasts to tell or, unless `always`, if motion explains little.
    """
    if len(images) <= len(model.axes) + 1 or not images.any():
        return None
    images, motion = images / images.max(), np.zeros((len(images), 2, 2, 2))
    for number, side in enumerate(SIDES):
        shape = tuple(max(MIN_SIDE, round(have * min(1, side / max(images.shape[1:])))) for have in images.shape[1:])
        small, motion = _resized(images, shape), _resized(motion, shape)
        target = _predicted(model, warped(small, motion))
        for _ in range(2):
            motion = ndimage.gaussian_filter(motion + OVERSHOOT * _step(warped(small, motion), target), (0, 0, 1, 1))
        motion -= motion.mean(0)
        if number == JUDGED_ROUND and not always and _extent(motion, small) < MIN_MOTION:
            return None
    before, after = (np.square(each - _predicted(model, each)).sum() for each in (small, warped(small, motion)))
    return motion if always or after < (1 - MIN_GAIN) * before else None
