"""The paper's network on plain arrays, a frame at a time. Each object follows one plane."""

from functools import partial

import numpy as np
from scipy import fft

from ...mri.arrays import Array, crop, from_real_imag
from ...mri.compute.threads import parallel_map
from ...mri.radial.coverage import UnsampledCells
from ...mri.radial.view_sharing import SharedFrames, shared_frame
from ..recurrence import KostalState, advance_kostal, blank_kostal
from ..runtime import Model

_zeros = partial(np.zeros, dtype=np.float32)


class KostalReconstructor:
    """Gridded coil images and their mask in, a magnitude image of each coil out. Sides are multiples of the model's."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._frames, self._unsampled = SharedFrames(), UnsampledCells()
        self._states: dict[int, KostalState] = {}  # by the first coil of each thread's share

    def __call__(self, coil_images: Array, mask: Array) -> Array:
        """(coils, y, x) and (ky, kx), from `Gridder.with_mask(..., fill_gaps=False)` -> (coils, y, x)."""
        model, (scale, rescale) = self.model, self._frames.scales(coil_images)
        any_unsampled = (unsampled := self._unsampled(mask)).any()
        if any_unsampled and crop(unsampled, (len(mask) // 4, mask.shape[1] // 4)).mean() > 0.1:
            raise ValueError("the scan repeats too few angles for the kostal network to fill k-space; use kostal_live")

        def part(coils: slice) -> Array:
            frame = shared_frame(coil_images[coils], mask, scale, rescale)
            state = self._states.get(coils.start) or blank_kostal(
                _zeros, len(frame.kspace), mask.shape, model.hidden_layout
            )
            if any_unsampled:
                state.kspace[..., unsampled] = 0
            state = self._states[coils.start] = advance_kostal(
                state,
                model.stages,
                _to_magnitude,
                frame.kspace,
                frame.mask,
                np.float32(rescale),
                model.settings["output"],
            )
            return state.image[:, 0] * np.float32(scale * coil_images[coils, ::4, ::4].any())

        return np.concatenate(parallel_map(part, len(coil_images)))


def _to_magnitude(kspace: Array) -> Array:
    """A shift of k-space changes only the image's phase."""
    return np.abs(fft.ifft2(from_real_imag(kspace), norm="ortho", overwrite_x=True))[:, None]
