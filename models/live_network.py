"""`kostal_live`: residual updates of a coil-combined image, steered by small recurrent U-Nets."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

PATCH = 4  # the networks see 4 x 4 pixels as one
N_FILTERS = 4


@dataclass(frozen=True)
class LiveSettings:
    coarse_widths: tuple[int, ...] = (48,)  # a stage each, at half the resolution
    width: int = 32  # of the last stage, at full resolution
    deep_width: int = 48  # of each U-Net's lower levels
    coarse_hidden: int = 16
    hidden: int = 16

    def __post_init__(self) -> None:
        if (
            not self.coarse_widths
            or min(*self.coarse_widths, self.width, self.deep_width, self.coarse_hidden, self.hidden) < 1
        ):
            raise ValueError("the network needs a coarse stage, and widths of at least 1")


def _head(layer: nn.Conv2d, features: Tensor, gain: float, shift: float = 0) -> Tensor:
    """`layer(features) * gain + shift`, with both in the weights, where export folds them away."""
    assert layer.bias is not None
    return functional.conv2d(features, layer.weight * gain, layer.bias * gain + shift)


def _doubled(values: Tensor) -> Tensor:
    return functional.interpolate(values, scale_factor=2.0)


class LiveStage(nn.Module):
    """x <- x + gate * g + step + local filters of x, with all three predicted from x, g, the past and a GRU.

    The filters are the slopes along y and x, which move edges as a flow would, the curvature, and the distance from
    the slow mean. Their weights multiply the image, which a small network cannot learn to do for itself. They act on
    the real part alone: the coil maps hold the smooth phase.
    """

    def __init__(self, width: int, deep: int, hidden: int, other_hidden: int, coarse: bool) -> None:
        super().__init__()
        self.gains: Tensor
        self.register_buffer("gains", torch.tensor([0.3, 1.5, 6, 6, 3, 2, 30, 30]).view(1, -1, 1, 1), persistent=False)
        self.stem = nn.Conv2d(8, width, PATCH, PATCH)
        nn.init.constant_(self.stem.bias, 0.5)  # type: ignore[arg-type]
        self.recall = nn.Conv2d(hidden, width, 1, bias=False)
        self.coarse, self.consult = coarse, nn.Conv2d(other_hidden, hidden, 1)
        self.encode = nn.Conv2d(width, width, 3, padding=1)
        self.down = nn.ModuleList([nn.Conv2d(width, deep, 2, 2), nn.Conv2d(deep, deep, 2, 2)])
        self.bottom = nn.Sequential(nn.Conv2d(deep, deep, 3, padding=1), nn.ReLU(), nn.Conv2d(deep, deep, 3, padding=1))
        self.middle = nn.Conv2d(deep, deep, 3, padding=1)
        self.up = nn.Conv2d(deep, width, 1)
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
        self, image: Tensor, residual: Tensor, earlier: Tensor, mean: Tensor, hidden: Tensor, other: Tensor
    ) -> tuple[Tensor, Tensor]:
        real = image[:, :1]
        border = functional.pad(real, (1, 1, 1, 1))
        below, above, right, left = (
            border[:, :, 2:, 1:-1],
            border[:, :, :-2, 1:-1],
            border[:, :, 1:-1, 2:],
            border[:, :, 1:-1, :-2],
        )
        slope_y, slope_x, curvature = below - above, right - left, (below + above + right + left) * 0.25 - real
        drift, error = real - mean, residual[:, :1]
        # The residual times the slopes is the evidence for a flow. tanh keeps outliers from upsetting the recurrence.
        seen = torch.cat([image, residual, real - earlier, drift, slope_y * error, slope_x * error], 1)
        stem = functional.conv2d(torch.tanh(seen * self.gains), 4 * self.stem.weight, self.stem.bias, PATCH)

        # `other` is the hidden state of the other resolution.
        advice = self.consult(functional.avg_pool2d(other, 2)) if self.coarse else _doubled(self.consult(other))
        fine = functional.relu(stem + self.recall(hidden + advice))
        fine = functional.relu(fine + self.encode(fine))
        half = functional.relu(self.down[0](fine))
        quarter = functional.relu(self.down[1](half))
        half = half + _doubled(functional.relu(quarter + self.bottom(quarter)))
        half = functional.relu(half + self.middle(half))
        fine = fine + _doubled(self.up(half))
        fine = functional.relu(fine + self.decode(fine))
        hidden = hidden + torch.sigmoid(self.update(fine)) * (torch.tanh(self.candidate(fine)) - hidden)

        gate = functional.pixel_shuffle(torch.sigmoid(_head(self.gate_head, fine, 0.5, -1.4)) * 6, PATCH)
        step = functional.pixel_shuffle(torch.tanh(_head(self.step_head, fine, 0.03)) * 0.4, PATCH)
        weights = functional.interpolate(torch.tanh(_head(self.filter_head, fine, 0.3)), scale_factor=float(PATCH))
        moved = (
            slope_y * weights[:, :1] + slope_x * weights[:, 1:2] + drift * weights[:, 2:3] + curvature * weights[:, 3:]
        )
        return image + gate * residual + step + functional.pad(moved, (0, 0, 0, 0, 0, 1)), hidden


class LiveNetwork(nn.Module):
    """The stages of one frame; `recurrence.advance_live` runs them. Image sides are multiples of `multiple`."""

    kind = "kostal_live"
    multiple = 8 * PATCH

    def __init__(self, settings: LiveSettings) -> None:
        super().__init__()
        self.settings = settings
        self.hidden_layout = [(settings.coarse_hidden, 2 * PATCH), (settings.hidden, PATCH)]
        self.stages = nn.ModuleList(
            LiveStage(width, settings.deep_width, settings.coarse_hidden, settings.hidden, coarse=True)
            for width in settings.coarse_widths
        )
        self.stages.append(
            LiveStage(settings.width, settings.deep_width, settings.hidden, settings.coarse_hidden, coarse=False)
        )
