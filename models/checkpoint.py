"""Checkpoints: one safetensors file, which holds no code, with a JSON description in its metadata."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from .kostal.network import KostalNetwork, KostalSettings
from .live.network import LiveNetwork, LiveSettings
from .mdcnn.network import MdcnnNetwork, MdcnnSettings
from .pgds.score_network import ScoreNetwork, ScoreSettings

FORMAT = 3
FILE_NAME = "checkpoint.safetensors"
Network = LiveNetwork | KostalNetwork | MdcnnNetwork | ScoreNetwork
_NETWORKS: dict[type, Any] = {
    LiveSettings: LiveNetwork,
    KostalSettings: KostalNetwork,
    MdcnnSettings: MdcnnNetwork,
    ScoreSettings: ScoreNetwork,
}
_KEY = "kostal"
_WEIGHTS = "network."


def build_network(settings: LiveSettings | KostalSettings | MdcnnSettings | ScoreSettings) -> Network:
    return _NETWORKS[type(settings)](settings)


@dataclasses.dataclass
class Checkpoint:
    network: Network
    training: dict[str, Any] = dataclasses.field(default_factory=dict)  # the recipe, seed and step
    optimiser: dict[str, Tensor] = dataclasses.field(default_factory=dict)

    def save(self, path: Path) -> None:
        """Replace `path` in one step, so that a crash leaves the earlier checkpoint whole."""
        settings = dataclasses.asdict(self.network.settings)
        description = {"format": FORMAT, "kind": self.network.kind, "settings": settings, "training": self.training}
        tensors = {_WEIGHTS + name: value for name, value in self.network.state_dict().items()} | self.optimiser
        partial = path.with_name(path.name + ".partial")
        save_file(
            {name: value.cpu().contiguous() for name, value in tensors.items()},
            partial,
            {_KEY: json.dumps(description)},
        )
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        if not path.is_file():
            raise FileNotFoundError(f"checkpoint {path} does not exist")
        try:
            with safe_open(path, "pt") as file:
                metadata, tensors = file.metadata() or {}, file.get_tensors()
        except SafetensorError:
            raise ValueError(
                f"{path} is not a safetensors file, as `kostal train` writes; pickled checkpoints are never opened"
            ) from None
        if _KEY not in metadata:
            raise ValueError(f"{path} was not written by `kostal train`: it has no `{_KEY}` metadata")
        description = json.loads(metadata[_KEY])
        if description.get("format") not in (2, FORMAT):
            raise ValueError(
                f"{path} has checkpoint format {description.get('format')}; this version reads 2 and {FORMAT}"
            )
        kinds = {network.kind: settings for settings, network in _NETWORKS.items()}
        if description.get("kind") not in kinds:
            raise ValueError(f"{path} holds a network of kind {description.get('kind')}; known: {', '.join(kinds)}")
        settings = {name: tuple(v) if isinstance(v, list) else v for name, v in description["settings"].items()}
        migrating = description["format"] == 2 and description["kind"] == LiveNetwork.kind
        if migrating:
            settings["equivariant"] = False
        try:
            network = build_network(kinds[description["kind"]](**settings))
        except TypeError as error:
            raise ValueError(f"{path} has other settings than this version's networks: {error}") from None
        weights = {
            name.removeprefix(_WEIGHTS): tensors.pop(name) for name in list(tensors) if name.startswith(_WEIGHTS)
        }
        if migrating and isinstance(network, LiveNetwork):
            weights = network.phase_weights() | weights
        found, wanted = (
            {name: tuple(t.shape) for name, t in state.items()} for state in (weights, network.state_dict())
        )
        for name in sorted(found.keys() | wanted.keys()):
            if found.get(name) != wanted.get(name):
                raise ValueError(
                    f"{path} does not fit its {network.kind} network: {name} is {found.get(name, 'missing')}, "
                    f"expected {wanted.get(name, 'no such tensor')}"
                )
        network.load_state_dict(weights)
        return cls(network, description["training"], tensors)
