import contextlib
from argparse import ArgumentParser, Namespace
from pathlib import Path

from .arguments import add_force, add_pipeline, add_simulated_scan, between

SUMMARY = "Write a simulated scan: radial, or for a pgds_* pipeline."


def add_arguments(parser: ArgumentParser) -> None:
    add_pipeline(parser)
    add_force(parser)
    add_simulated_scan(parser, max_frames=1_000_000)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, help="MRD .h5")
    add("--truth", type=Path, metavar="FILE.npy", help="also write the true movie, or the true maps")
    add("--partitions", type=between(1, 256), default=1, help="of a 3-D mapping scan")


def run(options: Namespace) -> None:
    import numpy as np

    from ..formats.outputs import new_output
    from ..mri.arrays import Array
    from ..simulation.truth import Truth
    from .simulated_scans import is_mapping, write_mapping, write_radial

    if options.output.suffix.lower() not in (".h5", ".mrd") or (options.truth and options.truth.suffix != ".npy"):
        raise ValueError("the scan's name must end in .h5 or .mrd, and the truth's in .npy")
    truth: list[Array] | None = [] if options.truth else None
    with contextlib.ExitStack() as outputs:
        scratch = outputs.enter_context(new_output(options.output, options.force))
        truth_scratch = options.truth and outputs.enter_context(new_output(options.truth, options.force))
        arrays, summary = (write_mapping if is_mapping(options) else write_radial)(options, scratch, truth)
        Truth(Path(options.config).stem, arrays).save(scratch)
        if truth:
            np.save(truth_scratch, np.array(truth))
    print(f"{options.output}: {summary}")
