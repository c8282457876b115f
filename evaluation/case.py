"""What a comparison found for one scan, ready to be written."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..mrd.image_attributes import Provenance
from .measures import MEASURES


@dataclass
class Movies:
    """For one player."""

    caption: str
    packed: list[dict[str, Any]]  # by `pack_movie`
    delays_s: list[float] | None = None  # each one's time to reconstruct a frame; None where frames are not times


@dataclass
class Case:
    """One scan's results, or one radial slice's."""

    reference: str  # "" if there is none
    scores: dict[str, dict[str, float]]  # by method, then by measure
    players: list[Movies] = field(default_factory=list)
    pictures: dict[str, bytes] = field(default_factory=dict)  # SVG, by caption
    notes: list[str] = field(default_factory=list)  # warnings
    facts: list[str] = field(default_factory=list)  # on how it was scored
    regions: dict[str, tuple[float, ...]] = field(default_factory=dict)
    part: str = ""  # which slice, in a scan of several
    provenance: dict[str, Provenance] = field(default_factory=dict)  # by method, of those that were run here

    def score(self, method: str, key: str) -> float:
        return self.scores.get(method, {}).get(key, math.nan)


def methods_of(cases: Sequence[Case]) -> list[str]:
    return list(dict.fromkeys(method for case in cases for method in case.scores))


def measures_of(cases: Sequence[Case]) -> list[str]:
    """Those with any value, in the report's order."""
    scores = (pair for case in cases for own in case.scores.values() for pair in own.items())
    found = dict.fromkeys(key for key, value in scores if not math.isnan(value))
    return [key for key in MEASURES | found if key in found]


def number(value: float) -> str:
    """For a table."""
    if math.isnan(value):
        return ""
    if math.isinf(value):
        return "never"
    if abs(value) >= 1000:
        return f"{value:.0f}"
    return f"{value:.2e}" if 0 < abs(value) < 0.01 else f"{value:.3g}"
