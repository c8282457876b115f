"""An endless, never repeating movie made from one heartbeat or one still.

Real cines are few and mostly weak-hearted, so each scene adds its own view, contrast, phase, contraction,
breathing, flow flicker, and sometimes ectopic beats, a contrast bolus or a catheter tip.
"""

import numpy as np
from scipy import ndimage

from ..mri.arrays import Array, positions
from ..mri.compute.compiled import kernel
from ..mri.radial.coil_maps import enlarge
from ..mri.realtime.warping import bicubic_weights
from .cine import Cine, contraction, smooth_field
from .receivers import NODES, random_maps


@kernel
def resample(image: Array, rows: Array, columns: Array) -> Array:
    """Bicubic values of `image` at the given places; 0 beyond it."""
    values = np.zeros(rows.shape, image.dtype)
    for i in range(rows.shape[0]):
        for j in range(rows.shape[1]):
            row, column = int(np.floor(rows[i, j])), int(np.floor(columns[i, j]))
            if not (1 <= row < image.shape[0] - 2 and 1 <= column < image.shape[1] - 2):
                continue
            down, across = (
                bicubic_weights(np.float32(rows[i, j] - row)),
                bicubic_weights(np.float32(columns[i, j] - column)),
            )
            for a in range(4):
                line = image[row + a - 1]
                values[i, j] += down[a] * (
                    across[0] * line[column - 1] + across[1] * line[column]
                    + across[2] * line[column + 1] + across[3] * line[column + 2]
                )  # fmt: skip
    return values


def _heart_centre(cine: Cine) -> Array:
    """(y, x) of the strongest motion; the middle of a still."""
    if len(cine.frames) == 1:
        return np.array(cine.frames.shape[1:]) / 2
    motion = ndimage.gaussian_filter(np.abs(cine.frames[:, ::4, ::4]).std(0), 3)
    return np.array(ndimage.center_of_mass(motion**4 + 1e-30)) * 4


class Scene:
    """Call it for each next image, on a grid `margin` times the field of view of `size` pixels.

    With `varied` false the cine is shown whole and upright, beating and breathing, with a smooth phase.
    """

    def __init__(self, cine: Cine, size: int, rng: np.random.Generator, varied: bool = True, margin: float = 1) -> None:
        self.cine, self.size, self._rng = cine, size, rng
        side = size + 2 * round(size * (margin - 1) / 2)
        self.shape = (side, side)
        self._y, self._x = np.meshgrid(*[positions(side).astype(np.float32)] * 2, indexing="ij")
        self._pixels = np.stack([self._y, self._x])
        source = np.array(cine.frames.shape[1:])
        self._view, self._centre, heart = np.eye(2) * source.max() / size, source // 2, np.zeros(2)
        self._beat, self._beat_rate, self._breath_rate = 0.0, 1 / 25, 1 / 120
        self._breath = rng.uniform(0, 1)
        self._squeeze: Array | float = 0
        self._shading: Array = np.exp(1j * rng.uniform(0.2, 1.2) * self._field(4)).astype(np.complex64)
        self._gamma, self._flicker, self._grain, self._fat_phase, self._bolus, self._tip = 1.0, 0.0, 0.0, 0.0, 0.0, 0.0
        self._irregular, self._n_frames = 0.0, 0
        self._pace, self._vigour, self._cut_short = 1.0, 1.0, 1.0  # of the present beat
        depth, spread = 0.012 * size, 0.3 * size
        if varied:
            zoom = self._log_uniform(0.75, 1.25 if size > 200 else 1.9) * source.max() / 256
            angle = rng.uniform(0, 2 * np.pi)
            turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            self._view = zoom * turn * np.exp(rng.normal(0, 0.08, 2)) * [1, rng.choice([-1, 1])]
            heart = rng.normal(0, 0.1 * size, 2)
            self._centre = _heart_centre(cine) - self._view @ heart
            self._vary(heart, source.max() / 256 / zoom, margin)
            depth, spread = rng.uniform(0, 9) * (rng.random() < 0.6), rng.uniform(0.2, 0.7) * size
        direction = rng.uniform(0, 2 * np.pi) if varied else 0
        sway = np.array([np.cos(direction), np.sin(direction)], np.float32)[:, None, None] + 0.25 * self._vectors(4)
        self._sway = (depth * sway * self._bump(heart, spread)).astype(np.float32)

    def _log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self._rng.uniform(np.log(low), np.log(high))))

    def _field(self, cells: int) -> Array:
        return smooth_field(self.shape, cells, self._rng)

    def _vectors(self, cells: int) -> Array:
        return np.stack([self._field(cells), self._field(cells)])

    def _bump(self, at: Array, radius: float) -> Array:
        return np.exp(
            -((self._y - np.float32(at[0])) ** 2 + (self._x - np.float32(at[1])) ** 2) / np.float32(2 * radius**2)
        )

    def _vary(self, heart: Array, magnification: float, margin: float) -> None:
        rng, still = self._rng, len(self.cine.frames) == 1
        self._beat, self._beat_rate = rng.uniform(0, 1), 1 / self._log_uniform(14, 42)
        self._breath_rate, self._irregular = 1 / rng.uniform(60, 160), rng.choice([0, 0.04, 0.1, 0.3])
        if not still and rng.random() < 0.25:  # at the measured phases, which no interpolation has smoothed
            self._beat, self._beat_rate, self._irregular = 0, 1 / len(self.cine.frames), 0
        radius = rng.uniform(18, 32) * magnification
        strength = rng.uniform(0.1, 0.55) if still else rng.uniform(0, 0.4) * (rng.random() < 0.6)
        outward = (self._pixels - heart[:, None, None]) * self._bump(heart, radius)
        self._heart = self._bump(heart, 1.2 * radius)
        swirl = self._vectors(max(4, round(self.shape[0] / 20))) * 0.15 + rng.normal(0, 0.25, (2, 1, 1))
        self._squeeze = (strength * (outward + radius * swirl * self._heart)).astype(np.float32)
        self._gamma = self._log_uniform(0.65, 1.35)
        self._shading *= np.exp(rng.uniform(0, 0.35) * self._field(4) + rng.uniform(-0.2, 0.7) * self._heart)
        if rng.random() < 0.2:
            self._shading *= np.exp(1j * rng.uniform(0, 0.8) * self._field(12))
        if margin == 1 and rng.random() < 0.5:  # a body that ends within the field of view
            self._shading *= np.clip((rng.uniform(0.3, 0.5) * self.size - np.abs(self._x)) / 2, 0, 1)
        self._flicker = rng.uniform(0, 0.14) * (still or rng.random() < 0.4)
        self._flow = np.zeros((max(4, round(self.shape[0] / rng.uniform(3, 9))),) * 2, np.float32)
        self._grain = rng.uniform(0, 0.02) * (still or rng.random() < 0.3)
        self._fat_phase = rng.uniform(-1.5, 1.5) * (rng.random() < 0.15)
        self._bolus = rng.uniform(-0.5, 1.2) * (rng.random() < 0.15)
        self._tip = rng.choice([-1, -1, 1.5, 2, 3]) * (rng.random() < 0.4)
        self._tip_place, self._tip_velocity = heart + rng.normal(0, 10, 2), rng.normal(0, 1, 2)
        self._tip_home = heart
        self._tip_radius = self._log_uniform(0.45, 1.5)

    def coil_maps(self, n_coils: int) -> Array:
        """Coarse maps over twice the field of view: the cine's own if it has them, else `n_coils` random ones."""
        if self.cine.maps is None:
            return random_maps(n_coils, self._rng)
        nodes = np.stack(np.meshgrid(*[positions(NODES) * 2 * self.size / NODES] * 2, indexing="ij"))
        shrink = np.array(self.cine.maps.shape[1:]) / self.cine.frames.shape[1:]
        places = self._in_source(nodes) * shrink[:, None, None]
        return np.array([ndimage.map_coordinates(coil, places, order=1, mode="nearest") for coil in self.cine.maps])

    def _in_source(self, pixels: Array) -> Array:
        return np.tensordot(self._view.astype(np.float32), pixels, 1) + self._centre.astype(np.float32)[:, None, None]

    def _go_on(self, duration: float) -> None:
        """Advance the heartbeat. An irregular heart varies each beat's length and force, and cuts some short."""
        rng, before = self._rng, int(self._beat)
        self._beat += duration * self._beat_rate * self._pace * (4 if self._beat % 1 > self._cut_short else 1)
        if int(self._beat) > before and self._irregular:
            premature = self._cut_short < 1
            self._pace = float(np.exp(self._irregular * rng.normal())) * (0.75 if premature else 1)
            self._vigour = rng.uniform(0.3, 0.8) if premature else 1 + 0.5 * self._irregular * rng.normal()
            self._cut_short = rng.uniform(0.55, 0.75) if rng.random() < self._irregular else 1

    def __call__(self, duration: float = 1) -> Array:
        """The next complex image; `duration` is in frames of 34 ms."""
        rng, frames = self._rng, self.cine.frames
        self._go_on(duration)
        self._breath += duration * self._breath_rate
        self._n_frames += 1
        place = self._beat % 1 * len(frames)
        lower, share = int(place) % len(frames), np.float32(place % 1)
        share = share * share * (3 - 2 * share)  # stays near measured phases, whose noise is not averaged away
        source = frames[lower] + share * (frames[(lower + 1) % len(frames)] - frames[lower])
        moved = self._pixels + np.float32(self._vigour * contraction(self._beat)) * self._squeeze
        moved = moved + np.float32(np.sin(2 * np.pi * self._breath)) * self._sway
        image = resample(source, *self._in_source(moved))
        magnitude = np.abs(image)
        gain = (magnitude + np.float32(1e-3)) ** np.float32(self._gamma - 1)
        if self._flicker:
            self._flow = 0.7 * self._flow + 0.7 * rng.standard_normal(self._flow.shape, np.float32)
            gain *= 1 + np.float32(self._flicker) * self._heart * np.minimum(magnitude, 1) * enlarge(
                self._flow, self.shape
            )
        if self._bolus:
            arrival = np.float32(self._bolus * contraction(self._n_frames / 70))
            gain *= 1 + arrival * self._heart * np.minimum(magnitude, 1)
        image = image * gain
        if self._fat_phase:
            image = image * np.exp(np.complex64(1j * self._fat_phase) * np.minimum(magnitude, 1) ** 2)
        if self._tip:
            self._tip_velocity += (
                rng.normal(0, 0.25, 2) - 0.04 * self._tip_velocity - 0.003 * (self._tip_place - self._tip_home)
            )
            self._tip_place += duration * self._tip_velocity
            spot = self._bump(self._tip_place, self._tip_radius)
            image = image * (1 - spot) + np.float32(max(self._tip, 0)) * spot
        if self._grain:
            image = image + np.float32(self._grain) * rng.standard_normal(self.shape, np.float32) * (magnitude > 0)
        return (image * self._shading).astype(np.complex64)
