from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import ismrmrd
import numpy as np

from ..mrd.image_attributes import MAX_INTEGER, TISSUE_LEVEL, device_meta, display_meta, typed
from ..mri.arrays import Array, brightness, crop
from ..mri.realtime.device_fitting import disc_picture
from .gadget import Gadget
from .messages import CoilImages, Message, TrackedDevice
from .properties import setting

WINDOW_FRAMES = 60
SETTLING_FRAMES = 10


@dataclass
class ImageFinish(Gadget):
    """Make MRD images at the recon matrix, with geometry, counters, a steady scale and a window."""

    takes = CoilImages
    gives = ismrmrd.Image
    series: int = setting(1, "The images' `image_series_index`.", 0, 65535)
    pixel_type: Literal["float32", "uint16"] = setting(
        "float32", "`uint16` gives the 12-bit integers that scanners show."
    )

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        gain, level, age, count = 0.0, 0.0, 0, 0
        for message in messages:
            if not isinstance(message, CoilImages):
                yield message
                continue
            if any(have < want for have, want in zip(message.pixels.shape[1:], self.scan.header.shape, strict=True)):
                raise ValueError(f"an image of {message.pixels.shape[1:]} is smaller than the header's recon matrix")
            pixels = crop(message.pixels, self.scan.header.shape)
            if not np.isfinite(pixels).all():
                raise ValueError("the reconstruction gave values that are not finite")
            count += 1
            if message.head.image_type == ismrmrd.IMTYPE_PHASE:
                gain, offset = ((MAX_INTEGER + 1) / (2 * np.pi), 2048) if self.pixel_type == "uint16" else (1, 0)
                yield self._image(message, pixels * gain + offset, count, gain, offset, (offset, 2 * np.pi * gain))
                continue
            now = brightness(np.abs(pixels[:, ::2, ::2]).max(0))
            pixels = _with_active_devices(pixels, message.devices)  # afterwards, as they would darken the window
            age = 1 if message.restart or not level else min(age + 1, WINDOW_FRAMES)
            level += (now - level) / age
            # The gain stays as it is, so that brightness can be compared, unless the image is far out of range.
            tissue, (low, high) = (now, (0.4, 2)) if age <= SETTLING_FRAMES else (level, (0.1, 3.5))
            if tissue and not low < gain * tissue / TISSUE_LEVEL < high:
                gain = TISSUE_LEVEL / tissue
            width = 1.6 * level * gain or 1
            yield self._image(message, pixels * np.float32(gain), count, gain or 1, 0, (width / 2, width))

    def _image(
        self, source: CoilImages, pixels: Array, count: int, gain: float, offset: float, window: tuple[float, float]
    ) -> ismrmrd.Image:
        head = ismrmrd.ImageHeader.from_buffer_copy(source.head)
        if np.iscomplexobj(pixels):
            if self.pixel_type == "uint16":
                raise ValueError("complex images cannot be uint16; set ImageFinish.pixel_type=float32")
            pixels, head.image_type = pixels.astype(np.complex64), ismrmrd.IMTYPE_COMPLEX
        else:
            head.image_type = (
                ismrmrd.IMTYPE_PHASE if head.image_type == ismrmrd.IMTYPE_PHASE else ismrmrd.IMTYPE_MAGNITUDE
            )
            pixels = typed(pixels, self.pixel_type)
        head.version, head.field_of_view, head.image_series_index = 1, self.scan.header.fov_mm, self.series
        head.image_index, head.repetition = (count - 1) % 65535 + 1, (count - 1) % 65536
        meta = source.meta | display_meta(head, "Image", count, gain, window, offset)
        meta |= device_meta(head, pixels.shape[1:], [(disc.x, disc.y) for disc, _ in source.devices])
        return ismrmrd.Image(head, meta=ismrmrd.Meta(meta), data=pixels[:, None])


def _with_active_devices(pixels: Array, devices: Sequence[TrackedDevice]) -> Array:
    """Each shows where it is brighter than the first channel, which may hold it already."""
    for disc in (disc for disc, active in devices if active):
        (where, picture), pixels = disc_picture(disc, pixels.shape[1:]), pixels.copy()
        shown = pixels[0][where]
        np.copyto(shown, np.abs(picture), where=np.abs(picture) > np.abs(shown))
    return pixels
