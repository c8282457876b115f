"""A checkpoint as one ONNX file, written only if ONNX Runtime reproduces PyTorch over a whole scan."""

import dataclasses
import itertools
import json
import logging
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper

from ..gadgets.chain.pipeline import Pipeline
from ..models import runtime
from ..models.checkpoint import Checkpoint, Network
from ..models.kostal.reconstructor import KostalReconstructor
from ..models.live.network import LiveNetwork
from ..models.mdcnn.network import MdcnnNetwork
from ..models.mdcnn.reconstructor import MdcnnReconstructor
from ..models.pgds.prior import LEVEL, SIGMA_MAX, SIGMA_MIN
from ..models.pgds.score_network import ScoreNetwork
from ..models.pixel_layers import PixelStage
from ..models.reconstructors import LiveReconstructor
from ..mri.arrays import Array
from ..mri.radial.gridding import Gridder
from ..simulation.cine import phantom
from ..simulation.radial import Protocol
from ..training.examples import front_end, plain_examples

OPSET, IR_VERSION = 18, 9
N_CHECKED_FRAMES = 50
N_CHECKED_SIGMAS = 8
TOLERANCE = 1e-3  # of the brightest pixel, in any frame
_OUTPUTS = ["output", "hidden"]


class _Convolutions(torch.nn.Module):
    def __init__(self, stage: PixelStage) -> None:
        super().__init__()
        self.stage = stage

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.stage.convolve(*inputs)


def export(checkpoint: Checkpoint) -> tuple[bytes, float]:
    """The file's bytes, and the largest difference from PyTorch as a share of the brightest pixel."""
    network = checkpoint.network.eval()
    graphs = [
        _stage_graph(_Convolutions(stage) if isinstance(stage, PixelStage) else stage, inputs, number)
        for number, (stage, inputs) in enumerate(zip(network.stages, _examples(network), strict=True))
    ]
    inputs = [helper.make_tensor_value_info("stage", TensorProto.INT64, [])]
    inputs += [_tensor(f"input_{number}") for number in range(runtime.N_INPUTS)]
    if len(graphs) > 1:
        outputs = _OUTPUTS[: len(graphs[0].output)]
        graph = helper.make_graph(_choice(graphs, 0, outputs), network.kind, inputs, list(map(_tensor, outputs)))
    else:
        nodes = [*graphs[0].node, helper.make_node("Identity", [graphs[0].output[0].name], _OUTPUTS[:1])]
        graph = helper.make_graph(nodes, network.kind, inputs, [_tensor(_OUTPUTS[0])], graphs[0].initializer)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
    description = {
        "format": runtime.FORMAT,
        "kind": network.kind,
        "n_stages": len(graphs),
        "hidden_layout": network.hidden_layout,
        "multiple": network.multiple,
        "settings": dataclasses.asdict(network.settings),
        "training": checkpoint.training,
    }
    helper.set_model_props(model, {runtime.METADATA_KEY: json.dumps(description)})
    onnx.checker.check_model(model)
    content = model.SerializeToString()
    difference = disagreement(network, content)
    if not difference <= TOLERANCE:
        raise ValueError(f"ONNX Runtime and PyTorch differ by {difference:.2g} {trial(network)}; nothing was written")
    return content, difference


def trial(network: Network) -> str:
    """What `disagreement` runs."""
    return (
        f"at {N_CHECKED_SIGMAS} noise levels"
        if isinstance(network, ScoreNetwork)
        else f"over {N_CHECKED_FRAMES} frames"
    )


def disagreement(network: Network, content: bytes) -> float:
    """Run both on one simulated scan, each with its own state, at a size and coil count that export did not see."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "exported.onnx"
        path.write_bytes(content)
        exported = runtime.load_model(str(path), device="cpu")
    original = dataclasses.replace(exported, stages=[_on_arrays(stage) for stage in network.stages])
    size = network.multiple * -(-80 // network.multiple)
    if isinstance(network, ScoreNetwork):
        rng = np.random.default_rng(0)
        sigma = np.geomspace(SIGMA_MIN, SIGMA_MAX, N_CHECKED_SIGMAS, dtype=np.float32).reshape(-1, 1, 1, 1)
        noise = rng.standard_normal((len(sigma), 2 * network.settings.n_images, size, size), np.float32)
        noisy = LEVEL * phantom(rng, size, 1).frames + sigma * noise
        return _difference(*(model.stages[0](noisy, sigma)[0] for model in (original, exported)))
    gadgets = front_end(Pipeline.load("kostal_live" if isinstance(network, LiveNetwork) else "kostal").gadgets(), 5, 3)
    scan = plain_examples(phantom(np.random.default_rng(0), size), gadgets, Protocol(size, 5), 0)
    examples = list(itertools.islice(scan, N_CHECKED_FRAMES))
    movies = []
    for model in original, exported:
        if isinstance(network, LiveNetwork):
            # Rounding can tip a device's threshold, and grows in the extra turns of a barely trained network.
            live = LiveReconstructor(model, (size, size), points=False, head_start=False)
            movies.append(np.array([live(example.kspace, example.trajectory) for example in examples]))
        else:
            gridder = Gridder((size, size))
            refine = (MdcnnReconstructor if isinstance(network, MdcnnNetwork) else KostalReconstructor)(model)
            movies.append(np.array([refine(*gridder.with_mask(e.kspace, e.trajectory, False)) for e in examples]))
    return _difference(*movies)


def _difference(original: Array, exported: Array) -> float:
    return float(np.abs(exported - original).max() / np.abs(original).max())


def _on_arrays(stage: torch.nn.Module) -> Callable[..., list[Array]]:
    @torch.no_grad()
    def run(*arrays: Array) -> list[Array]:
        outputs = stage(*map(torch.tensor, arrays))
        return [output.numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


def _tensor(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4)


def _examples(network: Network) -> list[tuple[torch.Tensor, ...]]:
    """Inputs of the right layout for each stage."""

    def inputs(*layouts: tuple[int, int]) -> tuple[torch.Tensor, ...]:
        side = 2 * network.multiple
        return tuple(torch.zeros(2, channels, 2 * side // patch, 3 * side // patch) for channels, patch in layouts)

    if isinstance(network, ScoreNetwork):
        return [(*inputs((2 * network.settings.n_images, 1)), torch.ones(2, 1, 1, 1))]
    stages: Any = network.stages
    if isinstance(network, MdcnnNetwork):
        return [inputs((stage.n_inputs, 1)) for stage in stages]
    first, last = network.hidden_layout
    # The pixels a sample, and the hidden states
    parts: list[tuple[int, list[tuple[int, int]]]] = [(1, [first]), (1, [last])]
    if isinstance(network, LiveNetwork):
        parts = [(2, [first, last])] * (len(stages) - 2) + [(1, [last, first]), (1, [last])]
    return [
        inputs(*((count, step) for count in stage.rule.groups), *hidden)
        for stage, (step, hidden) in zip(stages, parts, strict=True)
    ]


def _stage_graph(stage: torch.nn.Module, inputs: tuple[torch.Tensor, ...], number: int) -> onnx.GraphProto:
    """The stage as a branch that reads the outer graph's inputs."""
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    names = [f"input_{index}" for index in range(len(inputs))]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    shapes = tuple({axis: free[axis] for axis in free if each.shape[axis] > 1} for each in inputs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about PyTorch's own internals
        program: Any = torch.onnx.export(
            stage.eval(),
            inputs,
            input_names=names,
            opset_version=OPSET,
            dynamic_shapes=(shapes,) if isinstance(stage, _Convolutions) else shapes,
            dynamo=True,
            verbose=False,
        )
    graph = onnx.compose.add_prefix_graph(program.model_proto.graph, f"stage{number}/", rename_inputs=False)
    del graph.input[:], graph.value_info[:], graph.metadata_props[:]
    for node in graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that exported it
    outputs = [_tensor(output.name) for output in graph.output]
    del graph.output[:]
    graph.output.extend(outputs)
    return graph


def _choice(graphs: list[onnx.GraphProto], first: int, outputs: list[str]) -> list[onnx.NodeProto]:
    """Nodes that run `graphs[stage]`. Fourier transforms lie between the stages, and stay outside the file."""
    otherwise = graphs[-1]
    if first < len(graphs) - 2:
        names = [f"{name}_{first + 1}" for name in _OUTPUTS]
        otherwise = helper.make_graph(
            _choice(graphs, first + 1, names), f"from_{first + 1}", [], list(map(_tensor, names))
        )
    return [
        helper.make_node("Constant", [], [f"number_{first}"], value_int=first),
        helper.make_node("Equal", ["stage", f"number_{first}"], [f"is_{first}"]),
        helper.make_node("If", [f"is_{first}"], outputs, then_branch=graphs[first], else_branch=otherwise),
    ]
