"""Mapping scans made from images of people whom the prior's training holds out. PGDS's settings are chosen on these.

Tissue follows each image's brightness, with a texture of its own. It is simulated on a finer grid than the scan's, so
edges ring and mix fat with water.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from kostal.mri.arrays import crop, root_sum_of_squares, to_images, to_kspace
from kostal.mri.radial.coil_maps import enlarge
from kostal.simulation.cine import smooth_field
from kostal.simulation.mapping_scan import variable_density
from kostal.simulation.receivers import complex_noise, random_maps
from kostal.simulation.steady_state import SteadyState

TIMES_MS = {
    "molli": (120, 1120, 2120, 3120, 4120, 200, 1200, 2200),
    "inversion_recovery": (50, 150, 300, 500, 750, 1100, 1600, 2300, 3200),
    "spin_echo": tuple(range(12, 121, 12)),
    "t2_preparation": (0, 25, 55),
}
TUBES_MS = {"T1": np.geomspace(200, 2500, 9), "T2": np.geomspace(20, 250, 9)}


@dataclass(frozen=True)
class Case:
    anatomy: str  # heartN, brainN or tubes
    sequence: str
    acceleration: float = 4
    snr: float = 60
    n_coils: int = 10
    fat: bool = True  # opposed, in an uneven field
    texture: float = 0.005  # of bright tissue: what each contrast shows and no model explains
    motion: float = 0  # pixels
    wrap: float = 0  # the share of the anatomy's height that lies outside the field of view
    calibration: bool = True
    size: int = 128

    @property
    def role(self):
        return "T1" if self.sequence in ("molli", "inversion_recovery") else "T2"

    @property
    def times_ms(self):
        return np.array(TIMES_MS[self.sequence], float)


CASES = {
    "heart, MOLLI": Case("heart3", "molli", motion=0.3),
    "heart, MOLLI, R = 8, no calibration": Case("heart5", "molli", 8, calibration=False),
    "heart, MOLLI, wrap, R = 3": Case("heart2", "molli", 3, wrap=0.25, motion=0.3),
    "heart, T2-prepared, R = 2, SNR 300": Case("heart4", "t2_preparation", 2, 300),
    "heart, T2, SNR 15": Case("heart6", "spin_echo", 3, 15, size=96),
    "brain, T1, one coil": Case("brain33", "inversion_recovery", 3, 100, 1, False),
    "brain, T2, R = 14, no calibration": Case("brain51", "spin_echo", 14, fat=False, calibration=False, size=96),
    "tubes, T1": Case("tubes", "molli", 6, fat=False, size=96),
    "tubes, T2": Case("tubes", "spin_echo", 6, fat=False, size=96),
}


def tubes(size):
    """Labels: 0 is air, 1 to 9 are tubes, and 10 is their bath."""
    y, x = np.indices((size, size)) / size - 0.5
    labels = 10 * (np.hypot(y, x) < 0.42)
    for number, (row, column) in enumerate(np.ndindex(3, 3)):
        labels[np.hypot(y - 0.22 * (row - 1), x - 0.22 * (column - 1)) < 0.075] = number + 1
    return labels


def _tissue(data, anatomy, rng):
    """Density, T1, T2 and the share of fat, each (y, x)."""
    if anatomy == "tubes":
        labels = tubes(256)
        t1, t2 = (np.r_[1, rng.permutation(TUBES_MS[name]), bath][labels] for name, bath in (("T1", 400), ("T2", 90)))
        return np.r_[0, np.ones(9), 0.6][labels], t1, t2, 0 * labels
    if is_heart := anatomy.startswith("heart"):
        image = np.load(Path(data, f"cine/train/SCD0000301_sax0{anatomy[5:]}.npz"))["frames"][0].astype(float)
    else:
        image = np.load(Path(data, "prior/brain_t1_t2_flair_baghdad.npz"))["images"][int(anatomy[5:])].astype(float)
    image = (image / np.percentile(image, 99) - 0.02).clip(0, 1.1)
    smooth, (y, x) = ndimage.gaussian_filter(image, 0.8), np.indices(image.shape) / len(image) - 0.5
    outer = np.hypot(y + 0.03, x + 0.04) > 0.155 if is_heart else np.hypot(y / 1.25, x) > 0.27
    fat = np.clip((smooth - (0.3 if is_heart else 0.5)) / 0.12, 0, 1) * ndimage.gaussian_filter(1.0 * outer, 1)
    grain = [
        np.exp(0.03 * smooth_field(image.shape, 64, rng) + 0.04 * smooth_field(image.shape, 12, rng)) for _ in "12"
    ]
    t1 = np.interp(smooth, (0.05, 0.18, 0.35, 0.9), (800, 1100, 1650, 1800) if is_heart else (2400, 1500, 800, 600))
    t2 = np.interp(smooth, (0.05, 0.18, 0.4, 0.9), (35, 48, 170, 220) if is_heart else (40, 60, 85, 240))
    return image / (image + 0.2) ** 0.7, t1 * grain[0], t2 * grain[1], fat


def _signal(case, t1, t2):
    times = case.times_ms[:, None, None]
    if case.role == "T2":
        return 0.93 * np.exp(-times / t2) + 0.07 * np.exp(-times / (2 * t2))
    return 1 - (2.15 * np.exp(-1.15 * times / t1) if case.sequence == "molli" else 1.9 * np.exp(-times / t1))


def contrasts(case, data, rng):
    """Complex images (contrasts, y, x), with bright tissue near 1."""
    density, t1, t2, fat = _tissue(data, case.anatomy, rng)
    fine, shape = density.shape, (case.size, case.size)
    water, lipid = density * (1 - fat) * _signal(case, t1, t2), density * fat * _signal(case, 300, 90)
    if case.fat:
        offset_hz, sequence = 30 * smooth_field(fine, 6, rng), SteadyState(tr_ms=3, flip_deg=35)
        water, lipid = sequence.mixed(water, 0 * fat, offset_hz), sequence.mixed(lipid, 1 + 0 * fat, offset_hz)
    images = water + lipid + 0j
    if case.motion:
        moves = [[case.motion * fine[0] / case.size * smooth_field(fine, 3, rng) for _ in "yx"] for _ in images]
        images = [ndimage.map_coordinates(i, np.indices(fine) + m, order=1) for i, m in zip(images, moves, strict=True)]
    images = to_images(crop(to_kspace(np.array(images)), shape))
    images /= np.percentile(np.abs(images).max(0), 90)
    images *= 1 + case.texture * rng.normal(size=images.shape) / (np.abs(images) + 0.05)
    own = np.array([0.08 * smooth_field(shape, 4, rng) + 0.05 * rng.normal() for _ in images])
    return images * np.exp(1j * (0.7 * smooth_field(shape, 5, rng) + 0.25 * smooth_field(shape, 14, rng) + own))


def scanned(case, data, seed=0):
    """Noisy k-space (contrasts, coils, ky, kx), which lines (contrasts, ky) to keep, and the true magnitudes."""
    rng = np.random.default_rng(seed)
    images = contrasts(case, data, rng)
    maps = enlarge(random_maps(case.n_coils, rng), images.shape[1:], 2) if case.n_coils > 1 else np.ones((1, 1, 1))
    coil_images, n_lines = images[:, None] * maps, 2 * round(case.size * (1 - case.wrap) / 2)
    if case.wrap:
        margin = (3 * n_lines - case.size) // 2
        wide = np.pad(coil_images, [(0, 0), (0, 0), (margin, margin), (0, 0)])
        coil_images = wide.reshape(*wide.shape[:2], 3, n_lines, -1).sum(2)
    truth = root_sum_of_squares(coil_images.swapaxes(0, 1))
    sampled = variable_density(len(images), (1, n_lines), case.acceleration, rng)[:, 0]
    sampled[truth.mean((1, 2)).argmax()] |= case.calibration & (np.abs(np.arange(n_lines) - n_lines / 2 + 0.5) < 12)
    noise = np.percentile(truth.max(0), 90) / case.snr * complex_noise(coil_images.shape, rng)
    return (to_kspace(coil_images) + noise).astype(np.complex64), sampled, truth
