"""One budget of memory for a scan, and one for all the scans of a server."""

import math
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from ..gadgets.chain.footprint import MESSAGE_BYTES, Footprint
from ..gadgets.gadget import Gadget
from ..gadgets.messages import Message
from ..mrd.header import Header
from ..mrd.wire import Text
from ..mri.compute.memory import available_bytes

GB = 1 << 30
VARIABLE = "KOSTAL_MEMORY_GB"
SCAN_GB = 16  # holds a 3-D mapping scan with 7 GB of readouts; 128 live slices of 256 x 256 take about half
N_FULL_SCANS = 2  # that a server has room for
USABLE_SHARE = 0.8  # of what the process may take; the rest is for outputs, threads and the allocator's slack
LOOK_AHEAD_BYTES = 64 << 20
_REMEDY = "use a smaller matrix, or fewer slices, contrasts or coils"


class Budget:
    def __init__(self) -> None:
        try:
            self._asked = float(os.environ.get(VARIABLE) or SCAN_GB) * GB
        except ValueError:
            self._asked = math.nan
        if not self._asked > 0:
            raise ValueError(f"{VARIABLE} must be a positive number, such as {SCAN_GB}")
        self._taken, self._lock = 0, threading.Lock()

    @cached_property
    def for_all(self) -> float:
        """Found when it is first needed, after the models have been loaded."""
        return min(N_FULL_SCANS * self._asked, USABLE_SHARE * available_bytes())

    @property
    def for_one(self) -> float:
        return min(self._asked, self.for_all)

    def take(self, n_bytes: int, n_held: int) -> None:
        """For a scan that has `n_held` bytes already."""
        with self._lock:
            if n_held + n_bytes > self.for_one:
                more = f"raise {VARIABLE}" if self.for_one == self._asked else "give the process more memory"
                raise ValueError(
                    f"the scan needs more memory than its budget of {self.for_one / GB:.3g} GB; {_REMEDY}, or {more}"
                )
            if self._taken + n_bytes > self.for_all:
                raise ValueError(
                    f"the scans that are running need more memory than the server's budget of {self.for_all / GB:.3g} "
                    "GB; send this one again when another has ended"
                )
            self._taken += n_bytes

    def give_back(self, n_bytes: int) -> None:
        with self._lock:
            self._taken -= n_bytes


class Admission:
    """One scan's share of a budget. Use it in a `with` statement.

    Messages are costed as they are read, which may be on another thread and far ahead of the chain. So a small scan
    that asks for much is refused before the work on its first slices.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget, self._lock, self._n_held = budget, threading.Lock(), 0
        self._footprint: Footprint | None = None
        self._uncosted: list[Message] = []  # read before the pipeline was known
        self._refusal: Exception | None = None
        self._ended = False

    def __enter__(self) -> "Admission":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with self._lock:
            self._ended, self._uncosted = True, []
            self._budget.give_back(self._n_held)
        if isinstance(error, MemoryError):
            raise ValueError(f"the process ran out of memory; {_REMEDY}, or give it more") from None

    def costed(self, messages: Iterable[Message]) -> Iterator[Message]:
        """On the way from the source. All pass, so that a refused scan's raw data are still saved."""
        for message in messages:
            if not isinstance(message, Text):
                self._cost([message])
            yield message

    def admitted(
        self, messages: Iterable[Message], gadgets: Sequence[Gadget], header: Header, n_queued_bytes: int = 0
    ) -> Iterator[Message]:
        """On the way into the chain."""
        self._budget.take(n_queued_bytes, 0)
        self._n_held, self._footprint = n_queued_bytes, Footprint(gadgets, header)
        self._cost([])
        for message in messages:
            if self._refusal:
                raise self._refusal
            yield message

    def _cost(self, messages: list[Message]) -> None:
        with self._lock:
            if self._ended or self._refusal:
                return
            self._uncosted += messages
            if self._footprint is None:
                return
            try:
                if n_bytes := sum(map(self._footprint.growth, self._uncosted)):
                    self._budget.take(n_bytes, self._n_held)
                    self._n_held += n_bytes
            except ValueError as error:
                self._refusal = error
            self._uncosted.clear()


def within_budget(messages: Iterable[Message], gadgets: Sequence[Gadget], header: Header) -> Iterator[Message]:
    """For a scan that has a budget to itself."""
    with Admission(Budget()) as admission:
        yield from admission.admitted(admission.costed(messages), gadgets, header)


def read_early(messages: Iterator[Message]) -> Iterator[Message]:
    """A file's first messages are read ahead of the chain, as a socket's are."""
    early, n_bytes = [], 0
    for message in messages:
        early.append(message)
        if (n_bytes := n_bytes + message.data.nbytes + MESSAGE_BYTES) > LOOK_AHEAD_BYTES:
            break
    early.reverse()
    while early:
        yield early.pop()
    yield from messages
