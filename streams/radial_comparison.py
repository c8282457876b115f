"""Running the methods on a radial scan, with its reference, its gridded equivalents and the methods' costs."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path

import ismrmrd
import numpy as np

from ..evaluation import figures
from ..evaluation.movie_case import SPOKE_COUNTS, Movie, MovieCase
from ..evaluation.movies import frame_errors, heart
from ..evaluation.report import Case
from ..gadgets.chain import run_gadgets
from ..gadgets.display import unscaled
from ..gadgets.gadget import Scan
from ..gadgets.messages import Frame, Message, head_of, is_imaging, seconds_between, series_of
from ..gadgets.noise_prewhitening import NoisePrewhitening
from ..gadgets.pipeline import Pipeline
from ..gadgets.stock_angles import StockAngles
from ..mri.arrays import Array, root_sum_of_squares
from ..mri.calibration import Calibration
from ..mri.coil_maps import enlarge
from ..mri.compression import apply_matrix, svd_basis
from ..mri.gridding import Gridder
from ..mri.noise import channel_products, whitening_matrix
from ..mri.sense import MAP_EXTENT
from ..mri.trajectory import GOLDEN_ANGLE_DEG, signed_radii, spoke_trajectory
from .methods import Request, Run, label_of, timed_run
from .mrd_file import RawFile, read_images
from .truth import Truth

DEFAULT_METHODS = "kostal_live", "kostal", "gridding", "lalm"
COIL_COUNTS = 2, 4, 8, 16
N_VIRTUAL_COILS = 8
N_TIMED_FRAMES = 6
Series = tuple[int, int, int] | None


class RadialComparison:
    def __init__(self, request: Request, raw: RawFile, scan: Scan, truth: Truth | None) -> None:
        self.request, self.raw, self.scan, self.truth = request, raw, scan, truth
        self.pipelines = {label_of(method): request.pipeline(method) for method in request.methods or DEFAULT_METHODS}
        if any(pipeline.named("Branch") for pipeline in self.pipelines.values()):
            raise ValueError("a pipeline with branches is several methods; list them one by one after -c")
        first = next(filter(is_imaging, raw.readouts()), None)
        if first is None:
            raise ValueError(f"{raw.path} holds no imaging readouts")
        self.first_stamp, self.n_channels, self.cut_short = first.acquisition_time_stamp, first.active_channels, False
        framing = request.pipeline("gridding").named("Trajectory")[0].properties["spokes_per_frame"]
        self.most_spokes = request.most_frames * int(float(framing))
        self.stamped = any(m.acquisition_time_stamp != self.first_stamp for m in filter(is_imaging, raw.readouts()))

    def _messages(self) -> Iterator[Message]:
        """The part of the scan that is compared. Without time stamps, the TR gives them."""
        counts, tr_ms = Counter[Series](), self.scan.header.number("sequenceParameters/TR", 0) or 2.5
        for number, message in enumerate(self.raw.messages()):
            if is_imaging(message):
                counts[series := series_of(message)] += 1
                if counts[series] > self.most_spokes:
                    self.cut_short = True
                    continue
                if not self.stamped:
                    message.acquisition_time_stamp = self.first_stamp + round(number * tr_ms / 2.5)
            yield message

    def _run(self, pipeline: Pipeline, messages: Iterable[Message] | None = None) -> Run:
        return timed_run(pipeline.gadgets(), self.scan, self._messages() if messages is None else messages)

    def _movies(self, images: Iterable[ismrmrd.Image]) -> dict[Series, Movie]:
        grouped = defaultdict(list)
        for image in images:
            grouped[series_of(image)].append(image)
        return {
            series: Movie(
                np.array([unscaled(image)[0] for image in own]),
                np.array([seconds_between(self.first_stamp, image.acquisition_time_stamp) for image in own]),
            )
            for series, own in grouped.items()
        }

    def _others(self, label: str, path: Path) -> dict[str, dict[Series, Movie]]:
        """Another program's movies. Where a slice has several series, each is a method."""
        if not self.stamped:
            raise ValueError("the scan has no time stamps to align another program's images by")
        by_index = itertools.groupby(read_images(path), lambda image: image.image_series_index)
        movies = {index: self._movies(images) for index, images in by_index}
        merged = {series: movie for own in movies.values() for series, movie in own.items()}
        if len(merged) == sum(map(len, movies.values())):
            return {label: merged}
        return {f"{label}, series {index}": own for index, own in movies.items()}

    def _frames(self, pipeline: Pipeline, messages: Iterable[Message]) -> Iterator[Frame]:
        """As the pipeline's front end leaves them."""
        last = max((n for n, stage in enumerate(pipeline.stages) if stage.classname == "CoilCompression"), default=0)
        outputs = run_gadgets(pipeline.gadgets()[:last], self.scan, messages if last else ())
        return (output for output in outputs if isinstance(output, Frame))

    def _references(self, baselines: dict[Series, Movie]) -> tuple[dict[Series, Movie], dict[Series, str], list[str]]:
        path = self.request.reference
        if path and path.suffix.lower() != ".npy":
            given, *others = self._others("the reference", path).values()
            if others:
                raise ValueError("the reference file holds several series of one slice")
            return given, dict.fromkeys(given, "the images that were given"), []
        if path or self.truth:
            pixels = np.abs(np.load(path)) if path else np.array(list(map(root_sum_of_squares, self._true_coils())))
            if len(baselines) > 1 or pixels.shape[1:] != self.scan.header.shape:
                raise ValueError("a true movie must be (frames, y, x) at the recon matrix, of a scan with one slice")
            spokes = filter(is_imaging, self.raw.readouts())
            times = np.array([seconds_between(self.first_stamp, spoke.acquisition_time_stamp) for spoke in spokes])
            each = int(self.truth.arrays["spokes"]) if self.truth else round(len(times) / len(pixels))
            if not (self.stamped and each):
                raise ValueError("the true movie cannot be aligned with this scan's spokes")
            ((series, baseline),), ends = baselines.items(), times[each - 1 :: each][: len(pixels)]
            kept = (ends <= baseline.times_s[-1]).sum()
            return {series: Movie(pixels[:kept], ends[:kept])}, {series: "the simulation's truth"}, []
        run = self._run(self.request.pipeline("xd_grasp"))
        labels = {
            series_of(image): f"XD-GRASP, at {float(image.meta['KOSTAL_HeartRate']):.0f} beats and "
            f"{float(image.meta['KOSTAL_BreathingRate']):.0f} breaths a minute by {image.meta['KOSTAL_Gating']}"
            for image in run.images
        }
        return self._movies(run.images), labels, run.notices

    def _true_coils(self, basis: Array | None = None) -> Iterator[Array]:
        """Each frame's noise-free coil images: prewhitened, then combined by `basis` of the raw channels if given."""
        assert self.truth
        arrays, matrix = self.truth.arrays, self._whitening if basis is None else basis
        maps = [enlarge(apply_matrix(matrix, own), self.scan.header.shape, 2) for own in arrays["maps"]]
        pairs = zip(arrays["planes"], arrays["objects"][: -(-self.most_spokes // int(arrays["spokes"]))], strict=False)
        return (maps[plane] * image for plane, image in pairs)

    @cached_property
    def _whitening(self) -> Array:
        noise = self.raw.noise()
        return whitening_matrix(noise.covariance) if noise else np.eye(self.n_channels, dtype=np.complex64)

    def _coil_scores(self, steady: Array) -> dict[str, dict[str, float]]:
        """As in the paper: the channels become 8 fixed virtual coils, and each is scored by itself."""
        products = sum(channel_products(self._whitening @ m.data) for m in filter(is_imaging, self._messages()))
        basis, scores = svd_basis(np.asarray(products), N_VIRTUAL_COILS) @ self._whitening, {}
        truth = np.array([np.abs(heart(coils)) for coils in self._true_coils(basis)])[: len(steady)][steady]
        truth /= np.linalg.norm(truth, axis=1).max()
        for label, pipeline in self.pipelines.items():
            if not pipeline.named("SumOfSquares"):
                continue
            left_out = "NoisePrewhitening", "CoilCompression", "SumOfSquares"
            spokes = (
                ismrmrd.Acquisition(head_of(m), basis @ m.data, m.traj) for m in filter(is_imaging, self._messages())
            )
            images = self._run(Pipeline([s for s in pipeline.stages if s.classname not in left_out]), spokes).images
            if len(images) != len(steady):
                continue
            coils = np.array([np.abs(heart(i.data[:, 0])) / float(i.meta["GADGETRON_ScaleRatio"]) for i in images])[
                steady
            ]
            coils *= np.vdot(coils, truth) / (np.vdot(coils, coils) or 1)
            errors = frame_errors(*(each.reshape(-1, *each.shape[2:]) for each in (coils, truth)))
            scores[label] = {f"{name}_coils": float(values.mean()) for name, values in errors.items()}
        return scores

    def _flops(self, pipeline: Pipeline) -> float:
        frame = next(self._frames(pipeline, self._messages()), None)
        gadgets = pipeline.gadgets()
        for gadget in gadgets:
            gadget.scan = self.scan
        return (sum(gadget.flops(frame) for gadget in gadgets) if frame else 0) / 1e9 or np.nan

    def _costs(self, case: Case) -> None:
        """Time and operations against the number of virtual coils, on the scan's first frames."""
        times, operations = {}, {}
        counts = [count for count in COIL_COUNTS if count <= self.n_channels]
        n_spokes = N_TIMED_FRAMES * self.most_spokes // self.request.most_frames
        seen = itertools.count()
        start = list(itertools.takewhile(lambda m: not is_imaging(m) or next(seen) < n_spokes, self._messages()))
        for method in self.request.methods or DEFAULT_METHODS:
            label = label_of(method)
            if not (counts and self.pipelines[label].named("CoilCompression")) or self.pipelines[label].named(
                "XdGrasp"
            ):
                continue
            variants = [
                self.request.pipeline(method).set_where_present({"CoilCompression.n_coils": count, "Lalm.every": 1})
                for count in counts
            ]
            times[label] = counts, [1000 * float(np.median(self._run(each, start).seconds[-3:])) for each in variants]
            operations[label] = counts, [self._flops(each) for each in variants]
            for count, ms, gflop in zip(counts, times[label][1], operations[label][1], strict=True):
                case.scores[label] |= {f"Time with {count} coils, ms": ms, f"GFLOP with {count} coils": gflop}
        if times:
            charts = {"ms a frame": times, "GFLOP a frame": operations}
            case.pictures["Cost against the number of coils"] = figures.plots(
                charts, "virtual coils", list(charts), "o-"
            )

    def cases(self) -> list[Case]:
        request = self.request
        others = {
            name: own for label, path in request.images.items() for name, own in self._others(label, path).items()
        }
        baselines = self._movies(self._run(request.pipeline("gridding")).images)
        references, labels, notes = self._references(baselines)
        movies, timings = {}, {}
        for label, pipeline in self.pipelines.items():
            run = self._run(pipeline)
            if not run.images:
                raise ValueError(f"{label} gives no images")
            movies[label], notes = self._movies(run.images), notes + run.notices
            seconds = np.mean(run.seconds) if pipeline.named("XdGrasp") else np.median(run.seconds)
            timings[label] = {"frame_ms": 1000 * float(seconds), "frame_gflop": self._flops(pipeline)}
        if others:
            notes += timed_run([NoisePrewhitening(), StockAngles()], self.scan, self._messages()).notices
        if self.cut_short:
            notes.append(f"Only the first {request.most_frames} frames were compared.")
        frames = defaultdict(list)
        for frame in self._frames(request.pipeline("gridding"), self._messages()):
            frames[series_of(frame)].append(frame)
        cases = []
        for series in (series for series in references if series in baselines):
            reference = references[series]
            scorer = MovieCase(
                reference,
                labels[series],
                partial(_gridded, frames[series], baselines[series], reference, Gridder(self.scan.header.shape)),
            )
            present = {label: own[series] for label, own in (movies | others).items() if series in own}
            case = scorer.case(present, baselines[series], request.regions, request.with_pictures)
            by_coil = self._coil_scores(scorer.steady) if self.truth and not request.reference else {}
            for label in case.scores:
                case.scores[label] |= by_coil.get(label, {}) | timings.get(label, {})
            case.notes += dict.fromkeys(notes)
            case.part = ", slice {}, set {}, contrast {}".format(*series or ()) if len(references) > 1 else ""
            cases.append(case)
        if not cases:
            raise ValueError("the reference has none of the scan's slices")
        if request.with_costs:
            self._costs(cases[0])
        return cases


def _gridded(
    frames: list[Frame], timeline: Movie, reference: Movie, gridder: Gridder, number: int, count: int, still: bool
) -> Array | None:
    """See `MovieCase`. A still heart is the reference, seen through the scan's own coil maps without noise."""
    end, window = int(np.abs(timeline.times_s - reference.times_s[number]).argmin()), None
    for frame in frames[max(0, end - SPOKE_COUNTS[-1] // len(frames[0].heads)) : end + 1]:
        window = frame.after(None if frame.restart else window)
    if window is None or (not still and len(window.heads) < count):
        return None
    kspace, trajectory = window.kspace[:, -count:], window.trajectory[-count:]
    if still:
        calibration = Calibration(gridder.shape)
        calibration.add(window.kspace, window.trajectory)
        trajectory = spoke_trajectory(
            (number * count + np.arange(count)) * GOLDEN_ANGLE_DEG, signed_radii(trajectory)[0]
        )
        kspace = gridder.sample(
            enlarge(calibration.maps(MAP_EXTENT), gridder.shape, MAP_EXTENT) * reference.pixels[number], trajectory
        )
    return root_sum_of_squares(gridder.with_mask(kspace, trajectory)[0])
