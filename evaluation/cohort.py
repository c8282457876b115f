"""The report's section on several scans. Slices of one person are alike, so its statistics count people."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..mri.arrays import Array
from . import figures, page
from .case import Case, measures_of, methods_of, number
from .measures import measure
from .statistics import LEVEL, min_people, paired_tests, quartiles

MIN_QUARTILE_PEOPLE = 4  # fewer are given with their range
CHARTS_A_FIGURE = 12  # fit a printed page
Table = tuple[list[str], list[list[str]]]  # heads and rows


@dataclass
class Cohort:
    cases: Sequence[Case]
    people: Sequence[int]  # each case's

    def __post_init__(self) -> None:
        self.methods, self.n_people = methods_of(self.cases), len(set(self.people))
        tables = {
            key: np.array([[case.score(method, key) for method in self.methods] for case in self.cases])
            for key in measures_of(self.cases)
        }
        # (cases, methods), of the measures that more than one case has.
        self._tables = {key: table for key, table in tables.items() if (~np.isnan(table).all(1)).sum() > 1}

    def _by_person(self, table: Array) -> Array:
        """(people, methods): the median of each person's cases."""
        owners = np.array(self.people)
        return np.array([[quartiles(own)[1] for own in table[owners == each].T] for each in np.unique(owners)])

    def medians(self) -> Table:
        rows = []
        for key, table in self._tables.items():
            values = self._by_person(table)
            rows.append([*measure(key), str((~np.isnan(values).all(1)).sum()), *map(self._summary, values.T)])
        return ["Measure", "Better", "People", *self.methods], rows

    def _summary(self, values: Array) -> str:
        known, (low, median, high) = values[~np.isnan(values)], quartiles(values)
        if len(set(known)) < 2:
            return number(median)
        if self.n_people < MIN_QUARTILE_PEOPLE:
            low, high = known.min(), known.max()
        return f"{number(median)} ({number(low)} to {number(high)})"

    def tests(self) -> Table:
        """Of each measure that enough people have, among the methods that have it."""
        rows = []
        for key, table in self._tables.items():
            present = np.flatnonzero(~np.isnan(table).all(0)).tolist()
            paired = np.where(np.isnan(table[:, present]).any(1, keepdims=True), np.nan, table[:, present])
            values = self._by_person(paired)
            if len(present) > 1 and (found := paired_tests(values)):
                cells = dict(zip(present, ["first", *(f"{p_value:.2g}" for p_value in found[1])], strict=True))
                count, overall = (~np.isnan(values[:, 0])).sum(), "" if np.isnan(found[0]) else f"{found[0]:.2g}"
                rows.append(
                    [measure(key).label, str(count), overall, *(cells.get(n, "") for n in range(len(self.methods)))]
                )
        return ["Measure", "People", "Friedman", *self.methods], rows

    def _test_parts(self) -> list[str]:
        heads, rows = self.tests()
        if len(self.methods) < 2:
            return []
        needed = (
            f"To reach p < {LEVEL}, {len(self.methods)} methods need {min_people(len(self.methods) - 1)} people "
            "who each have the measure."
        )
        if not rows:
            return [page.note(f"Too few people for a test, so no p-value is given. {needed}")]
        how = (
            "Each method's p is Wilcoxon's exact two-sided signed-rank test against the first method of its row, with "
            "Holm's correction within the row, and none across the rows. Friedman's p is by permutation. "
            f"Measures with too few people are left out. {needed}"
        )
        return [page.table("p-values", heads, rows), page.paragraph(how)]

    def _points(self) -> list[str]:
        charts = [
            (label + (f"\n{better} is better" if better else ""), table)
            for key, table in self._tables.items()
            for label, better in [measure(key)]
        ]
        return [
            page.figure(
                "Each scan as a point, with a colour for each person" + (", continued" if first else ""),
                figures.points(charts[first : first + CHARTS_A_FIGURE], self.methods, self.people),
            )
            for first in range(0, len(charts), CHARTS_A_FIGURE)
        ]

    def parts(self) -> list[str]:
        if not self._tables:
            return [page.paragraph("No measure was taken of more than one scan.")]
        spread = "range" if self.n_people < MIN_QUARTILE_PEOPLE else "quartiles"
        caption = (
            f"Medians of {self.n_people} people, with their {spread}" if self.n_people > 1 else "One person's medians"
        )
        return [page.table(caption, *self.medians()), *self._test_parts(), *self._points()]
