"""A left ventricle of known volume, beating in a real chest."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..mri.arrays import Array
from .cine import Cine, contraction, smooth_field

PULL_MM = 40  # how far the chest follows the epicardium
PAPILLARY_SHARE = 0.17  # each muscle's radius, of the cavity's at end-diastole


@dataclass(frozen=True)
class Ventricle:
    """One short-axis slice. Its volume includes the two papillary muscles."""

    edv_ml: float = 20
    ef_percent: float = 60
    thickness_mm: float = 8
    wall_mm: float = 8  # at end-diastole; the wall keeps its area

    def radii_mm(self, squeeze: float) -> tuple[float, float]:
        """Of circles with the endocardium's and the epicardium's areas. `squeeze` is 1 at end-systole."""
        full = (1000 * self.edv_ml / self.thickness_mm / np.pi) ** 0.5
        inner = full * (1 - squeeze * self.ef_percent / 100) ** 0.5
        return inner, (inner**2 + self.wall_mm * (self.wall_mm + 2 * full)) ** 0.5


def ventricle_in_chest(
    chest: Array,
    pixel_mm: float,
    centre: tuple[float, float],
    radius_mm: float,
    ventricle: Ventricle,
    rng: np.random.Generator,
    n_phases: int = 60,
) -> Cine:
    """A heartbeat in which `ventricle` replaces the one at `centre` (x, y) of `chest`, a short-axis image.

    `radius_mm` is that of the chest's own epicardium. The tissue around it, right ventricle included, is drawn in to
    meet the new one. The cavity is an oval with a slight third harmonic, and is as bright as the blood it replaces.
    """
    chest = (chest / np.percentile(chest, 99.5)).astype(np.float32)
    y, x = np.indices(chest.shape)
    place = (x - centre[0] + 1j * (y - centre[1])) * pixel_mm
    distance, angle = np.abs(place), np.angle(place)
    amplitudes, turns = rng.uniform(0, (0.08, 0.025)), rng.uniform(0, 2 * np.pi, 3)
    outline = 1 + amplitudes[0] * np.cos(2 * angle + turns[0]) + amplitudes[1] * np.cos(3 * angle + turns[1])
    outline /= np.sqrt(1 + np.sum(amplitudes**2) / 2)  # which keeps the circle's area
    blood = np.percentile(chest[distance < radius_mm / 2], 75) * (1 + 0.04 * smooth_field(chest.shape, 32, rng))
    muscle = blood * rng.uniform(0.22, 0.38)
    papillary_mm = PAPILLARY_SHARE * ventricle.radii_mm(0)[0]

    def paint(image: Array, value: Array, depth_mm: Array) -> Array:
        return image + np.clip(depth_mm / pixel_mm + 0.5, 0, 1) * (value - image)

    frames = []
    for squeeze in np.asarray(contraction(np.arange(n_phases) / n_phases)):
        inner, outer = ventricle.radii_mm(squeeze)
        pull = (radius_mm - outer) * np.exp(-np.maximum(distance - outer, 0) / PULL_MM) * np.exp(1j * angle) / pixel_mm
        image = ndimage.map_coordinates(chest, [y + pull.imag, x + pull.real], order=1)
        image = paint(paint(image, muscle, outer * outline - distance), blood, inner * outline - distance)
        for turn in turns[2], turns[2] + 2:
            image = paint(image, muscle, papillary_mm - np.abs(place - 0.75 * inner * np.exp(1j * turn)))
        frames.append(image)
    return Cine(np.array(frames, np.float32), "ventricle")
