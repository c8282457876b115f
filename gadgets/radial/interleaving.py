"""What series that take turns share: a running count of their readouts, the order of their frames, and the chain."""

from collections import Counter
from collections.abc import Iterator

import ismrmrd

from ..messages import Frame

MAX_HELD_READOUTS = 1024  # for which one series that waits may hold up the others
MAX_ABSENT_READOUTS = 256  # for which the chain idles, to serve a series whose turn it is


class Arrivals:
    """Counts the readouts of all series, on from the first one's counter."""

    def __init__(self) -> None:
        self.run = 0  # of the latest series
        self._key: tuple[int, int, int] | None = None
        self._start = self._total = 0
        self._by_contrast = Counter[tuple[int, ...]]()

    def count(self, readout: ismrmrd.Acquisition, key: tuple[int, int, int]) -> tuple[int, int]:
        """Its number among those of its set and contrast, and among all."""
        if self._key is None:
            self._start = readout.idx.kspace_encode_step_1
        numbers = self._start + self._by_contrast[key[1:]], self._start + self._total
        self.run, self._key = self.run + 1 if key == self._key else 1, key
        self._by_contrast[key[1:]] += 1
        self._total += 1
        return numbers


class Turns:
    """When there is not time for every frame, the series whose image is oldest comes next, if it is still scanned."""

    def __init__(self) -> None:
        self._count = 0  # of all readouts, which is the time here
        self._heard: dict[object, int] = {}
        self._absence: dict[object, int] = {}  # within which a series that has come back before is expected again
        self._served: dict[object, int] = {}

    def heard(self, series: object) -> None:
        self._count += 1
        if (absence := self._count - self._heard.get(series, self._count)) > 1:
            self._absence[series] = min(2 * absence, MAX_ABSENT_READOUTS)
        self._heard[series] = self._count

    def served(self, series: object) -> None:
        self._served[series] = self._count

    def is_anothers(self, series: object) -> bool:
        own = self._served.get(series, 0)
        return any(
            self._served.get(other, 0) < own and self._count <= self._heard[other] + absence
            for other, absence in self._absence.items()
        )


class FrameOrder:
    """Keeps frames in the order in which they were acquired, while some series wait for their angle step."""

    def __init__(self) -> None:
        self._waiting: dict[object, int] = {}  # of each such series, the number of its oldest frame
        self._held: list[tuple[int, Frame]] = []

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def wait(self, series: object, number: int) -> None:
        self._waiting[series] = number

    def put(self, series: object, frames: list[tuple[int, Frame]]) -> Iterator[Frame]:
        """All of a series' finished frames, each with the number of its last readout in the scan."""
        self._waiting.pop(series, None)
        self._held = sorted(self._held + frames, key=lambda each: each[0])
        while self._held:
            newest = self._held[-1][0]
            if any(newest - MAX_HELD_READOUTS < number < self._held[0][0] for number in self._waiting.values()):
                return
            yield self._held.pop(0)[1]

    def rest(self) -> Iterator[Frame]:
        self._waiting.clear()
        return self.put(None, [])
