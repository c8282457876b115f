"""`kostal check`. Verdicts on pace are tested in simulated time."""

import contextlib
import socket
import threading
import time

import numpy as np
import peers
import pytest
import scans
from virtual_time import TR_S, World, spokes

from kostal.cli.main import main
from kostal.gadgets.chain.pipeline import Pipeline
from kostal.gadgets.image_finish import ImageFinish
from kostal.streams import session
from kostal.streams.paced import OnePipeline
from kostal.streams.rehearsal import verdict
from kostal.streams.rehearsal.run import Outcome, Reply


def report_on(world, way_back_s=0, n_images=None, **settings):
    replies = [
        Reply(sent.at_s + way_back_s, sent.at_s - sent.age_s, sent.image.slice, dict(sent.image.meta))
        for sent in world.run(**settings).sent[:n_images]
    ]
    result = verdict.judge(Outcome("", True, len(world.readouts) * TR_S, replies, world.notices), "here")
    return result.passes, " ".join(" ".join(result.lines()).split())


@pytest.mark.parametrize(
    ("world", "options", "passes", "words"),
    [
        ({"frame_s": 0.03}, {}, True, "one every 33.5 ms of each plane latency median 30.0 ms"),
        ({"frame_s": 0.0345}, {}, False, "a longer scan would fold frames"),
        ({"frame_s": 0.05}, {}, False, "frames were folded change stop other programs"),
        ({"frame_s": 0.5}, {}, False, "does not keep pace"),
        ({"frame_s": 0.05}, {"Chain.pace": "replay"}, False, "folded not stated"),
        ({"stall": (1.5, 2)}, {}, False, "frames were folded"),
        ({"stall": (-1, 0.7)}, {}, True, "images began late"),
        ({"stall": (-1, 0.7), "frame_s": 0.05}, {}, False, "frames were folded"),
        ({}, {"way_back_s": 0.3}, False, "lost outside the pipeline"),
        ({}, {"n_images": 15}, False, "the images stopped 0.5 s into the scan"),
    ],
    ids=range(10),
)
def test_the_verdict_on_pace(world, options, passes, words):
    has_passed, text = report_on(World(spokes(750), **world), **options)
    assert (has_passed, "PASS" in text, "FAIL" in text) == (passes, passes, not passes)
    assert words in text
    assert ("began late" in text) == ("began late" in words)


@pytest.mark.parametrize("stall", [(0, 0), (1.5, 2.3)])
def test_a_stall_is_not_blamed_on_the_angles(stall):
    world = World(spokes(750), stall=stall)
    sent = world.run().sent
    meta = [dict(each.image.meta) | {"KOSTAL_PredictionError": 2} for each in sent]
    replies = [Reply(each.at_s, each.at_s - each.age_s, 0, its) for each, its in zip(sent, meta, strict=True)]
    faults = verdict.judge(Outcome("", True, 750 * TR_S, replies, world.notices), "here").faults
    assert ["keep pace" in fault for fault, _ in faults] == [bool(stall[1])]


def checked(capsys, *arguments):
    status = main(["check", *map(str, arguments)])
    output = capsys.readouterr()
    return status, " ".join((output.out + output.err).split())


@contextlib.contextmanager
def listening(attend):
    def accept():
        with listener.accept()[0] as link:
            attend(link)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        thread = threading.Thread(target=accept)
        thread.start()
        yield listener.getsockname()[1]
        thread.join()


def test_a_simulated_scan_passes(capsys, monkeypatch):
    monkeypatch.setattr(verdict, "OLD_S", 60)
    arguments = "-c gridding --matrix 32 --coils 2 --frames 1 --spokes 13 --angle 68.754 --tr-ms 5"
    status, text = checked(capsys, *arguments.split(), "--set", "Chain.pace=replay")
    assert status == 0
    for words in "32 x 32, 2 channels, a readout every 5 ms", "images 1 ", "68.754 degrees", "whitened by", "PASS":
        assert words in text


def test_a_slow_pipeline_fails(capsys, raw_file, monkeypatch):
    finish = ImageFinish._image
    monkeypatch.setattr(ImageFinish, "_image", lambda *given: time.sleep(0.21) or finish(*given))
    status, text = checked(capsys, raw_file, "-c", "gridding", "--seconds", 0.1)
    assert status == 1
    assert "only its beginning" in text
    assert "FAIL it does not keep pace" in text


@pytest.mark.parametrize("behind_gadgetron", [False, True])
def test_a_server_is_judged_by_its_images_alone(capsys, tmp_path, monkeypatch, behind_gadgetron):
    """The stored trajectory is another scan's, and the noise scan is missing."""
    scan = scans.radial(200, 4)
    wrong = scan.changed(trajectory=scans.spokes(range(200), 128, 47.3))
    path = scans.save(tmp_path / "raw.h5", scans.header(before=scans.measurement("2", "1")), wrong.readouts())
    monkeypatch.setattr(session, "_is_inner", lambda _: behind_gadgetron)
    service = OnePipeline(chosen=Pipeline.load("gridding").set({"Chain.pace": "replay"}))
    with listening(lambda link: session.Session(link, service).run()) as port:
        status, text = checked(capsys, path, "--port", port)
    assert status == 1
    for words in "images do not fit their data change check Trajectory", "47.300 degrees", "noise none was used":
        assert words in text
    assert "note the noise scan that this one depends on was not received" in text


def test_the_angle_and_the_noise_are_those_of_the_data():
    noise = scans.noise((8, 4096), 1) * np.linspace(2, 5, 8, dtype=np.float32)[:, None]
    meta = peers.images(scans.noise_readouts(noise) + scans.radial(40, step=68.754).readouts(False), "gridding")[
        -1
    ].meta
    assert (float(meta["KOSTAL_AngleStepDeg"]), meta["KOSTAL_AngleSource"]) == (68.754, "found")
    assert meta["KOSTAL_NoiseSamples"] == 4096
    assert np.array(meta["KOSTAL_NoiseSigma"], float) == pytest.approx([2, 5], rel=0.03)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (
            peers.text_message(5, "[Stream/external] ERROR: no \x1b[2J") + peers.CLOSE,
            r"an error: [Stream/external] ERROR: no \x1b",
        ),
        (
            peers.text_message(5, "[Connection Input Thread] ERROR: Error reading from file/stream") + peers.CLOSE,
            "change Gadgetron may have no pipeline of that name",
        ),
        (peers.CLOSE, "FAIL no image came back"),
        (b"", "hung up"),
        (b"HTTP/1.1 400 Bad Request", "not that of an MRD server"),
    ],
    ids=["error", "not installed", "no image", "crash", "web page"],
)
def test_a_server_that_fails_is_no_pass(capsys, raw_file, reply, words):
    def attend(link):
        assert link.recv(17, socket.MSG_WAITALL) == b"\1\0kostal_live.xml"
        link.sendall(reply)
        link.shutdown(socket.SHUT_WR)
        with contextlib.suppress(ConnectionError):
            while link.recv(1 << 16):
                pass

    with listening(attend) as port:
        status, text = checked(capsys, raw_file, "--port", port)
    assert status == 1
    assert words in text


def test_a_scan_without_stamps_needs_to_be_called_live(capsys, tmp_path):
    readouts = scans.radial(40).readouts()
    for readout in readouts:
        readout.acquisition_time_stamp = 0
    path = scans.save(tmp_path / "raw.h5", scans.header(), readouts)
    assert "change set Chain.pace=live" in checked(capsys, path, "-c", "gridding")[1]
    assert "latency median" in checked(capsys, path, "-c", "gridding", "--set", "Chain.pace=live")[1]


@pytest.mark.parametrize(
    ("percents", "warnings", "passes"),
    [([2.0, None], [], True), ([None], [], False), ([2.0, 30.0], ["the model does not fit slice 1: why"], False)],
)
def test_maps_have_no_pace_to_keep_but_must_fit(percents, warnings, passes):
    replies = [Reply(25, None, 0, {"KOSTAL_Settings": '[{"Pgds":{}},{"Mapping":{}}]'})]
    result = verdict.judge(Outcome("", True, 11, replies, warnings, [], percents), "here")
    assert result.passes == passes
    assert ("images", "1, the last of them 14.0 s after the scan's end") in result.facts


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--port {closed} --set Trajectory.sign=negative", "give --set to `kostal serve`"),
        ("{raw} --matrix 64", "--matrix shapes a simulated scan"),
        ("{raw} --set Trajectory.sign=up", "Trajectory.sign"),
        ("{raw} --port {closed}", "nothing answers at 127.0.0.1"),
    ],
)
def test_refusals(capsys, raw_file, arguments, words):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        status, text = checked(capsys, *arguments.format(raw=raw_file, closed=closed.getsockname()[1]).split())
    assert status == 1
    assert words in text
