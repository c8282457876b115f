"""An endless, never repeating movie made from one heartbeat or one still.

Real cines are few, mostly weak-hearted and without phase, so each scene adds its own view, contrast, fat, bands,
contraction, breathing and flow, and sometimes ectopic beats, a contrast bolus, arms or a device.
"""

import numpy as np
from scipy import ndimage

from ..mri.arrays import Array, positions
from ..mri.compute.compiled import kernel
from ..mri.radial.coil_maps import enlarge
from ..mri.realtime.warping import bicubic_weights
from .cine import Cine, contraction, smooth_field
from .devices import Catheter
from .receivers import NODES, random_maps
from .steady_state import SteadyState

FRAME_MS = 33.5  # the unit of a scene's time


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


def _log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _with_fat_and_bands(cine: Cine, sequence: SteadyState, varied: bool, rng: np.random.Generator) -> Array:
    """Magnitudes do not tell fat from water, so bright tissue away from the heart is taken for fat."""
    shape = cine.frames.shape[1:]
    y, x = (np.indices(shape, np.float32) - _heart_centre(cine).astype(np.float32)[:, None, None]) / max(shape)
    distance = np.hypot(y, x) * np.exp(0.15 * smooth_field(shape, 6, rng))
    clear, level, blur, shim_hz_per_t = 0.19, 0.4, 0.6, 60.0
    if varied:
        clear, level, blur = rng.uniform(0.06, 0.26), rng.uniform(0.15, 0.55), rng.uniform(0.3, 0.9)
        shim_hz_per_t = rng.uniform(0, 110)
    region = distance > clear
    if varied and rng.random() < 0.5:  # some bright tissue is water
        region &= smooth_field(shape, 8, rng) > -0.5
    moving = not varied or rng.random() < 0.5
    bright = ndimage.gaussian_filter(cine.frames if moving else cine.frames.mean(0), 0.8, axes=(-2, -1)) > level
    fat = ndimage.gaussian_filter((bright & region).astype(np.float32), blur, axes=(-2, -1))
    # The heart is shimmed, and the field worsens away from it.
    spread = np.minimum(0.15 + 6 * distance**2, 1.5)
    return sequence.mixed(cine.frames, fat, shim_hz_per_t * sequence.field_t * spread * smooth_field(shape, 5, rng))


class Heartbeat:
    """An irregular heart varies each beat's length and force, and cuts some short."""

    def __init__(self, phase: float, rate: float, irregularity: float, rng: np.random.Generator) -> None:
        self.phase, self._rate, self._irregularity, self._rng = phase, rate, irregularity, rng
        self._pace, self._vigour, self._cut_short = 1.0, 1.0, 1.0  # of the present beat

    @property
    def contraction(self) -> np.float32:
        return np.float32(self._vigour * contraction(self.phase))

    def advance(self, duration: float) -> None:
        rng, before, irregularity = self._rng, int(self.phase), self._irregularity
        self.phase += duration * self._rate * self._pace * (4 if self.phase % 1 > self._cut_short else 1)
        if int(self.phase) > before and irregularity:
            premature = self._cut_short < 1
            self._pace = float(np.exp(irregularity * rng.normal())) * (0.75 if premature else 1)
            self._vigour = rng.uniform(0.3, 0.8) if premature else 1 + 0.5 * irregularity * rng.normal()
            self._cut_short = rng.uniform(0.55, 0.75) if rng.random() < irregularity - 0.1 else 1


class Scene:
    """Call it for each next image, on a grid `margin` times the field of view of `size` pixels.

    With `varied` false the cine is shown whole and upright, beating and breathing. With no `sequence` its phase is
    smooth, and it has no flow and no transient; a cine with a measured phase keeps that.
    """

    def __init__(
        self,
        cine: Cine,
        size: int,
        rng: np.random.Generator,
        varied: bool = True,
        margin: float = 1,
        sequence: SteadyState | None = SteadyState(),  # noqa: B008 (it is frozen)
    ) -> None:
        self.cine, self.size, self._rng = cine, size, rng
        side = size + 2 * round(size * (margin - 1) / 2)
        self.shape = (side, side)
        self._y, self._x = np.meshgrid(*[positions(side).astype(np.float32)] * 2, indexing="ij")
        self._pixels = np.stack([self._y, self._x])
        self._frames, self._time = cine.frames, 0.0
        if sequence and not np.iscomplexobj(cine.frames):
            self._frames = _with_fat_and_bands(cine, sequence, varied, rng)
        source = np.array(cine.frames.shape[1:])
        self._view, self._centre = np.eye(2) * source.max() / size, source // 2
        heart = (_heart_centre(cine) - self._centre) * size / source.max()
        self._heart = self._bump(heart, 0.14 * size)
        self._beat = Heartbeat(0, 1 / 25, 0.05 if sequence else 0, rng)
        self._breath, self._breath_rate = rng.uniform(0, 1), 1 / 120
        self._squeeze: Array | float = 0
        self._through_plane: Array | None = None
        self._shading: Array = np.exp(1j * rng.uniform(0.2, 1.2) * self._field(4)).astype(np.complex64)
        self._gamma, self._grain, self._bolus = 1.0, 0.0, 0.0
        self._catheters: list[Catheter] = []
        # Eddies change the blood's magnitude by the real part of `_flow`, and its phase by the imaginary part.
        self._flow, self._eddies = 0.04 + 0.15j if sequence else 0j, np.zeros((2, side // 6, side // 6), np.float32)
        self._excess, self._settling_ms = (0.5, sequence.settling_ms) if sequence else (0.0, 1.0)
        depth, spread, direction = 0.012 * size, 0.3 * size, 0.0
        if varied:
            heart = self._vary_view()
            depth, spread = rng.uniform(0, 9) * (rng.random() < 0.7), rng.uniform(0.2, 0.7) * size
            direction = rng.uniform(0, 2 * np.pi)
            self._vary_contrast(margin)
            if len(cine.frames) > 1 or rng.random() < 0.75:
                self._vary_heart(heart)
            else:
                self._flow, depth = 0j, depth * (rng.random() < 0.3)
            self._catheters = [Catheter(heart + side // 2, rng) for _ in range(rng.choice(3, p=[0.65, 0.25, 0.1]))]
        sway = np.array([np.cos(direction), np.sin(direction)], np.float32)[:, None, None] + 0.25 * self._vectors(4)
        self._sway = (depth * sway * self._bump(heart, spread)).astype(np.float32)
        self._arms = self._random_arms() if margin > 1 else None

    def _field(self, cells: int) -> Array:
        return smooth_field(self.shape, cells, self._rng)

    def _vectors(self, cells: int) -> Array:
        return np.stack([self._field(cells), self._field(cells)])

    def _bump(self, at: Array, radius: float) -> Array:
        return np.exp(
            -((self._y - np.float32(at[0])) ** 2 + (self._x - np.float32(at[1])) ** 2) / np.float32(2 * radius**2)
        )

    def _vary_view(self) -> Array:
        """Turn, mirror, zoom and shift it. Returns the heart's new place."""
        rng = self._rng
        self._magnification = 1 / _log_uniform(0.75, 1.25 if self.size > 200 else 1.9, rng)
        angle = rng.uniform(0, 2 * np.pi)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        zoom = max(self.cine.frames.shape[1:]) / 256 / self._magnification
        self._view = zoom * turn * np.exp(rng.normal(0, 0.08, 2)) * [1, rng.choice([-1, 1])]
        heart = rng.normal(0, 0.1 * self.size, 2)
        self._centre = _heart_centre(self.cine) - self._view @ heart
        self._heart = self._bump(heart, rng.uniform(22, 40) * self._magnification)
        return heart

    def _vary_contrast(self, margin: float) -> None:
        rng = self._rng
        self._gamma = _log_uniform(0.65, 1.35, rng)
        self._shading *= np.exp(rng.uniform(0, 0.35) * self._field(4) + rng.uniform(-0.2, 0.7) * self._heart)
        if rng.random() < 0.2:
            self._shading *= np.exp(1j * rng.uniform(0, 0.9) * self._field(self.shape[0] // 16))
        if margin == 1 and rng.random() < 0.5:  # a body that ends within the field of view
            self._shading *= np.clip((rng.uniform(0.3, 0.5) * self.size - np.abs(self._x)) / 2, 0, 1)
        self._excess *= rng.uniform(0, 2) * (rng.random() < 0.3)

    def _vary_heart(self, heart: Array) -> None:
        rng, n_phases = self._rng, len(self.cine.frames)
        still, irregularity = n_phases == 1, rng.choice([0, 0.04, 0.1, 0.2, 0.3])
        self._beat = Heartbeat(rng.uniform(0, 1), 1 / _log_uniform(14, 42, rng), irregularity, rng)
        if not still and rng.random() < 0.2:  # at the measured phases, which no interpolation has smoothed
            self._beat = Heartbeat(0, 1 / n_phases, 0, rng)
        self._breath_rate = 1 / rng.uniform(60, 160)
        radius = rng.uniform(18, 32) * self._magnification
        strength = rng.uniform(0.1, 0.55) if still else rng.uniform(0, 0.4) * (rng.random() < 0.6)
        near = self._bump(heart, radius)
        swirl = self._vectors(max(4, round(self.shape[0] / 20))) * 0.15 + rng.normal(0, 0.25, (2, 1, 1))
        self._squeeze = (strength * near * (self._pixels - heart[:, None, None] + radius * swirl)).astype(np.float32)
        flicker = rng.uniform(0, 0.14) * (still or rng.random() < 0.4)
        self._flow = flicker + 1j * self._flow.imag * rng.uniform(0, 2.4)
        self._eddies = np.zeros((2, *(max(4, round(self.shape[0] / rng.uniform(3, 9))),) * 2), np.float32)
        self._grain = rng.uniform(0, 0.02) * (rng.random() < (0.7 if still else 0.2))
        self._bolus = rng.uniform(-0.5, 1.2) * (rng.random() < 0.15)
        if rng.random() < 0.3:  # small structures come and go as they move through the plane
            self._through_plane = np.float32(rng.uniform(0, 0.2)) * self._vectors(self.shape[0] // 6)
            self._through_plane[0] *= self._heart

    def _random_arms(self) -> Array:
        """Two ellipses on opposite sides, mostly beyond the field of view."""
        rng = self._rng
        along, across = self._pixels[:: rng.choice([-1, 1])] / self.size
        middle, width, length = rng.uniform(0.55, 0.63), rng.uniform(0.07, 0.13), rng.uniform(0.15, 0.5)
        depth = (1 - np.hypot((np.abs(across) - middle) / width, along / length)) * width * self.size
        return (np.clip(depth / 2, 0, 1) * rng.uniform(0, 1.5) * (1 + 0.15 * self._field(24))).astype(np.float32)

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

    def __call__(self, duration: float = 1) -> Array:
        """The next complex image; `duration` is in frames of FRAME_MS."""
        self._beat.advance(duration)
        self._breath += duration * self._breath_rate
        self._time += duration
        breath = np.float32(np.sin(2 * np.pi * self._breath))
        moved = self._pixels + self._beat.contraction * self._squeeze + breath * self._sway
        image = resample(self._source(), *self._in_source(moved))
        magnitude = np.abs(image)
        image = (image * self._gain(magnitude, breath)).astype(np.complex64, copy=False)
        if self._flow:
            self._eddies = 0.7 * self._eddies + 0.7 * self._rng.standard_normal(self._eddies.shape, np.float32)
            gain, turn = enlarge(self._eddies, self.shape) * (self._heart * np.clip(3 * magnitude - 0.7, 0, 1))
            turn *= np.float32(self._flow.imag)
            image *= (1 + np.float32(self._flow.real) * gain) * (np.cos(turn) + np.complex64(1j) * np.sin(turn))
        for catheter in self._catheters:
            catheter.draw(image, duration)
        if self._grain:
            image += np.float32(self._grain) * self._rng.standard_normal(self.shape, np.float32) * (magnitude > 0)
        if self._arms is not None:
            image += self._arms
        return image * self._shading

    def _source(self) -> Array:
        frames = self._frames
        place = self._beat.phase % 1 * len(frames)
        lower, share = int(place) % len(frames), np.float32(place % 1)
        share = share * share * (3 - 2 * share)  # stays near measured phases, whose noise is not averaged away
        return frames[lower] + share * (frames[(lower + 1) % len(frames)] - frames[lower])

    def _gain(self, magnitude: Array, breath: np.float32) -> Array:
        gain = (magnitude + np.float32(1e-3)) ** np.float32(self._gamma - 1)
        if (excess := self._excess * np.exp(-self._time * FRAME_MS / self._settling_ms)) > 1e-3:
            gain *= 1 + np.float32(excess) / (magnitude + np.float32(0.3))  # dark tissue has furthest to fall
        if self._bolus:
            gain *= 1 + np.float32(self._bolus * contraction(self._time / 70)) * self._heart * np.minimum(magnitude, 1)
        if self._through_plane is not None:
            gain *= 1 + self._beat.contraction * self._through_plane[0] + breath * self._through_plane[1] / 2
        return gain
