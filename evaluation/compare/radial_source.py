"""A radial scan under comparison: running pipelines on it, and putting any images on its time line."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import ismrmrd
import numpy as np

from ...gadgets.branch import Branch
from ...gadgets.chain.joining import run_gadgets
from ...gadgets.chain.pipeline import Pipeline
from ...gadgets.gadget import Mixing, Scan
from ...gadgets.messages import Frame, Message, series_of
from ...gadgets.trajectory import Trajectory
from ...mrd.clock import MAX_OBSERVED, TICK_S, Clock
from ...mrd.files import RawFile, read_images
from ...mrd.image_attributes import unscaled
from ...mrd.readouts import is_imaging
from ...mri.arrays import Array, crop
from ...simulation.truth import Truth
from ..movie_case import Movie
from .methods import Request, Run, label_of, timed_run

DEFAULT_METHODS = "kostal_live", "kostal", "gridding", "lalm"
Series = tuple[int, int, int] | None


def n_compressing(pipeline: Pipeline) -> int:
    """How many gadgets it takes to reach its last coil compression."""
    return max((n for n, kind in enumerate(pipeline.kinds, 1) if kind.mixing is Mixing.COMPRESSES), default=0)


class RadialSource:
    def __init__(self, request: Request, raw: RawFile, scan: Scan, truth: Truth | None) -> None:
        self.request, self.raw, self.scan, self.truth = request, raw, scan, truth
        self.pipelines = {label_of(method): request.pipeline(method) for method in request.methods or DEFAULT_METHODS}
        if any(issubclass(kind, Branch) for pipeline in self.pipelines.values() for kind in pipeline.kinds):
            raise ValueError("a pipeline with branches is several methods; list them one by one after -c")
        first = next(filter(is_imaging, raw.readouts()), None)
        if first is None:
            raise ValueError(f"{raw.path} holds no imaging readouts")
        self.first_stamp, self.n_channels, self.cut_short = first.acquisition_time_stamp, first.active_channels, False
        framing = next(gadget for gadget in request.pipeline("gridding").gadgets() if isinstance(gadget, Trajectory))
        self.max_spokes = request.max_frames * framing.spokes_per_frame
        clock = Clock(scan.header.clock.spacings_s, scan.header.clock.usual_tick_s)
        for readout in itertools.islice(filter(is_imaging, raw.readouts()), MAX_OBSERVED):
            clock.observe(readout)
        moves = any(m.acquisition_time_stamp != self.first_stamp for m in filter(is_imaging, raw.readouts()))
        self.stamped = moves and not clock.is_coarse
        self._clock = clock if self.stamped else Clock()

    def seconds_at(self, message: ismrmrd.Acquisition | ismrmrd.AcquisitionHeader | ismrmrd.Image) -> float:
        """From the first spoke."""
        return self._clock.seconds_between(self.first_stamp, message.acquisition_time_stamp)

    def times_of(self, frames: Iterable[Frame]) -> Array:
        return np.array([self.seconds_at(frame.heads[-1]) for frame in frames])

    def messages(self) -> Iterator[Message]:
        """The part of the scan that is compared, each readout with a `scan_counter` of its own.

        Without time stamps that can time a frame, the TR gives them.
        """
        counts, tr_ms = Counter[Series](), self.scan.header.number("sequenceParameters/TR", 0) or 1000 * TICK_S
        for number, message in enumerate(self.raw.messages()):
            if is_imaging(message):
                counts[series := series_of(message)] += 1
                if counts[series] > self.max_spokes:
                    self.cut_short = True
                    continue
                message.scan_counter = number
                if not self.stamped:
                    message.acquisition_time_stamp = self.first_stamp + round(number * tr_ms / (1000 * TICK_S))
            yield message

    def run(self, pipeline: Pipeline, messages: Iterable[Message] | None = None) -> Run:
        return timed_run(pipeline.gadgets(), self.scan, self.messages() if messages is None else messages)

    def movies(self, images: Iterable[ismrmrd.Image], label: str = "a method") -> dict[Series, Movie]:
        """At the recon matrix."""
        grouped, shape = defaultdict(list), self.scan.header.shape
        for image in sorted(images, key=self.seconds_at):
            if any(have < want for have, want in zip(image.data.shape[-2:], shape, strict=True)):
                raise ValueError(f"the images of {label} are smaller than the scan's recon matrix")
            grouped[series_of(image)].append(image)
        return {
            series: Movie(
                np.array([crop(unscaled(image)[0], shape) for image in frames]),
                np.array([self.seconds_at(image) for image in frames]),
            )
            for series, frames in grouped.items()
        }

    def others(self, label: str, path: Path) -> dict[str, dict[Series, Movie]]:
        """Another program's movies. Where a slice has several series, each is a method."""
        if not self.stamped:
            raise ValueError("the scan has no time stamps to align another program's images by")
        by_index = itertools.groupby(read_images(path), lambda image: image.image_series_index)
        movies = {index: self.movies(images, label) for index, images in by_index}
        merged = {series: movie for slices in movies.values() for series, movie in slices.items()}
        if len(merged) == sum(map(len, movies.values())):
            return {label: merged}
        return {f"{label}, series {index}": slices for index, slices in movies.items()}

    def frames(self, pipeline: Pipeline, messages: Iterable[Message]) -> Iterator[Frame]:
        """As the pipeline's coil compression leaves them; none if it has none."""
        last = n_compressing(pipeline)
        outputs = run_gadgets(pipeline.gadgets()[:last], self.scan, messages if last else ())
        return (output for output in outputs if isinstance(output, Frame))
