"""The comparison as one HTML page, and its numbers as CSV. Scans and people are numbered, never named."""

import csv
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from . import page
from .case import Case, measures_of, number
from .cohort import Cohort
from .measures import measure

FORMAT = 1
FORMAT_WITH_PEOPLE = 2  # has one more column, the last
INTRODUCTION = (
    "For research; not a medical device. “lalm” is the CPU implementation in kostal-gadgets, not Gadgetron's own. "
    "Times are of this computer, with whatever else it was running."
)


class _Entry(NamedTuple):
    name: str
    person: int
    case: Case


def _case_section(heading: str, case: Case) -> str:
    parts = [page.paragraph(f"Reference: {case.reference or 'none'}."), *map(page.note, case.notes)]
    for movies in case.players:
        parts.append(
            page.player(
                movies.packed,
                {"delays": movies.delays_s, "regions": list(case.regions.items())},
                autoplay=bool(movies.delays_s),
            )
        )
        parts.append(page.paragraph(movies.caption))
    rows = [
        [*measure(key), *(number(case.score(method, key)) for method in case.scores)] for key in measures_of([case])
    ]
    parts += [page.table("Scores", ["Measure", "Better", *case.scores], rows), *map(page.paragraph, case.facts)]
    parts += [page.figure(caption, svg) for caption, svg in case.pictures.items()]
    if not case.players:
        parts.append(page.paragraph("To see this scan's images, compare it by itself."))
    return page.section(heading, parts)


def _provenance_section(cases: Iterable[Case]) -> str:
    """Once for all scans that were run alike."""
    parts = []
    for method, made in dict.fromkeys(pair for case in cases for pair in case.provenance.items()):
        parts += [
            f"<h3>{escape(method)}</h3>",
            page.paragraph(f"{made.version}; pipeline {made.pipeline}; model {made.model}"),
            f"<details><summary>Settings</summary><code>{escape(made.settings)}</code></details>",
        ]
    return page.section("What made these images", parts)


def write_report(scans: Sequence[Sequence[Case] | None], path: Path, people: Sequence[int] = ()) -> None:
    """`scans` has each file's cases, or None if it failed, and `people` whose each is. The CSV goes beside `path`."""
    entries = [
        _Entry(f"Scan {index}{case.part}", person, case)
        for index, (cases, person) in enumerate(zip(scans, people or range(1, len(scans) + 1), strict=True), 1)
        for case in cases or ()
    ]
    parts = [page.paragraph(INTRODUCTION)]
    parts += [page.note(f"Scan {index} failed, and is left out.") for index, cases in enumerate(scans, 1) if not cases]
    if len(entries) > 1:
        cohort = Cohort([entry.case for entry in entries], [entry.person for entry in entries])
        counting = [page.paragraph("Each person counts once, by the median of their scans and slices.")]
        if not people and cohort.n_people > 1:
            counting.append(page.note("Each file is taken for another person. If some are of one, add --subjects."))
        parts.append(page.section("Cohort", [*counting, *cohort.parts()]))
    parts += [_case_section(name + (f" (person {person})" if people else ""), case) for name, person, case in entries]
    parts.append(_provenance_section(entry.case for entry in entries))
    page.write_page(path, "Reconstructions side by side", parts, [page.STATIC / "report.js"])
    _write_table(entries, path.with_suffix(".csv"), with_people=bool(people))


def _write_table(entries: Iterable[_Entry], path: Path, with_people: bool) -> None:
    version, columns = (FORMAT_WITH_PEOPLE, slice(None)) if with_people else (FORMAT, slice(-1))
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["format", "scan", "method", "measure", "value", "person"][columns])
        for name, person, case in entries:
            for method, scores in case.scores.items():
                table.writerows(
                    [version, name, page.spreadsheet_text(method), page.spreadsheet_text(key), f"{value:.6g}", person][
                        columns
                    ]
                    for key, value in scores.items()
                )
