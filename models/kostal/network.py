"""`kostal`: the paper's network. Each coil goes alone through a k-space module and an image module."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..pixel_layers import PixelStage, head, set_to_zero, stem
from ..pixel_rules import IMAGE, KSPACE
from .cells import Cell, CellKind

Output = Literal["combined", "kspace", "image"]


@dataclass(frozen=True)
class KostalSettings:
    """A module sees `patch` x `patch` samples as one, and has `layers` convolutions a gate."""

    cell: CellKind = "gru"
    output: Output = "combined"
    kspace_width: int = 8
    kspace_layers: int = 1
    kspace_patch: int = 8
    image_width: int = 16
    image_layers: int = 1
    image_patch: int = 4
    gate_kernel: int = 1


PAPER_SIZE = KostalSettings(
    kspace_width=64, kspace_layers=4, kspace_patch=1, image_width=48, image_layers=2, image_patch=1, gate_kernel=3
)


class RecurrentPath(nn.Module):
    """Three input maps to the features from which `n_out` heads, all zero before training, make a map each."""

    def __init__(self, cell: CellKind, width: int, layers: int, patch: int, gate_kernel: int, n_out: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, width, patch, patch)
        self.cell = Cell(cell, width, layers, gate_kernel)
        self.heads = nn.ModuleList(nn.Conv2d(2 * width, patch**2, 1) for _ in range(n_out))
        set_to_zero(self.heads)

    def forward(self, seen: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """`seen` is the stem's output."""
        features = functional.leaky_relu(seen, 0.2)
        output, hidden = self.cell(features, hidden)
        return torch.cat([features, output], 1), hidden


class KspaceModule(PixelStage):
    """Learned, mask-conditioned view sharing.

    The candidate is the measurement itself, so the gated state can only move toward the data, and only where the
    mask says that there are some. The part of the difference along the state changes its magnitude and is gated
    by the log-magnitude path; the part across it changes its phase and is gated by the phase path.
    """

    rule = KSPACE

    def __init__(self, settings: KostalSettings) -> None:
        super().__init__()
        size = settings.cell, settings.kspace_width, settings.kspace_layers, settings.kspace_patch, settings.gate_kernel
        self.magnitude_path, self.phase_path = RecurrentPath(*size, 1), RecurrentPath(*size, 1)

    def convolve(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        powers, angles, hidden = inputs
        magnitude, phase = self.magnitude_path, self.phase_path
        # The magnitude path sees log10(magnitude) + 1.5, by way of its weights. The mask leads `angles`.
        of_powers, of_mask = magnitude.stem.weight[:, :2], magnitude.stem.weight[:, 2:]
        bias = 1.5 * of_powers.sum((1, 2, 3)) + magnitude.stem.get_parameter("bias")
        seen = (
            stem([powers.log(), angles[:, :1]], torch.cat([of_powers * (0.5 / math.log(10)), of_mask], 1), bias),
            stem([angles], phase.stem.weight[:, [2, 0, 1]], phase.stem.bias),
        )
        gates, hiddens = [], []
        for path, own_seen, own_hidden in zip((magnitude, phase), seen, hidden.chunk(2, 1), strict=True):
            features, own_hidden = path(own_seen, own_hidden)
            gates.append(torch.tanh(head(features, (path.heads[0], 0.5, 0.4))))
            hiddens.append(own_hidden)
        return torch.cat(gates, 1), torch.cat(hiddens, 1)


class ImageModule(PixelStage):
    """Refines a coil's magnitude image, starting from the identity."""

    rule = IMAGE

    def __init__(self, settings: KostalSettings) -> None:
        super().__init__()
        size = settings.cell, settings.image_width, settings.image_layers, settings.image_patch, settings.gate_kernel
        self.path = RecurrentPath(*size, 3)

    def convolve(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        (maps, hidden), path = inputs, self.path
        weight = path.stem.weight * maps.new_tensor([6, 3, 3]).view(3, 1, 1)
        features, hidden = path(stem([torch.tanh(maps)], weight, path.stem.bias), hidden)
        ahead, keep, step = path.heads
        return torch.tanh(head(features, (ahead, 1, 0), (keep, 1, 0), (step, 0.003, 0))), hidden


class KostalNetwork(nn.Module):
    """The two modules; `recurrence.advance_kostal` runs them. Image sides are multiples of `multiple`."""

    kind = "kostal"

    def __init__(self, settings: KostalSettings) -> None:
        super().__init__()
        self.settings = settings
        self.multiple = math.lcm(settings.kspace_patch, settings.image_patch, 2)
        kspace, image = KspaceModule(settings), ImageModule(settings)
        self.stages = nn.ModuleList([kspace, image])
        self.hidden_layout = [
            (2 * kspace.phase_path.cell.n_hidden, settings.kspace_patch),
            (image.path.cell.n_hidden, settings.image_patch),
        ]
