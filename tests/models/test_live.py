"""What `kostal_live` does around its network: previews, the beat memory, any phase, and the compiled rules."""

import itertools
import subprocess
import sys
from pathlib import Path

import ismrmrd
import numpy as np
import peers
import pytest
import scans
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from kostal.gadgets.chain.joining import run_chain
from kostal.gadgets.chain.pipeline import Pipeline
from kostal.gadgets.gadget import Backlog, Scan
from kostal.models import pixel_rules
from kostal.models.fusion import fused
from kostal.models.live.rules import forecast_rule, update_rule
from kostal.models.pixel_layers import PixelStage
from kostal.models.reconstructors import LiveReconstructor
from kostal.models.runtime import load_model
from kostal.mrd.header import Header
from kostal.mri.arrays import from_real_imag, to_real_imag
from kostal.mri.realtime.beat_memory import BeatMemory
from kostal.mri.realtime.warping import shifted


@pytest.mark.parametrize(
    "scan",
    [
        scans.radial(200).readouts(),
        scans.radial(200, delays=(0.7, 0.4), arm=True).readouts(),
        scans.radial(200).readouts(False),
    ],
    ids=["plain", "delays and an arm", "no trajectory"],
)
def test_previews_move_the_coarse_stage_ahead_and_change_no_pixel(scan, monkeypatch):
    n_sent, started, original = 0, [], LiveReconstructor._estimate_coarse

    def source():
        nonlocal n_sent
        for n_sent, readout in enumerate(scan, 1):  # noqa: B007
            yield readout

    monkeypatch.setattr(
        LiveReconstructor, "_estimate_coarse", lambda *given: started.append(n_sent) or original(*given)
    )
    gadgets, header = Pipeline.load("kostal_live").gadgets(), Header.parse(scans.header())
    live = list(run_chain(gadgets, Scan(header, backlog=Backlog(n_waiting=0)), source()))
    assert started[-3:] == [178, 188, 198]
    assert all(isinstance(message, ismrmrd.Image) for message in live)
    np.testing.assert_array_equal(scans.pixels(live), scans.pixels(list(run_chain(gadgets, Scan(header), scan))))


def test_a_plane_s_first_frames_gain_by_their_extra_turn(monkeypatch):
    scan, model, errors = scans.radial(20), load_model("kostal_live"), []
    for early_spokes in 40, 0:
        monkeypatch.setattr("kostal.models.reconstructors.EARLY_SPOKES", early_spokes)
        reconstruct = LiveReconstructor(model, (64, 64), 0.8)
        for part in np.split(np.arange(20), 5):
            image = reconstruct(scan.kspace[:, part], scan.trajectory[part].astype(np.float32))
        errors.append(scans.error(image, scan.truth))
    assert errors[0] < 0.9 * errors[1]


def test_a_wrong_preview_is_not_used():
    scan, model = scans.radial(120), load_model("kostal_live")
    misled, plain = (LiveReconstructor(model, (64, 64), 0.8) for _ in range(2))
    for start in range(0, 120, 10):
        kspace, points = scan.kspace[:, start : start + 10], scan.trajectory[start : start + 10].astype(np.float32)
        misled.preview(2 * kspace[:, :8], points[:8])
        np.testing.assert_array_equal(misled(kspace, points), plain(kspace, points))


def beating(time, drift=0.0):
    """A heart with a period of 17.5 frames, in a chest that moves `drift` pixels a frame."""
    y, x = np.mgrid[-64:64, -64:64] - np.reshape([drift * time, 0], (2, 1, 1))
    phase = 2 * np.pi * time / 17.5
    heart = 1 / (1 + np.exp(np.hypot(y, x - 3 * np.cos(phase)) - 16 - 5 * np.sin(phase)))
    return (heart + 0.2 * np.sin(y / 5) * np.cos(x / 6)).astype(np.float32)


@pytest.mark.parametrize("drift", [0, 0.12])
def test_the_memory_recalls_the_next_frame_from_the_last_beat(drift):
    memory = BeatMemory((128, 128))
    for time in range(75):  # past the end of the ring, and at a scale that changes
        scale = 1e5 * (1 + time % 3)
        image = beating(time, drift) * np.float32(1e5 / scale)
        real, imag = memory(np.stack([0.6 * image, -0.8 * image]), image, scale).reshape(3, 2, 128, 128).swapaxes(0, 1)
        recalled = (0.6 * real - 0.8 * imag) * scale / 1e5
        if time < 9:
            np.testing.assert_allclose(recalled[1], beating(time, drift), atol=1e-5)
    now, coming, heart = beating(74, drift), beating(75, drift), np.s_[32:96, 32:96]
    assert np.std((now + recalled[1] - recalled[0] - coming)[heart]) < 0.35 * np.std((now - coming)[heart])


@given(st.integers(0, 1000))
def test_shifting_matches_scipys_interpolation(seed):
    rng = np.random.default_rng(seed)
    images = ndimage.gaussian_filter(rng.normal(size=(2, 40, 80)), (0, 2, 2)).astype(np.float32)
    shifts = (ndimage.zoom(rng.uniform(-1, 1, (2, 2, 2)), (1, 20, 40), order=1) + rng.uniform(-4, 4)).astype(np.float32)
    expected = np.array([ndimage.map_coordinates(image, np.indices((40, 80)) + shifts) for image in images])
    assert np.std((shifted(images, shifts) - expected)[:, 8:-8, 16:-16]) < 0.04 * images.std()
    np.testing.assert_array_equal(shifted(images, shifts * 1e6), images)


class _Given(PixelStage):
    def __init__(self, rule, cells):
        super().__init__()
        self.rule, self.cells = rule, cells

    def convolve(self, *inputs):
        self.groups = [np.asarray(group) for group in inputs[:-1]]
        return (torch.tensor if torch.is_tensor(inputs[0]) else np.array)(self.cells), None


RULES = {
    "update": update_rule(True),
    "forecast": forecast_rule(True),
    "real update": update_rule(False),
    "real forecast": forecast_rule(False),
    "k-space": pixel_rules.KSPACE,
    "image": pixel_rules.IMAGE,
}


@pytest.mark.parametrize("n_coils", [1, 4])
def test_the_image_turns_with_the_phase_of_the_data_and_is_otherwise_the_same(n_coils):
    """The maps take up a constant phase, so the network itself is turned too, under maps that stay."""
    model, rng = load_model("kostal_live"), np.random.default_rng(0)
    for stage, rule in zip(model.stages[1:], (update_rule(True), forecast_rule(True)), strict=True):
        images = [0.2 * scans.noise((1, n // 2, 32, 32), seed) for seed, n in enumerate(rule.channels)]
        layouts = model.hidden_layout[::-1][: 1 + rule.neighbours]
        hidden = [rng.random((1, n, 32 // patch, 32 // patch), np.float32) for n, patch in layouts]
        plain, turned = (
            from_real_imag(stage(*(to_real_imag(x * turn).reshape(1, -1, 32, 32) for x in images), *hidden)[0])
            for turn in (1, np.exp(2j))
        )
        np.testing.assert_allclose(turned, plain * np.exp(2j), atol=1e-4)
    scan = scans.radial(140, n_coils)
    plain, turned = (peers.movie(scan.changed(kspace=scan.kspace * turn).readouts()) for turn in (1, 1j))
    np.testing.assert_allclose(turned, plain, atol=2e-3 * plain.max())


def test_fat_of_the_opposite_sign_is_shown_as_well_as_water():
    trajectory, errors = scans.spokes(np.arange(150), 128), []
    fat = scans.disc((64, 64), 0, 0, 30) - scans.disc((64, 64), 0, 0, 26) + scans.disc((64, 64), 14, 12, 5)
    for sign in 1, -1:
        image = scans.anatomy() * (1 - fat) + 0.8 * sign * fat
        kspace = 1.5 * scans.dft(scans.coil_maps((64, 64), 8) * image, trajectory) + scans.noise((8, 150, 128))
        shown = peers.movie(scans.Radial(kspace.astype(np.complex64), trajectory, image).readouts())[-1]
        errors.append(scans.error(shown, np.abs(image)))
    assert errors[1] < min(0.1, 1.5 * errors[0])


@pytest.mark.parametrize("name", RULES)
def test_compiled_rules_match_pytorch_at_any_size(name):
    rule, rng = RULES[name], np.random.default_rng(0)
    for patch, n_cells in itertools.product((1, 3, 4, 8), (2, 130)):
        images = [rng.standard_normal((2, n, 3 * patch, n_cells * patch), np.float32) for n in rule.channels]
        cells = rng.standard_normal((2, rule.n_fine * patch**2 + rule.n_shared, 3, n_cells), np.float32)
        compiled, plain = _Given(rule, cells), _Given(rule, cells)
        found, expected = fused(rule, compiled.convolve)(*images, None)[0], plain(*map(torch.tensor, images), None)[0]
        for a, b in zip([found, *compiled.groups], [expected.numpy(), *plain.groups], strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-3)
    with pytest.raises(ValueError, match="does not fit"):
        fused(rule, _Given(rule, cells[:, 1:]).convolve)(*images, None)


def test_hidden_states_stay_with_the_runtime_between_frames():
    from onnxruntime import OrtValue

    scan, live = scans.radial(20), LiveReconstructor(load_model("kostal_live"), (64, 64))
    live(scan.kspace[:, :10], scan.trajectory[:10])
    assert {type(live._state.hidden), type(live._state.coarse_hidden)} == {OrtValue}


def test_a_warmed_up_server_has_every_kernel_that_a_live_scan_needs():
    program = """
import gc, numba, peers, scans
from kostal.streams.server import Pipeline, warm_up_pipeline
def kernels():
    found = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
    return {(each.__name__, str(types)) for each in found for types in each.signatures}
for name in "kostal_live", "kostal":
    warm_up_pipeline(Pipeline.load(name), 32)
ready = kernels()
for name in "kostal_live", "kostal":
    peers.movie(scans.radial(200, arm=True).readouts(False), name)
    peers.movie(scans.radial(30, 1, shape=(50, 70)).readouts(), name, scans.header((50, 70)))
assert ready and kernels() == ready, kernels() - ready
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[1])
