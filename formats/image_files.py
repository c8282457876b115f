"""Writing images as MRD, GIF, PNG, DICOM or NIfTI, by the output's suffix."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import h5py
import ismrmrd
import numpy as np
from ismrmrd import hdf5
from PIL import Image, ImageDraw

from ..mrd.files import append_rows
from ..mrd.header import Header
from ..mrd.image_attributes import is_of_mapping, window_of
from ..mri.arrays import Array
from .frame_time import frame_time_s
from .picture_notes import notes_of

MAX_GIF_READOUTS = 100_000
MAX_PICTURE_BYTES = 1 << 30  # of pixels held for a picture or a movie; encoding takes up to three times that
BLOCK_BYTES = 4 << 20
Writer = Callable[[Iterable[ismrmrd.Image], Path, Header], None]


def writer_for(path: Path, n_readouts: int) -> Writer:
    writers = {".h5": write_mrd, ".mrd": write_mrd, ".gif": write_picture, ".png": write_picture, ".dcm": write_dicom}
    writers |= {".nii": write_nifti, ".nii.gz": write_nifti}
    suffix = ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()
    if suffix not in writers:
        raise ValueError(f"the output's suffix picks its format, and must be one of {', '.join(writers)}")
    if suffix == ".gif" and n_readouts > MAX_GIF_READOUTS:
        raise ValueError(f"a GIF is built in memory, from at most {MAX_GIF_READOUTS} readouts; write .h5 instead")
    return writers[suffix]


def write_mrd(images: Iterable[ismrmrd.Image], path: Path, _header: Header) -> None:
    """The layout of `gadgetron_ismrmrd_client -G dataset`."""
    waiting: dict[int, list[ismrmrd.Image]] = defaultdict(list)  # by series; HDF5 takes as long for one as for many
    with h5py.File(path, "w") as file:
        for image in images:
            (block := waiting[image.image_series_index]).append(image)
            if len(block) * image.data.nbytes >= BLOCK_BYTES // len(waiting):
                append_images(file, block)
        for block in filter(None, waiting.values()):
            append_images(file, block)


def append_images(file: h5py.File, images: list[ismrmrd.Image]) -> None:
    """Move images of one series from the list to the file."""
    first, attributes = images[0], [image.attribute_string for image in images]
    group = file.require_group(f"dataset/image_{first.image_series_index}")
    shape = group["data"].shape[1:] if "data" in group else first.data.shape
    for image, text in zip(images, attributes, strict=True):
        image._head.attribute_string_len = len(text.encode())
        if image.data.shape != shape:
            raise ValueError(f"series {first.image_series_index} has images of several sizes; write .dcm instead")
    for name, rows in {
        "header": np.frombuffer(b"".join(bytes(image._head) for image in images), hdf5.image_header_dtype),
        "attributes": np.array(attributes, h5py.string_dtype()),
        "data": np.array([image.data for image in images], first.data.dtype).view(hdf5.get_hdf5type(first.data_type)),
    }.items():
        append_rows(group, name, rows)
    images.clear()


def write_dicom(images: Iterable[ismrmrd.Image], path: Path, header: Header) -> None:
    from .dicom import write_series

    write_series(images, path, header)


def write_nifti(images: Iterable[ismrmrd.Image], path: Path, header: Header) -> None:
    from .nifti import write_volumes

    write_volumes(images, path, header)


def grey(image: ismrmrd.Image) -> Array:
    """8-bit (y, x) through the image's own window, with channels side by side."""
    pixels = np.hstack(list(image.data[:, 0]))
    pixels = np.abs(pixels) if np.iscomplexobj(pixels) else pixels.astype(np.float32)
    centre, width = window_of(image)
    return (255 * ((pixels - centre) / width + 0.5).clip(0, 1)).round().astype(np.uint8)


def _by_series(images: Iterable[ismrmrd.Image], most: int | None) -> list[deque[tuple[int, Array]]]:
    movies: dict[object, deque[tuple[int, Array]]] = defaultdict(lambda: deque(maxlen=most))
    for image in images:
        series = image.image_series_index, image.slice, image.set, image.contrast
        movies[series].append((image.acquisition_time_stamp, grey(image)))
    return list(movies.values())


def _bounded(images: Iterable[ismrmrd.Image], bytes_a_pixel: int) -> Iterator[ismrmrd.Image]:
    n_bytes = 0
    for image in images:
        if (n_bytes := n_bytes + bytes_a_pixel * image.data.size) > MAX_PICTURE_BYTES:
            raise ValueError(f"a picture is built in memory, from at most {MAX_PICTURE_BYTES >> 30} GB; write .h5")
        yield image


def write_picture(images: Iterable[ismrmrd.Image], path: Path, header: Header) -> None:
    """Slices side by side: their movies at about the scan's own pace as a GIF, or their last images as a PNG."""
    rest = iter(images)
    first = next(rest)
    if is_of_mapping(first):
        from .map_picture import save_picture

        save_picture(list(_bounded(chain([first], rest), first.data.itemsize)), path)
        return
    frames = chain([first], rest)
    movies = _by_series(_bounded(frames, 1), None) if path.suffix.lower() == ".gif" else _by_series(frames, 1)
    times_s = [header.clock.seconds_between(movies[0][0][0], stamp) for stamp, _ in movies[0]]
    frame_ms = 1000 * frame_time_s(times_s, header, first.meta) or 34
    save_movie([[picture for _, picture in movie] for movie in movies], path, frame_ms, meta=first.meta)


def save_movie(
    movies: Sequence[Sequence[Array]],
    path: Path,
    frame_ms: float = 34,
    labels: Sequence[str] = (),
    meta: Mapping[str, Any] | None = None,
) -> None:
    """8-bit `movies` side by side: all frames as a GIF, or the last as a PNG. `meta` gives the provenance."""
    notes = notes_of(meta or {})
    n_frames = max(map(len, movies))
    pages = []
    for number in range(n_frames) if path.suffix.lower() == ".gif" else [n_frames - 1]:
        pages.append(Image.fromarray(np.hstack([movie[min(number, len(movie) - 1)] for movie in movies])))
        for column, label in enumerate(labels):
            ImageDraw.Draw(pages[-1]).text((4 + column * movies[0][0].shape[1], 2), label, 255)
    if len(pages) == 1:
        pages[0].save(path, **notes)
    else:
        # A GIF counts in hundredths of a second.
        ends = np.round(np.arange(len(pages) + 1) * np.clip(frame_ms, 20, 2000), -1)
        pages[0].save(path, save_all=True, append_images=pages[1:], duration=np.diff(ends).tolist(), loop=0, **notes)
