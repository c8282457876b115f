"""Running the product: in this process, and as a server on a loopback port."""

import contextlib
import io
import re
import socket
import struct
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import ismrmrd
import pytest
import scans
from threadpoolctl import threadpool_limits

from kostal.gadgets.chain.joining import run_chain
from kostal.gadgets.chain.pipeline import Pipeline
from kostal.gadgets.gadget import Scan
from kostal.mrd.header import Header
from kostal.streams.session import Service, Session

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the folder ../shared of reference data is not there")
KOSTAL = [sys.executable, "-m", "kostal.cli"]
CLOSE = struct.pack("<H", 4)


def outputs(messages, pipeline="kostal_live", xml=None, **overrides):
    """Overrides are spelt Gadget__property."""
    gadgets = Pipeline.load(pipeline).set({key.replace("__", "."): value for key, value in overrides.items()}).gadgets()
    with threadpool_limits(1, "blas"):  # as every way in does; the count changes the rounding
        return list(run_chain(gadgets, Scan(Header.parse(xml or scans.header())), messages))


def images(*arguments, **keywords):
    return [message for message in outputs(*arguments, **keywords) if isinstance(message, ismrmrd.Image)]


def movie(*arguments, **keywords):
    return scans.pixels(images(*arguments, **keywords))


def inner_xml(*classnames):
    gadgets = "".join(f"<gadget><classname>{name}</classname></gadget>" for name in classnames)
    return f"<configuration>{gadgets}</configuration>"


def text_message(number, text):
    content = text if isinstance(text, bytes) else text.encode()
    return struct.pack("<HI", number, len(content)) + content


def greeting(name="kostal_live.xml", xml=None):
    """A configuration, by name or as XML, and the header."""
    configuration = text_message(2, name) if name.startswith("<") else struct.pack("<H1024s", 1, name.encode())
    return configuration + text_message(3, xml or scans.header())


def packed(messages):
    stream = io.BytesIO()
    for message in messages:
        ismrmrd.ProtocolSerializer(stream).serialize(message)
    return stream.getvalue()


@dataclass
class Reply:
    images: list = field(default_factory=list)
    arrived: list = field(default_factory=list)
    readouts: list = field(default_factory=list)
    texts: list = field(default_factory=list)  # (message id, text)
    closed: bool = False

    def read(self, stream):
        with contextlib.suppress(ConnectionError):
            while len(prefix := stream.read(2)) == 2 and not self.closed:
                (number,) = struct.unpack("<H", prefix)
                if number == 4:
                    self.closed = True
                    break
                if number == 1022:
                    self.images.append(ismrmrd.Image.deserialize_from(stream.read))
                    self.arrived.append(time.monotonic())
                elif number in (1008, 1026):
                    kind = ismrmrd.Acquisition if number == 1008 else ismrmrd.Waveform
                    self.readouts.append(kind.deserialize_from(stream.read))
                else:
                    layout = {5: "<I", 7: "<QQ", 8: "<Q", 1019: "<Q"}[number]
                    length = struct.unpack(layout, stream.read(struct.calcsize(layout)))[-1]
                    self.texts.append((number, stream.read(length).decode()))

    @property
    def text(self):
        return "\n".join(text for _, text in self.texts)


@contextlib.contextmanager
def talking(link):
    """Collect the reply while the block sends."""
    reply = Reply()
    link.settimeout(60)
    with link, link.makefile("rb") as stream:
        listener = threading.Thread(target=reply.read, args=(stream,))
        listener.start()
        try:
            yield reply
        finally:
            listener.join()


def exchange(port, content, hang_up=False):
    link = socket.create_connection(("127.0.0.1", port))
    with talking(link) as reply:
        link.sendall(content)
        if hang_up:
            link.shutdown(socket.SHUT_WR)
    return reply


def in_session(content, service=None):
    """As `exchange`, with a session in this process."""
    ours, theirs = socket.socketpair()
    with theirs:
        session = threading.Thread(target=Session(theirs, service or Service()).run)
        session.start()
        with talking(ours) as reply:
            ours.sendall(content)
            ours.shutdown(socket.SHUT_WR)
        session.join()
    return reply


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    log: Path


@contextlib.contextmanager
def serving(folder, *options, env=None):
    log = folder / "server.log"
    with (
        log.open("w") as errors,
        subprocess.Popen([*KOSTAL, "serve", "--port", "0", *options], stderr=errors, env=env) as process,
    ):
        try:
            while not (found := re.search(r"listening on \S+ port (\d+)", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            yield Server(process, int(found[1]), log)
        finally:
            process.terminate()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
