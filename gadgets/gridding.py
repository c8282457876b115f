from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from ..mri.arrays import padded
from ..mri.compute.operations import gridding_flops
from ..mri.radial.gridding import Engine, Gridder
from ..mri.realtime.prediction_error import MisfitWatch
from ..mri.realtime.spoke_prediction import MOTION_SHARE, SpokePredictor
from .gadget import FrameGadget
from .messages import CoilImages, Frame, Message
from .properties import setting
from .radial.data_fit import fit_meta, with_fit_notices

GRID_MULTIPLE = 16


@dataclass
class Gridding(FrameGadget):
    """Grid each coil's spokes into a density-compensated image, with the sampling mask."""

    gives = CoilImages
    window_spokes: int = setting(
        0, "The sliding window: the newest spokes that make an image. 0 is one frame.", 0, 2048
    )
    fill_gaps: bool = setting(True, "Weigh each sample by the whole gap to the next spoke. `Kostal` needs false.")
    engine: Engine = setting("finufft", "`pynufft` is slower, and is an extra to install.")

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        self._watch = MisfitWatch(MOTION_SHARE)
        return with_fit_notices(super().process(messages))

    def follow_plane(self) -> Callable[[Frame], CoilImages]:
        # Sides that the networks can take; ImageFinish crops to the recon matrix.
        gridder = Gridder(padded(self.scan.header.shape, GRID_MULTIPLE), self.engine)
        window: Frame | None = None
        predict = SpokePredictor(self.scan.header.shape)
        self._watch.new_plane()

        def convert(frame: Frame) -> CoilImages:
            nonlocal window
            window = frame.after(window) if self.window_spokes > len(frame.heads) else frame
            window = window.last(self.window_spokes or len(frame.heads))
            pixels, mask = gridder.with_mask(window.kspace, window.trajectory, self.fill_gaps)
            fit = self._watch(*predict(frame.kspace, frame.trajectory), len(frame.heads))
            return frame.images(pixels, mask=mask, meta={"KOSTAL_GapsFilled": int(self.fill_gaps)} | fit_meta(fit))

        return convert

    def flops(self, frame: Frame) -> float:
        n_coils, n_spokes, n_samples = frame.kspace.shape
        return gridding_flops(n_coils + 1, self.window_spokes or n_spokes, n_samples, self.scan.header.shape)
