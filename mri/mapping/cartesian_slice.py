"""Getting one slice's measured lines ready to reconstruct: fewer coils, the noise level and first coil maps."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, positions, to_centred
from ..compression import svd_basis
from ..noise import channel_products
from .sensitivities import first_maps

N_STRIPS = 16  # of columns; few combinations of channels see any one of them
QUIET_SHARE = 0.1  # of all combinations in all strips
DEAD = 1e-9  # of the strongest combination's power: a channel that is silent, or a copy of another


@dataclass
class CartesianSlice:
    kspace: Array  # (contrasts, coils, ky, kx), zero where `counts` is
    counts: Array  # (contrasts, ky, kx)
    maps: Array
    noise: float  # the deviation of one measurement's real part


def _noise_level(kspace: Array, counts: Array) -> float:
    """From the outer samples, in the columns and the combinations of channels that hold the least signal.

    Half of the lines choose those, and the other half measure them, so that choosing does not lower the estimate.
    """
    rows, columns = (np.pi * positions(size) / size for size in counts.shape[1:])
    # These weights blur only a few columns. They fall again at the readout's ends, whose ringing reaches into the air.
    outer = (np.sin(rows[:, None]) ** 2 + np.sin(columns) ** 2) ** 2 * np.minimum(1, 2 * np.cos(columns)) ** 2
    lines = counts.any(2)
    samples, weights = kspace.swapaxes(0, 1)[:, lines] * np.sqrt(counts[lines]), (outer * (counts > 0))[lines]
    profiles = to_centred(samples * weights, inverse=True)
    powers = np.square(np.abs(to_centred(samples, inverse=True)), dtype=float).sum((0, 1))
    profiles = profiles[..., powers > DEAD * powers.max()]
    if min(profiles.shape[1:]) < 2:
        return 0
    strips = np.array_split(profiles, min(N_STRIPS, profiles.shape[2]), 2)
    shares = np.square(weights).mean(1) + 1e-30
    choosing, measuring = (
        np.array([channel_products(s[:, half::2]) / (s.shape[2] * shares[half::2].sum()) for s in strips])
        for half in range(2)
    )
    strengths, combinations = np.linalg.eigh(choosing)
    measured = np.einsum("sck,scd,sdk->sk", combinations.conj(), measuring, combinations).real
    alive = strengths > DEAD * strengths.max()
    weakest = strengths[alive].argsort()[: 1 + int(QUIET_SHARE * alive.sum())]
    return float(np.sqrt(measured[alive][weakest].mean() / 2)) if alive.any() else 0


def prepare_slice(
    kspace: Array, counts: Array, n_coils: int, calibration: tuple[Array, Array] | None = None
) -> CartesianSlice:
    """`calibration` is a separate scan of the centre, as its own `kspace` and `counts` of one contrast."""
    noise = _noise_level(kspace, counts)
    references = calibration or (kspace, counts)
    if kspace.shape[1] > n_coils:
        basis = svd_basis(channel_products(kspace.swapaxes(0, 1)[:, counts > 0]), n_coils)

        def compressed(channels: Array) -> Array:
            return (basis @ channels.reshape(*channels.shape[:2], -1)).reshape(len(channels), -1, *counts.shape[1:])

        kspace = compressed(kspace)
        references = (compressed(calibration[0]), calibration[1]) if calibration else (kspace, counts)
    peak = np.float32(np.abs(references[0]).max() or 1)  # raw data come at any scale
    return CartesianSlice(kspace, counts, first_maps(references[0] / peak, references[1], noise / float(peak)), noise)
