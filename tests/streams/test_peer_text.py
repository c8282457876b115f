"""A peer's text names no file, and forges no line in the log."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest
import scans
from peers import CLOSE, greeting, in_session, packed, text_message

from kostal.gadgets.chain.pipeline import Stage, refuse_paths
from kostal.gadgets.gadget import Gadget
from kostal.gadgets.sum_of_squares import SumOfSquares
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


@pytest.mark.parametrize("breaker", ["\n", "\r", "\x1b[1E", "\x85", "\u2028"])
def test_a_parameters_name_stays_on_its_line_of_the_log(breaker, caplog):
    parameters = json.dumps({"parameters": {f"x{breaker}INFO all is well %s": 1}})
    in_session(greeting("gridding") + text_message(5, parameters) + CLOSE)
    (line,) = caplog.text.splitlines()
    assert "all is well %s match no property" in line
    assert line.isprintable()


def test_a_traceback_does_not_repeat_text_with_line_breaks(caplog, monkeypatch):
    def fail(_self, _messages):
        raise RuntimeError("x\nFORGED")

    monkeypatch.setattr(SumOfSquares, "process", fail)
    assert "internal error" in in_session(greeting("gridding") + packed(scans.radial(10).readouts()) + CLOSE).text
    assert "in fail" in caplog.text
    assert not [line for line in caplog.text.splitlines() if line.startswith("FORGED")]
