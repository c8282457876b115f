import json
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import cartesian
import ismrmrd
import numpy as np
import peers
import pytest
import scans
from peers import CLOSE, exchange, greeting, packed, text_message

from kostal.gadgets.chain.pipeline import PIPELINES
from kostal.mrd.files import RawFile

WHOLE_XML = PIPELINES.find("kostal_live").read_text()
INNER_XML = WHOLE_XML[WHOLE_XML.rindex("<configuration>") : WHOLE_XML.index("</external>")]


def assert_serves(server, messages):
    assert len(exchange(server.port, greeting() + packed(messages) + CLOSE).images) == 4


@pytest.mark.parametrize(
    "configuration", ["kostal_live.xml", "kostal_live", "default.xml", WHOLE_XML, INNER_XML], ids=range(5)
)
def test_file_and_socket_give_the_same_pixels(server, messages, configuration):
    reply = exchange(server.port, greeting(configuration) + packed(messages) + CLOSE)
    assert (reply.closed, reply.texts) == (True, [])
    np.testing.assert_array_equal(scans.pixels(reply.images), peers.movie(messages))


def test_several_clients_at_once_share_no_state(server):
    jobs = [
        (name, scans.radial(other=other).readouts()) for name in ("kostal_live", "kostal") for other in (False, True)
    ]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda job: exchange(server.port, greeting(job[0]) + packed(job[1]) + CLOSE), jobs))
    for (name, readouts), reply in zip(jobs, replies, strict=True):
        np.testing.assert_array_equal(scans.pixels(reply.images), peers.movie(readouts, name))


@pytest.mark.parametrize(
    ("configuration", "number"), [("kostal_live", 5), (WHOLE_XML, 5), (INNER_XML, 8)], ids=range(3)
)
def test_an_error_has_the_id_that_this_peer_understands(server, messages, configuration, number):
    much = packed(cartesian.ten_lines()) * 700  # more than the socket holds: it must be drained
    reply = exchange(server.port, greeting(configuration, scans.header(trajectory="cartesian")) + much + CLOSE)
    assert ([n for n, _ in reply.texts], reply.closed) == ([number], True)
    assert "Cartesian" in reply.text
    assert_serves(server, messages)


def absurd_readout():
    return struct.pack("<H", 1008) + bytes(ismrmrd.AcquisitionHeader(number_of_samples=65535, active_channels=65535))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (greeting("nothing.xml") + CLOSE, "unknown pipeline"),
        (greeting("../pipelines/kostal.xml") + CLOSE, "unknown pipeline"),
        (greeting(str(PIPELINES.find("kostal"))) + CLOSE, "unknown pipeline"),
        (greeting(WHOLE_XML.replace('value="kostal_live"', 'value="/tmp/m.onnx"')) + CLOSE, "plain name"),
        (greeting(peers.inner_xml("os.system")) + CLOSE, "unknown gadget"),
        (greeting() + text_message(5, '{"parameters": {"model": "m.onnx"}}') + CLOSE, "plain name"),
        (greeting() + text_message(5, '{"parameters": 3}') + CLOSE, "not JSON"),
        (greeting(xml="<ismrmrdHeader") + CLOSE, "not valid XML"),
        (greeting(xml=scans.header((9000, 9000))) + packed(scans.radial(10).readouts()) + CLOSE, "sides must be"),
        (packed(scans.radial(10).readouts()), "before the MRD header"),
        (struct.pack("<HI", 3, 2**32 - 1), "the limit is"),
        (greeting() + absurd_readout(), "the limit is"),
        (greeting() + struct.pack("<H", 1023), "message id 1023"),
        (greeting() + packed(scans.radial(10).readouts())[:-100], "without a close message"),
    ],
    ids=range(14),
)
def test_a_fault_is_told_and_the_server_carries_on(server, messages, content, cause):
    reply = exchange(server.port, content, hang_up=True)
    assert cause in reply.text
    assert reply.closed
    assert_serves(server, messages)


def test_a_peer_that_vanishes_does_no_harm(server, messages):
    with socket.create_connection(("127.0.0.1", server.port)) as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        link.sendall(greeting() + packed(messages))
    assert_serves(server, messages)


def test_a_scanners_parameters_choose_the_pipeline_and_get_12_bit_images(server, messages):
    parameters = {"config": "gridding", "spokesperframe": "20", "GriddingFillGaps": "True", "colour": "red"}
    text = text_message(5, json.dumps({"version": "1.1.0", "parameters": parameters}) + "\0")
    reply = exchange(server.port, greeting("openrecon", scans.header() + "\0") + text + packed(messages) + CLOSE)
    expected = peers.movie(messages, "gridding", Trajectory__spokes_per_frame=20)
    assert scans.pixels(reply.images).dtype == np.uint16
    np.testing.assert_array_equal(scans.pixels(reply.images), expected.round().clip(0, 4095))
    assert {"DataRole", "ImageRowDir", "ImageColumnDir", "Keep_image_geometry", "WindowCenter", "WindowWidth"} <= set(
        reply.images[0].meta
    )
    assert [float(value) for value in reply.images[0].meta["ImageColumnDir"]] == [0, 1, 0]
    assert "colour" in reply.text


def test_a_noise_scan_is_kept_for_the_scan_that_depends_on_it(server, messages):
    query = text_message(
        2,
        "<x><gadget><classname>NoiseSummaryGadget</classname><property><value>GadgetronNoiseCovarianceMatrix_77</value></property></gadget></x>",
    )
    assert ismrmrd.Meta.deserialize(exchange(server.port, query + CLOSE).text)["status"] == "failed"
    xml = scans.header(trajectory="cartesian", before=scans.measurement("77"))
    reply = exchange(server.port, greeting("default_measurement_dependencies.xml", xml) + packed(messages) + CLOSE)
    assert (reply.texts, reply.readouts) == ([], [])
    summary = ismrmrd.Meta.deserialize(exchange(server.port, query + CLOSE).text)
    assert (summary["status"], summary["channels"]) == ("success", "8")
    assert float(summary["mean_sigma"]) == pytest.approx(1, abs=0.03)
    reply = exchange(
        server.port, greeting(xml=scans.header(before=scans.measurement("78", "77"))) + packed(messages[8:]) + CLOSE
    )
    np.testing.assert_array_equal(scans.pixels(reply.images), peers.movie(messages))


def test_a_query_is_answered(server):
    reply = exchange(server.port, struct.pack("<HQQQ", 6, 0, 12, 18) + b"gadgetron::version" + CLOSE)
    assert [(number, text.split()[0]) for number, text in reply.texts] == [(7, "kostal-gadgets")]


def test_whitening_and_compression_alone_return_readouts_and_waveforms_to_gadgetron(server):
    sent = [ismrmrd.Waveform.from_array(np.ones((2, 9), np.uint32)), *scans.radial(20, 12).readouts()]
    reply = exchange(
        server.port, greeting(peers.inner_xml("NoisePrewhitening", "CoilCompression")) + packed(sent) + CLOSE
    )
    assert [message.data.shape for message in reply.readouts] == [(2, 9)] + [(8, 128)] * 20
    np.testing.assert_allclose(reply.readouts[-1].traj, sent[-1].traj)


@peers.needs_shared
def test_the_real_programs_recordings(server):
    def replay(name):
        content = (peers.SHARED / "wire" / f"{name}.up.bin").read_bytes()
        skipped = 1026 if content[0] == 1 else 6 + struct.unpack_from("<I", content, 2)[0]
        return exchange(server.port, greeting("gridding")[:1026] + content[skipped:])

    plain, compressed = (
        scans.pixels(replay(name).images) for name in ("a_client_server_name.0", "g_client_server_compressed.0")
    )
    assert np.unravel_index(plain[1].argmax(), (32, 32)) == (13, 22)
    assert 0 < scans.error(compressed, plain) < 0.01
    np.testing.assert_allclose(scans.pixels(replay("c_server_gadget.0").images), plain, rtol=1e-4)
    for name, number in ("e_client_server_dependency.0", 1019), ("f_client_server_query.0", 7):
        reply = exchange(server.port, (peers.SHARED / "wire" / f"{name}.up.bin").read_bytes())
        assert ([n for n, _ in reply.texts], reply.closed) == ([number], True)


@pytest.mark.parametrize("vanish", [False, True])
def test_the_execute_node_through_gadgetron_python(messages, vanish):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gadgetron", str(listener.getsockname()[1]), "kostal.streams.node", "run"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as node:
            link, _ = listener.accept()
            with peers.talking(link) as reply:
                link.sendall(greeting(INNER_XML) + packed(messages) + (b"" if vanish else CLOSE))
                link.shutdown(socket.SHUT_WR)
            assert (node.communicate(timeout=30)[0], node.returncode) == (b"", 0)
    assert [number for number, _ in reply.texts] == [8] * vanish
    np.testing.assert_array_equal(scans.pixels(reply.images), peers.movie(messages))


def paced(server, readouts, at_spoke=None, configuration="kostal_live"):
    link, packets = socket.create_connection(("127.0.0.1", server.port)), [packed([readout]) for readout in readouts]
    with peers.talking(link) as reply:
        link.sendall(greeting(configuration))
        start = time.monotonic()
        for number, packet in enumerate(packets):
            time.sleep(max(0, start + number * 0.00335 - time.monotonic()))
            (at_spoke or {}).get(number, lambda: None)()
            link.sendall(packet)
        link.sendall(CLOSE)
    return reply


@pytest.mark.parametrize("pace", ["auto", "replay"])
def test_after_a_stall_a_live_scan_is_folded_and_a_replay_is_whole(server, pace):
    readouts = scans.radial(700, 2).readouts()
    stall = {
        300: lambda: os.kill(server.process.pid, signal.SIGSTOP),
        500: lambda: os.kill(server.process.pid, signal.SIGCONT),
    }
    xml = WHOLE_XML.replace('<property name="format"', f'<property name="pace" value="{pace}"/><property name="format"')
    reply = paced(server, readouts, stall, xml)
    assert reply.images[-1].acquisition_time_stamp == readouts[-1].acquisition_time_stamp
    assert scans.error(reply.images[-1].data[0, 0], scans.anatomy()) < 0.1
    if pace == "replay":
        assert (len(reply.images), reply.texts) == (70, [])
    else:
        assert len(reply.images) < 62
        assert "folded" in reply.text
        stalled = [image for image in reply.images if 300 * 1.34 < image.acquisition_time_stamp < 400 * 1.34]
        assert len(stalled) <= 1  # these were over 300 ms old when the server woke


def test_raw_data_are_kept_when_reconstruction_fails_and_sigterm_closes_cleanly(tmp_path, messages):
    patient = "<subjectInformation><patientName>Secret</patientName></subjectInformation>"
    xml, sent = (
        scans.header(before=patient),
        [*messages, ismrmrd.Waveform.from_array(np.ones((2, 9), np.uint32), time_stamp=99)],
    )
    with peers.serving(tmp_path, "--save-raw", str(tmp_path / "raw"), "--timeout", "2") as server:
        assert "unknown pipeline" in exchange(server.port, greeting("nothing", xml) + packed(sent) + CLOSE).text
        assert "silent" in exchange(server.port, b"\x01").text
        link = socket.create_connection(("127.0.0.1", server.port))
        with peers.talking(link) as reply:
            link.sendall(greeting(xml=xml) + packed(sent))
            while len(reply.images) < 4 and not reply.closed:
                time.sleep(0.01)
            server.process.terminate()
        assert server.process.wait(20) == 0
    assert ("stopping" in reply.text, reply.closed) == (True, True)
    assert "Secret" not in server.log.read_text()
    paths = list((tmp_path / "raw").iterdir())
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o600] * 2
    for path in paths:
        with RawFile(path) as raw:
            assert (raw.xml.decode(), list(raw.messages())) == (xml, sent)
