"""Playing a scan's readouts at their own pace, as the scanner sent them, into a service or a socket."""

import contextlib
import itertools
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from ..gadgets.arrays import TR_MS
from ..gadgets.chain.pipeline import Pipeline
from ..gadgets.messages import Message
from ..mrd.clock import MAX_OBSERVED
from ..mrd.files import RawFile
from ..mrd.header import Header
from ..mrd.readouts import is_imaging
from ..mrd.wire import Id, Reader, Text, encode
from .live.pace import readout_spacing_s
from .replay import noise_for
from .session import Service, Session
from .watchers import Watcher

STOP_POLL_S = 0.1  # during a pause of the scan


class Packet(NamedTuple):
    """One message, ready for the wire."""

    due_s: float  # since the first imaging readout
    stamp: int | None  # of an imaging readout
    content: bytes


@dataclass
class OnePipeline(Service):
    """Runs this pipeline, whatever the peer names."""

    chosen: Pipeline = field(kw_only=True)

    def pipeline(self, choice: str | bytes) -> Pipeline:
        return self.chosen.copy()


def has_fine_stamps(header: Header) -> bool:
    """Whether the readouts that its clock has seen can be timed by their stamps."""
    return header.clock.ticks_a_readout > 0 and not header.clock.is_coarse


def packets_of(messages: Iterable[Message], header: Header) -> Iterator[Packet]:
    """Imaging readouts are due as their stamps say, or else one every TR. Other messages follow them at once."""
    rest, clock = iter(messages), header.clock
    first = list(itertools.islice(rest, MAX_OBSERVED))
    for readout in filter(is_imaging, first):
        clock.observe(readout)
    stamped = has_fine_stamps(header)
    tr_s = readout_spacing_s(clock) or TR_MS / 1000
    due_s, last = 0.0, None
    for message in itertools.chain(first, rest):
        stamp = message.acquisition_time_stamp if is_imaging(message) else None
        if stamp is not None:
            if last is not None:
                due_s += max(0, clock.seconds_between(last, stamp)) if stamped else tr_s
            last = stamp
        yield Packet(due_s, stamp, encode(message))


def greeting(xml: bytes, configuration: str | bytes = "") -> bytes:
    """A pipeline's name or its XML, then the header."""
    if isinstance(configuration, str):
        return encode(Text(Id.CONFIG_NAME, configuration.encode())) + encode(Text(Id.HEADER, xml))
    return encode(Text(Id.CONFIG_TEXT, configuration)) + encode(Text(Id.HEADER, xml))


def play(
    link: socket.socket,
    opening: bytes,
    packets: Iterable[Packet],
    receive: Callable[[Message, float], None] = lambda _message, _time_s: None,
    stop: threading.Event | None = None,
) -> None:
    """Send each packet when it is due, and return when the peer has closed. Setting `stop` ends the scan early.

    `receive` gets each reply with its time, on the scale of `Packet.due_s`, on another thread.
    """
    stop, closed, errors = stop or threading.Event(), threading.Event(), list[Exception]()

    def listen() -> None:
        try:
            with link.makefile("rb") as stream:
                for message in Reader(stream):
                    receive(message, time.monotonic() - started)
        except ValueError:
            errors.append(ValueError("the reply is not that of an MRD server; check the port"))
        except Exception as error:  # raised on the caller's thread
            errors.append(error)
        closed.set()

    rest = iter(packets)
    first = list(itertools.islice(rest, 1))  # which takes longest to make
    listener, started = threading.Thread(target=listen, daemon=True, name="kostal-replies"), time.monotonic()
    listener.start()
    try:
        with contextlib.suppress(ConnectionError):  # the listener knows why
            link.sendall(opening)
            for packet in itertools.chain(first, rest):
                while (wait_s := started + packet.due_s - time.monotonic()) > 0 and not stop.is_set():
                    time.sleep(min(wait_s, STOP_POLL_S))
                if stop.is_set() or closed.is_set():
                    break
                link.sendall(packet.content)
            link.sendall(encode(Text(Id.CLOSE, b"")))
        listener.join()
    finally:
        with contextlib.suppress(OSError):
            link.shutdown(socket.SHUT_RDWR)
    if errors:
        raise errors[0]


@contextlib.contextmanager
def link_to(service: Service) -> Iterator[socket.socket]:
    """A connection to a session in this process."""

    def attend() -> None:
        with theirs:
            Session(theirs, service).run()

    ours, theirs = socket.socketpair()
    session = threading.Thread(target=attend, daemon=True, name="kostal-session")
    with threadpool_limits(1, "blas"):
        with ours:
            session.start()
            yield ours
        session.join()


def play_file(
    raw: RawFile,
    pipeline: Pipeline,
    watchers: Sequence[Watcher],
    stop: threading.Event | None = None,
    noise_path: Path | None = None,
) -> None:
    """Once through `pipeline`, as a live scan. Images, warnings and the scan's errors go to `watchers`."""
    service = OnePipeline(noise=noise_for(raw, noise_path), watchers=list(watchers), chosen=pipeline)
    with link_to(service) as link:
        play(link, greeting(raw.xml), packets_of(raw.messages(), raw.header), stop=stop)
