"""Running each method again without some spokes, and scoring its images on those."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby, pairwise
from typing import NamedTuple

import numpy as np

from ...gadgets.chain.joining import run_gadgets
from ...gadgets.chain.pipeline import Pipeline
from ...gadgets.gadget import Gadget
from ...gadgets.lalm import Lalm
from ...gadgets.messages import Frame, Message
from ...gadgets.outer_volume_removal import OuterVolumeRemoval
from ...mri.arrays import Array, Shape
from ...mri.radial.withheld import withheld_spokes
from ..case import Case
from ..magnitude_spokes import StillImage, WithheldSpokes, plane_powers
from ..movie_case import steady_frames
from ..movies import heart
from .methods import timed_run
from .radial_source import RadialSource, Series

ENOUGH_FRAMES = 16  # of a plane with more steady ones, only every second or third is scored
MAX_STEP = 3
FEW_SPOKES = 20  # the error differs much from angle to angle
STILL_SPOKES = 400  # a still image of 120 has streaks, and their phase favours smooth methods
STILL_REACH = 100  # spokes, whose frames share a still image


class _Scored(NamedTuple):
    first: int  # of the frame's spokes, among the plane's
    frame: Frame
    withheld: Array


def _numbers(frame: Frame) -> list[int]:
    """`RadialSource` gives each readout its own."""
    return [head.scan_counter for head in frame.heads]


def _without(frame: Frame, numbers: frozenset[int]) -> Frame:
    kept = [number not in numbers for number in _numbers(frame)]
    if all(kept):
        return frame
    heads = list(compress(frame.heads, kept))
    return replace(frame, kspace=frame.kspace.compress(kept, 1), trajectory=frame.trajectory[kept], heads=heads)


@dataclass
class _Withhold(Gadget):
    """Acts on frames rather than on readouts, so that every method's frames end where they did."""

    takes = Frame
    numbers: frozenset[int]

    def __post_init__(self) -> None:
        """It has no properties to check."""

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        restart = False
        for message in messages:
            if not isinstance(message, Frame):
                yield message
                continue
            frame, restart = _without(message, self.numbers), restart or message.restart
            if frame.heads:
                yield replace(frame, restart=restart)
                restart = False


class _Plane:
    def __init__(self, frames: Sequence[Frame], rng: np.random.Generator) -> None:
        self._frames, self._firsts = frames, np.cumsum([0, *(len(frame.heads) for frame in frames[:-1])])
        steady = [n for n in np.flatnonzero(steady_frames([0], len(frames))).tolist() if len(frames[n].heads) > 1]
        self.scored = [
            _Scored(self._firsts[n], frames[n], withheld_spokes(len(frames[n].heads), rng))
            for n in steady[:: np.clip(len(steady) // ENOUGH_FRAMES, 1, MAX_STEP)]
        ]
        self.numbers = frozenset(n for each in self.scored for n in compress(_numbers(each.frame), each.withheld))

    def _still(self, near: _Scored, shape: Shape) -> StillImage:
        chosen, count = [], 0
        for index in np.abs(self._firsts - near.first).argsort(kind="stable"):
            if count < STILL_SPOKES and self._frames[index].kspace.shape[::2] == near.frame.kspace.shape[::2]:
                chosen.append(_without(self._frames[index], self.numbers))
                count += len(chosen[-1].heads)
        kspace, trajectory = zip(*((frame.kspace, frame.trajectory) for frame in chosen), strict=True)
        return StillImage(np.concatenate(kspace, 1), np.concatenate(trajectory), shape)

    def spokes(self, shape: Shape) -> Iterator[WithheldSpokes]:
        """Of each scored frame."""
        for _, run in groupby(self.scored, lambda each: (each.first // STILL_REACH, each.frame.kspace.shape[::2])):
            group = list(run)
            still = self._still(group[len(group) // 2], shape)
            for _, frame, withheld in group:
                yield WithheldSpokes(frame.kspace[:, withheld], frame.trajectory[withheld], still)


def _planes(source: RadialSource, frames: Sequence[Frame]) -> list[_Plane]:
    """Those with a frame to score. Anatomy beyond the field of view is in no method's image, so it is taken out."""
    inner, rng = list(run_gadgets([OuterVolumeRemoval()], source.scan, frames)), np.random.default_rng(0)
    starts = [number for number, frame in enumerate(inner) if frame.restart or not number]
    planes = [_Plane(inner[start:stop], rng) for start, stop in pairwise([*starts, len(inner)])]
    return [plane for plane in planes if plane.scored]


class Withholding:
    """The same spokes are withheld from all methods, whatever their frames. `frames` are each slice's, compressed."""

    def __init__(self, source: RadialSource, frames: Mapping[Series, Sequence[Frame]]) -> None:
        self._source, self._planes = source, {series: _planes(source, own) for series, own in frames.items()}
        planes = [plane for own in self._planes.values() for plane in own]
        self._numbers = frozenset(number for plane in planes for number in plane.numbers)
        self._ends = {_numbers(each.frame)[-1] for plane in planes for each in plane.scored}
        self._hearts = {label: self._run(pipeline) for label, pipeline in source.pipelines.items()}

    def _is_scored(self, frame: Frame, _number: int) -> bool:
        return not self._ends.isdisjoint(_numbers(frame))

    def _run(self, pipeline: Pipeline) -> dict[Series, list[Array]]:
        """For each slice and plane, the hearts of the images that the withheld spokes would have gone into."""
        source = self._source
        gadgets = [
            gadget.with_properties(is_wanted=self._is_scored) if isinstance(gadget, Lalm) else gadget
            for gadget in pipeline.gadgets()
        ]
        first = next((number for number, gadget in enumerate(gadgets) if gadget.takes is Frame), None)
        if first is None or not self._numbers:
            return {}
        gadgets.insert(first, _Withhold(self._numbers))
        movies = source.movies(timed_run(gadgets, source.scan, source.messages()).images)
        return {
            series: [
                heart(movies[series].next_from(source.times_of(each.frame for each in plane.scored)))
                for plane in planes
            ]
            for series, planes in self._planes.items()
            if planes and series in movies
        }

    def add_scores(self, case: Case, series: Series) -> None:
        hearts = {label: own[series] for label, own in self._hearts.items() if series in own}
        if not hearts:
            case.notes.append("No spokes could be withheld, which needs frames of two spokes or more.")
            return
        planes, shape = self._planes[series], self._source.scan.header.shape
        powers = np.sum(
            [
                plane_powers(np.array(movies), list(plane.spokes(shape)))
                for plane, *movies in zip(planes, *hearts.values(), strict=True)
            ],
            0,
        )
        for label, (error, measured) in zip(hearts, powers, strict=True):
            case.scores[label]["withheld_percent"] = float(100 * error / (measured or np.nan))
        n_spokes, n_frames = sum(len(plane.numbers) for plane in planes), sum(len(plane.scored) for plane in planes)
        case.facts.append(
            f"Withheld: {n_spokes} spokes, from {n_frames} of the frames, in a second run of each method. The error is "
            "a share of their power. Much of it is noise, the same for all, so read the order and the differences."
        )
        if n_spokes < FEW_SPOKES:
            case.notes.append(f"With so few spokes to withhold ({n_spokes}), close methods may be in the wrong order.")
        if others := [label for label in case.scores if label not in hearts]:
            case.facts.append(f"No spokes could be withheld from {', '.join(others)}.")
