"""LALM, XD-GRASP and branching, against independent solvers and planted signals."""

import ismrmrd
import numpy as np
import peers
import pytest
import scans
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from kostal.gadgets.chain.pipeline import Pipeline
from kostal.mri.baselines import gating
from kostal.mri.baselines.lalm import CoilSubsets, Lalm, curvature
from kostal.mri.radial.coil_maps import CoilMaps
from kostal.mri.radial.gridding import Gridder
from kostal.mri.radial.trajectory import density_weights


@given(st.integers(0, 10**6))
def test_sampling_is_the_dft(seed):
    shape = tuple(np.random.default_rng(seed).integers(16, 30, 2).tolist())
    images, trajectory = scans.noise((2, *shape), seed), scans.spokes(seed + np.arange(3), 40)
    expected = scans.dft(images, trajectory)
    assert np.linalg.norm(Gridder(shape).sample(images, trajectory) - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize(("coils_per_subset", "n_passes", "excess"), [(4, 50, 1e-4), (2, 100, 1e-2)])
def test_lalm_reaches_the_minimum_that_lbfgs_finds(coils_per_subset, n_passes, excess):
    shape, weight, huber, gains = (16, 16), 0.02, 0.05, (2, 1, 1)
    maps, trajectories = scans.coil_maps(shape, 4, 16), [scans.spokes(6 * n + np.arange(6), 32) for n in range(3)]
    truth = [scans.disc(shape, n - 1, 0, 5) for n in range(3)]
    data = [
        scans.dft(maps * x, k) + scans.noise((4, 6, 32), n)
        for n, (x, k) in enumerate(zip(truth, trajectories, strict=True))
    ]

    def cost(values):
        images = values.view(complex).reshape(3, *shape)
        differences = np.array([gain * (np.roll(images, -1, axis) - images) for axis, gain in enumerate(gains)])
        size = np.linalg.norm(differences, axis=0)
        total = weight * np.where(size < huber, size**2 / (2 * huber), size - huber / 2).sum()
        pull = weight * differences / np.maximum(size, huber)
        gradient = sum(gain * (np.roll(pull[axis], 1, axis) - pull[axis]) for axis, gain in enumerate(gains))
        for n, points in enumerate(trajectories):
            error, density = scans.dft(maps * images[n], points) - data[n], density_weights(points, 2 / 16)
            total += (density * abs(error) ** 2).sum() / 2
            gradient[n] += (maps.conj() * scans.adjoint_dft(density * error, points, shape)).sum(0)
        return total, gradient.ravel().view(float)

    best = optimize.minimize(cost, np.zeros(6 * 256), jac=True, method="L-BFGS-B", options={"ftol": 1e-12})
    frames = [(y.astype(np.complex64), k.astype(np.float32)) for y, k in zip(data, trajectories, strict=True)]
    subsets = CoilSubsets(CoilMaps(maps.astype(np.complex64), shape), coils_per_subset)
    ours = Lalm(weight, huber, n_passes, 0.6, from_still=True)(frames, subsets)
    assert cost(ours.astype(complex).ravel().view(float))[0] == pytest.approx(best.fun, rel=excess)
    assert np.linalg.norm(ours.ravel() - best.x.view(complex)) < 3 * excess**0.5 * np.linalg.norm(best.x)


@pytest.mark.parametrize(("shape", "n_spokes", "n_coils"), [((64, 64), 10, 8), ((45, 70), 3, 1), ((96, 96), 128, 3)])
def test_lalm_s_step_suits_any_spokes_and_matrix(shape, n_spokes, n_coils):
    """The method diverges beyond 4/3."""
    subsets = CoilSubsets(CoilMaps(scans.coil_maps((20, 20), n_coils, 20).astype(np.complex64), shape), 2)
    points = scans.spokes(np.arange(n_spokes), 2 * max(shape), 23.6).astype(np.float32)
    gradients = subsets.gradients([(np.zeros((n_coils, *points.shape[:2]), np.complex64), points)])
    steepest = max(curvature(gradient, np.zeros((1, *shape))) for gradient in gradients)
    assert 0.6 < subsets.step * len(gradients) * steepest < 1.2


@pytest.mark.parametrize("shape", [(64, 64), (55, 63)])
def test_lalm_s_still_start_does_as_well_as_twenty_passes_from_blank(shape):
    scan, xml = scans.radial(40, shape=shape), scans.header(shape)
    still, blank = (
        scans.error(peers.movie(scan.readouts(), "lalm", xml, Lalm__every=4, **changes)[-1], scan.truth)
        for changes in ({}, {"Lalm__start": "blank", "Lalm__number_of_iterations": 20})
    )
    assert still < blank


def test_lalm_is_causal_and_beats_gridding(messages):
    images = peers.images(messages, "lalm")
    np.testing.assert_array_equal(peers.movie(messages[:-10], "lalm"), scans.pixels(images[:3]))
    assert len(images) == 4
    assert scans.error(peers.movie(messages, "lalm", Lalm__every=2), scans.pixels(images[1::2])) < 0.01
    assert "CPU implementation" in images[0].meta["GADGETRON_ImageComment"]
    truth = scans.radial(40).truth
    assert scans.error(images[-1].data[0, 0], truth) < scans.error(peers.movie(messages, "gridding")[-1], truth) / 3
    flattened = peers.movie(messages, "lalm_32", Lalm__lambda=3, Lalm__number_of_iterations=12, Lalm__every=4)
    assert scans.error(flattened[-1], truth) > 0.2


def test_compare_gives_each_pipelines_own_pixels(messages):
    ecg = ismrmrd.Waveform.from_array(np.ones((5, 40), np.uint32))
    outputs = peers.outputs([ecg, *messages[:28]], "compare")
    assert sum(isinstance(output, ismrmrd.Waveform) for output in outputs) == 1
    for series, name in enumerate(["kostal_live", "kostal", "gridding", "lalm"], 1):
        own = [output for output in outputs[1:] if output.image_series_index == series]
        np.testing.assert_array_equal(scans.pixels(own), peers.movie(messages[:28], name))
        assert own[0].meta["GADGETRON_SeqDescription"] == name


@pytest.mark.parametrize(("included", "message"), [("compare", "cannot include"), ("../x", "unknown pipeline")])
def test_only_plain_installed_pipelines_can_be_included(included, message):
    with pytest.raises(ValueError, match=message):
        Pipeline.parse(f"<configuration><include>{included}</include></configuration>".encode())


def test_angles_that_the_stock_chain_would_misplace(tmp_path):
    (tmp_path / "check.xml").write_text(peers.inner_xml("StockAngles"))
    dummy = scans.readout(scans.noise((8, 128)), flag=ismrmrd.ACQ_IS_DUMMYSCAN_DATA)

    def notices(readouts, **overrides):
        return [notice.text for notice in peers.outputs(readouts, tmp_path / "check.xml", **overrides)]

    assert notices(scans.radial(40).readouts()) == notices(scans.radial(40).readouts(False)) == []
    assert notices(scans.radial(40, step=180 - scans.GOLDEN).readouts(), StockAngles__mode=3) == []
    assert "readout 1 is 42 degrees off" in notices(scans.radial(40, step=180 - scans.GOLDEN).readouts())[0]
    assert "readout 1 is 111 degrees off" in notices([dummy, *scans.radial(40).readouts()])[0]


@given(st.floats(45, 150), st.floats(8, 24), st.integers(0, 10**6))
def test_self_gating_finds_the_rates(beats, breaths, seed):
    rng, times = np.random.default_rng(seed), np.arange(0, 20, 0.01)
    breath, beat = np.sin(2 * np.pi * breaths / 60 * times), 2 * np.pi * beats / 60 * times
    sources = np.stack([5 * breath, breath**2, np.sin(beat) + 0.4 * np.sin(2 * beat)], 1)
    signals = sources @ rng.normal(size=(3, 12)) + 0.5 * rng.normal(size=(len(times), 12))
    assert gating.breathing(signals, 0.01)[1] == pytest.approx(breaths, abs=0.5)
    assert 60 / np.median(np.diff(gating.beats_in_signals(signals, 0.01))) == pytest.approx(beats, rel=0.02)


def test_the_approach_to_the_steady_state_is_not_taken_for_breathing():
    rng, times = np.random.default_rng(0), np.arange(0, 16, 0.01)
    sources = np.stack([np.sin(np.pi * times / 2), 0.3 * np.sin(2.4 * np.pi * times), 30 * np.exp(-times / 0.35)], 1)
    position, breaths = gating.breathing(sources @ rng.normal(size=(3, 12)), 0.01)
    assert breaths == pytest.approx(15, abs=0.5)
    assert abs(np.corrcoef(position, sources[:, 0])[0, 1]) > 0.9


SHAPE, N_FRAMES, BEAT_S, BREATH_S = (32, 32), 240, 0.8, 3.0


@pytest.fixture(scope="module")
def breathing_scan():
    times = (np.arange(N_FRAMES) + 0.5) * 0.0335
    radii, shifts = 5 + 1.5 * np.cos(2 * np.pi * times / BEAT_S), np.sin(2 * np.pi * times / BREATH_S)
    truth = np.array(
        [
            0.3 * scans.disc(SHAPE, 0, 0, 14) + 0.7 * scans.disc(SHAPE, y, 0, r)
            for y, r in zip(shifts, radii, strict=True)
        ]
    )
    trajectory, maps = scans.spokes(np.arange(10 * N_FRAMES), 64), scans.coil_maps(SHAPE, 4, 32)
    kspace = np.hstack([scans.dft(maps * image, trajectory[10 * n : 10 * n + 10]) for n, image in enumerate(truth)])
    return scans.Radial(3 * kspace + scans.noise(kspace.shape), trajectory, truth)


@pytest.mark.parametrize("source", ["self-gating", "ECG triggers", "ECG"])
def test_xd_grasp_pairs_each_frame_with_its_bin(breathing_scan, source):
    readouts = breathing_scan.readouts()
    for readout in readouts if source == "ECG triggers" else []:
        readout.physiology_time_stamp[0] = (readout.acquisition_time_stamp + 100) % round(BEAT_S / 0.0025)
    ticks = np.arange(3240)
    leads = np.stack([2000 + 300 * np.sin(ticks / 90), 2000 - 900 * np.exp(-((ticks % 320 - 50) ** 2) / 20)])
    ecg = [
        ismrmrd.Waveform.from_array(leads[:, tick : tick + 40].astype(np.uint32), time_stamp=tick, sample_time_us=2500)
        for tick in (ticks[::40] if source == "ECG" else [])
    ]
    images = peers.images(ecg + readouts, "xd_grasp", scans.header(SHAPE), XdGrasp__n_iterations=8)
    meta = images[0].meta
    assert (meta["KOSTAL_Gating"], float(meta["KOSTAL_HeartRate"])) == (source, pytest.approx(60 / BEAT_S, abs=1))
    assert float(meta["KOSTAL_BreathingRate"]) == pytest.approx(60 / BREATH_S, abs=1)
    still = np.broadcast_to(breathing_scan.truth.mean(0), breathing_scan.truth.shape)
    assert scans.error(scans.pixels(images), breathing_scan.truth) < scans.error(still, breathing_scan.truth) / 2


def test_xd_grasp_refuses_a_short_scan(messages):
    with pytest.raises(ValueError, match="needs 4 s of one plane"):
        peers.images(messages, "xd_grasp")
