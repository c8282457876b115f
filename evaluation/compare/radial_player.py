"""A radial slice's movies for the page: as the methods gave them, each frame at its own time."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...formats.player import pack_movie
from ...gadgets.messages import Frame
from ...mrd.header import Header
from ...mri.arrays import Array
from ..case import Case, Movies
from ..movie_case import Movie

BITS = 10  # leave room to window, and take two thirds of the bytes of 12


def _shown(frames: Sequence[Frame], count: int) -> slice:
    """Around the first change of plane, or else the end."""
    change = next((number for number, frame in enumerate(frames) if number and frame.restart), len(frames))
    first = max(0, min(change - count // 3, len(frames) - count))
    return slice(first, min(first + count, len(frames)))


def add_player(
    case: Case, movies: Mapping[str, Movie], frames: Sequence[Frame], times_s: Array, header: Header, max_pixels: int
) -> None:
    """`times_s` are those of `frames`. The movies together have about `max_pixels` at most."""
    shape = header.shape
    shown = _shown(frames, max(1, max_pixels // (len(movies) * shape[0] * shape[1])))
    start_s, stop_s = times_s[shown].min(), times_s[shown].max()
    geometries = {(tuple(frame.heads[-1].read_dir), tuple(frame.heads[-1].phase_dir)) for frame in frames[shown]}
    axes, pixel_mm = geometries.pop() if len(geometries) == 1 else None, np.divide(header.fov_mm[:2], shape[::-1])
    packed, delays_s = [], []
    for title, movie in movies.items():
        part = movie.between(start_s, stop_s)
        if len(part.pixels):
            window = part.white / 2, part.white
            packed.append(
                pack_movie(
                    part.pixels,
                    part.times_s,
                    title=title,
                    window=window,
                    pixel_mm=pixel_mm.tolist(),
                    axes=axes,
                    bits=BITS,
                )
            )
            delays_s.append(float(np.nan_to_num(case.score(title, "frame_ms"))) / 1000)
        else:
            case.notes.append(f"{title} has no image by the end of the frames that are shown.")
    which = f"All {len(frames)} frames are shown" if len(frames) > 1 else "The scan's one frame is shown"
    if len(frames[shown]) < len(frames):
        which = (
            f"To keep the page small, only frames {shown.start + 1} to {shown.stop} of {len(frames)} are shown; "
            "the scores use them all. They appear"
        )
    caption = (
        f"{which} as each method gave them, in a window that suits its brightness. An image appears at the time of its "
        "last spoke, and stays until the method's next."
    )
    case.players.append(Movies(caption, packed, delays_s))
