"""`mdcnn`: a k-space network and an image network over a window of frames, after El-Rewaidy et al., MRM 2021."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..pixel_layers import set_to_zero
from .window import NEIGHBOURS

PATCH = 2  # the networks see PATCH x PATCH samples as one


@dataclass(frozen=True)
class MdcnnSettings:
    """The k-space network merges a `window` of frames. The image network sees that, and each `recent` frame."""

    window: int = 7
    recent: int = 3
    kspace_width: int = 24
    image_widths: tuple[int, ...] = (32, 48, 64)  # of the U-net's levels

    def __post_init__(self) -> None:
        if not 1 <= len(self.image_widths) <= 4:  # gridded sides are multiples of 16
            raise ValueError("image_widths takes one to four numbers")
        if min(self.kspace_width, *self.image_widths) < 1:
            raise ValueError("the widths must be positive")
        if not 1 <= self.recent <= self.window:
            raise ValueError("recent must be at least 1, and at most window")


class _Residual(nn.Conv2d):
    def __init__(self, width: int) -> None:
        super().__init__(width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return features + functional.relu(super().forward(features))


class KspaceNetwork(nn.Module):
    """The window's masks and two log powers to the weights of `window._spectra`."""

    def __init__(self, settings: MdcnnSettings) -> None:
        super().__init__()
        self.n_inputs, width = settings.window + 2, settings.kspace_width
        stem = nn.Conv2d(self.n_inputs, width, PATCH, PATCH)
        self.body = nn.Sequential(stem, nn.LeakyReLU(0.2), _Residual(width), _Residual(width))
        # Before training, the window's mean and the recent frames' differences pass unchanged.
        start = torch.tensor([1.0] + [0] * (settings.window + len(NEIGHBOURS)) + [1] * settings.recent)
        self.head = nn.Conv2d(width, len(start) * PATCH**2, 1)
        set_to_zero(self.head)
        self.head.get_parameter("bias").data += start.repeat_interleave(PATCH**2)

    def forward(self, maps: Tensor) -> tuple[Tensor]:
        maps = torch.cat([maps[:, :-2], maps[:, -2:] * 0.2 + 1], 1)
        return (functional.pixel_shuffle(self.head(self.body(maps)).contiguous(), PATCH),)


class _Level(nn.Module):
    """Of a U-net, with all the levels below it."""

    def __init__(self, width: int, *below: int) -> None:
        super().__init__()
        self.before, self.after = _Residual(width), _Residual(width)
        self.below = below and nn.Sequential(
            nn.Conv2d(width, below[0], 2, 2), _Level(*below), nn.ConvTranspose2d(below[0], width, 2, 2)
        )

    def forward(self, features: Tensor) -> Tensor:
        features = self.before(features)
        return self.after(features + self.below(features) if self.below else features)


class ImageNetwork(nn.Module):
    """The window's magnitude, plus a correction and a share of each recent frame's difference."""

    def __init__(self, settings: MdcnnSettings) -> None:
        super().__init__()
        self.n_inputs, self.n_recent, width = 1 + 2 * settings.recent, settings.recent, settings.image_widths[0]
        self.stem = nn.Conv2d(self.n_inputs, width, 2 * PATCH, PATCH, PATCH // 2)
        self.unet = nn.Sequential(_Level(*settings.image_widths), _Residual(width))
        self.head = nn.Conv2d(width, (1 + settings.recent) * PATCH**2, 1)
        set_to_zero(self.head)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        magnitude, changes = images[:, :1], images[:, 1:]
        features = self.unet(self.stem(torch.cat([2 * magnitude - 1, 10 * changes], 1)))
        heads = functional.pixel_shuffle(self.head(features).contiguous(), PATCH)
        shares = (heads[:, 1:] * changes[:, : self.n_recent]).sum(1, keepdim=True)
        return (magnitude + 0.1 * heads[:, :1] + shares,)


class MdcnnNetwork(nn.Module):
    """The two networks; `window.reconstruct` runs them. Image sides are multiples of `multiple`."""

    kind = "mdcnn"

    def __init__(self, settings: MdcnnSettings) -> None:
        super().__init__()
        self.settings, self.multiple = settings, PATCH * 2 ** (len(settings.image_widths) - 1)
        self.stages = nn.ModuleList([KspaceNetwork(settings), ImageNetwork(settings)])
        self.hidden_layout: list[tuple[int, int]] = []
