"""What `serve --save-raw` keeps replays to the images that the operator saw, and survives a full disk."""

import json
import resource

import h5py
import ismrmrd
import numpy as np
import pytest
import scans
from peers import CLOSE, greeting, in_session, packed, text_message

from kostal.cli.main import main
from kostal.mrd.files import RawFile
from kostal.streams.session import Service

COILS = [f"<coilLabel><coilNumber>{n}</coilNumber><coilName>ä{n}</coilName></coilLabel>" for n in range(4)]


@pytest.fixture(params=["", "".join(COILS)], ids=["unnamed coils", "named coils"])
def served(request, tmp_path):
    """The saved file and the images of a scan with a separate noise scan, a --set and a scanner's parameters."""
    service = Service(overrides={"CoilCompression.n_coils": "3"})
    noise = scans.noise_readouts(scans.noise((4, 1024), 5) * np.float32([[1], [2], [5], [9]]))
    xml = scans.header(before=scans.measurement("77"), system=request.param)
    in_session(greeting("noise", xml) + packed(noise) + CLOSE, service)
    service.save_raw = tmp_path
    parameters = text_message(5, json.dumps({"parameters": {"config": "gridding", "spokesperframe": 20}}))
    xml = scans.header(before=scans.measurement("78", "77"), system=request.param)
    reply = in_session(
        greeting("openrecon", xml) + parameters + packed(scans.radial(40, 4).readouts()) + CLOSE, service
    )
    assert (len(reply.images), reply.texts) == (2, [])
    return next(tmp_path.iterdir()), reply.images


def replayed(path, *options):
    assert main(["recon", str(path), "-o", str(path.with_name("out.h5")), *options]) == 0
    return scans.load_images(path.with_name("out.h5"))


@pytest.mark.parametrize("options", [(), ("-c", "gridding")])
def test_a_saved_scan_replays_to_the_same_images(served, options, capsys):
    path, seen = served
    images = replayed(path, *options)
    np.testing.assert_array_equal(scans.pixels(images), scans.pixels(seen), strict=True)
    for key in "KOSTAL_AgeMs", "KOSTAL_FoldedFrames":  # so short a scan may pass for a live one
        seen[0].meta.pop(key, None)
    assert images[0].meta == seen[0].meta
    assert ("Trajectory.spokes_per_frame=20" in capsys.readouterr().err) == bool(options)
    with ismrmrd.Dataset(str(path), create_if_needed=False) as dataset:
        assert dataset.number_of_acquisitions() == 40


def test_the_command_line_comes_before_what_was_saved(served):
    assert len(replayed(served[0], "--set", "Trajectory.spokes_per_frame=10")) == 4


def test_settings_of_a_later_format_are_refused(served, capsys):
    with h5py.File(served[0], "r+") as file:
        file["dataset/kostal_settings"].attrs["format"] = 2
    assert main(["recon", str(served[0]), "-o", str(served[0].with_name("out.h5"))]) == 1
    assert "later format" in capsys.readouterr().err


@pytest.mark.parametrize(("room", "at_least"), [(1000, None), (400_000, 10), (900_000, 50)])
def test_a_disk_that_fills_leaves_what_was_saved(tmp_path, room, at_least):
    sent, limits = scans.radial().readouts(), resource.getrlimit(resource.RLIMIT_FSIZE)
    content = greeting("gridding") + packed(sent) + CLOSE
    in_session(content)  # kernels are cached while there is room
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        reply = in_session(content, Service(save_raw=tmp_path))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (len(reply.images), reply.text.count("not being saved")) == (10, 1)
    if at_least is None:
        assert not list(tmp_path.iterdir())
        return
    with RawFile(next(tmp_path.iterdir())) as raw:
        assert at_least <= raw.n_readouts < len(sent)
        assert list(raw.readouts()) == sent[: raw.n_readouts]
