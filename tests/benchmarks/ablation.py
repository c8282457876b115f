"""The KOSTAL paper's ablation of cells, modules and losses, in short runs of the small network.

    python tests/benchmarks/ablation.py CINES STILLS phantom --hold-out SUBJECT -o ablation

Every run draws the same scans, but for one that shows how much the seed matters. Run it again to resume. With
`--recipe paper` it varies the paper's own network and schedule, which needs a GPU.

Exit status 1 unless both modules together have a lower MSE than either alone, and the default loss a lower one than
the paper's, each by more than twice the gap between the seeds.
"""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path

from kostal.simulation.sources import load_cines, split_by_subject
from kostal.training.loop import train
from kostal.training.recipes import RECIPES

PAPER = RECIPES["paper"].loss_weights
# Settings of the network, and of the recipe
RUNS = {
    "gru": ({}, {}),
    "gru, another seed": ({}, {}),
    "lstm": ({"cell": "lstm"}, {}),
    "rnn": ({"cell": "rnn"}, {}),
    "k-space module alone": ({"output": "kspace"}, {}),
    "image module alone": ({"output": "image"}, {}),
    "the paper's losses": ({}, {"loss_weights": PAPER}),
    "those without k-space losses": ({}, {"loss_weights": (0, 0, 0, *PAPER[3:5], 0, 0)}),
    "those without MS-SSIM": ({}, {"loss_weights": (*PAPER[:4], 0, *PAPER[5:])}),
}

BEATEN = "k-space module alone", "image module alone", "the paper's losses"


def missed(mse, beaten):
    """The runs that the whole network does not clearly beat."""
    seeds = mse["gru"], mse["gru, another seed"]
    return [name for name in beaten if not mse[name] - max(seeds) > 2 * abs(seeds[0] - seeds[1])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--hold-out", nargs="+", default=[])
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--recipe", choices=["kostal", "paper"], default="kostal")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--workers", type=int, default=0)
    options = parser.parse_args()
    training, validation = split_by_subject(load_cines(options.data), options.hold_out, 0)
    base = replace(RECIPES[options.recipe], steps=options.steps)
    if options.recipe == "kostal":
        base = replace(base, sizes=(96,), late_sizes=(), learning_rate=6e-3)
    mse = {}
    for number, (name, (network, own)) in enumerate(RUNS.items()):
        recipe, folder = replace(base, network=replace(base.network, **network), **own), options.output / str(number)
        train(
            recipe,
            training,
            validation,
            folder,
            int("seed" in name),
            workers=options.workers,
            validate_every=base.steps,
        )
        scores = json.loads((folder / "log.jsonl").read_text().splitlines()[-1])
        print(f"{name:<30} SSIM {scores['ssim']:.3f}  MSE {scores['mse']:.2e}", flush=True)
        mse[name] = scores["mse"]
    misses = missed(mse, BEATEN if options.recipe == "kostal" else BEATEN[:2])  # the paper's recipe has its losses
    sys.exit(f"not clearly worse than the whole network: {', '.join(misses)}" if misses else 0)
