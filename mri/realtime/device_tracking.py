"""Small moving objects, such as a catheter's tip, drawn from the residual.

In one frame a 2 mm tip stands about five deviations above the streaks: too little to tell among all pixels, so a
network that minimises the mean error leaves it out. Along a path the evidence adds up. Each peak of the residual
carries the log-likelihood ratio of the best path to it (track before detect), and is drawn once that is decisive.
"""

from typing import Any

import numpy as np

from ..arrays import Array
from ..compute.compiled import kernel, routine
from ..radial.trajectory import distances

TILE = 16  # pixels; the streaks' deviation is taken over three tiles each way
MIN_HEIGHT = 2.3  # deviations, for a peak to be considered
EDGE_SHARE = 0.03  # of the image's slope, which adds to the deviation: networks err most at edges
USUAL_HEIGHT = 4.5
MAX_HEIGHT = 7.0  # streaks cross more often than Gaussian noise would have it
DECISIVE = 19.0
MAX_EVIDENCE = 25.0  # so that a tip that has gone is soon forgotten
MISS_COST = 4.0
FIRST_SPREAD, SPREAD = 1.5, 0.7  # pixels by which a path's next place may surprise: at its start, and later
MAX_PATHS = 128
WIDTH = 0.5  # pixels: the deviation of the Gaussian spot that is drawn
_SIDE, _CORNER = 0.2, 0.05  # of the filter, which takes these shares of the neighbours from each pixel
Y, X, STEP_Y, STEP_X, SIGN, EVIDENCE, AGE = range(7)


class PointTracker:
    """Follows one plane."""

    def __init__(self) -> None:
        self._paths = np.zeros((0, 7))

    def __call__(self, residual: Array, image: Array) -> Array:
        """(y, x, sign) of each decisive peak in the `residual` of `image`. Both are real."""
        if residual.shape != image.shape or residual.shape[0] % TILE or residual.shape[1] % TILE:
            raise ValueError(f"the image and its residual need the same sides, which {TILE} divides")
        peaks = _peaks(residual, image)
        paths = _continued(self._paths, peaks)
        self._paths = paths[np.argsort(-paths[:, EVIDENCE])[:MAX_PATHS]]
        seen = paths[: len(peaks)]
        return np.ascontiguousarray(seen[seen[:, EVIDENCE] >= DECISIVE][:, [Y, X, SIGN]])


def draw_points(image: Array, points: Array, residual: Array, start: Array, trajectory: Array, weights: Array) -> None:
    """Add to `image` what it still lacks of each point. `residual` is A^H W (y - A `start`) at those spokes."""
    cos_x, cos_y = np.cos(2 * np.pi * trajectory).transpose(2, 0, 1)
    spectrum = 2 * np.pi * WIDTH**2 * np.exp(-2 * (np.pi * WIDTH * distances(trajectory)) ** 2)
    response = np.sum(weights * spectrum * (1 - 2 * _SIDE * (cos_x + cos_y) - 4 * _CORNER * cos_x * cos_y))
    _draw(image, points, residual, start, float(response))


@routine
def _sharp(image: Array, y: Any, x: Any) -> float:
    one = np.uint64(1)
    y, x = np.uint64(y), np.uint64(x)
    sides = image[y - one, x] + image[y + one, x] + image[y, x - one] + image[y, x + one]
    corners = image[y - one, x - one] + image[y - one, x + one] + image[y + one, x - one] + image[y + one, x + one]
    return image[y, x] - np.float32(_SIDE) * sides - np.float32(_CORNER) * corners


@kernel
def _peaks(residual: Array, image: Array) -> Array:
    """(y, x, signed height in deviations) of the filtered residual's peaks."""
    height, width = residual.shape
    sharp, powers = np.zeros_like(residual), np.zeros((height // TILE, width), np.float32)
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            sharp[y, np.uint64(x)] = _sharp(residual, y, x)
        for x in range(np.uint64(width)):
            powers[y // TILE, x] += sharp[y, x] * sharp[y, x]
    found, count = np.empty((height * width // 16, 3)), 0
    for top in range(0, height, TILE):
        for left in range(0, width, TILE):
            total, n_pixels = 0.0, 0
            for row in range(max(top // TILE - 1, 0), min(top // TILE + 2, len(powers))):
                for x in range(np.uint64(max(left - TILE, 0)), np.uint64(min(left + 2 * TILE, width))):
                    total, n_pixels = total + powers[row, x], n_pixels + TILE
            deviation = np.sqrt(total / n_pixels)
            least = np.float32(MIN_HEIGHT * deviation)
            for y in range(max(top, 4), min(top + TILE, height - 4)):
                for x in range(max(left, 4), min(left + TILE, width - 4)):
                    if abs(sharp[np.uint64(y), np.uint64(x)]) > least and count < len(found):
                        down, across, value = _summit(sharp, y, x)
                        if value:
                            found[count, 0], found[count, 1] = y + down, x + across
                            found[count, 2] = value / _doubt(sharp, image, y, x, deviation)
                            count += abs(found[count, 2]) > MIN_HEIGHT
    return found[:count]


@routine
def _summit(sharp: Array, y: int, x: int) -> tuple[float, float, float]:
    """The offset and value of the parabola's peak; zeros unless the pixel outdoes its neighbours."""
    value = np.float64(sharp[y, x])
    for i in range(-1, 2):
        for j in range(-1, 2):
            if (i or j) and abs(sharp[y + i, x + j]) >= abs(value):
                return 0.0, 0.0, 0.0
    slope_y, slope_x = (sharp[y + 1, x] - sharp[y - 1, x]) / 2, (sharp[y, x + 1] - sharp[y, x - 1]) / 2
    down = slope_y / (2 * value - sharp[y + 1, x] - sharp[y - 1, x])
    across = slope_x / (2 * value - sharp[y, x + 1] - sharp[y, x - 1])
    return down, across, value + (down * slope_y + across * slope_x) / 2


@routine
def _doubt(sharp: Array, image: Array, y: int, x: int, deviation: float) -> float:
    """The deviation at one pixel: more than its tile's where its own surroundings are restless, or at an edge."""
    power = slope = 0.0
    for i in range(np.uint64(y - 3), np.uint64(y + 4)):
        for j in range(np.uint64(x - 3), np.uint64(x + 4)):
            power += sharp[i, j] * sharp[i, j]
    for i in range(y - 1, y + 2):
        for j in range(x - 1, x + 2):
            power -= sharp[i, j] * sharp[i, j]
            slope = max(slope, (image[i + 1, j] - image[i - 1, j]) ** 2 + (image[i, j + 1] - image[i, j - 1]) ** 2)
    return np.sqrt(max(deviation**2, 0.8 * power / 40) + EDGE_SHARE**2 * slope / 4)


@kernel
def _continued(paths: Array, peaks: Array) -> Array:
    """Each peak on its likeliest path, then the old paths as they coast on."""
    result, count = np.zeros((len(peaks) + len(paths), 7)), 0
    best = np.zeros(len(paths))  # the most evidence that each old path has led to
    parents = np.full(len(result), -1)
    for peak in peaks:
        sign, parent, inherited = np.sign(peak[2]), -1, 0.0
        for n in range(len(paths)):
            surprise = (peak[0] - paths[n, Y] - paths[n, STEP_Y]) ** 2 + (peak[1] - paths[n, X] - paths[n, STEP_X]) ** 2
            if surprise < 25 and paths[n, SIGN] == sign:
                variance = (SPREAD if paths[n, AGE] else FIRST_SPREAD) ** 2
                evidence = paths[n, EVIDENCE] - surprise / (2 * variance) - np.log(2 * np.pi * variance)
                if evidence > inherited:
                    parent, inherited = n, evidence
        evidence = inherited + USUAL_HEIGHT * (min(abs(peak[2]), MAX_HEIGHT) - USUAL_HEIGHT / 2)
        result[count, Y], result[count, X], result[count, SIGN], result[count, EVIDENCE] = (
            peak[0],
            peak[1],
            sign,
            evidence,
        )
        if parent >= 0:
            share = 0.6 if paths[parent, AGE] else 1.0
            for axis in range(2):
                step = paths[parent, STEP_Y + axis]
                result[count, STEP_Y + axis] = step + share * (peak[axis] - paths[parent, axis] - step)
            result[count, AGE], best[parent] = 1, max(best[parent], evidence)
        parents[count] = parent
        count += 1
    for n in range(count):
        forks = parents[n] >= 0 and result[n, EVIDENCE] < best[parents[n]]
        result[n, EVIDENCE] = 0 if forks else min(result[n, EVIDENCE], MAX_EVIDENCE)
    for n in range(len(paths)):
        if paths[n, EVIDENCE] - MISS_COST > best[n]:
            for field in range(7):
                result[count, field] = paths[n, field] + (paths[n, STEP_Y + field] if field < 2 else 0)
            result[count, EVIDENCE] -= MISS_COST
            count += 1
    return result[:count]


@kernel
def _draw(image: Array, points: Array, residual: Array, start: Array, response: float) -> None:
    spot = np.empty((7, 7), np.float32)
    for point in points:
        y, x = int(point[0] + 0.5), int(point[1] + 0.5)
        for i in range(7):
            for j in range(7):
                spot[i, j] = np.exp(-((y + i - 3 - point[0]) ** 2 + (x + j - 3 - point[1]) ** 2) / (2 * WIDTH**2))
        own = _sharp(spot, 3, 3)
        centred = 1 - 4 * _SIDE * np.exp(-0.5 / WIDTH**2) - 4 * _CORNER * np.exp(-1 / WIDTH**2)
        lacking = (_sharp(residual, y, x) * centred / response - _sharp(image, y, x) + _sharp(start, y, x)) / own
        if lacking * point[2] > 0:
            lacking = max(
                0.9 * lacking, -max(image[y, x], 0)
            )  # peaks are chosen for being high; none is darker than black
            for i in range(7):
                for j in range(7):
                    image[y + i - 3, x + j - 3] += lacking * spot[i, j]
