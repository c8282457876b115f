"""Sequences written as text: preparations, readouts and delays. docs/mapping.md describes the format."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..arrays import Array
from .bloch import Event, bloch_model
from .relaxation import MAX_ATOMS, SignalModel, t1_axis, t2_axis
from .sequences import Timing

FORMAT = 1
MAX_CHARACTERS = 20_000
MAX_STEPS = 1000
BEAT_LIMITS_MS = 250, 3000
# What each action takes: whether a number is needed, and its default, lowest and highest value.
_ACTIONS: dict[str, tuple[float | None, float, float] | None] = {
    "wait": (None, 0, 1e6),
    "t2prep": (None, 0, 1000),
    "spinlock": (None, 0, 1000),
    "invert": (1, 0, 1),
    "saturate": None,
    "image": None,
    "dummy": None,
}
_MAPS = {"invert": "T1", "saturate": "T1", "t2prep": "T2", "spinlock": "T1RHO"}
_READOUT = {"flip_deg": float, "tr_ms": float, "pulses": int, "centre": int, "ramp": int}
Steps = list[tuple[Any, float]]


@dataclass
class Description:
    beats: list[Steps] = field(default_factory=list)
    untriggered: Steps = field(default_factory=list)
    readout: dict[str, Any] = field(default_factory=dict)
    ranges: dict[str, Array] = field(default_factory=dict)

    @property
    def actions(self) -> list[str]:
        return [action for steps in (self.untriggered, *self.beats) for action, _ in steps]

    @property
    def mapped(self) -> tuple[str, ...]:
        return tuple(sorted({_MAPS[action] for action in self.actions if action in _MAPS}))


def _number(word: str, low: float, high: float) -> float:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        raise ValueError(f"expected a number from {low:g} to {high:g}, not {word[:20]!r}")
    return value


def _steps(text: str) -> Steps:
    steps: Steps = []
    for action, *words in filter(None, (part.split() for part in text.split(","))):
        if action not in _ACTIONS:
            raise ValueError(f"{action[:20]!r} is not one of format, readout, range, beat, {', '.join(_ACTIONS)}")
        default, low, high = _ACTIONS[action] or (0, 0, 0)
        words = [word.removesuffix("ms") for word in words if word != "ms"]
        if len(words) > bool(_ACTIONS[action]) or (default is None and not words):
            raise ValueError(
                f"{action} takes {'one number' if _ACTIONS[action] else 'nothing'}; put commas between steps"
            )
        steps.append((action, _number(words[0], low, high) if words else default or 0))
    return steps


def _add_line(description: Description, line: str) -> None:
    keyword, *words = line.replace(":", " ").replace("=", " ").split()
    if keyword == "format":
        if words != [str(FORMAT)]:
            raise ValueError(f"this version reads format {FORMAT}")
    elif keyword == "readout":
        words = " ".join(words).replace(",", " ").split()
        if words and words[0] in ("bssfp", "spoiled"):
            description.readout["readout"] = words.pop(0)
        if len(words) % 2 or not set(words[::2]) <= set(_READOUT):
            raise ValueError(f"readout takes bssfp or spoiled, then any of {'=, '.join(_READOUT)}=")
        for name, word in zip(words[::2], words[1::2], strict=True):
            if _READOUT[name](value := _number(word, 0, 2048)) != value:
                raise ValueError(f"{name} is a whole number")
            description.readout[name] = _READOUT[name](value)
    elif keyword == "range":
        if len(words) != 4 or words[0].upper() not in _MAPS.values():
            raise ValueError("range takes T1, T2 or T1RHO, then the lowest value, the highest and the step in ms")
        low, high, step = (_number(word, 1e-3, 1e5) for word in words[1:])
        if not 1 <= (high - low) / step <= MAX_ATOMS:
            raise ValueError(f"a range needs from 2 to {MAX_ATOMS} rising values")
        description.ranges[words[0].upper()] = np.arange(low, high + step / 1000, step)
    elif keyword == "beat":
        count = _number(words.pop(0)[1:], 1, MAX_STEPS) if words and words[0].startswith("x") else 1
        if count % 1:
            raise ValueError("a count of beats is a whole number")
        description.beats += [_steps(" ".join(words))] * int(count)
    else:
        description.untriggered += _steps(" ".join([keyword, *words]))
    if description.beats and description.untriggered:
        raise ValueError("in a triggered sequence every step stands on a `beat` line")
    if max(len(description.beats), len(description.actions)) > MAX_STEPS:
        raise ValueError(f"a sequence has at most {MAX_STEPS} steps")


def parse_sequence(text: str) -> Description:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"a sequence file has at most {MAX_CHARACTERS} characters")
    description = Description()
    for number, line in enumerate(text.splitlines(), 1):
        try:
            if (line := line.partition("#")[0].lower()).strip(" \t\xa0:="):
                _add_line(description, line)
        except ValueError as error:
            raise ValueError(f"line {number} of the sequence: {error}") from None
    if not description.mapped or description.actions.count("image") <= len(description.mapped):
        raise ValueError("a sequence needs a preparation, and more images than it has maps")
    return description


def _laid_out(steps: Steps, readout_ms: float) -> tuple[list[Event], float]:
    """The events from time 0, and their end."""
    events, now = [], 0.0
    for action, value in steps:
        events += [Event(now, action, value)] if action != "wait" else []
        now += readout_ms if action in ("image", "dummy") else 0 if action == "invert" else value
    return events, now


def _beat_times(beats: list[Steps], timing: Timing) -> Array:
    """When each beat's first readout starts, and the next cycle's. Unobserved beats share their gap equally."""
    if timing.beat_ms:
        return np.arange(len(beats) + 1) * timing.beat_ms
    counts = np.array([sum(action == "image" for action, _ in steps) for steps in beats])
    seen = np.flatnonzero(counts)
    times = np.array(timing.centres_ms or [0] * timing.n_contrasts)[(np.cumsum(counts) - counts)[seen]]
    if timing.period_ms:
        seen, times = np.append(seen, seen[0] + len(beats)), np.append(times, times[0] + timing.period_ms)
    lengths = np.diff(times) / np.diff(seen)
    if not (len(lengths) and BEAT_LIMITS_MS[0] <= lengths.min() <= lengths.max() <= BEAT_LIMITS_MS[1]):
        raise ValueError("the scan's time stamps do not give heartbeats that fit the sequence; set beat_ms")
    numbers = np.arange(len(beats) + 1)
    return np.interp(numbers, seen, times) + (numbers - numbers.clip(seen[0], seen[-1])) * np.median(lengths)


@lru_cache(maxsize=2)
def described_model(text: str, timing: Timing) -> SignalModel:
    description = parse_sequence(text)
    if (n_images := description.actions.count("image")) != timing.n_contrasts:
        raise ValueError(f"the sequence has {n_images} images, but the scan has {timing.n_contrasts} contrasts")
    readout = replace(timing, **description.readout).full_readout()
    events, period_ms = _laid_out(description.untriggered, readout.duration_ms)
    if description.beats:
        times = _beat_times(description.beats, timing)
        period_ms = times[-1] - times[0]
        for steps, time in zip(description.beats, times, strict=False):
            in_beat, end = _laid_out(steps, readout.duration_ms)
            anchor = next((event.start_ms for event in in_beat if event.action in ("image", "dummy")), end)
            events += [replace(event, start_ms=event.start_ms - anchor + time) for event in in_beat]
    contrasts = iter(range(n_images))
    events = [replace(event, value=next(contrasts)) if event.action == "image" else event for event in events]
    count = {1: 2048, 2: 400, 3: 72}[len(description.mapped)]
    axes = {name: (t1_axis if name == "T1" else t2_axis)(count) for name in description.mapped} | description.ranges
    repeats = period_ms if timing.period_ms else None
    return bloch_model(events, readout, repeats, axes, description.mapped, timing.assumed)
