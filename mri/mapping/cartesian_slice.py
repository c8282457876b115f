"""Getting one slice's measured lines ready to reconstruct: fewer coils, the noise level and first coil maps."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, positions
from ..compression import svd_basis
from ..noise import channel_products
from .sensitivities import first_maps

OUTER_PERCENTILE = 75  # of the samples' radii; beyond it there is little signal
DEAD = 1e-9  # of the strongest combination's power: a channel that is silent, or a copy of another


@dataclass
class CartesianSlice:
    kspace: Array  # (contrasts, coils, ky, kx), zero where `counts` is
    counts: Array  # (contrasts, ky, kx)
    maps: Array
    noise: float  # the deviation of one measurement's real part


def _noise_level(kspace: Array, counts: Array) -> float:
    """From the outer quarter of the samples, in the combinations of channels that hold the least signal."""
    rows, columns = (positions(size) / size for size in counts.shape[1:])
    radius = np.broadcast_to(np.hypot(rows[:, None], columns), counts.shape)
    outer = (counts > 0) & (radius >= np.percentile(radius[counts > 0], OUTER_PERCENTILE))
    powers = (
        np.linalg.eigvalsh(channel_products(kspace.swapaxes(0, 1)[:, outer] * np.sqrt(counts[outer]))) / outer.sum()
    )
    alive = powers[powers > DEAD * powers.max()]
    return float(np.sqrt(alive[len(alive) // 4] / 2)) if len(alive) else 0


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
    return CartesianSlice(kspace, counts, first_maps(references[0] / peak, references[1]), noise)
