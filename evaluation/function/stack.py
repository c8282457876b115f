"""A stack of slices: finding the ventricle in each, and summing them by Simpson's rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import spatial

from ...gadgets.radial.planes import TURN
from ...mrd.clock import TICK_S
from ...mri.arrays import Array
from .beats import ECTOPIC, REGULAR, Beat, usual_interval_s
from .breathing import with_breathing
from .movies import Movie
from .slices import NoBeat, NoVentricle, SliceFunction, measure_slice

MIN_SPACING_MM = 1  # nearer slices are one, scanned twice
MAX_SPACING_MM = 40  # a basal, a middle and an apical slice lie nearer
COARSE_SPACING_MM = 20
MATCH_SHARE, MATCH_MM = (
    0.35,
    1.5,
)  # of the breath's depth, or at least: beats further apart are summed only if none match
MIN_BREATH_S = 4
SLOW_BEAT_S = 1.35  # a slower heart is rarer than stamps in ms, which make a beat seem 2.5 times as long


@dataclass
class Study:
    slices: list[SliceFunction]  # in their order through the heart
    heights_mm: Array  # that each stands for: its thickness, and in a stack its gap too
    beats: list[Beat]  # of the one slice, or of the whole stack
    notes: list[str]
    is_stack: bool = False

    @property
    def is_timed(self) -> bool:
        return all(result.movie.is_timed for result in self.slices)


def _depths_mm(movies: Sequence[Movie]) -> Array:
    first, remedy = movies[0], "choose one slice or one stack with --slices"
    for movie in movies[1:]:
        if np.abs(movie.axes - first.axes).max() > TURN or not np.allclose(movie.pixel_mm, first.pixel_mm, rtol=1e-3):
            raise ValueError(f"slices {first.number} and {movie.number} differ in orientation or pixel size; {remedy}")
    offsets = np.array([movie.position_mm - first.position_mm for movie in movies])
    # Images that give no orientation are taken to lie squarely above one another.
    normal = np.cross(*first.axes) if first.axes.any(1).all() else max(offsets, key=np.linalg.norm)
    depths = offsets @ normal / (np.linalg.norm(normal) or 1)
    order = depths.argsort(kind="stable")
    for one, other, gap in zip(order, order[1:], np.diff(depths[order]), strict=False):
        if not MIN_SPACING_MM <= gap <= MAX_SPACING_MM:
            raise ValueError(
                f"slices {movies[one].number} and {movies[other].number} lie {gap:.1f} mm apart by their positions, "
                f"and a stack needs {MIN_SPACING_MM} to {MAX_SPACING_MM} mm; {remedy}"
            )
    return depths


def _carried(result: SliceFunction, movie: Movie) -> tuple[float, float]:
    """The cavity's centre, as a pixel of the next slice, whose field of view may be shifted."""
    x, y = result.centre_pixel + movie.axes @ (result.movie.position_mm - movie.position_mm) / movie.pixel_mm
    return float(x), float(y)


def _measure_stack(
    movies: Sequence[Movie], pixel: tuple[float, float], start: int
) -> tuple[list[SliceFunction], list[str]]:
    """Outward from `start`, each way, to where the ventricle ends."""
    try:
        results = {start: measure_slice(movies[start], pixel)}
    except (NoVentricle, NoBeat) as error:
        where = f" of slice {movies[start].number}" if len(movies) > 1 else ""
        raise ValueError(
            f"no volumes from point {pixel[0]:g},{pixel[1]:g}{where}: {error}. The point must lie in the left "
            "ventricle's blood pool, in a short-axis slice, and is column,row from 0"
        ) from None
    failures: dict[int, ValueError] = {}
    for indices in range(start + 1, len(movies)), range(start - 1, -1, -1):
        last = results[start]
        for index in indices:
            try:
                last = results[index] = measure_slice(movies[index], _carried(last, movies[index]), beside=last)
            except (NoVentricle, NoBeat) as error:
                failures[index] = error
    low = max((index for index in failures if index < start), default=-1)
    high = min((index for index in failures if index > start), default=len(movies))
    for index, is_hole in (low, min(results) < low), (high, max(results) > high):
        if is_hole or isinstance(failures.get(index), NoBeat):
            sound = ",".join(map(str, sorted(movie.number for movie in movies[low + 1 : high])))
            raise ValueError(
                f"no volumes for the stack, because of slice {movies[index].number}: {failures[index]}. If that slice "
                f"lies beyond the base or the apex, add --slices {sound}"
            )
    left_out = ", ".join(str(movies[index].number) for index in sorted(failures))
    notes = [f"No ventricle was found in these slices, which count as beyond its base or apex: {left_out}."]
    return [results[index] for index in sorted(results)], notes if failures else []


def _candidates(result: SliceFunction) -> list[Beat]:
    """The beats that a sum may take. An akinetic slice has one volume."""
    if not result.beats:
        volume = float(np.median(result.volumes_ml[result.is_trusted]))
        return [Beat(0, 0, 0, volume, volume)]
    regular = [beat for beat in result.beats if beat.rhythm == REGULAR]
    if not regular:
        raise ValueError(f"slice {result.movie.number} has no regular beat to add to the stack; scan it for longer")
    return regular


def _summed(results: Sequence[SliceFunction], heights_mm: Array, leader: SliceFunction) -> tuple[list[Beat], list[str]]:
    """For each regular beat of `leader`, the sum of the beats nearest to it in breathing, at both ends of systole."""
    leading = _candidates(leader)
    places = np.array([beat.breathing_mm for beat in leading])
    tolerance_mm = max(MATCH_SHARE * max(max(beat.breathing_mm) for each in results for beat in each.beats), MATCH_MM)
    totals, misses_mm = np.zeros((len(leading), 2)), np.zeros(len(leading))
    for result, height_mm in zip(results, heights_mm, strict=True):
        own = _candidates(result)
        volumes = np.array([(beat.edv_ml, beat.esv_ml) for beat in own]) * height_mm / result.movie.thickness_mm
        if result is not leader and result.beats:
            misses, nearest = spatial.KDTree([beat.breathing_mm for beat in own]).query(places, p=np.inf)
            volumes, misses_mm = volumes[nearest], np.maximum(misses_mm, misses)
        totals += volumes
    beats = [
        replace(beat, edv_ml=float(edv), esv_ml=float(esv))
        for beat, (edv, esv), miss_mm in zip(leading, totals, misses_mm, strict=True)
        if miss_mm <= max(tolerance_mm, misses_mm.min())
    ]
    note = (
        f"No phase of breathing has a regular beat in every slice. The nearest were summed, which lie up to "
        f"{misses_mm.min():.1f} mm apart; scan each slice for two breaths."
    )
    return beats, [note] if misses_mm.min() > tolerance_mm else []


def _notes_on(result: SliceFunction, in_stack: bool) -> list[str]:
    name, movie = f"Slice {result.movie.number}", result.movie
    breathes = any(max(beat.breathing_mm) > MATCH_MM for beat in result.beats)
    n_ectopic = sum(beat.rhythm == ECTOPIC for beat in result.beats)
    n_leaking = result.n_leaking_beats
    notes = {
        f"{name}: the contour leaks in {n_leaking} of its beats, which get no numbers.": n_leaking,
        f"{name} does not contract; it adds one volume to both EDV and ESV.": not result.beats,
        f"{name}: ectopic beats, {n_ectopic} of {len(result.beats)}, are left out of the stack.": in_stack
        and n_ectopic,
        f"{name} is shorter than a breath, so its phases of breathing are uncertain.": (
            in_stack and breathes and np.ptp(movie.times_s) < MIN_BREATH_S
        ),
    }
    return [text for text, holds in notes.items() if holds]


def _notes_on_time(result: SliceFunction) -> list[str]:
    movie = result.movie
    if not movie.is_timed:
        return ["The images have no usable time stamps, so there is no heart rate; give --frame-ms."]
    if movie.tick_s and (movie.tick_s != TICK_S or usual_interval_s(result.beats) > SLOW_BEAT_S):
        return [
            f"Time stamps were read in ticks of {1000 * movie.tick_s:g} ms, which gives a frame every "
            f"{1000 * movie.frame_s:.0f} ms; if that is wrong, so is the heart rate: give --frame-ms."
        ]
    return []


def measure(movies: Sequence[Movie], pixel: tuple[float, float], number: int | None = None) -> Study:
    """From `pixel` (x, y) in the blood pool of slice `number`, by default the middle one."""
    depths = _depths_mm(movies)
    depth_of = {movie.number: depth for movie, depth in zip(movies, depths, strict=True)}
    movies = sorted(movies, key=lambda movie: depth_of[movie.number])
    numbers = [movie.number for movie in movies]
    if number is not None and number not in numbers:
        raise ValueError(f"the point is in slice {number}, but the slices are {', '.join(map(str, sorted(numbers)))}")
    start = len(movies) // 2 if number is None else numbers.index(number)
    results, notes = _measure_stack(movies, pixel, start)
    results = with_breathing(results)
    leader = next(result for result in results if result.movie is movies[start])
    notes += _notes_on_time(leader)
    notes += [text for result in results for text in _notes_on(result, len(movies) > 1)]
    if len(movies) == 1:
        return Study(results, np.array([movies[0].thickness_mm]), results[0].beats, notes)
    # Each slice stands for half the way to either neighbour, and the stack's ends for as much again.
    spacings = dict(zip(numbers, np.gradient(np.sort(depths)), strict=True))
    heights_mm = np.array([spacings[result.movie.number] for result in results])
    if heights_mm.max() > COARSE_SPACING_MM:
        notes.append(f"Slices lie up to {np.diff(np.sort(depths)).max():.0f} mm apart, so their sum is rough.")
    beats, mismatch = _summed(results, heights_mm, leader)
    return Study(results, heights_mm, beats, notes + mismatch, is_stack=True)
