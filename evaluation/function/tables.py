"""The CSV files of `kostal function`."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..page import spreadsheet_text
from .agreement import MEASURES
from .beats import ECTOPIC, Beat
from .stack import Study

FORMAT = 1
BEAT_COLUMNS = "beat", "time_s", *MEASURES, "rr_ms", "ectopic", "rhythm", "breathing_mm"


def table_paths(page: Path) -> list[Path]:
    """The result's beats, each slice's beats, and each slice's frames."""
    return [page.with_name(f"{page.stem}{ending}.csv") for ending in ("", "_slices", "_frames")]


def number_text(value: float, digits: int) -> str:
    return f"{round(value, digits) + 0:.{digits}f}" if np.isfinite(value) else ""  # adding 0 drops the sign of -0.0


def beat_rows(beats: Sequence[Beat], is_timed: bool, digits: int = 3) -> list[list[str]]:
    scale = 1 if is_timed else np.nan
    return [
        [
            str(number),
            number_text(scale * beat.time_s, 3),
            *(number_text(getattr(beat, name), digits) for name in MEASURES),
            number_text(scale * beat.rr_ms, 0),
            str(int(beat.rhythm == ECTOPIC)),
            beat.rhythm,
            number_text(beat.breathing_mm[0], 1),
        ]
        for number, beat in enumerate(beats, 1)
    ]


def _write(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["format", *columns], *([FORMAT, *row] for row in rows)])


def write_tables(studies: Mapping[str, Study], page: Path) -> None:
    """The first study is the result; the others are further methods."""
    paths, first = table_paths(page), next(iter(studies.values()))
    slices = [(spreadsheet_text(label), result) for label, study in studies.items() for result in study.slices]
    _write(paths[0], BEAT_COLUMNS, beat_rows(first.beats, first.is_timed))
    _write(
        paths[1],
        ["method", "slice", *BEAT_COLUMNS],
        (
            [label, result.movie.number, *row]
            for label, result in slices
            for row in beat_rows(result.beats, result.movie.is_timed)
        ),
    )
    _write(
        paths[2],
        ["method", "slice", "time_s", "volume_ml"],
        (
            [
                label,
                result.movie.number,
                f"{time_s:.4f}" if result.movie.is_timed else "",
                f"{volume:.3f}" if trusted else "",
            ]
            for label, result in slices
            for time_s, volume, trusted in zip(result.movie.times_s, result.volumes_ml, result.is_trusted, strict=True)
        ),
    )
