"""Training and exporting the diffusion prior."""

from dataclasses import replace

import cartesian
import numpy as np
import peers
import pytest
import scans
import torch

from kostal.cli.main import main
from kostal.models.checkpoint import Checkpoint
from kostal.models.pgds.prior import LEVEL, Prior
from kostal.models.pgds.score_network import ScoreSettings
from kostal.models.runtime import load_model
from kostal.simulation.cine import Cine
from kostal.simulation.sources import load_cines, split_by_subject
from kostal.training.loop import train
from kostal.training.recipes import RECIPES


@pytest.mark.parametrize("view", [0, 7, 13])
def test_the_shipped_prior_removes_most_noise_from_any_view(view):
    clean = LEVEL * cartesian.echoes((45, 50))[:3] + 0j
    noisy = clean + 0.3 * 2**0.5 * scans.noise(clean.shape)
    (denoised,) = Prior(load_model("pgds_prior"))([noisy], 0.3, view)
    assert np.linalg.norm(denoised - clean) < 0.45 * np.linalg.norm(noisy - clean)


def test_training_learns_and_resumes_with_its_unaveraged_weights(tmp_path):
    cines = [Cine(scans.anatomy()[None].astype(np.float32), "one")]
    recipe = replace(
        RECIPES["pgds_prior"], network=ScoreSettings(2, (8,)), size=32, batch=2, learning_rate=0.02, steps=80
    )
    first = Checkpoint.load(train(recipe, cines, cines, tmp_path, validate_every=10))
    scores = [float(line.rpartition(" ")[2].rstrip("}")) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert scores[-1] < 0.7 * scores[0]
    second = Checkpoint.load(train(replace(recipe, steps=81, learning_rate=1e-12), cines, cines, tmp_path))
    name = "Unaveraged/head.weight/weight"
    torch.testing.assert_close(second.optimiser[name], first.optimiser[name])
    assert not torch.allclose(first.network.head.weight, first.optimiser[name])


def test_the_papers_architecture_trains_exports_and_reconstructs(tmp_path):
    np.savez(tmp_path / "many.npz", images=np.array([scans.anatomy()] * 10), subject=np.arange(10) // 2)
    assert {cine.subject for cine in split_by_subject(load_cines([str(tmp_path)]), [], 0)[1]} < {
        f"many-{n}" for n in range(5)
    }
    small = [
        word
        for text in ["steps=2", "size=32", "batch=1", "network.widths=4,8", "network.blocks=1"]
        for word in ("--set", text)
    ]
    assert main(["train", "pgds_paper", "--data", str(tmp_path / "many.npz"), *small, "-o", str(tmp_path / "run")]) == 0
    assert main(["export", str(tmp_path / "run"), "-o", str(tmp_path / "mine.onnx")]) == 0
    readouts = cartesian.readouts(cartesian.kspace_of(cartesian.echoes()))
    images = peers.images(readouts, "pgds_t2", cartesian.header(), Pgds__model=tmp_path / "mine.onnx", Pgds__steps=5)
    assert scans.error(cartesian.of_role(images, "Image"), cartesian.echoes()) < 0.2
