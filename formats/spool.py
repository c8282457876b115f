"""Images parked on disk, for the formats that must know all images' places before they write the first."""

import contextlib
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import ismrmrd

from ..mrd.clock import Clock
from ..mrd.image_attributes import is_of_mapping, role_of
from .geometry import Placement


@dataclass
class Parked:
    head: ismrmrd.ImageHeader
    role: str
    of_mapping: bool
    placement: Placement
    _file: IO[bytes]
    _offset: int
    time_s: float = 0  # since the first image

    def load(self) -> ismrmrd.Image:
        self._file.seek(self._offset)
        meta, pixels = pickle.load(self._file)  # the file is this process's own, and has no name
        return ismrmrd.Image(self.head, meta=ismrmrd.Meta(meta), data=pixels)


@contextlib.contextmanager
def parked(images: Iterable[ismrmrd.Image], folder: Path, clock: Clock) -> Iterator[list[Parked]]:
    with tempfile.TemporaryFile(dir=folder) as file:
        entries = []
        for image in images:
            head = ismrmrd.ImageHeader.from_buffer_copy(image._head)
            entries.append(Parked(head, role_of(image), is_of_mapping(image), Placement.of(image), file, file.tell()))
            pickle.dump((dict(image.meta), image.data), file)
        # The clock is asked last, when it has seen the readouts.
        for entry in entries:
            entry.time_s = clock.seconds_between(
                entries[0].head.acquisition_time_stamp, entry.head.acquisition_time_stamp
            )
        yield entries
