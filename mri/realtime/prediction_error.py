"""Checking each image against its own data. A frame's spokes are new to the state that awaits them, so how well that
state predicts them is an honest measure, and needs no truth."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..radial.trajectory import distances

BAND = 4, 24  # cycles per field of view; below it any spokes agree, and above it noise and fine motion rule
MOTION_SHARE = 0.3  # of the band's signal power; an ectopic beat changes a tenth, and wrong angles miss it all
NOISE_MARGIN = 2  # the state holds noise of its own
FILLING_SPOKES = 30  # the share of the band that a new plane's state lacks falls by a factor e in so many
ALARM_SPOKES = 80  # in a row; after a change that went unnoticed, the state recovers in half as many
MIN_ALARM_FRAMES = 3
CLEAR_FIT = 0.7  # errors from here to 1 speak neither way
MAX_UNSEEN = 0.3  # nor does a low error in a plane's first frames, which nothing could have predicted
END_SHARE = 1 / 16  # of a spoke, which is taken for noise


def _mean_power(samples: Array, weights: Array | float = 1) -> float:
    return float(np.mean(np.square(np.abs(samples)) * weights, dtype=float))


def band_powers(errors: Array, data: Array, cycles: Array, whole: Array) -> tuple[float, float, float]:
    """The mean powers, in the band, of the `errors` of predicting `data` (coils, spokes, samples), of those, and of
    their noise, which is read from the quieter end of the `whole` spokes. `cycles` is the trajectory of `data`, in
    cycles per field of view. The signal falls with the radius, so the weights rise with it."""
    radii = distances(cycles[0])
    weights, n_ends = radii * ((radii >= BAND[0]) & (radii <= BAND[1])), max(1, round(END_SHARE * whole.shape[2]))
    noise_power = min(_mean_power(whole[..., :n_ends]), _mean_power(whole[..., -n_ends:])) * float(weights.mean())
    return _mean_power(errors, weights), _mean_power(data, weights), noise_power


class DataFit(NamedTuple):
    error: float  # the power of the prediction's error over what noise, motion and a new plane explain
    misfit: bool  # it has stayed above 1, so the network's image is a guess


class MisfitWatch:
    """Follows a series through its planes, since wrong angles look like one change of plane after another.

    It takes as long to trust the network again as it took to doubt it.
    """

    def __init__(self, motion_share: float = MOTION_SHARE) -> None:
        self._motion_share = motion_share
        self._n_plane_spokes = self._n_contrary_spokes = self._n_contrary_frames = 0
        self._misfit = False

    def new_plane(self) -> None:
        self._n_plane_spokes = 0

    def __call__(self, error_power: float, data_power: float, noise_power: float, n_spokes: int) -> DataFit:
        """Given a frame's `band_powers`."""
        unseen_share = math.exp(-self._n_plane_spokes / FILLING_SPOKES)
        explained = NOISE_MARGIN * noise_power + (self._motion_share + unseen_share) * data_power
        error = error_power / explained if explained else 0.0
        if error > 1 or (error < CLEAR_FIT and unseen_share < MAX_UNSEEN):
            contrary = (error > 1) != self._misfit
            self._n_contrary_spokes = (self._n_contrary_spokes + n_spokes) * contrary
            self._n_contrary_frames = (self._n_contrary_frames + 1) * contrary
        if self._n_contrary_spokes >= ALARM_SPOKES and self._n_contrary_frames >= MIN_ALARM_FRAMES:
            self._misfit, self._n_contrary_spokes, self._n_contrary_frames = not self._misfit, 0, 0
        self._n_plane_spokes += n_spokes
        return DataFit(error, self._misfit)
