import dataclasses
from argparse import Namespace
from functools import partial
from pathlib import Path

from ..evaluation.compare.comparison import compare_scan
from ..evaluation.compare.methods import Request, label_of, split_method
from ..evaluation.regions import Regions
from ..evaluation.report import write_report
from ..formats.outputs import new_output
from ..gadgets.chain.pipeline import check_overrides
from ..streams.cohort import PLACEHOLDER, cluster, each_file, for_scan, spread_over

N_ILLUSTRATED = 3  # scans of a cohort, which keeps the page within some tens of MB


def _requests(options: Namespace) -> list[Request]:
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

    def own(pattern: Path | None, scan: Path) -> Path | None:
        return pattern and for_scan(pattern, scan).absolute()

    return [
        dataclasses.replace(
            common, path=scan.absolute(),
            images={label: for_scan(path, scan).absolute() for label, path in images.items()},
            reference=own(options.reference, scan), noise=own(options.noise, scan), max_frames=options.frames,
            with_pictures=number < N_ILLUSTRATED, with_costs=not number,
        )
        for number, scan in enumerate(options.input)
    ]  # fmt: skip


def run(options: Namespace) -> None:
    if options.output.suffix.lower() != ".html":
        raise ValueError("the report's name must end in .html")
    requests, table = _requests(options), options.output.with_suffix(".csv")
    if table.exists() and not options.force:
        raise FileExistsError(f"{table} exists; choose another name, or add --force to replace it")
    with new_output(options.output, options.force, options.input) as scratch, cluster(options.scheduler) as client:
        if len(requests) == 1:
            results = [compare_scan(requests[0], spread_over(client))]
        else:
            results = each_file(options.input, [partial(compare_scan, each) for each in requests], options.jobs, client)  # type: ignore[assignment]
        if not any(results):
            raise ValueError("no scan could be compared")
        write_report(results, scratch)
    for number, (path, cases) in enumerate(zip(options.input, results, strict=True), 1):
        print(f"Scan {number}: {path}{'' if cases else ' (failed)'}")
    print(f"Wrote {options.output} and {table}")
    if not all(results):
        raise ValueError(f"{sum(not cases for cases in results)} of {len(results)} scans failed, and are left out")
