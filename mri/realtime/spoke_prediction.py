"""The check against the data for methods that keep no image from which spokes could be predicted."""

import numpy as np

from ..arrays import Array, Shape
from ..radial.calibration import coarse_spokes
from ..radial.coil_maps import CoilMaps
from ..radial.projection import Projection
from ..radial.trajectory import density_weights
from .prediction_error import band_powers

CELLS = 56  # across the field of view: the band, and a little more
GAIN = 0.8  # of each residual update


class SpokePredictor:
    """A small image of the first coil that follows one plane by residual updates."""

    def __init__(self, shape: Shape) -> None:
        self._shape, self._image = shape, np.zeros((2, CELLS, CELLS), np.float32)
        self._maps = CoilMaps(np.ones((1, 2, 2), np.complex64), (CELLS, CELLS))

    def __call__(self, kspace: Array, trajectory: Array) -> tuple[float, float, float]:
        """The `band_powers` of predicting these spokes (coils, spokes, samples)."""
        samples, points = coarse_spokes(kspace[:1], trajectory, self._shape, CELLS)
        weights = GAIN * density_weights(points, 1 / CELLS)
        residual, errors = Projection(points, self._maps).residual_real_imag(self._image, samples, weights)
        self._image += residual
        return band_powers(errors, samples, points * CELLS, kspace[:1])
