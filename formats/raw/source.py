"""What each reader of raw data gives, and the parts of an MRD header that they all build."""

import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ismrmrd import xsd

from ...mrd.readouts import MrdMessage

Triple = tuple[float, float, float]  # x, y, z
N_COUNTS = 1 << 16  # that an MRD counter or length can hold
log = logging.getLogger("kostal")


@dataclass
class Source:
    xml: bytes
    messages: Iterator[tuple[MrdMessage, float]]  # each with the share of the input that has been read
    remark: str = ""  # on what was assumed


@dataclass
class Encoding:
    """How the readouts cover k-space."""

    trajectory: str  # as MRD names it
    matrix: Triple
    fov_mm: Triple
    encoded: tuple[Triple, Triple] | None = None  # the matrix and the field of view, where they are not the image's
    counts: Mapping[str, int] = field(default_factory=dict)  # by the names of `encodingLimits`
    centres: Mapping[str, int] = field(default_factory=dict)

    def to_xsd(self) -> xsd.encodingType:
        limits = {
            name: xsd.limitType(minimum=0, maximum=int(count) - 1, center=int(self.centres.get(name, 0)))
            for name, count in self.counts.items()
        }
        return xsd.encodingType(
            encodedSpace=_space(*self.encoded or (self.matrix, self.fov_mm)),
            reconSpace=_space(self.matrix, self.fov_mm),
            encodingLimits=xsd.encodingLimitsType(**limits),
            trajectory=xsd.trajectoryType(self.trajectory),
        )


def _space(matrix: Triple, fov_mm: Triple) -> xsd.encodingSpaceType:
    return xsd.encodingSpaceType(
        matrixSize=xsd.matrixSizeType(**dict(zip("xyz", map(round, matrix), strict=True))),
        fieldOfView_mm=xsd.fieldOfViewMm(**dict(zip("xyz", map(float, fov_mm), strict=True))),
    )


def even_side(reach: float) -> int:
    """The matrix that holds k up to `reach` cycles per field of view. k = 0 may lie between two samples."""
    return 2 * math.ceil(reach - 0.2)


def to_xml(header: xsd.ismrmrdHeader) -> bytes:
    return xsd.ToXML(header, "utf-8").encode()


def warn_cut_short(path: Path) -> None:
    log.warning("%s is cut short or damaged; the readouts up to there were kept", path)
