"""The images of an MRD file, as `kostal recon` and the Gadgetron client write it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import h5py
import ismrmrd

from ...mrd.clock import Clock
from ...mrd.files import image_groups, open_hdf5
from ...mrd.image_attributes import is_of_mapping, role_of
from ..pictures import Picture, Slot
from .recording import Stored, check_size, window_for


def series_by_run(file: h5py.File, group: str | None) -> dict[str, list[h5py.Group]]:
    """The client adds a group to its output for each run."""
    runs = defaultdict(list)
    for series in image_groups(file):
        if group is None or group.strip("/") == series.parent.name[1:]:
            runs[series.parent.name].append(series)
    return runs


def read_runs(path: Path, group: str | None, files: ExitStack) -> list[list[Stored]]:
    runs = []
    for name, of_run in series_by_run(files.enter_context(open_hdf5(path)), group).items():
        dataset = files.enter_context(ismrmrd.Dataset(str(path), name, mode="r"))
        runs.append([image for series in of_run for image in _images(dataset, series)])
    return runs


def _images(dataset: ismrmrd.Dataset, series: h5py.Group) -> Iterator[Stored]:
    # A run that was cut off may have left half an image.
    count, (_, _, n_partitions, *shape) = min(map(len, series.values())), series["data"].shape
    if not count:
        return
    check_size(count * n_partitions, shape)
    read = partial(dataset.read_image, series.name.rpartition("/")[2])
    first, clock = read(0), Clock()
    is_still, role = is_of_mapping(first) or n_partitions > 1, role_of(first)

    @cache
    def common_window() -> tuple[float, float]:
        return window_for(Picture.of(read(count // 2)).values, role)

    def load(number: int, partition: int) -> Picture:
        picture = Picture.of(read(number), partition)
        if not any(key.endswith("WindowWidth") for key in picture.meta):
            picture.window = common_window()
        return picture

    for number, record in enumerate(series["header"][:count]):
        head = ismrmrd.ImageHeader.from_buffer_copy(record.tobytes())
        slot = Slot.of(head, is_still, role)
        time_s = clock.seconds_between(first.acquisition_time_stamp, head.acquisition_time_stamp)
        for z in range(n_partitions):
            yield Stored(slot._replace(slice=slot.slice * n_partitions + z), time_s, partial(load, number, z))
