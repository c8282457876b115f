"""Sending a scan as the scanner would, and noting what comes back and when."""

import itertools
import socket
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ismrmrd
import numpy as np

from ...gadgets.messages import Message, series_of
from ...mrd.header import Header
from ...mrd.image_attributes import WARNINGS, role_of, unscaled
from ...mrd.readouts import is_imaging
from ...mrd.wire import Text
from ..paced import Packet, greeting, has_fine_stamps, packets_of, play

MAX_LOADED_BYTES = 2 << 30  # 55 s of 30 channels
SILENCE_S = 60  # of the peer, in a live scan
WHOLE_SCAN_SILENCE_S = 3600


class Reply(NamedTuple):
    """An image without its pixels. Times count from the scan's first imaging readout."""

    arrived_s: float
    acquired_s: float | None  # of its last readout, if its stamp tells
    series: object
    meta: dict[str, Any]


@dataclass
class Outcome:
    scan: str  # in words
    has_stamps: bool
    duration_s: float = 0
    replies: list[Reply] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    misfit_percent: list[float | None] = field(default_factory=list)  # of each slice's maps; None if it has none


class Rehearsal:
    """A scan that has been read and encoded, so that sending it takes next to no time from the reconstruction.

    It is cut after `most_s`, unless the pipeline needs the `whole` of it.
    """

    def __init__(self, xml: bytes, messages: Iterable[Message], most_s: float, whole: bool) -> None:
        self._xml, self._whole, self._shape = xml, whole, (0, 0)
        self.header = Header.parse(xml)
        self._rest, self._loaded, n_bytes = packets_of(self._noted(messages), self.header), list[Packet](), 0
        self._is_cut = False
        for packet in self._rest:
            self._loaded.append(packet)
            if (n_bytes := n_bytes + len(packet.content)) > MAX_LOADED_BYTES or (packet.due_s > most_s and not whole):
                self._is_cut = not whole
                break
        if not self._shape[0]:
            raise ValueError("the scan holds no imaging readouts; see `kostal info`")

    def _noted(self, messages: Iterable[Message]) -> Iterator[Message]:
        for message in messages:
            if is_imaging(message):
                self._shape = message.data.shape
            yield message

    def _description(self) -> str:
        (y, x), clock = self.header.shape, self.header.clock
        words = [f"{x} x {y}", f"{self._shape[0]} channels"]
        if has_fine_stamps(self.header):
            words.append(f"a readout every {1000 * clock.ticks_a_readout * clock.tick_s:.3g} ms")
        return ", ".join(words + ["only its beginning"] * self._is_cut)

    def run(self, link: socket.socket, configuration: str | bytes = "") -> Outcome:
        outcome, due_s = Outcome(self._description(), has_fine_stamps(self.header)), dict[int | None, float]()
        outcome.duration_s = self._loaded[-1].due_s  # also if the peer closes early
        masks: dict[object, Any] = {}

        def sent() -> Iterator[Packet]:
            for packet in itertools.chain(self._loaded, self._rest if self._whole else ()):
                due_s[packet.stamp], outcome.duration_s = packet.due_s, max(outcome.duration_s, packet.due_s)
                yield packet

        def receive(message: Message, time_s: float) -> None:
            if isinstance(message, Text):
                _note_text(outcome, " ".join(message.content.decode(errors="replace").split()))
            elif isinstance(message, ismrmrd.Image):
                acquired_s = due_s.get(message.acquisition_time_stamp) if outcome.has_stamps else None
                series = message.image_series_index, series_of(message)
                outcome.replies.append(Reply(time_s, acquired_s, series, dict(message.meta)))
                outcome.warnings += map(str, np.ravel(message.meta.get(WARNINGS, [])))
                if role_of(message) == "MASK":
                    masks[message.slice] = unscaled(message) > 0
                elif role_of(message) == "MISFIT" and (mask := masks.pop(message.slice, None)) is not None:
                    outcome.misfit_percent.append(float(np.median(unscaled(message)[mask])) if mask.any() else None)

        link.settimeout(WHOLE_SCAN_SILENCE_S if self._whole else SILENCE_S)
        try:
            play(link, greeting(self._xml, configuration), sent(), receive)
        except TimeoutError:
            outcome.errors.append(f"the server was silent for {link.gettimeout():g} s; see its log")
        except (EOFError, ConnectionError):
            outcome.errors = outcome.errors or ["the server hung up in the middle of the scan; see its log"]
        return outcome


def _note_text(outcome: Outcome, text: str) -> None:
    """Gadgetron puts the place of an error ahead of the word."""
    is_error = "ERROR" in text and not text.startswith("WARNING")
    for prefix in "WARNING: ", "ERROR: ", "kostal: ":
        text = text.removeprefix(prefix)
    (outcome.errors if is_error else outcome.warnings).append(text)
