"""A stage in PyTorch: a `PixelRule` around convolutions, which are the only part that is exported."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .pixel_rules import PixelRule


def stem(groups: Sequence[Tensor], weight: Tensor, bias: Tensor | None) -> Tensor:
    """One convolution of all the `groups` of channels, from pixels to cells."""
    patch, start = weight.shape[2], groups[0].shape[1]
    total = functional.conv2d(groups[0], weight[:, :start], bias, patch)
    for group in groups[1:]:
        total = total + functional.conv2d(group, weight[:, start : (start := start + group.shape[1])], None, patch)
    return total


def head(features: Tensor, *layers: tuple[Any, float, float]) -> Tensor:
    """Each `layer(features) * gain + shift`, as one 1 x 1 convolution. Export folds the arithmetic away."""
    weight = torch.cat([layer.weight * gain for layer, gain, _ in layers])
    bias = torch.cat([layer.bias * gain + shift for layer, gain, shift in layers])
    return functional.conv2d(features, weight, bias)


def set_to_zero(*layers: nn.Module) -> None:
    for layer in layers:
        for parameter in layer.parameters():
            nn.init.zeros_(parameter)


def _neighbours(image: Tensor) -> list[Tensor]:
    """Of each channel, below, above, right and left."""
    return [
        shifted
        for border in functional.pad(image, (1, 1, 1, 1)).split(1, 1)
        for shifted in (border[..., 2:, 1:-1], border[..., :-2, 1:-1], border[..., 1:-1, 2:], border[..., 1:-1, :-2])
    ]


class PixelStage(nn.Module):
    """(images..., hidden states...) -> (image, hidden state)."""

    rule: PixelRule

    def convolve(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """(groups of features..., hidden states...) -> (heads, hidden state). A fine head has a channel a pixel."""
        raise NotImplementedError

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        rule, n_images = self.rule, len(self.rule.channels)
        values = [channel for image in inputs[:n_images] for channel in image.split(1, 1)]
        around = _neighbours(inputs[0]) if rule.neighbours else None
        features = iter(rule.features(values, around))
        groups = [torch.cat(list(itertools.islice(features, count)), 1) for count in rule.groups]
        cells, hidden = self.convolve(*groups, *inputs[n_images:])
        patch = values[0].shape[2] // cells.shape[2]
        fine, shared = cells.contiguous().split([rule.n_fine * patch**2, rule.n_shared], 1)
        heads = functional.pixel_shuffle(fine, patch).split(1, 1) if rule.n_fine else ()
        if rule.n_shared:
            heads += functional.interpolate(shared, scale_factor=float(patch)).split(1, 1)
        return torch.cat(rule.update(values, around, heads), 1), hidden
