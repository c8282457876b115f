"""What gadgets hand to one another. Each has a form that MRD can carry, so a chain can be cut at any point."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import ismrmrd
import numpy as np

from ..mrd.readouts import is_imaging
from ..mri.arrays import Array
from ..mri.realtime.device_fitting import Disc

Message = Any  # one of the classes below, or ismrmrd's Acquisition, Waveform or Image

# A frame travels between nodes as its readouts, with these flags. MRD leaves them unassigned, so no sequence sets them.
FRAMED, ENDS_FRAME, RESTARTS = 50, 51, 52


@dataclass
class Notice:
    """Something that the operator should know, although the scan goes on."""

    text: str


class TrackedDevice(NamedTuple):
    disc: Disc
    active: bool  # it has its own channel, so it is in no image until `ImageFinish` draws it


@dataclass
class Frame:
    """The spokes of one image."""

    kspace: Array  # (coils, spokes, samples)
    trajectory: Array  # (spokes, samples, 2): (kx, ky) in cycles per pixel of the recon matrix
    heads: list[ismrmrd.AcquisitionHeader]  # one a spoke
    restart: bool = False  # the first frame of a plane: nothing earlier may show in its image
    # Readouts carry neither of these.
    mixing: Array | complex = 1  # the matrix or number that the channels have been multiplied by since `Trajectory`
    devices: tuple[TrackedDevice, ...] = ()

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
        head = ismrmrd.ImageHeader.from_acquisition(self.heads[-1])
        return CoilImages(pixels, head, self.restart, devices=self.devices, **fields)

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
    devices: tuple[TrackedDevice, ...] = ()

    def with_pixels(self, pixels: Array) -> "CoilImages":
        """The same frame with other pixels, (coils, y, x) or (y, x)."""
        return replace(self, pixels=pixels if pixels.ndim == 3 else pixels[None], mask=None)

    def to_image(self) -> ismrmrd.Image:
        pixels = self.pixels if self.mask is None else np.concatenate([self.pixels, self.mask[None]])
        meta = self.meta | {"KOSTAL_Restart": int(self.restart), "KOSTAL_LastChannelIsMask": int(self.mask is not None)}
        if self.devices:
            rows = [(*disc[:3], abs(disc.signal), active) for disc, active in self.devices]
            meta["KOSTAL_Discs"] = np.ravel(rows).tolist()
        pixels = np.ascontiguousarray(pixels[:, None], np.complex64 if np.iscomplexobj(pixels) else np.float32)
        return ismrmrd.Image(self.head, meta=ismrmrd.Meta(meta), data=pixels)

    @classmethod
    def from_image(cls, image: ismrmrd.Image) -> "CoilImages":
        if image.data.shape[1] != 1:
            raise ValueError("a 3-D image reached a gadget for 2-D images")
        meta, pixels = dict(image.meta), image.data[:, 0]
        restart, masked = (str(meta.pop(key, 0)) == "1" for key in ("KOSTAL_Restart", "KOSTAL_LastChannelIsMask"))
        rows = np.array(meta.pop("KOSTAL_Discs", []), float).reshape(-1, 5)
        devices = tuple(TrackedDevice(Disc(*row[:4]), bool(row[4])) for row in rows)
        pixels, mask = (pixels[:-1], pixels[-1].real) if masked else (pixels, None)
        return cls(pixels, image.getHead(), restart, mask, meta, devices)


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
