"""DICOM files of one MR image each, as `kostal recon` writes them."""

import contextlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.errors import InvalidDicomError
from pydicom.multival import MultiValue
from pydicom.pixels import apply_modality_lut
from pydicom.valuerep import TM

from ...formats.dicom import COMMENT
from ...formats.dicom_frames import MAX_FILES
from ...mrd.clock import DAY_S
from ..pictures import TITLES, Picture, Slot
from .recording import Stored, check_size, window_for


class _File(NamedTuple):
    instance: int
    path: Path
    slot: Slot  # without its slice
    place: tuple[float, ...]
    frame: int  # in its movie; 0 if it does not say
    time_s: float


def read_run(path: Path) -> list[Stored]:
    """Of one file, or of all below a folder."""
    paths = list(itertools.islice(filter(Path.is_file, path.rglob("*")), MAX_FILES + 1)) if path.is_dir() else [path]
    if len(paths) > MAX_FILES:
        raise ValueError(f"it holds more than {MAX_FILES} files; give the folder of one scan")
    series, studies = defaultdict(list), set()
    for each in paths:
        with contextlib.suppress(InvalidDicomError):
            if (tags := dcmread(each, stop_before_pixels=True)).get("Modality") == "MR" and "Rows" in tags:
                series[tags.get("SeriesInstanceUID")].append(_file(each, tags))
                studies.add((tags.get("PatientID"), tags.get("StudyInstanceUID")))
    # The page names nobody, so it could not tell them apart.
    if len(studies) > 1 or len({files[0].slot.series for files in series.values()}) < len(series):
        raise ValueError("it holds several studies or reconstructions; give the folder of one")
    return [image for files in series.values() for image in _images(sorted(files))]


def _role(tags: Dataset) -> str:
    """Only our own maps are known to be in ms."""
    role = str(tags.ImageType[2]).removesuffix(" MAP") if tags.get("ImageComments") == COMMENT else ""
    return role if role in TITLES else "Image"


def _file(path: Path, tags: Dataset) -> _File:
    if int(tags.get("NumberOfFrames") or 1) > 1 or tags.get("SamplesPerPixel", 1) > 1:
        raise ValueError("it holds enhanced or colour DICOM; export classic files of one grey image each")
    check_size(1, (tags.Rows, tags.Columns))
    is_still = tags.get("ImageComments") == COMMENT and tags.SeriesDescription.startswith("PGDS")
    contrast = max(0, int(tags.get("EchoNumbers") or 1) - 1)
    slot = Slot(int(tags.get("SeriesNumber") or 0), 0, 0, contrast, is_still, _role(tags))
    place = [*tags.get("ImagePositionPatient", ()), *tags.get("ImageOrientationPatient", ())]
    time = TM(tags.get("AcquisitionTime") or "00")
    time_s = 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6
    instance, frame = (int(tags.get(name) or 0) for name in ("InstanceNumber", "TemporalPositionIdentifier"))
    return _File(instance, path, slot, tuple(round(float(value), 2) for value in place), frame, time_s)


def _images(files: list[_File]) -> Iterator[Stored]:
    """DICOM has no counter of planes. One is known by its place, and once it has moved, as the nearest."""
    planes: list[tuple[float, ...]] = []
    taken, counts = defaultdict[tuple[int, int], set[int]](set), Counter[Slot]()
    for file in files:
        used = taken[file.slot.contrast, file.frame]
        if file.place in planes:
            plane = planes.index(file.place)
        elif file.frame > 1 and (free := set(range(len(planes))) - used):
            plane = min(free, key=lambda number: _distance(planes[number], file.place))
            planes[plane] = file.place
        else:
            plane = len(planes)
            planes.append(file.place)
        used.add(plane)
        slot = file.slot._replace(slice=plane)
        repetition, counts[slot] = counts[slot] * slot.is_still, counts[slot] + 1
        time_s = (file.time_s - files[0].time_s + DAY_S / 2) % DAY_S  # also across midnight
        yield Stored(slot._replace(repetition=repetition), time_s, partial(_picture, file.path))


def _distance(one: tuple[float, ...], other: tuple[float, ...]) -> float:
    return sum(abs(a - b) for a, b in zip(one, other, strict=False))


def _picture(path: Path) -> Picture:
    tags = dcmread(path)
    values, role = apply_modality_lut(tags.pixel_array, tags), _role(tags)
    picture = Picture(values, (0, 0), role=role)
    if tags.get("WindowWidth") and "WindowCenter" in tags:
        centre, width = (
            each[0] if isinstance(each, MultiValue) else each for each in (tags.WindowCenter, tags.WindowWidth)
        )
        picture.window = float(centre), float(width)
    else:
        picture.window = window_for(values, role)
    if spacing := tags.get("PixelSpacing"):
        picture.pixel_mm = float(spacing[1]), float(spacing[0])
    if axes := tags.get("ImageOrientationPatient"):
        picture.axes = np.array(axes, float).reshape(2, 3)
    times = {"GADGETRON_TE": tags.get("EchoTime"), "GADGETRON_TI": tags.get("InversionTime")}
    picture.meta = {key: time for key, time in times.items() if time is not None}
    return picture
