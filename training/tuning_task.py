"""Tuning `kostal_live` with no truth: its image must predict spokes that it was not given.

Their noise is independent of the image, so it adds a constant to the error and pulls the network nowhere (as in
SSDU: Yaman et al., MRM 2020). Weighted by the density ramp, the error is on average the image's own.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..models.live.network import LiveNetwork
from ..mri.arrays import padded
from ..mri.radial.projection import Projection
from ..mri.radial.sense import EARLY_SHARE, SenseFrame, SenseProblem, SenseTracker
from ..mri.radial.withheld import error_weights, withheld_spokes
from ..simulation.devices import Catheter
from ..simulation.sources import PHANTOM, load_cines
from .live_task import LiveRun, advance_live, run_live
from .operators import weighted_error
from .radial_task import RadialTask, RecurrentTask
from .recipes import Recipe, TuningRecipe
from .site_scans import Plane

VALIDATION_FRAMES, VALIDATION_PLANES = 360, 6  # in all


@dataclass
class WithheldExample:
    frame: SenseFrame
    withheld: SenseProblem  # its weighted power is 1


def prepare_withheld(
    plane: Plane, start: int, recipe: TuningRecipe, rng: np.random.Generator, n_devices: int = 0
) -> Iterator[WithheldExample]:
    """Simulated devices are added to all the spokes, or the network would forget them on scans that have none."""
    shape = padded(plane.shape, LiveNetwork.multiple)
    tracker, frame = SenseTracker(shape, EARLY_SHARE, recipe.network.equivariant), None
    catheters = [Catheter(np.array(shape) * rng.uniform(0.35, 0.65, 2), rng) for _ in range(n_devices)]
    for kspace, trajectory in plane.frames[start:]:
        if catheters and frame:
            devices = np.zeros(shape, np.complex64)
            for catheter in catheters:
                catheter.draw(devices, 1)
            kspace = kspace + Projection(trajectory, frame.full.maps).forward(devices * np.float32(frame.scale))
        withheld = withheld_spokes(len(trajectory), rng, recipe.withheld_share)
        frame = tracker(kspace[:, ~withheld], trajectory[~withheld])
        samples, points = kspace[:, withheld] / np.float32(frame.scale), trajectory[withheld]
        ramp = error_weights(points).astype(np.float32)
        ramp /= np.sum(ramp * np.square(np.abs(samples))) or 1
        yield WithheldExample(frame, SenseProblem(samples, points, ramp, frame.full.maps))


def run_withheld(network: LiveNetwork, batch: Sequence[WithheldExample], run: LiveRun | None) -> tuple[LiveRun, Tensor]:
    """One frame: the new state, and the logarithm of each example's relative error."""
    run = advance_live(network, [example.frame for example in batch], run)
    return run, (weighted_error([example.withheld for example in batch], run.state.image) + 1e-6).log()


def _run_either(network: LiveNetwork, batch: Sequence[Any], run: LiveRun | None) -> tuple[Any, ...]:
    return (run_withheld if isinstance(batch[0], WithheldExample) else run_live)(network, batch, run)


class TuningTask(RecurrentTask):
    def __init__(self, recipe: TuningRecipe, planes: list[Plane], seed: list[int], step: int) -> None:
        super().__init__(recipe, seed, step)
        self.recipe, self._planes = recipe, planes

    @cached_property
    def _simulated(self) -> RadialTask:
        """Varied scans of the phantoms, or the network would expect the site's quirks in every scan."""
        return RadialTask(Recipe(self.recipe.network, steps=1, late_sizes=()), load_cines([PHANTOM]), [], 0)

    def draw(self, step: int, rng: np.random.Generator) -> list[Iterator[Any]]:
        """Scans of one size and number of coils, each from a random frame on."""
        if rng.random() < self.recipe.simulated_share:
            return self._simulated.draw(step, rng)

        def choose(planes: list[Plane]) -> Plane:
            lengths = np.array([len(plane.frames) for plane in planes])
            return planes[rng.choice(len(planes), p=lengths / lengths.sum())]

        first = choose(self._planes)
        alike = [p for p in self._planes if (p.shape, len(p.frames[0][0])) == (first.shape, len(first.frames[0][0]))]
        planes = [first, *(choose(alike) for _ in range(self.recipe.batch - 1))]
        starts = rng.integers([max(1, len(plane.frames) - self.recipe.scan_frames) for plane in planes]).tolist()
        return [
            prepare_withheld(plane, start, self.recipe, rng, rng.poisson(self.recipe.devices))
            for plane, start in zip(planes, starts, strict=True)
        ]

    def _runner(self, step: int) -> Callable[..., Any]:
        return _run_either

    @torch.no_grad()
    def validate(self, network: Any, planes: Sequence[Plane], step: int) -> dict[str, float]:
        """The geometric mean of the frames' relative squared errors, always on the same spokes."""
        chosen, losses = planes[:: -(-len(planes) // VALIDATION_PLANES)], []
        for plane in chosen:
            run, examples = None, prepare_withheld(plane, 0, self.recipe, np.random.default_rng(0))
            for _, example in zip(range(VALIDATION_FRAMES // len(chosen)), examples, strict=False):
                run, loss = run_withheld(network, [example], run)
                losses.append(loss.item())
        return {"withheld_error": float(np.exp(np.mean(losses)))}
