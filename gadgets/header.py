"""The MRD header. It is read leniently: unknown elements and missing ones that nothing here needs do not matter."""

import math
from dataclasses import dataclass
from functools import cached_property
from xml.etree import ElementTree

from ..mri.arrays import Shape

MATRIX_LIMITS = (16, 1024)


def parse_xml(text: str | bytes, what: str) -> ElementTree.Element:
    """The root element, with namespaces taken off the tags."""
    try:
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{what} is not valid XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


@dataclass
class Header:
    root: ElementTree.Element

    @classmethod
    def parse(cls, xml: str | bytes) -> "Header":
        root = parse_xml(xml.rstrip("\0") if isinstance(xml, str) else xml.rstrip(b"\0"), "the MRD header")
        if root.tag != "ismrmrdHeader":
            raise ValueError(f"the MRD header starts with <{root.tag[:40]}>, not <ismrmrdHeader>")
        return cls(root)

    def text(self, path: str) -> str:
        return (self.root.findtext(path) or "").strip()

    def number(self, path: str, default: float | None = None) -> float:
        if not self.text(path) and default is not None:
            return default
        try:
            value = float(self.text(path))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise ValueError(f"the MRD header gives no number for {path}")
        return value

    @cached_property
    def shape(self) -> Shape:
        """The recon matrix, (y, x)."""
        y, x = (int(self.number(f"encoding/reconSpace/matrixSize/{axis}")) for axis in "yx")
        if not MATRIX_LIMITS[0] <= min(y, x) <= max(y, x) <= MATRIX_LIMITS[1]:
            raise ValueError(
                f"the recon matrix is {x} x {y}; sides must be from {MATRIX_LIMITS[0]} to {MATRIX_LIMITS[1]}"
            )
        return y, x

    @cached_property
    def fov_mm(self) -> tuple[float, float, float]:
        """The recon field of view, (x, y, z). Where it is missing, pixels count as 1 mm."""
        x, y, z = (
            abs(self.number(f"encoding/reconSpace/fieldOfView_mm/{axis}", 0)) or default
            for axis, default in zip("xyz", (self.shape[1], self.shape[0], 1), strict=True)
        )
        return x, y, z

    @property
    def trajectory(self) -> str:
        return self.text("encoding/trajectory").lower()

    @property
    def measurement_id(self) -> str:
        return self.text("measurementInformation/measurementID")

    @property
    def noise_dependency(self) -> str:
        """The measurement that holds this scan's noise, or ""."""
        for dependency in self.root.iterfind("measurementInformation/measurementDependency"):
            if dependency.findtext("dependencyType", "").strip().lower() == "noise":
                return dependency.findtext("measurementID", "").strip()
        return ""

    @property
    def coil_names(self) -> list[str]:
        return [
            label.findtext("coilName", "").strip()
            for label in self.root.iterfind("acquisitionSystemInformation/coilLabel")
        ]

    @property
    def user_numbers(self) -> list[float]:
        """The values of the floating-point user parameters, the trajectory's among them."""
        texts = (entry.findtext("value", "").strip() for entry in self.root.iter("userParameterDouble"))
        return [float(text) for text in texts if text.replace(".", "", 1).isdecimal()]


def radial_header_xml(shape: Shape, fov_mm: tuple[float, float, float], n_channels: int, tr_ms: float) -> str:
    """The header of a golden-angle scan with twofold readout oversampling."""

    def space(oversampling: int) -> str:
        return (
            f"<matrixSize><x>{oversampling * shape[1]}</x><y>{shape[0]}</y><z>1</z></matrixSize><fieldOfView_mm>"
            f"<x>{oversampling * fov_mm[0]}</x><y>{fov_mm[1]}</y><z>{fov_mm[2]}</z></fieldOfView_mm>"
        )

    return (
        '<?xml version="1.0"?><ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><acquisitionSystemInformation>'
        f"<receiverChannels>{n_channels}</receiverChannels></acquisitionSystemInformation>"
        "<experimentalConditions><H1resonanceFrequency_Hz>63870000</H1resonanceFrequency_Hz></experimentalConditions>"
        f"<encoding><encodedSpace>{space(2)}</encodedSpace><reconSpace>{space(1)}</reconSpace><encodingLimits/>"
        f"<trajectory>goldenangle</trajectory></encoding><sequenceParameters><TR>{tr_ms}</TR></sequenceParameters>"
        "</ismrmrdHeader>"
    )
