"""One slice's beats, or the reason why it gets no numbers."""

from dataclasses import dataclass, replace

import numpy as np

from ...mri.arrays import Array
from .beats import (
    MIN_STROKE_JITTERS,
    MIN_STROKE_SHARE,
    Beat,
    find_beats,
    jitter_of,
    only_beat,
    smoothed,
    usual_interval_s,
    usual_stroke,
)
from .contours import thin_share, values_at
from .movies import MIN_FRAMES, Movie
from .tracking import Track, follow

# Each limit lies between the ventricles of the training cines and the other bright things in them.
MIN_CONTRAST = 0.3
# The least edge and fill, in the slice's better frames. Where trabeculae fill more of it, the wall must be plainer.
WALL_LIMITS = (0.35, 0.8), (0.46, 0.7)
MIN_BLOOD_FILL = 0.3  # below which there is no cavity at all
MIN_FRAME_EDGE = 0.05
MAX_OPEN_SHARE = 0.1  # a smaller gap in the wall is bridged
MAX_DISAGREEMENT = 0.25  # of the end-diastolic area, between following forward and backward
MIN_SWEEP = 0.2  # of the blood's contrast, lost where the wall has passed; a contour adrift on still tissue shows none
MIN_EF_PERCENT = 5
MIN_DIAMETER_MM, MIN_APEX_DIAMETER_MM, MAX_DIAMETER_MM = 18, 8, 105
VESSEL_DIAMETER_MM, VESSEL_EF_PERCENT = 35, 30  # an aorta stays within both
CLOSED_SHARE = 0.25  # of the end-diastolic area: a cavity so small may show no edge
MAX_THIN_SHARE, APEX_DIAMETER_MM = 0.5, 50  # more thin wall is the right ventricle's, or that of a narrower apex
MAX_LEAKING_SHARE = 1 / 3  # of the frames or beats, for the others to be trusted


class NoVentricle(ValueError):
    """There is no blood pool."""


class NoBeat(ValueError):
    """There is a blood pool, but its wall or its beat cannot be followed."""


@dataclass
class SliceFunction:
    movie: Movie
    track: Track
    volumes_ml: Array  # of each frame, smoothed
    is_trusted: Array
    beats: list[Beat]  # none if the slice is akinetic
    n_leaking_beats: int = 0

    @property
    def centre_pixel(self) -> tuple[float, float]:
        """The cavity's usual place, (x, y) in the whole image."""
        centres = np.array([contour.centre for contour in self.track.contours])[self.is_trusted]
        x, y = np.median([centres.real, centres.imag], 1) / self.movie.pixel_mm + self.movie.corner
        return float(x), float(y)


def _sweep(movie: Movie, track: Track, beat: Beat) -> float:
    full, empty = track.contours[beat.ed_frame], track.contours[beat.es_frame]
    between, fit = (full.points + empty.points) / 2, track.forward[beat.ed_frame]
    before, after = (values_at(movie.frames[n], movie.pixel_mm, between) for n in (beat.ed_frame, beat.es_frame))
    return float(np.average(before - after, weights=(full.radii - empty.radii).clip(1e-6)) / fit.blood / fit.contrast)


def _beats(movie: Movie, raw_ml: Array) -> tuple[Array, list[Beat], float]:
    """The smoothed volumes, their beats, and the usual stroke. No beat spans a pause."""
    runs = np.split(np.arange(len(raw_ml)), np.flatnonzero(movie.follows_pause))
    jitter = jitter_of(raw_ml)
    volumes = np.concatenate([smoothed(raw_ml[run], movie.frame_s, jitter) for run in runs])
    stroke = usual_stroke(volumes[movie.is_settled], movie.frame_s)
    min_stroke = max(MIN_STROKE_SHARE * stroke, MIN_STROKE_JITTERS * jitter, 1e-6)
    beats = [
        replace(beat, ed_frame=int(run[beat.ed_frame]), es_frame=int(run[beat.es_frame]))
        for run in runs
        if len(run) > 2
        for beat in find_beats(volumes[run], movie.times_s[run], min_stroke, movie.times_s[movie.is_settled][0])
    ]
    if movie.is_one_beat and len(beats) < 2:
        beats = only_beat(volumes, movie.times_s, min_stroke) or beats
    return volumes, beats, stroke


def _leaks(track: Track, full_mm2: float) -> Array:
    """For each frame."""
    is_faint = (track.both_ways("edge").max(0) < MIN_FRAME_EDGE) & (track.areas_mm2 > CLOSED_SHARE * full_mm2)
    is_unsure = np.ptp(track.both_ways("area_mm2"), axis=0) > MAX_DISAGREEMENT * full_mm2
    return is_faint | is_unsure | (track.both_ways("open_share").mean(0) > MAX_OPEN_SHARE)


def _leak_error(movie: Movie, leaks: Array) -> NoBeat:
    return NoBeat(
        f"the contour leaks in {leaks.sum()} of {len(leaks)} frames, first at {movie.times_s[leaks.argmax()]:.2f} s: "
        "no closed wall shows, as in the right ventricle, the outflow tract, a long-axis view or a streaky image"
    )


def measure_slice(movie: Movie, pixel: tuple[float, float], beside: SliceFunction | None = None) -> SliceFunction:
    """From `pixel` (x, y) in the blood pool. A slice `beside` a measured one may be an apex, or akinetic."""
    if not (track := follow(movie, movie.place_of(pixel))):
        raise NoVentricle("no bright cavity lies around the point")
    settled = movie.is_settled
    contrast, edge, fill = (
        np.percentile(track.both_ways(name)[:, settled], 75) for name in ("contrast", "edge", "fill")
    )
    full_mm2 = float(np.percentile(track.areas_mm2[settled], 90))
    diameter_mm = 2 * (full_mm2 / np.pi) ** 0.5
    if contrast < MIN_CONTRAST or fill < MIN_BLOOD_FILL:
        raise NoVentricle("no bright cavity with a darker wall lies around the point")
    if not (MIN_APEX_DIAMETER_MM if beside else MIN_DIAMETER_MM) <= diameter_mm <= MAX_DIAMETER_MM:
        raise NoVentricle(f"what lies around the point is {diameter_mm:.0f} mm across, unlike a ventricle")

    volumes, beats, stroke = _beats(movie, track.areas_mm2 * movie.thickness_mm / 1000)
    ef_percent, leaks = 100 * stroke / np.percentile(volumes[settled], 90), _leaks(track, full_mm2) & settled
    is_walled = any(edge >= min_edge and fill >= min_fill for min_edge, min_fill in WALL_LIMITS)
    is_still = ef_percent < MIN_EF_PERCENT or (
        beats and np.median([_sweep(movie, track, b) for b in beats]) < MIN_SWEEP
    )
    # Beyond the apex lies a cap of muscle, which is as still as an akinetic cavity, but dimmer.
    min_blood = beside.track.usual("blood") * (1 - beside.track.usual("contrast") / 2) if beside else np.inf
    if is_still and track.usual("blood") < min_blood:
        raise NoVentricle("what lies around the point does not beat")
    if leaks[settled].mean() > MAX_LEAKING_SHARE:
        raise _leak_error(movie, leaks)
    if not is_walled:
        raise NoBeat("no clear ring of muscle lies around the point, as in the right ventricle or a streaky image")
    fullest = np.flatnonzero(settled & (track.areas_mm2 >= full_mm2))
    thin = np.median([thin_share(movie.frames[n], movie.pixel_mm, track.forward[n]) for n in fullest])
    if thin > MAX_THIN_SHARE and diameter_mm > (APEX_DIAMETER_MM if beside else VESSEL_DIAMETER_MM):
        raise NoBeat("the contour lies in the right ventricle or leaks around it: most of its wall is too thin")
    if is_still:
        return SliceFunction(movie, track, volumes, settled & ~leaks, [])
    if not beside and diameter_mm < VESSEL_DIAMETER_MM and ef_percent < VESSEL_EF_PERCENT:
        raise NoVentricle(
            f"what lies around the point is {diameter_mm:.0f} mm across and barely contracts, like a vessel"
        )
    if not beats:
        raise NoBeat(
            f"no whole heartbeat shows in {np.ptp(movie.times_s):.1f} s: a gated cine must start and end nearly full, "
            "and a real-time scan needs about 3 s"
        )
    if (n_frames := usual_interval_s(beats) / movie.frame_s) < MIN_FRAMES - 0.5:
        raise NoBeat(f"a heartbeat has only {n_frames:.0f} frames, which miss end-systole; it needs {MIN_FRAMES}")
    sound = [beat for beat in beats if not leaks[[beat.ed_frame, beat.es_frame]].any()]
    sound = [beat for beat in sound if leaks[beat.ed_frame : beat.es_frame].sum() <= 1]
    if len(sound) < (1 - MAX_LEAKING_SHARE) * len(beats):
        raise _leak_error(movie, leaks)
    return SliceFunction(movie, track, volumes, settled & ~leaks, sound, len(beats) - len(sound))
