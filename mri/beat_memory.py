"""Earlier heartbeats, as a hint of what the next frame will show."""

import numpy as np
from scipy import ndimage

from .arrays import Array, Shape
from .coil_maps import enlarge
from .warping import resample

FRAMES = 64  # 2.1 s at 10 spokes a frame
LEAST_LAG = 9  # frames; nearer ones belong to this beat, and share its errors
SHRINK = 4  # matching and alignment look at the mean of 4 x 4 pixels
SPAN = 3  # frames over which a change is taken
FORGETTING = 0.6
NODE = 4  # shrunken pixels between the nodes of the field of shifts
MOST_SHIFT = 4  # shrunken pixels


class BeatMemory:
    """Finds the frame in which the heart last moved as it does now, and undoes the breathing since then."""

    def __init__(self, shape: Shape) -> None:
        """16 divides the sides of `shape`."""
        self.shape, small = shape, (shape[0] // SHRINK, shape[1] // SHRINK)
        self._images = np.zeros((FRAMES, *shape), np.float32)
        self._small, self._changes = np.zeros((2, FRAMES, *small), np.float32)
        self._energies, self._sums = np.zeros(FRAMES), np.zeros((2, FRAMES))
        self._shifts = np.zeros((2, small[0] // NODE, small[1] // NODE), np.float32)
        self._n_frames = 0

    def __call__(self, image: Array, scale: float = 1) -> Array:
        """Remember the real `image`, which is in units of `scale`.

        Returns (3, y, x): its counterpart in an earlier beat and the two frames after that; at first, itself.
        """
        now, self._n_frames = self._n_frames, self._n_frames + 1
        kept = np.multiply(image, np.float32(scale), out=self._images[now % FRAMES])
        small = self._small[now % FRAMES] = ndimage.gaussian_filter(_pooled(kept, SHRINK), 0.7)
        lag = self._lag(now, small)
        if lag is None:
            return np.stack([image] * 3)
        first, share = int(now - lag), (now - lag) % 1
        self._align(_between(self._small, first, share, 1, 1), small)
        frames = _between(self._images, first, share, 3, 1 / scale)
        return resample(frames, enlarge(SHRINK * self._shifts, self.shape), True)

    def _lag(self, now: int, small: Array) -> float | None:
        """How many frames ago the image changed most alike. Changes, unlike images, hardly depend on breathing."""
        change = self._changes[now % FRAMES] = small - self._small[max(now - SPAN, 0) % FRAMES]
        products = self._changes.reshape(FRAMES, -1) @ change.ravel()
        self._energies[now % FRAMES] = products[now % FRAMES]
        by_lag = (now - np.arange(FRAMES)) % FRAMES
        products, energies = self._sums = FORGETTING * self._sums + [products[by_lag], self._energies[by_lag]]
        n_lags = min(now, FRAMES) - 1
        if n_lags <= LEAST_LAG or not 0 < energies[0] < np.inf:
            return None
        likeness = products / (np.sqrt(energies * energies[0]) + 0.05 * energies[0]) - 0.001 * np.arange(FRAMES)
        best = LEAST_LAG + int(likeness[LEAST_LAG:n_lags].argmax())
        before, at, after = likeness[best - 1 : best + 2]
        return best + float(np.clip(0.5 * (after - before) / max(2 * at - before - after, 1e-9), -0.5, 0.5))

    def _align(self, earlier: Array, small: Array) -> None:
        """One Lucas-Kanade step on a smooth field of shifts, from that of the last frame."""
        slopes, shifts = np.array(np.gradient(small)), enlarge(self._shifts, small.shape)
        error = small - resample(earlier, shifts, True)[0] + (slopes * shifts).sum(0)
        products = np.concatenate([slopes * slopes, slopes[:1] * slopes[1:], slopes * error])
        yy, xx, xy, y, x = ndimage.gaussian_filter(_pooled(products, NODE).astype(float), (0, 1, 1))
        damping = 0.02 * (yy + xx).mean() + 1e-100
        yy, xx = yy + damping, xx + damping
        found = np.stack([xx * y - xy * x, yy * x - xy * y]) / (xx * yy - xy * xy)
        self._shifts = found.clip(-MOST_SHIFT, MOST_SHIFT).astype(np.float32)


def _pooled(images: Array, n: int) -> Array:
    rows = np.add.reduce(images.reshape(*images.shape[:-2], -1, n, images.shape[-1]), -2)
    return np.add.reduce([rows[..., k::n] for k in range(n)]) / n**2


def _between(ring: Array, first: int, share: float, count: int, gain: float) -> Array:
    """`count` frames in a row, each `share` of the way from one of the ring's to the next."""
    weights = (gain * ((1 - share) * np.eye(count, count + 1) + share * np.eye(count, count + 1, 1))).astype(np.float32)
    frames = ring.take(range(first, first + count + 1), 0, mode="wrap")
    return np.tensordot(weights, frames, 1)
