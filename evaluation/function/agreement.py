"""How well two methods' volumes agree: Bland-Altman limits, r squared and ICC(A,1), as in the KOSTAL paper."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...mri.arrays import Array
from ..statistics import bland_altman
from .beats import Beat, usual_beats
from .stack import Study

MEASURES = {"edv_ml": "EDV, ml", "esv_ml": "ESV, ml", "sv_ml": "SV, ml", "ef_percent": "EF, %"}
MIN_PAIRS = 3
MAX_LAG_S = 0.3  # between two reconstructions' end-systoles, of one beat; 32-spoke LALM lags by 0.29 s in the paper


class Agreement(NamedTuple):
    n_pairs: int
    bias: float
    lower: float  # the 95 % limits of agreement
    upper: float
    r_squared: float
    icc: float


def agreement(values: Array, reference: Array) -> Agreement:
    """Of `values` minus `reference`. ICC(A,1) is McGraw and Wong's (1996), written for two methods."""
    n, differences = len(values), values - reference
    between, residual, methods = (
        np.var(values + reference, ddof=1) / 2,
        np.var(differences, ddof=1) / 2,
        n * differences.mean() ** 2 / 2,
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        icc = (between - residual) / (between + residual + 2 * (methods - residual) / n)
        r_squared = np.corrcoef(values, reference)[0, 1] ** 2
    return Agreement(n, *bland_altman(values, reference), float(r_squared), float(icc))


def measures_of(beats: Sequence[Beat]) -> Array:
    """(beats, MEASURES)."""
    return np.array([[getattr(beat, name) for name in MEASURES] for beat in beats]).reshape(-1, len(MEASURES))


def paired(study: Study, other: Study) -> tuple[str, Array]:
    """What a pair is, and (2, pairs, MEASURES), the study's first.

    The pairs are slices with their median beats, as in the paper. Too few slices are paired beat by beat, unless one
    is a gated cine.
    """
    by_number = {result.movie.number: result for result in other.slices if result.beats}
    slices = [(own, by_number[own.movie.number]) for own in study.slices if own.beats and own.movie.number in by_number]
    if len(slices) >= MIN_PAIRS or any(result.movie.is_one_beat for pair in slices for result in pair):
        medians = [[np.median(measures_of(usual_beats(result.beats)), 0) for result in pair] for pair in slices]
        return "slices", np.swapaxes(medians, 0, 1)
    pairs = []
    for own, theirs in slices:
        times_s = theirs.movie.times_s[[beat.es_frame for beat in theirs.beats]]
        for beat in own.beats:
            lags_s = np.abs(times_s - own.movie.times_s[beat.es_frame])
            if lags_s.min() <= MAX_LAG_S:
                pairs.append((beat, theirs.beats[lags_s.argmin()]))
    return "beats", np.array([measures_of([pair[side] for pair in pairs]) for side in (0, 1)])
