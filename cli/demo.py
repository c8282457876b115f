import itertools
from argparse import ArgumentParser, Namespace
from pathlib import Path

from .arguments import add_force, add_pipeline, add_set, add_simulated_scan

SUMMARY = "Simulate a scan, reconstruct it, write a movie or a picture, and print quality and latency."


def add_arguments(parser: ArgumentParser) -> None:
    add_pipeline(parser)
    add_set(parser)
    add_force(parser)
    add_simulated_scan(parser, max_frames=10_000)
    parser.add_argument(
        "-o", "--output", type=Path, help=".gif or .png (the first free one of kostal_demo.gif, kostal_demo_2.gif, ...)"
    )


def run(options: Namespace) -> None:
    from .demonstrations import show_maps, show_movie
    from .simulated_scans import is_mapping

    suffix = ".png" if is_mapping(options) else ".gif"
    names = (Path(f"kostal_demo{f'_{number}' if number > 1 else ''}{suffix}") for number in itertools.count(1))
    output = options.output or next(name for name in names if not name.exists())
    if output.suffix.lower() not in (".gif", ".png"):
        raise ValueError("the demo writes .gif or .png")
    (show_maps if is_mapping(options) else show_movie)(options, output)
