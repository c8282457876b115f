import time
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from .arguments import add_cohort, add_force, add_pipeline, add_set

SUMMARY = "Replay raw files through a pipeline."


def add_arguments(parser: ArgumentParser) -> None:
    add_cohort(parser)
    add_pipeline(parser)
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
    from ..streams.cohort import PLACEHOLDER, cluster, each_file, for_scan, spread_over
    from ..streams.replay import replay

    pipeline, started = Pipeline.load(options.config).set(options.set), time.perf_counter()
    providers = {gadget.provider for gadget in pipeline.gadgets() if hasattr(gadget, "provider")}
    outputs = [for_scan(options.output, source) for source in options.input]
    if len(set(outputs)) < len(outputs):
        raise ValueError(
            f"several inputs need outputs of their own: put {PLACEHOLDER} in -o, and give them different names"
        )
    if len(outputs) > 1 and (both := {p.resolve() for p in outputs} & {p.resolve() for p in options.input}):
        raise FileExistsError(f"{min(both)} is an input, and will not be replaced")
    noises = [options.noise and for_scan(options.noise, source) for source in options.input]
    with cluster(options.scheduler) as client:
        if len(outputs) == 1:
            count = replay(
                options.input[0], pipeline, outputs[0], options.group, noises[0], options.force,
                lambda messages, total: tqdm(messages, total=total, unit=" readouts", disable=None, leave=False),
                spread_over(client),
            )  # fmt: skip
            where = " on the cluster" if client else f" on {' and '.join(sorted(providers))}" if providers else ""
            print(f"{outputs[0]}: {count} images in {time.perf_counter() - started:.1f} s{where}")
            return
        tasks = [
            partial(
                replay,
                source.absolute(),
                pipeline,
                output.absolute(),
                options.group,
                noise and noise.absolute(),
                options.force,
            )
            for source, output, noise in zip(options.input, outputs, noises, strict=True)
        ]
        counts = each_file(options.input, tasks, options.jobs, client)
    for output, made in zip(outputs, counts, strict=True):
        if made:
            print(f"{output}: {made} images")
    if None in counts:
        raise ValueError(f"{counts.count(None)} of {len(counts)} scans failed")
