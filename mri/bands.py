"""An image's inner half of k-space, taken out as an image of half the resolution and put back."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import fft

from .arrays import Array, Shape


@lru_cache(maxsize=32)
def sampled_disc(shape: Shape) -> Array:
    """Where spokes reach, in the FFT's order."""
    return (np.hypot(fft.fftfreq(shape[0])[:, None], fft.fftfreq(shape[1])) <= 0.5).astype(np.float32)


def _inner_corners(shape: Shape) -> list[tuple[Any, slice, slice]]:
    rows, columns = ((slice(side // 4), slice(1 - side // 4, None)) for side in shape)
    return [(..., y, x) for y in rows for x in columns]


class Bands:
    """Of complex (..., y, x) with sides that 4 divides. For tensors, `library` is torch.fft."""

    def __init__(self, images: Any, library: Any = fft) -> None:
        self._library, self._shape = library, (images.shape[-2], images.shape[-1])
        disc = sampled_disc(self._shape)
        self._spectrum = library.fft2(images, norm="forward") * (disc if library is fft else images.new_tensor(disc))

    def coarse(self) -> Any:
        inner = self._spectrum[..., ::2, ::2] * 0
        for corner in _inner_corners(self._shape):
            inner[corner] = self._spectrum[corner]
        return self._library.ifft2(inner, norm="forward")

    def with_coarse(self, coarse: Any, gain: Any = None) -> Any:
        """The images times `gain`, with `coarse` as their inner half, and without the corners of k-space.

        No spoke reaches the corners, so whatever a recurrence put there would pile up from frame to frame.
        """
        inner = self._library.fft2(coarse, norm="forward")
        spectrum = self._spectrum * 1 if gain is None else self._spectrum * gain.reshape(-1, 1, 1)
        for corner in _inner_corners(self._shape):
            spectrum[corner] = inner[corner]
        return self._library.ifft2(spectrum, norm="forward")
