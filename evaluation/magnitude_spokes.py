"""The error of magnitude images on spokes, in a way that is the same for every method.

A finished image has lost its phase, and has the shading of its own virtual coils. So all methods borrow the coil maps
and the phase from one still image, and each gets the smooth shading that suits it best, as it does against a truth.
Only the heart is the method's. The rest is the still image for all, and adds the same to each one's error.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..mri.arrays import Array, Shape
from ..mri.radial.adaptive_maps import AdaptiveMaps
from ..mri.radial.calibration import Calibration
from ..mri.radial.coil_maps import CoilMaps
from ..mri.radial.gridding import Gridder
from ..mri.radial.projection import Projection
from ..mri.radial.sense import MAP_EXTENT
from ..mri.radial.trajectory import density_weights
from ..mri.radial.withheld import error_powers, error_weights
from .movies import heart, shading_terms


class StillImage:
    """Of spokes (coils, spokes, samples) that were not withheld."""

    def __init__(self, kspace: Array, trajectory: Array, shape: Shape) -> None:
        calibration, inside = Calibration(shape), np.zeros(shape, bool)
        calibration.add(kspace, trajectory)
        heart(inside)[:] = True
        # Adaptive maps run smoothly across opposed fat, and leave its sign to the image's phase.
        maps = CoilMaps(AdaptiveMaps()(calibration.central(MAP_EXTENT), settling=True), shape, MAP_EXTENT)
        self.heart_maps, self.outer_maps = maps.within(inside), maps.within(~inside)
        coil_images = Gridder(shape)(kspace * density_weights(trajectory), trajectory)
        self.pixels = (maps.dense().conj() * coil_images).sum(0)
        self.phasors = np.exp(1j * np.angle(heart(self.pixels)))


class WithheldSpokes(NamedTuple):
    """Of one frame."""

    kspace: Array
    trajectory: Array
    still: StillImage


def plane_powers(hearts: Array, frames: Sequence[WithheldSpokes]) -> Array:
    """The `error_powers` (methods, 2) of one plane's magnitudes (methods, frames, y, x) of the heart."""
    terms, models = shading_terms(hearts.shape[2:]), [_Model(frame) for frame in frames]
    powers = np.zeros((len(hearts), 2))
    for total, movie in zip(powers, hearts, strict=True):
        pairs = list(zip(models, movie / (movie.max() or 1), strict=True))
        products = np.sum([model.products(image * terms) for model, image in pairs], 0)
        gain = np.tensordot(np.linalg.lstsq(products[:, :-1], products[:, -1], rcond=1e-10)[0], terms, 1)
        total += np.sum([model.powers(image * gain) for model, image in pairs], 0)
    return powers


class _Model:
    def __init__(self, frame: WithheldSpokes) -> None:
        self._frame, self._projection = frame, Projection(frame.trajectory, frame.still.heart_maps)
        self._outer = Projection(frame.trajectory, frame.still.outer_maps).forward(frame.still.pixels)

    def _spokes_of(self, magnitude: Array) -> Array:
        image = np.zeros_like(self._frame.still.pixels)
        heart(image)[:] = magnitude * self._frame.still.phasors
        return self._projection.forward(image)

    def products(self, images: Array) -> Array:
        """The normal equations (images, images + 1) for the real mix of `images` that fits the spokes best."""
        spokes = np.array([*map(self._spokes_of, images), self._frame.kspace - self._outer], complex)
        rows = (spokes * np.sqrt(error_weights(self._frame.trajectory))).reshape(len(spokes), -1).view(float)
        return rows[:-1] @ rows.T

    def powers(self, magnitude: Array) -> Array:
        return error_powers(self._outer + self._spokes_of(magnitude), self._frame.kspace, self._frame.trajectory)
