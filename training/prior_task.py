"""How the diffusion prior sees its examples, and its loss: denoising score matching."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..models.pgds.prior import LEVEL, SIGMA_MAX, SIGMA_MIN
from ..mri.arrays import Array, to_real_imag
from ..simulation.cine import Cine
from .contrasts import invented_contrasts
from .recipes import PriorRecipe

USED_SIGMAS = 0.012, 0.09, 2.0  # the least, likeliest and most of the default sampler, and so of most examples
N_VALIDATION_BATCHES = 16
N_POOLED = 4000  # examples that await their reuse, so that one mostly comes back after hundreds of steps
NEGLIGIBLE = 0.03  # of the usual error; an almost empty example must not count for more than that
Batch = tuple[Array, Array, Array]  # clean planes, noise that is zero in unused planes, and sigma


def _example(cine: Cine, size: int, n_images: int, rng: np.random.Generator) -> Array:
    """What the sampler shows the prior: one contrast, or principal components with the strongest first."""
    images, elsewhere = invented_contrasts(cine.frames[rng.integers(len(cine.frames))], size, rng)
    if n_images == 1 or rng.random() < 0.12:
        return images[rng.integers(len(images))][None] * LEVEL * rng.uniform(0.5, 1.3)
    curves = images.reshape(len(images), -1)
    products = (curves @ curves.conj().T).real / curves.shape[1] + 0.03 * rng.random() * elsewhere @ elsewhere.T
    components = np.tensordot(np.linalg.eigh(products)[1][:, ::-1].T.astype(np.float32), images, 1)
    components *= np.sign(components[0].real.sum() or 1) * rng.choice([-1, 1], p=[0.2, 0.8])
    if len(images) > n_images and rng.random() < 0.12:
        components = np.delete(components, range(1, n_images), 0)
    level = max(np.percentile(np.abs(components[0]), 99), 0.3)
    return components[:n_images] * LEVEL * rng.uniform(0.4, 1.3) / level


class PriorTask(torch.utils.data.IterableDataset):
    def __init__(self, recipe: PriorRecipe, cines: Sequence[Cine], seed: list[int], step: int) -> None:
        self.recipe, self.cines, self.seed = recipe, cines, [*seed, step]

    def _examples(self, rng: np.random.Generator) -> Iterator[Array]:
        """Real and imaginary parts. Inventing one is slow, so each comes back three times, turned."""
        recipe, pool = self.recipe, list[Array]()
        # A large collection of one anatomy must not crowd out the small ones. Hearts count by their frames.
        counts = Counter(cine.collection for cine in self.cines for _ in cine.frames)
        chances = np.array([len(cine.frames) * counts[cine.collection] ** -0.7 for cine in self.cines])
        while True:
            cine = self.cines[rng.choice(len(chances), p=chances / chances.sum())]
            example = np.concatenate(to_real_imag(_example(cine, recipe.size, recipe.network.n_images, rng)))
            yield example
            pool += [np.rot90(example, turns, (1, 2)) for turns in (1, 2, 3)]
            while len(pool) > N_POOLED:
                yield pool.pop(rng.integers(len(pool)))

    def __iter__(self) -> Iterator[Batch]:
        info, recipe = torch.utils.data.get_worker_info(), self.recipe
        rng = np.random.default_rng([*self.seed, info.id if info else 0])
        examples = self._examples(rng)
        while True:
            clean = np.zeros((recipe.batch, 2 * recipe.network.n_images, recipe.size, recipe.size), np.float32)
            noise = np.zeros_like(clean)
            for number, planes in enumerate(itertools.islice(examples, recipe.batch)):
                clean[number, : len(planes)] = planes
                noise[number, : len(planes)] = rng.standard_normal(planes.shape, np.float32)
            anywhere = rng.uniform(np.log(SIGMA_MIN), np.log(SIGMA_MAX), recipe.batch)
            least, likeliest, most = np.log(USED_SIGMAS)
            used = rng.triangular(least, likeliest, most, recipe.batch)
            sigma = np.exp(np.where(rng.random(recipe.batch) < recipe.whole_range_share, anywhere, used))
            yield clean, noise, sigma.astype(np.float32).reshape(-1, 1, 1, 1)

    def loss(self, network: Any, batch: Batch, _step: int) -> Tensor:
        """The logarithm of each example's squared error, so that all examples and noise levels count alike."""
        device = next(network.parameters()).device
        clean, noise, sigma = (torch.from_numpy(part).to(device) for part in batch)
        noisy = (clean + sigma * noise).contiguous(memory_format=torch.channels_last)
        usual = 1 / ((1 + sigma / 0.04) ** 0.7 / sigma**2 + 1 / LEVEL)
        used = noise.abs().amax((2, 3), keepdim=True) > 0
        errors = 4 * ((network(noisy, sigma) - clean).square() * used / usual).mean((1, 2, 3))
        return (errors + NEGLIGIBLE).log().mean()

    def conclude(self, _descended: bool) -> None:
        """Examples leave no state behind."""

    def validate(self, network: Any, cines: Sequence[Cine], step: int) -> dict[str, float]:
        batches = itertools.islice(PriorTask(self.recipe, cines, [0], 0), N_VALIDATION_BATCHES)
        return {"validation_loss": float(np.mean([self.loss(network, batch, step).item() for batch in batches]))}
