"""An endless supply of training steps, each the next few frames of one of several running batches of scans."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .examples import Example, Library, varied_examples
from .recipes import Recipe

N_RUNNING = 6  # so that consecutive steps see different anatomy


@dataclass
class Piece:
    slot: tuple[int, int]  # names the batch, whose recurrent state the loop keeps
    first: bool
    frames: list[tuple[Any, ...]]  # for each frame, one prepared example a scan
    n_unscored: int  # leading frames that only warm the state up


class Pieces:
    def __init__(
        self,
        library: Library,
        recipe: Recipe,
        prepare: Callable[[Iterator[Example]], Iterator[Any]],
        seed: list[int],
        step: int,
    ) -> None:
        self.library, self.recipe, self.prepare, self.seed, self.step = library, recipe, prepare, seed, step

    def __iter__(self) -> Iterator[Piece]:
        info = torch.utils.data.get_worker_info()
        worker, n_workers = (info.id, info.num_workers) if info else (0, 1)
        rng = np.random.default_rng([*self.seed, self.step, worker])
        running: dict[int, Iterator[Piece]] = {}
        for turn in itertools.count():
            slot = turn % N_RUNNING
            if slot not in running or (piece := next(running[slot], None)) is None:
                running[slot] = self._batch((worker, slot), self.step + turn * n_workers, rng)
                piece = next(running[slot])
            yield piece

    def _batch(self, slot: tuple[int, int], step: int, rng: np.random.Generator) -> Iterator[Piece]:
        recipe = self.recipe
        size, n_coils = int(rng.choice(recipe.sizes_at(step))), int(rng.choice(recipe.coils))
        density = rng.choice([1, rng.uniform(0.6, 1.4), rng.uniform(1.4, 3.2)], p=[0.55, 0.35, 0.1])
        n_spokes = recipe.spokes or max(3, round(size / 25.6 * density))
        n_scans = max(1, min(recipe.batch, round(recipe.batch * (max(recipe.sizes) / size) ** 2)))
        scans = [
            self.prepare(varied_examples(self.library, size, n_spokes, n_coils, rng.random() < recipe.rovir_share, rng))
            for _ in range(n_scans)
        ]
        frames = zip(*scans, strict=True)
        length = recipe.scan_frames * (1 if recipe.fixed_length else rng.uniform(0.3, 1.7))
        for number in range(max(1, round(length / recipe.frames))):
            n_unscored = 0 if number else recipe.warm_up_frames
            yield Piece(slot, not number, list(itertools.islice(frames, n_unscored + recipe.frames)), n_unscored)
