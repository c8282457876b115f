"""One connection, from the Gadgetron client, the Gadgetron server or a scanner."""

import contextlib
import itertools
import socket
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import ismrmrd

from ..gadgets.chain.joining import run_chain
from ..gadgets.chain.pipeline import DEFAULT, Pipeline
from ..gadgets.chain.provenance import provenance_of
from ..gadgets.gadget import Scan
from ..gadgets.messages import Message, Notice
from ..mrd.header import Header
from ..mrd.image_attributes import WARNINGS, Provenance, record_provenance
from ..mrd.noise_store import Noise, NoiseStore
from ..mrd.readouts import is_imaging
from ..mrd.wire import Id, Reader, Text, encode
from . import queries
from .budget import Admission, Budget
from .live.currency import Currency
from .logs import log, printable
from .raw_archive import RawArchive
from .read_ahead import MAX_BYTES, ReadAhead
from .scan_settings import ScanSettings
from .scanner_parameters import parse_parameters
from .watchers import ScanWatchers, Watcher

GREETING_TIMEOUT_S = 60
DRAIN_S = 5
MAX_CARRIED_WARNINGS = 8  # in one image
# Names that peers send by default, and the pipelines that they get.
ALIASES = {"": None, "default": None, "openrecon": None, "default_measurement_dependencies": "noise"}


@dataclass
class Service:
    """What all connections of one server have in common."""

    default_pipeline: str = DEFAULT
    overrides: dict[str, str] = field(default_factory=dict)
    save_raw: Path | None = None
    timeout_s: float = 3600
    noise: NoiseStore = field(default_factory=NoiseStore)
    stopping: threading.Event = field(default_factory=threading.Event)
    budget: Budget = field(default_factory=Budget)
    watchers: list[Watcher] = field(default_factory=list)

    def pipeline(self, choice: str | bytes) -> Pipeline:
        """The one that a peer names or spells out, with those of the overrides that concern its gadgets."""
        name = ALIASES.get(choice.removesuffix(".xml"), choice) if isinstance(choice, str) else choice
        pipeline = Pipeline.load(self.default_pipeline) if name is None else Pipeline.from_peer(name)
        return pipeline.set_where_present(self.overrides)


class Session:
    def __init__(self, link: socket.socket, service: Service) -> None:
        self._link, self._service = link, service
        self._behind_gadgetron = False
        self._read_ahead: ReadAhead | None = None
        self._problems: list[str] = []  # met on the reader's thread, or before the scan began
        self._untold: deque[str] = deque(maxlen=MAX_CARRIED_WARNINGS)  # to a peer that takes no text
        self._watchers = ScanWatchers(service.watchers)

    def run(self, already_read: Sequence[Text] = ()) -> None:
        """Serve the peer until it closes. Any error goes to it as text, and no further."""
        link = self._link
        with link.makefile("rb") as stream:
            try:
                if link.family != socket.AF_UNIX:
                    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                link.settimeout(min(GREETING_TIMEOUT_S, self._service.timeout_s))
                if already_read or stream.peek(1):  # else only a probe of the port
                    self._converse(itertools.chain(already_read, Reader(stream)))
                failed = False
            except Exception as error:
                failed = True
                self._report(error)
            self._watchers.ended()
            with contextlib.suppress(OSError):
                self._send(Text(Id.CLOSE, b""))  # at once: Gadgetron shows a node's error only when it closes
            # A client that is still sending aborts, without showing the error, if nobody reads.
            if self._read_ahead:
                self._read_ahead.drain()
            with contextlib.suppress(OSError):
                link.settimeout(DRAIN_S)
                if failed:
                    link.shutdown(socket.SHUT_WR)
                    deadline = time.monotonic() + DRAIN_S
                    while time.monotonic() < deadline and link.recv(1 << 16):
                        pass

    def _converse(self, messages: Iterator[Message]) -> None:
        configuration = None
        for message in messages:
            kind = message.id if isinstance(message, Text) else None
            if kind == Id.QUERY:
                self._send(queries.answer(message))
            elif kind in (Id.CONFIG_NAME, Id.CONFIG_TEXT):
                configuration = message
                self._behind_gadgetron = _is_inner(message)
                if queries.is_noise_query(message):
                    self._send(queries.noise_summary(message, self._service.noise))
            elif kind == Id.HEADER:
                self._link.settimeout(self._service.timeout_s)
                with Admission(self._service.budget) as admission:
                    return self._scan(configuration or Text(Id.CONFIG_NAME, b""), message.content, messages, admission)
            elif kind is None:
                raise ValueError("data arrived before the MRD header")

    def _scan(self, configuration: Text, xml: bytes, source: Iterator[Message], admission: Admission) -> None:
        settings, folder = ScanSettings(self._service.overrides), self._service.save_raw
        if archive := folder and RawArchive(xml, folder, self._problems.append):
            # On the reader's thread, so that raw data are kept whatever becomes of the chain.
            source = archive.passing(source, partial(self._separate_noise, xml))
        self._read_ahead = queue = ReadAhead(admission.costed(self._acknowledged(source)), "replay")
        try:
            scan, messages = Scan(Header.parse(xml), self._service.noise, queue.backlog), iter(queue)
            # A scanner's parameters follow the header, and may choose another pipeline.
            first = [] if self._behind_gadgetron else list(itertools.islice(messages, 1))
            settings.pipeline = pipeline = self._choose(configuration, first, settings)
        finally:
            if archive:
                archive.keep(settings)
        self._watchers.began(pipeline.name)
        gadgets, provenance = pipeline.gadgets(), provenance_of(pipeline)
        queue.mode = "replay" if pipeline.needs_whole_scan else pipeline.settings().pace
        queue.stated_clock = scan.header.clock
        data = admission.admitted(self._data(itertools.chain(first, messages)), gadgets, scan.header, MAX_BYTES)
        self._deliver(run_chain(gadgets, scan, data), queue, provenance, len(gadgets))

    def _deliver(self, outputs: Iterable[Message], queue: ReadAhead, provenance: Provenance, n_gadgets: int) -> None:
        n_images, n_readouts, started = 0, 0, time.monotonic()
        currency = Currency(queue, self._notify)
        for message in outputs:
            if isinstance(message, Notice):
                self._notify(message.text)
            elif isinstance(message, ismrmrd.Image):
                if currency.admits(message):
                    n_images += 1
                    record_provenance(message, provenance)
                    if self._untold:
                        message.meta[WARNINGS] = list(self._untold)
                        self._untold.clear()
                    self._problems += self._watchers.image(message)
                    with currency.sending():
                        self._send(message)
            elif self._behind_gadgetron:
                currency.warn()
                self._send(message)
            else:  # anything but images and text would abort a client
                n_readouts += is_imaging(message)
        currency.warn(last=True)
        if n_readouts and n_gadgets > 1:
            self._notify("this pipeline gives readouts, not images; it belongs ahead of another Gadgetron node")
        self._pass_on_problems()
        log.info("scan finished: %d images in %.1f s", n_images, time.monotonic() - started)

    def _choose(self, configuration: Text, first: list[Message], settings: ScanSettings) -> Pipeline:
        """The pipeline that the configuration asks for, as any JSON in it or in the `first` message amends it."""
        texts = [
            m.content for m in (configuration, *first) if isinstance(m, Text) and m.content.lstrip().startswith(b"{")
        ]
        parameters = {key: value for text in texts for key, value in parse_parameters(text).items()}
        settings.parameters = parameters if texts else None
        choice: str | bytes = configuration.content
        if configuration.id == Id.CONFIG_NAME or configuration.content in texts:
            choice = "" if configuration.content in texts else configuration.content.decode(errors="replace")[:100]
        pipeline = self._service.pipeline(parameters.get("customconfig") or parameters.get("config") or choice)
        if unused := settings.apply(pipeline):
            self._problems.append(f"parameters {', '.join(unused[:14])} match no property, and are ignored")
        return pipeline

    def _data(self, messages: Iterable[Message]) -> Iterator[Message]:
        for message in messages:
            if self._service.stopping.is_set():
                raise EOFError
            self._pass_on_problems()
            if not isinstance(message, Text):
                yield message
            elif message.id == Id.QUERY:
                self._send(queries.answer(message))

    def _separate_noise(self, xml: bytes) -> Noise | None:
        with contextlib.suppress(ValueError):  # a faulty header is reported by the chain's thread
            return self._service.noise.find(Header.parse(xml).noise_dependency)
        return None

    def _acknowledged(self, messages: Iterator[Message]) -> Iterator[Message]:
        quick = self._behind_gadgetron and hasattr(socket, "TCP_QUICKACK") and self._link.family != socket.AF_UNIX
        for message in messages:
            if quick:  # Gadgetron's sockets hold data back until the last are acknowledged
                self._link.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            yield message

    def _send(self, message: Message) -> None:
        self._link.sendall(encode(message))

    def _pass_on_problems(self) -> None:
        while self._problems:
            self._notify(self._problems.pop(0))

    def _notify(self, text: str) -> None:
        log.warning(text)
        self._watchers.notice(text)
        if self._behind_gadgetron:  # any text from a node ends the server's chain
            self._untold.append(printable(text))
        else:
            self._send(Text(Id.TEXT, f"WARNING: kostal: {text}\0".encode()))

    def _report(self, error: Exception) -> None:
        if self._service.stopping.is_set():
            text = "the server is stopping"
        elif isinstance(error, TimeoutError):
            text = f"the peer was silent for {self._link.gettimeout():g} s"
        else:
            text = " ".join(str(error).split())
        expected = isinstance(error, ValueError | OSError | EOFError)
        if not expected:
            text = f"internal error: {type(error).__name__}: {text}"
        log.error(text, exc_info=not expected)
        self._watchers.failed(text)
        with contextlib.suppress(OSError):
            self._link.settimeout(DRAIN_S)
            self._send(
                Text(Id.ERROR, f"kostal: {text}".encode())
                if self._behind_gadgetron
                else Text(Id.TEXT, f"ERROR: kostal: {text}\0".encode())
            )
            self._link.settimeout(self._service.timeout_s)


def _is_inner(configuration: Text) -> bool:
    """The server hands a node only the <configuration> inside it, which has no <stream>."""
    content = configuration.content
    return configuration.id == Id.CONFIG_TEXT and b"<configuration" in content and b"<stream" not in content
