"""A peer's text names no file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from kostal.gadgets.chain.pipeline import Stage, refuse_paths
from kostal.gadgets.gadget import Gadget
from kostal.models.library import ModelName


@dataclass
class Theirs(Gadget):
    model: ModelName = "kostal"
    table: str | None = None
    tables: tuple[str, ...] = ()
    folder: Path = Path()
    times: tuple[float, ...] | None = None
    choice: Literal["a name", "x.y"] = "x.y"


@pytest.mark.parametrize("name", ["model", "table", "tables", "folder"])
def test_a_property_of_free_text_takes_only_plain_names_from_a_peer(name):
    stage = Stage("Theirs", "Theirs", Theirs)
    refuse_paths(stage, {name: "plain", "times": "1.5, 2", "choice": "x.y"})
    with pytest.raises(ValueError, match=f"Theirs.{name} must be a plain name"):
        refuse_paths(stage, {name: "../m.onnx"})
