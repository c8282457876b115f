import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..mri.realtime.active_devices import ActiveChannels
from .gadget import FrameGadget
from .messages import Frame, TrackedDevice

_DEVICE_NAME = re.compile(r"cath|device|guide|needle|track|wire|(?<![a-z])tip", re.IGNORECASE)


@dataclass
class ActiveDevices(FrameGadget):
    """Find catheter coils that have a channel of their own, by their data or their names, ahead of compression."""

    def follow_plane(self) -> Callable[[Frame], Frame]:
        header = self.scan.header
        named = [channel for channel, name in enumerate(header.coil_names) if _DEVICE_NAME.search(name)]
        find = ActiveChannels(header.shape, named)

        def convert(frame: Frame) -> Frame:
            return replace(
                frame, devices=tuple(TrackedDevice(disc, True) for disc in find(frame.kspace, frame.trajectory))
            )

        return convert

    def preview(self, frame: Frame) -> Frame:
        return frame
