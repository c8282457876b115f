"""The time from one frame of a movie to the next."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..mrd.header import Header
from ..mrd.image_attributes import provenance_record

GAP_TOLERANCE = 0.25  # of the usual gap between frames: more than the stamps' rounding, less than a missing frame


def frame_time_s(times_s: Sequence[float], header: Header, meta: Mapping[str, Any]) -> float:
    """From the frames' stamps, without pauses or a short last frame, or else from the TR; 0 if neither tells."""
    gaps = np.diff(times_s)
    if not len(gaps):
        return 0
    usual = np.sort(gaps)[len(gaps) // 2]
    if usual > 0 and not header.clock.is_coarse:
        return float(gaps[abs(gaps - usual) <= GAP_TOLERANCE * usual].mean())
    runs = provenance_record(meta)["runs"]
    spokes = [
        each["Trajectory"]["spokes_per_frame"] for run in runs for each in run["settings"] if "Trajectory" in each
    ]
    return spokes[-1] * header.spacings_ms[-1] / 1000 if spokes and header.spacings_ms else 0
