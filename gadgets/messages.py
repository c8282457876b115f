"""What gadgets hand to one another. Each has a form that MRD can carry, so a chain can be cut at any point."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import ismrmrd
import numpy as np

from ..mri.arrays import Array

Message = Any  # one of the classes below, or ismrmrd's Acquisition, Waveform or Image
TICK_S = 0.0025
_TICKS_A_DAY = 34_560_000

# A frame travels between nodes as its readouts, with these flags.
FRAMED, ENDS_FRAME, RESTARTS = ismrmrd.ACQ_USER6, ismrmrd.ACQ_USER7, ismrmrd.ACQ_USER8
_CALIBRATION_ONLY = 1 << (ismrmrd.ACQ_IS_PARALLEL_CALIBRATION - 1)
_CALIBRATION = _CALIBRATION_ONLY | 1 << (ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING - 1)
_NOT_IMAGING = sum(
    1 << (flag - 1)
    for flag in (
        ismrmrd.ACQ_IS_NOISE_MEASUREMENT,
        ismrmrd.ACQ_IS_NAVIGATION_DATA,
        ismrmrd.ACQ_IS_PHASECORR_DATA,
        ismrmrd.ACQ_IS_HPFEEDBACK_DATA,
        ismrmrd.ACQ_IS_DUMMYSCAN_DATA,
        ismrmrd.ACQ_IS_RTFEEDBACK_DATA,
        ismrmrd.ACQ_IS_SURFACECOILCORRECTIONSCAN_DATA,
        ismrmrd.ACQ_IS_PHASE_STABILIZATION_REFERENCE,
        ismrmrd.ACQ_IS_PHASE_STABILIZATION,
    )
)


def is_imaging(message: Message) -> bool:
    """Whether it is a readout of the image, rather than noise, a dummy, a navigator or the like."""
    if not isinstance(message, ismrmrd.Acquisition):
        return False
    head = message._head
    return not (head.flags & _NOT_IMAGING or head.encoding_space_ref or head.flags & _CALIBRATION == _CALIBRATION_ONLY)


def is_calibration(message: Message) -> bool:
    """Whether it is a readout that serves only to calibrate the coils."""
    if not isinstance(message, ismrmrd.Acquisition):
        return False
    return not message._head.flags & _NOT_IMAGING and message._head.flags & _CALIBRATION == _CALIBRATION_ONLY


def seconds_between(earlier: int, later: int) -> float:
    """The time from one stamp to another. Stamps start again at midnight."""
    return ((later - earlier + _TICKS_A_DAY // 2) % _TICKS_A_DAY - _TICKS_A_DAY // 2) * TICK_S


def head_of(readout: ismrmrd.Acquisition) -> ismrmrd.AcquisitionHeader:
    """A copy of its header, many times faster than `getHead`."""
    return ismrmrd.AcquisitionHeader.from_buffer_copy(readout._head)


def kept_samples(readout: ismrmrd.Acquisition) -> slice:
    return slice(readout.discard_pre, max(0, readout.number_of_samples - readout.discard_post))


@dataclass
class Notice:
    """Something that the operator should know, although the scan goes on."""

    text: str


@dataclass
class Frame:
    """The spokes of one image."""

    kspace: Array  # (coils, spokes, samples)
    trajectory: Array  # (spokes, samples, 2): (kx, ky) in cycles per pixel of the recon matrix
    heads: list[ismrmrd.AcquisitionHeader]  # one a spoke
    restart: bool = False  # the first frame of a plane: nothing earlier may show in its image

    def after(self, earlier: "Frame | None") -> "Frame":
        """With the spokes of `earlier` ahead of its own, if they have the same coils and length."""
        if earlier is None or earlier.kspace.shape[::2] != self.kspace.shape[::2]:
            return self
        kspace = np.concatenate([earlier.kspace, self.kspace], 1)
        return Frame(kspace, np.concatenate([earlier.trajectory, self.trajectory]), earlier.heads + self.heads)

    def last(self, count: int) -> "Frame":
        return replace(
            self, kspace=self.kspace[:, -count:], trajectory=self.trajectory[-count:], heads=self.heads[-count:]
        )

    def images(self, pixels: Array, **fields: Any) -> "CoilImages":
        """`pixels` with the geometry, counters and time stamps of the last spoke."""
        return CoilImages(pixels, ismrmrd.ImageHeader.from_acquisition(self.heads[-1]), self.restart, **fields)

    def to_readouts(self, to_encoded: Array) -> Iterator[ismrmrd.Acquisition]:
        """`to_encoded` converts (kx, ky) to cycles per encoded pixel."""
        for spoke, original in enumerate(self.heads):
            head = ismrmrd.AcquisitionHeader.from_buffer_copy(original)
            head.active_channels, _, head.number_of_samples = self.kspace.shape
            head.trajectory_dimensions, head.discard_pre, head.discard_post = 2, 0, 0
            head.center_sample = int(np.linalg.norm(self.trajectory[spoke], axis=-1).argmin())
            for flag, value in (
                (FRAMED, True),
                (ENDS_FRAME, spoke == len(self.heads) - 1),
                (RESTARTS, self.restart and not spoke),
            ):
                (head.set_flag if value else head.clear_flag)(flag)
            yield ismrmrd.Acquisition(
                head, self.kspace[:, spoke], (self.trajectory[spoke] * to_encoded).astype(np.float32)
            )


@dataclass
class Preview:
    """The early spokes of a frame that is still being acquired. The whole frame follows, so it may be dropped."""

    frame: Frame


@dataclass
class CoilImages:
    """One image a coil, or one in all once they are combined."""

    pixels: Array  # (coils, y, x)
    head: ismrmrd.ImageHeader
    restart: bool = False
    mask: Array | None = None  # (ky, kx): how much of each cell of k-space the frame's spokes cover
    meta: dict[str, Any] = field(default_factory=dict)

    def with_pixels(self, pixels: Array) -> "CoilImages":
        """The same frame with other pixels, (coils, y, x) or (y, x)."""
        return replace(self, pixels=pixels if pixels.ndim == 3 else pixels[None], mask=None)

    def to_image(self) -> ismrmrd.Image:
        pixels = self.pixels if self.mask is None else np.concatenate([self.pixels, self.mask[None]])
        meta = self.meta | {"KOSTAL_Restart": int(self.restart), "KOSTAL_LastChannelIsMask": int(self.mask is not None)}
        pixels = np.ascontiguousarray(pixels[:, None], np.complex64 if np.iscomplexobj(pixels) else np.float32)
        return ismrmrd.Image(self.head, meta=ismrmrd.Meta(meta), data=pixels)

    @classmethod
    def from_image(cls, image: ismrmrd.Image) -> "CoilImages":
        if image.data.shape[1] != 1:
            raise ValueError("a 3-D image reached a gadget for 2-D images")
        meta, pixels = dict(image.meta), image.data[:, 0]
        restart, masked = (str(meta.pop(key, 0)) == "1" for key in ("KOSTAL_Restart", "KOSTAL_LastChannelIsMask"))
        return cls(
            pixels[:-1] if masked else pixels, image.getHead(), restart, pixels[-1].real if masked else None, meta
        )


def series_of(message: Message) -> tuple[int, int, int] | None:
    """(slice, set, contrast) of a message that belongs to one, which has its own state."""
    if isinstance(message, Preview):
        message = message.frame
    if isinstance(message, CoilImages):
        counters = message.head
    elif isinstance(message, Frame):
        counters = message.heads[-1].idx
    elif isinstance(message, ismrmrd.Image):
        counters = message
    elif is_imaging(message):
        counters = message.idx
    else:
        return None
    return counters.slice, counters.set, counters.contrast
