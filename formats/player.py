"""Images as the browser's player takes them. viewer/static/player.js describes the encoding."""

import base64
import json
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..mri.arrays import Array

Colormap = Callable[..., Any]  # one of Matplotlib's
_LETTERS = "RL", "AP", "FH"  # toward the negative and the positive end of MRD's patient axes
MIN_SHARE = 0.26  # of a direction along a patient's axis for that axis to be named: 15 degrees of tilt


def quantised(values: Array, bits: int) -> tuple[Array, float, float]:
    """Codes, offset and slope: a value is `offset + slope * (code - 1)`. Code 0 stands for what is not finite."""
    known = np.isfinite(values)
    finite = values if known.all() else values[known]
    if not finite.size:
        return np.zeros(values.shape, "<u2"), 0, 1
    low, n_steps = float(finite.min()), 2**bits - 2
    span = float(finite.max()) - low
    slope = 1 if not span or (values.dtype.kind in "iub" and span <= n_steps) else span / n_steps
    return np.where(known, (values.astype(float) - low) / slope + 1.5, 0).astype("<u2"), low, slope


def direction_letters(vector: Sequence[float]) -> str:
    """Where a direction points in the patient, the nearest axis first: `LP` is to the left, and somewhat posterior."""
    axes = sorted(range(3), key=lambda axis: -abs(vector[axis]))
    return "".join(_LETTERS[axis][int(vector[axis] > 0)] for axis in axes if abs(vector[axis]) >= MIN_SHARE)


def appearance(
    window: Sequence[float],
    pixel_mm: Sequence[float] | None = None,
    axes: Sequence[Sequence[float]] | Array | None = None,
    unit: str = "",
    colours: Colormap | None = None,
) -> dict[str, Any]:
    """How to show values. A size or a direction that is missing or impossible is left out, never guessed."""
    sized = pixel_mm is not None and all(0 < side < np.inf for side in pixel_mm)
    directions = None
    if axes is not None and abs((pair := np.array(axes, float)) @ pair.T - np.eye(2)).max() < 0.01:
        sides = {"left": -pair[0], "right": pair[0], "top": -pair[1], "bottom": pair[1]}
        directions = {side: direction_letters(vector) for side, vector in sides.items()}
    table = None if colours is None else colours(np.linspace(0, 1, 256), bytes=True)[:, :3]
    return {
        "window": [float(value) for value in window],
        "pixelMm": [float(side) for side in pixel_mm] if pixel_mm is not None and sized else None,
        "directions": directions,
        "unit": unit,
        "colours": None if table is None else base64.b64encode(table.tobytes()).decode(),
    }


def pack_movie(
    frames: Array,
    times_s: Sequence[float] | Array | None = None,
    *,
    title: str = "",
    window: Sequence[float] | None = None,
    pixel_mm: Sequence[float] | None = None,
    axes: Sequence[Sequence[float]] | Array | None = None,
    unit: str = "",
    colours: Colormap | None = None,
    bits: int = 12,
) -> dict[str, Any]:
    """Real `frames` (frames, y, x), ready for JSON. Values that are not finite are shown black, and have no value.

    `times_s` says when each frame appears; a still image needs none. `window` is (centre, width), by default the whole
    range. `pixel_mm` is (x, y), and `axes` is (read_dir, phase_dir). `colours` is a Matplotlib colour map, and adds a
    colour bar. With 8 `bits` a movie takes about half the room.
    """
    times = np.zeros(1) if times_s is None else np.asarray(times_s, float)
    if frames.ndim != 3 or len(times) != len(frames) or not (np.diff(times) >= 0).all() or not 2 <= bits <= 16:
        raise ValueError("a movie is (frames, y, x) of 2 to 16 bits, with a time for each frame, in order")
    codes, offset, slope = quantised(frames, bits)
    span = slope * max(int(codes.max()) - 1, 1)
    steps = np.diff(codes.ravel(), prepend=np.uint16(0)).astype("<u2")
    return {
        "title": title,
        "times": times.round(5).tolist(),
        "width": frames.shape[2],
        "height": frames.shape[1],
        "offset": offset,
        "slope": slope,
        "codes": base64.b64encode(zlib.compress(steps.view(np.uint8).reshape(-1, 2).T.tobytes(), 3)).decode(),
    } | appearance((offset + span / 2, span) if window is None else window, pixel_mm, axes, unit, colours)


def script_json(value: object) -> str:
    """JSON that can stand inside a <script> element, whatever text it holds."""
    return json.dumps(value, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
