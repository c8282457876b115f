"""What made an image: our version, the pipeline, every setting and the models."""

import hashlib
import json
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any, get_type_hints

from ...models.library import ModelName
from ...mrd.image_attributes import Provenance
from ..properties import parse_properties, properties_of
from .pipeline import Pipeline, Stage

DIGEST_DIGITS = 16  # of a model's SHA-256: enough to tell all models apart


def provenance_of(pipeline: Pipeline) -> Provenance:
    gadgets, models = [], []
    for stage in pipeline.stages[1:]:
        values = _settings(stage)
        models += [_model(values[name]) for name in _model_properties(stage.kind)]
        # Of a path only the file's name is kept: folders may name a user or a patient.
        gadgets.append({stage.classname: {key: Path(v).name if isinstance(v, str) else v for key, v in values.items()}})
    settings = json.dumps(gadgets, separators=(",", ":"), default=str)
    return Provenance(_version(), pipeline.name, settings, ", ".join(dict.fromkeys(models)) or "none")


@cache
def _version() -> str:
    return f"kostal-gadgets {metadata.version('kostal-gadgets')}"


def _settings(stage: Stage) -> dict[str, Any]:
    """Every property, those left at their defaults too."""
    given, values = parse_properties(stage.kind, stage.properties), {}
    for name, field in properties_of(stage.kind).items():
        default = field.default_factory() if callable(field.default_factory) else field.default
        values[name] = given.get(field.name, default)
    return values


def _model_properties(kind: type) -> list[str]:
    hints = get_type_hints(kind, include_extras=True)
    return [name for name, field in properties_of(kind).items() if hints[field.name] == ModelName]


def _model(name: str) -> str:
    from ...models.runtime import model_path  # only pipelines with a model pay for importing ONNX Runtime

    path = model_path(name)
    return f"{path.stem} sha256:{_digest(path, path.stat().st_mtime_ns)}"


@lru_cache(maxsize=16)
def _digest(path: Path, _modified: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:DIGEST_DIGITS]
