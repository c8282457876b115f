"""Images are checked against their own spokes, and stay steady through what a long scan brings."""

import numpy as np
import peers
import pytest
import scans

from kostal.gadgets.chain.joining import run_chain
from kostal.gadgets.chain.pipeline import Pipeline
from kostal.gadgets.gadget import Scan
from kostal.gadgets.messages import Notice
from kostal.mrd.header import Header
from kostal.mri.realtime.prediction_error import MOTION_SHARE
from kostal.mri.realtime.spoke_prediction import SpokePredictor

NETWORKS = pytest.mark.parametrize("pipeline", ["kostal_live", "kostal", "mdcnn"])


def run(readouts, pipeline):
    """The images, and the notices by the number of images before them."""
    images, notices = [], {}
    for message in run_chain(Pipeline.load(pipeline).gadgets(), Scan(Header.parse(scans.header())), readouts):
        if isinstance(message, Notice):
            notices[len(images)] = message.text
        else:
            images.append(message)
    return images, notices


def errors(images):
    return np.array([float(image.meta["KOSTAL_PredictionError"]) for image in images])


@NETWORKS
def test_wrong_angles_are_named_and_gridding_takes_the_networks_place(pipeline):
    scan = scans.radial(300)
    images, notices = run(scan.changed(trajectory=scans.spokes(np.arange(300), 128, 137.5)).readouts(), pipeline)
    [(first, text)] = notices.items()
    assert first < 22
    assert "angle" in text
    assert [int(image.meta["KOSTAL_Misfit"]) for image in images] == [0] * first + [1] * (30 - first)
    assert errors(images[first:]).min() > 1
    # Gridding has no memory, and so other streaks in every frame.
    assert scans.error(images[-1].data, images[-2].data) > 0.2


@NETWORKS
def test_a_bolus_a_change_of_plane_and_heavy_noise_raise_no_alarm(pipeline):
    scan, other = scans.radial(300), scans.radial(150, other=True, first=300)
    pool = scans.coil_maps((64, 64), 8) * scans.disc((64, 64), 6, -5, 9)
    bolus = scan.kspace + 1.5 * scans.dft(pool, scan.trajectory) * np.clip(np.arange(300) / 100 - 1, 0, 1)[:, None]
    images, notices = run(scan.changed(kspace=bolus).readouts() + other.readouts(first=300), pipeline)
    assert not notices
    assert 0 < errors(images).max() < 1
    images, notices = run(
        scan.changed(kspace=scan.kspace + 25 * scans.noise(scan.kspace.shape, 1)).readouts(), pipeline
    )
    assert not notices


@NETWORKS
def test_a_drifting_phase_and_a_start_without_signal_cost_little(pipeline):
    def mse(kspace):
        movie = peers.movie(scan.changed(kspace=kspace.astype(np.complex64)).readouts(), pipeline)
        return np.mean([scans.error(image, scan.truth) ** 2 for image in movie[-5:]])

    scan = scans.radial(400, delays=(0.7, 0.4))
    drifting = scan.kspace * np.exp(1j * np.deg2rad(90) * 0.00335 * np.arange(400))[:, None]
    late = np.concatenate([scans.noise((8, 100, 128), 9), scan.kspace[:, 100:]], 1)
    assert max(mse(drifting), mse(late)) < 1.3 * mse(scan.kspace)


@pytest.mark.parametrize("pipeline", ["kostal_live", "kostal", "gridding"])
def test_an_arm_beyond_the_field_of_view_raises_no_alarm(pipeline):
    images, notices = run(scans.radial(200, delays=(0.7, 0.4), arm=True).readouts(), pipeline)
    assert not notices
    assert errors(images[-3:]).max() < 0.7


@pytest.mark.parametrize(
    ("step", "n_spokes"), [(scans.GOLDEN, 10), (scans.GOLDEN, 3), (23.628, 10), (18, 10), (scans.GOLDEN, 55)]
)
def test_the_small_predictor_stays_right_or_bounded_through_a_long_scan(step, n_spokes):
    coil, last = (scans.coil_maps((64, 64), 1) * scans.anatomy())[:, ::2, ::2], []
    right, wrong = SpokePredictor((32, 32)), SpokePredictor((32, 32))
    for number in range(300):
        trajectory = scans.spokes(n_spokes * number + np.arange(n_spokes), 64, step).astype(np.float32)
        kspace = scans.dft(coil, trajectory).astype(np.complex64)
        last = right(kspace, trajectory), wrong(kspace, np.random.default_rng(number).permutation(trajectory))
    (error, data, _), (wrong_error, _, _) = last
    assert error < 0.05 * data
    assert 0.5 * data < wrong_error < 100 * data


def test_a_first_frame_is_not_predicted_from_its_own_spokes():
    """Wrong angles look like one new plane after another, so first frames must not excuse them."""
    images, _ = run(scans.radial(10).readouts(), "kostal_live")
    assert errors(images)[0] == pytest.approx(1 / (1 + MOTION_SHARE), rel=0.05)
