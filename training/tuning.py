"""A run of tuning. It ends with the starting weights, unless the tuned ones do better on scans that they never met."""

from collections.abc import Callable
from pathlib import Path

from ..models.checkpoint import Checkpoint
from .recipes import TuningRecipe
from .site_scans import Plane
from .tuning_task import TuningTask

MIN_GAIN = 0.01  # of the error on withheld spokes; less is not worth what the weights may have forgotten
TUNED_SHARE = 0.6  # of the way from the starting weights: most of the gain, and little of the forgetting
REJECTED = "rejected.safetensors"
_KEPT, _BLENDED = "kept_starting_weights", "blended"


def tune(recipe: TuningRecipe, start: Checkpoint, validation: list[Plane], train: Callable[[], Path]) -> Path:
    """`train` gives the path of a checkpoint that was tuned from `start`."""
    task = TuningTask(recipe, [], [], 0)
    before = task.validate(start.network, validation, 0)["withheld_error"]
    print(f"Error on withheld spokes before tuning: {before:.4g}", flush=True)
    tuned = Checkpoint.load(path := train())
    if not tuned.training.get(_BLENDED):  # as a finished run is, when it is started again
        for weight, first in zip(tuned.network.parameters(), start.network.parameters(), strict=True):
            weight.data.lerp_(first.data, 1 - TUNED_SHARE)
        tuned.training[_BLENDED] = True
        tuned.save(path)
    after = task.validate(tuned.network, validation, 0)["withheld_error"]
    print(f"Error on withheld spokes after tuning: {after:.4g} ({after / before - 1:+.1%})")
    if not after <= (1 - MIN_GAIN) * before:
        if not tuned.training.get(_KEPT):
            tuned.save(path.with_name(REJECTED))
        Checkpoint(start.network, tuned.training | {_KEPT: True}).save(path)
        print(f"Tuning did not lower it by {MIN_GAIN:.0%}, so the checkpoint holds the starting weights")
    return path
