"""A heartbeat of images to simulate scans from, and the procedural phantoms."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..mri.arrays import Array, positions
from ..mri.radial.coil_maps import enlarge


@dataclass
class Cine:
    frames: Array  # (phases, y, x), real or complex, bright tissue near 1; one phase is a still
    subject: str
    maps: Array | None = None  # (coils, y, x) on a coarse grid over the same area, where they were measured
    collection: str = ""  # the folder that it came from, or the file if that holds many subjects


def smooth_field(shape: tuple[int, int], cells: int, rng: np.random.Generator) -> Array:
    """A random field of about unit spread that varies over `cells` cells a side."""
    coarse = ndimage.zoom(rng.normal(size=(cells, cells)), 4, order=3, mode="reflect", grid_mode=True)
    return enlarge(coarse.astype(np.float32), shape)


def contraction(phase: Array | float, systole: float = 0.38) -> Array:
    """0 at end-diastole and 1 at end-systole, for a `phase` in heartbeats."""
    phase = np.mod(phase, 1)
    rising = np.sin(np.pi / 2 * np.minimum(phase / systole, 1)) ** 2
    return rising * np.cos(np.pi / 2 * np.clip((phase - systole) / 0.35, 0, 1)) ** 2


def phantom(rng: np.random.Generator, size: int = 256, n_phases: int = 24) -> Cine:
    """A short-axis chest with a beating heart. The right ventricle is on the left, the spine at the bottom."""
    y, x = np.meshgrid(*[positions(size).astype(np.float32) / size] * 2, indexing="ij")
    y, x = (axis + 0.008 * smooth_field((size, size), 6, rng) for axis in (y, x))

    def paint(image: Array, value: Array | float, at: tuple[float, float], radii: tuple[float, float]) -> Array:
        depth = (1 - np.hypot((x - at[0]) / radii[0], (y - at[1]) / radii[1])) * min(radii) * size
        return image + np.clip(depth / 1.2 + 0.5, 0, 1) * (value - image)

    texture = 1 + 0.07 * smooth_field((size, size), 16, rng) + 0.04 * smooth_field((size, size), 48, rng)
    wide, deep = rng.uniform(0.40, 0.45), rng.uniform(0.31, 0.36)
    chest = paint(np.zeros((size, size), np.float32), rng.uniform(0.7, 1), (0, 0), (wide, deep))
    chest = paint(chest, 0.28, (0, 0), (wide - 0.025, deep - 0.025))
    for side in -1, 1:
        chest = paint(chest, 0.04, (side * 0.19, -0.01), (wide - 0.25, deep - 0.11))
        for _ in range(14):
            at = side * rng.uniform(0.16, 0.31), rng.uniform(-0.13, 0.13)
            chest = paint(chest, rng.uniform(0.3, 0.7), at, (rng.uniform(0.003, 0.008),) * 2)
    chest = paint(chest, 0.42, (-0.15, 0.17), (0.13, 0.07))
    chest = paint(chest, 0.5, (0, deep - 0.09), (0.04, 0.035))
    chest = paint(chest, 0.85, (0.075, 0.17), (0.03, 0.03))
    cavity, wall, squeeze = rng.uniform(0.07, 0.085), rng.uniform(0.02, 0.028), rng.uniform(0.28, 0.42)
    blood, muscle = rng.uniform(0.8, 1), rng.uniform(0.18, 0.3)
    frames = []
    for beat in contraction(np.arange(n_phases) / n_phases):
        inner = cavity * (1 - squeeze * beat)
        outer = np.sqrt(inner**2 + wall * (wall + 2 * cavity))  # the wall keeps its area
        right, right_radii = (-0.055 + 0.015 * beat, -0.045), np.array([0.1, 0.115]) * (1 - 0.2 * beat)
        image = paint(chest, muscle, right, tuple(right_radii))
        image = paint(image, 0.9 * blood, right, tuple(right_radii - 0.01))
        image = paint(image, muscle, (0.04, -0.02), (outer, outer))
        image = paint(image, blood, (0.04, -0.02), (inner, inner))
        for angle in -0.5, 1.2:
            at = 0.04 + 0.7 * inner * np.cos(angle), -0.02 + 0.7 * inner * np.sin(angle)
            image = paint(image, muscle, at, (0.012, 0.012))
        frames.append(image * texture)
    return Cine(np.array(frames, np.float32), "phantom")


def bottle_phantom(rng: np.random.Generator, size: int = 256) -> Cine:
    """A still bottle, as for quality assurance, with tubes, rods, plates and grids of holes."""
    y, x = np.meshgrid(*[positions(size).astype(np.float32)] * 2, indexing="ij")
    radius = rng.uniform(0.2, 0.42) * size
    bottle = np.clip(radius - np.hypot(y, x), 0, 1)
    image = bottle * np.float32(rng.uniform(0.3, 1))
    for _ in range(rng.integers(4, 20)):
        (top, left), half = rng.uniform(-0.7, 0.7, 2) * radius, np.exp(rng.uniform(0, 3.2, 2))
        plate = np.minimum(half[0] - np.abs(y - top), half[1] - np.abs(x - left))
        pitch = rng.uniform(5, 14)
        holes = pitch / 4 - np.hypot(y % pitch - pitch / 2, x % pitch - pitch / 2)
        depth = [half[0] - np.hypot(y - top, x - left), plate, np.minimum(plate + 12, holes)][rng.integers(3)]
        image += bottle * np.clip(depth + 0.5, 0, 1) * (rng.uniform(0, 1.2) * (rng.random() < 0.5) - image)
    return Cine(image[None].astype(np.float32), "phantom")
