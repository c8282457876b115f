import dataclasses
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from .arguments import add_cohort, add_force, add_set, between

if TYPE_CHECKING:
    from ..evaluation.compare.methods import Request

SUMMARY = "Run methods on scans, and write a side-by-side report."
N_ILLUSTRATED = 3  # scans of a cohort, which keeps the page within some tens of MB


def add_arguments(parser: ArgumentParser) -> None:
    add_cohort(parser)
    add_set(parser)
    add_force(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, help=".html; the numbers go beside it as .csv")
    add(
        "-c",
        "--config",
        nargs="+",
        action="extend",
        default=[],
        metavar="METHOD",
        help="PIPELINE[+Gadget.property=value]",
    )
    add("--images", action="append", default=[], metavar="LABEL=FILE", help="another program's images, as MRD .h5")
    add("--reference", type=Path, metavar="FILE", help="images to use instead of the truth or XD-GRASP")
    add("--region", action="append", default=[], metavar="NAME=X,Y,R", help="a disc in pixels, or a line X0,Y0,X1,Y1")
    add(
        "--subjects",
        nargs="+",
        default=[],
        metavar="PERSON",
        help="whose each scan is: a label for each in their order, or a .csv of rows FILE,PERSON",
    )
    add("--frames", type=between(2, 3000), default=600, help="the most to compare of a radial slice (%(default)s)")


def _requests(options: Namespace) -> "list[Request]":
    from ..evaluation.compare.methods import MAX_SHOWN_PIXELS, Request, label_of, split_method
    from ..evaluation.regions import Regions
    from ..gadgets.chain.pipeline import check_overrides
    from ..streams.cohort import PLACEHOLDER, for_scan

    images = {}
    for number, text in enumerate(options.images, 1):
        label, equals, path = text.partition("=")
        images[label if equals else f"images {number}"] = Path(path if equals else text)
    labels = [*map(label_of, options.config), *images, "reference"]
    if len(set(labels)) < len(labels) or len(images) < len(options.images):
        raise ValueError("each method needs a name of its own, other than `reference`")
    for path in [*images.values(), options.reference] if len(options.input) > 1 else []:
        if path and PLACEHOLDER not in str(path):
            raise ValueError(f"with several scans, {path} must contain {PLACEHOLDER}, for each scan's own name")
    common = Request(Path(), options.config, options.set, regions=Regions.parse(options.region), group=options.group)
    check_overrides(options.set, *(split_method(method)[0] for method in options.config[:1]))
    for method in options.config:
        common.pipeline(method).gadgets()

    def path_for(pattern: Path | None, scan: Path) -> Path | None:
        return pattern and for_scan(pattern, scan).absolute()

    return [
        dataclasses.replace(
            common, path=scan.absolute(),
            images={label: for_scan(path, scan).absolute() for label, path in images.items()},
            reference=path_for(options.reference, scan), noise=path_for(options.noise, scan), max_frames=options.frames,
            with_pictures=number < N_ILLUSTRATED, with_costs=not number,
            max_shown_pixels=MAX_SHOWN_PIXELS // min(len(options.input), N_ILLUSTRATED),
        )
        for number, scan in enumerate(options.input)
    ]  # fmt: skip


def run(options: Namespace) -> None:
    from ..evaluation.compare.comparison import compare_scan
    from ..evaluation.report import write_report
    from ..evaluation.subjects import people_of
    from ..formats.outputs import new_output
    from ..streams.cohort import cluster, each_file, spread_over

    if options.output.suffix.lower() != ".html":
        raise ValueError("the report's name must end in .html")
    requests, table = _requests(options), options.output.with_suffix(".csv")
    people = people_of(options.input, options.subjects) if options.subjects else []
    if table.exists() and not options.force:
        raise FileExistsError(f"{table} exists; choose another name, or add --force to replace it")
    with (
        new_output(options.output, options.force, [*options.input, *map(Path, options.subjects[:1])]) as scratch,
        cluster(options.scheduler) as client,
    ):
        if len(requests) == 1:
            results = [compare_scan(requests[0], spread_over(client))]
        else:
            results = each_file(options.input, [partial(compare_scan, each) for each in requests], options.jobs, client)  # type: ignore[assignment]
        if not any(results):
            raise ValueError("no scan could be compared")
        write_report(results, scratch, people)
    for number, (path, cases) in enumerate(zip(options.input, results, strict=True), 1):
        whose = f" (person {people[number - 1]})" if people else ""
        print(f"Scan {number}{whose}: {path}{'' if cases else ' (failed)'}")
    print(f"Wrote {options.output} and {table}")
    if not all(results):
        raise ValueError(f"{sum(not cases for cases in results)} of {len(results)} scans failed, and are left out")
