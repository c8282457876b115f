"""What a real-time sequence does to the signal: fat's phase, off-resonance bands, and the approach to steady state."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ..mri.arrays import Array

FAT_HZ_PER_T = -3.45 * 42.58  # its main peak lies 3.45 ppm below water's


class Tissue(NamedTuple):
    t1_ms: float
    t2_ms: float


WATER, FAT = Tissue(1300, 120), Tissue(300, 90)  # the first lies between blood and muscle


@dataclass(frozen=True)
class SteadyState:
    """Balanced SSFP with alternating pulses and its echo at TR / 2, or a spoiled gradient echo at `te_ms`."""

    kind: Literal["bssfp", "gre"] = "bssfp"
    field_t: float = 1.5
    tr_ms: float = 3.35
    flip_deg: float = 50
    te_ms: float = 1.5

    @classmethod
    def random(cls, rng: np.random.Generator) -> "SteadyState":
        field_t, tr_ms = float(rng.choice([0.55, 1.5, 3], p=[0.12, 0.7, 0.18])), rng.uniform(2.5, 4.2)
        if rng.random() < 0.2:
            return cls("gre", field_t, tr_ms, rng.uniform(6, 15), rng.uniform(1, 2.4))
        return cls("bssfp", field_t, tr_ms, rng.uniform(30, 70))

    def response(self, offset_hz: Array, tissue: Tissue) -> Array:
        """The signal at `offset_hz` off resonance, over that on resonance (Freeman and Hill, 1971)."""
        if self.kind == "gre":
            return np.exp(2j * np.pi * offset_hz * self.te_ms / 1000)
        e1, e2 = np.exp(-self.tr_ms / np.array(tissue))
        cos_flip = np.cos(np.deg2rad(self.flip_deg))

        def echo(turn: Array | float) -> Array:
            cos = -np.cos(turn)  # alternating pulses add half a turn
            denominator = (1 - e1 * cos_flip) * (1 - e2 * cos) - e2 * (e1 - cos_flip) * (e2 - cos)
            return (1 + e2 * np.exp(-1j * turn)) * np.exp(0.5j * turn) / denominator

        return echo(2 * np.pi * offset_hz * self.tr_ms / 1000) / echo(0.0)

    def mixed(self, images: Array, fat_share: Array, offset_hz: Array) -> Array:
        """`images` (..., y, x) as they are where `fat_share` of the signal is fat, and water is `offset_hz` off."""
        water, fat = (
            self.response(offset_hz + shift, tissue).astype(np.complex64)
            for shift, tissue in ((0, WATER), (FAT_HZ_PER_T * self.field_t, FAT))
        )
        return images * (water + fat_share * (fat - water))

    @property
    def settling_ms(self) -> float:
        """The time constant of the approach to steady state (Scheffler, 2003; Look and Locker, 1970)."""
        flip = np.deg2rad(self.flip_deg)
        if self.kind == "gre":
            return float(1 / (1 / WATER.t1_ms - np.log(np.cos(flip)) / self.tr_ms))
        return float(1 / (np.cos(flip / 2) ** 2 / WATER.t1_ms + np.sin(flip / 2) ** 2 / WATER.t2_ms))
