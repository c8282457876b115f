import logging
import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from .arguments import add_force, between

if TYPE_CHECKING:
    from ..evaluation.function.stack import Study

SUMMARY = "Measure left-ventricular volumes, beat by beat, in short-axis movies."
MAX_SLICE = 65535

log = logging.getLogger("kostal")


def _numbers(form: str, separator: str = ",") -> Callable[[str], tuple[float, ...]]:
    def numbers(text: str) -> tuple[float, ...]:
        try:
            values = tuple(map(float, text.split(separator)))
        except ValueError:
            values = ()
        if len(values) != len(form.split(separator)) or not all(map(math.isfinite, values)):
            raise ArgumentTypeError(f"{text!r} is not {form}")
        return values

    return numbers


def _slices(text: str) -> set[int]:
    ranges = [part.split("-") for part in text.split(",")]
    if not all(len(ends) <= 2 and all(end.isdecimal() and int(end) <= MAX_SLICE for end in ends) for ends in ranges):
        raise ArgumentTypeError(f"{text!r} is not a list of slices, such as 2-9 or 0,2,4")
    return {number for ends in ranges for number in range(min(map(int, ends)), max(map(int, ends)) + 1)}


def _labelled(text: str) -> tuple[str, Path]:
    label, _, path = text.partition("=")
    if not (label and path):
        raise ArgumentTypeError(f"{text!r} is not LABEL=FILE")
    return label, Path(path)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, nargs="+", help="images, as MRD .h5; several files are the slices of one stack")
    add("-o", "--output", type=Path, required=True, help=".html; the numbers go beside it as .csv")
    add(
        "--point",
        type=_numbers("X,Y"),
        action="append",
        required=True,
        metavar="X,Y",
        help="a pixel in the blood pool, from 0; again for each label of --images, if it lies elsewhere there",
    )
    add("--point-slice", type=between(0, MAX_SLICE), metavar="N", help="the slice of that point (the middle one)")
    add("--slices", type=_slices, metavar="LIST", help="those from base to apex, e.g. 2-9 (all)")
    add("--seconds", type=_numbers("FROM-TO", "-"), metavar="FROM-TO", help="a part of each slice's movie")
    add(
        "--images",
        type=_labelled,
        action="append",
        default=[],
        metavar="LABEL=FILE",
        help="another method's images of the same slices, to compare with",
    )
    add("--series", type=between(0, 65535), help="the images' series, in a file with several")
    add("-g", "--group", help="the images' group, in a file with several")
    add("--voxel-mm", type=_numbers("X,Y,THICKNESS"), metavar="X,Y,THICKNESS", help="instead of the headers' sizes")
    add("--frame-ms", type=between(5, 120, float), metavar="MS", help="instead of the time stamps")
    add_force(parser)


def _methods(options: Namespace) -> dict[str, list[Path]]:
    """Each one's files, the input's first."""
    methods = {options.input[0].stem: options.input}
    for label, path in options.images:
        if label == options.input[0].stem:
            raise ValueError(f"{label} is the input's own name; give --images another label")
        methods.setdefault(label, []).append(path)
    if len(options.point) not in (1, len(methods)):
        raise ValueError("give one --point, or one for the input and one for each label of --images")
    return methods


def _studies(methods: dict[str, list[Path]], options: Namespace) -> "tuple[dict[str, Study], list[str]]":
    """And what the user should know of them. A further method that gets no numbers does not stop the first."""
    from ..evaluation.function.movies import Selection, read_movies
    from ..evaluation.function.stack import measure

    selection = Selection(
        options.group, options.series, options.slices, options.seconds, options.frame_ms, options.voxel_mm
    )
    studies: dict[str, Study] = {}
    notes = []
    for (label, paths), point in zip(methods.items(), options.point * len(methods), strict=False):
        movies, prefix = read_movies(paths, point, selection), f"{label}: " if len(methods) > 1 else ""
        try:
            studies[label] = measure(movies, point, options.point_slice)
            notes += [prefix + text for text in studies[label].notes]
        except ValueError as error:
            if not studies:
                raise
            notes.append(f"{prefix}{error}.")
    return studies, notes


def run(options: Namespace) -> None:
    from ..evaluation.function.agreement import MEASURES
    from ..evaluation.function.beats import ECTOPIC
    from ..evaluation.function.report import extent_of, medians_of, write_report
    from ..evaluation.function.tables import table_paths, write_tables
    from ..formats.outputs import new_output

    if options.output.suffix.lower() != ".html":
        raise ValueError("the page's name must end in .html")
    methods, tables = _methods(options), table_paths(options.output)
    with new_output(options.output, options.force, [path for paths in methods.values() for path in paths]) as scratch:
        studies, notes = _studies(methods, options)
        write_tables(studies, scratch)
        write_report(studies, notes, scratch)
    for text in notes:
        log.warning("%s", text)
    study = next(iter(studies.values()))
    n_ectopic = sum(beat.rhythm == ECTOPIC for beat in study.beats)
    print(f"{extent_of(study)}. Beats: {len(study.beats)}{f', of which {n_ectopic} ectopic' if n_ectopic else ''}")
    for title, value in zip(MEASURES.values(), medians_of(study.beats), strict=True):
        print(f"{title}: {value.replace('±', '+/-')}")
    print(f"Wrote {options.output} and {', '.join(map(str, tables))}")
