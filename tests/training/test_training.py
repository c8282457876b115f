import itertools
import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import peers
import pytest
import scans
import torch
from PIL import Image
from safetensors.torch import save_file

from kostal.cli.main import main
from kostal.export import onnx_export
from kostal.gadgets.chain.pipeline import Pipeline
from kostal.models.checkpoint import Checkpoint, build_network
from kostal.models.kostal.network import PAPER_SIZE, KostalSettings
from kostal.models.library import MODELS
from kostal.models.live.network import LiveSettings
from kostal.models.mdcnn.network import MdcnnSettings
from kostal.models.runtime import load_model
from kostal.mri.arrays import to_real_imag
from kostal.mri.radial.sense import SenseTracker
from kostal.simulation.cine import Cine, phantom
from kostal.simulation.radial import Protocol, scan_frames
from kostal.simulation.scene import Scene
from kostal.simulation.sources import load_cines, split_by_subject
from kostal.training import losses
from kostal.training.batches import N_POOLED
from kostal.training.examples import front_end, through_front_end
from kostal.training.loop import train
from kostal.training.operators import exact_residual, projected_residual
from kostal.training.radial_task import RadialTask
from kostal.training.recipes import RECIPES

CINES = [phantom(np.random.default_rng(0), 96)]
TINY = {"steps": 2, "batch": 1, "frames": 2, "sizes": (64,), "late_sizes": (), "coils": (2,)}
SMALL_LIVE = LiveSettings((8,), 8, 8, 4, 4)


def weights(path):
    return torch.cat([weight.detach().flatten() for weight in Checkpoint.load(path).network.parameters()])


def test_both_training_operators_and_their_gradients_match_the_exact_dft():
    scan = scans.radial(10)
    problem = SenseTracker((64, 64))(scan.kspace, scan.trajectory.astype(np.float32)).full
    image, probe, maps = scans.anatomy() * (1 + 0.5j), scans.anatomy(other=True) + 0j, problem.maps.dense()

    def oracle(x, data):
        error = (data - scans.dft(maps * x, scan.trajectory)) * problem.weights
        return to_real_imag((scans.adjoint_dft(error, scan.trajectory, (64, 64)) * maps.conj()).sum(0))

    for residual in projected_residual([problem]), exact_residual([problem], torch.device("cpu")):
        planes = torch.tensor(to_real_imag(image)[None], requires_grad=True)
        result = residual(planes)
        (result * torch.tensor(to_real_imag(probe))).sum().backward()
        for found, expected in (result.detach(), oracle(image, problem.kspace)), (planes.grad, oracle(probe, 0)):
            assert np.linalg.norm(found[0].numpy() - expected) < 0.01 * np.linalg.norm(expected)


def test_the_gpus_operator_takes_frames_of_unequal_size():
    problems = [
        SenseTracker((64, 64))(s.kspace, s.trajectory.astype(np.float32)).full for s in map(scans.radial, (10, 7))
    ]
    images = torch.tensor(to_real_imag(scans.anatomy() + 0j)).expand(2, -1, -1, -1)
    found, expected = exact_residual(problems, torch.device("cpu"))(images), projected_residual(problems)(images)
    assert (found - expected).norm() < 0.01 * expected.norm()


@pytest.mark.parametrize("n_spokes", [4, 10])
def test_examples_come_through_the_delay_and_drift_corrections_with_their_truth(n_spokes):
    """Uncorrected, the spokes of this scan differ from those of its truth by a fifth or more."""
    protocol, rng = Protocol(64, n_spokes, snr=300, drift_deg_per_s=60), np.random.default_rng(1)
    scene = Scene(CINES[0], 64, rng, varied=False)
    gadgets = front_end(Pipeline.load("kostal_live").gadgets(), n_spokes)
    stream = through_front_end(gadgets, protocol, scan_frames(scene, scene.coil_maps(8), protocol, rng))
    example = next(itertools.islice(stream, 30, None))
    assert (example.age, len(example.kspace)) == (30, 4)
    error = scans.dft(example.truth, example.trajectory) - example.kspace
    assert np.linalg.norm(error) < 0.08 * np.linalg.norm(example.kspace)


def test_a_reused_scan_comes_back_whole():
    recipe = replace(RECIPES["kostal_live"], **TINY, scan_frames=2, fixed_length=True, reuse=2)
    pieces = list(itertools.islice(RadialTask(recipe, CINES, [0], 0), N_POOLED + 5))
    assert all(piece.first for piece in pieces)
    assert len({id(piece.frames) for piece in pieces}) < len(pieces)


def test_training_improves_on_the_untrained_network(tmp_path):
    recipe = replace(RECIPES["kostal"], **TINY | {"steps": 120, "learning_rate": 1e-2})
    trained = Checkpoint.load(train(recipe, CINES, CINES, tmp_path)).network
    with torch.no_grad():
        after, before = (
            RadialTask(recipe, CINES, [0], 0).validate(n, CINES, 0) for n in (trained, build_network(recipe.network))
        )
    assert after["mse"] < 0.95 * before["mse"]


def test_mdcnn_s_recipe_trains_both_its_networks():
    torch.manual_seed(0)
    task, network = RadialTask(replace(RECIPES["mdcnn"], **TINY), CINES, [0], 0), build_network(MdcnnSettings())
    piece, optimiser, history = next(iter(task)), torch.optim.Adam(network.parameters()), []
    for step in range(10):
        optimiser.zero_grad()
        history.append(task.loss(network, piece, step))
        history[-1].backward()
        optimiser.step()
    assert history[-1] < history[0] - 0.1
    assert all(weight.grad.any() for weight in network.parameters())


def test_training_is_seeded_and_resumes_with_its_optimiser(tmp_path):
    recipe = replace(RECIPES["kostal_live"], **TINY, network=SMALL_LIVE)
    first, again, other = (
        train(recipe, CINES, CINES, tmp_path / name, seed) for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert torch.equal(weights(first), weights(again))
    assert not torch.equal(weights(first), weights(other))
    resumed = Checkpoint.load(train(replace(recipe, steps=3), CINES, CINES, tmp_path / "a", 1))
    assert resumed.training["step"] == 3
    assert {value.item() for name, value in resumed.optimiser.items() if name.endswith("/step")} == {3}
    assert [json.loads(line)["step"] for line in (tmp_path / "a/log.jsonl").read_text().splitlines()] == [2, 3]
    with pytest.raises(ValueError, match="the recipe asks for"):
        train(replace(recipe, network=LiveSettings()), CINES, CINES, tmp_path / "a")


def test_the_papers_recipe_trains_the_image_module_only_in_its_second_phase(tmp_path):
    recipe = replace(RECIPES["paper"], **TINY, network=KostalSettings(), warm_up_frames=1, scan_frames=2)
    for share, moved in (1, False), (0.5, True):
        kspace, image = Checkpoint.load(
            train(replace(recipe, kspace_only_share=share), CINES, CINES, tmp_path / str(share))
        ).network.stages
        assert kspace.phase_path.heads[0].weight.any()
        assert bool(image.path.heads[0].weight.any()) == moved


def test_the_cyclic_rate_is_pytorchs_exponential_range():
    optimiser = torch.optim.SGD([torch.zeros(1)])
    schedule = torch.optim.lr_scheduler.CyclicLR(optimiser, 4e-6, 6e-4, 2000, mode="exp_range", gamma=0.99995)
    for step in range(7000):
        assert RECIPES["paper"].rate(step) == pytest.approx(schedule.get_last_lr()[0])
        optimiser.step()
        schedule.step()


def test_ms_ssim_at_one_scale_is_scikit_images_ssim():
    from skimage.metrics import structural_similarity

    a = scans.anatomy()[12:33, 30:51]
    b = a + 0.1 * scans.noise(a.shape).real
    expected = structural_similarity(a, b, win_size=11, data_range=2, use_sample_covariance=False)
    assert 1 - losses.ms_ssim_loss(torch.tensor(a)[None, None], torch.tensor(b)[None, None]).item() == pytest.approx(
        expected
    )


def test_the_kspace_losses_separate_magnitude_from_phase():
    truth = torch.tensor(scans.noise((1, 2, 32, 32))) + 5
    assert [term.item() for term in losses.kspace_losses(10 * truth, truth)[:2]] == pytest.approx([1, 0], abs=1e-3)
    assert [term.item() for term in losses.kspace_losses(1j * truth, truth)[:2]] == pytest.approx(
        [0, np.pi / 2], abs=1e-3
    )


@pytest.mark.parametrize("settings", [PAPER_SIZE, KostalSettings(cell="lstm"), KostalSettings(cell="rnn")])
def test_an_untrained_network_shares_views_and_refines_nothing(settings):
    network, (new, state) = build_network(settings), torch.randn(2, 3, 2, 16, 16, generator=torch.manual_seed(0))
    hidden = [torch.zeros(3, channels, 16 // patch, 16 // patch) for channels, patch in network.hidden_layout]
    mask = (torch.arange(16) < 8).float().expand(3, 1, 16, 16)
    merged, _ = network.stages[0](new * mask, mask, state, hidden[0])
    torch.testing.assert_close(merged, state + torch.tensor(0.8).sigmoid() * mask * (new - state))
    torch.testing.assert_close(network.stages[1](new[:, :1], mask, mask, hidden[1])[0], new[:, :1])


def test_two_processes_train_under_torchrun(tmp_path):
    settings = ["steps=2", "batch=1", "frames=1", "sizes=64", "late_sizes=", "coils=2", "network.output=kspace"]
    command = [
        "-m",
        "kostal.cli",
        "train",
        "kostal",
        "-o",
        str(tmp_path),
        *(f"--set={setting}" for setting in settings),
    ]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={peers.free_port()}",
    ]
    subprocess.run(
        [*launcher, *command, "--device=cpu"],
        check=True,
        capture_output=True,
        timeout=200,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    assert main(["train", "kostal", "-o", str(tmp_path / "alone"), "--device=cpu", *command[6:]]) == 0
    together, alone = (weights(folder / "checkpoint.safetensors") for folder in (tmp_path, tmp_path / "alone"))
    assert together.shape == alone.shape
    assert not torch.allclose(together, alone, atol=1e-6, rtol=0)  # the second process's scans counted


@pytest.mark.parametrize(
    "settings",
    [replace(SMALL_LIVE, coarse_widths=(8, 4)), KostalSettings("lstm", image_width=4), MdcnnSettings(4, 2, 4, (4,))],
    ids=["live", "kostal", "mdcnn"],
)
def test_export_gives_a_model_that_runs_in_a_pipeline(settings, tmp_path, messages):
    torch.manual_seed(0)
    network = build_network(settings)
    for weight in network.parameters():
        weight.data += 0.003 * torch.randn_like(weight)
    Checkpoint(network).save(tmp_path / "checkpoint.safetensors")
    assert main(["export", str(tmp_path), "-o", str(tmp_path / "mine.onnx")]) == 0
    content = (tmp_path / "mine.onnx").read_bytes()
    assert b".py" not in content
    gadget = {"kostal_live": "KostalLive", "kostal": "Kostal", "mdcnn": "Mdcnn"}[network.kind]
    assert (
        scans.error(
            peers.movie(messages, network.kind, **{f"{gadget}__model": tmp_path / "mine.onnx"})[-1], scans.anatomy()
        )
        < 0.3
    )
    assert onnx_export.disagreement(build_network(settings), content) > onnx_export.TOLERANCE


def test_export_writes_nothing_if_the_two_disagree(tmp_path, monkeypatch, capsys):
    Checkpoint(build_network(KostalSettings("rnn"))).save(tmp_path / "checkpoint.safetensors")
    real = onnx_export._on_arrays
    monkeypatch.setattr(
        onnx_export, "_on_arrays", lambda stage: lambda *arrays: [1.01 * a for a in real(stage)(*arrays)]
    )
    assert main(["export", str(tmp_path), "-o", str(tmp_path / "mine.onnx")]) == 1
    assert "differ" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint.safetensors"]


@pytest.mark.parametrize(
    ("metadata", "cause"), [({}, "no `kostal` metadata"), ({"kostal": '{"format": 99}'}, "model format 99")]
)
def test_a_model_with_other_metadata_is_refused(tmp_path, metadata, cause):
    model = onnx.load(MODELS.find("kostal"))
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, tmp_path / "other.onnx")
    with pytest.raises(ValueError, match=cause):
        load_model(str(tmp_path / "other.onnx"))


def test_foreign_checkpoints_are_named_for_what_differs(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    path = tmp_path / "checkpoint"
    torch.save(Trap(), path)
    with pytest.raises(ValueError, match="pickled checkpoints are never opened"):
        Checkpoint.load(path)
    assert not (tmp_path / "ran").exists()
    save_file({"weight": torch.ones(1)}, path)
    with pytest.raises(ValueError, match="not written by `kostal train`"):
        Checkpoint.load(path)
    network = build_network(KostalSettings(image_width=4))
    network.settings = KostalSettings()
    Checkpoint(network).save(path)
    with pytest.raises(ValueError, match=r"stages\.1\.path\.cell\.candidate\.0\.bias is \(4,\), expected \(16,\)"):
        Checkpoint.load(path)


@pytest.mark.parametrize("name", ["kostal", "kostal_live", "mdcnn", "pgds_prior"])
def test_the_shipped_checkpoints_are_the_shipped_models(name):
    model = MODELS.find(name)
    assert (
        onnx_export.disagreement(Checkpoint.load(model.with_suffix(".safetensors")).network, model.read_bytes()) < 1e-4
    )


def test_cines_come_from_arrays_pictures_and_folders(tmp_path):
    frames = (np.arange(1, 13)[:, None, None] * 20 * np.ones((12, 8, 6))).astype(np.uint8)
    np.savez(tmp_path / "ann_sax.npz", frames=frames)
    np.savez(tmp_path / "bob.npz", images=frames[:2])
    (tmp_path / "cy_lax").mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / "cy_lax" / f"frame{number}.png")
    cines = load_cines([str(tmp_path)])
    assert [(cine.subject, len(cine.frames)) for cine in cines] == [("ann", 12), ("bob", 1), ("bob", 1), ("cy", 12)]
    np.testing.assert_array_equal(cines[0].frames, cines[3].frames)


def test_no_subject_is_on_both_sides_of_the_split():
    cines = [Cine(np.ones((2, 4, 4)), f"person{number % 10}") for number in range(30)]
    training, validation = ({cine.subject for cine in part} for part in split_by_subject(cines, [], 0))
    assert (len(training), len(validation), training & validation) == (8, 2, set())
    with pytest.raises(ValueError, match="no subject is called nobody"):
        split_by_subject(cines, ["nobody"], 0)


@pytest.mark.parametrize("skip", [1, 3])
def test_cartesian_cine_as_ocmr_publishes_it(tmp_path, skip):
    """Noise readouts, readout oversampling, an asymmetric echo, reduced phase resolution, two slices."""
    truths = np.array([scans.anatomy(), scans.anatomy() + 0.3 * scans.disc((64, 64), 5, 5, 6)])
    mixing = np.diag([1, 30, 0.1, 4])
    coils = np.pad(scans.coil_maps((64, 64), 4) * truths[:, None], [(0, 0), (0, 0), (0, 0), (32, 32)])
    kspace = mixing @ np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(coils, (2, 3))), (2, 3)).swapaxes(1, 2)
    readouts = scans.noise_readouts(mixing @ scans.noise((4, 8000)))
    for number, phase, line in np.ndindex(2, 2, 56):
        if line % skip == 0:
            readouts.append(
                scans.readout(kspace[phase, line + 4, :, 12:], kspace_encode_step_1=line, phase=phase, slice=number)
            )
            readouts[-1].center_sample = 52
    lines = "<maximum>55</maximum><center>28</center>"
    limits = f"<encodingLimits><kspace_encoding_step_1>{lines}</kspace_encoding_step_1></encodingLimits>"
    path = scans.save(
        tmp_path / "fs_0007_1_5T.h5",
        scans.header(trajectory="cartesian").replace("<encodingLimits/>", limits),
        readouts,
    )
    if skip > 1:
        with pytest.raises(ValueError, match="undersampled"):
            load_cines([str(path)])
        return
    cines = load_cines([str(path)])
    assert [cine.subject for cine in cines] == ["fs_0007"] * 2
    assert scans.error(cines[1].frames, truths) < 0.06
    maps = Scene(cines[0], 64, np.random.default_rng(0), varied=False).coil_maps(8)
    assert maps.shape[0] == 4
    assert (
        main(
            [
                "train",
                "kostal",
                "--data",
                str(path),
                "-o",
                str(tmp_path / "run"),
                "--set=steps=1",
                "--set=sizes=64",
                "--set=late_sizes=",
            ]
        )
        == 0
    )
