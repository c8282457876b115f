"""A bounded queue between the socket and the chain, which knows whether the scan is live and the chain behind."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..gadgets.gadget import Backlog
from ..gadgets.messages import Message
from ..mrd.clock import Clock
from ..mrd.readouts import is_imaging
from .live.pace import JITTER_S, OLD_S, STEADY_S, Pace

MAX_BYTES = 128 << 20
CAUGHT_UP_S = 0.04
STRAINED_S = 0.5


class Place(NamedTuple):
    """Of a message in its stream. One that is no imaging readout has the time and the stamp of the last that was."""

    arrival: float
    scan_time: float
    stamp: int


class Age(NamedTuple):
    """The time since an image's last readout was acquired, and two of its parts."""

    total_s: float
    on_the_way_s: float  # before the readout was read
    held_s: float  # in the chain, while that took newer readouts
    scan_time: float


class ReadAhead:
    """Reads `source` on a thread of its own, to its end even if the chain has stopped listening."""

    def __init__(self, source: Iterable[Message], mode: str = "auto") -> None:
        self.mode = mode
        self.backlog = Backlog()  # as it stood when the last message was handed out
        self.stated_clock: Clock | None = None  # the header's, once that has been read
        self.pace = Pace()
        self._queue: deque[tuple[Message, int, Place]] = deque()
        self._bytes, self._ended, self._abandoned = 0, False, False
        self.place = Place(0, 0, 0)  # of the message last handed out
        self._error: Exception | None = None
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._read, args=(source,), daemon=True, name="kostal-reader")
        self._thread.start()

    def _read(self, source: Iterable[Message]) -> None:
        stamp = 0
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
                        stamp = message.acquisition_time_stamp
                    self._changed.wait_for(lambda: self._bytes <= MAX_BYTES or self._abandoned)
                    if not self._abandoned:
                        self._queue.append((message, size, Place(arrival, self.pace.scan_time, stamp)))
                        self._bytes += size
                        self._changed.notify_all()
        except Exception as error:  # handed to the chain's thread, after the messages before it
            self._error = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _note(self, readout: Message, arrival: float) -> None:
        clock = self.pace.clock
        if stated := self.stated_clock:
            clock.spacings_s, clock.usual_tick_s = stated.spacings_s, stated.usual_tick_s
        clock.observe(readout)
        self.pace.note(readout.acquisition_time_stamp, arrival, self._bytes > MAX_BYTES)

    @property
    def is_live(self) -> bool:
        return self.mode == "live" or (self.mode == "auto" and self.pace.live)

    @property
    def may_be_live(self) -> bool:
        """Also while nothing has shown that the stream is a replay."""
        is_replay = self.pace.was_ahead or (self._ended and self.pace.has_gained) or not self.pace.has_stamps
        return self.is_live or (self.mode == "auto" and not is_replay)

    @property
    def has_ended(self) -> bool:
        """Whether every message has been handed out."""
        return self._ended and not self._queue

    def __iter__(self) -> Iterator[Message]:
        strained_until, backlog = 0.0, self.backlog
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._ended)
                if not self._queue:
                    break
                self._let_settle(self._queue[0][2])
                message, size, self.place = self._queue.popleft()
                self._bytes -= size
                self._changed.notify_all()
                # A chain that cannot keep pace stays close to the present, rather than drifting back each time.
                now = time.monotonic()
                backlog.behind = self._can_gain_s(now) > (CAUGHT_UP_S if now < strained_until else OLD_S)
                if backlog.behind:
                    strained_until = now + STRAINED_S
                backlog.strained, backlog.n_waiting = now < strained_until, len(self._queue)
            yield message
        if self._error:
            raise self._error

    def _let_settle(self, place: Place) -> None:
        """Before a readout is used, wait for a burst of newer ones to end, and to show whether the scan is live."""
        pace, began = self.pace, time.monotonic()
        while self.mode != "replay" and pace.has_stamps and not self._ended and self._bytes <= MAX_BYTES:
            now, silent_at = time.monotonic(), max(began, pace.last_arrival) + JITTER_S
            is_old = now - place.scan_time - pace.least_delay > OLD_S
            if self.is_live:
                until = min(pace.catching_up_until, silent_at) if is_old else now
            else:
                until = min(pace.undecided_until, silent_at if is_old else pace.burst_until)
            if until <= now:
                return
            self._changed.wait(until - now)

    def _can_gain_s(self, now: float) -> float:
        """By skipping from the message last handed out to the newest, in a live scan."""
        if not (self._queue and self.is_live):
            return 0
        # After a stall of the whole process, old readouts arrive late; their stamps still tell their age.
        return max(now - self.place.arrival, self.pace.scan_time - self.place.scan_time if self.pace.has_stamps else 0)

    def age_of(self, stamp: int) -> Age:
        """Of an image with this time stamp, if the scan is live."""
        with self._changed:
            now, (arrival, scan_time, newest), pace = time.monotonic(), self.place, self.pace
            if not pace.has_stamps:
                return Age(now - arrival, 0, 0, scan_time)
            held_s = pace.clock.seconds_between(stamp, newest)
            held_s = held_s if 0 <= held_s <= scan_time else 0  # a gadget may give its images other stamps
            on_the_way_s = max(0, arrival - scan_time - pace.least_delay)
            return Age(now - arrival + on_the_way_s + held_s, on_the_way_s, held_s, scan_time - held_s)

    def has_newer(self) -> bool:
        """Whether messages wait. After a stall of the whole process, the reader needs a moment to find them."""
        with self._changed:
            if not self._queue and not self._ended:
                self._changed.wait(STEADY_S)
            self._let_settle(self.place)
            return bool(self._queue)

    def drain(self) -> None:
        """Discard what is left, and wait until the peer has finished sending."""
        with self._changed:
            self._abandoned = True
            self._queue.clear()
            self._changed.notify_all()
        self._thread.join()
