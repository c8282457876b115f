"""`kostal_live`: residual updates of a coil-combined image, steered by small recurrent U-Nets."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

PATCH = 4  # the networks see 4 x 4 pixels as one
N_FILTERS = 4


@dataclass(frozen=True)
class LiveSettings:
    widths: tuple[int, ...] = (32, 48)  # one stage each
    coarse_width: int = 48
    hidden: int = 16


def _head(layer: nn.Conv2d, features: Tensor, gain: float, shift: float = 0) -> Tensor:
    """`layer(features) * gain + shift`, with both in the weights, where export folds them away."""
    assert layer.bias is not None
    return functional.conv2d(features, layer.weight * gain, layer.bias * gain + shift)


def _doubled(values: Tensor) -> Tensor:
    return functional.interpolate(values, scale_factor=2.0)


class LiveStage(nn.Module):
    """x <- x + gate * g + step + local filters of x, with all three predicted from x, g, the past and a GRU.

    The filters are the slopes along y and x, which move edges as a flow would, the Laplacian, and the distance from
    the slow mean. Their weights multiply the image, which a small network cannot learn to do for itself. They act on
    the real part alone: the coil maps hold the smooth phase.
    """

    def __init__(self, width: int, coarse: int, hidden: int) -> None:
        super().__init__()
        stencils = torch.zeros(3, 1, 3, 3)
        stencils[0, 0, :, 1] = stencils[1, 0, 1, :] = torch.tensor([-0.5, 0, 0.5])
        stencils[2, 0] = torch.tensor([[0, 1, 0], [1, -4, 1], [0, 1, 0]]) / 8
        self.stencils: Tensor
        self.register_buffer("stencils", stencils, persistent=False)
        self.gains: Tensor
        self.register_buffer("gains", torch.tensor([0.3, 1.5, 6, 6, 3, 2, 60, 60]).view(1, -1, 1, 1), persistent=False)
        self.stem = nn.Conv2d(8, width, PATCH, PATCH)
        nn.init.constant_(self.stem.bias, 0.5)  # type: ignore[arg-type]
        self.recall = nn.Conv2d(hidden, width, 1, bias=False)
        self.encode = nn.Conv2d(width, width, 3, padding=1)
        self.down = nn.ModuleList([nn.Conv2d(width, coarse, 2, 2), nn.Conv2d(coarse, coarse, 2, 2)])
        self.bottom = nn.Sequential(
            nn.Conv2d(coarse, coarse, 3, padding=1), nn.ReLU(), nn.Conv2d(coarse, coarse, 3, padding=1)
        )
        self.middle = nn.Conv2d(coarse, coarse, 3, padding=1)
        self.up = nn.Conv2d(coarse, width, 1)
        self.decode = nn.Conv2d(width, width, 3, padding=1)
        self.update = nn.Conv2d(width, hidden, 1)
        self.candidate = nn.Conv2d(width, hidden, 1)
        self.gate_head = nn.Conv2d(width, PATCH**2, 1)
        self.step_head = nn.Conv2d(width, 2 * PATCH**2, 1)
        self.filter_head = nn.Conv2d(width, N_FILTERS, 1)
        # Training starts from the plain residual update.
        for head in self.gate_head, self.step_head, self.filter_head:
            for parameter in head.parameters():
                nn.init.zeros_(parameter)

    def forward(
        self, image: Tensor, residual: Tensor, earlier: Tensor, mean: Tensor, hidden: Tensor
    ) -> tuple[Tensor, Tensor]:
        real = image[:, :1]
        local, drift = functional.conv2d(real, self.stencils, padding=1), real - mean
        # The residual times the slopes is the evidence for a flow. tanh keeps outliers from upsetting the recurrence.
        seen = torch.cat([image, residual, real - earlier, drift, local[:, :2] * residual[:, :1]], 1)
        stem = functional.conv2d(torch.tanh(seen * self.gains), 4 * self.stem.weight, self.stem.bias, PATCH)

        fine = functional.relu(stem + self.recall(hidden))
        fine = functional.relu(fine + self.encode(fine))
        half = functional.relu(self.down[0](fine))
        quarter = functional.relu(self.down[1](half))
        half = half + _doubled(functional.relu(quarter + self.bottom(quarter)))
        half = functional.relu(half + self.middle(half))
        fine = fine + _doubled(self.up(half))
        fine = functional.relu(fine + self.decode(fine))
        hidden = hidden + torch.sigmoid(self.update(fine)) * (torch.tanh(self.candidate(fine)) - hidden)

        gate = functional.pixel_shuffle(torch.sigmoid(_head(self.gate_head, fine, 0.5, -1.6)) * 6, PATCH)
        step = functional.pixel_shuffle(torch.tanh(_head(self.step_head, fine, 0.1)) * 0.4, PATCH)
        weights = functional.interpolate(torch.tanh(_head(self.filter_head, fine, 0.4)), scale_factor=float(PATCH))
        moved = (torch.cat([local, drift], 1) * weights).sum(1, keepdim=True)
        return image + gate * residual + step + functional.pad(moved, (0, 0, 0, 0, 0, 1)), hidden


class LiveNetwork(nn.Module):
    """The stages of one frame; `recurrence.advance_live` runs them. Image sides are multiples of `multiple`."""

    kind = "kostal_live"
    multiple = 4 * PATCH

    def __init__(self, settings: LiveSettings) -> None:
        super().__init__()
        self.settings = settings
        self.hidden_layout = [(settings.hidden, PATCH)]
        self.stages = nn.ModuleList(
            LiveStage(width, settings.coarse_width, settings.hidden) for width in settings.widths
        )
