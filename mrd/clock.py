"""What a time stamp's tick is. MRD leaves it open, so it is read from the readouts' pace, or else from the vendor."""

from collections.abc import Sequence

import ismrmrd
import numpy as np

from ..mri.arrays import Array

TICK_S = 2.5e-3  # Siemens's, and ours wherever nothing shows another
TICKS_S = TICK_S, 1e-3, 1e-4, 1e-6
DAY_S = 86_400
MAX_OBSERVED = 1024  # readouts: a few seconds, so that even stamps in seconds have moved
MAX_TRAIN_SPACING_S = 0.05  # a longer TR may be a whole shot's, and says nothing of its readouts' pace
SPACING_TOLERANCE = 0.1  # well short of 2 or 3 interleaved slices passing for a tick 2.5 times as long
MIN_MICROSECOND_STEP = 500  # ticks from readout to readout: 0.5 ms, or else over a second
MIN_READOUTS_A_SECOND = 20  # no scanner reads as many in 2.5 ms


class Clock:
    """Turns one scan's stamps into seconds. Its tick may change while it observes the scan's first readouts.

    `spacings_s` are the header's TR and echo spacing, and `usual_tick_s` is the vendor's tick.
    """

    def __init__(self, spacings_s: Sequence[float] = (), usual_tick_s: float | None = None) -> None:
        self.spacings_s, self.usual_tick_s = spacings_s, usual_tick_s
        self._last: dict[tuple[int, ...], int] = {}  # the newest stamp of the scan, (), and of each series
        self._steps: list[int] = []  # from one readout to the next
        self._series_steps: list[int] = []  # and to the next of its slice, set and contrast
        self._tick_s: float | None = None
        self._n_judged = 0

    def observe(self, readout: ismrmrd.Acquisition) -> None:
        """Take note of the next imaging readout."""
        if len(self._steps) >= MAX_OBSERVED:
            return
        stamp, counters = readout.acquisition_time_stamp, readout.idx
        for key, steps in ((), self._steps), ((counters.slice, counters.set, counters.contrast), self._series_steps):
            if key in self._last:
                steps.append(stamp - self._last[key])
            self._last[key] = stamp

    @property
    def known_tick_s(self) -> float | None:
        """None if neither the readouts nor the vendor tell."""
        count = len(self._steps)
        if count > 1.25 * self._n_judged or self._n_judged < count == MAX_OBSERVED:
            self._tick_s, self._n_judged = self._judge(), count
        return self._tick_s or self.usual_tick_s

    @property
    def tick_s(self) -> float:
        return self.known_tick_s or TICK_S

    @property
    def is_coarse(self) -> bool:
        """Whether the stamps count whole seconds, and so cannot time a frame or a heartbeat."""
        return self.tick_s >= 1

    @property
    def ticks_a_readout(self) -> float:
        """From one readout to the next within a shot; 0 if the stamps do not move there."""
        return _usual_step(np.array(self._steps))

    def seconds_between(self, earlier: int, later: int) -> float:
        """The time from one stamp to another. Stamps start again at midnight, or when their 32 bits are full."""
        tick_s = self.tick_s
        period = min(round(DAY_S / tick_s), 1 << 32)
        return ((later - earlier + period // 2) % period - period // 2) * tick_s

    def _judge(self) -> float | None:
        if self.usual_tick_s == TICK_S:
            return None  # Siemens's stamps come from its hardware, and its TR may be anything
        steps = np.array(self._steps)
        moves = steps[steps != 0]
        if len(moves) and np.median(moves) == 1 and len(steps) >= MIN_READOUTS_A_SECOND * len(moves):
            return 1.0
        usual = [_usual_step(steps), _usual_step(np.array(self._series_steps))]
        for tick_s in TICKS_S:
            spacings = [each for each in self.spacings_s if tick_s == TICK_S or each < MAX_TRAIN_SPACING_S]
            if any(abs(step * tick_s / spacing - 1) < SPACING_TOLERANCE for step in usual for spacing in spacings):
                return tick_s
        return 1e-6 if usual[0] >= MIN_MICROSECOND_STEP else None


def _usual_step(steps: Array) -> float:
    """The mean of the steps near their median, which leaves out pauses and averages the stamps' rounding away."""
    if not len(steps):
        return 0
    middle = np.sort(steps)[(len(steps) - 1) // 2]
    return float(steps[np.abs(steps - middle) <= 1 + abs(middle) / 4].mean())
