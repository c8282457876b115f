"""The magnitude frames of classic and enhanced DICOM MR files, with the times that each vendor's tags give."""

import logging
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.pixels import pixel_array
from pydicom.tag import Tag

from ..mri.arrays import Array

MAX_FILES = 200_000  # a long cardiac study has a tenth of that
PHILIPS_INVERSION, PHILIPS_SCALE, SIEMENS_INVERSION, GE_COMPONENT = 0x20051572, 0x2005100E, 0x00211189, 0x0043102F
_NOT_MAGNITUDE = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY", "PSIR", "MASK"}
_INVERSION_COMMENT = re.compile(r"TIeff\s*(\d+\.?\d*)")
_PREPARATION_COMMENT = re.compile(r"T2 prep\. duration\s*=\s*(\d+\.?\d*)")
_DAMAGE = OSError, EOFError, ValueError, TypeError, LookupError, NotImplementedError, struct.error, BytesLengthException
log = logging.getLogger("kostal")


@dataclass(frozen=True)
class Series:
    uid: str
    number: int
    description: str
    patient: str
    protocol: tuple[str, ...]  # what series must share to be contrasts of one scan, when each holds one time
    is_derived: bool
    is_spin_echo: bool
    is_inverted: bool


@dataclass(frozen=True)
class DicomFrame:
    path: Path
    index: int  # in its file
    uid: str
    instance: int
    series: Series
    shape: tuple[int, int]  # rows, columns
    corner: tuple[float, ...]  # the centre of the first pixel
    axes: tuple[float, ...]  # the directions along a row and down a column
    spacing_mm: tuple[float, ...]  # along those, then the thickness
    rescale: tuple[float, float]  # slope and intercept
    times_ms: dict[str, float]  # by their source

    def pixels(self) -> Array:
        try:
            stored = pixel_array(self.path, index=self.index)
        except (*_DAMAGE, RuntimeError, AttributeError) as error:
            raise ValueError(
                f"the pixels of {self.path} cannot be read ({' '.join(str(error).split())}); export it uncompressed"
            ) from None
        return (stored * self.rescale[0] + self.rescale[1]).astype(np.float32)


class _Tags:
    """A frame's attributes: its own functional groups come before the shared ones, and those before the file's."""

    def __init__(self, file: Dataset, groups: list[Dataset]) -> None:
        # Philips repeats standard attributes in a private group, with other values.
        macros = sorted((e for group in groups for e in group if e.VR == "SQ"), key=lambda e: e.is_private)
        self._sources = [item for macro in macros for item in macro.value[:1]] + [file]

    def values(self, *names: str | int) -> list[Any]:
        """Of the first of these that is present."""
        for tag in map(Tag, names):
            for source in self._sources:
                if tag in source and not (element := source[tag]).is_empty:
                    return list(element.value) if element.VM > 1 else [element.value]
        return []

    def text(self, *names: str | int) -> str:
        return " ".join(map(str, self.values(*names)))

    def numbers(self, name: str, count: int) -> tuple[float, ...]:
        numbers = tuple(map(float, self.values(name)))
        if len(numbers) != count or not np.isfinite(numbers).all():
            raise ValueError(f"it has no valid {name}")
        return numbers

    def number(self, *names: str | int) -> float | None:
        if not (values := self.values(*names)):
            return None
        if isinstance(value := values[0], bytes):  # a private number, in a file that does not state its types
            value = struct.unpack({2: "<h", 4: "<f", 8: "<d"}[len(value)], value)[0]
        return float(value) if np.isfinite(float(value)) else None


def frames_in(folder: Path) -> list[DicomFrame]:
    """Of all files below `folder`, each frame once, in the order of their series and instance numbers."""
    frames: dict[tuple[str, int], DicomFrame] = {}
    damaged = []
    for count, path in enumerate(filter(Path.is_file, folder.rglob("*"))):
        if count >= MAX_FILES:
            raise ValueError(f"{folder} holds more than {MAX_FILES} files; give the folder of one study")
        try:
            frames |= {(frame.uid, frame.index): frame for frame in _frames_of(path)}
        except InvalidDicomError:
            continue
        except _DAMAGE as error:
            damaged.append(f"{path}: {error}")
    if damaged:
        log.warning("%d DICOM files cannot be read and are left out, such as %s", len(damaged), min(damaged))
    return sorted(frames.values(), key=lambda f: (f.series.number, f.series.uid, f.instance, f.uid, f.index))


def _frames_of(path: Path) -> Iterator[DicomFrame]:
    file = dcmread(path, stop_before_pixels=True)
    if file.get("Modality") != "MR" or "Rows" not in file or file.get("SamplesPerPixel", 1) != 1:
        return
    shared, vendor = list(file.get("SharedFunctionalGroupsSequence", [])), str(file.get("Manufacturer", "")).lower()
    for index, own in enumerate(file.get("PerFrameFunctionalGroupsSequence") or [Dataset()]):
        tags = _Tags(file, [own, *shared])
        if not _is_magnitude(tags, vendor) or not tags.values("ImagePositionPatient"):
            continue
        slope, intercept = tags.number("RescaleSlope") or 1, tags.number("RescaleIntercept") or 0
        # Philips's rescaled values are for display. Only its own scale makes series comparable.
        if "philips" in vendor and (scale := tags.number(PHILIPS_SCALE)):
            slope, intercept = 1 / scale, intercept / (slope * scale)
        yield DicomFrame(
            path,
            index,
            str(file.get("SOPInstanceUID") or path),
            int(file.get("InstanceNumber") or 0),
            _series(file, tags),
            (int(file.Rows), int(file.Columns)),
            tags.numbers("ImagePositionPatient", 3),
            tags.numbers("ImageOrientationPatient", 6),
            (*tags.numbers("PixelSpacing", 2)[::-1], tags.number("SliceThickness") or 1),
            (slope, intercept),
            _times(tags, vendor),
        )


def _is_magnitude(tags: _Tags, vendor: str) -> bool:
    kinds = [str(kind).upper() for kind in tags.values("FrameType", "ImageType")]
    # The fourth value names what a computed image shows; the third may call a plain one T1-weighted.
    is_map = any("MAP" in kind for kind in kinds) or bool({"T1", "T2", "T2_STAR", "R2"} & set(kinds[3:4]))
    if is_map or _NOT_MAGNITUDE & {*kinds[2:], tags.text("ComplexImageComponent")}:
        return False
    return not (vendor.startswith("ge") and tags.number(GE_COMPONENT))


def _series(file: Dataset, tags: _Tags) -> Series:
    kinds, scanning = tags.values("FrameType", "ImageType"), tags.values("ScanningSequence")
    description = "".join(filter(str.isprintable, tags.text("SeriesDescription", "ProtocolName")))
    shared = "StudyInstanceUID", "FrameOfReferenceUID", "ScanningSequence", "RepetitionTime", "FlipAngle"
    return Series(
        str(file.get("SeriesInstanceUID", "")),
        int(file.get("SeriesNumber") or 0),
        description,
        f"{file.get('PatientID', '')} {file.get('PatientName', '')}",
        tuple(map(tags.text, shared)),
        is_derived="DERIVED" in kinds or "MOCO" in kinds or "MOCO" in description.upper(),
        is_spin_echo="SE" in scanning or tags.text("EchoPulseSequence") == "SPIN",
        is_inverted="IR" in scanning or tags.text("InversionRecovery") == "YES",
    )


def _times(tags: _Tags, vendor: str) -> dict[str, float]:
    def commented(pattern: re.Pattern[str]) -> float | None:
        found = pattern.search(f"{tags.text('FrameComments')} {tags.text('ImageComments')}")
        return float(found[1]) if found else None

    private = PHILIPS_INVERSION if "philips" in vendor else SIEMENS_INVERSION if "siemens" in vendor else None
    times = {
        "inversion": tags.number("InversionTimes", "InversionTime"),
        "private inversion": tags.number(private) if private else None,
        "commented inversion": commented(_INVERSION_COMMENT),
        "trigger": tags.number("NominalCardiacTriggerDelayTime", "TriggerTime"),
        "preparation": commented(_PREPARATION_COMMENT),
        "echo": tags.number("EffectiveEchoTime", "EchoTime"),
    }
    return {source: time for source, time in times.items() if time is not None}
