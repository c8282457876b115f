"""An image's inner half of k-space, taken out as an image of half the resolution and put back."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import fft

from ..arrays import Array, Shape


@lru_cache(maxsize=32)
def sampled_disc(shape: Shape) -> Array:
    """Where spokes reach, in the FFT's order."""
    return (np.hypot(fft.fftfreq(shape[0])[:, None], fft.fftfreq(shape[1])) <= 0.5).astype(np.float32)


class Bands:
    """Of real images (..., y, x) with sides that 4 divides. For tensors, `library` is torch.fft."""

    def __init__(self, images: Any, library: Any = fft) -> None:
        self._library, self._shape = library, (images.shape[-2], images.shape[-1])
        height, width = self._shape
        disc = sampled_disc(self._shape)[:, : width // 2 + 1]
        self._spectrum = library.rfft2(images, norm="forward") * (disc if library is fft else images.new_tensor(disc))
        self._corners = [(..., rows, slice(width // 4)) for rows in (slice(height // 4), slice(1 - height // 4, None))]

    def coarse(self) -> Any:
        """Call it before `with_coarse`, which overwrites the inner half."""
        inner = self._spectrum[..., : self._shape[0] // 2, : self._shape[1] // 4 + 1] * 0
        for corner in self._corners:
            inner[corner] = self._spectrum[corner]
        return self._library.irfft2(inner, norm="forward")

    def with_coarse(self, coarse: Any, gain: Any = None) -> Any:
        """The images times `gain`, with `coarse` as their inner half, and without the corners of k-space.

        No spoke reaches the corners, so whatever a recurrence put there would pile up from frame to frame.
        """
        inner = self._library.rfft2(coarse, norm="forward")
        spectrum = self._spectrum if gain is None else self._spectrum * gain
        for corner in self._corners:
            spectrum[corner] = inner[corner]
        return self._library.irfft2(spectrum, norm="forward")
