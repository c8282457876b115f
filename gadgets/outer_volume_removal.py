from collections.abc import Callable
from dataclasses import dataclass, replace

from ..mri.radial.outer_volume import OuterVolume
from .gadget import FrameGadget
from .messages import Frame


@dataclass
class OuterVolumeRemoval(FrameGadget):
    """Subtract the signal of anatomy beyond the field of view, which would show as a bright rim and streaks."""

    def follow_plane(self) -> Callable[[Frame], Frame]:
        self._outer = OuterVolume(self.scan.header.shape)
        return lambda frame: replace(frame, kspace=self._outer(frame.kspace, frame.trajectory))

    def preview(self, frame: Frame) -> Frame:
        return replace(frame, kspace=self._outer.subtract(frame.kspace, frame.trajectory))

    def after_frame(self) -> None:
        self._outer.learn()
