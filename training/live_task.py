"""How `kostal_live` sees a batch of examples, and its loss."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..models.live.network import LiveNetwork
from ..models.recurrence import RUNAWAY, LiveState, blank_live, estimate_coarse, finish_live, predict, recall
from ..mri.arrays import Array, root_sum_of_squares, to_real_imag
from ..mri.radial.sense import EARLY_SHARE, SenseFrame, SenseTracker
from ..mri.realtime.beat_memory import BeatMemory
from .examples import Example
from .losses import log_error, stacked, structure_loss
from .operators import exact_residual, projected_residual


class LiveRun(NamedTuple):
    state: LiveState
    memories: list[BeatMemory]
    recalled: Tensor


@dataclass
class LiveExample:
    frame: SenseFrame
    truth: Array  # (2, y, x): the true coil images combined through the estimated maps
    magnitude: Array  # (1, y, x): their root sum of squares, which owes nothing to the maps
    age: int


def prepare_live(examples: Iterator[Example], equivariant: bool) -> Iterator[LiveExample]:
    for example in examples:
        if not example.age:
            tracker = SenseTracker(example.truth.shape[1:], EARLY_SHARE, equivariant)
        frame = tracker(example.kspace, example.trajectory)
        truth = (frame.full.maps.dense().conj() * example.truth).sum(0) / frame.scale
        yield LiveExample(
            frame, to_real_imag(truth), root_sum_of_squares(example.truth)[None] / frame.scale, example.age
        )


def advance_live(network: LiveNetwork, frames: Sequence[SenseFrame], run: LiveRun | None) -> LiveRun:
    """One frame of each scan."""
    device, shape = next(network.parameters()).device, frames[0].full.maps.shape
    zeros = partial(torch.zeros, device=device)
    state, memories, recalled = run or LiveRun(
        blank_live(zeros, len(frames), shape, network.hidden_layout),
        [BeatMemory(shape) for _ in frames],
        zeros(len(frames), 6, *shape),
    )
    rescale = stacked([np.full((1, 1, 1), frame.rescale, np.float32) for frame in frames], device)
    residual = projected_residual if device.type == "cpu" else partial(exact_residual, device=device)
    *coarse, full, forecast = network.stages
    # A new plane begins from a blank state, and so does one that has run away.
    going_on = (rescale > 0) & (state.image.detach().square().mean((1, 2, 3), keepdim=True) < RUNAWAY**2)
    prediction = predict(LiveState(*(part * going_on for part in state)), forecast, recalled * going_on, torch.fft)
    estimate = estimate_coarse(prediction, coarse, residual([frame.coarse for frame in frames]), rescale)
    state = finish_live(estimate, full, residual([frame.full for frame in frames])(estimate.state.image))
    memories = [memory if kept else BeatMemory(shape) for memory, kept in zip(memories, going_on, strict=True)]
    shown = zip(memories, state.image.detach().cpu().numpy(), frames, strict=True)
    earlier_beats = [recall(memory, image, frame.scale, network.settings.equivariant) for memory, image, frame in shown]
    return LiveRun(state, memories, stacked(earlier_beats, device))


def run_live(
    network: LiveNetwork, batch: Sequence[LiveExample], run: LiveRun | None
) -> tuple[LiveRun, Tensor, Tensor, Tensor]:
    """One frame: the new state, each example's loss, and the magnitude images with their truths."""
    run = advance_live(network, [example.frame for example in batch], run)
    state, device = run.state, run.recalled.device
    truth = stacked([example.truth for example in batch], device)
    image = state.image.square().sum(1, keepdim=True).add(1e-8).sqrt()
    true_image = stacked([example.magnitude for example in batch], device)
    error = (image - true_image).square() + 0.15 * (state.image - truth).square().sum(1, keepdim=True)
    return run, log_error(error) + structure_loss(image, true_image), image, true_image
