"""`kostal`: the paper's network. Each coil goes alone through a k-space module and an image module."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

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
    image_width: int = 24
    image_layers: int = 1
    image_patch: int = 4
    gate_kernel: int = 1


PAPER_SIZE = KostalSettings(
    kspace_width=64, kspace_layers=4, kspace_patch=1, image_width=48, image_layers=2, image_patch=1, gate_kernel=3
)


class RecurrentPath(nn.Module):
    """Three input maps to `n_out` output maps, all zero before training."""

    def __init__(self, cell: CellKind, width: int, layers: int, patch: int, gate_kernel: int, n_out: int) -> None:
        super().__init__()
        self.patch = patch
        self.stem = nn.Conv2d(3, width, patch, patch)
        self.cell = Cell(cell, width, layers, gate_kernel)
        self.heads = nn.ModuleList(nn.Conv2d(2 * width, patch**2, 1) for _ in range(n_out))
        for parameter in self.heads.parameters():
            nn.init.zeros_(parameter)

    def forward(self, maps: list[Tensor], hidden: Tensor) -> tuple[list[Tensor], Tensor]:
        features = functional.leaky_relu(self.stem(torch.cat(maps, 1)), 0.2)
        output, hidden = self.cell(features, hidden)
        both = torch.cat([features, output], 1)
        return [functional.pixel_shuffle(head(both), self.patch) for head in self.heads], hidden


class KspaceModule(nn.Module):
    """Learned, mask-conditioned view sharing.

    The candidate is the measurement itself, so the gated state can only move toward the data, and only where the
    mask says that there are some. The part of the difference along the state changes its magnitude and is gated
    by the log-magnitude path; the part across it changes its phase and is gated by the phase path.
    """

    def __init__(self, settings: KostalSettings) -> None:
        super().__init__()
        size = settings.cell, settings.kspace_width, settings.kspace_layers, settings.kspace_patch, settings.gate_kernel
        self.magnitude_path, self.phase_path = RecurrentPath(*size, 1), RecurrentPath(*size, 1)

    def forward(self, new: Tensor, mask: Tensor, state: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        (new_real, new_imag), (real, imag) = new.split(1, 1), state.split(1, 1)
        new_power, power = new_real * new_real + new_imag * new_imag + 1e-7, real * real + imag * imag + 1e-7
        along, across = new_real * real + new_imag * imag, new_imag * real - new_real * imag
        unit, to_log10 = mask / torch.sqrt(new_power * power), 0.5 / math.log(10)
        magnitude_hidden, phase_hidden = hidden.chunk(2, 1)
        magnitudes = [torch.log(new_power) * to_log10 + 1.5, torch.log(power) * to_log10 + 1.5, mask]
        (magnitude_gate,), magnitude_hidden = self.magnitude_path(magnitudes, magnitude_hidden)
        (phase_gate,), phase_hidden = self.phase_path([along * unit, across * unit, mask], phase_hidden)
        magnitude_gate, phase_gate = torch.sigmoid(magnitude_gate + 0.8), torch.sigmoid(phase_gate + 0.8)
        # phase_gate on the whole difference, and the rest of magnitude_gate on its part along the state
        stretch = (magnitude_gate - phase_gate) * (along / power - mask) - phase_gate * mask
        return state + stretch * state + phase_gate * new, torch.cat([magnitude_hidden, phase_hidden], 1)


class ImageModule(nn.Module):
    """Refines a coil's magnitude image, starting from the identity."""

    def __init__(self, settings: KostalSettings) -> None:
        super().__init__()
        size = settings.cell, settings.image_width, settings.image_layers, settings.image_patch, settings.gate_kernel
        self.path = RecurrentPath(*size, 3)

    def forward(self, magnitude: Tensor, earlier: Tensor, shown: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        change, memory = magnitude - earlier, shown - magnitude
        maps = [torch.tanh(magnitude * 0.7) * 6, torch.tanh(change * 16) * 3, torch.tanh(memory * 12) * 3]
        (ahead, keep, step), hidden = self.path(maps, hidden)
        return magnitude + 3 * torch.tanh(ahead) * change + 0.9 * torch.tanh(keep) * memory + 0.03 * step, hidden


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
