"""How uncertain a slice's images are, as a coarse map that travels from `Pgds` to `Mapping` in the first one's meta.

It holds the white noise that would move the maps as much as the reconstruction's errors do. Its text is the count of
rows, a space, and the base64 of little-endian float16 values, in the units of the stored pixels.
"""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import ndimage

from ...mrd.image_attributes import gain_of
from ...mri.arrays import Array, Shape
from ...mri.mapping.fitting import BLOCK, felt_errors
from ...mri.mapping.relaxation import SignalModel

NOISE_MAP = "KOSTAL_NoiseMap"
WIDTH = 2  # pixels, over which one draw of the errors is averaged
MAX_NODES = 128  # a side
AIR = 0.05  # of the brightest pixels; fainter ones are not worth the work


def noise_meta(model: SignalModel, magnitudes: Array, errors: Array) -> dict[str, str]:
    """For `magnitudes` (contrasts, y, x) as they are stored, and one draw of their `errors`."""
    brightest = magnitudes.max(0)
    tissue, variance = brightest > AIR * np.percentile(brightest, 98), np.square(errors).mean(0)
    for y, x in np.array_split(np.argwhere(tissue).T, 1 + tissue.sum() // BLOCK, 1):
        variance[y, x] = felt_errors(model, magnitudes[:, y, x].T, errors[:, y, x].T) ** 2
    weights = tissue + 1e-3
    local = ndimage.gaussian_filter(variance * weights, WIDTH) / ndimage.gaussian_filter(weights, WIDTH)
    nodes = _resized(np.sqrt(local), np.minimum(np.add(local.shape, 1) // 2, MAX_NODES))
    values = nodes.clip(0, np.finfo(np.float16).max).astype("<f2")
    return {NOISE_MAP: f"{len(values)} {base64.b64encode(values.tobytes()).decode()}"}


def noise_in(meta: Mapping[str, Any], shape: Shape) -> Array | None:
    """(y, x), without the gain for display; None for images that `Pgds` did not make."""
    if NOISE_MAP not in meta:
        return None
    try:
        n_rows, text = str(meta[NOISE_MAP]).split()
        nodes = np.frombuffer(base64.b64decode(text, validate=True), "<f2").reshape(int(n_rows), -1).astype(float)
    except ValueError:
        nodes = np.array([np.nan])
    if not np.isfinite(nodes).all():
        raise ValueError(f"an image's {NOISE_MAP} attribute is damaged; reconstruct the scan again")
    return _resized(nodes, shape) / gain_of(meta)


def _resized(values: Array, shape: Shape | Array) -> Array:
    return ndimage.zoom(values, np.divide(shape, values.shape), order=1, mode="nearest", grid_mode=True)
