"""The comparison as one self-contained HTML page, and its numbers as CSV. Scans are numbered, never named."""

import base64
import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

import numpy as np

from ..mrd.image_attributes import Provenance
from .statistics import paired_tests, quartiles

FORMAT = 1
TEMPLATE = Path(__file__).with_name("report.html")
MEASURES = {
    "ssim_heart": "SSIM, heart",
    "mse_heart": "MSE, heart",
    "ssim_image": "SSIM, whole image",
    "mse_image": "MSE, whole image",
    "ssim_coils": "SSIM, heart, mean of the coils",
    "mse_coils": "MSE, heart, mean of the coils",
    "static_spokes_ssim": "Gridded spokes to match its SSIM, still heart",
    "static_spokes_mse": "Gridded spokes to match its MSE, still heart",
    "dynamic_spokes_ssim": "Gridded spokes to match its SSIM, sliding window",
    "dynamic_spokes_mse": "Gridded spokes to match its MSE, sliding window",
    "recovery_ssim_ms": "Recovery from a change of plane by SSIM, ms",
    "recovery_mse_ms": "Recovery from a change of plane by MSE, ms",
    "lag_ms": "Lag of the motion, ms",
    "cnr_percent": "CNR, % of the reference's",
    "sharpness_percent": "Edge sharpness, % of the reference's",
    "frame_ms": "Time a frame, ms",
    "frame_gflop": "GFLOP a frame",
    "psnr_db": "PSNR, dB",
    "ssim": "SSIM",
    "rmse": "RMSE",
    "slice_s": "Time a slice, s",
}


@dataclass
class Case:
    """One scan's results, or one radial slice's."""

    reference: str
    scores: dict[str, dict[str, float]]  # by method, then by measure
    movies: dict[str, bytes] = field(default_factory=dict)  # strips of `n_frames`
    n_frames: int = 0
    pictures: dict[str, bytes] = field(default_factory=dict)  # by caption
    notes: list[str] = field(default_factory=list)
    part: str = ""  # which slice, in a scan of several
    provenance: dict[str, Provenance] = field(default_factory=dict)  # by method, of those that were run here


def _number(value: float) -> str:
    if math.isnan(value):
        return ""
    if math.isinf(value):
        return "never"
    if abs(value) >= 1000:
        return f"{value:.0f}"
    return f"{value:.2e}" if 0 < abs(value) < 0.01 else f"{value:.3g}"


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    head = "".join(f"<th scope=col>{escape(text).replace('+', '<wbr>+')}</th>" for text in heads)
    body = "".join(
        f"<tr><th scope=row>{escape(name)}</th>{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
        for name, *cells in rows
    )
    return f"<div class=wide><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"


def _names(cases: Sequence[Case]) -> tuple[list[str], list[str]]:
    """The methods and the measures, in their order."""
    methods = dict.fromkeys(method for case in cases for method in case.scores)
    found = dict.fromkeys(measure for case in cases for scores in case.scores.values() for measure in scores)
    return list(methods), [name for name in MEASURES | found if name in found]


def cohort_rows(cases: Sequence[Case]) -> tuple[list[str], list[list[str]]]:
    """Medians with quartiles, and the tests among the methods that have the measure."""
    (methods, measures), rows = _names(cases), []
    for measure in measures:
        table = np.array([[case.scores.get(method, {}).get(measure, np.nan) for method in methods] for case in cases])
        present = np.flatnonzero(~np.isnan(table).all(0))
        if not len(present):
            continue
        overall, pairwise = paired_tests(table[:, present])
        cells = [""] * len(methods)
        for column, p_value in zip(present, [np.nan, *pairwise], strict=True):
            low, median, high = map(_number, quartiles(table[:, column]))
            cells[column] = f"{median} ({low} to {high})" + ("" if np.isnan(p_value) else f"\np = {p_value:.2g}")
        rows.append([MEASURES.get(measure, measure), str((~np.isnan(table).all(1)).sum()), *cells, _number(overall)])
    return ["", "n", *methods, "Friedman p"], rows


def _image(file: bytes, text: str, kind: str = "png") -> str:
    return f'<img alt="{escape(text)}" src="data:image/{kind};base64,{base64.b64encode(file).decode()}">'


def _section(name: str, case: Case) -> str:
    methods, measures = _names([case])
    parts = [f"<section><h2>{escape(name)}</h2><p>Reference: {escape(case.reference)}.</p>"]
    parts += [f"<p class=note>{escape(note)}</p>" for note in case.notes]
    if case.movies:
        screens = "".join(
            f"<figure><div class=screen>{_image(png, label)}</div><figcaption>{escape(label)}</figcaption></figure>"
            for label, png in case.movies.items()
        )
        parts.append(
            f"<div class=player><div class=movies>{screens}</div><p class=controls><button>Play</button>"
            f'<input type=range aria-label="Frame" min=0 max={case.n_frames - 1} value=0><output></output></p></div>'
        )
    rows = [
        [MEASURES.get(m, m), *(_number(case.scores[method].get(m, np.nan)) for method in methods)] for m in measures
    ]
    parts.append(_table(["", *methods], [row for row in rows if any(row[1:])]))
    parts += [f"<h3>{escape(caption)}</h3>{_image(svg, caption, 'svg+xml')}" for caption, svg in case.pictures.items()]
    return "\n".join([*parts, "</section>"])


def _provenance_section(cases: Iterable[Case]) -> str:
    """Once for all scans that were run alike."""
    parts = ["<section><h2>What made these images</h2>"]
    for method, made in dict.fromkeys(pair for case in cases for pair in case.provenance.items()):
        facts = f"{made.version}; pipeline {made.pipeline}; model {made.model}"
        parts.append(
            f"<h3>{escape(method)}</h3><p>{escape(facts)}</p>"
            f"<details><summary>Settings</summary><code>{escape(made.settings)}</code></details>"
        )
    return "\n".join([*parts, "</section>"])


def _text_cell(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(tuple("=+-@\t\r")) else text


def write_report(scans: Sequence[Sequence[Case] | None], path: Path) -> None:
    """`scans` has each file's cases, or None if it failed. The CSV goes beside `path`."""
    named = {f"Scan {number}{case.part}": case for number, cases in enumerate(scans, 1) for case in cases or ()}
    parts = [
        f"<p class=note>Scan {number} failed, and is left out.</p>"
        for number, cases in enumerate(scans, 1)
        if not cases
    ]
    if len(named) > 1:
        parts.append(
            "<section><h2>Cohort</h2><p>Medians, with the first and third quartile. Each p is Wilcoxon's two-sided "
            "signed-rank test against the first method of its row, with Holm's correction within the row. The tests "
            "take scans to be independent, which slices of one person are not.</p>"
            f"{_table(*cohort_rows(list(named.values())))}</section>"
        )
    parts += [_section(name, case) for name, case in named.items()]
    parts.append(_provenance_section(named.values()))
    path.write_text(TEMPLATE.read_text("utf-8").replace("<!-- results -->", "\n".join(parts)), "utf-8")
    _write_table(named, path.with_suffix(".csv"))


def _write_table(named: Mapping[str, Case], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["format", "scan", "method", "measure", "value"])
        for name, case in named.items():
            for method, scores in case.scores.items():
                table.writerows(
                    [FORMAT, name, _text_cell(method), _text_cell(key), f"{value:.6g}"] for key, value in scores.items()
                )
