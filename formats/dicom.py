"""Images as a folder of DICOM MR files."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path

import ismrmrd
import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.dataset import FileMetaDataset
from pydicom.errors import InvalidDicomError
from pydicom.valuerep import format_number_as_ds

from ..mrd.clock import DAY_S
from ..mrd.header import Header
from ..mrd.image_attributes import provenance_in, provenance_record, role_of, unit_of, window_of
from .dicom_study import study_of
from .frame_time import frame_time_s
from .geometry import Placement
from .spool import Parked, parked

COMMENT = "For research; not for diagnosis"  # every release has written it, so it also marks a file as ours
PRIVATE_GROUP, PRIVATE_CREATOR = 0x0071, "KOSTAL"
_FILE_NAME = re.compile(r"\d{3,5}_\d{6,}\.dcm")
_MAX_LONG_STRING = 64


def _decimals(values: Iterable[float]) -> list[str]:
    return [format_number_as_ds(float(value)) for value in values]


def is_ours(path: Path) -> bool:
    """Whether `write_series` wrote this file."""
    if not (_FILE_NAME.fullmatch(path.name) and path.is_file()):
        return False
    try:
        return dcmread(path, specific_tags=["ImageComments"]).get("ImageComments") == COMMENT
    except (InvalidDicomError, EOFError, OSError):
        return False


def write_series(images: Iterable[ismrmrd.Image], folder: Path, header: Header) -> None:
    folder.mkdir()
    study, series = study_of(header), defaultdict[int, list[Parked]](list)
    with parked(map(_checked, images), folder.parent, header.clock) as entries:
        for entry in entries:
            series[entry.head.image_series_index].append(entry)
        for index, of_series in series.items():
            series_uid = uid.generate_uid(None)
            for number, (entry, timing) in enumerate(_in_order(of_series, header), 1):
                image = entry.load()
                file = _described(image, header)
                file.update(study)
                file.update(timing)
                file.SeriesInstanceUID, file.InstanceNumber = series_uid, number
                _record_provenance(file, image)
                _place(file, entry.placement, image.field_of_view[2])
                _fill(file, image)
                file.save_as(folder / f"{index:03}_{number:06}.dcm", enforce_file_format=True)


def _checked(image: ismrmrd.Image) -> ismrmrd.Image:
    if image.data.shape[:2] != (1, 1) or np.iscomplexobj(image.data):
        raise ValueError("DICOM holds one real 2-D channel; write .h5 for complex, uncombined or 3-D images")
    return image


def _in_order(entries: list[Parked], header: Header) -> Iterator[tuple[Parked, Dataset]]:
    """A series volume by volume, each through space, as converters expect; with the attributes that say when.

    There is no TriggerTime: nothing here is gated, and converters split a stack wherever it differs.
    """
    movies: dict[tuple[int, int, int], list[Parked]] = defaultdict(list)
    for entry in entries:
        movies[entry.head.set, entry.head.contrast, entry.head.slice].append(entry)
    longest = max(movies.values(), key=len)
    step_s = frame_time_s([entry.time_s for entry in longest], header, longest[0].load().meta)
    frames = [(key[:2], frame, entry) for key, movie in movies.items() for frame, entry in enumerate(movie, 1)]
    for _, frame, entry in sorted(frames, key=lambda each: (*each[:2], each[2].placement.depth_mm)):
        timing = Dataset()
        timing.AcquisitionNumber = frame
        if stamp := entry.head.acquisition_time_stamp:
            since_midnight = timedelta(seconds=stamp * header.clock.tick_s % DAY_S)
            timing.AcquisitionTime = f"{datetime.min + since_midnight:%H%M%S.%f}"
        if len(longest) > 1:
            timing.TemporalPositionIdentifier, timing.NumberOfTemporalPositions = frame, len(longest)
        if step_s:
            timing.TemporalResolution = _decimals([1000 * step_s])
        yield entry, timing


def _described(image: ismrmrd.Image, header: Header) -> Dataset:
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    file.SOPClassUID, file.SOPInstanceUID = uid.MRImageStorage, uid.generate_uid(None)
    for keyword, path in ("RepetitionTime", "sequenceParameters/TR"), ("EchoTime", "sequenceParameters/TE"):
        setattr(file, keyword, _decimals([header.number(path)]) if header.text(path) else None)
    for keyword, key in ("EchoTime", "GADGETRON_TE"), ("InversionTime", "GADGETRON_TI"):
        if key in image.meta:
            setattr(file, keyword, _decimals(np.ravel(image.meta[key])[:1]))
    file.Modality, file.MRAcquisitionType, file.SequenceVariant = "MR", "2D", "NONE"
    file.ScanningSequence = ["RM", "IR"] if "InversionTime" in file else "RM"
    file.ScanOptions = file.EchoTrainLength = file.PositionReferenceIndicator = file.Laterality = None
    file.ImageType = ["ORIGINAL", "PRIMARY", "P" if image.image_type == ismrmrd.IMTYPE_PHASE else "M"]
    file.SeriesNumber, file.EchoNumbers = image.image_series_index, image.contrast + 1
    description, file.ImageComments = "PGDS" if "KOSTAL_Level" in image.meta else "KOSTAL", COMMENT
    if (role := role_of(image)) != "Image":
        code = re.sub("[^A-Z0-9]", "_", role.upper())[:12]
        file.ImageType = ["DERIVED", "PRIMARY", code if role in ("MASK", "MOCO") else f"{code} MAP"]
        description = f"PGDS {code} {image.meta.get('KOSTAL_SignalModel', '')}".strip()
    file.SeriesDescription = description[:_MAX_LONG_STRING]
    return file


def _record_provenance(file: Dataset, image: ismrmrd.Image) -> None:
    if runs := provenance_in(image.meta):
        file.SoftwareVersions = runs[-1].version
        record = json.dumps(provenance_record(image.meta))
        file.private_block(PRIVATE_GROUP, PRIVATE_CREATOR, create=True).add_new(1, "UT", record)


def _place(file: Dataset, placement: Placement, thickness_mm: float) -> None:
    """MRD and DICOM share the patient's axes."""
    file.ImageOrientationPatient = _decimals(placement.axes.ravel())
    file.ImagePositionPatient, file.SliceLocation = _decimals(placement.corner), _decimals([placement.depth_mm])
    file.PixelSpacing, file.SliceThickness = _decimals(placement.spacing[::-1]), _decimals([thickness_mm])


def _fill(file: Dataset, image: ismrmrd.Image) -> None:
    pixels, window = image.data[0, 0], window_of(image)
    if image.image_type == ismrmrd.IMTYPE_PHASE and pixels.dtype.kind == "f":
        pixels, window = (pixels / (2 * np.pi) + 0.5) * 4096, (2048, 4096)
    file.set_pixel_data(
        np.rint(pixels).clip(0, 65535).astype(np.uint16), "MONOCHROME2", 16, generate_instance_uid=False
    )
    slope = float(image.meta.get("RescaleSlope", 1))
    if "RescaleSlope" in image.meta:
        file.RescaleSlope, file.RescaleIntercept, file.RescaleType = _decimals([slope]), 0, unit_of(role_of(image))
    # DICOM's window applies after the rescaling, and is at least 1 wide.
    file.WindowCenter, file.WindowWidth = _decimals([window[0] * slope]), _decimals([max(1, window[1] * slope)])
