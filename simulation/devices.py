"""Interventional devices, drawn into a complex image in place. Places are (y, x), in pixels from its corner."""

from typing import Literal, get_args

import numpy as np

from ..mri.arrays import Array

Kind = Literal["tip", "balloon", "guidewire", "marker"]


def _surroundings(image: Array, places: Array, reach: float) -> tuple[Array, Array, Array]:
    """The view of `image` within `reach` of `places` (n, 2), and its pixels' y and x."""
    top, left = np.clip(places.min(0) - reach, 0, image.shape).astype(int)
    bottom, right = np.clip(places.max(0) + reach + 2, 0, image.shape).astype(int)
    return image[top:bottom, left:right], np.arange(top, bottom)[:, None, None], np.arange(left, right)[:, None]


def draw_tube(image: Array, places: Array, radius: float, signal: complex) -> None:
    """Replace all within `radius` of `places` (n, 2) by `signal`. One place gives a disc."""
    view, y, x = _surroundings(image, places, radius + 1)
    share = np.clip(radius + 0.5 - np.hypot(y - places[:, 0], x - places[:, 1]).min(-1), 0, 1)
    view += share * (signal - view)


def draw_marker(image: Array, place: Array, radius: float, field_direction: float) -> None:
    """A paramagnetic marker: a dipole's field turns the signal, and dephases it within about `radius`."""
    view, y, x = _surroundings(image, place[None], 4 * radius)
    offset = ((x - place[1]) + 1j * (y - place[0]))[..., 0]
    strength = (radius / (np.abs(offset) + 1e-3)) ** 3
    turn = strength * (3 * np.cos(np.angle(offset) - field_direction) ** 2 - 1)
    view *= np.exp(1j * turn - np.square(strength))


class Catheter:
    """A random device that comes, wanders about `home`, rests, and is withdrawn. Bright tissue is near 1."""

    def __init__(self, home: Array, rng: np.random.Generator) -> None:
        self._home, self._rng = home, rng
        self.kind: Kind = get_args(Kind)[rng.choice(4, p=[0.2, 0.5, 0.15, 0.15])]
        low, high = {"tip": (0.5, 1.3), "balloon": (1.3, 4.5), "guidewire": (0.4, 1), "marker": (1, 3)}[self.kind]
        self._radius = float(np.exp(rng.uniform(np.log(low), np.log(high))))
        self._signal = rng.uniform(1, 3) * np.exp(2j * np.pi * rng.random()) * (rng.random() < 0.75)
        self._place, self._velocity = home + rng.normal(0, 14, 2), rng.normal(0, 1, 2)
        self._heading, self._bend = rng.uniform(0, 2 * np.pi), rng.normal(0, 0.03)
        self._restlessness, self._present = rng.uniform(0.03, 0.35), rng.random() < 0.5

    def draw(self, image: Array, duration: float) -> None:
        """Move on by `duration` frames of 34 ms."""
        rng = self._rng
        self._present ^= rng.random() < duration / (120 if self._present else 20)
        pull = 0.04 * self._velocity + 0.003 * (self._place - self._home)
        self._velocity += rng.normal(0, self._restlessness, 2) - pull
        self._place += duration * self._velocity
        if not self._present:
            return
        if self.kind == "marker":
            draw_marker(image, self._place, self._radius, self._heading)
            return
        places = self._place[None]
        if self.kind == "guidewire":
            angles = self._heading + self._bend * np.arange(60)
            places = places + 0.7 * np.cumsum([np.sin(angles), np.cos(angles)], 1).T
        draw_tube(image, places, self._radius, self._signal)
