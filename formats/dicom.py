"""Images as a folder of DICOM MR files."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import ismrmrd
import numpy as np
from pydicom import Dataset, config, uid
from pydicom.dataset import FileMetaDataset
from pydicom.valuerep import format_number_as_ds

from ..mrd.header import Header
from ..mrd.image_attributes import role_of
from ..mrd.readouts import seconds_between
from .geometry import in_plane_geometry

# Always written, empty if the header lacks them.
_FROM_HEADER = {
    "PatientName": "subjectInformation/patientName",
    "PatientID": "subjectInformation/patientID",
    "PatientBirthDate": "subjectInformation/patientBirthdate",
    "PatientSex": "subjectInformation/patientGender",
    "StudyDate": "studyInformation/studyDate",
    "StudyTime": "studyInformation/studyTime",
    "StudyID": "studyInformation/studyID",
    "AccessionNumber": "studyInformation/accessionNumber",
    "ReferringPhysicianName": "studyInformation/referringPhysicianName",
    "PatientPosition": "measurementInformation/patientPosition",
    "ProtocolName": "measurementInformation/protocolName",
    "Manufacturer": "acquisitionSystemInformation/systemVendor",
}


def _decimals(values: Iterable[float]) -> list[str]:
    return [format_number_as_ds(float(value)) for value in values]


def write_series(images: Iterable[ismrmrd.Image], folder: Path, header: Header) -> None:
    folder.mkdir()
    study = header.text("studyInformation/studyInstanceUID") or uid.generate_uid(None)
    frame_of_reference = header.text("measurementInformation/frameOfReferenceUID") or uid.generate_uid(None)
    series: dict[int, str] = defaultdict(lambda: uid.generate_uid(None))
    first_stamp = None
    for number, image in enumerate(images, 1):
        first_stamp = image.acquisition_time_stamp if first_stamp is None else first_stamp
        with config.disable_value_validation():  # the scanner's own texts and identifiers go through as they are
            file = _described(image, header)
            file.StudyInstanceUID, file.FrameOfReferenceUID = study, frame_of_reference
        file.SeriesInstanceUID, file.InstanceNumber = series[image.image_series_index], number
        file.TriggerTime = _decimals([1000 * seconds_between(first_stamp, image.acquisition_time_stamp)])
        _place(file, image)
        _fill(file, image)
        file.save_as(folder / f"{image.image_series_index:03}_{number:06}.dcm", enforce_file_format=True)


def _described(image: ismrmrd.Image, header: Header) -> Dataset:
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    file.SpecificCharacterSet = "ISO_IR 192"
    file.SOPClassUID, file.SOPInstanceUID = uid.MRImageStorage, uid.generate_uid(None)
    for keyword, path in _FROM_HEADER.items():
        text = header.text(path)
        setattr(file, keyword, text.replace("-", "").replace(":", "") if keyword.endswith(("Date", "Time")) else text)
    for keyword, path in ("RepetitionTime", "sequenceParameters/TR"), ("EchoTime", "sequenceParameters/TE"):
        setattr(file, keyword, _decimals([header.number(path)]) if header.text(path) else None)
    file.Modality, file.MRAcquisitionType, file.ScanningSequence, file.SequenceVariant = "MR", "2D", "RM", "NONE"
    file.ScanOptions = file.EchoTrainLength = file.PositionReferenceIndicator = None
    file.ImageType = ["ORIGINAL", "PRIMARY", "P" if image.image_type == ismrmrd.IMTYPE_PHASE else "M"]
    file.SeriesNumber, file.EchoNumbers = image.image_series_index, image.contrast + 1
    file.SeriesDescription, file.ImageComments = "KOSTAL", "For research; not for diagnosis"
    for keyword, key in ("EchoTime", "GADGETRON_TE"), ("InversionTime", "GADGETRON_TI"):
        if key in image.meta:
            setattr(file, keyword, _decimals(np.ravel(image.meta[key])[:1]))
    if (role := role_of(image)) != "Image":
        file.ImageType = ["DERIVED", "PRIMARY", role if role in ("MASK", "MOCO") else f"{role} MAP"]
        file.SeriesDescription = " ".join(["PGDS", role, str(image.meta.get("KOSTAL_SignalModel", ""))]).strip()
    elif "KOSTAL_Level" in image.meta:
        file.SeriesDescription = "PGDS"
    return file


def _place(file: Dataset, image: ismrmrd.Image) -> None:
    """MRD and DICOM share the patient's axes."""
    axes, spacing, corner = in_plane_geometry(image)
    file.ImageOrientationPatient, file.ImagePositionPatient = _decimals(axes.ravel()), _decimals(corner)
    file.PixelSpacing, file.SliceThickness = _decimals(spacing[::-1]), _decimals(image.field_of_view[2:])


def _fill(file: Dataset, image: ismrmrd.Image) -> None:
    if image.channels != 1 or np.iscomplexobj(image.data):
        raise ValueError("DICOM holds one real channel; write .h5 for complex or uncombined images")
    pixels = image.data[0, 0]
    window = [float(image.meta.get(name, 4096 / share)) for name, share in (("WindowCenter", 2), ("WindowWidth", 1))]
    if image.image_type == ismrmrd.IMTYPE_PHASE and pixels.dtype.kind == "f":
        pixels, window = (pixels / (2 * np.pi) + 0.5) * 4096, [2048, 4096]
    file.set_pixel_data(
        np.rint(pixels).clip(0, 65535).astype(np.uint16), "MONOCHROME2", 16, generate_instance_uid=False
    )
    if "RescaleSlope" in image.meta:  # DICOM's window applies after the rescaling
        slope = float(image.meta["RescaleSlope"])
        file.RescaleSlope, file.RescaleIntercept, file.RescaleType = _decimals([slope]), 0, "ms"
        window = [value * slope for value in window]
    file.WindowCenter, file.WindowWidth = _decimals(window[:1]), _decimals(window[1:])
