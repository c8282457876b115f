"""Finding models and pipelines by name, among those shipped and those that the user has installed."""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

# All that a peer may say: no separator and no dot, so never a path.
PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]{1,100}")


@dataclass(frozen=True)
class Registry:
    noun: str
    suffix: str
    shipped: Path

    @property
    def installed(self) -> Path:
        # Unlike Path.home(), this does not fail for a container's user who has no entry in /etc/passwd.
        home = os.environ.get("KOSTAL_HOME") or os.path.expanduser("~/.local/share/kostal")  # noqa: PTH111
        return Path(home) / f"{self.noun}s"

    def entries(self) -> dict[str, Path]:
        paths = []
        with contextlib.suppress(PermissionError):  # a service's HOME may be another user's
            paths = sorted(self.installed.glob(f"*{self.suffix}"))
        return {path.stem: path for path in [*paths, *sorted(self.shipped.glob(f"*{self.suffix}"))]}

    def find(self, name: str) -> Path:
        entries = self.entries()
        if name not in entries:
            raise ValueError(f"unknown {self.noun} {name!r}; the installed ones are {', '.join(sorted(entries))}")
        return entries[name]

    def place_for(self, name: str) -> Path:
        """Where a user's own entry of this name goes."""
        if not PLAIN_NAME.fullmatch(name):
            raise ValueError(f"{name!r} cannot name a {self.noun}: use letters, digits, _ and -")
        if (self.shipped / (name + self.suffix)).exists():
            raise ValueError(f"{name!r} is a shipped {self.noun}; choose another name with --name")
        return self.installed / (name + self.suffix)


MODELS = Registry("model", ".onnx", Path(__file__).with_name("weights"))
ModelName = Annotated[str, MODELS]  # the type of a property that takes an installed model's name, or an .onnx file
