from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from .arguments import add_seed, add_set, between

SUMMARY = "Train a network. Run it again to resume."


def add_arguments(parser: ArgumentParser) -> None:
    add_set(parser, "steps=2000, network.cell=lstm")
    add_seed(parser)
    add = parser.add_argument
    add("recipe", choices=["kostal_live", "kostal", "paper", "pgds_prior", "pgds_paper"])
    add("--data", nargs="+", default=["phantom"], help="files and folders of cines, stills or raw cine, or `phantom`")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="for the checkpoint and the log")
    add("--hold-out", nargs="+", default=[], metavar="SUBJECT", help="for validation (a fifth of the subjects)")
    add("--start-from", type=Path, metavar="FILE", help="a checkpoint whose weights to start from")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")
    add("--workers", type=between(0, 256), default=0, help="processes that simulate scans (%(default)s)")
    add("--validate-every", type=between(1, 10**9), default=1000, metavar="STEPS", help="(%(default)s)")


def run(options: Namespace) -> None:
    from ..gadgets.properties import parse_properties
    from ..simulation.sources import load_cines, split_by_subject
    from ..training.loop import find_start, train
    from ..training.recipes import RECIPES

    recipe: Any = RECIPES[options.recipe]
    of_recipe = {name: text for name, text in options.set.items() if not name.startswith("network.")}
    of_network = {name.removeprefix("network."): text for name, text in options.set.items() if name not in of_recipe}
    start = find_start(options.output, options.start_from)
    saved = start and start.checkpoint.network.settings
    settings: Any = saved if isinstance(saved, type(recipe.network)) else recipe.network
    network = replace(settings, **parse_properties(type(recipe.network), of_network))
    recipe = replace(replace(recipe, **parse_properties(type(recipe), of_recipe)), network=network)
    training, validation = split_by_subject(load_cines(options.data), options.hold_out, options.seed)
    held_out = ", ".join(sorted({cine.subject for cine in validation}))
    print(f"{len(training)} cines and stills to train on; validating on {held_out}")
    path = train(
        recipe, training, validation, options.output, options.seed, options.device, options.workers,
        start, options.validate_every,
    )  # fmt: skip
    print(f"{path} is at step {recipe.steps} or later")
