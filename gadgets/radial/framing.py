"""Counting the readouts of one slice into frames, across wrapped counters, pauses and announced changes of plane."""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import ismrmrd
import numpy as np

from ...mrd.clock import Clock
from ...mrd.readouts import kept_samples
from ...mri.arrays import Array
from ..messages import ENDS_FRAME, FRAMED, RESTARTS
from .angle_step import NUMBERINGS
from .planes import PAUSE_S, PLACE, geometry_of

FOLDED_FRAMES = 3  # the newest of those waiting; older spokes would blur the heart
MAX_SPOKES = 2048
SPIKE = 30  # times the frame's median peak; every spoke crosses k = 0, so their peaks are alike
MAX_RISE = 1024  # of the counter from one spoke to the next; a larger one is a wrap
Indices = tuple[int, ...]  # a spoke's number by each of `NUMBERINGS`
Spoke = tuple[ismrmrd.Acquisition, Indices, float]


@dataclass
class Spokes:
    readouts: list[ismrmrd.Acquisition]
    indices: list[Indices]
    peaks: list[float]  # not finite if a sample or its place is not
    restart: bool
    n_folded: int = 0

    @classmethod
    def of(cls, spokes: Sequence[Spoke], restart: bool, n_folded: int = 0) -> "Spokes":
        return cls([s[0] for s in spokes], [s[1] for s in spokes], [s[2] for s in spokes], restart, n_folded)

    @property
    def has_trajectory(self) -> bool:
        return has_trajectory(self.readouts[0])

    @property
    def number(self) -> int:
        """Of the last spoke, among all the scan's."""
        return self.indices[-1][NUMBERINGS.index("scan")]

    def kspace(self) -> Array:
        return np.stack([readout.data[:, kept_samples(readout)] for readout in self.readouts], 1)

    def sound(self) -> list[bool]:
        """Which are finite, and no spikes."""
        limit = SPIKE * statistics.median([peak for peak in self.peaks if 0 < peak < math.inf] or [0])
        return [peak <= limit for peak in self.peaks]

    def chosen(self, which: list[bool], restart: bool) -> "Spokes":
        return Spokes.of(list(compress(zip(self.readouts, self.indices, self.peaks, strict=True), which)), restart)


def has_trajectory(readout: ismrmrd.Acquisition) -> bool:
    return readout.trajectory_dimensions >= 2 and bool(readout.traj[:, :2].any())


def _layout(readout: ismrmrd.Acquisition) -> tuple[int, ...]:
    head = readout._head
    centre = 0 if head.trajectory_dimensions >= 2 else head.center_sample
    return (
        head.active_channels,
        head.number_of_samples,
        head.discard_pre,
        head.discard_post,
        head.trajectory_dimensions,
        centre,
    )


def _peak(readout: ismrmrd.Acquisition) -> float:
    parts = np.ascontiguousarray(readout.data[:, kept_samples(readout)]).view(np.float32)
    return float(np.maximum(parts.max(), -parts.min())) if np.isfinite(readout.traj).all() else np.nan


class Framer:
    def __init__(self, spokes_per_frame: int, clock: Clock) -> None:
        self.spokes_per_frame, self._clock = spokes_per_frame, clock
        self._spokes: deque[Spoke] = deque(maxlen=MAX_SPOKES)
        self._previous: ismrmrd.Acquisition | None = None
        self._plane = self._last_geometry = np.zeros(15)
        self._running = self._counter = self._n_arrived = 0
        self._n_counted = self._n_folded = self._n_steady = 0
        self._restart = True

    def add(self, readout: ismrmrd.Acquisition, in_scan: tuple[int, int], behind: bool) -> Spokes | None:
        """The frame that this readout completes, if any. While `behind`, frames are held back and folded into one.

        `in_scan` is its number among the readouts of all slices, and among those of the whole scan.
        """
        self._count(readout)
        indices = self._running, *in_scan, self._counter, self._n_arrived - 1
        if self._starts_afresh(readout):
            self._spokes.clear()
            self._restart = True
        self._previous = readout
        self._spokes.append((readout, indices, _peak(readout)))
        self._n_counted += 1
        if not (
            readout.is_flag_set(ENDS_FRAME) if readout.is_flag_set(FRAMED) else self._n_counted >= self.spokes_per_frame
        ):
            return None
        n_spokes, self._n_counted = self._n_counted, 0
        if not behind:
            return self.rest()
        self._n_folded += 1
        while len(self._spokes) > (FOLDED_FRAMES - 1) * n_spokes:
            self._spokes.popleft()
        return None

    def early(self, count: int) -> Spokes | None:
        """The spokes so far, if they are just the first `count` of an ordinary frame."""
        ordinary = self._n_counted == len(self._spokes) == count and not self._restart
        return Spokes.of(self._spokes, False) if ordinary else None

    def rest(self) -> Spokes:
        """The spokes so far, as a frame."""
        spokes = Spokes.of(self._spokes, self._restart, self._n_folded)
        self._spokes.clear()
        self._restart, self._n_folded = False, 0
        return spokes

    def _count(self, readout: ismrmrd.Acquisition) -> None:
        counter = readout.idx.kspace_encode_step_1
        self._n_arrived += 1
        if self._previous is None:
            self._running = self._counter = counter
            return
        last = self._previous.idx.kspace_encode_step_1
        rise = (counter - last) % 65536
        self._running += rise if 0 < rise < MAX_RISE else 1
        self._counter += rise if 0 < rise < MAX_RISE else counter - last

    def _starts_afresh(self, readout: ismrmrd.Acquisition) -> bool:
        geometry, previous = geometry_of(readout), self._previous
        # Some sequences report each spoke's own axes. Those count only once they have been seen to stay put.
        unmoved = geometry is self._plane  # the cache returns the same array for the same bytes
        moved = not unmoved and np.abs(geometry - self._plane)[slice(None) if self._n_steady else PLACE].max() > 1
        steady = geometry is self._last_geometry or (
            previous is not None and np.abs(geometry - self._last_geometry).max() <= 1
        )
        self._n_steady, self._last_geometry = self._n_steady + 1 if steady else 0, geometry
        afresh = (
            previous is None
            or moved
            or _layout(readout) != _layout(previous)
            or abs(self._clock.seconds_between(previous.acquisition_time_stamp, readout.acquisition_time_stamp))
            > PAUSE_S
            or (readout.is_flag_set(FRAMED) and readout.is_flag_set(RESTARTS))
        )
        if afresh:
            self._plane = geometry
        return bool(afresh)
