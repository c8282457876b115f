"""`kostal_live`: residual updates of a coil-combined image, steered by small recurrent U-Nets."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..pixel_layers import PixelStage, head, set_to_zero, stem
from .rules import forecast_rule, update_rule

PATCH = 4  # the networks see 4 x 4 pixels as one cell


@dataclass(frozen=True)
class LiveSettings:
    coarse_widths: tuple[int, ...] = (48,)  # a stage each, at half the resolution
    width: int = 32  # of the last stage, at full resolution
    deep_width: int = 48  # of each U-Net's lower levels
    coarse_hidden: int = 16
    hidden: int = 16
    forecast_width: int = 32
    equivariant: bool = True  # to phase; false takes the image to be nearly real

    def __post_init__(self) -> None:
        widths = self.width, self.deep_width, self.coarse_hidden, self.hidden, self.forecast_width
        if not self.coarse_widths or min(*self.coarse_widths, *widths) < 1:
            raise ValueError("the network needs a coarse stage, and widths of at least 1")


def _doubled(values: Tensor) -> Tensor:
    return functional.interpolate(values, scale_factor=2.0)


class LiveStage(PixelStage):
    """One update of the image, from its residual, the past and a GRU."""

    def __init__(self, settings: LiveSettings, width: int, coarse: bool) -> None:
        super().__init__()
        self.rule, deep = update_rule(settings.equivariant), settings.deep_width
        hidden, other_hidden = settings.hidden, settings.coarse_hidden
        if coarse:
            hidden, other_hidden = other_hidden, hidden
        self.stem = nn.Conv2d(8, width, PATCH, PATCH)
        nn.init.constant_(self.stem.bias, 0.5)  # type: ignore[arg-type]
        self.forecast_stem = nn.Conv2d(2, width, PATCH, PATCH, bias=False)
        self.phase_stem = nn.Conv2d(4, width, PATCH, PATCH, bias=False)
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
        self.filter_head, self.extra_head = nn.Conv2d(width, 4, 1), nn.Conv2d(width, 2, 1)
        self.phase_head = nn.Conv2d(width, 3, 1)
        # Training starts from the plain residual update.
        set_to_zero(self.forecast_stem, self.gate_head, self.step_head, self.filter_head, self.extra_head)
        set_to_zero(self.phase_stem, self.phase_head)

    def convolve(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        *groups, hidden, other = inputs
        # tanh keeps outliers from upsetting the recurrence.
        weight = 4 * torch.cat([self.stem.weight, self.forecast_stem.weight, self.phase_stem.weight], 1)
        seen = stem(list(map(torch.tanh, groups)), weight, self.stem.bias)
        # `other` is the hidden state of the other resolution.
        advice = self.consult(functional.avg_pool2d(other, 2)) if self.coarse else _doubled(self.consult(other))
        fine = functional.relu(seen + self.recall(hidden + advice))
        fine = functional.relu(fine + self.encode(fine))
        half = functional.relu(self.down[0](fine))
        quarter = functional.relu(self.down[1](half))
        half = half + _doubled(functional.relu(quarter + self.bottom(quarter)))
        half = functional.relu(half + self.middle(half))
        fine = fine + _doubled(self.up(half))
        fine = functional.relu(fine + self.decode(fine))
        hidden = hidden + torch.sigmoid(self.update(fine)) * (torch.tanh(self.candidate(fine)) - hidden)
        layers = (self.gate_head, 0.25, -0.7), (self.step_head, 0.03, 0), (self.filter_head, 0.3, 0)
        return torch.tanh(head(fine, *layers, (self.extra_head, 0.3, 0), (self.phase_head, 0.3, 0))), hidden


class ForecastStage(PixelStage):
    """How far the next frame will follow the earlier beat. It runs while that frame's spokes are being acquired."""

    def __init__(self, settings: LiveSettings) -> None:
        super().__init__()
        self.rule, width, hidden = forecast_rule(settings.equivariant), settings.forecast_width, settings.hidden
        self.stem = nn.Conv2d(8, width, PATCH, PATCH)
        self.recall = nn.Conv2d(hidden, width, 1, bias=False)
        self.down = nn.ModuleList(nn.Conv2d(width, width, 2, 2) for _ in range(2))
        self.bottom, self.middle = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.decode = nn.Conv2d(width, width, 1)
        self.share_head, self.note_head = nn.Conv2d(width, 4, 1), nn.Conv2d(width, hidden, 1)
        set_to_zero(self.share_head, self.note_head)

    def convolve(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        *groups, hidden = inputs
        seen = stem(list(map(torch.tanh, groups)), 4 * self.stem.weight, self.stem.bias)
        fine = functional.relu(seen + self.recall(hidden))
        half = functional.relu(self.down[0](fine))
        half = half + _doubled(functional.relu(self.bottom(functional.relu(self.down[1](half)))))
        fine = functional.relu(self.decode(fine + _doubled(functional.relu(half + self.middle(half)))))
        note = torch.tanh(head(fine, (self.note_head, 0.2, 0)))
        return torch.tanh(head(fine, (self.share_head, 0.3, 0))), hidden + note - note.abs() * hidden


class LiveNetwork(nn.Module):
    """The stages of one frame; `recurrence` runs them. Image sides are multiples of `multiple`."""

    kind = "kostal_live"
    multiple = 8 * PATCH

    def __init__(self, settings: LiveSettings) -> None:
        super().__init__()
        self.settings = settings
        self.hidden_layout = [(settings.coarse_hidden, 2 * PATCH), (settings.hidden, PATCH)]
        self.stages = nn.ModuleList(LiveStage(settings, width, coarse=True) for width in settings.coarse_widths)
        self.stages.extend([LiveStage(settings, settings.width, coarse=False), ForecastStage(settings)])

    def phase_weights(self) -> dict[str, Tensor]:
        """Those that checkpoints of format 2 lack. Until they are trained, they change no image."""
        return {name: weight for name, weight in self.state_dict().items() if ".phase_" in name}
