"""Counting the readouts of one slice into frames, across wrapped counters, pauses and announced changes of plane."""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress

import ismrmrd
import numpy as np

from ...mrd.readouts import kept_samples, seconds_between
from ...mri.arrays import Array
from ..messages import ENDS_FRAME, FRAMED, RESTARTS

PAUSE_S = 2.0
MOVE_MM = 2.0  # smaller moves, as in slice tracking, are followed like breathing
TURN = 0.035  # two degrees
FOLDED_FRAMES = 3  # the newest of those waiting; older spokes would blur the heart
MAX_SPOKES = 2048
SPIKE = 30  # times the frame's median peak; every spoke crosses k = 0, so their peaks are alike
Spoke = tuple[ismrmrd.Acquisition, int, float]


@dataclass
class Spokes:
    readouts: list[ismrmrd.Acquisition]
    indices: list[int]
    peaks: list[float]  # not finite if a sample or its place is not
    restart: bool
    n_folded: int = 0

    @classmethod
    def of(cls, spokes: Sequence[Spoke], restart: bool, n_folded: int = 0) -> "Spokes":
        return cls([s[0] for s in spokes], [s[1] for s in spokes], [s[2] for s in spokes], restart, n_folded)

    def kspace(self) -> Array:
        return np.stack([readout.data[:, kept_samples(readout)] for readout in self.readouts], 1)

    def sound(self) -> list[bool]:
        """Which are finite, and no spikes."""
        limit = SPIKE * statistics.median([peak for peak in self.peaks if 0 < peak < math.inf] or [0])
        return [peak <= limit for peak in self.peaks]

    def chosen(self, which: list[bool], restart: bool) -> "Spokes":
        return Spokes.of(list(compress(zip(self.readouts, self.indices, self.peaks, strict=True), which)), restart)


_GEOMETRY = slice(ismrmrd.AcquisitionHeader.position.offset, ismrmrd.AcquisitionHeader.idx.offset)


@lru_cache(maxsize=256)
def _geometry(fields: bytes) -> Array:
    """Position, table, slice normal, then the in-plane axes, scaled so that 1 is a change."""
    with np.errstate(all="ignore"):
        position, read, phase, normal, table = np.nan_to_num(np.frombuffer(fields, np.float32).astype(float)).reshape(
            5, 3
        )
        return np.concatenate([position / MOVE_MM, table / MOVE_MM, normal / TURN, read / TURN, phase / TURN])


def _layout(readout: ismrmrd.Acquisition) -> tuple[int, ...]:
    centre = 0 if readout.trajectory_dimensions >= 2 else readout.center_sample
    return (*readout.data.shape, readout.discard_pre, readout.discard_post, readout.trajectory_dimensions, centre)


def _peak(readout: ismrmrd.Acquisition) -> float:
    parts = np.ascontiguousarray(readout.data[:, kept_samples(readout)]).view(np.float32)
    return float(np.maximum(parts.max(), -parts.min())) if np.isfinite(readout.traj).all() else np.nan


class Framer:
    def __init__(self, spokes_per_frame: int, spoke_index: str) -> None:
        self.spokes_per_frame, self.spoke_index = spokes_per_frame, spoke_index
        self._spokes: deque[Spoke] = deque(maxlen=MAX_SPOKES)
        self._previous: ismrmrd.Acquisition | None = None
        self._plane = self._last_geometry = np.zeros(15)
        self._index = self._n_counted = self._n_folded = self._n_steady = 0
        self._restart = True

    def add(self, readout: ismrmrd.Acquisition, behind: bool) -> Spokes | None:
        """The frame that this readout completes, if any. While `behind`, frames are held back and folded into one."""
        self._index = self._next_index(readout)
        if self._starts_afresh(readout):
            self._spokes.clear()
            self._restart = True
        self._previous = readout
        self._spokes.append((readout, self._index, _peak(readout)))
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

    def _next_index(self, readout: ismrmrd.Acquisition) -> int:
        counter = readout.idx.kspace_encode_step_1
        if self._previous is None:
            return 0 if self.spoke_index == "arrival" else counter
        last = self._previous.idx.kspace_encode_step_1
        rise = (counter - last) % 65536
        if self.spoke_index != "arrival" and 0 < rise < 1024:
            return self._index + rise
        return self._index + (counter - last if self.spoke_index == "counter" else 1)

    def _starts_afresh(self, readout: ismrmrd.Acquisition) -> bool:
        geometry, previous = _geometry(bytes(readout._head)[_GEOMETRY]), self._previous
        # Some sequences report each spoke's own axes. Those count only once they have been seen to stay put.
        unmoved = geometry is self._plane  # the cache returns the same array for the same bytes
        moved = not unmoved and np.abs(geometry - self._plane)[: 15 if self._n_steady else 9].max() > 1
        steady = geometry is self._last_geometry or (
            previous is not None and np.abs(geometry - self._last_geometry).max() <= 1
        )
        self._n_steady, self._last_geometry = self._n_steady + 1 if steady else 0, geometry
        afresh = (
            previous is None
            or moved
            or _layout(readout) != _layout(previous)
            or abs(seconds_between(previous.acquisition_time_stamp, readout.acquisition_time_stamp)) > PAUSE_S
            or (readout.is_flag_set(FRAMED) and readout.is_flag_set(RESTARTS))
        )
        if afresh:
            self._plane = geometry
        return bool(afresh)
