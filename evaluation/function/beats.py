"""Heartbeats in a curve of volumes, without an ECG."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage, signal, stats

from ...mri.arrays import Array
from ...mri.baselines.gating import MIN_BEAT_S
from .movies import MAX_BEAT_S

SMOOTHING_S = 0.15  # a parabola over this time keeps noise from deepening end-systole
MAX_SMOOTHING_JITTERS = 3
MIN_STROKE_SHARE = 0.2  # of the usual stroke: less than an ectopic beat ejects, more than diastasis sags
MIN_STROKE_JITTERS = 6  # noise alone seldom swings further
FULL_SHARE = 0.05  # of a stroke: so near its largest, the ventricle has not yet begun to eject
PREMATURE_SHARE = 0.8  # of the usual interval; sinus arrhythmia stays above it
PAUSE_SHARE = 1.6  # a beat has been dropped, or was too weak to see
N_NEIGHBOURS = 6  # intervals on either side, which give the usual one
CLOSING_SHARE = 0.7  # of the stroke, by which a gated cine's ends may lie below end-diastole
REGULAR, ECTOPIC, AFTER_ECTOPIC, AFTER_PAUSE = "regular", "ectopic", "after ectopic", "after pause"


@dataclass(frozen=True)
class Beat:
    ed_frame: int
    es_frame: int
    time_s: float  # of end-diastole
    edv_ml: float
    esv_ml: float
    rr_ms: float = np.nan  # since the beat before
    rhythm: str = REGULAR
    breathing_mm: tuple[float, float] = (np.nan, np.nan)  # at end-diastole and end-systole, from end-expiration

    @property
    def sv_ml(self) -> float:
        return self.edv_ml - self.esv_ml

    @property
    def ef_percent(self) -> float:
        return 100 * self.sv_ml / self.edv_ml


def usual_beats(beats: Sequence[Beat]) -> list[Beat]:
    """The regular ones, if there are any."""
    return [beat for beat in beats if beat.rhythm == REGULAR] or list(beats)


def usual_interval_s(beats: Sequence[Beat]) -> float:
    """NaN if no beat follows another."""
    timed = usual_beats([beat for beat in beats if np.isfinite(beat.rr_ms)])
    return float(np.median([beat.rr_ms for beat in timed])) / 1000 if timed else np.nan


def smoothed(volumes: Array, frame_s: float, jitter: float) -> Array:
    """No volume moves further than noise can have moved it, so a sharp end-systole keeps its depth."""
    width = min(2 * round(SMOOTHING_S / frame_s / 2) + 1, (len(volumes) - 1) | 1)
    changes = signal.savgol_filter(volumes, width, 2) - volumes if width > 3 else np.zeros(len(volumes))
    return (volumes + changes.clip(-MAX_SMOOTHING_JITTERS * jitter, MAX_SMOOTHING_JITTERS * jitter)).clip(0)


def jitter_of(volumes: Array) -> float:
    """The standard deviation of white noise with the curve's third differences, which a heartbeat barely has."""
    return float(stats.median_abs_deviation(np.diff(volumes, 3), scale="normal") / 20**0.5)


def usual_stroke(volumes: Array, frame_s: float) -> float:
    width = round(MAX_BEAT_S / frame_s)
    return float(np.median(ndimage.maximum_filter1d(volumes, width) - ndimage.minimum_filter1d(volumes, width)))


def _rhythms(intervals: Array) -> list[str]:
    """For beats that follow these intervals. The usual one is a mean, which a compensatory pause leaves as it was."""
    rhythms: list[str] = []
    for number, interval in enumerate(intervals):
        near = intervals[max(0, number - N_NEIGHBOURS) : number + N_NEIGHBOURS + 1]
        share = interval / stats.trim_mean(near[np.isfinite(near)], 0.2) if np.isfinite(interval) else 1
        if share < PREMATURE_SHARE:
            rhythms.append(ECTOPIC)
        else:
            rhythms.append(
                AFTER_ECTOPIC if rhythms[-1:] == [ECTOPIC] else AFTER_PAUSE if share > PAUSE_SHARE else REGULAR
            )
    return rhythms


def find_beats(volumes: Array, times_s: Array, min_stroke: float, from_s: float = 0) -> list[Beat]:
    """Those from `from_s` on that are seen to fill, eject, and begin to fill again, in a smooth curve with no pause."""
    spacing = max(1, int(MIN_BEAT_S / np.median(np.diff(times_s))))
    troughs = signal.find_peaks(-volumes, prominence=min_stroke, distance=spacing)[0]
    ejections = []
    for start, es in pairwise([0, *troughs]):
        edv, esv = volumes[start:es].max(), volumes[es]
        ed = start + np.flatnonzero(volumes[start:es] >= edv - FULL_SHARE * (edv - esv))[-1]
        while ed > start and volumes[ed - 1] - volumes[ed] > FULL_SHARE * (edv - esv) / 4:
            ed -= 1
        # Half way through ejection the curve is steep, so that moment times a beat to a fraction of a frame.
        falling = np.minimum.accumulate(volumes[ed : es + 1])
        is_seen = ed > 0 and times_s[ed] >= from_s
        middle_s = np.interp(-(edv + esv) / 2, -falling, times_s[ed : es + 1]) if is_seen else np.nan
        ejections.append(
            (int(ed), int(es), float(edv), middle_s, is_seen and edv - volumes[start : ed + 1].min() >= min_stroke)
        )
    intervals = np.diff([each[3] for each in ejections], prepend=np.nan)
    return [
        Beat(ed, es, float(times_s[ed]), edv, float(volumes[es]), 1000 * float(interval), rhythm)
        for (ed, es, edv, _, has_filled), interval, rhythm in zip(
            ejections, intervals, _rhythms(intervals), strict=True
        )
        if has_filled
    ]


def only_beat(volumes: Array, times_s: Array, min_stroke: float) -> list[Beat]:
    """That of a gated cine, which starts and ends nearly full."""
    ed, es = int(volumes.argmax()), int(volumes.argmin())
    beat = Beat(ed, es, float(times_s[ed]), float(volumes[ed]), float(volumes[es]))
    is_whole = min(volumes[0], volumes[-1]) >= beat.edv_ml - CLOSING_SHARE * beat.sv_ml
    return [beat] if is_whole and beat.sv_ml > min_stroke else []
