"""Saved images as movies on sheets. A frame is read from its file when a browser asks for it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...mri.arrays import Array
from ..pictures import COLOURED_ROLES, MAX_PANES, Encoded, Picture, Slot, sheet_title
from ..source import Source, Wish

MAX_IMAGES = 500_000  # over four hours of live frames
MAX_PIXELS = 1 << 22  # of one image: 2048 x 2048, of which a browser can hold a screenful
FRAME_RANGE_S = 0.004, 10  # stamps that put frames closer or further apart are in some other unit
UNKNOWN_FRAME_S = 1 / 30
CONTRAST_S = 0.25  # if contrasts are played


class Stored(NamedTuple):
    """One image of a file."""

    slot: Slot
    time_s: float
    load: Callable[[], Picture]


def check_size(n_images: int, shape: Sequence[int]) -> None:
    if n_images > MAX_IMAGES or not 0 < shape[-1] * shape[-2] <= MAX_PIXELS:
        raise ValueError(f"the page shows up to {MAX_IMAGES} images, of 1 to {MAX_PIXELS} pixels each")


def window_for(values: Array, role: str) -> tuple[float, float]:
    """For a series whose file gives none, from one of its images."""
    known = values[np.isfinite(values) & (values != 0)]
    if not known.size:
        return 0.5, 1
    low = min(0.0, float(np.percentile(known, 0.5)))
    high = float(1.15 * np.percentile(known, 95) if role in COLOURED_ROLES else np.percentile(known, 99.5))
    return (low + high) / 2, high - low


@dataclass
class _Movie:
    images: list[Stored]

    def described(self) -> dict[str, Any]:
        slot, times = self.images[0].slot, np.array([image.time_s for image in self.images])
        gaps = np.diff(times)
        is_timed = len(gaps) and (gaps >= 0).all() and FRAME_RANGE_S[0] <= np.median(gaps) <= FRAME_RANGE_S[1]
        is_timed, step_s = (False, CONTRAST_S) if slot.is_still else (is_timed, UNKNOWN_FRAME_S)
        times = times - times[0] if is_timed else np.arange(len(times)) * step_s
        return {"pane": slot.pane, "title": slot.title, "times": times.round(4).tolist(), "timed": bool(is_timed)}


class Recording(Source):
    """Each of `runs` is shown as a scan."""

    def __init__(self, runs: Iterable[Iterable[Stored]]) -> None:
        super().__init__("saved")
        self._movies: list[_Movie] = []
        sheets = filter(None, map(self._sheets, runs))
        self._scans = [{"id": number, "pipeline": "", "sheets": each} for number, each in enumerate(sheets, 1)]
        if not self._movies:
            raise ValueError("it holds no images")
        self._movies[0].images[0].load().encoded()  # what is wrong with every image is said at once

    def _sheets(self, images: Iterable[Stored]) -> list[dict[str, Any]]:
        sheets: dict[tuple[int, ...], dict[tuple[int, ...], list[Stored]]] = defaultdict(lambda: defaultdict(list))
        for image in images:
            sheets[image.slot.sheet][image.slot.pane].append(image)
        described: list[dict[str, Any]] = []
        for key, panes in sorted(sheets.items()):
            movies = [_Movie(sorted(panes[pane], key=lambda image: image.slot)) for pane in sorted(panes)]
            movies = [movie for movie in movies if movie.images[0].slot.role != "MASK"] or movies  # the maps show it
            for start in range(0, len(movies), MAX_PANES):
                part = movies[start : start + MAX_PANES]
                title = sheet_title(key) + f" ({start // MAX_PANES + 1})" * (len(movies) > MAX_PANES)
                numbered = [movie.described() | {"id": len(self._movies) + n} for n, movie in enumerate(part)]
                described.append({"key": [len(described)], "title": title, "still": bool(key), "movies": numbered})
                self._movies += part
        return described

    def scans(self) -> list[dict[str, Any]]:
        return self._scans

    def favourite(self, shown: int) -> int:
        return len(self._scans)

    def frames(self, wish: Wish, max_bytes: int) -> list[Encoded]:
        frames = []
        while wish.frames and max_bytes > 0:
            movie, index = wish.frames.pop(0)
            if 0 <= movie < len(self._movies) and 0 <= index < len(self._movies[movie].images):
                description, codes = self._encoded(self._movies[movie].images[index].load, wish.scan)
                frames.append(Encoded(description | {"movie": movie, "index": index}, codes))
                max_bytes -= len(codes)
        return frames
