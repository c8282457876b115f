"""The JSON parameters that FIRE and OpenRecon send."""

import json
from typing import Any

from ..gadgets.chain.pipeline import Pipeline, refuse_paths
from ..gadgets.properties import properties_of

_NOT_PROPERTIES = {"config", "customconfig", "options", "version"}
# OpenRecon sends all of its label's parameters, whichever pipeline is chosen.
_IN_LABEL = {"spokesperframe", "angleincrementdeg", "mollicorrection"}


def parse_parameters(text: bytes) -> dict[str, str]:
    try:
        parameters: Any = json.loads(text).get("parameters", {})
        return {key: str(value) for key, value in parameters.items() if value not in ("", None)}
    except (ValueError, AttributeError, RecursionError):
        raise ValueError('the parameters are not JSON of the form {"parameters": {...}}') from None


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()


def apply_parameters(pipeline: Pipeline, parameters: dict[str, str]) -> list[str]:
    """Set the properties that the parameters name, and return the names that match none.

    OpenRecon allows only letters and digits, so `spokesperframe` and `TrajectorySpokesPerFrame` both mean
    `Trajectory.spokes_per_frame`.
    """
    unused = []
    for key, value in parameters.items():
        matches = [
            (stage, name)
            for stage in pipeline.stages
            for name in properties_of(stage.kind)
            if _letters(key) in (_letters(name), _letters(stage.name + name))
        ]
        if len(matches) > 1:
            raise ValueError(
                f"parameter {key} could mean {' or '.join(f'{stage.name}.{name}' for stage, name in matches)}"
            )
        for stage, name in matches:
            refuse_paths(stage, {name: value})
            stage.properties[name] = value
        if not matches and key not in _NOT_PROPERTIES | _IN_LABEL:
            unused.append(key[:40])
    return unused
