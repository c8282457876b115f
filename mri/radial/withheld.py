"""Judging an image without a truth: by how well it predicts spokes that its method was not given."""

import numpy as np

from ..arrays import Array
from .trajectory import distances, sample_steps

SHARE = 0.2  # of a frame's spokes; with many more, a method would not be doing its usual work


def withheld_spokes(n_spokes: int, rng: np.random.Generator, share: float = SHARE) -> Array:
    """A mask (spokes,) of a frame's spokes: at least one, but never the last, which gives the image its time."""
    mask = np.zeros(n_spokes, bool)
    mask[rng.permutation(n_spokes - 1)[: max(1, round(share * n_spokes))]] = True
    return mask


def error_weights(trajectory: Array) -> Array:
    """(spokes, samples): the radius, as k-space has that much more room there.

    Over spokes at random angles, the weighted squared error is then in proportion to the image's (Parseval).
    """
    # As in `density_weights`, the sample at k = 0 stands for a sixth of a step.
    return np.maximum(distances(trajectory), distances(sample_steps(trajectory))[:, None] / 6)


def error_powers(predicted: Array, measured: Array, trajectory: Array) -> Array:
    """The weighted powers of the error and of the `measured` samples (coils, spokes, samples), to sum over frames.

    Their ratio is the score. It includes the noise, so even the true image has an error.
    """
    weights = error_weights(trajectory).astype(float)
    return np.array(
        [(np.square(np.abs(each), dtype=float) * weights).sum() for each in (predicted - measured, measured)]
    )
