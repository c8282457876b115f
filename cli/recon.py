import time
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .arguments import add_cohort, add_force, add_set

if TYPE_CHECKING:
    from ..gadgets.chain.pipeline import Pipeline

SUMMARY = "Replay raw files through a pipeline, or map folders of DICOM images."


def add_arguments(parser: ArgumentParser) -> None:
    add_cohort(parser)
    parser.add_argument(
        "-c",
        "--config",
        metavar="PIPELINE",
        help="a name or an XML file (the one that `serve --save-raw` kept with the scan, or else kostal_live)",
    )
    add_set(parser)
    add_force(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        help=".h5, .gif, .png, .nii, .nii.gz, or .dcm for a folder of DICOM files; {stem} is the input's name",
    )


def run(options: Namespace) -> None:
    from tqdm import tqdm

    from ..gadgets.chain.pipeline import Pipeline
    from ..streams.cohort import cluster, each_file, for_scan, spread_over

    chosen, started = options.config and Pipeline.load(options.config).set(options.set), time.perf_counter()
    outputs = [for_scan(options.output, source) for source in options.input]
    noises = [options.noise and for_scan(options.noise, source) for source in options.input]
    if len(outputs) > 1:
        _check_cohort(options, chosen, outputs)
    work = partial(_replay, chosen, options.set, options.group, options.force)
    with cluster(options.scheduler) as client:
        if len(outputs) == 1:
            count, providers = work(
                options.input[0],
                outputs[0],
                noises[0],
                lambda messages, total: tqdm(messages, total=total, unit=" readouts", disable=None, leave=False),
                spread_over(client),
            )
            where = " on the cluster" if client else f" on {' and '.join(sorted(providers))}" if providers else ""
            print(f"{outputs[0]}: {count} images in {time.perf_counter() - started:.1f} s{where}")
            return
        tasks = [
            partial(work, source.absolute(), output.absolute(), noise and noise.absolute())
            for source, output, noise in zip(options.input, outputs, noises, strict=True)
        ]
        results = each_file(options.input, tasks, options.jobs, client)
    for output, result in zip(outputs, results, strict=True):
        if result:
            print(f"{output}: {result[0]} images")
    if None in results:
        raise ValueError(f"{results.count(None)} of {len(results)} scans failed")


def _check_cohort(options: Namespace, chosen: "Pipeline | None", outputs: list[Path]) -> None:
    """What is wrong for every file is said once, before any starts."""
    from ..gadgets.chain.pipeline import check_overrides
    from ..streams.cohort import PLACEHOLDER

    if len(set(outputs)) < len(outputs):
        raise ValueError(
            f"several inputs need outputs of their own: put {PLACEHOLDER} in -o, and give them different names"
        )
    if both := {path.resolve() for path in outputs} & {path.resolve() for path in options.input}:
        raise FileExistsError(f"{min(both)} is an input, and will not be replaced")
    if chosen:
        chosen.gadgets()
    else:
        check_overrides(options.set)


def _replay(
    chosen: "Pipeline | None",
    overrides: dict[str, str],
    group: str | None,
    force: bool,
    source: Path,
    output: Path,
    noise: Path | None,
    *progress_and_spread: Any,
) -> tuple[int, set[str]]:
    """It runs where the file is, which may be on another machine, since the file may hold the pipeline."""
    from ..streams.replay import replay
    from ..streams.scan_settings import pipeline_for

    pipeline = pipeline_for(source, group, chosen, overrides)
    return replay(source, pipeline, output, group, noise, force, *progress_and_spread)
