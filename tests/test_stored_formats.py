"""The files in format_1 were written by release 0.2.0: a pipeline, a small network in both forms, and its image."""

from pathlib import Path

import numpy as np
import peers
import pytest
import scans

from kostal.cli.main import main
from kostal.export.onnx_export import disagreement
from kostal.models.checkpoint import Checkpoint

FOLDER = Path(__file__).parent / "format_1"
GADGETS = {"kostal_live": "KostalLive", "kostal": "Kostal"}


@pytest.mark.parametrize("kind", GADGETS)
def test_a_pipeline_and_a_model_of_format_1_give_the_image_that_they_gave(kind):
    """On four channels, which neither pipeline compresses."""
    model = {f"{GADGETS[kind]}__model": FOLDER / f"{kind}.onnx"}
    image, expected = (
        peers.movie(scans.radial(140, 4).readouts(), FOLDER / f"{kind}.xml", **model)[-1],
        np.load(FOLDER / f"{kind}.npy"),
    )
    np.testing.assert_allclose(image, expected, atol=2e-3 * expected.max())


@pytest.mark.parametrize("kind", GADGETS)
def test_a_checkpoint_of_format_1_is_the_same_network_and_trains_on(kind, tmp_path):
    path = FOLDER / f"{kind}.safetensors"
    assert disagreement(Checkpoint.load(path).network, path.with_suffix(".onnx").read_bytes()) < 1e-4
    settings = [f"--set={setting}" for setting in ("steps=1", "batch=1", "sizes=64", "late_sizes=")]
    assert main(["train", kind, "--start-from", str(path), "-o", str(tmp_path), *settings]) == 0
    assert (
        Checkpoint.load(tmp_path / "checkpoint.safetensors").network.settings == Checkpoint.load(path).network.settings
    )
