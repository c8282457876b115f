"""A simulated mapping scan of a chest with known T1, T2 and T1rho, as a scanner would send it."""

from collections.abc import Iterator
from dataclasses import replace

import ismrmrd
import numpy as np

from ..gadgets.arrays import noise_readouts
from ..gadgets.cartesian.sequence import SEQUENCES, read_sequence
from ..gadgets.mapping_arrays import cartesian_readout
from ..mrd.header import header_xml
from ..mri.arrays import Array, positions, root_sum_of_squares, to_centred, to_kspace
from ..mri.mapping.sequence_text import described_model
from ..mri.mapping.sequences import Timing, named_model
from ..mri.radial.coil_maps import enlarge
from .cine import smooth_field
from .receivers import channel_mixing, complex_noise, random_maps
from .steady_state import SteadyState

BEAT_MS, TR_MS, FLIP_DEG, SHOT = 1000.0, 3.28, 35.0, 32
BSSFP = SteadyState()
MAX_SAMPLES = 1 << 27
OFFSET_HZ_PER_T = 15  # the spread of a shimmed field over the chest
SHOT_PHASE = 0.08  # radians, by which breathing and eddy currents turn each contrast
MAX_FAT_T1_MS = 450  # no other tissue here is as short
# The sequence, its times, and the heartbeat of each contrast with the length of a cycle.
_PROTOCOLS: dict[str, tuple[tuple[float, ...], tuple[int, ...]]] = {
    "spin_echo": (tuple(12.0 * echo for echo in range(1, 11)), tuple(range(11))),
    "inversion_recovery": ((100, 250, 450, 700, 1000, 1500, 2200, 3500), tuple(range(0, 45, 5))),
    "molli": ((120, 1120, 2120, 3120, 4120, 200, 1200, 2200), (0, 1, 2, 3, 4, 8, 9, 10, 14)),
    "t1_t1rho": ((), (0, 4, 5, 6, 7, 8, 12, 13, 14, 15, 16, 20)),
}
# Centre and half-axes (x, y) in fields of view; proton density, T1, T2 and T1rho in ms. Later ones lie on top.
_TISSUES = (
    ((0, 0, 0.44, 0.35), (0.9, 350, 85, 110)),  # fat
    ((0, 0, 0.41, 0.32), (0.6, 1050, 38, 42)),  # muscle
    ((-0.22, -0.03, 0.15, 0.2), (0.03, 1200, 40, 45)),  # lungs
    ((0.24, 0, 0.13, 0.2), (0.03, 1200, 40, 45)),
    ((-0.15, 0.16, 0.16, 0.09), (0.7, 650, 48, 52)),  # liver
    ((0, 0.26, 0.04, 0.035), (0.7, 550, 70, 80)),  # spine
    ((0.08, 0.17, 0.03, 0.03), (0.95, 1650, 200, 220)),  # aorta
    ((-0.005, -0.045, 0.185, 0.14), (0.9, 350, 85, 110)),  # epicardial fat
    ((-0.06, -0.06, 0.1, 0.12), (0.75, 1200, 45, 55)),  # right ventricle
    ((-0.06, -0.06, 0.085, 0.105), (0.95, 1600, 170, 200)),
    ((0.05, -0.03, 0.115, 0.115), (0.75, 1200, 45, 55)),  # left ventricle
    ((0.05, -0.03, 0.075, 0.075), (0.95, 1650, 200, 220)),
    ((0.145, -0.03, 0.017, 0.024), (0.75, 1450, 70, 85)),  # a lesion in its wall, of the same density
)


def chest(size: int, n_partitions: int, rng: np.random.Generator) -> tuple[Array, dict[str, Array]]:
    """Proton density and tissue properties, each (z, y, x)."""
    y, x = (
        axis / size + 0.008 * smooth_field((size, size), 6, rng) for axis in np.ix_(positions(size), positions(size))
    )
    depth = (positions(n_partitions) / n_partitions)[:, None, None]
    values = np.zeros((n_partitions, size, size, 4)) + np.array([0, 1000, 50, 50])
    for number, ((at_x, at_y, half_x, half_y), properties) in enumerate(_TISSUES):
        values[((x - at_x) / half_x) ** 2 + ((y - at_y) / half_y) ** 2 + (depth * (1 + number / 8)) ** 2 < 1] = (
            properties
        )
    values *= 1 + 0.03 * np.stack([smooth_field((size, size), cells, rng) for cells in (32, 12, 12, 12)], -1)
    return values[..., 0], dict(zip(("T1", "T2", "T1RHO"), np.moveaxis(values[..., 1:], -1, 0), strict=True))


def variable_density(n_contrasts: int, shape: tuple[int, int], acceleration: float, rng: np.random.Generator) -> Array:
    """Which lines (contrasts, kz, ky) to measure: the centre always, and others that earlier contrasts lack."""
    radius = np.hypot(positions(shape[0])[:, None] / shape[0], positions(shape[1]) / shape[1]).ravel()
    sampled, n_lines = np.zeros((n_contrasts, radius.size), bool), max(4, round(radius.size / acceleration))
    for lines in sampled:
        chance = 1 / (1 + (radius / 0.1) ** 2) / (1 + sampled.sum(0))
        urgency = np.where(radius <= np.sort(radius)[2], np.inf, np.log(chance) + rng.gumbel(size=radius.size))
        lines[np.argsort(-urgency)[:n_lines]] = True
    return sampled.reshape(n_contrasts, *shape)


def _as_read(images: Array, fat: Array, readout: SteadyState, rng: np.random.Generator) -> Array:
    """`images` (contrasts, z, y, x) with the phase and the bands that the `readout` gives them."""
    readout, shape = replace(readout, tr_ms=TR_MS, flip_deg=FLIP_DEG), images.shape[2:]
    offset_hz = OFFSET_HZ_PER_T * readout.field_t * smooth_field(shape, 6, rng)
    turns = np.array([SHOT_PHASE * smooth_field(shape, 4, rng) for _ in images])
    return readout.mixed(images, fat, offset_hz) * np.exp(1j * turns)[:, None]


class MappingScan:
    """`images` (contrasts, z, y, x) and `maps` are the truth, and `tissue` marks where it is worth scoring.

    Without a `readout`, whose TR and flip angle are not used, fat is in phase and the field is even.
    """

    def __init__(
        self,
        sequence: str,
        size: int = 128,
        n_channels: int = 10,
        acceleration: float = 4,
        snr: float = 60,
        seed: int = 0,
        n_partitions: int = 1,
        readout: SteadyState | None = BSSFP,
    ) -> None:
        sequence = "spin_echo" if sequence == "t2" else sequence
        if sequence not in _PROTOCOLS:
            raise ValueError(f"mapping scans can be simulated for the sequences t2, {', '.join(_PROTOCOLS)}")
        self._rng = rng = np.random.default_rng(seed)
        self.times_ms, self._beats = _PROTOCOLS[sequence]
        n_contrasts, self._spin_echo = len(self._beats) - 1, sequence == "spin_echo"
        if n_contrasts * n_channels * n_partitions * size**2 > MAX_SAMPLES:
            raise ValueError(f"a simulated mapping scan has at most {MAX_SAMPLES} samples; make it smaller")
        self.sampled = variable_density(n_contrasts, (n_partitions, size), acceleration, rng)
        self._n_shots = -(-self.sampled[0].sum() // SHOT)
        density, tissue = chest(size, n_partitions, rng)
        if self.times_ms:
            model = named_model(sequence, False, Timing(n_contrasts, self.times_ms))
            scale = np.exp(-self.times_ms[0] / tissue["T2"]) if self._spin_echo else 1
            signals = model.signals({**tissue, "B": np.array(1.95), "B - 1": np.array(1.1)})
        else:
            pulses = int(-(-self.sampled[0].sum() // self._n_shots))
            period_ms = self._beats[-1] * BEAT_MS if self._n_shots > 1 else None
            timing = Timing(11, None, None, period_ms, BEAT_MS, "bssfp", FLIP_DEG, TR_MS, pulses, 0)
            model, scale = described_model(read_sequence(SEQUENCES.find(sequence)), timing), 1
            signals = model.signals({**tissue, "T2": tissue["T2"].clip(40, 50)})  # the dictionary's range
        self._signed = np.moveaxis(signals, -1, 0) * density * scale
        if readout:
            self._signed = _as_read(self._signed, tissue["T1"] < MAX_FAT_T1_MS, readout, rng)
        self._maps = enlarge(random_maps(n_channels, rng), (size, size), 2) * np.exp(
            0.7j * smooth_field((size, size), 5, rng)
        )
        self.images = (np.abs(self._signed) * root_sum_of_squares(self._maps)).astype(np.float32)
        self.maps, self.tissue = {name: tissue[name].astype(np.float32) for name in model.mapped}, density > 0.3
        self._gain = snr / np.percentile(self.images.max(0), 90)
        listed = {
            "TE" if self._spin_echo else "TI": self.times_ms,
            "flipAngle_deg": [FLIP_DEG],
            "echo_spacing": [TR_MS],
        }
        depth_mm = 8 if n_partitions == 1 else 300 / size * n_partitions
        self.xml = header_xml((size, size, n_partitions), (300, 300, depth_mm), n_channels, "cartesian", listed)

    def readouts(self) -> Iterator[ismrmrd.Acquisition]:
        """In shots, each from the centre outward. There are no calibration lines."""
        rng, mixing = self._rng, channel_mixing(len(self._maps), self._rng)
        yield from noise_readouts(mixing @ complex_noise((len(mixing), 8192), rng))
        contrasts = []
        for image, sampled in zip(self._signed, self.sampled, strict=True):
            places = np.argwhere(sampled)
            places = places[np.linalg.norm(places - np.array(sampled.shape) // 2, axis=1).argsort(kind="stable")]
            planes = to_kspace((self._maps[:, None] * image * self._gain).astype(np.complex64))
            lines = to_centred(planes.swapaxes(1, 3)).swapaxes(1, 3)[:, places[:, 0], places[:, 1]]
            contrasts.append(list(zip(places, (lines + complex_noise(lines.shape, rng)).swapaxes(0, 1), strict=True)))
        for shot in range(self._n_shots):
            for contrast, own in enumerate(contrasts):
                start_ms = (shot * self._beats[-1] + self._beats[contrast]) * BEAT_MS
                for pulse, ((kz, ky), samples) in enumerate(own[shot :: self._n_shots]):
                    yield cartesian_readout(mixing @ samples, contrast, kz, ky, start_ms + pulse * TR_MS)
