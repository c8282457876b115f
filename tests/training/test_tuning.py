"""Tuning on radial scans that have no truth."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scans
import torch

from kostal.cli.main import main
from kostal.gadgets.chain.pipeline import Pipeline
from kostal.models.checkpoint import FILE_NAME, Checkpoint, build_network
from kostal.models.library import MODELS
from kostal.models.live.network import LiveSettings
from kostal.mri.arrays import to_real_imag
from kostal.mri.radial.sense import SenseTracker
from kostal.training.operators import weighted_error
from kostal.training.recipes import TUNING
from kostal.training.site_scans import Plane, radial_scans, read_planes, split_planes
from kostal.training.tuning import REJECTED
from kostal.training.tuning_task import prepare_withheld


def saved(path, scan):
    scans.save(path, scans.header(), scan.readouts())
    return str(path)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for name, other in ("anna_1", False), ("ben_1", True):
        saved(folder / f"{name}.h5", scans.radial(80, 2, other=other))
    return str(folder)


def weights(path):
    return torch.cat([weight.detach().flatten() for weight in Checkpoint.load(path).network.parameters()])


def test_the_error_and_its_gradient_match_the_exact_dft():
    scan = scans.radial(10)
    problem = SenseTracker((64, 64))(scan.kspace, scan.trajectory.astype(np.float32)).full
    image, maps = scans.anatomy() * (1 + 0.5j), problem.maps.dense()
    errors = problem.kspace - scans.dft(maps * image, scan.trajectory)
    gradient = -2 * (scans.adjoint_dft(errors * problem.weights, scan.trajectory, (64, 64)) * maps.conj()).sum(0)
    planes = torch.tensor(to_real_imag(image)[None], requires_grad=True)
    (3 * (found := weighted_error([problem], planes))).backward()
    assert found.item() == pytest.approx(np.sum(problem.weights * np.abs(errors) ** 2), rel=0.01)
    assert np.linalg.norm(planes.grad[0].numpy() / 3 - to_real_imag(gradient)) < 0.01 * np.linalg.norm(gradient)


def test_withheld_spokes_change_nothing_that_the_network_is_given(site):
    plane = read_planes(radial_scans([site]), Pipeline.load("kostal_live"), {})[0]
    first = list(prepare_withheld(plane, 0, TUNING, np.random.default_rng(0)))
    spoilt = []
    for (kspace, trajectory), example in zip(plane.frames, first, strict=True):
        withheld = (trajectory[:, None] == example.withheld.trajectory).all((2, 3)).any(1)
        assert (withheld.sum(), len(example.frame.full.trajectory)) == (2, 8)
        spoilt.append((np.where(withheld[:, None], 9 * kspace, kspace), trajectory))
    second = prepare_withheld(replace(plane, frames=spoilt), 0, TUNING, np.random.default_rng(0))
    for one, other in zip(first, second, strict=True):
        np.testing.assert_array_equal(one.frame.full.kspace, other.frame.full.kspace)
        np.testing.assert_array_equal(one.frame.full.maps.coarse, other.frame.full.maps.coarse)


def test_tuning_that_helps_is_kept(site, tmp_path, capsys):
    torch.manual_seed(0)
    Checkpoint(build_network(LiveSettings((8,), 8, 8, 4, 4, 8))).save(start := tmp_path / "untrained.safetensors")
    options = ["--start-from", str(start), "--set=steps=16", "--set=learning_rate=0.1", "--hold-out", "ben"]
    assert main(["train", "kostal_live", "--data", site, "-o", str(tmp_path / "run"), *options]) == 0
    said = capsys.readouterr().out
    before, after = (float(said.split(f"{when} tuning: ")[1].split()[0]) for when in ("before", "after"))
    assert "8 frames to tune on; validating on ben" in said
    assert after < 0.95 * before
    assert not torch.equal(weights(start), tuned := weights(tmp_path / "run" / FILE_NAME))
    assert main(["train", "kostal_live", "--data", site, "-o", str(tmp_path / "run"), *options]) == 0
    assert torch.equal(weights(tmp_path / "run" / FILE_NAME), tuned)


def test_tuning_that_harms_leaves_the_shipped_weights(site, tmp_path, capsys):
    options = ["--start-from", "kostal_live", "--set=steps=2", "--set=learning_rate=3"]
    assert main(["train", "kostal_live", "--data", f"{site}/anna_1.h5", "-o", str(tmp_path), *options]) == 0
    assert "holds the starting weights" in capsys.readouterr().out
    shipped = weights(MODELS.shipped / "kostal_live.safetensors")
    assert torch.equal(weights(tmp_path / FILE_NAME), shipped)
    assert not torch.equal(weights(tmp_path / REJECTED), shipped)


@pytest.mark.parametrize(
    ("names", "held_out"),
    [
        (["a_1", "a_2", "b_1", "b_2"], [{"a_1", "a_2"}, {"b_1", "b_2"}]),
        (["meas_1", "meas_2"], [{"meas_1"}, {"meas_2"}]),
    ],
)
def test_no_person_or_file_is_on_both_sides(names, held_out):
    planes = [Plane(Path(f"{name}.h5"), (64, 64), list(range(8))) for name in names * 2]
    training, validation = ({plane.path.stem for plane in side} for side in split_planes(planes, [], 0)[:2])
    assert validation in held_out
    assert training == set(names) - validation


def test_one_scan_is_validated_on_its_end():
    (training,), (validation,), _ = split_planes([Plane(Path("a.h5"), (64, 64), list(range(8)))], [], 0)
    assert (training.frames, validation.frames) == ([0, 1, 2, 3, 4, 5], [6, 7])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["kostal", "--data", "{site}"], "only kostal_live can be tuned"),
        (["kostal_live", "--data", "{site}", "phantom"], "phantom holds no radial scan"),
        (["kostal_live", "--data", "{site}", "--hold-out", "anna", "ben"], "none is left"),
        (["kostal_live", "--data", "{site}", "--start-from", "pgds_prior"], "but tuning is to give"),
        (["kostal_live", "--data", "{site}", "--set", "Trajectory.spokes_per_frame=2"], "no frame of 3 spokes"),
    ],
)
def test_what_cannot_be_tuned_is_refused(site, tmp_path, capsys, arguments, cause):
    assert main(["train", *(each.format(site=site) for each in arguments), "-o", str(tmp_path)]) == 1
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_run_on_cines_is_not_written_over(site, tmp_path, capsys):
    content = (MODELS.shipped / "kostal_live.safetensors").read_bytes()
    (tmp_path / FILE_NAME).write_bytes(content)
    assert main(["train", "kostal_live", "--data", site, "-o", str(tmp_path)]) == 1
    assert "choose another -o" in capsys.readouterr().err
    assert (tmp_path / FILE_NAME).read_bytes() == content


def test_a_scan_with_wrong_angles_is_refused(tmp_path, capsys):
    scan = scans.radial(300, 2)
    path = saved(tmp_path / "turned.h5", scan.changed(trajectory=scans.spokes(np.arange(300), 128, 137.5)))
    assert main(["train", "kostal_live", "--data", path, "-o", str(tmp_path / "run")]) == 1
    assert "do not fit any one image" in capsys.readouterr().err
