"""Earlier heartbeats, as a hint of what the next frame will show."""

import numpy as np

from ..arrays import Array, Shape, blurred
from ..compute.compiled import kernel
from ..radial.coil_maps import enlarge
from .warping import shifted

FRAMES = 64  # 2.1 s at 10 spokes a frame
MIN_LAG = 9  # frames; nearer ones belong to this beat, and share its errors
SHRINK = 4  # matching and alignment look at the sum of 4 x 4 pixels
SPAN = 3  # frames over which a change is taken
FORGETTING = 0.6
NODE = 4  # shrunken pixels between the nodes of the field of shifts
MAX_SHIFT = 4  # shrunken pixels


class BeatMemory:
    """Finds the frame in which the heart last moved as it does now, and undoes the breathing since then."""

    def __init__(self, shape: Shape) -> None:
        """16 divides the sides of `shape`."""
        self.shape, small = shape, (shape[0] // SHRINK, shape[1] // SHRINK)
        self._images = np.zeros((FRAMES, 2, *shape), np.float32)
        self._small, self._changes = np.zeros((2, FRAMES, *small), np.float32)
        self._energies, self._sums = np.zeros(FRAMES), np.zeros((2, FRAMES))
        self._shifts = np.zeros((2, small[0] // NODE, small[1] // NODE), np.float32)
        self._n_frames = 0

    def __call__(self, image: Array, guide: Array, scale: float = 1) -> Array:
        """Remember the `image` (2, y, x), which is in units of `scale`. Frames are matched by the real `guide` (y, x).

        Returns (6, y, x): the image's counterpart in an earlier beat and the two frames after that; at first, itself.
        """
        now, self._n_frames = self._n_frames, self._n_frames + 1
        np.multiply(image, np.float32(scale), out=self._images[now % FRAMES])
        small = self._small[now % FRAMES] = blurred(_shrunk(guide) * np.float32(scale), 0.7)
        lag = self._lag(now, small)
        if lag is None:
            return np.concatenate([image] * 3)
        first, share = int(now - lag), (now - lag) % 1
        earlier = _between(self._small, first, share, 1, 1.0)[0]
        self._shifts = _aligned(earlier, small, enlarge(self._shifts, small.shape))
        frames = _between(self._images, first, share, 3, 1 / float(scale)).reshape(6, *self.shape)
        return shifted(frames, enlarge(SHRINK * self._shifts, self.shape))

    def _lag(self, now: int, small: Array) -> float | None:
        """How many frames ago the image changed most alike. Changes, unlike images, hardly depend on breathing."""
        change = self._changes[now % FRAMES] = small - self._small[max(now - SPAN, 0) % FRAMES]
        products = self._changes.reshape(FRAMES, -1) @ change.ravel()
        self._energies[now % FRAMES] = products[now % FRAMES]
        by_lag = (now - np.arange(FRAMES)) % FRAMES
        products, energies = self._sums = FORGETTING * self._sums + [products[by_lag], self._energies[by_lag]]
        n_lags = min(now, FRAMES) - 1
        if n_lags <= MIN_LAG or not 0 < energies[0] < np.inf:
            return None
        likeness = products / (np.sqrt(energies * energies[0]) + 0.05 * energies[0]) - 0.001 * np.arange(FRAMES)
        best = MIN_LAG + int(likeness[MIN_LAG:n_lags].argmax())
        before, at, after = likeness[best - 1 : best + 2]
        return best + float(np.clip(0.5 * (after - before) / max(2 * at - before - after, 1e-9), -0.5, 0.5))


def _aligned(earlier: Array, small: Array, shifts: Array) -> Array:
    """One Lucas-Kanade step on a smooth field of shifts, from the `shifts` of the last frame."""
    yy, xx, xy, y, x = blurred(_moments(earlier, small, shifts), 1)
    damping = 0.02 * (yy.mean() + xx.mean()) + 1e-100
    yy, xx = yy + damping, xx + damping
    found = np.array([xx * y - xy * x, yy * x - xy * y]) / (xx * yy - xy * xy)
    return found.clip(-MAX_SHIFT, MAX_SHIFT).astype(np.float32)


@kernel
def _moments(earlier: Array, small: Array, shifts: Array) -> Array:
    """At each node, the sums of the slopes times each other, and times the difference that a shift must explain."""
    height, width = small.shape
    sums = np.zeros((5, height // NODE, width // NODE))
    for i in range(1, height - 1):
        for j in range(1, width - 1):
            y, x = i + shifts[0, i, j], j + shifts[1, i, j]
            if 0 <= y < height - 1 and 0 <= x < width - 1:
                top, left = int(y), int(x)
                upper = earlier[top, left] + (x - left) * (earlier[top, left + 1] - earlier[top, left])
                lower = earlier[top + 1, left] + (x - left) * (earlier[top + 1, left + 1] - earlier[top + 1, left])
                down, across = (small[i + 1, j] - small[i - 1, j]) / 2, (small[i, j + 1] - small[i, j - 1]) / 2
                error = small[i, j] - upper - (y - top) * (lower - upper) + down * (y - i) + across * (x - j)
                for n, product in enumerate(
                    (down * down, across * across, down * across, down * error, across * error)
                ):
                    sums[n, i // NODE, j // NODE] += product
    return sums


@kernel
def _shrunk(image: Array) -> Array:
    small = np.zeros((image.shape[0] // SHRINK, image.shape[1] // SHRINK), np.float32)
    for y in range(np.uint64(len(image))):
        for x in range(np.uint64(small.shape[1])):
            for part in range(SHRINK):
                small[y // np.uint64(SHRINK), x] += image[y, np.uint64(SHRINK * x + part)]
    return small


@kernel
def _between(ring: Array, first: int, share: float, count: int, gain: float) -> Array:
    """`count` frames in a row, each `share` of the way from one of the ring's to the next."""
    frames = np.empty((count, *ring.shape[1:]), np.float32)
    for n in range(count):
        before, after = ring[(first + n) % FRAMES].ravel(), ring[(first + n + 1) % FRAMES].ravel()
        frame = frames[n].ravel()
        for at in range(len(frame)):
            frame[at] = np.float32(gain * (1 - share)) * before[at] + np.float32(gain * share) * after[at]
    return frames
