"""MD-CNN on plain arrays, a frame at a time. Each object follows one plane."""

import numpy as np
from scipy import fft

from ...mri.arrays import Array
from ...mri.radial.view_sharing import SharedFrames
from ..runtime import Model
from .window import Window, reconstruct, slide


class MdcnnReconstructor:
    """Gridded coil images and their mask in, one magnitude image out. Sides are multiples of the model's."""

    def __init__(self, model: Model) -> None:
        self.model, self._frames = model, SharedFrames()
        self._window: Window | None = None

    def __call__(self, coil_images: Array, mask: Array) -> Array:
        """(coils, y, x) and (ky, kx), from `Gridder.with_mask(..., fill_gaps=False)` -> (1, y, x)."""
        frame, n_frames = self._frames(coil_images, mask), self.model.settings["window"]
        self._window = slide(self._window, frame.kspace[None], frame.mask[:1], np.float32(frame.rescale), n_frames, np)
        image = reconstruct(self._window, self.model.stages, np, fft)[0]
        return image.clip(0) * np.float32(frame.scale * coil_images.any())
