"""Convolutional recurrent cells, for the paper's ablation of GRU, LSTM and plain RNN."""

from typing import Literal

import torch
from torch import Tensor, nn

CellKind = Literal["gru", "lstm", "rnn"]


def _convolutions(n_in: int, width: int, n_out: int, layers: int, kernel: int) -> nn.Sequential:
    stack = nn.Sequential()
    for _ in range(layers - 1):
        stack.extend(nn.Sequential(nn.Conv2d(n_in, width, kernel, padding=kernel // 2), nn.ReLU()))
        n_in = width
    return stack.append(nn.Conv2d(n_in, n_out, kernel, padding=kernel // 2))


class Cell(nn.Module):
    """(features, hidden) -> (output, hidden). Features and output have `width` channels, hidden `n_hidden`."""

    def __init__(self, kind: CellKind, width: int, layers: int, gate_kernel: int) -> None:
        super().__init__()
        self.kind, self.n_hidden = kind, width * (2 if kind == "lstm" else 1)
        self.candidate = _convolutions(2 * width, width, width, layers, 3)
        n_gates = {"gru": 2, "lstm": 3, "rnn": 0}[kind]
        self.gates = nn.ModuleList(_convolutions(2 * width, width, width, layers, gate_kernel) for _ in range(n_gates))

    def forward(self, features: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        output, memory = hidden.chunk(2, 1) if self.kind == "lstm" else (hidden, hidden)
        both = torch.cat([features, output], 1)
        gates = [torch.sigmoid(gate(both)) for gate in self.gates]
        if self.kind == "gru":
            update, reset = gates
            output = output + update * (torch.tanh(self.candidate(torch.cat([features, reset * output], 1))) - output)
        elif self.kind == "lstm":
            forget, admit, reveal = gates
            memory = forget * memory + admit * torch.tanh(self.candidate(both))
            output = reveal * torch.tanh(memory)
            return output, torch.cat([output, memory], 1)
        else:
            output = torch.tanh(self.candidate(both))
        return output, output
