from collections.abc import Callable
from dataclasses import dataclass, replace

from ..mri.radial.plane_change import PlaneWatch
from .gadget import FrameGadget
from .messages import Frame


@dataclass
class PlaneChange(FrameGadget):
    """Restart the later gadgets when the data show a new plane that the readouts' geometry does not announce."""

    def follow_plane(self) -> Callable[[Frame], Frame]:
        watch = PlaneWatch(self.scan.header.shape)

        def convert(frame: Frame) -> Frame:
            first = watch(frame.kspace, frame.trajectory)
            return frame if first is None else replace(frame.last(len(frame.heads) - first), restart=True)

        return convert

    def preview(self, frame: Frame) -> Frame:
        return frame
