"""Counting a network's floating-point operations, from the shapes that ONNX Runtime's profiler sees."""

import json
import math
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnxruntime

from ..mri.compute.threads import as_share
from .runtime import CPU, Model, model_of, model_path


def network_flops(name: str, run: Callable[[Model], object]) -> float:
    """Twice the multiplications of the convolutions while `run` uses the model. The rest is a few per cent."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    with tempfile.TemporaryDirectory() as folder:
        options.enable_profiling, options.profile_file_prefix, options.log_severity_level = True, f"{folder}/run", 3
        session = onnxruntime.InferenceSession(model_path(name).read_bytes(), options, providers=[CPU])
        as_share(run, model_of(session, name))  # so that nothing is left running
        events = json.loads(Path(session.end_profiling()).read_bytes())
    total = 0
    for details in (event.get("args", {}) for event in events):
        if details.get("op_name") in ("Conv", "ConvTranspose") and "input_type_shape" in details:
            given, weights, *_, made = (
                next(iter(tensor.values())) for tensor in details["input_type_shape"] + details["output_type_shape"]
            )
            total += 2 * math.prod(made if details["op_name"] == "Conv" else given) * math.prod(weights[1:])
    return total
