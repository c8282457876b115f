"""Training a recurrent network on running scans, whose state is kept from step to step."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..evaluation.metrics import steady_scores
from ..gadgets.chain.pipeline import Pipeline
from ..models.live.network import LiveSettings
from ..models.mdcnn.network import MdcnnSettings
from ..simulation.cine import Cine
from ..simulation.radial import Protocol
from .batches import Piece, Pieces
from .examples import Library, plain_examples, varied_examples
from .kostal_task import prepare_kostal, run_kostal
from .live_task import prepare_live, run_live
from .mdcnn_task import run_mdcnn
from .recipes import Recipe, RecurrentRecipe

VALIDATION_FRAMES = 60


def _detached(state: Any) -> Any:
    if isinstance(state, tuple):
        return type(state)(*map(_detached, state))
    return state.detach() if isinstance(state, Tensor) else state


class RecurrentTask(torch.utils.data.IterableDataset):
    def __init__(self, recipe: RecurrentRecipe, seed: list[int], step: int) -> None:
        self._pieces = Pieces(self.draw, recipe, seed, step)
        self._states: dict[tuple[int, int], Any] = {}

    def __iter__(self) -> Iterator[Piece]:
        return iter(self._pieces)

    def draw(self, step: int, rng: np.random.Generator) -> list[Iterator[Any]]:
        """A batch of scans, as prepared examples."""
        raise NotImplementedError

    def _runner(self, step: int) -> Callable[..., Any]:
        """(network, a frame of each scan, state) -> (state, each example's loss, ...)."""
        raise NotImplementedError

    def loss(self, network: Any, piece: Piece, step: int) -> Tensor:
        state: Any = None if piece.first else self._states.get(piece.slot)
        losses = []
        for number, batch in enumerate(piece.frames):
            with torch.set_grad_enabled(number >= piece.n_unscored):
                state, frame_losses, *_ = self._runner(step)(network, batch, state)
            losses.append(frame_losses.mean())
        self._slot, self._states[piece.slot] = piece.slot, _detached(state)
        return torch.stack(losses[piece.n_unscored :]).mean()

    def conclude(self, descended: bool) -> None:
        """A state whose gradient was not finite is dropped."""
        if not descended:
            del self._states[self._slot]


class RadialTask(RecurrentTask):
    """On simulated scans."""

    def __init__(self, recipe: Recipe, cines: list[Cine], seed: list[int], step: int) -> None:
        super().__init__(recipe, seed, step)
        self.recipe, self._library, self._live = recipe, Library(cines), isinstance(recipe.network, LiveSettings)
        self._prepare: Callable[..., Any] = prepare_kostal
        if isinstance(recipe.network, LiveSettings):
            self._prepare = partial(prepare_live, equivariant=recipe.network.equivariant)

    def draw(self, step: int, rng: np.random.Generator) -> list[Iterator[Any]]:
        recipe, gadgets = self.recipe, Pipeline.load(self.recipe.pipeline).gadgets()
        size, n_coils = int(rng.choice(recipe.sizes_at(step))), int(rng.choice(recipe.coils))
        density = rng.choice([1, rng.uniform(0.6, 1.4), rng.uniform(1.4, 3.2)], p=[0.6, 0.3, 0.1])
        n_spokes = recipe.spokes or max(3, round(size / 25.6 * density))
        n_scans = max(1, min(recipe.batch, round(recipe.batch * (max(recipe.sizes) / size) ** 2)))
        return [
            self._prepare(varied_examples(self._library, gadgets, size, n_spokes, n_coils, rng)) for _ in range(n_scans)
        ]

    def _runner(self, step: int) -> Callable[..., Any]:
        if isinstance(self.recipe.network, MdcnnSettings):
            return run_mdcnn
        refine = step >= self.recipe.kspace_only_share * self.recipe.steps
        return run_live if self._live else partial(run_kostal, weights=self.recipe.loss_weights, refine=refine)

    def validate(self, network: Any, cines: Sequence[Cine], step: int) -> dict[str, float]:
        """Mean scores on up to three held-out cines, at the largest size trained on."""
        recipe = self.recipe
        size = max(recipe.sizes + recipe.late_sizes)
        protocol = Protocol(size, recipe.spokes or max(3, round(size / 25.6)))
        cines = [cine for cine in cines if len(cine.frames) > 1] or cines
        rows, gadgets = [], Pipeline.load(recipe.pipeline).gadgets()
        for index in sorted({len(cines) * n // 4 for n in (1, 2, 3)}):
            state, pairs = None, []
            examples = self._prepare(plain_examples(cines[index], gadgets, protocol, index))
            for example in itertools.islice(examples, VALIDATION_FRAMES):
                state, _, image, truth = self._runner(step)(network, [example], state)
                pairs.append(torch.cat([image, truth])[:, 0].cpu().numpy())
            rows.append(steady_scores(*np.stack(pairs, 1)))
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
