"""One radial slice: the methods' movies against the reference, as scores and pictures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..mri.arrays import Array, brightness, crop
from . import figures
from .metrics import WARM_UP_FRAMES
from .movies import (
    edge_measures,
    equivalent_spokes,
    frame_errors,
    frames_to_recover,
    heart,
    lag_frames,
    plane_starts,
    shading,
)
from .regions import Regions
from .report import Case

MAX_SHOWN = 60
N_GRIDDED_FRAMES = 3
SPOKE_COUNTS = 10, 16, 25, 40, 63, 100, 160, 250, 400
SAME_TIME_S = 0.004  # time stamps count in 2.5 ms
MIN_PAIRED_SHARE = 0.4  # of the reference's frames; fewer do not show the motion
TURNED_LIKENESS = 1.02  # times the unturned one, which a nearly symmetric object does not reach by chance
WHITE = 1.4  # times the brightness of tissue


@dataclass
class Movie:
    pixels: Array  # (frames, y, x)
    times_s: Array  # of each frame's last spoke

    def at(self, times_s: Array) -> tuple[Array, Array]:
        """Its nearest frame at each of the rising `times_s`, and whether that time is also the frame's nearest."""
        order = self.times_s.argsort(kind="stable")
        rising = self.times_s[order]
        nearest, back = (np.searchsorted((a[1:] + a[:-1]) / 2, b) for a, b in ((rising, times_s), (times_s, rising)))
        reach = max(np.median(np.diff(times_s)) if len(times_s) > 1 else 0, SAME_TIME_S)
        paired = (back[nearest] == np.arange(len(times_s))) & (np.abs(rising[nearest] - times_s) <= reach)
        return self.pixels[order[nearest]], paired


class _Curve(NamedTuple):
    """Gridding's scores, by their names, with each count of spokes."""

    counts: list[int]
    scores: dict[str, list[float]]


@dataclass
class _Aligned:
    """A method's movie on the reference's frames, with the reference's shading."""

    whole: Array
    heart: Array
    scored: Array  # a mask of the frames
    errors: dict[str, Array]  # of the heart, in each frame
    is_turned: bool


def steady_frames(starts: list[int], n_frames: int) -> Array:
    """A mask of the frames after each plane's warm-up."""
    steady = np.zeros(n_frames, bool)
    for start, end in pairwise([*starts, n_frames]):
        steady[start + min(WARM_UP_FRAMES, (end - start) // 2) : end] = True
    return steady


class MovieCase:
    """`gridded(frame, n_spokes, still)` grids the spokes up to a frame, or samples that frame of the reference anew.

    It gives None where the scan has too few.
    """

    def __init__(self, reference: Movie, label: str, gridded: Callable[[int, int, bool], Array | None]) -> None:
        self.times_s, self.label, self._gridded = reference.times_s, label, gridded
        self.reference = reference.pixels / (reference.pixels.max() or 1)
        starts = plane_starts(self.reference)
        self.planes = [slice(*pair) for pair in pairwise([*starts, len(self.reference)])]
        self.steady = steady_frames(starts, len(self.reference))
        gaps = np.diff(self.times_s)  # single ones are rounded to ticks, and some may be pauses
        self.frame_ms = 1000 * float(gaps[gaps <= 2 * np.median(gaps)].mean()) if len(gaps) else np.nan

    def _shaded(self, pixels: Array, scored: Array, part: Callable[[Array], Array]) -> Array:
        shaded, reference = part(pixels).astype(np.float32), part(self.reference)
        for plane in self.planes:
            chosen = np.flatnonzero(scored[plane]) + plane.start if scored[plane].any() else plane
            shaded[plane] *= shading(shaded[chosen], reference[chosen])
        return shaded

    def _gridding_curve(self, still: bool) -> _Curve:
        last = self._steady_in(self.planes[-1])
        frames = np.unique(last[np.linspace(len(last) // 2, len(last) - 1, N_GRIDDED_FRAMES).astype(int)])
        curve, truth = _Curve([], {"ssim": [], "mse": []}), heart(self.reference[frames])
        for count in SPOKE_COUNTS:
            images = [self._gridded(frame, count, still) for frame in frames]
            if any(image is None for image in images):
                break
            hearts = heart(np.array(images))
            curve.counts.append(count)
            for name, values in frame_errors(hearts * shading(hearts, truth), truth).items():
                curve.scores[name].append(float(values.mean()))
        return curve

    def _steady_in(self, plane: slice) -> Array:
        return np.flatnonzero(self.steady[plane]) + plane.start

    def _aligned(self, method: str, movie: Movie) -> _Aligned:
        if any(have < want for have, want in zip(movie.pixels.shape[1:], self.reference.shape[1:], strict=True)):
            raise ValueError(f"the images of {method} are smaller than the scan's recon matrix")
        pixels, paired = movie.at(self.times_s)
        pixels, scored = crop(pixels, self.reference.shape[1:]), self.steady & paired
        if not scored.any():
            raise ValueError(f"the time stamps of {method} match none of the frames that are scored")
        inner, whole = self._shaded(pixels, scored, heart), self._shaded(pixels, scored, np.asarray)
        is_turned = _looks_turned(pixels[scored].mean(0), self.reference[scored].mean(0))
        return _Aligned(whole, inner, scored, frame_errors(inner, heart(self.reference)), is_turned)

    def _error_scores(self, movie: _Aligned) -> dict[str, float]:
        whole = frame_errors(movie.whole[movie.scored], self.reference[movie.scored])
        scores = {f"{name}_heart": float(values[movie.scored].mean()) for name, values in movie.errors.items()}
        return scores | {f"{name}_image": float(values.mean()) for name, values in whole.items()}

    def _gridding_scores(
        self, movie: _Aligned, curves: Mapping[str, _Curve], baseline: Mapping[str, Array]
    ) -> dict[str, float]:
        """The spokes that gridding needs to be as good, and the time to match the `baseline` in a new plane."""
        scores = {}
        for name, rising in ("ssim", True), ("mse", False):
            errors = movie.errors[name]
            for kind, curve in curves.items():
                if curve.counts:
                    mean = float(errors[movie.scored].mean())
                    scores[f"{kind}_spokes_{name}"] = equivalent_spokes(curve.counts, curve.scores[name], mean, rising)
            if waits := [frames_to_recover(errors[plane], baseline[name][plane], rising) for plane in self.planes[1:]]:
                scores[f"recovery_{name}_ms"] = float(np.median(waits)) * self.frame_ms
        return scores

    def _lag_scores(self, movie: _Aligned) -> dict[str, float]:
        longest = max(map(self._steady_in, self.planes), key=len)
        if movie.scored[longest].mean() <= MIN_PAIRED_SHARE:
            return {}
        return {"lag_ms": lag_frames(movie.heart[longest], heart(self.reference)[longest]) * self.frame_ms}

    def _edge_scores(self, movie: _Aligned, blood: Array, line: Sequence[float]) -> dict[str, float]:
        found, best = (edge_measures(images[movie.scored], blood, line) for images in (movie.whole, self.reference))
        return {f"{name}_percent": 100 * found[name] / (best[name] or np.nan) for name in found}

    def case(self, movies: Mapping[str, Movie], baseline: Movie, regions: Regions, with_pictures: bool) -> Case:
        """`baseline` is 10-spoke gridding, whose steady quality a method must regain after a change of plane."""
        case, aligned = Case(self.label, {}), {method: self._aligned(method, movie) for method, movie in movies.items()}
        curves = {"static": self._gridding_curve(True), "dynamic": self._gridding_curve(False)}
        gridded = frame_errors(self._shaded(baseline.at(self.times_s)[0], self.steady, heart), heart(self.reference))
        blood, line = next(iter(regions.discs(self.reference.shape).values()), None), regions.line(self.reference.shape)
        for method, movie in aligned.items():
            scores = self._error_scores(movie) | self._gridding_scores(movie, curves, gridded) | self._lag_scores(movie)
            case.scores[method] = scores | (self._edge_scores(movie, blood, line) if blood is not None and line else {})
            if movie.is_turned:
                case.notes.append(f"{method} looks mirrored or turned, so its scores mean little.")
        if (blood is None) != (line is None):
            case.notes.append("CNR and edge sharpness need both a disc in the blood and a line across the wall.")
        if with_pictures:
            self._draw(case, aligned, curves)
        return case

    def _draw(self, case: Case, aligned: Mapping[str, _Aligned], curves: Mapping[str, _Curve]) -> None:
        shown = {method: movie.whole for method, movie in aligned.items()}
        everything, white = {"reference": self.reference} | shown, WHITE * brightness(self.reference[-1])
        first = self.planes[1].start - MAX_SHOWN // 3 if len(self.planes) > 1 else len(self.reference) - MAX_SHOWN
        frames = slice(max(0, first), max(0, first) + MAX_SHOWN)
        case.movies = {name: figures.strip(movie[frames], white) for name, movie in everything.items()}
        case.n_frames = len(self.reference[frames])
        column = int(np.square(np.diff(heart(self.reference)[self.steady], axis=0)).sum((0, 1)).argmax())
        profiles = {name: heart(movie)[..., column].T for name, movie in everything.items()}
        errors = {
            name: np.sqrt(np.square(movie - self.reference)[self.steady].mean(0)) for name, movie in shown.items()
        }
        by_time = {
            key.upper(): {name: (self.times_s, movie.errors[key]) for name, movie in aligned.items()}
            for key in ("ssim", "mse")
        }
        by_spokes = {
            key.upper(): {kind: (n, values[key]) for kind, (n, values) in curves.items()} for key in ("ssim", "mse")
        }
        case.pictures = {
            "The heart's most moving column against time (x-t)": figures.panels(
                profiles, (0, white), "gray", "signal", False
            ),
            "Root-mean-square error": figures.panels(errors, (0, white / 6), "inferno", "of the reference's peak"),
            "The heart, frame by frame": figures.plots(by_time, "time, s", ["MSE"]),
            "Gridding of a still heart and by a sliding window": figures.plots(
                by_spokes, "spokes", ["MSE", "spokes"], "o-"
            ),
        }


def _looks_turned(mean: Array, reference: Array) -> bool:
    views = [np.rot90(view, turns) for view in (mean, mean.T) for turns in range(4)]
    likeness = [np.vdot(view, reference) for view in views if view.shape == reference.shape]
    return bool(max(likeness) > TURNED_LIKENESS * likeness[0])
