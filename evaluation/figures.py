"""The report's pictures, as PNG bytes."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from PIL import Image

from ..mri.arrays import Array

Curves = Mapping[str, tuple[Sequence[float] | Array, Sequence[float] | Array]]


def strip(frames: Array, white: float) -> bytes:
    """(frames, y, x) in grey, one above the other."""
    file = io.BytesIO()
    Image.fromarray((255 * (np.vstack(list(frames)) / (white or 1)).clip(0, 1)).round().astype(np.uint8)).save(
        file, "png"
    )
    return file.getvalue()


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100, metadata={"Software": None})
    return file.getvalue()


def _plain(text: str) -> str:
    return text.replace("$", r"\$")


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
            interpolation="nearest",
        )
        panel.set_title(_plain(title).replace("+", "\n+"), fontsize=8)
        panel.set_axis_off()
    figure.colorbar(shown, ax=axes, label=unit, shrink=0.85)
    return _png(figure)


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
    labels = [" " + _plain(name).replace("+", "\n +") for name in handles]  # a legend hides what starts with _
    figure.legend(handles.values(), labels, loc="outside right upper", fontsize=8, frameon=False)
    return _png(figure)
