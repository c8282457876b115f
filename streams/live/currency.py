"""A live image says how old it is, a stale one gives way to the next, and the operator hears of both."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import ismrmrd

from ...gadgets.messages import series_of
from ...mrd.image_attributes import AGE_MS, FOLDED_FRAMES, numbers_in
from ..read_ahead import Age, Place, ReadAhead
from .pace import OLD_S

QUIET_S = 5.0  # between two warnings
UNUSUAL = 2  # times the last image's age; the next image will then be fresher than this one
SLOW_STREAM_S = 1.0  # behind its stamps, for a stream that never kept pace to get a warning too
SLOW_PEER_SHARE = 0.25  # of the time, spent waiting for the peer to take images
LIGHTEN = (
    "stop other programs, choose a faster pipeline, raise Trajectory.spokes_per_frame, or scan with a smaller matrix "
    "or fewer channels"
)


@dataclass
class _Trouble:
    """Since the last warning."""

    since: float
    n_folded_before: int = 0
    n_withheld: int = 0
    oldest: Age | None = None  # of the images that were sent, if any was old
    sending_s: float = 0


class Currency:
    """Of one scan. A replay's images pass untouched."""

    def __init__(self, queue: ReadAhead, notify: Callable[[str], None]) -> None:
        self._queue, self._notify = queue, notify
        self._trouble, self._quiet_until = _Trouble(time.monotonic()), -math.inf
        self._last_age_s = 0.0
        self._ages_s: dict[object, float] = {}  # of each series' last image
        self._withheld_at: dict[object, Place] = {}  # of the series whose last image was withheld
        self._n_withheld, self._follows_live_node = 0, False
        self._latest_unaged = -math.inf  # the longest that an image was sent after its time in the scan

    def admits(self, image: ismrmrd.Image) -> bool:
        """Whether to send it, which must then be done at once."""
        queue, trouble = self._queue, self._trouble
        if queue.mode == "replay":
            return True
        age = queue.age_of(image.acquisition_time_stamp)
        if not queue.may_be_live and (earlier_ms := numbers_in(image.meta, AGE_MS)):
            return self._admits_from_earlier_node(image, age._replace(total_s=age.total_s + earlier_ms[0] / 1000))
        has_newer = False
        if age.total_s > OLD_S and queue.may_be_live:
            has_newer, age = queue.has_newer(), queue.age_of(image.acquisition_time_stamp)
        if not queue.may_be_live:
            self._latest_unaged = max(self._latest_unaged, time.monotonic() - age.scan_time)
            return True
        if queue.is_live and self._gives_way((image.image_series_index, series_of(image)), age, has_newer):
            if not queue.has_ended:  # else it is what was left of a plane that ended earlier
                trouble.n_withheld, self._n_withheld = trouble.n_withheld + 1, self._n_withheld + 1
            return False
        image.meta[AGE_MS] = round(1000 * age.total_s)
        image.meta[FOLDED_FRAMES] = queue.backlog.n_folded + self._n_withheld
        if not queue.has_ended:  # a last, partial frame waits for the close message, which is nobody's fault
            self._note(age)
        if queue.is_live and self._latest_unaged > -math.inf:  # it was taken for a replay
            self._note(Age(self._latest_unaged - queue.pace.least_delay, 0, 0, 0))
            self._latest_unaged = -math.inf
        self.warn()
        return True

    def _admits_from_earlier_node(self, image: ismrmrd.Image, age: Age) -> bool:
        """That node found the scan live. This one gets images, so it has nothing to fold."""
        image.meta[AGE_MS], self._follows_live_node = round(1000 * age.total_s), True
        self._note(age)
        self.warn()
        return True

    def _gives_way(self, series: object, age: Age, has_newer: bool) -> bool:
        """An old image does if a fresher one is coming. Under steady overload none is, so all are sent."""
        usual_s = self._ages_s.get(series, self._last_age_s)
        self._ages_s[series] = self._last_age_s = age.total_s
        withheld_at, is_held = self._withheld_at.pop(series, None), age.held_s > OLD_S
        if withheld_at:  # never two in a row, but for frames that waited in the chain and now come out together
            gives_way = is_held and withheld_at is self._queue.place
        else:
            gives_way = age.total_s > max(OLD_S, UNUSUAL * usual_s) and (is_held or has_newer)
        if gives_way:
            self._withheld_at[series] = self._queue.place
        return gives_way

    def _note(self, age: Age) -> None:
        if age.total_s > OLD_S:
            self._trouble.oldest = max(age, self._trouble.oldest or age)

    @contextlib.contextmanager
    def sending(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._trouble.sending_s += time.monotonic() - started

    def warn(self, last: bool = False) -> None:
        """If there is trouble, and the last warning is not too recent."""
        queue, trouble, now = self._queue, self._trouble, time.monotonic()
        if now < self._quiet_until and not last:
            return
        n_folded = queue.backlog.n_folded - trouble.n_folded_before + trouble.n_withheld
        if n_folded or (trouble.oldest and (queue.is_live or self._follows_live_node)):
            self._notify(self._warning(trouble, n_folded, now))
            self._quiet_until = now + QUIET_S
        elif trouble.oldest and trouble.oldest.on_the_way_s > SLOW_STREAM_S and self._quiet_until == -math.inf:
            self._notify(f"if this is a live scan, {self._warning(trouble, 0, now)}")
            self._quiet_until = now + QUIET_S
        elif now - trouble.since < QUIET_S:
            return
        self._trouble = _Trouble(now, queue.backlog.n_folded)

    def _warning(self, trouble: _Trouble, n_folded: int, now: float) -> str:
        oldest = trouble.oldest
        if oldest and oldest.on_the_way_s > oldest.total_s / 2:
            cause, remedy = "readouts arrive late", "check the network, and whatever passes them on"
        elif trouble.sending_s > SLOW_PEER_SHARE * (now - trouble.since):
            cause = "the peer takes images too slowly, so it shows them later still"
            remedy = "set ImageFinish.pixel_type=uint16, raise Trajectory.spokes_per_frame, or check the network"
        else:
            cause, remedy = "reconstruction fell behind the scanner", LIGHTEN
        effects = [f"images are up to {oldest.total_s:.1f} s old"] if oldest else []
        if n_folded:
            effects.append(f"{n_folded} {'frame was' if n_folded == 1 else 'frames were'} folded into later ones")
        if not oldest:
            effects.append(f"the newest image is {1000 * self._last_age_s:.0f} ms old")
        return f"{cause}: {', and '.join(effects)}. If this goes on, {remedy}"
