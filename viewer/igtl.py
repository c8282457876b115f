"""Images and device positions for 3D Slicer and other OpenIGTLink clients.

Messages have header version 1, which every client reads. Coordinates are RAS, where MRD's are LPS: Slicer takes them
for RAS whatever an image says of them.
"""

import contextlib
import re
import select
import socket
import struct
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import ismrmrd
import numpy as np
from fastcrc import crc64

from ..formats.geometry import Placement
from ..mrd.image_attributes import AGE_MS, QUANTITATIVE_ROLES, is_of_mapping, numbers_in, role_of, unscaled
from ..mri.arrays import Array
from ..streams.live.pace import OLD_S
from ..streams.logs import log
from ..streams.watchers import Watcher

MAX_CLIENTS = 8
SILENCE_S = 0.5  # without an image, after which the last one is not live
STUCK_S = 30  # for which a client may take nothing
SEND_BUFFER_BYTES = 128 << 10  # what waits there cannot be replaced by a newer image
POLL_S = 0.1
STATUS = "kostal_status"
_TO_RAS = np.array([-1, -1, 1])
_SCALAR_TYPES = {"<u2": 5, "<f4": 10}
_LITTLE_ENDIAN, _RAS, _ASCII = 2, 1, 3
_GREEN, _HIDDEN = (0, 255, 0, 255), (0, 255, 0, 0)


class _Shown(NamedTuple):
    image: ismrmrd.Image
    acquired: float  # since 1970
    is_replay: bool  # of a file, although at its own pace


def _message(kind: str, name: str, body: bytes, when: float) -> bytes:
    head = struct.pack(
        ">H12s20sQQQ", 1, kind.encode(), name.encode(), int(when * 2**32), len(body), crc64.ecma_182(body)
    )
    return head + body


def _name_of(image: ismrmrd.Image) -> str:
    """Such as Image_1_0 or T1_2_0: its role, series and slice, then any contrast and set."""
    role = re.sub("[^A-Za-z0-9]", "", role_of(image))[:7]
    others = (f"c{image.contrast}" if image.contrast else "") + (f"s{image.set}" if image.set else "")
    numbers = f"_{image.image_series_index}_{image.slice}{others}"
    return role[: max(0, 20 - len(numbers))] + numbers


def _pixels(image: ismrmrd.Image) -> Array:
    """(z, y, x). Maps are in their unit, and other images as they were sent."""
    if role_of(image) in QUANTITATIVE_ROLES:
        return unscaled(image).astype("<f4")
    if len(image.data) > 1 or np.iscomplexobj(image.data):
        return np.linalg.norm(image.data, axis=0).astype("<f4")
    return image.data[0].astype("<u2" if image.data.dtype == np.uint16 else "<f4", copy=False)


def _image_body(image: ismrmrd.Image) -> bytes:
    pixels, plane = _pixels(image), Placement.of(image)
    size = np.array(pixels.shape[::-1])
    normal = plane.normal * (-1 if plane.normal @ image.slice_dir < 0 else 1)
    steps = np.vstack([plane.axes * plane.spacing[:, None], normal * (image.field_of_view[2] or 1) / size[2]])
    # MRD gives the place of pixel N // 2, and OpenIGTLink that of (N - 1) / 2.
    middle = np.array(image.position) + ((size - 1) / 2 - size // 2) @ steps
    vectors = (np.vstack([steps, middle]) * _TO_RAS).ravel()
    kinds = 1, 1, _SCALAR_TYPES[pixels.dtype.str], _LITTLE_ENDIAN, _RAS
    return struct.pack(">H4B3H12f6H", *kinds, *size, *vectors, 0, 0, 0, *size) + pixels.tobytes()


def _points_body(positions_mm: Array) -> bytes:
    """Slicer ignores an empty list, so no device is one point that cannot be seen."""
    points = [(f"device {n + 1}", _GREEN, each * _TO_RAS) for n, each in enumerate(positions_mm)]
    return b"".join(
        struct.pack(">64s32s4B4f20s", name.encode(), b"kostal", *colour, *place, 0, b"")
        for name, colour, place in points or [("none", _HIDDEN, np.zeros(3))]
    )


def _state_of(shown: _Shown) -> str:
    if shown.is_replay or not numbers_in(shown.image.meta, AGE_MS):
        return "not live: maps" if is_of_mapping(shown.image) else "not live: a replay"
    if numbers_in(shown.image.meta, "KOSTAL_Misfit") == [1]:
        return "misfit: the images do not fit their data"
    return "live" if time.time() - shown.acquired <= OLD_S else "not live: the images are old"


class _Client:
    """Gets the newest image of each name, on a thread of its own."""

    def __init__(self, link: socket.socket) -> None:
        self.link, self._changed = link, threading.Condition()
        self._waiting: dict[str, _Shown] = {}
        self._ending: str | None = None
        self._status = ""
        self._last_sent = 0.0
        self._devices_at: dict[str, float] = {}  # when the lists that show any device were sent
        self.thread = threading.Thread(target=self._attend, daemon=True, name="kostal-igtl")

    def offer(self, name: str, shown: _Shown) -> None:
        with self._changed:
            self._waiting[name], self._ending = shown, None  # it keeps its place in the line, so planes take turns
            self._changed.notify()

    def end_scan(self, status: str) -> None:
        with self._changed:
            self._ending = status
            self._changed.notify()

    def _attend(self) -> None:
        with self.link as link, contextlib.suppress(OSError):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
            link.settimeout(STUCK_S)
            link.sendall(b"".join(self._with_status("not live: no image yet")))
            while not select.select([link], [], [], 0)[0] or link.recv(1 << 16):  # what it sends is ignored
                link.sendall(b"".join(self._next_messages()))

    def _next_messages(self) -> Iterator[bytes]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._ending, POLL_S)
            name = next(iter(self._waiting), "")
            shown = self._waiting.pop(name, None)
            ending, self._ending = (None, self._ending) if shown else (self._ending, None)
        now = time.monotonic()
        if shown:
            yield from self._with_image(name, shown, now)
        elif ending:
            yield from self._with_status(ending)
        elif now - self._last_sent > SILENCE_S and not self._status.startswith("not live"):
            yield from self._with_status("not live: no new image")
        for stale in [each for each, sent in self._devices_at.items() if ending or now - sent > SILENCE_S]:
            del self._devices_at[stale]
            yield _message("POINT", stale, _points_body(np.zeros((0, 3))), time.time())

    def _with_image(self, name: str, shown: _Shown, now: float) -> Iterator[bytes]:
        try:
            body = _image_body(shown.image)
        except ValueError:
            yield from self._with_status("not live: the scan's read_dir and phase_dir give no geometry")
            return
        self._last_sent = now
        yield from self._with_status(_state_of(shown))
        yield _message("IMAGE", name, body, shown.acquired)
        numbers, devices = numbers_in(shown.image.meta, "KOSTAL_DevicePositions"), "Devices" + name[name.index("_") :]
        positions_mm = np.reshape(numbers[: len(numbers) // 3 * 3], (-1, 3))
        if self._devices_at.pop(devices, None) or len(positions_mm):
            yield _message("POINT", devices, _points_body(positions_mm), shown.acquired)
        if len(positions_mm):
            self._devices_at[devices] = now

    def _with_status(self, status: str) -> Iterator[bytes]:
        if status != self._status:
            self._status = status
            yield _message("STRING", STATUS, struct.pack(">HH", _ASCII, len(status)) + status.encode(), time.time())


class IgtlServer(Watcher):
    """Listens until it is closed. Of scans that run at once, clients get the one that began last."""

    def __init__(self, host: str, port: int, is_replay: bool = False) -> None:
        try:
            self._listener = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            raise OSError(f"OpenIGTLink cannot listen on {host} port {port} ({error}); choose another") from None
        self._listener.settimeout(POLL_S)
        self.address: tuple[str, int] = self._listener.getsockname()[:2]
        self._is_replay = is_replay
        self._clients: list[_Client] = []
        self._scan, self._closed = 0, threading.Event()
        self._thread = threading.Thread(target=self._accept, daemon=True, name="kostal-igtl")
        self._thread.start()

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                link, _ = self._listener.accept()
            except (TimeoutError, ConnectionError):
                continue
            clients = [client for client in self._clients if client.thread.is_alive()]
            if len(clients) == MAX_CLIENTS:
                log.warning("refused an OpenIGTLink client: %d are connected", MAX_CLIENTS)
                link.close()
                continue
            self._clients = [*clients, client := _Client(link)]
            client.thread.start()

    def image(self, scan: int, image: ismrmrd.Image) -> None:
        if scan >= self._scan:
            self._scan = scan
            for client in self._clients:
                age_s = sum(numbers_in(image.meta, AGE_MS)[:1]) / 1000
                client.offer(_name_of(image), _Shown(image, time.time() - age_s, self._is_replay))

    def failed(self, scan: int, text: str) -> None:
        self._end(scan, "not live: the scan failed")

    def ended(self, scan: int) -> None:
        self._end(scan, "not live: the scan has ended")

    def _end(self, scan: int, status: str) -> None:
        if scan == self._scan:
            self._scan = 0
            for client in self._clients:
                client.end_scan(status)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._listener.close()
        for client in self._clients:
            with contextlib.suppress(OSError):
                client.link.shutdown(socket.SHUT_RDWR)
            client.thread.join()
