"""One budget of memory for a scan, and one for all the scans of a server."""

import contextlib
import math
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from ..gadgets.chain.footprint import MESSAGE_BYTES, Footprint
from ..gadgets.gadget import Gadget
from ..gadgets.messages import Message
from ..mrd.header import Header
from ..mri.compute.memory import available_bytes

GB = 1 << 30
VARIABLE = "KOSTAL_MEMORY_GB"
SCAN_GB = 8  # holds 128 live slices of 256 x 256 from 30 channels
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

    @contextlib.contextmanager
    def admitting(
        self, messages: Iterable[Message], gadgets: Sequence[Gadget], header: Header, n_queued_bytes: int = 0
    ) -> Iterator[Iterator[Message]]:
        """`messages`, each refused before the gadgets see it if the scan would then outgrow a budget."""
        footprint, own = Footprint(gadgets, header), 0

        def admitted() -> Iterator[Message]:
            nonlocal own
            for message in messages:
                if n_bytes := footprint.growth(message):
                    n_bytes += 0 if own else n_queued_bytes
                    self._take(n_bytes, own)
                    own += n_bytes
                yield message

        try:
            yield admitted()
        except MemoryError:
            raise ValueError(f"the process ran out of memory; {_REMEDY}, or give it more") from None
        finally:
            with self._lock:
                self._taken -= own

    def _take(self, n_bytes: int, own: int) -> None:
        with self._lock:
            if own + n_bytes > self.for_one:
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


def read_early(messages: Iterator[Message]) -> Iterator[Message]:
    """A file's first messages are read at once, so that a small file that asks for much is refused before any work."""
    early, n_bytes = [], 0
    for message in messages:
        early.append(message)
        if (n_bytes := n_bytes + message.data.nbytes + MESSAGE_BYTES) > LOOK_AHEAD_BYTES:
            break
    early.reverse()
    while early:
        yield early.pop()
    yield from messages
