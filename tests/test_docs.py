"""The manual's examples run, and its reference is the gadgets' own."""

import ast
import json
import re
from pathlib import Path
from typing import get_type_hints

import cartesian
import numpy as np
import peers
import pytest
import scans
from scipy import ndimage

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


def test_the_troubleshooting_page_quotes_real_messages():
    texts = [
        "".join(part.value if isinstance(part, ast.Constant) else "…" for part in getattr(node, "values", [node]))
        for folder in ("cli", "gadgets", "mrd", "streams")
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))
    ]
    page = (ROOT / "docs/troubleshooting.md").read_text("utf-8")
    quotes = re.findall("“(.*?)”", page[page.index("\n## ") :])
    assert quotes
    assert [quote for quote in quotes if not any(quote in text for text in texts)] == []


@pytest.mark.parametrize(
    ("row", "as_seen"),
    [
        ("Turned anticlockwise", lambda image: ndimage.rotate(image, 30, reshape=False)),
        ("Upside down", np.flipud),
        ("Mirrored left to right", np.fliplr),
        ("Mirrored about the diagonal", np.transpose),
    ],
)
def test_the_remedies_for_a_turned_image(row, as_seen):
    """Spokes whose default image looks like that must give the true one."""
    page = (ROOT / "docs/troubleshooting.md").read_text("utf-8")
    settings = dict(re.findall(r"`(\w+)=(\w+)`", re.search(rf"\| {row}.*", page)[0]))
    kspace = scans.dft(as_seen(scans.anatomy())[None], trajectory := scans.spokes(range(100), 128))
    readouts = scans.Radial(kspace.astype(np.complex64), trajectory, None).readouts(stored=False)
    given = {f"Trajectory__{name}": value for name, value in settings.items()}
    image = peers.movie(readouts, "gridding", Gridding__window_spokes=100, **given)[-1]
    assert np.unravel_index(ndimage.gaussian_filter(image, 2).argmax(), image.shape) == pytest.approx(scans.BLOB, abs=1)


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
