"""An exported network in ONNX Runtime. docs/training.md describes the file."""

import ctypes
import json
import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnxruntime

from ..mri.compute.threads import N_THREADS, n_free
from .fusion import Stage, fused
from .library import MODELS
from .live.rules import live_rules
from .pixel_rules import IMAGE, KSPACE

FORMAT = 3
METADATA_KEY = "kostal"
N_INPUTS = 6
CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
Device = Literal["auto", "cpu", "cuda"]
_UNUSED = np.zeros((0, 0, 0, 0), np.float32)
log = logging.getLogger("kostal")


@dataclass(frozen=True)
class Model:
    """A network's stages as functions of arrays. It holds no state, so scans can share it.

    A stage's hidden state stays on the device: hand it back as it came, or give an array to start with.
    """

    kind: str
    stages: Sequence[Stage]
    hidden_layout: Sequence[Sequence[int]]
    multiple: int
    settings: dict[str, Any]
    provider: str


def model_path(name: str) -> Path:
    path = Path(name) if name.endswith(".onnx") else MODELS.find(name)
    if not path.is_file():
        raise FileNotFoundError(f"model {name} does not exist")
    return path


def load_model(name: str, kind: str | None = None, device: Device = "auto") -> Model:
    """The installed model of this name, or the file if `name` ends in .onnx."""
    path = model_path(name)
    model = _load(path, path.stat().st_mtime_ns, device)
    if kind not in (None, model.kind):
        raise ValueError(f"model {name} is a {model.kind} network, but this gadget runs {kind} networks")
    return model


def _has_cuda_device() -> bool:
    """Asked of the driver, since ONNX Runtime lists CUDA whenever it was built with it."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return CUDA in onnxruntime.get_available_providers() and driver.cuInit(0) == 0


def _session(content: bytes, providers: list[str], n_threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = n_threads, 3
    # Threads that spin on after a run would starve the encoding operator.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(content, options, providers=providers)


@lru_cache(maxsize=16)
def _load(path: Path, _modified: int, device: Device) -> Model:
    providers, content = [CPU], path.read_bytes()
    if device != "cpu" and _has_cuda_device():
        onnxruntime.preload_dlls()
        providers.insert(0, CUDA)
    try:
        session = _session(content, providers, N_THREADS)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise ValueError(f"{path.name} is not a model that ONNX Runtime can load: {error}") from None
    provider = session.get_providers()[0]
    if device == "cuda" and provider != CUDA:
        raise ValueError("device is cuda, but ONNX Runtime cannot use CUDA here; check the driver, CUDA and cuDNN")
    alone = cache(partial(_session, content, providers, 1)) if provider == CPU and N_THREADS > 1 else None
    model = model_of(session, path.name, alone)
    log.info("model %s runs on %s", path.stem, provider)
    return model


def model_of(
    session: onnxruntime.InferenceSession, name: str, alone: Callable[[], onnxruntime.InferenceSession] | None = None
) -> Model:
    """`alone` gives a session without threads of its own, for callers that have shared the cores out already."""
    metadata = json.loads(session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "{}"))
    if not metadata:
        raise ValueError(f"{name} has no `{METADATA_KEY}` metadata; make it with `kostal export`")
    if metadata.get("format") not in (2, FORMAT):
        raise ValueError(f"{name} has model format {metadata.get('format')}; this version reads 2 and {FORMAT}")

    kind, provider = metadata["kind"], session.get_providers()[0]
    has_hidden = len(session.get_outputs()) > 1

    def run(stage: int, *inputs: Any) -> list[Any]:
        chosen = alone() if alone and n_free() == 1 else session
        binding, number = chosen.io_binding(), np.array(stage, np.int64)
        binding.bind_cpu_input("stage", number)
        given = [np.ascontiguousarray(each) if isinstance(each, np.ndarray) else each for each in inputs]
        for n, each in enumerate(given + [_UNUSED] * (N_INPUTS - len(given))):
            (binding.bind_cpu_input if isinstance(each, np.ndarray) else binding.bind_ortvalue_input)(
                f"input_{n}", each
            )
        binding.bind_output("output")
        if has_hidden:
            binding.bind_output("hidden", "cuda" if provider == CUDA else "cpu")
        chosen.run_with_iobinding(binding)
        output, *hidden = binding.get_outputs()
        return [output.numpy(), *hidden]

    stages: list[Stage] = [partial(run, stage) for stage in range(metadata["n_stages"])]
    settings = metadata["settings"]
    if kind == "kostal_live":
        if metadata["format"] == 2:
            settings["equivariant"] = False
            stages[:-1] = [partial(_without_phase_layers, stage) for stage in stages[:-1]]
        stages = list(map(fused, live_rules(len(stages), settings["equivariant"]), stages))
    elif kind == "kostal":
        stages = list(map(fused, (KSPACE, IMAGE), stages))
    return Model(kind, stages, metadata["hidden_layout"], metadata["multiple"], settings, provider)


def _without_phase_layers(stage: Stage, first: Any, second: Any, _third: Any, *hidden_states: Any) -> list[Any]:
    """An update of format 2 has neither the third group of features nor the last three heads."""
    heads, hidden = stage(first, second, *hidden_states)
    return [np.pad(heads, [(0, 0), (0, 3), (0, 0), (0, 0)]), hidden]
