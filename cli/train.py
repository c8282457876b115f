from argparse import ArgumentParser, Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from .arguments import add_seed, add_set, between

SUMMARY = "Train a network. Run it again to resume."


def add_arguments(parser: ArgumentParser) -> None:
    add_set(parser, "steps=2000, network.cell=lstm")
    add_seed(parser)
    add = parser.add_argument
    add("recipe", choices=["kostal_live", "kostal", "paper", "mdcnn", "pgds_prior", "pgds_paper"])
    add("--data", nargs="+", default=["phantom"], help="cines, stills, raw cine or `phantom`; or radial scans")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="for the checkpoint and the log")
    add("--hold-out", nargs="+", default=[], metavar="SUBJECT", help="for validation (a fifth of the subjects)")
    add("--start-from", metavar="MODEL", help="a shipped model's name, or a checkpoint")
    add("--noise", type=Path, metavar="FILE", help="a separate noise scan, for radial scans")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")
    add("--workers", type=between(0, 256), default=0, help="processes that simulate scans (%(default)s)")
    add("--validate-every", type=between(1, 10**9), default=1000, metavar="STEPS", help="(%(default)s)")


def run(options: Namespace) -> None:
    from ..training.site_scans import radial_scans

    path = _tune(options, scans) if (scans := radial_scans(options.data)) else _train(options)
    print(f"The weights are in {path}")


def _train(options: Namespace) -> Path:
    from ..simulation.sources import load_cines, split_by_subject
    from ..training.loop import find_start
    from ..training.recipes import RECIPES

    start = find_start(options.output, options.start_from and _checkpoint_path(options.start_from))
    recipe = _amended(RECIPES[options.recipe], options.set, start)
    training, validation = split_by_subject(load_cines(options.data), options.hold_out, options.seed)
    held_out = ", ".join(sorted({cine.subject for cine in validation}))
    print(f"{len(training)} cines and stills to train on; validating on {held_out}")
    return _run_loop(options, recipe, training, validation, start)


def _tune(options: Namespace, scans: list[tuple[Path, str]]) -> Path:
    from ..gadgets.chain.pipeline import Pipeline
    from ..models.checkpoint import Checkpoint
    from ..training.loop import find_start
    from ..training.recipes import TUNING
    from ..training.site_scans import read_planes, split_planes
    from ..training.tuning import tune

    if options.recipe != "kostal_live":
        raise ValueError(f"{scans[0][0]} is a radial scan, which has no truth; only kostal_live can be tuned on those")
    for source in options.data:
        if not any(path.is_relative_to(source) for path, _ in scans):
            raise ValueError(f"{source} holds no radial scan; tuning on those takes no other data")
    origin = _checkpoint_path(options.start_from or options.recipe)
    of_gadgets = {name: text for name, text in options.set.items() if name.rpartition(".")[0] not in ("", "network")}
    start = find_start(options.output, origin)
    if start and start.resumes and "withheld_share" not in start.checkpoint.training.get("recipe", {}):
        raise ValueError(f"{options.output} holds a run on cines; choose another -o, and --start-from its file")
    recipe = _amended(TUNING, {name: options.set[name] for name in options.set if name not in of_gadgets}, start)
    if (checkpoint := Checkpoint.load(origin)).network.settings != recipe.network:
        raise ValueError(f"{origin} holds {checkpoint.network.settings}, but tuning is to give {recipe.network}")
    planes = read_planes(scans, Pipeline.load(recipe.pipeline), of_gadgets, options.noise)
    training, validation, held_out = split_planes(planes, options.hold_out, options.seed)
    print(f"{sum(len(plane.frames) for plane in training)} frames to tune on; validating on {held_out}")
    return tune(recipe, checkpoint, validation, partial(_run_loop, options, recipe, training, validation, start))


def _checkpoint_path(name: str) -> Path:
    from ..models.library import MODELS

    shipped = {path.stem: path for path in MODELS.shipped.glob("*.safetensors")}
    return shipped.get(name, Path(name))


def _amended(recipe: Any, changes: dict[str, str], start: Any) -> Any:
    """The network's settings are those of the checkpoint that the run begins with."""
    from ..gadgets.properties import parse_properties

    of_recipe = {name: text for name, text in changes.items() if not name.startswith("network.")}
    of_network = {name.removeprefix("network."): text for name, text in changes.items() if name not in of_recipe}
    saved = start and start.checkpoint.network.settings
    settings: Any = saved if isinstance(saved, type(recipe.network)) else recipe.network
    network = replace(settings, **parse_properties(type(recipe.network), of_network))
    return replace(replace(recipe, **parse_properties(type(recipe), of_recipe)), network=network)


def _run_loop(options: Namespace, recipe: Any, training: list[Any], validation: list[Any], start: Any) -> Path:
    from ..training.loop import train

    return train(
        recipe, training, validation, options.output, options.seed, options.device, options.workers,
        start, options.validate_every,
    )  # fmt: skip
