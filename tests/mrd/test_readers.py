"""Any bytes give images or a clear error, never a hang."""

import contextlib
import io
import socket
import struct
import threading
from xml.etree import ElementTree

import ismrmrd
import numpy as np
import peers
import pytest
import scans
from hypothesis import given, settings
from hypothesis import strategies as st

from kostal.gadgets.chain.pipeline import PIPELINES, Pipeline
from kostal.mrd.files import read_images
from kostal.mrd.header import Header
from kostal.mrd.wire import Reader
from kostal.streams.live.pace import Pace
from kostal.streams.session import Service, Session

XML = PIPELINES.find("kostal_live").read_bytes()
edits = st.lists(
    st.tuples(st.floats(0, 1, exclude_max=True), st.binary(min_size=1, max_size=4)), min_size=1, max_size=4
)


def edited(content, changes):
    content = bytearray(content)
    for place, patch in changes:
        start = int(place * len(content))
        content[start : start + len(patch)] = patch[: len(content) - start]
    return bytes(content)


def assert_images_or_a_clear_error(content):
    ours, theirs = socket.socketpair()
    session = threading.Thread(target=Session(theirs, Service()).run, daemon=True)
    session.start()
    with theirs:
        with peers.talking(ours) as reply:
            ours.sendall(content)
            ours.shutdown(socket.SHUT_WR)
        session.join(30)
    assert not session.is_alive()
    assert reply.closed
    assert "internal error" not in reply.text
    assert all(np.isfinite(image.data).all() for image in reply.images)


@given(
    st.sampled_from([b"", peers.greeting()]),
    st.sampled_from([1, 2, 3, 5, 6, 1008, 1022, 1026]),
    st.binary(max_size=600),
)
def test_any_message(start, number, content):
    assert_images_or_a_clear_error(start + struct.pack("<H", number) + content)


@settings(max_examples=150)
@given(
    st.sampled_from(["kostal_live", "kostal"]),
    st.booleans(),
    st.integers(0, 19),
    st.sampled_from([342, 1366, None]),
    edits,
)
def test_a_damaged_readout(pipeline, stored, number, within, changes):
    packets = [peers.packed([readout]) for readout in scans.radial(20).readouts(stored)]
    packets[number] = edited(packets[number][:within], changes) + (packets[number][within:] if within else b"")
    assert_images_or_a_clear_error(peers.greeting(pipeline) + b"".join(packets) + peers.CLOSE)


@settings(max_examples=100)
@given(
    st.integers(0, 11),
    st.sampled_from(["", "0", "-5", "1", "17", "1e-30", "1e30", "nan", "x", "63.5", "200"]),
    st.booleans(),
)
def test_any_number_in_the_header(index, value, stored):
    header = Header.parse(scans.header())
    [element for element in header.root.iter() if element.tag in ("x", "y", "z")][index].text = value
    xml = ElementTree.tostring(header.root)
    assert_images_or_a_clear_error(
        peers.greeting(xml=xml) + peers.packed(scans.radial(20).readouts(stored)) + peers.CLOSE
    )


@settings(max_examples=200)
@given(edits)
def test_a_damaged_pipeline(changes):
    with contextlib.suppress(ValueError):
        assert Pipeline.from_peer(edited(XML, changes)).gadgets()


def test_entities_cannot_blow_up_or_read_files():
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    for declarations in f'<!ENTITY e0 "ha">{laughs}', '<!ENTITY e10 SYSTEM "setup.cfg">':
        with pytest.raises(ValueError, match="not valid XML"):
            Header.parse(f"<!DOCTYPE ismrmrdHeader [{declarations}]><ismrmrdHeader>&e10;</ismrmrdHeader>")


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + XML,
        XML.replace(b"\n", b"\r\n"),
        XML.decode().replace("UTF-8", "UTF-16").encode("utf-16"),
        b"\n" + XML,
        XML.replace(
            b'<property name="method" value="svd"/>', b"<property><name> method </name><value> SVD </value></property>"
        ),
        XML.replace(b"<configuration>\n  <v", b'<configuration xmlns="http://gadgetron.sf.net/gadgetron">\n  <v'),
    ],
    ids=["mark", "crlf", "utf-16", "blank line", "elements", "namespace"],
)
def test_a_pipeline_as_people_save_it(content):
    assert Pipeline.parse(content).gadgets() == Pipeline.parse(XML).gadgets()


def test_a_pipeline_of_a_later_format_is_refused():
    with pytest.raises(ValueError, match=r"Chain\.format"):
        Pipeline.parse(XML.replace(b'"format" value="1"', b'"format" value="2"')).gadgets()


def test_a_header_with_unknown_elements_and_a_trailing_nul():
    assert Header.parse(scans.header(after="<vendor><thing/></vendor>").encode() + b"\0").shape == (64, 64)


@peers.needs_shared
def test_the_ismrmrd_projects_example_headers():
    shapes = {path.stem: Header.parse(path.read_bytes()).shape for path in (peers.SHARED / "data/mrd").glob("*.xml")}
    assert (len(shapes), shapes["minimal"]) == (4, (500, 500))


@given(st.integers(2, 32), st.integers(0, 100))
def test_compressed_readouts(bits, seed):
    values = np.random.default_rng(seed).integers(-(2 ** (bits - 1)), 2 ** (bits - 1), 30)
    number = sum((int(value) % 2**bits) << (bits * place) for place, value in enumerate(values))
    payload = struct.pack("<QfB", 30, 4, bits) + number.to_bytes(-(-30 * bits // 8), "little")
    head = ismrmrd.AcquisitionHeader(number_of_samples=5, active_channels=3, flags=1 << (ismrmrd.ACQ_COMPRESSION2 - 1))
    (readout,) = Reader(
        io.BytesIO(struct.pack("<H", 1008) + bytes(head) + struct.pack("<I", len(payload)) + payload + peers.CLOSE)
    )
    np.testing.assert_array_equal(readout.data.ravel().view(np.float32), (values / 4).astype(np.float32))


@pytest.mark.parametrize(
    ("arrival", "tick", "live"),
    [
        (lambda t: t, 1, True),
        (lambda t: t / 5, 1, False),
        (lambda t: t * 2, 1, False),
        (lambda t: t, 0, False),
        (lambda t: min(t, 2 + t / 100), 1, False),
        (lambda t: max(t, 2), 1, True),
        (lambda t: 4 if 1 < t < 4 else t, 1, True),
    ],
    ids=["paced", "fast", "slow", "no stamps", "paced then fast", "node started late", "stalled"],
)
def test_live_scans_are_told_from_replays(arrival, tick, live):
    pace = Pace()
    for number in range(3200):
        pace.note((34_559_000 + number * tick) % 34_560_000, arrival(number * 0.0025), False)
    assert pace.live == live


def test_images_that_the_ismrmrd_package_assigns_to_a_file(tmp_path):
    """It stores their headers as a column."""
    with ismrmrd.File(tmp_path / "images.h5", "w") as file:
        file["dataset"]["image_0"].images = [ismrmrd.Image.from_array(np.ones((4, 4)), slice=n) for n in range(3)]
    assert [image.slice for image in read_images(tmp_path / "images.h5")] == [0, 1, 2]
