"""How the paper's network sees a batch of examples, and its losses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, fft

from ..models.kostal.network import KostalNetwork
from ..models.recurrence import KostalState, advance_kostal, blank_kostal
from ..mri.arrays import Array
from ..mri.radial.gridding import Gridder
from ..mri.radial.view_sharing import SharedFrame, SharedFrames
from .examples import Example
from .losses import kspace_losses, log_error, ms_ssim_loss, stacked, structure_loss


@dataclass
class KostalExample:
    frame: SharedFrame
    truth: Array  # (coils, y, x)


def prepare_kostal(examples: Iterator[Example]) -> Iterator[KostalExample]:
    for example in examples:
        if not example.age:
            gridder, frames = Gridder(example.truth.shape[1:]), SharedFrames()
        frame = frames(*gridder.with_mask(example.kspace, example.trajectory, fill_gaps=False))
        yield KostalExample(frame, example.truth / np.float32(frame.scale))


def _complex(planes: Tensor) -> Tensor:
    return torch.complex(planes[:, :1], planes[:, 1:])


def to_magnitude(kspace: Tensor) -> Tensor:
    """(coils, 2, ky, kx) -> (coils, 1, y, x). A shift of k-space changes only the image's phase."""
    image = torch.view_as_real(fft.ifft2(_complex(kspace), norm="ortho"))
    return (image[..., 0].square() + image[..., 1].square() + 1e-10).sqrt()


def run_kostal(
    network: KostalNetwork,
    batch: Sequence[KostalExample],
    state: KostalState | None,
    weights: Sequence[float],
    refine: bool,
) -> tuple[KostalState, Tensor, Tensor, Tensor]:
    """One frame: the new state, each example's loss, and the combined images with their truths.

    Without `refine`, the image module of a combined network is left out: the paper's first phase.
    """
    device = next(network.parameters()).device
    truth = stacked([example.truth for example in batch], device)
    new = stacked([example.frame.kspace for example in batch], device).flatten(0, 1)
    mask = stacked([example.frame.mask for example in batch], device).flatten(0, 1)
    rescale = (
        new.new_tensor([example.frame.rescale for example in batch]).repeat_interleave(truth.shape[1]).view(-1, 1, 1, 1)
    )
    if state is None:
        state = blank_kostal(new.new_zeros, len(new), new.shape[2:], network.hidden_layout)
    going_on = rescale > 0
    state = state._replace(kspace_hidden=state.kspace_hidden * going_on, image_hidden=state.image_hidden * going_on)
    output = "kspace" if network.settings.output == "combined" and not refine else network.settings.output
    state = advance_kostal(state, list(network.stages), to_magnitude, new, mask, rescale, output)

    def combined(coils: Tensor) -> Tensor:
        return (coils.reshape(truth.shape).square().sum(1, keepdim=True) + 1e-8).sqrt()

    true_coils = truth.abs()
    image, true_image = combined(state.image), combined(true_coils)
    loss = weights[6] * (log_error((image - true_image).square()) + structure_loss(image, true_image))
    if output != "image" and any(weights[:3]):
        true_kspace = fft.fftshift(fft.fft2(truth, norm="ortho"), (-2, -1))
        terms = kspace_losses(_complex(state.kspace).view(truth.shape), true_kspace)
        loss = loss + sum(weight * term for weight, term in zip(weights, terms, strict=False))
    # The paper puts both image losses on the output of each module.
    for coils in {"kspace": [state.magnitude], "image": [state.image], "combined": [state.magnitude, state.image]}[
        output
    ]:
        if weights[3]:
            loss = loss + weights[3] * (coils.reshape(truth.shape) - true_coils).square().mean((1, 2, 3))
        if weights[4]:
            loss = loss + weights[4] * ms_ssim_loss(combined(coils), true_image)
    if weights[5] and output != "image":
        loss = loss + weights[5] * (new - mask * state.kspace).abs().reshape(len(batch), -1).mean(1)
    return state, loss, image, true_image
