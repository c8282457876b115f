"""A MOLLI's inversion times, which follow the heartbeats that the time stamps record."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...mrd.clock import TICK_S, TICKS_S, Clock
from ...mri.arrays import Array

BEAT_LIMITS_MS = 250, 3000
USUAL_BEATS_MS = 330, 1700  # 180 to 35 a minute
MAX_SURE_BEAT_MS = 1400  # a slower heart may as well be a quick one, stamped in milliseconds
SINGLE_SHOT_TR_MS = 1.5, 5
REST = 1.6  # heartbeats: a longer gap comes before an inversion
AGREEMENT_MS = 10  # between a listed time and a stamp, which is that of one line of its shot


def _ticks(heads: Sequence[Any], clock: Clock) -> Array:
    """Of each contrast, since the earliest."""
    first = heads[0].acquisition_time_stamp
    ticks = np.array([clock.seconds_between(first, head.acquisition_time_stamp) for head in heads]) / clock.tick_s
    return np.rint(ticks - ticks.min())


def _beat(times: Array) -> float:
    """Most gaps between images are one heartbeat. 0 if images share a stamp."""
    gaps = np.sort(np.diff(np.sort(times)))
    return float(gaps[(len(gaps) - 1) // 2]) if len(gaps) and gaps[0] else 0


def tick_by_heartbeat(heads: Sequence[Any], clock: Clock) -> float | None:
    """The tick that makes the heartbeat and the TR usual ones; None if that leaves a doubt."""
    beat = _beat(_ticks(heads, clock))
    ticks = [tick for tick in TICKS_S if USUAL_BEATS_MS[0] <= 1000 * tick * beat <= USUAL_BEATS_MS[1]]
    paced = [t for t in ticks if SINGLE_SHOT_TR_MS[0] <= 1000 * t * clock.ticks_a_readout <= SINGLE_SHOT_TR_MS[1]]
    ticks = paced or ticks
    return ticks[0] if len(ticks) == 1 or (ticks and 1000 * TICK_S * beat <= MAX_SURE_BEAT_MS) else None


def molli_times(heads: Sequence[Any], listed: tuple[float, ...], clock: Clock, gadget: str) -> tuple[float, ...]:
    """The times by the stamps. The header's `listed` ones stand where the stamps agree with them, or say nothing."""
    ticks, is_whole = _ticks(heads, clock), len(listed) == len(heads)
    found = _inversions(heads, listed, ticks)
    if found is None:
        return listed
    first_ms, since = found
    tried = [clock.tick_s] if clock.known_tick_s else TICKS_S
    if is_whole and any(np.abs(first_ms + 1000 * tick * since - listed).max() <= AGREEMENT_MS for tick in tried):
        return listed
    beat_ms = 1000 * clock.tick_s * _beat(ticks)
    if clock.is_coarse or not BEAT_LIMITS_MS[0] <= beat_ms <= BEAT_LIMITS_MS[1]:
        if is_whole:
            return listed
        raise ValueError(
            f"the time stamps do not give the heartbeats, at {1000 * clock.tick_s:g} ms a tick; "
            f"set {gadget}.tick_ms or {gadget}.times_ms"
        )
    if not clock.known_tick_s:
        raise ValueError(
            f"the time stamps give a heartbeat of {beat_ms:.0f} ms if a tick is {1000 * TICK_S:g} ms, and nothing in "
            f"the scan confirms that; set {gadget}.tick_ms"
        )
    return tuple((first_ms + 1000 * clock.tick_s * since).tolist())


def _inversions(heads: Sequence[Any], listed: tuple[float, ...], ticks: Array) -> tuple[Array, Array] | None:
    """For each contrast, its inversion's first time in ms and the ticks since that image; None if they are unknown."""
    order = ticks.argsort(kind="stable")
    rests = np.append(True, np.diff(ticks[order]) > REST * _beat(ticks))
    if all(head.user_int[4] > 0 for head in heads):
        # Gadgetron's convention: the inversion's first time and its number.
        times = np.array([head.user_int[4] for head in heads], float)[order]
        numbers = np.array([head.user_int[5] for head in heads])[order]
        starts = np.append(True, (np.diff(numbers) != 0) | ((np.diff(times) != 0) & rests[1:]))
    elif len(listed) == len(heads):
        times = np.array(listed)[order]
        starts = np.append(True, np.diff(times) < BEAT_LIMITS_MS[0])
        if (starts & ~rests).any() or not _beat(ticks):  # the list is not in the order in which the images were read
            return None
    elif _beat(ticks) and len(listed) == rests.sum() < len(heads):  # the first time of each inversion
        starts, times = rests, np.array(listed)[np.cumsum(rests) - 1]
    else:
        return None
    first = np.flatnonzero(starts)[np.cumsum(starts) - 1]
    back = order.argsort()
    return times[first][back], (ticks[order] - ticks[order][first])[back]
