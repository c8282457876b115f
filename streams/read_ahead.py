"""A bounded queue between the socket and the chain, which knows whether the scan is live and the chain behind."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator

from ..gadgets.gadget import Backlog
from ..gadgets.messages import Message
from ..mrd.clock import Clock
from ..mrd.readouts import is_imaging

MAX_BYTES = 128 << 20
BEHIND_S = 0.2
CAUGHT_UP_S = 0.04
STRAINED_S = 0.5
AHEAD_S = 0.1
CLOCK_ERROR = 1e-3  # between the scanner's clock and ours
ON_PACE_S = 0.3
ON_PACE_AFTER_BURST_S = 3.0


class Pace:
    """Live means that readouts have been arriving as their time stamps say. Until then no frame is given up.

    A stream that gets ahead of its stamps is a replay. The one exception is a node that started late, and was sent
    the backlog of a live scan in a burst: that stream then keeps pace for seconds without ever having filled the queue.
    """

    def __init__(self) -> None:
        self.live = False
        self.clock = Clock()  # not the chain's, which sees the same readouts later and on another thread
        self.scan_time = 0.0
        self._stamp: int | None = None
        self._anchor = 0.0, 0.0
        self._was_ahead = self._was_full = False

    def note(self, stamp: int, arrival: float, queue_was_full: bool) -> None:
        if self._stamp is None:
            self._anchor = 0.0, arrival
        else:
            self.scan_time += self.clock.seconds_between(self._stamp, stamp)
        self._stamp = stamp
        self._was_full |= queue_was_full and not self.live
        elapsed = self.scan_time - self._anchor[0]
        lead = elapsed - (arrival - self._anchor[1])
        if lead > AHEAD_S + CLOCK_ERROR * elapsed:
            self.live, self._was_ahead, self._anchor = False, True, (self.scan_time, arrival)
        elif not self.live and lead < -AHEAD_S:
            self._anchor = self.scan_time, arrival
        elif elapsed >= (ON_PACE_AFTER_BURST_S if self._was_ahead else ON_PACE_S) and not self._was_full:
            self.live = True


class ReadAhead:
    """Reads `source` on a thread of its own, to its end even if the chain has stopped listening."""

    def __init__(self, source: Iterable[Message], mode: str = "auto") -> None:
        self.mode = mode
        self.backlog = Backlog()  # as it stood when the last message was handed out
        self.stated_clock: Clock | None = None  # the header's, once that has been read
        self._pace = Pace()
        self._queue: deque[tuple[Message, int, float, float]] = deque()
        self._bytes, self._ended, self._abandoned = 0, False, False
        self._current = 0.0, 0.0  # the arrival and scan time of the message last handed out
        self._error: Exception | None = None
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._read, args=(source,), daemon=True, name="kostal-reader")
        self._thread.start()

    def _read(self, source: Iterable[Message]) -> None:
        try:
            for message in source:
                arrival = time.monotonic()
                size = (
                    1024
                    + sum(getattr(getattr(message, name, None), "nbytes", 0) for name in ("data", "traj"))
                    + len(getattr(message, "content", ""))
                )
                with self._changed:
                    if is_imaging(message):
                        self._note(message, arrival)
                    self._changed.wait_for(lambda: self._bytes <= MAX_BYTES or self._abandoned)
                    if not self._abandoned:
                        self._queue.append((message, size, arrival, self._pace.scan_time))
                        self._bytes += size
                        self._changed.notify_all()
        except Exception as error:  # handed to the chain's thread, after the messages before it
            self._error = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _note(self, readout: Message, arrival: float) -> None:
        clock = self._pace.clock
        if stated := self.stated_clock:
            clock.spacings_s, clock.usual_tick_s = stated.spacings_s, stated.usual_tick_s
        clock.observe(readout)
        self._pace.note(readout.acquisition_time_stamp, arrival, self._bytes > MAX_BYTES)

    def __iter__(self) -> Iterator[Message]:
        strained_until = 0.0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._ended)
                if not self._queue:
                    break
                message, size, arrival, scan_time = self._queue.popleft()
                self._bytes, self._current = self._bytes - size, (arrival, scan_time)
                self._changed.notify_all()
                # A chain that cannot keep pace stays close to the present, rather than drifting back each time.
                if behind := self.is_late(CAUGHT_UP_S if time.monotonic() < strained_until else BEHIND_S):
                    strained_until = time.monotonic() + STRAINED_S
            self.backlog.behind, self.backlog.n_waiting = behind, len(self._queue)
            yield message
        if self._error:
            raise self._error

    def is_late(self, limit_s: float = BEHIND_S) -> bool:
        """Whether the scan is live, the message last handed out is older than the limit, and newer ones wait."""
        live = self.mode == "live" or (self.mode == "auto" and self._pace.live)
        # After a stall of the whole process, old readouts arrive late; their stamps still tell their age.
        stamped_age = 0 if self._pace.clock.is_coarse else self._pace.scan_time - self._current[1]
        age = max(time.monotonic() - self._current[0], stamped_age)
        return live and bool(self._queue) and age > limit_s

    def drain(self) -> None:
        """Discard what is left, and wait until the peer has finished sending."""
        with self._changed:
            self._abandoned = True
            self._queue.clear()
            self._changed.notify_all()
        self._thread.join()
