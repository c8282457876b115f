"""What release 0.3.0 stored still opens, and means what it meant. `released/write.py` made the files with it."""

import csv
import shutil
from pathlib import Path

import numpy as np
import peers
import pytest
from released import inputs

from kostal.cli.main import main
from kostal.export.onnx_export import disagreement
from kostal.gadgets.cartesian.sequence import SEQUENCES, read_sequence
from kostal.models.checkpoint import FILE_NAME, Checkpoint
from kostal.models.kostal.reconstructor import KostalReconstructor
from kostal.models.pgds.prior import Prior
from kostal.models.reconstructors import LiveReconstructor
from kostal.models.runtime import load_model, model_path
from kostal.mri.mapping.sequence_text import described_model
from kostal.mri.mapping.sequences import Timing
from kostal.mri.radial.gridding import Gridder

FOLDER = Path(__file__).parent / "released"
IMAGES = {
    "kostal_live": lambda model: inputs.live_images(LiveReconstructor(model, inputs.SHAPE, points=False)),
    "kostal": lambda model: inputs.kostal_images(KostalReconstructor(model), Gridder(inputs.SHAPE)),
    "pgds_prior": lambda model: inputs.prior_images(Prior(model)),
}


@pytest.fixture(autouse=True)
def _released_library(library):
    shutil.copytree(FOLDER / "home", library)


def assert_stored(images, name, share):
    """Within a `share` of the brightest pixel."""
    expected = np.load(FOLDER / f"{name}.npy")
    np.testing.assert_allclose(images, expected, rtol=0, atol=share * np.abs(expected).max())


@pytest.mark.parametrize("kind", IMAGES)
def test_a_model_gives_the_images_that_it_gave(kind):
    """Without any one of its heads, a network's images are off by at least 40 times this bound."""
    assert_stored(IMAGES[kind](load_model(f"old_{kind}", kind, "cpu")), kind, 1e-4)


@pytest.mark.parametrize("kind", ["kostal_live", "kostal"])
def test_a_pipeline_gives_the_images_that_it_gave(kind):
    """On four channels, which neither pipeline compresses."""
    assert_stored(peers.movie(inputs.beating().readouts(), f"old_{kind}")[inputs.KEPT], f"{kind}_pipeline", 2e-3)


@pytest.mark.parametrize("kind", IMAGES)
def test_a_checkpoint_is_its_model_s_network_and_its_training_resumes(kind, tmp_path):
    before = Checkpoint.load(shutil.copyfile(FOLDER / f"{kind}.safetensors", tmp_path / FILE_NAME))
    assert disagreement(before.network, model_path(f"old_{kind}").read_bytes()) < 1e-4
    small = ["size=32"] if kind == "pgds_prior" else ["sizes=64", "late_sizes="]
    assert (
        main(["train", kind, "-o", str(tmp_path), *(f"--set={each}" for each in ["steps=2", "batch=1", *small])]) == 0
    )
    after = Checkpoint.load(tmp_path / FILE_NAME)
    assert (after.training["step"], after.network.settings) == (2, before.network.settings)
    assert {int(after.optimiser[name]) for name in before.optimiser if name.endswith("/step")} == {2}


def test_a_sequence_gives_the_signals_that_it_gave():
    model = described_model(read_sequence(SEQUENCES.find("old_sequence")), Timing(**inputs.TIMING))
    assert (model.mapped, model.grid) == (("T1", "T2"), (19, 19))
    assert_stored(model.signals(inputs.TISSUE), "signals", 1e-6)


def scores(path):
    """Of the stored images."""
    with path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["method"] == "old"]
    return {(row["format"], row["scan"], row["measure"]): float(row["value"]) for row in rows}


@pytest.mark.parametrize(("name", "method"), [("radial", "gridding"), ("mapping", "pgds_t2+Pgds.steps=2")])
def test_images_score_against_a_truth_as_the_table_says(name, method, tmp_path):
    scan, images, report = FOLDER / f"{name}_scan.h5", FOLDER / f"{name}_images.h5", tmp_path / "report.html"
    assert main(["compare", str(scan), "-c", method, "--images", f"old={images}", "-o", str(report)]) == 0
    expected, found = scores(FOLDER / f"{name}.csv"), scores(report.with_suffix(".csv"))
    assert len(expected) >= 8
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-3, nan_ok=True)
