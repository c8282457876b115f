"""A Siemens measurement's protocol as an MRD header, with the meanings that siemens_to_ismrmrd gives its elements."""

import functools
import math
import operator
import re
from typing import Any

import ismrmrd
from ismrmrd import xsd

from .source import Encoding

NOISE_BANDWIDTH = 0.793  # of the receivers' filter, as a share of the sampling rate
_TRAJECTORIES = {1: "cartesian", 2: "radial", 4: "spiral"}
_SEQUENCE_TYPES = {1: "Flash", 2: "SSFP", 4: "EPI", 8: "TurboSpinEcho"}
_VOLUME = 4  # sKSpace.ucDimension
_NOISE_DWELLS_US = {"AdjCoilSens": 5.0, "AdjQuietCoilSens": 4.0}


def _number(value: Any, default: float = 0) -> float:
    return value if isinstance(value, int | float) and math.isfinite(value) else default


class Protocol:
    """`sections` are twixtools's. The scanner leaves out every value that is zero."""

    def __init__(self, sections: dict[str, Any]) -> None:
        self._sections = sections

    def _find(self, path: str) -> Any:
        keys = [int(key) if key.isdecimal() else key for key in path.split(".")]
        for section in "MeasYaps", "Meas", "Dicom", "Config":
            try:
                value = functools.reduce(operator.getitem, keys, self._sections[section])
            except (LookupError, TypeError):
                continue
            if value != "":
                return value
        return None

    def text(self, path: str) -> str:
        value = self._find(path)
        return "" if value is None else str(value).removesuffix(".0" if isinstance(value, float) else "")

    def number(self, path: str, default: float = 0) -> float:
        return _number(self._find(path), default)

    def numbers(self, path: str) -> list[float]:
        values = self._find(path) or []
        return list(map(_number, values if isinstance(values, list) else [values]))

    @property
    def software(self) -> str:
        """Such as B19, E11 or XA30."""
        return self.text("SoftwareVersions").rpartition(" ")[2]

    @property
    def is_pulseq(self) -> bool:
        return "pulseq" in self.text("tSequenceFileName").lower()

    @property
    def pulseq_signature(self) -> str:
        """The MD5 sum of the .seq file that the interpreter ran, or ""."""
        return text if re.fullmatch("[0-9a-f]{32}", text := self.text("tSequenceVariant")) else ""

    @property
    def dwell_us(self) -> float:
        return self.number("sRXSPEC.alDwellTime.0") / 1000

    def noise_dwell_us(self, n_samples: int) -> float:
        """No file holds it, so these are siemens_to_ismrmrd's values."""
        if self.software.startswith("XA"):
            return 5.0
        built_in = 1e6 / 130 / n_samples if self.software.startswith("B") else 76800 // n_samples / 10
        return _NOISE_DWELLS_US.get(self.text("tProtocolName"), built_in)

    @functools.cached_property
    def coil_names(self) -> list[str]:
        """In the order of the channels."""
        elements = self._find("sCoilSelectMeas.aRxCoilSelectData.0.asList") or self._find("asCoilSelectMeas.0.asList")
        selected = [element for element in elements or () if element.get("lElementSelected")]
        selected.sort(key=lambda each: _number(each.get("lADCChannelConnected", each.get("lRxChannelConnected"))))
        parts = "tCoilID", "lCoilCopy", "tElement"
        return [":".join(str(each.get("sCoilElementID", {}).get(part, "")) for part in parts) for each in selected]

    @property
    def fov_mm(self) -> tuple[float, float, float]:
        x, y, z = (self.number(f"sSliceArray.asSlice.0.d{name}") for name in ("ReadoutFOV", "PhaseFOV", "Thickness"))
        return x, y, z

    @property
    def _type(self) -> str | None:
        return _SEQUENCE_TYPES.get(int(self.number("ucSequenceType")))

    def encoding(self, first: ismrmrd.Acquisition) -> Encoding:
        """The `first` imaging readout knows the central line, which partial Fourier moves."""
        kind = "epi" if self._type == "EPI" else _TRAJECTORIES.get(int(self.number("sKSpace.ucTrajectory")), "other")
        is_volume, base = self.number("sKSpace.ucDimension") == _VOLUME, self.number("sKSpace.lBaseResolution")
        columns, lines, (width, height, depth) = self.number("ImageColumns"), self.number("ImageLines"), self.fov_mm
        if not (base and columns and lines and width and height):
            raise ValueError("the twix file's protocol gives no matrix or field of view; export the measurement again")
        partitions = self.number("i3DFTLength", 1) if is_volume else 1
        encoded_depth = depth * (1 + self.number("sKSpace.dSliceOversamplingForDialog")) if is_volume else depth
        if kind in ("cartesian", "epi"):
            oversampling, interpolation = self.number("flReadoutOSFactor", 2), max(1, round(columns / base))
            encoded = (
                (base * oversampling, self.number("iPEFTLength") // interpolation, partitions),
                (width * oversampling, height * (1 + self.number("phaseOversampling")), encoded_depth),
            )
        else:
            encoded = (base, base, partitions), (width, height, encoded_depth)
        counts = {
            "kspace_encoding_step_1": self.number("iNoOfFourierLines", 1),
            "kspace_encoding_step_2": self.number("iNoOfFourierPartitions", 1) if is_volume else 1,
            "slice": self.number("sSliceArray.lSize", 1),
            "set": self.number("iNSet", 1),
            "phase": self.number("sPhysioImaging.lPhases", 1),
            "repetition": self.number("lRepetitions") + 1,
            "contrast": self.number("lContrasts", 1),
            "average": self.number("lAverages", 1),
        }
        return Encoding(
            kind,
            (columns, lines, self.number("sKSpace.lImagesPerSlab", 1) if is_volume else 1),
            self.fov_mm,
            encoded,
            {name: max(1, int(count)) for name, count in counts.items()},
            {"kspace_encoding_step_1": first.idx.user[5], "kspace_encoding_step_2": first.idx.user[6]},
        )

    def timing(self) -> xsd.sequenceParametersType:
        def positive_ms(path: str) -> list[float]:
            return [us / 1000 for us in self.numbers(path) if us > 0]

        return xsd.sequenceParametersType(
            TR=positive_ms("alTR"),
            TE=positive_ms("alTE")[: int(self.number("lContrasts", 1))],
            TI=positive_ms("alTI"),
            flipAngle_deg=[float(angle) for angle in self.numbers("adFlipAngleDegree") if angle > 0],
            sequence_type=self._type,
            echo_spacing=positive_ms("lEchoSpacing"),
        )

    def user_parameters(self) -> xsd.userParametersType:
        """The sequence's own, where a research sequence keeps its angle, and the T2 preparations."""

        def free(name: str) -> dict[str, float]:
            values = self.numbers(f"sWipMemBlock.{name}") or self.numbers(f"sWiPMemBlock.{name}")
            return {f"sWipMemBlock.{name}[{number}]": value for number, value in enumerate(values)}

        prepared = {f"T2PrepDuration_{n}": ms for n, ms in enumerate(self.numbers("sPrepPulses.adT2PrepDuration"))}
        return xsd.userParametersType(
            userParameterLong=[
                xsd.userParameterLongType(name=name, value=int(v)) for name, v in free("alFree").items()
            ],
            userParameterDouble=[
                xsd.userParameterDoubleType(name=name, value=float(v))
                for name, v in (free("adFree") | prepared).items()
            ],
        )

    def header(self, encoding: Encoding, n_channels: int) -> xsd.ismrmrdHeader:
        """Without the patient's details, and without the sequence's parameters, which a Pulseq scan has elsewhere."""
        names = self.coil_names if len(self.coil_names) == n_channels else []
        positions = {position.value: position for position in xsd.patientPositionType}
        return xsd.ismrmrdHeader(
            measurementInformation=xsd.measurementInformationType(
                measurementID=f"{self.text('DeviceSerialNumber')}_{self.text('MeasUID')}",
                patientPosition=positions.get(self.text("tPatientPosition"), xsd.patientPositionType.HFS),
                protocolName=self.text("tProtocolName") or None,
                frameOfReferenceUID=self.text("tFrameOfReference") or None,
            ),
            acquisitionSystemInformation=xsd.acquisitionSystemInformationType(
                systemVendor="SIEMENS",
                systemModel=self.text("ManufacturersModelName") or None,
                systemFieldStrength_T=self.number("flMagneticFieldStrength") or None,
                relativeReceiverNoiseBandwidth=NOISE_BANDWIDTH,
                receiverChannels=n_channels,
                coilLabel=[xsd.coilLabelType(coilNumber=number, coilName=name) for number, name in enumerate(names)],
            ),
            experimentalConditions=xsd.experimentalConditionsType(
                H1resonanceFrequency_Hz=int(self.number("lFrequency"))
            ),
            encoding=[encoding.to_xsd()],
        )
