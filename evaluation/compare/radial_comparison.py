"""Running the methods on a radial scan, and scoring each slice."""

from collections import defaultdict
from functools import partial

import numpy as np

from ...gadgets.chain.provenance import provenance_of
from ...gadgets.messages import Frame, series_of
from ...gadgets.noise_prewhitening import NoisePrewhitening
from ...gadgets.stock_angles import StockAngles
from ...mri.arrays import Array, root_sum_of_squares
from ...mri.radial.calibration import Calibration
from ...mri.radial.coil_maps import enlarge
from ...mri.radial.gridding import Gridder
from ...mri.radial.sense import MAP_EXTENT
from ...mri.radial.trajectory import GOLDEN_ANGLE_DEG, signed_radii, spoke_trajectory
from ..movie_case import SPOKE_COUNTS, Movie, MovieCase
from ..report import Case
from .methods import timed_run
from .radial_costs import add_costs, frame_gflop
from .radial_reference import coil_scores, references_of
from .radial_source import RadialSource, Series


def _run_methods(source: RadialSource) -> tuple[dict[str, dict[Series, Movie]], dict[str, dict[str, float]], list[str]]:
    """Each method's movies and costs, and all their notices."""
    movies, costs, notices = {}, {}, []
    for label, pipeline in source.pipelines.items():
        run = source.run(pipeline)
        if not run.images:
            raise ValueError(f"{label} gives no images")
        movies[label] = source.movies(run.images)
        notices += run.notices
        # A method that waits for the whole scan spends all its time on the first image.
        seconds = np.mean(run.seconds) if pipeline.needs_whole_scan else np.median(run.seconds)
        costs[label] = {"frame_ms": 1000 * float(seconds), "frame_gflop": frame_gflop(source, pipeline)}
    return movies, costs, notices


def compare_radial(source: RadialSource) -> list[Case]:
    request, others = source.request, dict[str, dict[Series, Movie]]()
    for label, path in request.images.items():
        others |= source.others(label, path)
    baselines = source.movies(source.run(request.pipeline("gridding")).images)
    references, labels, notes, of_reference = references_of(source, baselines)
    pipelines = source.pipelines | ({"reference": of_reference} if of_reference else {})
    movies, timings, notices = _run_methods(source)
    notes += notices
    if others:
        notes += timed_run([NoisePrewhitening(), StockAngles()], source.scan, source.messages()).notices
    if source.cut_short:
        notes.append(f"Only the first {request.max_frames} frames were compared.")
    frames = defaultdict(list)
    for frame in source.frames(request.pipeline("gridding"), source.messages()):
        frames[series_of(frame)].append(frame)
    cases = []
    for series in (series for series in references if series in baselines):
        reference = references[series]
        scorer = MovieCase(
            reference,
            labels[series],
            partial(_gridded, frames[series], baselines[series], reference, Gridder(source.scan.header.shape)),
        )
        present = {label: slices[series] for label, slices in (movies | others).items() if series in slices}
        case = scorer.case(present, baselines[series], request.regions, request.with_pictures)
        by_coil = coil_scores(source, scorer.steady) if source.truth and not request.reference else {}
        for label in case.scores:
            case.scores[label] |= by_coil.get(label, {}) | timings.get(label, {})
        case.provenance = {label: provenance_of(pipeline) for label, pipeline in pipelines.items()}
        case.notes += dict.fromkeys(notes)
        case.part = ", slice {}, set {}, contrast {}".format(*series or ()) if len(references) > 1 else ""
        cases.append(case)
    if not cases:
        raise ValueError("the reference has none of the scan's slices")
    if request.with_costs:
        add_costs(source, cases[0])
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
