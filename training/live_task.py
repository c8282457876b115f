"""How `kostal_live` sees a batch of examples, and its loss."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..models.live_network import LiveNetwork
from ..models.recurrence import LiveOperators, LiveState, advance_live, blank_live
from ..mri.arrays import Array, to_planes
from ..mri.sense import SenseFrame, SenseTracker
from .examples import Example
from .losses import log_error, stacked, structure_loss
from .operators import exact_residual, projected_residual


@dataclass
class LiveExample:
    frame: SenseFrame
    truth: Array  # (2, y, x): the true coil images combined through the estimated maps
    age: int


def prepare_live(examples: Iterator[Example]) -> Iterator[LiveExample]:
    for example in examples:
        if not example.age:
            tracker = SenseTracker(example.truth.shape[1:])
        frame = tracker(example.kspace, example.trajectory)
        truth = (frame.full.maps.dense().conj() * example.truth).sum(0) / frame.scale
        yield LiveExample(frame, to_planes(truth), example.age)


def run_live(
    network: LiveNetwork, batch: Sequence[LiveExample], state: LiveState | None
) -> tuple[LiveState, Tensor, Tensor, Tensor]:
    """One frame: the new state, each example's loss, and the magnitude images with their truths."""
    device = next(network.parameters()).device
    truth = stacked([example.truth for example in batch], device)
    if state is None:
        state = blank_live(truth.new_zeros, len(batch), truth.shape[2:], network.hidden_layout)
    frames = [example.frame for example in batch]
    rescale = stacked([np.full((1, 1, 1), frame.rescale, np.float32) for frame in frames], device)
    residual = projected_residual if device.type == "cpu" else partial(exact_residual, device=device)
    operators = LiveOperators(
        residual([frame.full for frame in frames]),
        residual([frame.coarse for frame in frames]),
        lambda planes: torch.complex(planes[:, 0], planes[:, 1]),
        lambda images: torch.stack([images.real, images.imag], 1),
        torch.fft,
    )
    state = state._replace(hidden=state.hidden * (rescale > 0), coarse_hidden=state.coarse_hidden * (rescale > 0))
    state = advance_live(state, list(network.stages), operators, rescale)
    image, true_image = (planes.square().sum(1, keepdim=True).add(1e-8).sqrt() for planes in (state.image, truth))
    error = (image - true_image).square() + 0.25 * (state.image - truth).square().sum(1, keepdim=True)
    return state, log_error(error) + structure_loss(image, true_image), image, true_image
