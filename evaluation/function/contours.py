"""The endocardium in one short-axis image of bright blood.

Rays leave the cavity's centre. Dynamic programming finds the roundest closed path across them that has blood inside
and muscle outside, and each ray's edge is then placed at half its own height. Papillary muscles and trabeculae dent
that outline; the contour passes behind them, so they count as blood pool.

Points are complex numbers, x + iy, in mm from the centre of the first pixel.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from ...mri.arrays import Array
from ...mri.compute.compiled import kernel

N_RAYS = 64
STEP_MM = 0.5
MAX_RADIUS_MM = 65  # the most dilated ventricles reach 50
RADII_MM = np.arange(STEP_MM, MAX_RADIUS_MM, STEP_MM)
RAYS = np.exp(2j * np.pi * np.arange(N_RAYS) / N_RAYS)

# These were chosen on the contours of Sunnybrook's first two parts. Levels run from 0 in muscle to 1 in blood.
BLOOD_PERCENTILE = 60  # of the cavity, which also holds muscle
WALL_SEARCH_MM = 5
FIRST_MUSCLE_SHARE = 0.5  # of blood, until a wall is found
MUSCLE_SHARES = 0.01, 0.8
MAX_SHADING_PER_MM = 0.008  # a steeper slope across the cavity is anatomy, not the coils
BLOODINESS = (0, 0.15, 0.5, 1), (0, 0.03, 0.8, 1)  # at these levels: among trabeculae, blood is dim
INSIDE_MM, OUTSIDE_MM = 4.0, 3.0  # over which an edge is judged
WALL_WEIGHT = 1.5  # muscle outside counts for more than blood inside, which a papillary muscle may hide
LUNG_SHARES, LUNG_WEIGHT = (0.4, 0.8), 0.5  # of muscle: what is darker outside shows the path to be the epicardium
WALL_SPEED_MM_PER_S = 150  # above a young heart's, in early filling
RESHAPING_MM_PER_S, RESHAPING_COST_PER_MM = 30, 0.1  # a part of the wall that outruns the rest must show a clear edge
MUSCLE_COST_PER_MM = 0.02  # of enclosed muscle, which keeps the path from crossing the septum
STIFFNESS = 200.0  # the cost of a step from ray to ray, over its squared share of the radius
MAX_SHIFT_MM = 1.5  # from the path to the edge's half height
MIN_EDGE = 0.2
DENT_MM = 0.8
SMOOTHING = 30.0  # keeps an oval and halves the fourth harmonic
OPEN_LEVEL = 0.5  # a ray that stays brighter has met no wall

WALL_MM = 2, 4.8  # beyond the edge's blur, and within a left ventricle's wall but not a right one's
_MAX_STEP = 7  # samples from ray to ray
_INDICES = np.arange(N_RAYS)
_BEND = np.roll(np.eye(N_RAYS), 1, 0) + np.roll(np.eye(N_RAYS), -1, 0) - 2 * np.eye(N_RAYS)
_ROUGHNESS = _BEND.T @ _BEND


@dataclass(frozen=True)
class Contour:
    centre: complex
    radii: Array  # along RAYS

    @property
    def points(self) -> Array:
        return self.centre + self.radii * RAYS

    @property
    def area_mm2(self) -> float:
        return float(np.pi * np.mean(self.radii**2))

    def contains(self, points: Array | complex) -> Array:
        offsets = np.asarray(points) - self.centre
        return np.abs(offsets) < np.interp(np.angle(offsets), np.angle(RAYS), self.radii, period=2 * np.pi)

    def centred(self) -> "Contour":
        """The same outline, seen from its centroid."""
        centre = self.centre + 2 / 3 * np.sum(self.radii**3 * RAYS) / np.sum(self.radii**2)
        offsets = self.points - centre
        return Contour(centre, np.interp(np.angle(RAYS), np.angle(offsets), np.abs(offsets), period=2 * np.pi))


class Fit(NamedTuple):
    contour: Contour
    blood: float  # in the image's units
    contrast: float  # the share of that by which the wall is darker
    edge: float  # 1 if blood meets muscle all round
    open_share: float  # of the rays, which meet no wall
    fill: float  # the share of the cavity that is blood

    @property
    def area_mm2(self) -> float:
        return self.contour.area_mm2


@kernel
def _closed_path(scores: Array, stiffness: float) -> Array:
    """A sample on each ray of `scores` (rays, samples). Of two laps, the middle has forgotten the open ends."""
    n_rays, n_samples = scores.shape
    totals, before = np.zeros((2 * n_rays + 1, n_samples)), np.zeros((2 * n_rays, n_samples), np.int64)
    for ray in range(2 * n_rays):
        for sample in range(n_samples):
            best, cost = -1e30, stiffness / (sample + 1 + _MAX_STEP) ** 2
            for other in range(max(0, sample - _MAX_STEP), min(n_samples, sample + _MAX_STEP + 1)):
                total = totals[ray, other] - cost * (other - sample) ** 2
                if total > best:
                    best, before[ray, sample] = total, other
            totals[ray + 1, sample] = best + scores[ray % n_rays, sample]
    path, last = np.zeros(n_rays, np.int64), totals[-1].argmax()
    for ray in range(2 * n_rays - 1, n_rays // 2 - 1, -1):
        path[ray % n_rays] = last
        last = before[ray, last]
    return path


def values_at(image: Array, pixel_mm: tuple[float, float], points: Array) -> Array:
    pixels = [points.imag / pixel_mm[1], points.real / pixel_mm[0]]
    return ndimage.map_coordinates(image, pixels, float, order=1, mode="nearest")


def _mean_along(profiles: Array, from_mm: float, to_mm: float) -> Array:
    """Each sample's mean of its ray between two offsets."""
    first, last = round(from_mm / STEP_MM), round(to_mm / STEP_MM)
    size = last - first + 1
    means = ndimage.uniform_filter1d(profiles, size, mode="nearest")
    return means.take(np.arange(len(RADII_MM)) + first + size // 2, 1, mode="clip")


def _without_shading(profiles: Array, guess: Contour) -> Array:
    """Divided by the slope of a plane through the cavity's brighter half."""
    inside = guess.radii[:, None] > RADII_MM
    places, values = (RAYS[:, None] * RADII_MM)[inside], profiles[inside]
    terms, flat = np.stack([np.ones(len(places)), places.real, places.imag], 1), values
    for percentile in 25, 50:
        weighted = terms.T * (np.abs(places) * (flat >= np.percentile(flat, percentile)))
        normal = weighted @ terms
        plane = np.linalg.solve(normal + normal[0, 0] * np.diag([0, 8, 8]), weighted @ values)  # damped when small
        flat = values / np.maximum(terms @ plane, 1e-30)
    slope = complex(plane[1], plane[2]) / max(plane[0], 1e-30)
    slope /= max(1, abs(slope) / MAX_SHADING_PER_MM)
    reach = np.minimum(RADII_MM, guess.radii[:, None] + WALL_SEARCH_MM)
    return profiles / np.exp((slope.conjugate() * RAYS).real[:, None] * reach)


def _profiles(image: Array, pixel_mm: tuple[float, float], guess: Contour) -> tuple[Array, Array]:
    """(rays, samples) of the image, and of the distance beyond `guess`."""
    profiles = values_at(image, pixel_mm, guess.centre + RAYS[:, None] * RADII_MM)
    return _without_shading(profiles, guess), RADII_MM - guess.radii[:, None]


def _muscle_levels(profiles: Array, beyond: Array, blood: float) -> Array:
    """For each ray. A wall near a coil is brighter than the rest; one that seems darker is thin, with lung behind."""
    is_wall = (beyond > -STEP_MM) & (beyond < WALL_SEARCH_MM)
    darkest = np.where(is_wall, _mean_along(profiles, -1.5, 1.5), blood).min(1)
    local = ndimage.uniform_filter1d(ndimage.median_filter(darkest, N_RAYS // 3, mode="wrap"), 9, mode="wrap")
    return np.maximum(local, np.median(darkest)).clip(MUSCLE_SHARES[0] * blood, MUSCLE_SHARES[1] * blood)


def _reshaping_costs(scores: Array, guess: Contour, gap_s: float) -> Array:
    """For leaving `guess`, once that has shrunk or swollen evenly to where the edge is best."""
    reach = min(np.ceil(WALL_SPEED_MM_PER_S * gap_s / STEP_MM), len(RADII_MM))
    steps = np.arange(-reach, reach + 1)
    samples = (np.rint(guess.radii[:, None] / STEP_MM) - 1 + steps).clip(0, len(RADII_MM) - 1).astype(int)
    expected = guess.radii + STEP_MM * steps[np.take_along_axis(scores, samples, 1).sum(0).argmax()]
    return RESHAPING_COST_PER_MM * np.maximum(np.abs(RADII_MM - expected[:, None]) - RESHAPING_MM_PER_S * gap_s, 0)


def _edges(levels: Array, path: Array) -> tuple[Array, Array, Array]:
    """Each ray's radius at half its edge's height, whether it has an edge, and the darkest level just beyond."""
    reach = round(INSIDE_MM / STEP_MM)
    offsets = np.arange(-reach, reach + 1)
    near = np.take_along_axis(levels, (path[:, None] + offsets).clip(0, len(RADII_MM) - 1), 1)
    peak, floor = near[:, : reach + 1].max(1).clip(max=1), near[:, reach:].min(1).clip(min=0)
    above = near - (peak + floor)[:, None] / 2
    falls = (above[:, :-1] > 0) & (above[:, 1:] <= 0)
    shifts = np.where(falls, offsets[:-1] + above[:, :-1] / np.where(falls, -np.diff(above), 1), np.inf) * STEP_MM
    shift = shifts[_INDICES, np.abs(shifts).argmin(1)]
    seen = falls.any(1) & (peak - floor > MIN_EDGE)
    radii = RADII_MM[path] + np.where(seen, shift.clip(-MAX_SHIFT_MM, MAX_SHIFT_MM), 0)
    return radii.clip(STEP_MM), seen, floor


def _behind_dents(radii: Array, seen: Array) -> Array:
    """A smooth outline through the edges that lie near their convex hull. The hull itself would follow the noise."""
    points = radii * RAYS
    corners = np.sort(ConvexHull(np.stack([points.real, points.imag], 1)).vertices)
    dented = np.interp(_INDICES, corners, radii[corners], period=N_RAYS) - radii > DENT_MM
    weights = np.where(seen, 1, 0.1) * np.where(dented, 0.001, 1)
    return np.linalg.solve(np.diag(weights) + SMOOTHING * _ROUGHNESS, weights * radii).clip(2 * STEP_MM, MAX_RADIUS_MM)


def fit_contour(
    image: Array, pixel_mm: tuple[float, float], guess: Contour, *, first: bool = False, min_blood: float = 0,
    gap_s: float | None = None,
) -> Fit:  # fmt: skip
    """The endocardium around `guess`, which says where blood and muscle are. A `first` guess only lies in the blood.

    Blood counts as no dimmer than `min_blood`, so that a cavity can close. With `gap_s`, `guess` is the contour of
    a frame so far away, and its shape is kept where the edge is faint.
    """
    profiles, beyond = _profiles(image, pixel_mm, guess)
    blood = max(float(np.percentile(profiles[beyond < 0], BLOOD_PERCENTILE)), min_blood, 1e-30)
    muscles = np.full(N_RAYS, FIRST_MUSCLE_SHARE * blood) if first else _muscle_levels(profiles, beyond, blood)
    muscle, levels = float(muscles.min()), (profiles - muscles[:, None]) / (blood - muscles[:, None])
    bloody, lung = np.interp(levels, *BLOODINESS), np.interp(profiles / muscle, LUNG_SHARES, (1, 0))
    scores = _mean_along(bloody, -INSIDE_MM, -STEP_MM)
    scores -= _mean_along(WALL_WEIGHT * bloody + LUNG_WEIGHT * lung, STEP_MM, OUTSIDE_MM)
    scores -= MUSCLE_COST_PER_MM * STEP_MM * np.cumsum(1 - bloody, 1)
    path = _closed_path(scores - _reshaping_costs(scores, guess, gap_s) if gap_s is not None else scores, STIFFNESS)
    edges, seen, floor = _edges(levels, path)
    radii = _behind_dents(edges, seen)
    fill = np.average(bloody, weights=(radii[:, None] > RADII_MM) * RADII_MM)
    return Fit(
        Contour(guess.centre, radii).centred(), blood, 1 - muscle / blood, float(scores[_INDICES, path].mean()),
        float(np.mean(floor > OPEN_LEVEL)), float(fill),
    )  # fmt: skip


def find_contour(image: Array, pixel_mm: tuple[float, float], point: complex) -> Fit:
    """From a point in the blood. Each pass starts from the centre and the levels that the last one found."""
    fit = fit_contour(image, pixel_mm, Contour(point, np.full(N_RAYS, 2 * INSIDE_MM)), first=True)
    for _ in range(3):
        fit = fit_contour(image, pixel_mm, fit.contour)
    return fit


def thin_share(image: Array, pixel_mm: tuple[float, float], fit: Fit) -> float:
    """Of the rays, those that meet lung, fat or blood where a left ventricle would still have muscle."""
    profiles, beyond = _profiles(image, pixel_mm, fit.contour)
    is_wall = (beyond > WALL_MM[0]) & (beyond < WALL_MM[1])
    darkest, brightest = np.where(is_wall, profiles, fit.blood).min(1), np.where(is_wall, profiles, 0).max(1)
    is_lung = darkest < np.mean(LUNG_SHARES) * np.percentile(darkest, 75)
    return float(np.mean(is_lung | (brightest > (_muscle_levels(profiles, beyond, fit.blood) + fit.blood) / 2)))
