"""The patient, study and scanner of an MRD header, as valid DICOM attributes."""

import logging
import re
from xml.etree import ElementTree

from pydicom import Dataset, config, uid
from pydicom.datadict import dictionary_VR
from pydicom.valuerep import MAX_VALUE_LEN, validate_value

from ..mrd.header import Header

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
_UIDS = {
    "StudyInstanceUID": "studyInformation/studyInstanceUID",
    "FrameOfReferenceUID": "measurementInformation/frameOfReferenceUID",
}
_DESCRIPTIONS = "ProtocolName", "Manufacturer"  # these may be shortened; a shortened identifier could be another's
_SEXES = {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O", "OTHER": "O"}
_ZONE = re.compile(r"(Z|[+-]\d\d:\d\d)$")
log = logging.getLogger("kostal")


def study_of(header: Header) -> Dataset:
    """What DICOM cannot hold is left empty, with a warning that names the field and not its value."""
    study = Dataset()
    study.SpecificCharacterSet = "ISO_IR 192"
    for keyword, path in _FROM_HEADER.items():
        text = _spelled(keyword, header.text(path))
        if not _is_valid(keyword, text):
            log.warning("the header's %s is not valid in DICOM, so %s is left empty", path, keyword)
            text = ""
        setattr(study, keyword, text)
    for keyword, path in _UIDS.items():
        text = header.text(path)
        if text and not _is_valid(keyword, text):
            log.warning("the header's %s is not a DICOM UID, so one is derived from it", path)
            text = uid.generate_uid(entropy_srcs=[text])  # the same for every scan of the study
        setattr(study, keyword, text or uid.generate_uid(None))
    return study


def header_of(file: Dataset) -> Header:
    """The reverse of `study_of`, with the field strength."""
    root = ElementTree.Element("ismrmrdHeader")
    field = {"MagneticFieldStrength": "acquisitionSystemInformation/systemFieldStrength_T"}
    for keyword, path in (_FROM_HEADER | _UIDS | field).items():
        if value := file.get(keyword):
            section, name = path.split("/")
            parent = root.find(section)
            ElementTree.SubElement(
                ElementTree.SubElement(root, section) if parent is None else parent, name
            ).text = str(value)
    return Header(root)


def _spelled(keyword: str, text: str) -> str:
    text, kind = " ".join(text.split()), dictionary_VR(keyword)
    if kind in ("DA", "TM"):
        digits, point, fraction = re.sub("[-:]", "", _ZONE.sub("", text)).partition(".")
        return digits + point + fraction[:6]
    if keyword in _DESCRIPTIONS:
        return text.replace("\\", "/").encode()[: MAX_VALUE_LEN[kind]].decode(errors="ignore")
    if keyword == "PatientSex":
        return _SEXES.get(text.upper(), "")
    return text.upper() if kind == "CS" else text


def _is_valid(keyword: str, text: str) -> bool:
    try:
        validate_value(dictionary_VR(keyword), text, config.RAISE)
    except ValueError:
        return False
    return text.isprintable() and "\\" not in text  # a backslash would begin a second value
