"""One radial slice: the methods' movies against the reference, as scores and pictures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from ..mri.arrays import Array, brightness
from . import figures
from .case import Case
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

N_GRIDDED_FRAMES = 3
SPOKE_COUNTS = 10, 16, 25, 40, 63, 100, 160, 250, 400
CURVE_LABELS = {"static": "still heart", "dynamic": "sliding window"}
SAME_TIME_S = 0.004  # time stamps count in 2.5 ms
TURNED_LIKENESS = 1.02  # times the unturned one, which a nearly symmetric object does not reach by chance
WHITE = 1.4  # times the brightness of tissue
_NEEDS_BOTH = "CNR and edge sharpness need both a disc in the blood and a line across the wall."


@dataclass
class Movie:
    pixels: Array  # (frames, y, x)
    times_s: Array  # of each frame's last spoke, rising

    @property
    def white(self) -> float:
        """The top of a window that suits it."""
        return (
            WHITE * float(np.median([brightness(frame) for frame in self.pixels[:: -(-len(self.pixels) // 16)]])) or 1
        )

    def _take(self, numbers: Array) -> Array:
        """Blank for -1."""
        pixels = self.pixels[numbers]
        pixels[numbers < 0] = 0
        return pixels

    def _newest(self, times_s: Array) -> Array:
        return np.searchsorted(self.times_s, times_s, "right") - 1

    def shown_at(self, times_s: Array) -> Array:
        """Its newest frame at each time, and a blank one before its first."""
        return self._take(self._newest(times_s))

    def next_from(self, times_s: Array) -> Array:
        """Its first frame that ends at each time or later, or else its last."""
        return self.pixels[np.searchsorted(self.times_s, times_s).clip(max=len(self.pixels) - 1)]

    def between(self, start_s: float, stop_s: float) -> "Movie":
        """What is shown from one time to the other."""
        first, last = self._newest(np.array([start_s, stop_s]))
        frames = slice(max(first, 0), last + 1)
        return Movie(self.pixels[frames], self.times_s[frames].clip(min=start_s))

    def paired_with(self, times_s: Array) -> tuple[Array, Array]:
        """A frame for each of the rising `times_s`, and whether the two are each other's nearest.

        Where they are not, it is the frame that is shown at that time.
        """
        own = self.times_s
        nearest, back = (np.searchsorted((a[1:] + a[:-1]) / 2, b) for a, b in ((own, times_s), (times_s, own)))
        reach = max(np.median(np.diff(times_s)) if len(times_s) > 1 else 0, SAME_TIME_S)
        paired = (back[nearest] == np.arange(len(times_s))) & (np.abs(own[nearest] - times_s) <= reach)
        return self._take(np.where(paired, nearest, self._newest(times_s))), paired


class _Curve(NamedTuple):
    """Gridding's scores, by their names, with each count of spokes."""

    counts: list[int]
    scores: dict[str, list[float]]


@dataclass
class _Aligned:
    """A method's movie on the reference's frames, with the reference's shading."""

    whole: Array
    heart: Array
    paired: Array  # a mask of the frames for which it has an image
    scored: Array  # and of those that are steady too
    errors: dict[str, Array]  # of the heart, in each frame
    is_turned: bool


def steady_frames(starts: list[int], n_frames: int) -> Array:
    """A mask of the frames after each plane's warm-up."""
    steady = np.zeros(n_frames, bool)
    for start, end in pairwise([*starts, n_frames]):
        steady[start + min(WARM_UP_FRAMES, (end - start) // 2) : end] = True
    return steady


class Gridding(Protocol):
    """What gridding makes of the scan, as a yardstick."""

    def movie(self) -> Movie:
        """Of each frame's own spokes."""

    def images(self, number: int, still: bool) -> list[Array]:
        """For a frame of the reference, with each of SPOKE_COUNTS that the scan has up to it.

        If `still`, the spokes are sampled anew from that frame, and any count can be had.
        """


class MovieCase:
    def __init__(self, reference: Movie, label: str, gridding: Gridding) -> None:
        self.times_s, self.label, self._gridding = reference.times_s, label, gridding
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
        by_frame = [self._gridding.images(frame, still) for frame in frames]
        for count, *images in zip(SPOKE_COUNTS, *by_frame, strict=False):
            hearts = heart(np.array(images))
            curve.counts.append(count)
            for name, values in frame_errors(hearts * shading(hearts, truth), truth).items():
                curve.scores[name].append(float(values.mean()))
        return curve

    def _steady_in(self, plane: slice) -> Array:
        return np.flatnonzero(self.steady[plane]) + plane.start

    def _aligned(self, method: str, movie: Movie) -> _Aligned:
        pixels, paired = movie.paired_with(self.times_s)
        scored = self.steady & paired
        if not scored.any():
            raise ValueError(f"the time stamps of {method} match none of the frames that are scored")
        inner, whole = self._shaded(pixels, scored, heart), self._shaded(pixels, scored, np.asarray)
        is_turned = _looks_turned(pixels[scored].mean(0), self.reference[scored].mean(0))
        return _Aligned(whole, inner, paired, scored, frame_errors(inner, heart(self.reference)), is_turned)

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
        lag = lag_frames(movie.heart[longest], heart(self.reference)[longest], movie.paired[longest])
        return {"lag_ms": lag * self.frame_ms}

    def _edge_scores(self, movie: _Aligned, blood: Array, line: Sequence[float]) -> dict[str, float]:
        found, best = (edge_measures(images[movie.scored], blood, line) for images in (movie.whole, self.reference))
        return {f"{name}_percent": 100 * found[name] / (best[name] or np.nan) for name in found}

    def case(self, movies: Mapping[str, Movie], regions: Regions, with_pictures: bool) -> Case:
        case, aligned = Case(self.label, {}), {method: self._aligned(method, movie) for method, movie in movies.items()}
        curves = {"static": self._gridding_curve(True), "dynamic": self._gridding_curve(False)}
        gridded = self._aligned("gridding", self._gridding.movie()).errors if len(self.planes) > 1 else {}
        blood, line = _blood_and_line(regions, self.reference.shape)
        for method, movie in aligned.items():
            scores = self._error_scores(movie) | self._gridding_scores(movie, curves, gridded) | self._lag_scores(movie)
            case.scores[method] = scores | (self._edge_scores(movie, blood, line) if blood is not None and line else {})
            if movie.is_turned:
                case.notes.append(f"{method} looks mirrored or turned, so its scores mean little.")
        if (blood is None) != (line is None):
            case.notes.append(_NEEDS_BOTH)
        case.facts.append(
            "Against the reference, its peak is 1, each plane's first frames are left out, and one smooth shading is "
            "fitted to each movie. The heart is the central half of each side. “Never” means that gridding does not "
            "reach that score with any number of spokes."
        )
        if with_pictures:
            self._draw(case, aligned, curves)
        return case

    def _draw(self, case: Case, aligned: Mapping[str, _Aligned], curves: Mapping[str, _Curve]) -> None:
        errors = {
            name: np.sqrt(np.square(movie.whole[movie.scored] - self.reference[movie.scored]).mean(0))
            for name, movie in aligned.items()
        }
        by_time = {
            key.upper(): {
                name: (self.times_s[movie.paired], movie.errors[key][movie.paired]) for name, movie in aligned.items()
            }
            for key in ("ssim", "mse")
        }
        by_spokes = {
            key.upper(): {CURVE_LABELS[kind]: (n, values[key]) for kind, (n, values) in curves.items()}
            for key in ("ssim", "mse")
        }
        top = Movie(self.reference, self.times_s).white / 6
        case.pictures["Root-mean-square error, after the fitted shading"] = figures.panels(
            errors, (0, top), "inferno", "of the reference's peak"
        )
        if len(self.reference) > 1:
            case.pictures["The heart, frame by frame"] = figures.plots(by_time, "time, s", ["MSE"])
        case.pictures["Gridding of a still heart and by a sliding window"] = figures.plots(
            by_spokes, "spokes", ["MSE", "spokes"], "o-"
        )


def _blood_and_line(regions: Regions, shape: tuple[int, ...]) -> tuple[Array | None, Sequence[float] | None]:
    return next(iter(regions.discs(shape).values()), None), regions.line(shape)


def case_without_reference(movies: Mapping[str, Movie], regions: Regions, shape: tuple[int, ...]) -> Case:
    """Of the measures of a movie, only CNR has a meaning by itself."""
    case, (blood, line) = Case("", {method: {} for method in movies}), _blood_and_line(regions, shape)
    if blood is not None and line:
        for method, movie in movies.items():
            steady = movie.pixels[steady_frames([0], len(movie.pixels))]
            case.scores[method]["cnr"] = edge_measures(steady, blood, line)["cnr"]
    elif regions.shapes:
        case.notes.append(_NEEDS_BOTH)
    return case


def profiles(movies: Mapping[str, Movie], times_s: Array) -> bytes:
    """What each movie shows of one column of the heart at `times_s`: the column in which the first one moves most."""
    first = next(iter(movies.values())).pixels
    column = int(heart(first[len(first) // 2 :]).var(0).sum(0).argmax())
    columns = {
        name: Movie(heart(movie.pixels)[..., column] / movie.white, movie.times_s).shown_at(times_s).T
        for name, movie in movies.items()
    }
    return figures.panels(columns, (0, 1), "gray", "of each movie's window", square=False)


def _looks_turned(mean: Array, reference: Array) -> bool:
    views = [np.rot90(view, turns) for view in (mean, mean.T) for turns in range(4)]
    likeness = [np.vdot(view, reference) for view in views if view.shape == reference.shape]
    return bool(max(likeness) > TURNED_LIKENESS * likeness[0])
