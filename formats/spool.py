"""Images parked on disk, for the formats that must know all images' places before they write the first."""

import contextlib
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import ismrmrd
import numpy as np

from ..mrd.image_attributes import is_of_mapping, role_of
from ..mrd.readouts import seconds_between
from .geometry import Placement

GAP_TOLERANCE = 0.25  # of the usual gap between frames: more than the stamps' rounding, less than a missing frame


@dataclass(frozen=True)
class Parked:
    head: ismrmrd.ImageHeader
    role: str
    of_mapping: bool
    placement: Placement
    time_s: float  # since the first image
    _file: IO[bytes]
    _offset: int

    def load(self) -> ismrmrd.Image:
        self._file.seek(self._offset)
        meta, pixels = pickle.load(self._file)  # the file is this process's own, and has no name
        return ismrmrd.Image(self.head, meta=ismrmrd.Meta(meta), data=pixels)


@contextlib.contextmanager
def parked(images: Iterable[ismrmrd.Image], folder: Path) -> Iterator[list[Parked]]:
    with tempfile.TemporaryFile(dir=folder) as file:
        entries: list[Parked] = []
        for image in images:
            head, offset = ismrmrd.ImageHeader.from_buffer_copy(image._head), file.seek(0, os.SEEK_END)
            first = entries[0].head if entries else head
            time_s = seconds_between(first.acquisition_time_stamp, head.acquisition_time_stamp)
            entries.append(
                Parked(head, role_of(image), is_of_mapping(image), Placement.of(image), time_s, file, offset)
            )
            pickle.dump((dict(image.meta), image.data), file)
        yield entries


def frame_time_s(times_s: Sequence[float]) -> float:
    """The time from frame to frame, without pauses or a short last frame; 0 if the stamps do not tell it."""
    gaps = np.diff(times_s)
    if not len(gaps) or (usual := np.sort(gaps)[len(gaps) // 2]) <= 0:
        return 0
    return float(gaps[abs(gaps - usual) <= GAP_TOLERANCE * usual].mean())
