"""The part of a reconstruction's errors that all pixels of one kind of tissue share."""

import numpy as np
from scipy.cluster.vq import kmeans

from ..arrays import Array

N_KINDS = 32
N_SAMPLED = 5000  # pixels that the kinds are found in
AIR = 0.05  # of the brightest pixel; fainter ones get few kinds
SHARPNESS = 3  # a pixel belongs to each kind by this power of their inverse squared distance
DOUBT = 20  # pixels' worth of no error in each kind, so that a rare one does not take its noise for a bias


def shared_errors(magnitudes: Array, errors: Array) -> Array:
    """For each pixel, the mean of `errors` over those whose `magnitudes` are alike. All are (contrasts, y, x)."""
    pixels = magnitudes.reshape(len(magnitudes), -1).T.astype(float) / (magnitudes.max() or 1)
    ordered = pixels[pixels.max(1).argsort()]
    tissue = ordered[ordered.max(1) >= AIR * ordered.max()]
    first = np.concatenate([ordered[:1], tissue[np.linspace(0, len(tissue) - 1, N_KINDS - 1).astype(int)]])
    kinds = kmeans(ordered[:: 1 + len(ordered) // N_SAMPLED], first, thresh=1e-4)[0]
    distances = np.square(pixels).sum(1)[:, None] - 2 * pixels @ kinds.T + np.square(kinds).sum(1)
    weights = distances.clip(1e-9) ** -SHARPNESS
    weights /= weights.sum(1, keepdims=True)
    means = errors.reshape(len(errors), -1) @ weights / (weights.sum(0) + DOUBT)
    return (means @ weights.T).reshape(errors.shape).astype(np.float32)
