"""`kostal view` and `kostal serve --view`, and the readers of saved images."""

import contextlib
import functools
import re
import shutil
import signal
import socket
import subprocess

import h5py
import ismrmrd
import numpy as np
import peers
import pytest
import scans
from pages import drawn, expect_grey, image, t2_images
from playwright.sync_api import expect

from kostal.cli.main import main
from kostal.formats.image_files import writer_for
from kostal.mrd.header import Header
from kostal.streams import paced
from kostal.viewer.saved.opening import open_recording
from kostal.viewer.server import serving_page
from kostal.viewer.source import Wish

RAMP = np.arange(32.0) + 2 * np.arange(24.0)[:, None]
CORONAL = {"left": "R", "right": "L", "top": "H", "bottom": "F"}


def saved(images, path):
    writer_for(path, 0)(images, path, Header.parse(scans.header()))
    return path


def stack(n_frames=4):
    """Two parallel planes, of 50 ms a frame."""
    images = [image(RAMP + 10 * n + 100 * plane, plane, stamp=20 * n + 1) for n in range(n_frames) for plane in (0, 1)]
    for each in images:
        each.position[1] = 10 * each.slice
    return images


def frame_of(recording, movie, index):
    ((frame, codes),) = recording.frames(Wish(1, (0,), [(movie["id"], index)]), 1)
    codes = np.frombuffer(codes, "<u2").reshape(frame["height"], frame["width"])
    return frame, np.where(codes, frame["offset"] + frame["slope"] * (codes - 1.0), np.nan)


@pytest.mark.parametrize("name", ["a.h5", "a.dcm", "a.nii", "a.nii.gz"])
def test_a_saved_movie_has_its_values_pace_and_geometry(tmp_path, name):
    with open_recording(saved(stack(), tmp_path / name)) as recording:
        ((sheet,),) = (scan["sheets"] for scan in recording.scans())
        assert [movie["title"] for movie in sheet["movies"]] == ["Plane 0", "Plane 1"]
        assert sheet["movies"][1]["times"] == pytest.approx([0, 0.05, 0.1, 0.15])
        frame, values = frame_of(recording, sheet["movies"][1], 2)
    assert values == pytest.approx(RAMP + 120, abs=0.01)
    assert frame["pixelMm"] == pytest.approx([10, 10]) and frame["directions"] == CORONAL


@pytest.mark.parametrize("name", ["a.h5", "a.dcm", "a.nii"])
def test_saved_maps_are_in_milliseconds_slice_by_slice(tmp_path, name):
    images = [*t2_images(0, 45.5), *t2_images(1, 90)]
    for each in images:
        each.position[1] = 10 * each.slice
    with open_recording(saved(images, tmp_path / name)) as recording:
        first, second = recording.scans()[0]["sheets"]
        frame, values = frame_of(recording, first["movies"][0], 0)
        assert (frame["unit"], first["still"], second["title"]) == ("ms", True, "Slice 1") and frame["colours"]
        assert np.isnan(values[:, :8]).all() and values[:, 8:] == pytest.approx(45.5)
        if name != "a.nii":  # whose contrasts are in a file of their own
            frame, values = frame_of(recording, second["movies"][1], 2)
            assert frame["teMs"] == 30 and values == pytest.approx(100)


def test_a_plane_that_moves_stays_one_movie_in_dicom(tmp_path):
    images = stack()
    images[5].position[1] = images[7].position[1] = 17
    with open_recording(saved(images, tmp_path / "a.dcm")) as recording:
        assert [len(movie["times"]) for movie in recording.scans()[0]["sheets"][0]["movies"]] == [4, 4]


def test_a_gif_plays_without_a_scale(tmp_path):
    with open_recording(saved(stack()[::2], tmp_path / "a.gif")) as recording:
        (movie,) = recording.scans()[0]["sheets"][0]["movies"]
        frame, values = frame_of(recording, movie, 3)
    assert np.array_equal(values, RAMP + 30) and movie["times"] == pytest.approx([0, 0.05, 0.1, 0.15])
    assert frame["pixelMm"] is frame["directions"] is None


def test_each_run_of_a_client_is_a_scan_even_with_half_an_image_or_a_volume(tmp_path):
    path = tmp_path / "out.h5"
    volume = ismrmrd.Image.from_array(np.full((2, 3, 4, 5), 3 + 4j, np.complex64), transpose=False)
    for run, images in ("2026-01-01 10:00:00", [image(n) for n in range(3)]), ("2026-01-01 10:05:00", [volume]):
        with ismrmrd.Dataset(str(path), run) as dataset:
            for each in images:
                dataset.append_image("image_1", each)
    with h5py.File(path, "a") as file:
        file["2026-01-01 10:00:00/image_1/data"].resize(2, 0)
    with open_recording(path) as recording:
        first, second = recording.scans()
        (movie,) = first["sheets"][0]["movies"]
        assert len(movie["times"]) == 2 and not movie["timed"] and len(second["sheets"]) == 3
        assert frame_of(recording, second["sheets"][2]["movies"][0], 0)[1] == pytest.approx(50**0.5)


@peers.needs_shared
def test_the_real_clients_output_opens():
    path = peers.SHARED / "wire/a_out.h5"
    with open_recording(path) as recording, h5py.File(path) as file:
        (movie,) = recording.scans()[0]["sheets"][0]["movies"]
        frame, values = frame_of(recording, movie, 1)
        assert values == pytest.approx(file["o/image_1/data"][1, 0, 0], abs=frame["slope"])
    assert movie["times"] == [0, 0.0325]


def test_bad_input_gets_one_clear_line(tmp_path, capsys):
    good = saved(stack(), tmp_path / "good.h5")
    for name in "a.h5", "a.nii.gz", "a.gif", "a.dcm":
        (tmp_path / name).write_bytes(b"nothing of the kind")
    saved(stack(), tmp_path / "one.dcm")
    shutil.copytree(saved(stack(), tmp_path / "two.dcm"), tmp_path / "one.dcm/more")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in {
            ("none.h5",): "does not exist",
            ("a.h5",): "not HDF5",
            ("a.nii.gz",): "cannot be shown",
            ("a.gif",): "cannot be shown",
            ("a.dcm",): "holds no images",
            ("one.dcm",): "give the folder of one",
            (good.name, "-c", "lalm"): "are for raw data",
            (good.name, "--port", str(taken.getsockname()[1])): "choose another",
        }.items():
            assert main(["view", str(tmp_path / arguments[0]), *arguments[1:]]) == 1
            (line,) = capsys.readouterr().err.splitlines()
            assert cause in line


def test_a_long_saved_movie_plays_and_can_be_searched(page, tmp_path):
    images = [image(n / 2, stamp=13 * n) for n in range(400)]
    with (
        open_recording(saved(images, tmp_path / "a.h5")) as recording,
        serving_page(recording, "127.0.0.1", 0) as address,
    ):
        page.goto(address)
        expect(page.locator("#state")).to_have_text("Saved")
        expect(page.locator("output")).to_have_text(re.compile(r"^([3-9]|\d\d+) of 400"))
        expect(page.locator("figcaption")).to_have_text("Plane 031 fps")
        page.get_by_role("slider").fill("380")
        expect_grey(page, 190)
        expect(page.locator("output")).to_have_text("381 of 400 · 12.35 s")


def expect_the_phantom(page):
    """Its brightest spot lies in the upper right, in any of its frames."""
    expect(page.locator(".kp-direction")).to_have_text(["R", "L", "A", "P"])
    picture = drawn(page.locator("canvas")).mean(-1)
    place = (np.array(scans.BLOB) + 0.5 - scans.SIZE / 2) * min(picture.shape) / scans.SIZE
    (y, x), (mirrored_y, mirrored_x) = (np.rint(np.array(picture.shape) / 2 + s * place).astype(int) for s in (1, -1))
    assert picture[y, x] > 1.5 * max(picture[y, mirrored_x], picture[mirrored_y, x])


def test_a_server_shows_its_scans_and_their_errors(page, tmp_path, messages):
    patient = "<subjectInformation><patientName>Doe^Jane</patientName></subjectInformation>"
    traffic = []
    page.on("websocket", lambda link: link.on("framereceived", lambda content: traffic.append(content)))
    with peers.serving(tmp_path, "--view", "0") as server:
        page.goto(re.search(r"the page is at (http://127.0.0.1:\S+)", server.log.read_text())[1])
        expect(page.locator("#state")).to_have_text("Waiting")
        opening = peers.greeting("gridding", scans.header(before=patient))
        assert len(peers.exchange(server.port, opening + peers.packed(messages) + peers.CLOSE).images) == 4
        expect(page.locator("#state")).to_have_text("Ended")
        expect_the_phantom(page)
        peers.exchange(server.port, peers.greeting(peers.inner_xml("Gridder")) + peers.CLOSE)  # as behind Gadgetron
        expect(page.get_by_role("alert")).to_contain_text("Gridder")
    assert server.process.returncode == 0 and traffic and b"Doe" not in b"".join(traffic)


def test_a_raw_file_is_replayed_until_it_is_interrupted(page, raw_file):
    command = [*peers.KOSTAL, "view", raw_file, "-c", "gridding"]
    hearing = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job would ignore it
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=hearing)
    with process, contextlib.ExitStack() as stack:
        stack.callback(process.kill)
        page.goto(re.search(r"http\S+", process.stdout.readline())[0])
        expect(page.locator("#state")).to_have_text("Replay", timeout=120_000)  # it may have to compile
        page.keyboard.press("Space")
        expect_the_phantom(page)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0


def test_a_warning_of_every_pass_is_printed_once(tmp_path, messages, monkeypatch, capsys):
    path = scans.save(tmp_path / "raw.h5", scans.header(before=scans.measurement("2", "1")), messages[8:18])
    play_file = paced.play_file

    def twice(*arguments, **keywords):
        for _ in range(2):
            play_file(*arguments, **keywords)
        raise KeyboardInterrupt

    monkeypatch.setattr(paced, "play_file", twice)
    assert main(["view", str(path), "-c", "gridding"]) == 0
    assert capsys.readouterr().err.count("not prewhitened") == 1
