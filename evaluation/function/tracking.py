"""Following the endocardium from one point through every frame of a slice.

Each contour starts from its neighbour's, and so lags it where the edge is faint. The movie is therefore followed
forward and backward. A blend of the two has no lag, and their difference shows where the wall cannot be told.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import special

from ...mri.arrays import Array
from .contours import Contour, Fit, find_contour, fit_contour, values_at
from .movies import MAX_BEAT_S, Movie

N_SEED_FRAMES = 3
SEED_SPAN_S = 2 * MAX_BEAT_S  # about a breath
SEED_OFFSETS_MM = np.append(0, 14 * np.exp(2j * np.pi * np.arange(6) / 6))  # the point may lie by the wall
EDGE_PREFERENCE = 0.1  # the pass whose edge is better by this much counts e times the other
BLOOD_MEMORY_S = 1.0  # a closing cavity dims within a tenth of that, and a contrast agent washes out more slowly


@dataclass(frozen=True)
class Track:
    forward: list[Fit]  # for each frame
    backward: list[Fit]

    @cached_property
    def contours(self) -> list[Contour]:
        shares = special.expit(np.diff(self.both_ways("edge"), axis=0)[0] / EDGE_PREFERENCE)
        pairs = [(one.contour, other.contour) for one, other in zip(self.forward, self.backward, strict=True)]
        return [
            Contour(one.centre + share * (other.centre - one.centre), one.radii + share * (other.radii - one.radii))
            for (one, other), share in zip(pairs, shares, strict=True)
        ]

    @cached_property
    def areas_mm2(self) -> Array:
        return np.array([contour.area_mm2 for contour in self.contours])

    def both_ways(self, name: str) -> Array:
        """(2, frames) of one of a `Fit`'s measures."""
        return np.array([[getattr(fit, name) for fit in fits] for fits in (self.forward, self.backward)])

    def usual(self, name: str) -> float:
        return float(np.median(self.both_ways(name)))


def _seed(movie: Movie, point: complex) -> tuple[int, Fit] | None:
    """The frame, and its contour around the point, with the best edge. Bright frames are tried, as they are full."""
    settled = np.flatnonzero(movie.is_settled)
    early = settled[movie.times_s[settled] <= movie.times_s[settled[0]] + SEED_SPAN_S]
    around = point + np.outer(np.linspace(0, 1.5, 10), SEED_OFFSETS_MM)
    frames = sorted(early, key=lambda frame: -values_at(movie.frames[frame], movie.pixel_mm, around).mean())
    fits = [
        (int(frames[rank]), find_contour(movie.frames[frames[rank]], movie.pixel_mm, point + offset))
        for rank in np.linspace(0, len(frames) // 2, N_SEED_FRAMES).astype(int)
        for offset in SEED_OFFSETS_MM
    ]
    holding = [(frame, fit) for frame, fit in fits if fit.contour.contains(point)]
    return max(holding, key=lambda each: each[1].edge * each[1].fill, default=None)


def _through(movie: Movie, start: Fit, frames: Sequence[int]) -> list[Fit]:
    """`start` is the first frame's."""
    fits = [start]
    for before, frame in pairwise(frames):
        last, gap_s = fits[-1], abs(movie.times_s[frame] - movie.times_s[before])
        min_blood = last.blood * np.exp(-gap_s / BLOOD_MEMORY_S)
        fits.append(fit_contour(movie.frames[frame], movie.pixel_mm, last.contour, min_blood=min_blood, gap_s=gap_s))
    return fits


def follow(movie: Movie, point: complex) -> Track | None:
    """None if no cavity holds the point."""
    if not (seed := _seed(movie, point)):
        return None
    first, n_frames = int(movie.is_settled.argmax()), len(movie.frames)
    start = _through(movie, seed[1], range(seed[0], first - 1, -1))[-1]
    forward = _through(movie, start, range(first, n_frames))
    backward = _through(movie, forward[-1], range(n_frames - 1, -1, -1))[::-1]
    return Track(backward[:first] + forward, backward)
