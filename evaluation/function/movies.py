"""Short-axis movies from MRD image files: the part around a point, with its sizes, times and place."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, product
from pathlib import Path

import ismrmrd
import numpy as np

from ...formats.frame_time import frame_time_s
from ...gadgets.radial.planes import MOVE_MM, TURN
from ...mrd.clock import TICKS_S, Clock
from ...mrd.files import read_images
from ...mrd.header import Header
from ...mrd.image_attributes import is_of_mapping, provenance_in, unscaled
from ...mri.arrays import Array

REACH_MM = 120  # from the point: across a dilated ventricle, and a deep breath further
MAX_BYTES = 2 << 30  # of pixels: ten minutes of 30 frames a second at 1.4 mm
MIN_FRAMES = 8  # of a heartbeat
USUAL_FRAME_S = 0.0335  # for images without times
FRAME_LIMITS_S = 0.005, 0.12  # slower frames miss end-systole
PIXEL_LIMITS_MM = 0.3, 5
THICKNESS_LIMITS_MM = 1.5, 30  # images of a scan whose header has no thickness say 1 mm
SETTLING_S = 0.5  # a real-time scan's first images are blurred, and not yet in the steady state
MAX_BEAT_S = 1.7  # 35 beats a minute
PAUSE_FRAMES = 3.5  # a longer gap is a pause in the scan


@dataclass(frozen=True)
class Selection:
    """What to read. `frame_ms` and `voxel_mm` (x, y, thickness) replace what the headers say."""

    group: str | None = None
    series: int | None = None
    slices: Container[int] | None = None
    seconds: tuple[float, float] | None = None  # from each slice's first image
    frame_ms: float | None = None
    voxel_mm: tuple[float, float, float] | None = None


@dataclass
class Movie:
    """One slice. Its frames are cut from the images at `corner`."""

    frames: Array  # (frames, y, x), without the scale for display
    times_s: Array  # from the slice's first image
    pixel_mm: tuple[float, float]  # (x, y)
    thickness_mm: float
    number: int = 0
    corner: tuple[int, int] = (0, 0)  # (x, y)
    position_mm: Array = field(default_factory=lambda: np.zeros(3))
    axes: Array = field(default_factory=lambda: np.eye(3)[:2])  # read_dir and phase_dir
    is_timed: bool = True  # else `times_s` are a guess
    tick_s: float | None = None  # that the time stamps were taken to count, if `times_s` come from them
    pipeline: str = ""  # if it is one of ours

    @cached_property
    def frame_s(self) -> float:
        return frame_time_s(self.times_s.tolist(), Header.parse("<ismrmrdHeader/>"), {})

    @property
    def is_one_beat(self) -> bool:
        """Whether it may be a gated cine."""
        return not self.pipeline and self.times_s[-1] <= MAX_BEAT_S

    @cached_property
    def is_settled(self) -> Array:
        return self.times_s >= (0 if self.is_one_beat else min(SETTLING_S, self.times_s[-MIN_FRAMES]))

    @property
    def follows_pause(self) -> Array:
        return np.diff(self.times_s, prepend=self.times_s[0]) > PAUSE_FRAMES * self.frame_s

    def place_of(self, pixel: tuple[float, float]) -> complex:
        """In mm from the frames' first pixel, for (x, y) of the whole image."""
        return complex(*(np.subtract(pixel, self.corner) * self.pixel_mm))


@dataclass
class _Plane:
    """A slice while it is being read."""

    first: ismrmrd.Image
    number: int
    heads: dict[int, ismrmrd.ImageHeader] = field(default_factory=dict)  # by their images' indices in the file

    def holds(self, image: ismrmrd.Image) -> bool:
        if image.slice != self.first.slice:
            return False
        changes = np.linalg.norm(_geometry(image) - _geometry(self.first), axis=1)
        return not (changes > [MOVE_MM, TURN, TURN]).any()


def _geometry(image: ismrmrd.Image) -> Array:
    return np.nan_to_num([image.position[:], image.read_dir[:], image.phase_dir[:]])


def _voxel_mm(image: ismrmrd.Image, stated: tuple[float, float, float] | None) -> tuple[float, float, float]:
    x, y, z = stated or (float(side) for side in np.divide(image.field_of_view[:], image.data.shape[:0:-1]))
    limits = PIXEL_LIMITS_MM, PIXEL_LIMITS_MM, THICKNESS_LIMITS_MM
    if not all(low <= side <= high for side, (low, high) in zip((x, y, z), limits, strict=True)):
        raise ValueError(
            f"pixels of {x:.3g} x {y:.3g} mm in a slice of {z:.3g} mm cannot be those of a cardiac cine; give the true "
            "sizes with --voxel-mm X,Y,THICKNESS"
        )
    return x, y, z


def _window(image: ismrmrd.Image, point: tuple[float, float], selection: Selection) -> tuple[slice, slice]:
    """The rows and columns around the point."""
    _, depth, height, width = image.data.shape
    if depth > 1:
        raise ValueError("these images are 3-D; volumes need a movie of 2-D images for each short-axis slice")
    if not (0 <= point[0] <= width - 1 and 0 <= point[1] <= height - 1):
        raise ValueError(f"the point {point[0]:g},{point[1]:g} is outside the {width} x {height} image")
    x, y = (
        slice(max(0, round(middle - REACH_MM / side)), round(middle + REACH_MM / side) + 1)
        for middle, side in zip(point, _voxel_mm(image, selection.voxel_mm)[:2], strict=True)
    )
    return y, x


def _times_s(heads: Sequence[ismrmrd.ImageHeader], frame_ms: float | None) -> tuple[Array | None, float | None]:
    """None if nothing tells; and the stamps' tick, which MRD leaves open: the longest that gives a cine's pace.

    A gated cine counts its phases, and times them from the R wave.
    """
    if frame_ms:
        return np.arange(len(heads)) * frame_ms / 1000, None
    sources = [([head.acquisition_time_stamp for head in heads], np.inf)]
    if len({head.phase for head in heads}) == len(heads):
        sources.insert(0, ([head.physiology_time_stamp[0] for head in heads], MAX_BEAT_S))
    for (stamps, max_s), tick_s in product(sources, TICKS_S):
        clock = Clock(usual_tick_s=tick_s)
        # A last, partial frame may share its stamp with the one before.
        gaps = np.array([clock.seconds_between(*pair) for pair in pairwise(stamps)])
        if (gaps >= 0).all() and gaps.sum() <= max_s and FRAME_LIMITS_S[0] <= np.median(gaps) <= FRAME_LIMITS_S[1]:
            return np.append(0, gaps.cumsum()), tick_s
    return None, None


def _unfilled_movie(plane: _Plane, window: tuple[slice, slice], selection: Selection) -> tuple[Movie, Array]:
    """With room for its frames, and their images' indices in the file."""
    if (count := len(plane.heads)) < MIN_FRAMES:
        raise ValueError(
            f"slice {plane.number} has {count} images, and a heartbeat needs {MIN_FRAMES} or more; choose other slices "
            "with --slices"
        )
    known, tick_s = _times_s(list(plane.heads.values()), selection.frame_ms)
    if known is None and selection.seconds:
        raise ValueError(f"slice {plane.number} has no times, so --seconds needs --frame-ms")
    times = np.arange(count) * USUAL_FRAME_S if known is None else known
    start_s, end_s = selection.seconds or (0, np.inf)
    if len(chosen := np.flatnonzero((times >= start_s) & (times <= end_s))) < MIN_FRAMES:
        raise ValueError(f"slice {plane.number} lasts {times[-1]:.1f} s, and --seconds leaves too few of its images")
    first, (rows, columns) = plane.first, window
    voxel_mm, geometry, runs = _voxel_mm(first, selection.voxel_mm), _geometry(first), provenance_in(first.meta)
    movie = Movie(
        np.empty((len(chosen), *first.data[0, 0][window].shape), np.float32), times[chosen], voxel_mm[:2], voxel_mm[2],
        plane.number, (columns.start, rows.start), geometry[0], geometry[1:], known is not None, tick_s,
        runs[0].pipeline if runs else "",
    )  # fmt: skip
    return movie, np.array(list(plane.heads))[chosen]


def _anatomical_images(path: Path, selection: Selection) -> Iterator[ismrmrd.Image]:
    """Of each slice's first set and contrast."""
    taken: dict[tuple[int, int], tuple[int, int]] = {}
    for image in read_images(path, selection.group):
        series, own = image.image_series_index, (image.set, image.contrast)
        if selection.series not in (None, series) or image.image_type == ismrmrd.IMTYPE_PHASE or is_of_mapping(image):
            continue
        if taken.setdefault((series, image.slice), own) == own:
            yield image
    if not taken:
        where = "" if selection.series is None else f" in series {selection.series}"
        raise ValueError(f"{path} holds no magnitude movie{where}; give the images of a cine or a real-time scan")


def _planes(path: Path, selection: Selection, offset: int) -> list[_Plane]:
    """Each is numbered by its `slice` counter plus `offset`, or if another has that number, by the next free one."""
    planes: list[_Plane] = []
    for index, image in enumerate(_anatomical_images(path, selection)):
        if not (plane := next((each for each in reversed(planes) if each.holds(image)), None)):
            used = [each.number for each in planes]
            plane = _Plane(image, max(used) + 1 if offset + image.slice in used else offset + image.slice)
            planes.append(plane)
        if len(series := {plane.first.image_series_index, image.image_series_index}) > 1:
            raise ValueError(
                f"{path} has slice {image.slice} in series {min(series)} and {max(series)}; choose with --series"
            )
        plane.heads[index] = image.getHead()
    return planes


def read_movies(paths: Sequence[Path], point: tuple[float, float], selection: Selection) -> list[Movie]:
    """A later file's slice numbers go on from the last of those before. Each file is read twice, headers first."""
    movies: list[Movie] = []
    n_bytes, n_numbers = 0, 0
    for path in paths:
        planes = _planes(path, selection, n_numbers)
        places: dict[int, tuple[Movie, int, tuple[slice, slice]]] = {}  # of the chosen images, by their indices
        n_numbers = max(plane.number for plane in planes) + 1
        for plane in planes:
            if selection.slices is None or plane.number in selection.slices:
                window = _window(plane.first, point, selection)
                movie, indices = _unfilled_movie(plane, window, selection)
                places |= {index: (movie, frame, window) for frame, index in enumerate(indices)}
                movies.append(movie)
                n_bytes += movie.frames.nbytes
        if n_bytes > MAX_BYTES:
            raise ValueError(
                f"the heart's pixels take more than {MAX_BYTES >> 30} GB; choose a part with --seconds or --slices"
            )
        for index, image in enumerate(_anatomical_images(path, selection)):
            if index in places:
                movie, frame, window = places[index]
                movie.frames[frame] = unscaled(image)[0][window]
                if not np.isfinite(movie.frames[frame]).all():
                    raise ValueError(f"image {frame + 1} of slice {movie.number} has values that are not finite")
    if not movies:
        raise ValueError(f"--slices names none of the slices, whose numbers end at {n_numbers - 1}")
    return sorted(movies, key=lambda movie: movie.number)
