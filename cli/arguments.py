"""The arguments that several commands take."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any


def between(low: float, high: float, kind: Callable[[str], Any] = int) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low <= kind(text) <= high:
            raise ArgumentTypeError(f"must be from {low} to {high}")
        return kind(text)

    return number


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.strip(), value


def add_pipeline(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-c", "--config", default="kostal_live", metavar="PIPELINE", help="a name or an XML file (%(default)s)"
    )


def add_set(parser: ArgumentParser, example: str = "Trajectory.spokes_per_frame=13") -> None:
    parser.add_argument(
        "--set", type=_assignment, action="append", default=[], metavar="NAME=VALUE", help=f"e.g. {example}"
    )


def add_force(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace an existing output")


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=between(0, 2**32), default=0)


def add_input(parser: ArgumentParser, nargs: str | None = None) -> None:
    parser.add_argument("input", type=Path, nargs=nargs, help="raw data, as MRD .h5")
    parser.add_argument("-g", "--group", help="the scan's group, in a file with several")


def add_cohort(parser: ArgumentParser) -> None:
    """Several inputs, and where to run them."""
    add_input(parser, nargs="+")
    add = parser.add_argument
    add("--noise", type=Path, metavar="FILE", help="a separate noise scan")
    add("-j", "--jobs", type=between(1, 256), help="files at a time (one for every four cores)")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, for files or for one 3-D volume's slices")


def add_simulated_scan(parser: ArgumentParser, max_frames: int) -> None:
    add = parser.add_argument
    add("--cine", action="append", help="a heartbeat of images to scan (`phantom`); again for a change of plane")
    add("--frames", type=between(1, max_frames), default=75, help="(%(default)s)")
    add("--matrix", type=between(32, 1024), help="(256; for mapping 128)")
    add("--acceleration", type=between(1, 32, float), default=4, help="of a mapping scan (%(default)s)")
    add("--coils", type=between(1, 256), default=16, help="(%(default)s)")
    add("--spokes", type=between(1, 2048), default=10, help="a frame (%(default)s)")
    add("--angle", type=between(-360, 360, float), help="between spokes, in degrees (golden)")
    add("--snr", type=between(0.1, 1e6, float), default=60, help="of blood, if fully sampled (%(default)s)")
    add("--physics", choices=["bssfp", "gre", "ideal"], default="bssfp", help="of the readout (%(default)s)")
    add("--field", type=between(0.05, 10, float), default=1.5, metavar="TESLA", help="(%(default)s)")
    add_seed(parser)
