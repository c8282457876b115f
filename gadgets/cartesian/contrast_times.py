"""Each contrast's echo, preparation or inversion time, from wherever and in whatever unit the scan states it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...mrd.clock import Clock
from ...mrd.header import Header
from ...mri.arrays import Array
from ...mri.mapping.sequences import DECAYS, UNPREPARED_MS
from .molli_times import molli_times

# A list of times that ends below these is in seconds, and one that ends above them in microseconds.
MAX_DECAY_S, MAX_DECAY_MS = 2, 10_000
MAX_RECOVERY_S, MAX_RECOVERY_MS = 20, 200_000
ALIKE = 1.05  # signals within this ratio count as equal
Times = tuple[float, ...]


@dataclass(frozen=True)
class Contrasts:
    """Those of one slice, in the order of their counters."""

    heads: Sequence[Any]  # of a central readout or an image each
    counters: Sequence[tuple[int, int]]  # (set, contrast)
    strengths: Array | None  # their signals, if those can be compared
    metas: Sequence[Mapping[str, Any]] = ()

    def _varied(self) -> tuple[str, list[int]] | None:
        """The one counter that tells them apart, and its values."""
        columns = zip(("set", "contrast"), zip(*self.counters, strict=True), strict=True)
        varied = [(name, list(values)) for name, values in columns if len(set(values)) > 1]
        return varied[0] if len(varied) == 1 else None

    def places(self, header: Header) -> list[int]:
        """Among the contrasts that the sequence was to acquire."""
        if not (varied := self._varied()):
            return list(range(len(self.counters)))
        start = min(header.limit(varied[0], "minimum"), *varied[1])
        return [value - start for value in varied[1]]

    def _n_stated(self, header: Header) -> int:
        varied = self._varied()
        return header.limit(varied[0]) - header.limit(varied[0], "minimum") + 1 if varied else 1

    def n_planned(self, header: Header) -> int:
        return min(max(self._n_stated(header), self.places(header)[-1] + 1), 1 << 16)

    def absent(self, header: Header) -> list[int]:
        """`Pgds` counts its images' contrasts anew, so none of them is ever absent."""
        if self.metas and "KOSTAL_Sequence" in self.metas[0]:
            return []
        first = 0 if self._n_stated(header) > 1 else 1  # without limits, counters may simply start at 1
        return sorted(set(range(first, self.n_planned(header))) - set(self.places(header)))


def contrast_times(
    kind: str, header: Header, contrasts: Contrasts, clock: Clock, given: Times | None, gadget: str
) -> Times:
    """In ms, from the first source that has them. `given` is the property, which the `gadget` of this name has."""
    count = len(contrasts.heads)
    times = _of_present(given, header, contrasts) if given else _stated(kind, header, contrasts, clock, gadget)
    if len(times) != count:
        raise ValueError(
            f"the scan has {count} contrasts, but the {'property' if given else 'header'} gives {len(times)} "
            f"{'TE or T2PrepDuration' if kind in DECAYS else 'TI'} times; set {gadget}.times_ms"
            + (" to those of the contrasts that are not missing" if len(times) > count else "")
        )
    return tuple(time or UNPREPARED_MS for time in times) if kind == "saturation_recovery" else times


def _stated(kind: str, header: Header, contrasts: Contrasts, clock: Clock, gadget: str) -> Times:
    tag, count = "TE" if kind in DECAYS else "TI", len(contrasts.heads)
    if kind == "t2_preparation" and (prepared := header.preparation_times):
        # Sequences fill all their slots, used or not.
        n_used = count if len(np.trim_zeros(prepared, "b")) == count else contrasts.n_planned(header)
        return _of_present(_in_ms(prepared[:n_used], kind), header, contrasts)
    in_meta = tuple(float(np.ravel(meta[key])[0]) for meta in contrasts.metas if (key := f"GADGETRON_{tag}") in meta)
    if len(in_meta) == count and len(set(in_meta)) > 1:
        return _in_ms(in_meta, kind)
    raw = header.numbers(f"sequenceParameters/{tag}")
    listed = _of_present(_in_ms(raw, kind), header, contrasts)
    if kind == "molli":
        if any(place < contrasts.places(header)[-1] for place in contrasts.absent(header)) and len(listed) != count:
            raise ValueError(f"a contrast is missing, so the heartbeats cannot be counted; set {gadget}.times_ms")
        return molli_times(contrasts.heads, listed, clock, gadget)
    in_seconds = bool(raw) and max(raw) <= MAX_RECOVERY_S
    if kind == "saturation_recovery" and listed:
        return _saturation_times(listed, in_seconds, header, contrasts, gadget)
    return tuple(time or UNPREPARED_MS for time in listed) if tag == "TI" and in_seconds else listed


def _in_ms(times: Times, kind: str) -> Times:
    most_s, most_ms = (MAX_DECAY_S, MAX_DECAY_MS) if kind in DECAYS else (MAX_RECOVERY_S, MAX_RECOVERY_MS)
    if times and max(times) <= most_s:
        return tuple(1000 * time for time in times)
    # One huge time is only a placeholder for no preparation.
    return tuple(time / 1000 for time in times) if len(times) > 1 and sorted(times)[-2] > most_ms else times


def _of_present(times: Times, header: Header, contrasts: Contrasts) -> Times:
    """If `times` are those of all the planned contrasts, without the absent ones'."""
    places = contrasts.places(header)
    if len(times) > len(places) and len(times) == contrasts.n_planned(header):
        return tuple(times[place] for place in places)
    return times


def _saturation_times(listed: Times, in_seconds: bool, header: Header, contrasts: Contrasts, gadget: str) -> Times:
    """SASHA's converter lists whatever parameters look like times, in seconds, and none means "not saturated"."""
    count, strengths, places = len(contrasts.heads), contrasts.strengths, contrasts.places(header)
    brightest = 0 if strengths is None else int(strengths.argmax())
    if len(listed) > places[-1] and len(listed) > count:
        listed = tuple(listed[place] for place in places)
    elif len(listed) == count - 1 and all(0 < time < UNPREPARED_MS for time in listed):
        listed = (*listed[:brightest], UNPREPARED_MS, *listed[brightest:])
    elif len(listed) <= 2 < count:  # one saturation time for all but the unsaturated image
        listed = tuple(UNPREPARED_MS if number == brightest else listed[-1] for number in range(count))
    if len(listed) != count:
        return listed
    times = np.array([time or UNPREPARED_MS for time in listed], float)
    if times.max() < UNPREPARED_MS and _is_placeholder(times, brightest, in_seconds, strengths):
        times[brightest] = UNPREPARED_MS
    saturated = times < UNPREPARED_MS
    if strengths is not None and saturated.any() and not saturated.all():
        flat = 0 < strengths[saturated].max() < min(ALIKE * strengths[saturated].min(), strengths.max() / ALIKE)
        if flat and times[saturated].max() > 1.5 * times[saturated].min():
            raise ValueError(
                f"the saturated images are equally bright, but the header lists other times for them; "
                f"set {gadget}.times_ms"
            )
    return tuple(times.tolist())


def _is_placeholder(times: Array, brightest: int, in_seconds: bool, strengths: Array | None) -> bool:
    """After a saturation the signal only grows, so the brightest image must have the longest time."""
    if strengths is not None and times[brightest] < times.max():
        return bool(strengths[brightest] > ALIKE * strengths[times.argmax()])
    falling = (np.diff(times) < 0).all() and len(times) > 2
    return brightest == 0 and not falling and (in_seconds or bool((times[1:] == times[0]).any()))
