"""Telling planes apart by their geometry, also where they take turns under one `slice` counter."""

from collections import defaultdict
from functools import lru_cache

import ismrmrd
import numpy as np

from ...mrd.header import Header
from ...mri.arrays import Array

MOVE_MM = 2.0  # smaller moves, as in slice tracking, are followed like breathing
TURN = 0.035  # two degrees
PAUSE_S = 2.0
PLACE = slice(9)  # the part of a geometry that leaves out the in-plane axes, which may turn with each spoke
APART = 2  # changes, between two planes that take turns
MIN_TURN_SPOKES = 24  # a plane that is left within so many spokes, or one frame, will be back
MAX_PLANES = 16  # under one counter
_FIELDS = slice(ismrmrd.AcquisitionHeader.position.offset, ismrmrd.AcquisitionHeader.idx.offset)


def geometry_of(readout: ismrmrd.Acquisition) -> Array:
    """Position, table, slice normal, then the in-plane axes, scaled so that 1 is a change.

    Equal fields give the very same array.
    """
    return _geometry(bytes(readout._head)[_FIELDS])


@lru_cache(maxsize=256)
def _geometry(fields: bytes) -> Array:
    with np.errstate(all="ignore"):
        vectors = np.nan_to_num(np.frombuffer(fields, np.float32).astype(float)).reshape(5, 3)
    position, read, phase, normal, table = vectors
    return np.concatenate([position / MOVE_MM, table / MOVE_MM, normal / TURN, read / TURN, phase / TURN])


def _distance(one: Array, other: Array) -> float:
    return 0 if one is other else float(np.abs(one - other)[PLACE].max())


class _Turns:
    """The planes of one series. A plane that the operator moves stays the same one."""

    def __init__(self, turn_spokes: int) -> None:
        self._turn_spokes = turn_spokes
        self._planes: list[Array] = []
        self._left: list[tuple[Array, int]] = []  # where a lone plane has lately been, and the stamp when it left
        self._current = self._run = 0
        self._opening = True  # in the first round, a new geometry is a further plane
        self._long_turns = False

    def index(self, readout: ismrmrd.Acquisition, header: Header) -> int:
        geometry = geometry_of(readout)
        if not self._planes:
            self._planes.append(geometry)
        if _distance(geometry, self._planes[self._current]) > 1:
            self._current, self._run = self._choose(geometry, readout.acquisition_time_stamp, header), 0
        self._planes[self._current] = geometry
        self._run += 1
        return self._current

    def _choose(self, geometry: Array, stamp: int, header: Header) -> int:
        distances = [_distance(geometry, plane) for plane in self._planes]
        if min(distances) > APART and len(self._planes) < MAX_PLANES:
            if self._opening and (self._long_turns or self._run <= self._turn_spokes):
                self._planes.append(geometry)
                return len(self._planes) - 1
            if len(self._planes) == 1 and self._is_back(geometry, stamp, header):
                self._opening = self._long_turns = True
                return 0
        self._opening = False
        return int(np.argmin(distances))

    def _is_back(self, geometry: Array, stamp: int, header: Header) -> bool:
        """Long turns look like moves, until the plane jumps back sooner than an operator could bring it."""
        recent = [each for each in self._left if abs(header.clock.seconds_between(each[1], stamp)) <= PAUSE_S]
        self._left = [*recent[-MAX_PLANES:], (self._planes[0], stamp)] if self._run > self._turn_spokes else []
        return bool(self._left) and any(_distance(geometry, plane) == 0 for plane, _ in recent)


class PlaneNumbers:
    """A counter's first plane keeps it as its number. Further ones get the next free numbers, as they appear."""

    def __init__(self, header: Header, spokes_per_frame: int) -> None:
        self._header = header
        turn_spokes = max(spokes_per_frame, MIN_TURN_SPOKES)
        self._turns: dict[tuple[int, int, int], _Turns] = defaultdict(lambda: _Turns(turn_spokes))
        self._numbers: dict[tuple[int, int], int] = {}

    def number(self, readout: ismrmrd.Acquisition) -> int:
        counters = readout.idx
        index = self._turns[counters.slice, counters.set, counters.contrast].index(readout, self._header)
        if (key := (counters.slice, index)) not in self._numbers:
            used = self._numbers.values()
            is_free = not index and counters.slice not in used
            self._numbers[key] = counters.slice if is_free else max(self._header.limit("slice"), *used) + 1
        return self._numbers[key]
