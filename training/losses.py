"""Losses. Images are (batch, channels, y, x) with bright tissue near 1, and each loss is one number an example."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..mri.arrays import Array

_MS_SSIM_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # Wang, Simoncelli and Bovik, 2003


def stacked(arrays: Sequence[Array], device: torch.device) -> Tensor:
    return torch.from_numpy(np.array(arrays)).to(device)


def _squared_radius(like: Tensor) -> Tensor:
    """0 at the centre of the last two axes, 1 at the middle of an edge."""
    y, x = (torch.linspace(-1, 1, side, device=like.device) for side in like.shape[-2:])
    return y[:, None] ** 2 + x**2


def log_error(squared_error: Tensor) -> Tensor:
    """The logarithm of the mean, so that easy and hard scans count alike. The heart, in the middle, counts more."""
    weights = 0.3 + torch.exp(-2 * _squared_radius(squared_error))
    return ((squared_error * weights / weights.mean()).mean((1, 2, 3)) + 3e-5).log()


def _ssim_terms(image: Tensor, truth: Tensor, window: int, stride: int) -> tuple[Tensor, Tensor]:
    """The luminance and the contrast-structure maps, for a peak value of 2."""
    moments = torch.cat([image, truth, image * image + truth * truth, image * truth], 1)
    a, b, squares, product = functional.avg_pool2d(moments, window, stride).chunk(4, 1)
    return (2 * a * b + 4e-4) / (a * a + b * b + 4e-4), (2 * (product - a * b) + 3.6e-3) / (
        squares - a * a - b * b + 3.6e-3
    )


def structure_loss(image: Tensor, truth: Tensor) -> Tensor:
    """Half the logarithm of 1 - SSIM, on tiles of 8 x 8."""
    luminance, structure = _ssim_terms(image, truth, 8, 8)
    return 0.5 * ((1 - luminance * structure).mean((1, 2, 3)) + 5e-3).log()


def ms_ssim_loss(image: Tensor, truth: Tensor) -> Tensor:
    """1 - multiscale SSIM with an 11 x 11 window, over as many of the five scales as the image has room for."""
    weights = [weight for level, weight in enumerate(_MS_SSIM_WEIGHTS) if min(image.shape[2:]) >> level >= 11]
    score = image.new_ones(len(image))
    for level, weight in enumerate(weights):
        luminance, structure = _ssim_terms(image, truth, 11, 1)
        term = luminance * structure if level == len(weights) - 1 else structure
        score = score * term.mean((1, 2, 3)).clamp_min(1e-4) ** (weight / sum(weights))
        image, truth = functional.avg_pool2d(image, 2), functional.avg_pool2d(truth, 2)
    return 1 - score


def kspace_losses(kspace: Tensor, truth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The paper's L1 losses on complex (batch, coils, ky, kx): log-magnitude, phase, and centre-weighted."""
    ratio = (kspace.abs() + 1e-4) / (truth.abs() + 1e-4)
    phase = torch.angle(kspace * truth.conj() + 1e-8).abs()
    centred = (kspace - truth).abs() * (1 + 2 * torch.exp(-8 * _squared_radius(ratio)))  # threefold at the centre
    return ratio.log10().abs().mean((1, 2, 3)), phase.mean((1, 2, 3)), centred.mean((1, 2, 3))
