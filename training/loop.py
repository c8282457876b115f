"""The training loop: seeded, resumable, on a CPU or a GPU, and on several under `torchrun`."""

import dataclasses
import itertools
import json
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed
from tqdm import tqdm

from ..evaluation.metrics import steady_scores
from ..models.checkpoint import FILE_NAME, Checkpoint, Network, build_network
from ..models.live_network import LiveNetwork
from .batches import Pieces
from .cine import Cine
from .examples import Library, plain_examples
from .kostal_task import prepare_kostal, run_kostal
from .live_task import prepare_live, run_live
from .muon import Muon
from .recipes import Recipe
from .simulation import Protocol

SAVE_EVERY_S = 60
VALIDATION_FRAMES = 40


def train(
    recipe: Recipe,
    training: list[Cine],
    validation: list[Cine],
    folder: Path,
    seed: int = 0,
    device_name: str = "auto",
    workers: int = 0,
    start_from: Path | None = None,
    validate_every: int = 1000,
) -> Path:
    """Train into `folder`, going on from its checkpoint if it has one, and return the checkpoint's path."""
    rank, device = _join(device_name)
    path = folder / FILE_NAME
    torch.manual_seed(seed)
    checkpoint = _starting_point(recipe, path, start_from)
    network = checkpoint.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimisers = _optimisers(network, recipe, checkpoint.optimiser)
    first_step = checkpoint.training.get("step", 0)
    prepare, _ = _task(network, recipe, 0)
    pieces = torch.utils.data.DataLoader(
        Pieces(Library(training), recipe, prepare, [seed, rank], first_step),
        batch_size=None,
        collate_fn=_unchanged,
        num_workers=workers,
        multiprocessing_context="spawn" if workers else None,
    )
    folder.mkdir(parents=True, exist_ok=True)
    states: dict[tuple[int, int], Any] = {}
    losses, saved = [], time.monotonic()
    steps = tqdm(
        range(first_step, recipe.steps), initial=first_step, total=recipe.steps, disable=rank > 0, mininterval=2
    )
    for step, piece in zip(steps, pieces, strict=False):
        _, run = _task(network, recipe, step)
        state, loss = None if piece.first else states.get(piece.slot), torch.zeros((), device=device)
        for number, batch in enumerate(piece.frames):
            with torch.set_grad_enabled(number >= piece.n_unscored):
                state, frame_losses, _, _ = run(network, batch, state)
            loss = loss + frame_losses.mean() / recipe.frames * (number >= piece.n_unscored)
        if _descend(network, optimisers, loss, recipe, step):
            states[piece.slot] = type(state)(*(part.detach() for part in state))  # type: ignore[misc, union-attr]
            losses.append(loss.item())
        else:
            states.pop(piece.slot, None)
        done = step + 1
        reporting = done % validate_every == 0 or done == recipe.steps
        if rank == 0 and (reporting or time.monotonic() > saved + SAVE_EVERY_S):
            description = {"step": done, "seed": seed, "recipe": dataclasses.asdict(recipe)}
            Checkpoint(network, description, _optimiser_tensors(network, optimisers)).save(path)
            saved = time.monotonic()
        if rank == 0 and losses:
            steps.set_postfix(loss=f"{np.mean(losses[-200:]):.3f}", refresh=False)
        if rank == 0 and reporting:
            if not losses:
                raise ValueError("the loss is not finite; lower learning_rate")
            record = json.dumps(
                {"step": done, "loss": float(np.mean(losses)), **validate(network, recipe, validation, done)}
            )
            with (folder / "log.jsonl").open("a") as log:
                print(record, file=log)
            steps.write(record)
            losses = []
    if distributed.is_initialized():
        distributed.destroy_process_group()
    return path


@torch.no_grad()
def validate(network: Network, recipe: Recipe, cines: Sequence[Cine], step: int) -> dict[str, float]:
    """Mean scores on up to two held-out cines, at the largest size trained on."""
    prepare, run = _task(network, recipe, step)
    size = max(recipe.sizes + recipe.late_sizes)
    protocol = Protocol(size, recipe.spokes or max(3, round(size / 25.6)))
    cines = [cine for cine in cines if len(cine.frames) > 1] or cines
    rows = []
    for index in sorted({len(cines) // 3, 2 * len(cines) // 3}):
        state, pairs = None, []
        examples = prepare(plain_examples(cines[index], protocol, 8, recipe.rovir_share >= 0.5, index))
        for example in itertools.islice(examples, VALIDATION_FRAMES):
            state, _, image, truth = run(network, [example], state)
            pairs.append(torch.cat([image, truth])[:, 0].cpu().numpy())
        rows.append(steady_scores(*np.stack(pairs, 1)))
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def _unchanged(piece: Any) -> Any:
    return piece


def _task(network: Network, recipe: Recipe, step: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    if isinstance(network, LiveNetwork):
        return prepare_live, run_live
    refine = step >= recipe.kspace_only_share * recipe.steps
    return prepare_kostal, partial(run_kostal, weights=recipe.loss_weights, refine=refine)


def _join(device_name: str) -> tuple[int, torch.device]:
    """This process's rank and device."""
    cuda = device_name == "cuda" or (device_name == "auto" and torch.cuda.is_available())
    if cuda and not torch.cuda.is_available():
        raise ValueError("PyTorch finds no CUDA device; use --device cpu")
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if cuda else torch.device("cpu")
    torch.set_flush_denormal(True)
    if cuda:
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return 0, device
    distributed.init_process_group("nccl" if cuda else "gloo")
    return distributed.get_rank(), device


def _starting_point(recipe: Recipe, path: Path, start_from: Path | None) -> Checkpoint:
    source = path if path.exists() else start_from
    if source is None:
        return Checkpoint(build_network(recipe.network))
    checkpoint = Checkpoint.load(source)
    if checkpoint.network.settings != recipe.network:
        raise ValueError(f"{source} holds {checkpoint.network.settings}, but the recipe asks for {recipe.network}")
    return checkpoint if source == path else Checkpoint(checkpoint.network)


def _optimisers(network: Network, recipe: Recipe, saved: dict[str, Tensor]) -> list[torch.optim.Optimizer]:
    named = dict(network.named_parameters())
    matrices = {
        name for name, weight in named.items() if recipe.optimiser == "muon" and weight.ndim == 4 and "head" not in name
    }
    groups = [[name for name in named if name not in matrices], [name for name in named if name in matrices]]
    optimisers = []
    for kind, names in zip((torch.optim.Adam, Muon), groups, strict=True):
        if names:
            optimiser = kind([named[name] for name in names], recipe.learning_rate)
            state: dict[int, dict[str, Tensor]] = {}
            for key, value in saved.items():
                owner, name, entry = key.split("/")
                if owner == kind.__name__ and name in names:
                    state.setdefault(names.index(name), {})[entry] = value
            optimiser.load_state_dict({"state": state, "param_groups": optimiser.state_dict()["param_groups"]})
            optimisers.append(optimiser)
    return optimisers


def _optimiser_tensors(network: Network, optimisers: list[torch.optim.Optimizer]) -> dict[str, Tensor]:
    return {
        f"{type(optimiser).__name__}/{name}/{entry}": value
        for optimiser in optimisers
        for name, weight in network.named_parameters()
        for entry, value in optimiser.state.get(weight, {}).items()
    }


def _descend(
    network: Network, optimisers: list[torch.optim.Optimizer], loss: Tensor, recipe: Recipe, step: int
) -> bool:
    """One step on the mean gradient of all processes; none, and False, if that is not finite."""
    network.zero_grad()
    loss.backward()
    if distributed.is_initialized():
        gradients = [weight.grad for weight in network.parameters() if weight.grad is not None]
        total = torch.cat([gradient.flatten() for gradient in gradients]) / distributed.get_world_size()
        distributed.all_reduce(total)
        for gradient, mean in zip(gradients, total.split([g.numel() for g in gradients]), strict=True):
            gradient.copy_(mean.view(gradient.shape))
    if not torch.nn.utils.clip_grad_norm_(network.parameters(), recipe.gradient_clip).isfinite():
        return False
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = recipe.rate(step)
        optimiser.step()
    return True
