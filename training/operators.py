"""The residual image A^H W (y - A x) of a batch of frames, and its error, differentiable in x."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..mri.arrays import Array, positions
from ..mri.radial.projection import Projection
from ..mri.radial.sense import SenseProblem
from .losses import stacked


class _ProjectedResidual(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, real_imag: Tensor, frames: Sequence[SenseProblem]) -> Tensor:
        context.problems = [(Projection(frame.trajectory, frame.maps), frame) for frame in frames]
        return _ProjectedResidual.apply_all(context.problems, real_imag, 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _ProjectedResidual.apply_all(context.problems, gradient, 0), None  # A^H W A is its own adjoint

    @staticmethod
    def apply_all(problems: list[tuple[Projection, SenseProblem]], real_imag: Tensor, data_weight: int) -> Tensor:
        images = real_imag.detach().numpy()
        results = [
            encoding.residual_real_imag(image, frame.kspace * data_weight, frame.weights)[0]
            for (encoding, frame), image in zip(problems, images, strict=True)
        ]
        return torch.from_numpy(np.array(results))


def projected_residual(frames: Sequence[SenseProblem]) -> Callable[[Tensor], Tensor]:
    """On a CPU, by the operator that reconstruction uses. Images are (batch, 2, y, x)."""
    return lambda real_imag: _ProjectedResidual.apply(real_imag, frames)


class _WeightedError(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, real_imag: Tensor, frames: Sequence[SenseProblem]) -> Tensor:
        residuals, totals = [], []
        for frame, image in zip(frames, real_imag.detach().cpu().numpy(), strict=True):
            encoding = Projection(frame.trajectory, frame.maps)
            residual, errors = encoding.residual_real_imag(image, frame.kspace, frame.weights)
            residuals.append(residual)
            totals.append(np.sum(frame.weights * np.square(np.abs(errors))))
        context.residuals = stacked(residuals, real_imag.device)
        return real_imag.new_tensor(totals)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -2 * gradient.view(-1, 1, 1, 1) * context.residuals, None


def weighted_error(frames: Sequence[SenseProblem], real_imag: Tensor) -> Tensor:
    """The sum of W |y - A x|^2 for each image of (batch, 2, y, x)."""
    return _WeightedError.apply(real_imag, frames)


def exact_residual(frames: Sequence[SenseProblem], device: torch.device) -> Callable[[Tensor], Tensor]:
    """By a separable discrete Fourier transform, which is all matrix products and so suits a GPU."""

    n_samples = max(frame.weights.size for frame in frames)

    def batch(arrays: list[Array]) -> Tensor:
        """(..., spokes, samples) -> (batch, ..., samples). A shorter frame is filled up with samples of no weight."""
        flat = [torch.from_numpy(array.reshape(*array.shape[:-2], -1)) for array in arrays]
        return torch.stack([functional.pad(each, (0, n_samples - each.shape[-1])) for each in flat]).to(device)

    maps, weights = stacked([f.maps.dense() for f in frames], device), batch([f.weights for f in frames])[:, None]
    kspace, points = batch([f.kspace for f in frames]), batch([np.moveaxis(f.trajectory, -1, 0) for f in frames])
    down, across = (
        torch.exp(-2j * torch.pi * points[:, None, axis] * torch.from_numpy(positions(size)).to(device)[:, None])
        for axis, size in zip((1, 0), maps.shape[2:], strict=True)
    )

    def residual(real_imag: Tensor) -> Tensor:
        coils = maps * torch.complex(real_imag[:, :1], real_imag[:, 1:])
        samples = (torch.einsum("bcyx,bxs->bcys", coils, across) * down[:, None]).sum(2)
        error = ((kspace - samples) * weights)[:, :, None] * down.conj()[:, None]
        image = (torch.einsum("bcys,bxs->bcyx", error, across.conj()) * maps.conj()).sum(1)
        return torch.stack([image.real, image.imag], 1)

    return residual
