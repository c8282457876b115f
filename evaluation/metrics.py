"""The paper's measures of a movie (frames, y, x) against its truth, over the central half of each side."""

import numpy as np
from skimage.metrics import structural_similarity

from ..mri.arrays import Array, crop

WARM_UP_FRAMES = 20


def steady_scores(images: Array, truth: Array) -> dict[str, float]:
    """Mean SSIM (11 x 11) and MSE after the warm-up, with the truth's peak as 1 and one fitted gain."""
    heart = truth.shape[1] // 2, truth.shape[2] // 2
    steady = slice(min(WARM_UP_FRAMES, len(truth) // 2), None)
    images, truth = crop(images[steady], heart).astype(np.float64), crop(truth[steady], heart) / truth.max()
    images *= np.vdot(images, truth) / (np.vdot(images, images) or 1)
    ssim = [structural_similarity(a, b, win_size=11, data_range=1) for a, b in zip(images, truth, strict=True)]
    return {"ssim": float(np.mean(ssim)), "mse": float(np.mean((images - truth) ** 2))}
