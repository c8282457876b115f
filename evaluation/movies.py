"""The KOSTAL paper's measures of a movie (frames, y, x) against a reference on the same frames."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from skimage.metrics import structural_similarity

from ..mri.arrays import Array, crop

SHADING_DEGREE = 3
MAX_LAG_FRAMES = 10
MIN_LAG_FRAMES = 16  # in fewer, streaks outweigh the motion
MIN_LAG_IMAGES = 8  # of a method that skips frames, between the ends that shifting uses up
N_SETTLED_FRAMES = 10  # at the end of a plane, which give gridding's steady score
NEW_PLANE = 0.8  # the correlation of consecutive frames below which the plane has changed


def heart(images: Array) -> Array:
    """The central half of each side."""
    return crop(images, (images.shape[-2] // 2, images.shape[-1] // 2))


def shading_terms(shape: Sequence[int]) -> Array:
    """The polynomials (terms, y, x) that a shading is a sum of."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    return np.array([y**a * x**b for a in range(SHADING_DEGREE + 1) for b in range(SHADING_DEGREE + 1 - a)])


def shading(images: Array, reference: Array) -> Array:
    """The smooth gain (y, x) that takes all of `images` nearest to `reference`. Coil combinations differ by one."""
    terms = shading_terms(images.shape[1:])
    power, product = (np.einsum("tyx,tyx->yx", images, other, dtype=float).ravel() for other in (images, reference))
    flat = terms.reshape(len(terms), -1)
    return np.tensordot(np.linalg.lstsq(flat * power @ flat.T, flat @ product, rcond=1e-10)[0], terms, 1).astype(
        np.float32
    )


def frame_errors(images: Array, reference: Array) -> dict[str, Array]:
    """Each frame's SSIM (11 x 11) and MSE, for a reference whose peak is 1."""
    window = min(11, (min(images.shape[1:]) - 1) // 2 * 2 + 1)
    ssim = [structural_similarity(a, b, win_size=window, data_range=1) for a, b in zip(images, reference, strict=True)]
    return {"ssim": np.array(ssim), "mse": np.square(images - reference, dtype=float).mean((1, 2))}


def lag_frames(images: Array, reference: Array, given: Array | None = None) -> float:
    """The delay at which the movie's motion best follows the reference's, interpolated between frames.

    Only the frames in the mask `given` count.
    """
    reach = min(MAX_LAG_FRAMES, len(images) // 3)
    shifts, frames = np.arange(-2, reach + 1), np.arange(reach, len(images) - 2)
    frames = frames if given is None else frames[given[frames]]
    if len(images) < MIN_LAG_FRAMES or len(frames) < MIN_LAG_IMAGES:
        return np.nan
    moving = images[frames] - images[frames].mean(0)
    likeness = []
    for shift in shifts:
        earlier = reference[frames - shift]
        earlier = earlier - earlier.mean(0)
        likeness.append(np.vdot(moving, earlier) / (np.linalg.norm(earlier) or np.nan))
    if not np.isfinite(likeness).all():
        return np.nan
    best = int(np.clip(np.argmax(likeness), 1, len(shifts) - 2))
    before, peak, after = likeness[best - 1 : best + 2]
    return float(shifts[best] + np.clip((after - before) / (2 * (2 * peak - before - after) or np.inf), -1, 1))


def plane_starts(reference: Array) -> list[int]:
    """The first frame of each plane. Frames are blurred, or a step from one breathing bin to the next would count."""
    blur = reference.shape[-1] / 64
    flat = ndimage.gaussian_filter(heart(reference), (0, blur, blur)).reshape(len(reference), -1)
    flat = flat - flat.mean(1, keepdims=True)
    flat /= np.linalg.norm(flat, axis=1, keepdims=True) + 1e-30
    return [0, *(np.flatnonzero(np.einsum("tp,tp->t", flat[1:], flat[:-1]) < NEW_PLANE) + 1).tolist()]


def frames_to_recover(scores: Array, gridded: Array, rising: bool) -> float:
    """From a plane's first frame, how many it takes to match the mean of 10-spoke gridding's last ones."""
    target = gridded[-N_SETTLED_FRAMES:].mean()
    reached = np.flatnonzero(scores >= target if rising else scores <= target)
    return float(reached[0] + 1) if len(reached) else np.inf


def equivalent_spokes(counts: Sequence[int], scores: Sequence[float], score: float, rising: bool) -> float:
    """The spokes with which gridding first reaches `score`; infinite if it never does, and at least `counts[0]`."""
    gaps = (np.array(scores) - score) * (1 if rising else -1)
    if not (gaps >= 0).any():
        return np.inf
    first = int((gaps >= 0).argmax())
    return float(np.interp(0, gaps[first - 1 : first + 1], counts[first - 1 : first + 1]) if first else counts[0])


def edge_measures(images: Array, blood: Array, line: Sequence[float]) -> dict[str, float]:
    """Medians over the frames. CNR is the range along `line` (x0, y0, x1, y1) over the deviation in the mask `blood`.

    Sharpness is the steepest step along the line, a pixel.
    """
    length = float(np.hypot(line[2] - line[0], line[3] - line[1]))
    places, step = np.linspace((line[1], line[0]), (line[3], line[2]), round(length) + 1, retstep=True)
    profiles = np.array([ndimage.map_coordinates(image, places.T, order=1) for image in images])
    return {
        "cnr": float(np.median(np.ptp(profiles, axis=1) / (images[:, blood].std(1) + 1e-30))),
        "sharpness": float(np.median(np.abs(np.diff(profiles)).max(1)) / np.linalg.norm(step)),
    }
