"""The page of `kostal function`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...formats.player import pack_movie
from .. import page
from . import charts
from .agreement import MEASURES, MIN_PAIRS, agreement, measures_of, paired
from .beats import ECTOPIC, Beat, usual_beats, usual_interval_s
from .slices import SliceFunction
from .stack import Study
from .tables import beat_rows, number_text

MAX_SHOWN_PIXELS = 50_000_000  # of all movies together, which keeps the page within some tens of MB
SUMMARY_HEADS = *MEASURES.values(), "Beats a minute", "Beats", "Ectopic"
BEAT_HEADS = "Beat", "Time, s", *MEASURES.values(), "Since the last, ms", "Rhythm", "From end-expiration, mm"
METHOD = (
    "Papillary muscles and trabeculae count as blood pool. Values are the median of the regular beats, with their "
    "standard deviation. Check the contours before you use the numbers. For research only."
)


def medians_of(beats: Sequence[Beat]) -> list[str]:
    """For MEASURES."""
    values = measures_of(usual_beats(beats))
    spreads = [f" ± {spread:.1f}" for spread in values.std(0, ddof=1)] if len(values) > 1 else [""] * len(MEASURES)
    return [f"{median:.1f}{spread}" for median, spread in zip(np.median(values, 0), spreads, strict=True)]


def extent_of(study: Study) -> str:
    numbers = ", ".join(str(result.movie.number) for result in study.slices)
    if study.is_stack:
        return f"Slices {numbers}, by Simpson's rule over {study.heights_mm.sum():.0f} mm"
    return f"One slice, {study.heights_mm[0]:g} mm thick, not the whole ventricle"


def _summary_row(label: str, beats: Sequence[Beat], is_timed: bool) -> list[str]:
    rate = number_text(60 / usual_interval_s(beats), 0) if is_timed else ""
    values = medians_of(beats) if beats else [""] * len(MEASURES)
    return [label, *values, rate, str(len(beats)), str(sum(beat.rhythm == ECTOPIC for beat in beats))]


def _pane(title: str, result: SliceFunction, colour: str, max_pixels: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The packed movie, and what static/function.js draws on it."""
    movie, (rows, columns), white = result.movie, charts.heart_window(result), charts.white_of(result)
    shown = slice(max(1, max_pixels // movie.frames[0][rows, columns].size))
    frames = movie.frames[shown, rows, columns].clip(max=2 * white)
    points = np.array([contour.points[::2] for contour in result.track.contours[shown]])
    pixels = np.stack([points.real, points.imag], -1) / movie.pixel_mm - (columns.start, rows.start)
    packed = pack_movie(
        frames, movie.times_s[shown], title=title, window=(white / 2, white), pixel_mm=movie.pixel_mm, axes=movie.axes,
        bits=8,
    )  # fmt: skip
    volumes = zip(result.volumes_ml[shown].tolist(), result.is_trusted[shown], strict=True)
    return packed, {
        "colour": colour,
        "times": packed["times"],
        "contours": pixels.round(1).tolist(),
        "volumes": [round(volume, 2) if trusted else None for volume, trusted in volumes],
        "beats": [(b.ed_frame, b.es_frame, b.rhythm == ECTOPIC) for b in result.beats if b.es_frame < len(frames)],
    }


def _movies(panels: Mapping[str, Mapping[str, SliceFunction]], labels: Sequence[str]) -> Iterator[str]:
    panes = [
        (f"{name}, {label}" if len(labels) > 1 else name, result, charts.colour_of(label, labels))
        for name, methods in panels.items()
        for label, result in methods.items()
    ]
    movies, marks = zip(*(_pane(*pane, MAX_SHOWN_PIXELS // len(panes)) for pane in panes), strict=True)
    yield page.player(movies, marks, linked=False, tools=["window", "pan", "zoom", "line"])
    yield page.paragraph(
        "Click the curve to go there. A dashed contour is not measured: it leaks, or the image is still settling."
    )
    if any(len(mark["times"]) < len(result.volumes_ml) for mark, (_, result, _) in zip(marks, panes, strict=True)):
        yield page.note(
            "The movie shows only the start of this long scan, and the numbers cover all of it. To see a later part, "
            "choose it with --seconds."
        )


def _agreement(studies: Mapping[str, Study]) -> Iterator[str]:
    (label, study), *others = studies.items()
    for name, other in others:
        unit, pairs = paired(study, other)
        if pairs.shape[1] < MIN_PAIRS:
            yield page.paragraph(
                f"{label} and {name} have fewer than {MIN_PAIRS} {unit} in common, too few for limits of agreement."
            )
            continue
        found = [agreement(*measure) for measure in pairs.transpose(2, 0, 1)]
        rows = [
            [title, *(number_text(value, 2) for value in each[1:])]
            for title, each in zip(MEASURES.values(), found, strict=True)
        ]
        heads = ["", "Bias", "Lower limit", "Upper limit", "r²", "ICC(A,1)"]
        yield page.table(f"{label} minus {name}, over {pairs.shape[1]} {unit}", heads, rows)
        yield page.figure(f"{label} against {name}", charts.agreement_plots(pairs, label, name))


def _volumes(study: Study, curves: bytes) -> Iterator[str]:
    yield page.figure("Volume over time", curves)
    beats = [[*row[:7], *row[8:]] for row in beat_rows(study.beats, study.is_timed, 1)]
    yield page.table("Beats of the stack, matched in breathing" if study.is_stack else "Beats", BEAT_HEADS, beats)
    if study.is_stack:
        rows = [
            [
                *_summary_row(str(each.movie.number), each.beats, each.movie.is_timed),
                f"{each.movie.thickness_mm:g}",
                f"{height:.1f}",
            ]
            for each, height in zip(study.slices, study.heights_mm, strict=True)
        ]
        yield page.table("Slices", ["Slice", *SUMMARY_HEADS, "Thickness, mm", "With its gap, mm"], rows)


def write_report(studies: Mapping[str, Study], notes: Sequence[str], path: Path) -> None:
    """The first study is the result; the others are further methods to compare it with."""
    labels, study = list(studies), next(iter(studies.values()))
    panels: dict[str, dict[str, SliceFunction]] = {}
    for label, each in studies.items():
        for result in each.slices:
            panels.setdefault(f"Slice {result.movie.number}", {})[label] = result
    movie = study.slices[0].movie
    pace = f", a frame every {1000 * movie.frame_s:.1f} ms" if movie.is_timed else ""
    summary = [_summary_row(label, each.beats, each.is_timed) for label, each in studies.items()]
    sheet = page.figure("A median beat", charts.contact_sheet(study.slices))
    parts = [
        *map(page.note, notes),
        page.table(extent_of(study), ["", *SUMMARY_HEADS], summary),
        page.paragraph(f"Pixels of {movie.pixel_mm[0]:.2f} by {movie.pixel_mm[1]:.2f} mm{pace}. {METHOD}"),
        page.section("Contours", [*_movies(panels, labels), sheet]),
        page.section("Volumes", _volumes(study, charts.volume_curves(panels, labels))),
    ]
    if len(studies) > 1:
        parts.append(page.section("Agreement", _agreement(studies)))
    page.write_page(path, f"Left ventricle: {labels[0]}", parts, [page.STATIC / "function.js"])
