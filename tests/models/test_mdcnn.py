"""MD-CNN's window, in NumPy and in PyTorch."""

import itertools

import numpy as np
import pytest
import scans
import torch

from kostal.models.checkpoint import Checkpoint, build_network
from kostal.models.library import MODELS
from kostal.models.mdcnn.network import MdcnnSettings
from kostal.models.mdcnn.reconstructor import MdcnnReconstructor
from kostal.models.runtime import load_model
from kostal.mri.radial.gridding import Gridder
from kostal.training.examples import Example
from kostal.training.kostal_task import prepare_kostal
from kostal.training.mdcnn_task import run_mdcnn

SHAPE = scans.SIZE, scans.SIZE


def frames_of(scan):
    starts = range(0, len(scan.trajectory), 10)
    return [(scan.kspace[:, n : n + 10], scan.trajectory[n : n + 10]) for n in starts]


def movie(frames):
    gridder, reconstruct = Gridder(SHAPE), MdcnnReconstructor(load_model("mdcnn"))
    return np.concatenate([reconstruct(*gridder.with_mask(*frame, fill_gaps=False)) for frame in frames])


@torch.no_grad()
def training_movie(network, *planes):
    truth, window, images = np.ones((1, *SHAPE), np.complex64), None, []
    examples = (Example(*frame, truth, age) for plane in planes for age, frame in enumerate(plane))
    for example in prepare_kostal(examples):
        window, _, image, _ = run_mdcnn(network, [example], window)
        images.append(image[0, 0].numpy() * example.frame.scale)
    return np.array(images)


def test_the_untrained_network_gives_the_mean_of_fully_sampled_frames():
    planes = [scans.radial(300, other=other) for other in (False, True)]
    frames = [(plane.kspace, plane.trajectory) for plane in planes]
    images = training_movie(build_network(MdcnnSettings(2, 1)), [*frames, frames[1]])
    truths = planes[0].truth, planes[0].truth + planes[1].truth, planes[1].truth
    assert max(itertools.starmap(scans.error, zip(images, truths, strict=True))) < 0.08


def test_training_sees_what_reconstruction_gives_also_after_a_change_of_plane():
    network = Checkpoint.load(MODELS.find("mdcnn").with_suffix(".safetensors")).network
    before, after = frames_of(scans.radial(30, other=True)), frames_of(scans.radial(90))
    expected = movie(after)
    found = training_movie(network, before, after)[len(before) :].clip(0)
    np.testing.assert_allclose(found, expected, atol=1e-3 * expected.max())


def test_the_image_follows_the_scale_and_no_phase_or_order_of_the_coils():
    scan = scans.radial(40)
    unitary = np.linalg.qr(scans.noise((8, 8)))[0]
    mixed = scan.changed(kspace=np.tensordot(1e-4 * unitary, scan.kspace, 1))
    expected = movie(frames_of(scan))
    np.testing.assert_allclose(1e4 * movie(frames_of(mixed)), expected, atol=1e-3 * expected.max())
    assert not movie(frames_of(scan.changed(kspace=0 * scan.kspace))).any()


@pytest.mark.parametrize("changes", [{"recent": 8}, {"recent": 0}, {"kspace_width": 0}, {"image_widths": (8,) * 5}])
def test_impossible_settings_are_refused(changes):
    with pytest.raises(ValueError, match=r"recent|widths"):
        MdcnnSettings(**changes)
