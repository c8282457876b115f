"""Discs and lines that a user draws, in pixels: NAME=x,y,radius or NAME=x0,y0,x1,y1."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..mri.arrays import Array

MAX_REGIONS = 64
MAX_NAME_LENGTH = 40  # it labels a curve and a row


@dataclass(frozen=True)
class Regions:
    shapes: dict[str, tuple[float, ...]]

    @classmethod
    def parse(cls, lines: Iterable[str]) -> "Regions":
        shapes: dict[str, tuple[float, ...]] = {}
        for line in filter(None, (line.partition("#")[0].strip() for line in lines)):
            name, _, text = line.partition("=")
            try:
                numbers = tuple(map(float, text.replace(",", " ").split()))
            except ValueError:
                numbers = ()
            if (
                len(numbers) not in (3, 4)
                or not np.isfinite(numbers).all()
                or not 0 < len(name.strip()) <= MAX_NAME_LENGTH
            ):
                raise ValueError(f"region {line[:60]!r} is neither NAME=x,y,radius nor NAME=x0,y0,x1,y1")
            if name.strip() in shapes or len(shapes) == MAX_REGIONS:
                raise ValueError(f"there may be {MAX_REGIONS} regions, each with a name of its own: {line[:60]!r}")
            shapes[name.strip()] = numbers
        return cls(shapes)

    def discs(self, shape: tuple[int, ...]) -> dict[str, Array]:
        """Masks (y, x)."""
        y, x = np.indices(shape[-2:])
        discs = {name: np.hypot(x - n[0], y - n[1]) <= n[2] for name, n in self.shapes.items() if len(n) == 3}
        for name, disc in discs.items():
            if disc.sum() < 2:
                raise ValueError(f"region {name} holds fewer than two pixels of the {shape[-1]} x {shape[-2]} image")
        return discs

    def line(self, shape: tuple[int, ...]) -> tuple[float, ...] | None:
        """The first, if there is one."""
        for name, ends in ((name, n) for name, n in self.shapes.items() if len(n) == 4):
            points = np.reshape(ends, (2, 2))
            if (points < 0).any() or (points > np.array(shape[:-3:-1]) - 1).any() or np.hypot(*np.ptp(points, 0)) < 2:
                raise ValueError(
                    f"line {name} must be 2 pixels long or more, within the {shape[-1]} x {shape[-2]} image"
                )
            return ends
        return None
