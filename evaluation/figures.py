"""Figures for a page, as SVG files."""

import io
import warnings
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.colors import Colormap
from matplotlib.figure import Figure

from ..mri.arrays import Array

POINT_COLUMNS = 3
Curves = Mapping[str, tuple[Sequence[float] | Array, Sequence[float] | Array]]


def svg(figure: Figure) -> bytes:
    """Its words stay text that can be edited, and one figure always gives the same bytes."""
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "kostal"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure.savefig(file, format="svg", metadata={"Creator": None, "Date": None})
    return file.getvalue()


def plain(text: str) -> str:
    """A user's text as a label: no mathematics, and no character that XML forbids."""
    return "".join(letter if letter.isprintable() else " " for letter in text).replace("$", r"\$")


def panels(
    images: Mapping[str, Array], limits: tuple[float, float], colours: str | Colormap, unit: str, square: bool = True
) -> bytes:
    """Side by side, with one colour bar."""
    figure = Figure((2.3 * len(images) + 0.9, 2.6), layout="constrained")
    axes = figure.subplots(1, len(images), squeeze=False)[0]
    for (title, image), panel in zip(images.items(), axes, strict=True):
        shown = panel.imshow(
            image,
            colours,
            vmin=limits[0],
            vmax=limits[1],
            aspect="equal" if square else "auto",
            interpolation="none",
        )
        panel.set_title(plain(title).replace("+", "\n+"), fontsize=8)
        panel.set_axis_off()
    figure.colorbar(shown, ax=axes, label=unit, shrink=0.85)
    return svg(figure)


def plots(charts: Mapping[str, Curves], x_label: str, logarithmic: Sequence[str] = (), style: str = "-") -> bytes:
    """One chart for each y label. `logarithmic` lists the labels, of either axis, that want such a scale."""
    figure = Figure((4.2 * len(charts) + 1.6, 3.1), layout="constrained")
    colours = {
        name: f"C{n}" for n, name in enumerate(dict.fromkeys(name for chart in charts.values() for name in chart))
    }
    handles = {}
    for (y_label, curves), panel in zip(charts.items(), figure.subplots(1, len(charts), squeeze=False)[0], strict=True):
        for name, (x, y) in curves.items():
            (handles[name],) = panel.plot(x, y, style, color=colours[name], markersize=2 if style == "." else 4)
        positive = any((np.asarray(y) > 0).any() for _, y in curves.values())
        panel.set(xlabel=x_label, ylabel=y_label, yscale="log" if y_label in logarithmic and positive else "linear")
        panel.set_xscale("log" if x_label in logarithmic else "linear")
        panel.grid(alpha=0.3)
    labels = [" " + plain(name).replace("+", "\n +") for name in handles]  # a legend hides what starts with _
    figure.legend(handles.values(), labels, loc="outside right upper", fontsize=8, frameon=False)
    return svg(figure)


def points(charts: Sequence[tuple[str, Array]], methods: Sequence[str], people: Sequence[int]) -> bytes:
    """For each title, its values (scans, methods), each scan's joined by a line. An infinite one is at the edge."""
    n_columns = min(len(charts), POINT_COLUMNS)
    n_rows, places = -(-len(charts) // n_columns), np.arange(len(methods))
    figure = Figure((3.2 * n_columns + 1.5, (1 + 0.28 * len(methods)) * n_rows), layout="constrained")
    panels = figure.subplots(n_rows, n_columns, sharey=True, squeeze=False).ravel()
    colours = [f"C{person - 1}" for person in people]
    for (title, table), panel in zip(charts, panels, strict=False):
        for values, colour, offset in zip(table, colours, np.linspace(-0.15, 0.15, len(table)), strict=True):
            panel.plot(values, places + offset, "o-", color=colour, markersize=4, linewidth=0.4)
            if len(never := places[np.isposinf(values)] + offset):
                edge = panel.get_yaxis_transform()
                panel.plot(np.ones_like(never), never, ">", color=colour, transform=edge, clip_on=False)
        panel.set_title("\n".join(map(plain, title.split("\n"))), fontsize=8)
        panel.tick_params(labelsize=8)
        panel.locator_params("x", nbins=4)
        panel.grid(axis="x", alpha=0.3)
    panels[0].set_yticks(places, [plain(method).replace("+", "\n+") for method in methods])
    panels[0].set_ylim(len(methods) - 0.5, -0.5)
    for panel in panels[len(charts) :]:
        panel.remove()
    return svg(figure)
