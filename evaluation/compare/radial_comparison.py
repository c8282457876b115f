"""Running the methods on a radial scan, and scoring each slice."""

from collections import defaultdict

import numpy as np

from ...gadgets.chain.provenance import provenance_of
from ...gadgets.messages import Frame, series_of
from ...gadgets.noise_prewhitening import NoisePrewhitening
from ...gadgets.stock_angles import StockAngles
from ..case import Case, measures_of
from ..movie_case import Movie, MovieCase, case_without_reference, profiles
from .methods import timed_run
from .radial_costs import add_costs, frame_gflop
from .radial_gridding import SliceGridding
from .radial_player import add_player
from .radial_reference import coil_scores, references_of
from .radial_source import RadialSource, Series
from .radial_withheld import Withholding


def _run_methods(source: RadialSource) -> tuple[dict[str, dict[Series, Movie]], dict[str, dict[str, float]], list[str]]:
    """Each method's movies and costs, and all their notices."""
    movies, costs, notices = {}, {}, []
    for label, pipeline in source.pipelines.items():
        run = source.run(pipeline)
        if not run.images:
            raise ValueError(f"{label} gives no images")
        movies[label] = source.movies(run.images, label)
        notices += run.notices
        # A method that waits for the whole scan spends all its time on the first image.
        seconds = np.mean(run.seconds) if pipeline.needs_whole_scan else np.median(run.seconds)
        costs[label] = {"frame_ms": 1000 * float(seconds), "frame_gflop": frame_gflop(source, pipeline)}
    return movies, costs, notices


def _frames_of(source: RadialSource) -> dict[Series, list[Frame]]:
    """Each slice's compressed frames, which all methods are judged by."""
    frames = defaultdict(list)
    for frame in source.frames(source.request.pipeline("gridding"), source.messages()):
        frames[series_of(frame)].append(frame)
    if not frames:
        raise ValueError(f"{source.raw.path} holds no spokes that make a frame")
    return frames


def _against(source: RadialSource, reference: Movie, label: str, movies: dict[str, Movie], frames: list[Frame]) -> Case:
    request, scorer = source.request, MovieCase(reference, label, SliceGridding(source, frames, reference))
    case = scorer.case(movies, request.regions, request.with_pictures)
    if source.truth and not request.reference:
        for method, scores in coil_scores(source, scorer.steady).items():
            case.scores[method] |= scores
    return case


def _add_timings(source: RadialSource, case: Case, timings: dict[str, dict[str, float]]) -> None:
    """A method that waits for the whole scan has no lag that an operator could see."""
    for label in timings.keys() & case.scores.keys():
        scores = case.scores[label]
        scores |= timings[label]
        if "lag_ms" in scores and not source.pipelines[label].needs_whole_scan:
            scores["seen_lag_ms"] = scores["lag_ms"] + scores["frame_ms"]
    if "seen_lag_ms" in measures_of([case]):
        case.facts.append("An operator sees the lag within the images plus the time to reconstruct a frame.")


def compare_radial(source: RadialSource) -> list[Case]:
    request, others = source.request, dict[str, dict[Series, Movie]]()
    for label, path in request.images.items():
        others |= source.others(label, path)
    frames = _frames_of(source)
    timelines = {series: source.times_of(own) for series, own in frames.items()}
    references = references_of(source, timelines)
    if request.reference and references.movies.keys().isdisjoint(frames):
        raise ValueError("the reference has none of the scan's slices")
    pipelines = source.pipelines | ({"reference": references.pipeline} if references.pipeline else {})
    movies, timings, notes = _run_methods(source)
    withholding = Withholding(source, frames) if request.with_withheld else None
    if others:
        notes += timed_run([NoisePrewhitening(), StockAngles()], source.scan, source.messages()).notices
    if source.cut_short:
        notes.append(f"Only the first {request.max_frames} frames were compared.")
    cases = []
    for series, times_s in timelines.items():
        present = {label: slices[series] for label, slices in (movies | others).items() if series in slices}
        if reference := references.movies.get(series):
            case = _against(source, reference, references.labels[series], present, frames[series])
            present = {"reference": reference} | present
        else:
            case = case_without_reference(present, request.regions, source.scan.header.shape)
        if withholding:
            withholding.add_scores(case, series)
        _add_timings(source, case, timings)
        if request.with_pictures and present:
            max_pixels = request.max_shown_pixels // len(frames)
            add_player(case, present, frames[series], times_s, source.scan.header, max_pixels)
            if len(times_s) > 1:
                x_t = {"The heart's most moving column against time (x-t)": profiles(present, times_s)}
                case.pictures = x_t | case.pictures
        case.provenance = {label: provenance_of(pipeline) for label, pipeline in pipelines.items()}
        case.notes = list(dict.fromkeys([*references.notices.get(series, ()), *notes, *case.notes]))
        case.part = ", slice {}, set {}, contrast {}".format(*series or ()) if len(frames) > 1 else ""
        cases.append(case)
    if request.with_costs:
        add_costs(source, cases[0])
    return cases
