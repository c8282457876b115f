"""An endless supply of training steps, each the next few frames of one of several running batches of scans."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from .recipes import RecurrentRecipe

N_RUNNING = 6  # so that consecutive steps see different anatomy
SHORT_FRAMES = 8
N_POOLED = 40  # batches that await their reuse, so that a scan mostly comes back after hundreds of steps


@dataclass
class Piece:
    slot: tuple[int, int]  # names the batch, whose recurrent state the loop keeps
    first: bool
    frames: list[tuple[Any, ...]]  # for each frame, one prepared example a scan
    n_unscored: int  # leading frames that only warm the state up


class Pieces:
    """`draw` gives a step's batch of scans, each an iterator of prepared examples."""

    def __init__(
        self,
        draw: Callable[[int, np.random.Generator], list[Iterator[Any]]],
        recipe: RecurrentRecipe,
        seed: list[int],
        step: int,
    ) -> None:
        self.draw, self.recipe, self.seed, self.step = draw, recipe, seed, step

    def __iter__(self) -> Iterator[Piece]:
        info = torch.utils.data.get_worker_info()
        worker, n_workers = (info.id, info.num_workers) if info else (0, 1)
        rng = np.random.default_rng([*self.seed, self.step, worker])
        running: dict[int, Iterator[Piece]] = {}
        pool: list[Iterator[Piece]] = []
        for turn in itertools.count():
            slot = turn % N_RUNNING
            if slot not in running or (piece := next(running[slot], None)) is None:
                if len(pool) > N_POOLED:
                    running[slot] = pool.pop(rng.integers(N_POOLED))
                else:
                    batch = self._batch((worker, slot), self.step + turn * n_workers, rng)
                    running[slot], *copies = (
                        itertools.tee(batch, self.recipe.reuse) if self.recipe.reuse > 1 else [batch]
                    )
                    pool += copies
                piece = next(running[slot])
            yield replace(piece, slot=(worker, slot))

    def _batch(self, slot: tuple[int, int], step: int, rng: np.random.Generator) -> Iterator[Piece]:
        recipe, frames = self.recipe, zip(*self.draw(step, rng), strict=False)
        # A few scans are long, so that errors which build up slowly are met.
        length = recipe.scan_frames * (1 if recipe.fixed_length else 0.4 + rng.exponential(0.6))
        if recipe.short_share and rng.random() < recipe.short_share:
            length = SHORT_FRAMES
        for number in range(max(1, round(length / recipe.frames))):
            n_unscored = 0 if number else recipe.warm_up_frames
            if not (taken := list(itertools.islice(frames, n_unscored + recipe.frames))):
                return
            yield Piece(slot, not number, taken, min(n_unscored, len(taken) - 1))
