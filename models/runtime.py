"""An exported network in ONNX Runtime. docs/training.md describes the file."""

import ctypes
import json
import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnxruntime

from ..mri.arrays import Array
from ..mri.threads import N_THREADS
from .library import MODELS

FORMAT = 1
METADATA_KEY = "kostal"
N_INPUTS = 6
CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
Device = Literal["auto", "cpu", "cuda"]
_UNUSED = np.zeros((0, 0, 0, 0), np.float32)
log = logging.getLogger("kostal")


@dataclass(frozen=True)
class Model:
    """A network's stages as functions of arrays. It holds no state, so scans can share it."""

    kind: str
    stages: Sequence[Callable[..., Any]]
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


@lru_cache(maxsize=16)
def _load(path: Path, _modified: int, device: Device) -> Model:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = N_THREADS, 3
    # Threads that spin on after a run would starve the encoding operator.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    providers = [CPU]
    if device != "cpu" and _has_cuda_device():
        onnxruntime.preload_dlls()
        providers.insert(0, CUDA)
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=providers)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise ValueError(f"{path.name} is not a model that ONNX Runtime can load: {error}") from None
    provider = session.get_providers()[0]
    if device == "cuda" and provider != CUDA:
        raise ValueError("device is cuda, but ONNX Runtime cannot use CUDA here; check the driver, CUDA and cuDNN")
    model = model_of(session, path.name)
    log.info("model %s runs on %s", path.stem, provider)
    return model


def model_of(session: onnxruntime.InferenceSession, name: str) -> Model:
    metadata = json.loads(session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "{}"))
    if not metadata:
        raise ValueError(f"{name} has no `{METADATA_KEY}` metadata; make it with `kostal export`")
    if metadata.get("format") != FORMAT:
        raise ValueError(f"{name} has model format {metadata.get('format')}; this version reads {FORMAT}")

    def run(stage: int, *inputs: Array) -> list[Array]:
        feed = {f"input_{n}": inputs[n] if n < len(inputs) else _UNUSED for n in range(N_INPUTS)}
        return session.run(None, {"stage": np.array(stage, np.int64), **feed})

    stages, provider = [partial(run, stage) for stage in range(metadata["n_stages"])], session.get_providers()[0]
    return Model(
        metadata["kind"], stages, metadata["hidden_layout"], metadata["multiple"], metadata["settings"], provider
    )
