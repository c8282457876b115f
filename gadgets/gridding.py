from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..mri.arrays import padded
from ..mri.gridding import Engine, Gridder
from .gadget import FrameGadget
from .messages import CoilImages, Frame
from .properties import setting

GRID_MULTIPLE = 16


@dataclass
class Gridding(FrameGadget):
    """Grid each coil's spokes into a density-compensated image, with the sampling mask."""

    window_spokes: int = setting(
        0, "The sliding window: the newest spokes that make an image. 0 is one frame.", 0, 2048
    )
    fill_gaps: bool = setting(True, "Weigh each sample by the whole gap to the next spoke. `Kostal` needs false.")
    engine: Engine = setting("finufft", "`pynufft` is slower, and is an extra to install.")

    def follow_plane(self) -> Callable[[Frame], CoilImages]:
        # Sides that the networks can take; ImageFinish crops to the recon matrix.
        gridder = Gridder(padded(self.scan.header.shape, GRID_MULTIPLE), self.engine)
        window: Frame | None = None

        def convert(frame: Frame) -> CoilImages:
            nonlocal window
            if (
                window is not None
                and self.window_spokes > len(frame.heads)
                and window.kspace.shape[::2] == frame.kspace.shape[::2]
            ):
                kspace = np.concatenate([window.kspace, frame.kspace], 1)
                window = Frame(
                    kspace, np.concatenate([window.trajectory, frame.trajectory]), window.heads + frame.heads
                )
            else:
                window = frame
            window = window.last(self.window_spokes or len(frame.heads))
            pixels, mask = gridder.with_mask(window.kspace, window.trajectory, self.fill_gaps)
            return frame.images(pixels, mask=mask, meta={"KOSTAL_GapsFilled": int(self.fill_gaps)})

        return convert
