"""The papers' measures of a movie, of contrasts and of a map against their truth."""

import numpy as np
from skimage.metrics import structural_similarity

from ..mri.arrays import Array, crop

WARM_UP_FRAMES = 20


def steady_scores(images: Array, truth: Array) -> dict[str, float]:
    """Mean SSIM (11 x 11) and MSE of the central half of each side, after the warm-up.

    The truth's peak is 1, and one gain is fitted.
    """
    heart = truth.shape[1] // 2, truth.shape[2] // 2
    steady = slice(min(WARM_UP_FRAMES, len(truth) // 2), None)
    images, truth = crop(images[steady], heart).astype(np.float64), crop(truth[steady], heart) / truth.max()
    images *= np.vdot(images, truth) / (np.vdot(images, images) or 1)
    ssim = [structural_similarity(a, b, win_size=11, data_range=1) for a, b in zip(images, truth, strict=True)]
    return {"ssim": float(np.mean(ssim)), "mse": float(np.mean((images - truth) ** 2))}


def image_scores(images: Array, truth: Array) -> dict[str, float]:
    """Of contrasts (..., y, x), with the truth's peak as 1 and one fitted gain."""
    images, truth = images.astype(np.float64), truth / truth.max()
    images *= np.vdot(images, truth) / (np.vdot(images, images) or 1)
    error = float(np.mean((images - truth) ** 2))
    pairs = zip(*(each.reshape(-1, *each.shape[-2:]) for each in (images, truth)), strict=True)
    ssim = np.mean([structural_similarity(a, b, data_range=1) for a, b in pairs])
    return {"psnr_db": float(-10 * np.log10(max(error, 1e-20))), "ssim": float(ssim), "rmse": error**0.5}


def map_scores(values: Array, truth: Array, tissue: Array) -> dict[str, float]:
    """The median error of the pixels in `tissue`, with and without its sign."""
    errors = 100 * (values[tissue] / truth[tissue] - 1)
    return {"bias_percent": float(np.median(errors)), "error_percent": float(np.median(np.abs(errors)))}
