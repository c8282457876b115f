from argparse import Namespace
from dataclasses import replace
from typing import Any

from ..gadgets.properties import parse_properties
from ..simulation.sources import load_cines, split_by_subject
from ..training.loop import saved_settings, train
from ..training.recipes import RECIPES


def run(options: Namespace) -> None:
    recipe: Any = RECIPES[options.recipe]
    own = {name: text for name, text in options.set.items() if not name.startswith("network.")}
    of_network = {name.removeprefix("network."): text for name, text in options.set.items() if name not in own}
    network = replace(
        saved_settings(recipe, options.output, options.start_from), **parse_properties(type(recipe.network), of_network)
    )
    recipe = replace(replace(recipe, **parse_properties(type(recipe), own)), network=network)
    training, validation = split_by_subject(load_cines(options.data), options.hold_out, options.seed)
    held_out = ", ".join(sorted({cine.subject for cine in validation}))
    print(f"{len(training)} cines and stills to train on; validating on {held_out}")
    path = train(
        recipe, training, validation, options.output, options.seed, options.device, options.workers,
        options.start_from, options.validate_every,
    )  # fmt: skip
    print(f"{path} is at step {recipe.steps} or later")
