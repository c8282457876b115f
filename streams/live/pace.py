"""Whether a stream is a live scan, and when its readouts were acquired, from their stamps and their arrival."""

import math

from ...mrd.clock import MAX_TRAIN_SPACING_S, MIN_READOUTS_A_SECOND, TICK_S, Clock

OLD_S = 0.2  # a hand that steers by an older image notices
JITTER_S = 0.1  # of arrivals in a live scan; Gadgetron's sockets hold data back that long
STEADY_S = 0.025  # a stream that gains no more on its stamps is not racing ahead
CLOCK_ERROR = 1e-3  # between the scanner's clock and ours
BURST_GAP_S = 0.005  # the longest between readouts that have been waiting in the socket
ON_PACE_S = 0.3
ON_PACE_AFTER_REPLAY_S = 3.0  # a replay may keep pace by chance, but not for so long
UNDECIDED_S = 1.0  # enough to read a late start's backlog, and then to see the stream keep pace


def readout_spacing_s(clock: Clock) -> float | None:
    """From one readout to the next, if the header says so."""
    return next((each for each in clock.spacings_s if each < MAX_TRAIN_SPACING_S), None)


class Pace:
    """Live means that readouts have been arriving as their time stamps say. Until then no frame is given up.

    A readout's delay is its arrival less its time in the scan. No readout comes early, so the least delay so far tells
    when each was acquired. A stream whose least delay keeps falling is a replay. A burst that only makes up for a stall
    does not lower it, and the backlog of a node that started late does so only at first.

    Where the stamps are missing or count whole seconds, a stream is live if its readouts keep to the header's TR.
    """

    def __init__(self) -> None:
        self.live = False
        self.was_ahead = False  # as a replay is
        self.clock = Clock()  # not the chain's, which sees the same readouts later and on another thread
        self.scan_time = 0.0  # of the newest readout
        self.least_delay = 0.0
        self.last_arrival = 0.0
        self.undecided_until = -math.inf  # a burst that ends before then may be a live scan's backlog
        self.burst_until = -math.inf  # the newest readout came hard on the last, and the next may do so too
        self._stamp: int | None = None
        self._tick_s = self._first_delay = self._kept_s = 0.0
        self._level = 0.0, 0.0  # the delay and the arrival with which the stream last gained on its stamps
        self._pause: tuple[float, float] | None = None  # the same, after a gap that has not been made up
        self._gaining_from, self._gaining_until = 0.0, -math.inf
        self._count = 0
        self._by_count: Pace | None = None  # which is given stamps one TR apart

    @property
    def has_stamps(self) -> bool:
        """Stamps in whole seconds barely move, until the clock has found out what they count."""
        return self.scan_time > self._count * TICK_S / MIN_READOUTS_A_SECOND and not self.clock.is_coarse

    @property
    def has_gained(self) -> bool:
        """On its stamps, if only as much as a live scan that comes in batches does."""
        return self._first_delay - self.least_delay > STEADY_S

    @property
    def lateness_s(self) -> float:
        """Of the newest readout's arrival."""
        return self.last_arrival - self.scan_time - self.least_delay

    @property
    def catching_up_until(self) -> float:
        """Until then, late readouts count as a burst that will reach the present."""
        return self._gaining_until if self.lateness_s > JITTER_S else -math.inf

    def note(self, stamp: int, arrival: float, queue_was_full: bool) -> None:
        was_live, self._count = self.live, self._count + 1
        self._note_stamp(stamp, arrival, queue_was_full)
        if not self.has_stamps and (spacing_s := readout_spacing_s(self.clock)):
            self._by_count = self._by_count or Pace()
            self._by_count.note(round(self._count * spacing_s / TICK_S), arrival, queue_was_full)
            # A count is weaker evidence than a stamp, so a stream that is a little slow does not become live.
            self.live = self._by_count.live and (was_live or self._by_count.lateness_s < STEADY_S)

    def _note_stamp(self, stamp: int, arrival: float, queue_was_full: bool) -> None:
        was_on_time, gap_s = self.lateness_s < JITTER_S, arrival - self.last_arrival
        if self._stamp is None:
            step_s, self.undecided_until = 0.0, arrival + UNDECIDED_S
        elif (step_s := self.clock.seconds_between(self._stamp, stamp)) < -JITTER_S:
            step_s = gap_s  # the stamps have started again
        self._stamp, self.scan_time, self.last_arrival = stamp, self.scan_time + step_s, arrival
        delay = arrival - self.scan_time
        if gap_s < step_s / 2:
            self.burst_until = arrival + BURST_GAP_S
        if self._tick_s != self.clock.tick_s:  # at the first readout, or the delays so far were wrong
            self._tick_s, self._first_delay = self.clock.tick_s, delay
            self._start_at(delay)
            return
        self.least_delay = min(delay, self.least_delay + CLOCK_ERROR * gap_s)
        self._follow_gaps(delay, gap_s, step_s, was_on_time)
        level, since = self._level
        if level - delay > (JITTER_S if self.live else STEADY_S) + CLOCK_ERROR * (arrival - since):
            self.was_ahead |= self._first_delay - delay > JITTER_S
            self.live = False
            self._start_at(delay)
        elif not self.live:
            self._count_time_on_pace(gap_s if was_on_time and self.lateness_s < JITTER_S else 0, queue_was_full)

    def _start_at(self, delay: float) -> None:
        self.least_delay, self._level, self._kept_s, self._pause = delay, (delay, self.last_arrival), 0, None

    def _follow_gaps(self, delay: float, gap_s: float, step_s: float, was_on_time: bool) -> None:
        arrival = self.last_arrival
        if is_gap := gap_s - step_s > JITTER_S:
            self._pause = delay, arrival
            if was_on_time and (not self.was_ahead or arrival - gap_s < self.undecided_until):
                self.undecided_until = arrival + UNDECIDED_S
        if is_gap or delay < self._gaining_from - STEADY_S:
            self._gaining_from, self._gaining_until = delay, arrival + JITTER_S
        if self._pause and abs(delay - self._pause[0]) > JITTER_S:
            self._pause = None
        elif self._pause and arrival - self._pause[1] > ON_PACE_AFTER_REPLAY_S:
            # Readouts that were held up would have caught up by now. So the scan paused, and its stamps with it.
            self._start_at(delay)

    def _count_time_on_pace(self, seconds: float, queue_was_full: bool) -> None:
        if queue_was_full:  # the chain sets the pace
            self._kept_s, self.undecided_until = 0, -math.inf
            return
        self._kept_s += seconds
        in_doubt = self.was_ahead and self.last_arrival > self.undecided_until
        is_steady = not self.was_ahead or self.lateness_s < STEADY_S
        self.live = is_steady and self._kept_s >= (ON_PACE_AFTER_REPLAY_S if in_doubt else ON_PACE_S)
