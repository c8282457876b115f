"""OpenIGTLink, as pyigtl reads it."""

import contextlib
import socket
import struct
import time

import ismrmrd
import numpy as np
import pytest
from pyigtl.messages import CRC64, MessageBase
from scipy.spatial.transform import Rotation

from kostal.mrd.image_attributes import device_meta
from kostal.viewer import igtl

AXES = Rotation.from_rotvec([0.4, -0.9, 0.3]).as_matrix()
POSITION = np.array([12.0, -30, 45])


def picture(pixels, slice_=0, handedness=1, **meta):
    image = ismrmrd.Image.from_array(pixels, transpose=False, slice=slice_, image_series_index=1)
    image.read_dir[:], image.phase_dir[:], image.slice_dir[:] = (AXES * [[1], [1], [handedness]]).tolist()
    image.position[:], image.field_of_view[:] = POSITION.tolist(), (2 * pixels.shape[-1], 3 * pixels.shape[-2], 8)
    image.meta.update(meta)
    return image


class Client:
    def __init__(self, stream):
        self.stream, self.statuses = stream, []

    def next(self):
        head = self.stream.read(MessageBase.IGTL_HEADER_SIZE)
        fields = MessageBase.parse_header(head)
        body, message = self.stream.read(fields["body_size"]), MessageBase.create_message(fields["message_type"])
        assert CRC64(body) == struct.unpack(">Q", head[-8:])[0]  # Slicer checks it, and pyigtl does not
        message.unpack(fields, body)
        self.statuses += [message.string] if message.message_type == "STRING" else []
        return message

    def until(self, kind):
        while (message := self.next()).message_type != kind:
            pass
        return message


@pytest.fixture
def server():
    with contextlib.closing(igtl.IgtlServer("127.0.0.1", 0)) as server:
        yield server


@contextlib.contextmanager
def connected(server):
    with socket.create_connection(server.address, timeout=60) as link, link.makefile("rb") as stream:
        client = Client(stream)
        client.until("STRING")
        yield client


@pytest.mark.parametrize(("shape", "handedness", "kind"), [((20, 32), 1, np.float32), ((21, 17), -1, np.uint16)])
def test_pixels_and_devices_lie_where_mrd_says_in_ras(server, shape, handedness, kind):
    pixels, (x, y) = np.random.default_rng(0).integers(0, 4096, shape).astype(kind), (5, -7)
    image = picture(pixels, 2, handedness, KOSTAL_AgeMs=90_000)
    image.meta.update(device_meta(image.getHead(), shape, [(x, y), (0, 0)]))
    with connected(server) as client:
        before = time.time()
        server.image(1, image)
        volume, points = client.until("IMAGE"), client.until("POINT")
    np.testing.assert_array_equal(volume.image[0], pixels, strict=True)
    assert (volume.device_name, volume.world_coordinate_system) == ("Image_1_2", "ras")
    left, posterior, superior = POSITION + 2 * x * AXES[0] + 3 * y * AXES[1]
    place = volume.ijk_to_world_matrix @ [shape[1] // 2 + x, shape[0] // 2 + y, 0, 1]
    np.testing.assert_allclose([place[:3], points.positions[0]], [[-left, -posterior, superior]] * 2, atol=0.01)
    np.testing.assert_allclose(volume.ijk_to_world_matrix[:3, 2], 8 * handedness * AXES[2] * [-1, -1, 1], atol=1e-4)
    assert (points.device_name, len(points.positions)) == ("Devices_1_2", 2)
    assert before - 0.01 < volume.timestamp + 90 < time.time()
    assert client.statuses[-1] == "not live: the images are old"


def test_a_map_is_in_milliseconds(server):
    with connected(server) as client:
        server.image(1, picture(np.full((4, 4), 450, np.uint16), GADGETRON_DataRole="T2", GADGETRON_ScaleRatio=10))
        volume = client.until("IMAGE")
    assert (volume.device_name, volume.image.max()) == ("T2_1_0", 45)


@pytest.mark.parametrize(
    ("then", "status"),
    [
        (lambda server: None, "not live: no new image"),
        (lambda server: server.ended(1), "not live: the scan has ended"),
        (lambda server: (server.failed(1, "why"), server.ended(1)), "not live: the scan failed"),
        (lambda server: server.image(1, picture(np.ones((4, 4), np.float32), KOSTAL_AgeMs=0)), "live"),
    ],
    ids=["silence", "end", "error", "lost"],
)
def test_no_device_and_no_word_live_outlasts_its_image(server, monkeypatch, then, status):
    monkeypatch.setattr(igtl, "OLD_S", 60)
    monkeypatch.setattr(igtl, "SILENCE_S", 0.05 if "no new" in status else 60)
    with connected(server) as client:
        server.image(1, picture(np.ones((4, 4), np.float32), KOSTAL_AgeMs=0, KOSTAL_DevicePositions=[1, 2, 3]))
        assert client.until("POINT").rgba_colors[0][3] == 255
        assert client.statuses[-1] == "live"
        then(server)
        assert [colour[3] for colour in client.until("POINT").rgba_colors] == [0]
    assert client.statuses[-1] == status


def test_a_client_that_reads_nothing_holds_up_nobody_and_then_gets_the_newest_of_each_plane(server):
    with connected(server) as slow, connected(server) as quick:
        for number in range(60):
            server.image(1, picture(np.full((256, 256), number, np.float32), number % 2))
            assert quick.until("IMAGE").image[0, 0, 0] == number
        seen = []
        while not {58, 59} <= set(seen):
            seen.append(slow.until("IMAGE").image[0, 0, 0])
    assert len(seen) < 8


def test_two_scans_are_not_mixed_and_an_image_without_geometry_is_not_placed(server):
    with connected(server) as client:
        server.image(2, ismrmrd.Image.from_array(np.ones((4, 4), np.float32), transpose=False))
        assert "no geometry" in client.next().string
        for scan in 1, 2:
            server.image(scan, picture(np.full((4, 4), scan, np.float32), scan))
        assert client.until("IMAGE").image.max() == 2


def test_a_file_played_at_its_own_pace_is_not_called_live():
    with contextlib.closing(igtl.IgtlServer("127.0.0.1", 0, is_replay=True)) as server, connected(server) as client:
        server.image(1, picture(np.ones((4, 4), np.float32), KOSTAL_AgeMs=0))
        assert client.next().string == "not live: a replay"


def test_a_port_in_use_is_named(server):
    with pytest.raises(OSError, match=f"cannot listen on 127.0.0.1 port {server.address[1]}"):
        igtl.IgtlServer(*server.address)
