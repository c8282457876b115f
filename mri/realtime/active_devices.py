"""Devices with a receive channel of their own. Such a channel sees a point, and coil compression would drop it."""

from collections.abc import Collection

import numpy as np
from scipy import fft

from ..arrays import Array, Shape
from ..radial.gridding import Gridder
from ..radial.trajectory import distances
from .device_fitting import Disc, disc_samples, fit_disc

OUTER = 0.1  # cycles per pixel; beyond it anatomy has faded, and a point has not
MIN_FLATNESS = 0.005  # its outer power over its peak; anatomy gives a fifth of that or less
MIN_PEAK = 12  # of the outer samples' projection, over its mean power; noise reaches about 7
MIN_AGREEMENT = 6.0
MIN_EXPLAINED = 0.08  # of the power that is left, by each point
MIN_SHARE = 0.2  # of the first point's signal; less is what a disc misses of that point's shape
MAX_POINTS = 4  # small coils in series on one channel
MAX_CHANNELS = 4  # that are searched in one frame
RETRY_FRAMES = 8  # for a channel that looked right and has never held a point, as with a radio tone


class ActiveChannels:
    """Follows one plane. The `named` channels are searched even if they hold anatomy too."""

    def __init__(self, shape: Shape, named: Collection[int] = ()) -> None:
        self._shape, self._known, self._grid = shape, set(named), Gridder(shape)
        self._n_frames, self._retry_at = 0, dict[int, int]()

    def __call__(self, kspace: Array, trajectory: Array) -> list[Disc]:
        """The points in the spokes (channels, spokes, samples), each with the root sum of squares of its channels."""
        self._n_frames += 1
        discs: list[Disc] = []
        for channel in self._suspects(kspace, trajectory):
            found = self._points(kspace[channel], trajectory)
            if found:
                self._known.add(channel)
            else:
                self._retry_at[channel] = self._n_frames + RETRY_FRAMES
            for disc in found:
                _merge(discs, disc)
        return discs

    def _suspects(self, kspace: Array, trajectory: Array) -> list[int]:
        """The channels whose last spoke has a sharp peak in its projection, and is known or flat."""
        spoke, outer = kspace[:, -1], (distances(trajectory[-1]) > OUTER).astype(np.float32)
        power = np.square(np.abs(spoke))
        level, known = power @ outer / (outer.sum() or 1), np.isin(np.arange(len(spoke)), list(self._known))
        channels = np.flatnonzero(known | (level > MIN_FLATNESS * power.max(1)))
        if not len(channels):
            return []
        peaks = np.square(np.abs(fft.fft(spoke[channels] * outer))).max(1) / (level[channels] * outer.sum() + 1e-30)
        peaked = [int(channels[n]) for n in np.argsort(-peaks) if peaks[n] > MIN_PEAK]
        return [n for n in peaked if known[n] or self._retry_at.get(n, 0) <= self._n_frames][:MAX_CHANNELS]

    def _points(self, samples: Array, trajectory: Array) -> list[Disc]:
        discs, ramp = list[Disc](), np.minimum(distances(trajectory), np.float32(2 * OUTER))
        while len(discs) < MAX_POINTS:
            image = np.abs(self._grid((samples * ramp)[None], trajectory)[0])
            y, x = np.array(np.unravel_index(image.argmax(), self._shape)) - np.array(self._shape) // 2
            disc, agreement, explained = fit_disc(samples, trajectory, Disc(y, x, 1, 0))
            if agreement < MIN_AGREEMENT or explained < MIN_EXPLAINED:
                break
            if discs and abs(disc.signal) < MIN_SHARE * abs(discs[0].signal):
                break
            discs.append(disc)
            samples = samples - disc_samples(disc, trajectory)
        return discs


def _merge(discs: list[Disc], new: Disc) -> None:
    """Prewhitening spreads a channel's point over those whose noise is correlated with its own."""
    for number, disc in enumerate(discs):
        if np.hypot(disc.y - new.y, disc.x - new.x) < max(disc.radius, new.radius, 1):
            stronger = max(disc, new, key=lambda each: abs(each.signal))
            discs[number] = stronger._replace(signal=np.hypot(abs(disc.signal), abs(new.signal)))
            return
    discs.append(new._replace(signal=abs(new.signal)))
