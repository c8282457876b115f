"""The manual's examples run, and its reference is the gadgets' own."""

import json
import re
from pathlib import Path
from typing import get_type_hints

import cartesian
import peers
import pytest
import scans

from kostal.cli.main import main
from kostal.gadgets.chain.pipeline import Chain, Pipeline
from kostal.gadgets.chain.registry import SHIPPED, find_gadget
from kostal.gadgets.properties import describe, properties_of
from kostal.streams.scanner_parameters import apply_parameters

ROOT = Path(__file__).parents[1]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)


def reference():
    """The end of docs/pipelines.md. `python tests/test_docs.py` prints it."""
    lines = []
    for kind in [*map(find_gadget, SHIPPED), Chain]:
        lines += ["", f"### {kind.__name__}", "", kind.__doc__]
        if fields := properties_of(kind):
            lines += ["", "| Property | Takes | Default | Meaning |", "|---|---|---|---|"]
        for name, field in fields.items():
            takes = describe(get_type_hints(kind)[field.name]) + (
                ", {:g} to {:g}".format(*r) if (r := field.metadata["range"]) else ""
            )
            default = "auto" if field.default is None else str(field.default).lower()
            lines.append(f"| `{name}` | {takes} | {default} | {field.metadata['doc']} |")
    return "\n".join(lines) + "\n"


def test_the_property_reference_is_current():
    assert (ROOT / "docs/pipelines.md").read_text().endswith(reference())


def test_the_python_examples():
    scan = scans.radial(60)
    names = {"kspace": scan.kspace, "trajectory": scan.trajectory, "noise": scans.noise((8, 2000))}
    names["cartesian"] = cartesian.kspace_of(cartesian.echoes())
    for block in blocks("python")[:4]:
        exec(block, names)
    assert (names["movie"].shape, names["paper"].shape) == ((6, 64, 64), (3, 64, 64))
    assert (names["virtual_coils"].shape, names["coil_images"].shape) == ((4, 10, 128), (8, 64, 64))
    assert scans.error(names["image"], scan.truth) < 0.1
    assert max(cartesian.t2_error(names[name]) for name in ("t2_ms", "from_second_echo")) < 0.02


def test_a_gadget_of_another_package_joins_a_pipeline(tmp_path, monkeypatch, library, messages):
    (tmp_path / "gamma_gadget.py").write_text(blocks("python")[4])
    (tmp_path / "gamma.xml").write_text(blocks("xml")[0])
    assert main(["install", str(tmp_path / "gamma.xml")]) == 1
    # What pip leaves behind for the example's pyproject.toml.
    group, entry = re.search(r'entry-points\."(.*)"\]\n(.*)', blocks("toml")[0]).groups()
    info = tmp_path / "gamma_gadget-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: gamma-gadget\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[{group}]\n{entry.replace(chr(34), '')}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["install", str(tmp_path / "gamma.xml")]) == 0
    assert scans.error(peers.movie(messages, "gamma") ** 2, peers.movie(messages, "gamma", Gamma__exponent=1)) < 1e-5
    with pytest.raises(ValueError, match=r"Gamma\.exponent is 9"):
        peers.movie(messages, "gamma", Gamma__exponent=9)


def test_the_openrecon_label_offers_what_the_pipelines_take():
    parameters = json.loads((ROOT / "docker/openrecon.json").read_text())["parameters"]
    assert len(parameters) <= 14
    assert all(parameter["id"].isalnum() for parameter in parameters)
    kinds = [stage.kind for choice in parameters[0]["values"] for stage in Pipeline.load(choice["id"]).stages]
    taken = {name.replace("_", "") for kind in kinds for name in properties_of(kind)}
    assert {parameter["id"] for parameter in parameters[1:]} <= taken
    for choice in parameters[0]["values"]:
        pipeline = Pipeline.from_peer(choice["id"])
        assert (
            apply_parameters(pipeline, {parameter["id"]: str(parameter["default"]) for parameter in parameters}) == []
        )
        assert pipeline.gadgets() == Pipeline.load(choice["id"]).gadgets()


if __name__ == "__main__":
    print(reference(), end="")
