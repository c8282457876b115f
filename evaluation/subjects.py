"""Which scans are of one person."""

import csv
from collections.abc import Sequence
from pathlib import Path


def people_of(scans: Sequence[Path], subjects: Sequence[str]) -> list[int]:
    """Each scan's person, numbered from 1 as they appear. `subjects` is a label for each scan, or one .csv file."""
    if len(subjects) == 1 and subjects[0].lower().endswith(".csv"):
        subjects = _listed(scans, Path(subjects[0]))
    if len(subjects) != len(scans):
        raise ValueError(
            f"--subjects needs a label for each scan, or one .csv file; it has {len(subjects)} for {len(scans)} scans"
        )
    numbers = {label: number for number, label in enumerate(dict.fromkeys(subjects), 1)}
    return [numbers[label] for label in subjects]


def _listed(scans: Sequence[Path], table: Path) -> list[str]:
    """A row FILE,PERSON, or PERSON,FILE, is about each scan whose path ends in FILE. Other rows are passed over."""
    try:
        text = table.read_text("utf-8-sig")
        cells = [row[:2] for row in csv.reader(text.splitlines(), delimiter=max(",;\t", key=text.count)) if row[1:]]
    except (UnicodeError, csv.Error) as error:
        raise ValueError(f"{table} cannot be read ({error}); save it as CSV in UTF-8") from None
    rows = [(Path(file.strip()).parts, person.strip()) for pair in cells for file, person in (pair, pair[::-1])]
    labels = []
    for scan in scans:
        parts = scan.absolute().parts
        found = {person for ending, person in rows if person and ending and parts[-len(ending) :] == ending}
        if len(found) != 1:
            raise ValueError(
                f"{table} gives {len(found)} people for {scan}; it needs one row FILE,PERSON for each scan"
            )
        labels.append(found.pop())
    return labels
