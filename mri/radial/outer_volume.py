"""Subtracting the signal of anatomy beyond the field of view, which readout oversampling records.

Left in, it has no place in the image and piles up as a bright rim and streaks. A coarse image of twice
the field of view follows the scan by residual updates, and what its outer part predicts is taken from the spokes.
"""

import numpy as np
from scipy import fft

from ..arrays import Array, Shape, crop, padded, root_sum_of_squares
from .calibration import EXTENT, Calibration, coarse_spokes
from .coil_maps import CoilMaps, enlarge
from .projection import Projection
from .sense import SPOKE_WIDTH
from .trajectory import central_samples, density_weights, distances, sample_steps, scaled

WIDE_PIXELS = 128  # along the wide image's longer side; they resolve the band in which the fit is judged
RESOLUTIONS = 0.5, 0.75  # the fewest and the most of them for each of the image's
MIN_SHARE = 2e-3  # of a spoke's energy, on rays that miss the field of view
LOOK_EVERY = 8  # frames, after the first three
MAP_CELLS = 56  # the coils lie out here, so their maps change quickly
SETTLING_FRAMES = 8  # afterwards the image is updated in every second frame, and the maps in every RENEW_EVERY-th
RENEW_EVERY = 12
FIRST_UPDATES = 8  # for the first frame; they halve with each further one
SUPPORT_LEVEL = 0.25  # of the scale


def outside_share(kspace: Array, trajectory: Array, shape: Shape) -> float:
    """The largest share of any spoke's projection that lies on rays which miss the field of view."""
    samples, points = coarse_spokes(kspace, trajectory, shape)
    samples = samples / (np.abs(samples).max() or 1) * np.cos(np.pi * distances(points)) ** 2
    energy = root_sum_of_squares(fft.ifft(samples)) ** 2
    n_rays = energy.shape[1]
    reach = np.abs(sample_steps(trajectory)) @ np.array(shape[::-1]) / 2 + 2 / n_rays
    missing = np.abs(fft.fftfreq(n_rays)) > reach[:, None]
    # Noise falls on all rays alike.
    energy = np.maximum(energy - 3 * np.percentile(energy, 5), 0)
    return float(((energy * missing).sum(1) / (energy.sum(1) + 1e-30)).max())


class OuterVolume:
    """The running model for one plane, whose image has `shape`. It costs nothing until there is anatomy outside."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        resolution = np.clip(WIDE_PIXELS / max(shape), *RESOLUTIONS)
        self._wide = padded((round(shape[0] * resolution), round(shape[1] * resolution)), 4)
        self._pixel = EXTENT * np.array(shape[::-1], np.float32) / np.array(self._wide[::-1], np.float32)
        self._outside = np.ones(self._wide, bool)
        crop(self._outside, (self._wide[0] // EXTENT, self._wide[1] // EXTENT))[:] = False
        self._calibration = Calibration(shape, MAP_CELLS)
        self._image = np.zeros(self._wide, np.complex64)
        self._age = self._n_frames = 0
        self._pending: tuple[Array, Array] | None = None

    def __call__(self, kspace: Array, trajectory: Array) -> Array:
        """The next spokes (coils, spokes, samples) without the outer signal. `learn` can follow at leisure."""
        self.learn()
        self._age, self._pending = self._age + 1, (kspace, trajectory)
        if self._age <= 3 or 0 < self._n_frames < SETTLING_FRAMES:  # these wait for their own estimate
            self.learn()
        return self.subtract(kspace, trajectory)

    def subtract(self, kspace: Array, trajectory: Array) -> Array:
        """With the model as it is."""
        if not self._n_frames:
            return kspace
        points, cleaned = scaled(trajectory[:, self._keep], self._pixel), kspace.copy()
        cleaned[..., self._keep] -= Projection(points, self._outer).forward(self._image)
        return cleaned

    def learn(self) -> None:
        """Take in the last frame."""
        if self._pending is None:
            return
        (kspace, trajectory), self._pending = self._pending, None
        looking = self._age <= 3 or self._age % LOOK_EVERY == 0
        if not (self._n_frames or (looking and outside_share(kspace, trajectory, self.shape) >= MIN_SHARE)):
            return
        settling = self._n_frames < SETTLING_FRAMES
        renewing = settling or self._n_frames % RENEW_EVERY == 1
        self._calibration.add(kspace, trajectory, later=not renewing)
        if renewing and not self._calibrate():
            return
        if settling or self._n_frames % 2 == 0:
            keep = self._keep = central_samples(scaled(trajectory, self._pixel), 0.5)  # what the wide image resolves
            points = scaled(trajectory[:, keep], self._pixel)
            whole = Projection(points, self._whole)
            weights = density_weights(points, SPOKE_WIDTH * EXTENT / max(self._wide))
            for _ in range(max(1, FIRST_UPDATES >> min(self._n_frames, 30))):
                self._image += self._gain * whole.residual_image(self._image, kspace[..., keep], weights)
        self._n_frames += 1

    def _calibrate(self) -> bool:
        """Renew the maps, and where there is tissue to update; False if there is no signal yet."""
        if not (scale := self._calibration.scale()):
            return False
        brightness = enlarge(root_sum_of_squares(self._calibration.images) / scale, self._wide)
        support, coarse = brightness > SUPPORT_LEVEL, self._calibration.maps(EXTENT)
        self._whole = CoilMaps(coarse, self._wide, support=support)
        self._outer = self._whole.within(support & self._outside)
        self._gain = 0.5 * np.minimum(brightness, 1)
        self._image *= support
        return True
