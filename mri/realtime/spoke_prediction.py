"""The check against the data for methods that keep no image from which spokes could be predicted."""

import numpy as np

from ..arrays import Array, Shape, crop
from ..radial.calibration import EXTENT, coarse_spokes
from ..radial.coil_maps import CoilMaps
from ..radial.projection import Projection
from ..radial.trajectory import density_weights
from .prediction_error import band_powers

CELLS = 28  # across the field of view; one coil could not keep up with finer detail in a beating heart
SPOKE_WIDTH = 0.75  # cycles per field of view; more would overshoot
MOTION_SHARE = 0.65  # with no forecast it misses up to 0.5 of a vigorous heart's signal; wrong angles miss 1 or more
KEPT = 0.99  # from frame to frame, so that spokes which fit no image cannot drive it without bound
OUTER_GAIN = 0.4  # of the updates beyond the field of view, where arms may lie


class SpokePredictor:
    """A small image of the first coil, over all that the spokes record, which follows one plane by residual updates."""

    def __init__(self, shape: Shape) -> None:
        wide = (EXTENT * CELLS,) * 2
        self._shape, self._image = shape, np.zeros((2, *wide), np.float32)
        self._maps, self._gain = CoilMaps(np.ones((1, 2, 2), np.complex64), wide), np.full(wide, OUTER_GAIN, np.float32)
        crop(self._gain, (CELLS, CELLS))[:] = 1

    def __call__(self, kspace: Array, trajectory: Array) -> tuple[float, float, float]:
        """The `band_powers` of predicting these spokes (coils, spokes, samples)."""
        samples, points = coarse_spokes(kspace[:1], trajectory, self._shape, CELLS)
        weights = density_weights(points, SPOKE_WIDTH / CELLS)
        residual, errors = Projection(points, self._maps).residual_real_imag(self._image, samples, weights)
        self._image = KEPT * self._image + self._gain * residual
        return band_powers(errors, samples, points * CELLS, kspace[:1])
