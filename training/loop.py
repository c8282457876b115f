"""The training loop: seeded, resumable, on a CPU or a GPU, and on several under `torchrun`."""

import contextlib
import copy
import dataclasses
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, distributed
from tqdm import tqdm

from ..models.checkpoint import FILE_NAME, Checkpoint, Network, build_network
from ..models.live.network import LiveSettings
from ..simulation.cine import Cine
from .muon import Muon
from .prior_task import PriorTask
from .radial_task import RadialTask
from .recipes import OptimiserSettings, PriorRecipe, Recipe, RecurrentRecipe, TuningRecipe
from .site_scans import Plane
from .tuning_task import TuningTask

SAVE_EVERY_S = 60
_TASKS: dict[type, Any] = {Recipe: RadialTask, TuningRecipe: TuningTask, PriorRecipe: PriorTask}
_UNAVERAGED = "Unaveraged/{}/weight"


class Start(NamedTuple):
    path: Path
    checkpoint: Checkpoint
    resumes: bool  # it is the run's own, so its step and its optimiser's state count too


@contextlib.contextmanager
def _without_denormals() -> Iterator[None]:
    """They are slow, and the setting outlasts its caller."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_without_denormals()
def train(
    recipe: RecurrentRecipe | PriorRecipe,
    training: list[Cine] | list[Plane],
    validation: list[Cine] | list[Plane],
    folder: Path,
    seed: int = 0,
    device_name: str = "auto",
    workers: int = 0,
    start: Start | None = None,
    validate_every: int = 1000,
) -> Path:
    """Train into `folder`, going on from its checkpoint if it has one, and return the checkpoint's path."""
    rank, device = _join(device_name)
    path = folder / FILE_NAME
    torch.manual_seed(seed)
    checkpoint = _starting_point(recipe, start or find_start(folder))
    # The checkpoint's network is the moving average, where there is one; the weights that descend lie beside it.
    kept = checkpoint.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    network = copy.deepcopy(kept) if recipe.ema else kept
    for name, weight in network.named_parameters():
        weight.data.copy_(checkpoint.optimiser.get(_UNAVERAGED.format(name), weight.data))
    optimisers = _optimisers(network, recipe, checkpoint.optimiser)
    first_step = checkpoint.training.get("step", 0)
    task = _TASKS[type(recipe)](recipe, training, [seed, rank], first_step)
    batches = torch.utils.data.DataLoader(
        task,
        batch_size=None,
        collate_fn=_unchanged,
        num_workers=workers,
        multiprocessing_context="spawn" if workers else None,
    )
    folder.mkdir(parents=True, exist_ok=True)
    losses, saved = [], time.monotonic()
    steps = tqdm(
        range(first_step, recipe.steps), initial=first_step, total=recipe.steps, disable=rank > 0, mininterval=2
    )
    for step, batch in zip(steps, batches, strict=False):
        loss = task.loss(network, batch, step)
        if descended := _descend(network, optimisers, loss, recipe, step):
            losses.append(loss.item())
        task.conclude(descended)
        if recipe.ema:
            _average_into(kept, network, recipe.ema, step)
        done = step + 1
        reporting = done % validate_every == 0 or done == recipe.steps
        if rank == 0 and (reporting or time.monotonic() > saved + SAVE_EVERY_S):
            description = {"step": done, "seed": seed, "recipe": dataclasses.asdict(recipe)}
            Checkpoint(kept, description, _resuming_state(network, optimisers, recipe)).save(path)
            saved = time.monotonic()
        if rank == 0 and losses:
            steps.set_postfix(loss=f"{np.mean(losses[-200:]):.3f}", refresh=False)
        if rank == 0 and reporting:
            if not losses:
                raise ValueError("the loss is not finite; lower learning_rate")
            with torch.no_grad():
                scores = task.validate(kept, validation, done)
            record = json.dumps({"step": done, "loss": float(np.mean(losses)), **scores})
            with (folder / "log.jsonl").open("a") as log:
                print(record, file=log)
            steps.write(record)
            losses = []
    if distributed.is_initialized():
        distributed.destroy_process_group()
    return path


def _average_into(average: Network, network: Network, decay: float, step: int) -> None:
    """The first steps decay faster, so that the average soon forgets the starting weights."""
    for mean, weight in zip(average.parameters(), network.parameters(), strict=True):
        mean.data.lerp_(weight.data, 1 - min(decay, (1 + step) / (10 + step)))


def _resuming_state(
    network: Network, optimisers: list[torch.optim.Optimizer], recipe: RecurrentRecipe | PriorRecipe
) -> dict[str, Tensor]:
    unaveraged = {_UNAVERAGED.format(name): weight.data for name, weight in network.named_parameters()}
    return _optimiser_tensors(network, optimisers) | (unaveraged if recipe.ema else {})


def _unchanged(piece: Any) -> Any:
    return piece


def _join(device_name: str) -> tuple[int, torch.device]:
    """This process's rank and device."""
    cuda = device_name == "cuda" or (device_name == "auto" and torch.cuda.is_available())
    if cuda and not torch.cuda.is_available():
        raise ValueError("PyTorch finds no CUDA device; use --device cpu")
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if cuda else torch.device("cpu")
    if cuda:
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return 0, device
    distributed.init_process_group("nccl" if cuda else "gloo")
    return distributed.get_rank(), device


def find_start(folder: Path, start_from: Path | None = None) -> Start | None:
    """A run goes on from its own checkpoint, if it has one."""
    resumes = (folder / FILE_NAME).exists()
    source = folder / FILE_NAME if resumes else start_from
    return Start(source, Checkpoint.load(source), resumes) if source else None


def _starting_point(recipe: RecurrentRecipe | PriorRecipe, start: Start | None) -> Checkpoint:
    if start is None:
        return Checkpoint(build_network(recipe.network))
    source, checkpoint, resumes = start
    settings = checkpoint.network.settings
    if not resumes and isinstance(settings, LiveSettings) and isinstance(recipe.network, LiveSettings):
        settings = dataclasses.replace(settings, equivariant=recipe.network.equivariant)  # the weights fit either
    if settings != recipe.network:
        raise ValueError(f"{source} holds {checkpoint.network.settings}, but the recipe asks for {recipe.network}")
    if resumes:
        return checkpoint
    network = build_network(settings)
    network.load_state_dict(checkpoint.network.state_dict())
    return Checkpoint(network)


def _optimisers(network: Network, recipe: OptimiserSettings, saved: dict[str, Tensor]) -> list[torch.optim.Optimizer]:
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
    network: Network, optimisers: list[torch.optim.Optimizer], loss: Tensor, recipe: OptimiserSettings, step: int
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
