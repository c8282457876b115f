"""The figures of `kostal function`, as SVG."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from ...mri.arrays import Array
from ..figures import plain, svg
from .agreement import MEASURES, agreement
from .beats import ECTOPIC, usual_beats
from .slices import SliceFunction

CONTOUR_COLOUR, ECTOPIC_COLOUR = "#ffd23f", "#d62728"
METHOD_COLOURS = "#1f77b4", "#ff7f0e", "#2ca02c", "#9467bd", "#8c564b", "#17becf"
MARGIN_MM = 25  # around the contours
N_COLUMNS = 6


def heart_window(result: SliceFunction) -> tuple[slice, slice]:
    """The rows and columns of the frames that show the ventricle."""
    points = np.array([contour.points for contour in result.track.contours])[result.is_trusted]
    x, y = (
        slice(max(0, int((along.min() - MARGIN_MM) / side)), int((along.max() + MARGIN_MM) / side) + 1)
        for along, side in zip((points.real, points.imag), result.movie.pixel_mm, strict=True)
    )
    return y, x


def white_of(result: SliceFunction) -> float:
    return 1.3 * result.track.usual("blood")


def colour_of(label: str, labels: Sequence[str]) -> str:
    return METHOD_COLOURS[labels.index(label) % len(METHOD_COLOURS)]


def volume_curves(panels: Mapping[str, Mapping[str, SliceFunction]], labels: Sequence[str]) -> bytes:
    """A panel for each slice, with a curve for each method."""
    figure = Figure((11, 1.2 + (1.9 if len(panels) == 1 else 1.3) * len(panels)), layout="constrained")
    handles = {}
    for (title, methods), axes in zip(panels.items(), figure.subplots(len(panels), squeeze=False)[:, 0], strict=True):
        for label, result in methods.items():
            times, colour = result.movie.times_s, colour_of(label, labels)
            shown = np.where(result.is_trusted & ~result.movie.follows_pause, result.volumes_ml, np.nan)
            (handles[" " + plain(label)],) = axes.plot(times, shown, color=colour, linewidth=1.2)
            for name, marker, frames in (
                ("End-diastole", "s", [beat.ed_frame for beat in result.beats]),
                ("End-systole", "o", [beat.es_frame for beat in result.beats]),
            ):
                marks = axes.plot(times[frames], result.volumes_ml[frames], marker, color=colour, markersize=4)
                handles.setdefault(name, marks[0])
            for beat in (beat for beat in result.beats if beat.rhythm == ECTOPIC):
                span = times[[beat.ed_frame, beat.es_frame]]
                handles["Ectopic beat"] = axes.axvspan(*span, color=ECTOPIC_COLOUR, alpha=0.18, linewidth=0)
        axes.set(ylabel=f"{title}, ml", ylim=(0, 1.08 * axes.get_ylim()[1]))
        axes.grid(alpha=0.3)
    axes.set_xlabel("Time, s" if result.movie.is_timed else "Time, s, assumed")
    figure.legend(handles.values(), handles, loc="outside right upper", fontsize=8, frameon=False)
    return svg(figure)


def contact_sheet(results: Sequence[SliceFunction]) -> bytes:
    """Each slice's beat of median stroke volume, with end-diastole above end-systole."""
    n_columns, n_rows = min(N_COLUMNS, len(results)), -(-len(results) // N_COLUMNS)
    figure = Figure((1.9 * max(n_columns, 2), 2.1 * (2 * n_rows if n_columns > 1 else 1)), layout="constrained")
    for number, result in enumerate(results):
        movie, (rows, columns) = result.movie, heart_window(result)
        beats = sorted(usual_beats(result.beats), key=lambda beat: beat.sv_ml)
        frames = (beats[len(beats) // 2].ed_frame, beats[len(beats) // 2].es_frame) if beats else (-1, -1)
        for half, (name, frame) in enumerate(zip(("ED", "ES"), frames, strict=True)):
            place = (2 * (number // N_COLUMNS) + half) * n_columns + number % N_COLUMNS + 1
            axes = figure.add_subplot(*((2 * n_rows, n_columns) if n_columns > 1 else (1, 2)), place)
            aspect, points = movie.pixel_mm[1] / movie.pixel_mm[0], result.track.contours[frame].points
            pixels = movie.frames[frame][rows, columns]
            axes.imshow(pixels, "gray", vmin=0, vmax=white_of(result), aspect=aspect, interpolation="none")
            x, y = points.real / movie.pixel_mm[0] - columns.start, points.imag / movie.pixel_mm[1] - rows.start
            axes.fill(x, y, fill=False, edgecolor=CONTOUR_COLOUR, linewidth=0.9)
            axes.set_title(f"Slice {movie.number}, {name}", fontsize=8)
            axes.set_axis_off()
    return svg(figure)


def agreement_plots(pairs: Array, label: str, reference: str) -> bytes:
    """The paper's Figure 7C, of (2, pairs, MEASURES): correlation above, and Bland-Altman below."""
    figure = Figure((12, 5.6), layout="constrained")
    for title, (values, others), (top, bottom) in zip(
        MEASURES.values(), pairs.transpose(2, 0, 1), figure.subplots(2, len(MEASURES)).T, strict=True
    ):
        found = agreement(values, others)
        top.plot(others, values, "o", markersize=4)
        top.axline((others.mean(),) * 2, slope=1, color="grey", linestyle="--", linewidth=1)
        top.set(title=title, xlabel=plain(reference), ylabel=plain(label))
        bottom.plot((values + others) / 2, values - others, "o", markersize=4)
        for level, style in (found.bias, "-"), (found.lower, "--"), (found.upper, "--"):
            bottom.axhline(level, color="grey", linestyle=style, linewidth=1)
        bottom.set(xlabel="Mean", ylabel="Difference")
    return svg(figure)
