"""Paired statistics over a cohort, from SciPy."""

import numpy as np
from scipy import stats

from ..mri.arrays import Array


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


def _friedman(table: Array) -> float:
    if table.shape[1] < 3:
        return np.nan
    return float(stats.friedmanchisquare(*table.T).pvalue) if np.ptp(table, axis=1).any() else 1.0


def _wilcoxon(differences: Array) -> float:
    return float(stats.wilcoxon(differences[differences != 0]).pvalue) if differences.any() else 1.0


def paired_tests(table: Array) -> tuple[float, Array]:
    """For (scans, methods): Friedman's p, and each later method's Holm-adjusted Wilcoxon p against the first.

    Only scans with a value for every method count. A test that the table is too small for gives NaN.
    """
    whole = table[~np.isnan(table).any(1)].clip(-1e300, 1e300)
    if len(whole) < 2 or table.shape[1] < 2:
        return np.nan, np.full(table.shape[1] - 1, np.nan)
    pairwise = [_wilcoxon(column - whole[:, 0]) for column in whole.T[1:]]
    return _friedman(whole), holm(np.array(pairwise))


def bland_altman(values: Array, reference: Array) -> tuple[float, float, float]:
    """The mean difference, and its 95 % limits of agreement."""
    differences = values.astype(float) - reference
    bias, spread = differences.mean(), 1.96 * differences.std(ddof=1)
    return float(bias), float(bias - spread), float(bias + spread)
