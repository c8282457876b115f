from argparse import ArgumentParser, Namespace
from pathlib import Path

from .arguments import add_force, between

SUMMARY = "Turn Siemens twix, BART, MATLAB or NumPy data, or an MRD stream, into an MRD file."


def _names(text: str) -> list[str]:
    return [name.removesuffix("s") for name in text.lower().replace(",", " ").split()]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", type=Path, help=".dat, .cfl, .mat, .npy, or an MRD stream of version 1 or 2")
    parser.add_argument("-o", "--output", type=Path, required=True, help="MRD .h5")
    add_force(parser)
    add = parser.add_argument_group("twix").add_argument
    add("--seq", type=Path, metavar="FILE", help="the Pulseq sequence that the scan ran")
    add("--repeats", choices=["contrast", "average", "repetition"], help="what its unlabelled repeats of a line are")
    add("--measurement", type=between(1, 64), metavar="N", help="of a file with several, from 1 (the last)")
    add = parser.add_argument_group("arrays").add_argument
    add("--trajectory", type=Path, metavar="FILE", help="of the spokes, in any unit")
    add("--axes", type=_names, metavar="NAMES", help="in order, e.g. sample,spoke,coil or contrast,coil,line,sample")
    add("--variable", metavar="NAME", help="k-space, in a .mat file")
    add("--trajectory-variable", metavar="NAME", help="the trajectory, in a .mat file")
    add("--tr-ms", type=between(0.1, 100_000, float), metavar="MS", help="from one spoke to the next")
    add("--matrix", type=between(16, 1024), metavar="N", help="the image's columns (from the data)")
    add("--fov-mm", type=between(1, 10_000, float), metavar="MM", help="the image's width (1 mm a pixel)")


def run(options: Namespace) -> None:
    from tqdm import tqdm

    from ..formats.outputs import new_output
    from ..formats.raw.conversion import ARRAY_OPTIONS, TWIX_OPTIONS, open_source, write_scan

    if options.output.suffix.lower() not in (".h5", ".mrd"):
        raise ValueError("the output's name must end in .h5 or .mrd")
    given = {name: getattr(options, name) for name in TWIX_OPTIONS + ARRAY_OPTIONS if getattr(options, name)}
    with (
        new_output(options.output, options.force, [options.input]) as scratch,
        tqdm(total=100, bar_format="{l_bar}{bar}| {elapsed}<{remaining}", disable=None, leave=False) as bar,
        open_source(options.input, given) as source,
    ):
        summary = write_scan(source, scratch, lambda share: bar.update(round(100 * share) - bar.n))
    print(f"{options.output}: {summary}")
