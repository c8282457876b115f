"""Writing images as MRD, GIF, PNG, DICOM or NIfTI, by the output's suffix."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, pairwise
from pathlib import Path

import h5py
import ismrmrd
import numpy as np
from ismrmrd import hdf5
from PIL import Image, ImageDraw

from ..gadgets.header import Header
from ..gadgets.messages import seconds_between, series_of
from ..mri.arrays import Array

MOST_GIF_READOUTS = 100_000
Writer = Callable[[Iterable[ismrmrd.Image], Path, Header], None]


def writer_for(path: Path, n_readouts: int) -> Writer:
    writers = {".h5": write_mrd, ".mrd": write_mrd, ".gif": write_gif, ".png": write_png, ".dcm": write_dicom}
    writers |= {".nii": write_nifti, ".nii.gz": write_nifti}
    suffix = ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()
    if suffix not in writers:
        raise ValueError(f"the output's suffix picks its format, and must be one of {', '.join(writers)}")
    if suffix == ".gif" and n_readouts > MOST_GIF_READOUTS:
        raise ValueError(f"a GIF is built in memory, from at most {MOST_GIF_READOUTS} readouts; write .h5 instead")
    return writers[suffix]


def write_mrd(images: Iterable[ismrmrd.Image], path: Path, _header: Header) -> None:
    """The layout of `gadgetron_ismrmrd_client -G dataset`."""
    series: dict[int, dict[str, h5py.Dataset]] = {}  # `ismrmrd.Dataset` would look them up anew for each image
    with h5py.File(path, "w") as file:
        for image in images:
            attributes, number = image.attribute_string, image.image_series_index
            image._head.attribute_string_len = len(attributes.encode())
            rows = {
                "header": np.frombuffer(image._head, hdf5.image_header_dtype),
                "attributes": np.array([attributes], h5py.string_dtype()),
                "data": np.ascontiguousarray(image.data).view(hdf5.get_hdf5type(image.data_type))[None],
            }
            if number not in series:
                group = file.create_group(f"dataset/image_{number}")
                series[number] = {
                    name: group.create_dataset(
                        name,
                        (0, *row.shape[1:]),
                        row.dtype,
                        maxshape=(None, *row.shape[1:]),
                        chunks=row.shape if name == "data" else (64,),
                    )
                    for name, row in rows.items()
                }
            if series[number]["data"].shape[1:] != image.data.shape:
                raise ValueError(f"series {number} has images of different sizes, which an MRD file cannot hold")
            for name, table in series[number].items():
                table.resize(len(table) + 1, 0)
                table[-1:] = rows[name]


def write_dicom(images: Iterable[ismrmrd.Image], path: Path, header: Header) -> None:
    from .dicom import write_series

    write_series(images, path, header)


def write_nifti(images: Iterable[ismrmrd.Image], path: Path, _header: Header) -> None:
    from .nifti import write_volumes

    write_volumes(images, path)


def grey(image: ismrmrd.Image) -> Array:
    """8-bit (y, x) through the image's own window, with channels side by side."""
    pixels = np.hstack(list(image.data[:, 0]))
    pixels = np.abs(pixels) if np.iscomplexobj(pixels) else pixels.astype(np.float32)
    width = float(image.meta.get("WindowWidth", pixels.max() or 1))
    centre = float(image.meta.get("WindowCenter", width / 2))
    return (255 * ((pixels - centre) / width + 0.5).clip(0, 1)).round().astype(np.uint8)


def _by_series(images: Iterable[ismrmrd.Image], most: int | None) -> list[deque[tuple[int, Array]]]:
    movies: dict[object, deque[tuple[int, Array]]] = defaultdict(lambda: deque(maxlen=most))
    for image in images:
        movies[image.image_series_index, series_of(image)].append((image.acquisition_time_stamp, grey(image)))
    return list(movies.values())


def _as_maps(images: Iterable[ismrmrd.Image], path: Path) -> Iterable[ismrmrd.Image] | None:
    """Draw the images if they are of a mapping scan; otherwise give them back."""
    rest = iter(images)
    first = next(rest)
    if not any(key in first.meta for key in ("KOSTAL_Level", "GADGETRON_TE", "GADGETRON_TI")):
        return chain([first], rest)
    from .map_picture import save_picture

    save_picture([first, *rest], path)
    return None


def write_png(images: Iterable[ismrmrd.Image], path: Path, _header: Header) -> None:
    """The last image of each slice, side by side."""
    if frames := _as_maps(images, path):
        save_movie([[movie[0][1]] for movie in _by_series(frames, 1)], path)


def write_gif(images: Iterable[ismrmrd.Image], path: Path, _header: Header) -> None:
    """Each slice's movie, side by side, at about the scan's own pace."""
    if not (frames := _as_maps(images, path)):
        return
    movies = _by_series(frames, None)
    stamps = [stamp for stamp, _ in movies[0]]
    gaps = [seconds_between(*pair) for pair in pairwise(stamps)]
    save_movie([[picture for _, picture in movie] for movie in movies], path, 1000 * float(np.median(gaps or 0)) or 34)


def save_movie(movies: Sequence[Sequence[Array]], path: Path, frame_ms: float = 34, labels: Sequence[str] = ()) -> None:
    """8-bit `movies` side by side: all frames as a GIF, or the last as a PNG."""
    n_frames = max(map(len, movies))
    pages = []
    for number in range(n_frames) if path.suffix.lower() == ".gif" else [n_frames - 1]:
        pages.append(Image.fromarray(np.hstack([movie[min(number, len(movie) - 1)] for movie in movies])))
        for column, label in enumerate(labels):
            ImageDraw.Draw(pages[-1]).text((4 + column * movies[0][0].shape[1], 2), label, 255)
    if len(pages) == 1:
        pages[0].save(path)
    else:
        # A GIF counts in hundredths of a second.
        ends = np.round(np.arange(len(pages) + 1) * np.clip(frame_ms, 20, 2000), -1)
        pages[0].save(path, save_all=True, append_images=pages[1:], duration=np.diff(ends).tolist(), loop=0)
