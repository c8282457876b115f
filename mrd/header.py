"""The MRD header. It is read leniently: unknown elements and missing ones that nothing here needs do not matter."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from xml.etree import ElementTree

from ..mri.arrays import Shape
from .clock import Clock
from .vendors import Vendor, vendor_named

MATRIX_LIMITS = (16, 1024)
MIN_FOV_MM = 1.5  # a smaller one is in metres, as some versions of KomaMRI write it
MIN_SPACING_MS = 0.2  # no readouts follow faster, so a smaller TR is in seconds


def parse_xml(text: str | bytes, what: str) -> ElementTree.Element:
    """The root element, with namespaces taken off the tags."""
    try:
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{what} is not valid XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _number(text: str, path: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"the MRD header gives no number for {path}")
    return value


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
        return _number(self.text(path), path)

    def numbers(self, path: str) -> tuple[float, ...]:
        """Of all the elements at `path`."""
        return tuple(_number(element.text or "", path) for element in self.root.iterfind(path))

    @property
    def preparation_times(self) -> tuple[float, ...]:
        """The user parameters T2PrepDuration_0, T2PrepDuration_1 and so on."""
        entries = self.root.iterfind("userParameters/*")
        named, times = {e.findtext("name", "").strip(): e.findtext("value", "") for e in entries}, list[float]()
        while (name := f"T2PrepDuration_{len(times)}") in named:
            times.append(_number(named[name], name))
        return tuple(times)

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
            self.size_mm("recon", axis) or default
            for axis, default in zip("xyz", (self.shape[1], self.shape[0], 1), strict=True)
        )
        return x, y, z

    def size_mm(self, space: str, axis: str) -> float:
        """The "encoded" or "recon" field of view along "x", "y" or "z"; 0 if it is missing."""
        sizes = {name: abs(self.number(f"encoding/{space}Space/fieldOfView_mm/{name}", 0)) for name in "xyz"}
        in_metres = axis != "z" and 0 < max(sizes["x"], sizes["y"]) < MIN_FOV_MM
        return sizes[axis] * (1000 if in_metres else 1)

    def limit(self, counter: str, part: str = "maximum") -> int:
        """Of `encodingLimits`; 0 if it is missing."""
        return int(self.number(f"encoding/encodingLimits/{counter}/{part}", 0))

    @cached_property
    def trajectory(self) -> str:
        return self.text("encoding/trajectory").lower()

    @property
    def may_be_cartesian(self) -> bool:
        return self.trajectory in ("cartesian", "other", "")

    @cached_property
    def vendor(self) -> Vendor:
        return vendor_named(self.text("acquisitionSystemInformation/systemVendor"))

    @cached_property
    def spacings_ms(self) -> tuple[float, ...]:
        """The echo spacing and the TR, where they are stated. A segmented scan's TR may be that of a whole shot."""
        stated = []
        for name in "echo_spacing", "TR":
            with contextlib.suppress(ValueError):
                stated.append(self.number(f"sequenceParameters/{name}"))
        return tuple(value if value >= MIN_SPACING_MS else 1000 * value for value in stated if value > 0)

    @cached_property
    def clock(self) -> Clock:
        """Of this scan's time stamps. A chain shows it the readouts, so ask it after they have passed."""
        return Clock([spacing / 1000 for spacing in self.spacings_ms], self.vendor.tick_s)

    @property
    def measurement_id(self) -> str:
        return self.text("measurementInformation/measurementID")

    @property
    def noise_dependency(self) -> str:
        """The measurement that holds this scan's noise, or "". Old headers give only the last part of its ID."""
        for dependency in self.root.iterfind("measurementInformation/measurementDependency"):
            if dependency.findtext("dependencyType", "").strip().lower() == "noise":
                stated = dependency.findtext("measurementID", "").strip()
                study, separator, _ = self.measurement_id.rpartition("_")
                return study + separator + stated if stated and "_" not in stated else stated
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


def header_xml(
    matrix: tuple[int, int, int],
    fov_mm: tuple[float, float, float],
    n_channels: int,
    trajectory: str,
    sequence: Mapping[str, Sequence[float]],
    oversampling: float = 2,
) -> str:
    """The header of a scan whose readouts have this `oversampling`. `matrix` and `fov_mm` are (x, y, z)."""

    root = ElementTree.Element("ismrmrdHeader", xmlns="http://www.ismrm.org/ISMRMRD")
    _add(root, "acquisitionSystemInformation", {"receiverChannels": n_channels})
    _add(root, "experimentalConditions", {"H1resonanceFrequency_Hz": 63_870_000})

    def space(factor: float) -> dict[str, object]:
        return {
            "matrixSize": dict(zip("xyz", (round(factor * matrix[0]), *matrix[1:]), strict=True)),
            "fieldOfView_mm": dict(zip("xyz", (factor * fov_mm[0], *fov_mm[1:]), strict=True)),
        }

    _add(
        root,
        "encoding",
        {"encodedSpace": space(oversampling), "reconSpace": space(1), "encodingLimits": {}, "trajectory": trajectory},
    )
    parameters = ElementTree.SubElement(root, "sequenceParameters")
    for tag, values in sequence.items():
        for value in values:
            _add(parameters, tag, float(value))
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode()


def _add(parent: ElementTree.Element, tag: str, content: object) -> None:
    element = ElementTree.SubElement(parent, tag)
    if isinstance(content, Mapping):
        for item in content.items():
            _add(element, *item)
    else:
        element.text = str(content)


def radial_header_xml(
    shape: Shape, fov_mm: tuple[float, float, float], n_channels: int, tr_ms: float, oversampling: float = 2
) -> str:
    return header_xml((shape[1], shape[0], 1), fov_mm, n_channels, "goldenangle", {"TR": [tr_ms]}, oversampling)
