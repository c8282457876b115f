from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..mri.compression import Region, RunningCompression
from .gadget import FrameGadget, Mixing
from .messages import Frame
from .properties import setting


@dataclass
class CoilCompression(FrameGadget):
    """Mix the channels into fewer virtual coils, from the first frame on."""

    mixing = Mixing.COMPRESSES
    method: Literal["svd", "rovir"] = setting("svd", "`svd` keeps the most signal; `rovir` favours a region.")
    n_coils: int = setting(8, "Virtual coils. A scan with no more channels passes unchanged.", 1, 256)
    calibration_spokes: int = setting(1000, "The basis is refined until this many spokes, then frozen.", 1, 100_000)
    regularisation: float = setting(0.5, "ROVir: added to the outside's covariance, in its mean eigenvalue.", 0, 1e6)
    region_radius: float = setting(0.25, "ROVir: the region's radius, in fields of view.", 0.02, 0.9)
    region_x: float = setting(0.0, "ROVir: its centre, in fields of view toward higher columns.", -0.5, 0.5)
    region_y: float = setting(0.0, "ROVir: the same toward higher rows.", -0.5, 0.5)

    def follow_plane(self) -> Callable[[Frame], Frame]:
        region = Region(self.region_radius, self.region_x, self.region_y)
        self._compress = RunningCompression(
            self.scan.header.shape, self.n_coils, self.method, self.calibration_spokes, region, self.regularisation
        )
        return self._convert

    def _convert(self, frame: Frame) -> Frame:
        kspace, basis = self._compress(frame.kspace, frame.trajectory), self._compress.basis
        return frame if basis is None else replace(frame, kspace=kspace, mixing=np.dot(basis, frame.mixing))

    def preview(self, frame: Frame) -> Frame:
        return replace(frame, kspace=self._compress.apply(frame.kspace))
