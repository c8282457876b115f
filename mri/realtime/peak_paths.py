"""Finding small moving objects, such as a catheter's tip, in a complex residual.

In one frame a 2 mm tip stands about five deviations above the streaks: too little to tell among all pixels, so a
network that minimises the mean error leaves it out. Along a path the evidence adds up. Each peak of the residual
carries the log-likelihood ratio of the best path to it (track before detect).
"""

from typing import Any

import numpy as np

from ..arrays import Array
from ..compute.compiled import kernel, routine

TILE = 16  # pixels; the streaks' deviation is taken over three tiles each way
BORDER = 4  # pixels in which no peak is sought
MIN_HEIGHT = 2.9  # deviations, for a peak to be considered
EDGE_SHARE = 0.03  # of the image's slope, which adds to the deviation: networks err most at edges
USUAL_HEIGHT = 4.5
MAX_HEIGHT = 7.0  # streaks cross more often than Gaussian noise would have it
LIKELY = 8.0  # a path's start is where it first had this evidence; a weaker peak before that may be a streak
DECISIVE = 17.0
MAX_EVIDENCE = 25.0  # so that a tip that has gone is soon forgotten
MISS_COST = 4.0
FIRST_SPREAD, SPREAD = 1.5, 0.7  # pixels by which a path's next place may surprise: at its start, and later
MAX_SURPRISE = 5.0  # pixels
STEP_SHARE = 0.6  # of a surprise, which goes into the path's step
MAX_PATHS = 128
_SIDE, _CORNER = 0.2, 0.05  # of the filter, which takes these shares of the neighbours from each pixel

# Places are x + iy, in pixels from the corner. A height is in deviations, with the residual's phase.
PEAK = np.dtype([("place", "c16"), ("height", "c16")])
PATH = np.dtype(
    [("place", "c16"), ("start", "c16"), ("step", "c16"), ("phasor", "c16"), ("evidence", "f8"), ("length", "i8")]
)


class PeakPaths:
    """Follows one plane."""

    def __init__(self) -> None:
        self._paths = np.zeros(0, PATH)

    def __call__(self, residual: Array, image: Array) -> Array:
        """The paths that end decisively in a peak of the `residual` of `image`, best first. Both are (2, y, x)."""
        if residual.shape != image.shape or len(image) != 2 or image.shape[1] % TILE or image.shape[2] % TILE:
            raise ValueError(f"the image and its residual need the same sides, which {TILE} divides")
        peaks = _peaks(np.ascontiguousarray(residual), np.ascontiguousarray(image))
        paths = _continued(self._paths, peaks)
        order = np.argsort(-paths["evidence"])[:MAX_PATHS]
        self._paths = paths[order]
        return self._paths[(order < len(peaks)) & (self._paths["evidence"] >= DECISIVE)]


@routine
def _sharp(image: Array, part: int, y: Any, x: Any) -> float:
    one, y, x = np.uint64(1), np.uint64(y), np.uint64(x)
    sides = image[part, y - one, x] + image[part, y + one, x] + image[part, y, x - one] + image[part, y, x + one]
    above = image[part, y - one, x - one] + image[part, y - one, x + one]
    below = image[part, y + one, x - one] + image[part, y + one, x + one]
    return image[part, y, x] - np.float32(_SIDE) * sides - np.float32(_CORNER) * (above + below)


@kernel
def _peaks(residual: Array, image: Array) -> Array:
    """Those of the filtered residual's magnitude."""
    height, width = residual.shape[1:]
    power, columns = np.zeros((height, width), np.float32), np.zeros((height // TILE, width), np.float32)
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            real, imag = _sharp(residual, 0, y, x), _sharp(residual, 1, y, x)
            power[y, np.uint64(x)] = real * real + imag * imag
        for x in range(np.uint64(width)):
            columns[y // TILE, x] += power[y, x]
    found, count = np.empty(height * width // 16, PEAK), 0
    for top in range(0, height, TILE):
        for left in range(0, width, TILE):
            variance = _tile_variance(columns, top // TILE, left)
            least = np.float32(MIN_HEIGHT**2 * variance)
            for y in range(max(top, BORDER), min(top + TILE, height - BORDER)):
                for x in range(max(left, BORDER), min(left + TILE, width - BORDER)):
                    if power[np.uint64(y), np.uint64(x)] > least and count < len(found):
                        offset, value = _summit(power, y, x)
                        if value:
                            phasor = complex(_sharp(residual, 0, y, x), _sharp(residual, 1, y, x)) / power[y, x] ** 0.5
                            found[count].place = complex(x, y) + offset
                            found[count].height = phasor * value / _local_deviation(power, image, y, x, variance)
                            count += abs(found[count].height) > MIN_HEIGHT
    return found[:count]


@routine
def _tile_variance(columns: Array, tile_row: int, left: int) -> float:
    """Of the real or the imaginary part, from the `columns` of power that each row of tiles sums to."""
    total, n_values = 0.0, 0
    for row in range(max(tile_row - 1, 0), min(tile_row + 2, len(columns))):
        for x in range(np.uint64(max(left - TILE, 0)), np.uint64(min(left + 2 * TILE, columns.shape[1]))):
            total, n_values = total + columns[row, x], n_values + 2 * TILE
    return total / n_values


@routine
def _summit(power: Array, y: int, x: int) -> tuple[complex, float]:
    """The offset and magnitude of the parabola's peak; zeros unless the pixel outdoes its neighbours."""
    for i in range(-1, 2):
        for j in range(-1, 2):
            if (i or j) and power[y + i, x + j] >= power[y, x]:
                return 0j, 0.0
    value = np.float64(power[y, x]) ** 0.5
    below, above, right, left = (
        power[y + 1, x] ** 0.5,
        power[y - 1, x] ** 0.5,
        power[y, x + 1] ** 0.5,
        power[y, x - 1] ** 0.5,
    )
    down, across = (
        (below - above) / (4 * value - 2 * (below + above)),
        (right - left) / (4 * value - 2 * (right + left)),
    )
    return complex(across, down), value + (down * (below - above) + across * (right - left)) / 4


@routine
def _local_deviation(power: Array, image: Array, y: int, x: int, variance: float) -> float:
    """More than its tile's where a pixel's own surroundings are restless, or at an edge."""
    around = slope = 0.0
    for i in range(np.uint64(y - 3), np.uint64(y + 4)):
        for j in range(np.uint64(x - 3), np.uint64(x + 4)):
            around += power[i, j]
    for i in range(y - 1, y + 2):
        for j in range(x - 1, x + 2):
            around -= power[i, j]
            own = 0.0
            for part in range(2):
                own += (image[part, i + 1, j] - image[part, i - 1, j]) ** 2
                own += (image[part, i, j + 1] - image[part, i, j - 1]) ** 2
            slope = max(slope, own)
    n_values = 2 * (7 * 7 - 3 * 3)
    return np.sqrt(max(variance, 0.8 * around / n_values) + EDGE_SHARE**2 * slope / 4)


@routine
def _evidence(height: float) -> float:
    return USUAL_HEIGHT * (min(height, MAX_HEIGHT) - USUAL_HEIGHT / 2)


@routine
def _likeliest_parent(paths: Array, peak: Any) -> tuple[int, float]:
    """The path that the peak continues, or -1, and its evidence then. A path keeps its phase; a new one is free."""
    parent, best = -1, _evidence(abs(peak.height)) - np.log(2 * np.pi * USUAL_HEIGHT) / 2
    for n in range(len(paths)):
        miss = peak.place - paths[n].place - paths[n].step
        surprise = miss.real**2 + miss.imag**2
        if surprise < MAX_SURPRISE**2:
            variance = (SPREAD if paths[n].length > 1 else FIRST_SPREAD) ** 2
            evidence = paths[n].evidence - surprise / (2 * variance) - np.log(2 * np.pi * variance)
            evidence += _evidence((peak.height * np.conj(paths[n].phasor)).real)
            if evidence > best:
                parent, best = n, evidence
    return parent, best


@kernel
def _continued(paths: Array, peaks: Array) -> Array:
    """Each peak on its likeliest path, then the old paths as they coast on."""
    result, parents = np.zeros(len(peaks) + len(paths), PATH), np.empty(len(peaks), np.int64)
    best = np.zeros(len(paths))  # the most evidence that each old path has led to
    for n in range(len(peaks)):
        peak, path = peaks[n], result[n]
        parents[n], path.evidence = _likeliest_parent(paths, peak)
        path.place, path.start, path.phasor, path.length = peak.place, peak.place, peak.height / abs(peak.height), 1
        if parents[n] >= 0:
            parent = paths[parents[n]]
            share = STEP_SHARE if parent.length > 1 else 1.0
            path.step = parent.step + share * (peak.place - parent.place - parent.step)
            path.start = parent.start if parent.evidence >= LIKELY else peak.place
            path.length = parent.length + 1
            best[parents[n]] = max(best[parents[n]], path.evidence)
    for n in range(len(peaks)):
        forks = parents[n] >= 0 and result[n].evidence < best[parents[n]]
        result[n].evidence = 0 if forks else min(result[n].evidence, MAX_EVIDENCE)
    count = len(peaks)
    for n in range(len(paths)):
        if paths[n].evidence - MISS_COST > best[n]:
            result[count] = paths[n]
            result[count].place += paths[n].step
            result[count].evidence -= MISS_COST
            count += 1
    return result[:count]
