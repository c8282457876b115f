"""Paired statistics over a cohort. No test relies on the cohort being large."""

import itertools

import numpy as np
from scipy import stats

from ..mri.arrays import Array

LEVEL = 0.05
N_PERMUTATIONS = 9999  # so the least p is 0.0001


def quartiles(values: Array) -> tuple[float, float, float]:
    """Of those that are numbers. An infinite value, such as a target never reached, counts as the highest."""
    known = values[~np.isnan(values)]
    method = "linear" if np.isfinite(known).all() else "nearest"
    return tuple(np.percentile(known, (25, 50, 75), method=method)) if len(known) else (np.nan,) * 3  # type: ignore[call-overload, return-value]


def holm(p_values: Array) -> Array:
    order = p_values.argsort()
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def min_people(n_comparisons: int) -> int:
    """With fewer, even a method that wins in everyone cannot reach the LEVEL after Holm's correction."""
    return next(count for count in itertools.count(1) if n_comparisons * 2 / 2**count < LEVEL)


def _friedman(table: Array) -> float:
    """By permuting each row's ranks: in all ways if those are few, else in a fixed random N_PERMUTATIONS."""

    def spread(*ranks: Array, axis: int) -> Array:
        return np.square(np.sum(ranks, axis)).sum(0)

    if table.shape[1] < 3:
        return np.nan
    test = stats.permutation_test(
        stats.rankdata(table, axis=1).T, spread, permutation_type="samples", vectorized=True,
        n_resamples=N_PERMUTATIONS, batch=1000, alternative="greater", random_state=0,
    )  # fmt: skip
    return float(test.pvalue)


def _wilcoxon(differences: Array) -> float:
    """Over all patterns of signs. SciPy's is not exact where differences tie."""
    differences = differences[differences != 0]
    ranks = (2 * stats.rankdata(np.abs(differences))).astype(int)  # whole, also where tied
    chances = np.ones(1)  # of each sum of the positive ranks
    for rank in ranks:
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    lesser = min(ranks[differences > 0].sum(), ranks[differences < 0].sum())
    return min(1.0, 2 * float(chances[: lesser + 1].sum()))


def paired_tests(table: Array) -> tuple[float, Array] | None:
    """For (people, methods): Friedman's p, and each later method's Holm-adjusted Wilcoxon p against the first.

    Only people with a value for every method count. None if they are too few. Friedman's needs three methods.
    """
    whole = table[~np.isnan(table).any(1)].clip(-1e300, 1e300)
    if len(whole) < min_people(table.shape[1] - 1):
        return None
    return _friedman(whole), holm(np.array([_wilcoxon(column - whole[:, 0]) for column in whole.T[1:]]))


def bland_altman(values: Array, reference: Array) -> tuple[float, float, float]:
    """The mean difference, and its 95 % limits of agreement."""
    differences = values.astype(float) - reference
    bias, spread = differences.mean(), 1.96 * differences.std(ddof=1)
    return float(bias), float(bias - spread), float(bias + spread)
