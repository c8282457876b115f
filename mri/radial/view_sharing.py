"""Gridded frames as the paper's network takes them: Cartesian k-space of each coil, at a steady scale."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from ..arrays import Array, Shape, brightness, root_sum_of_squares, to_real_imag

MEMORY_FRAMES = 40


@dataclass
class SharedFrame:
    kspace: Array  # (coils, 2, ky, kx), real and imaginary, divided by `scale`
    mask: Array  # (coils, 1, ky, kx)
    scale: float
    rescale: float  # converts an image of the previous frame to this frame's scale


class SharedFrames:
    """Call it with each gridded frame of one plane."""

    def __init__(self) -> None:
        self._scale, self._n_frames = 0.0, 0

    def __call__(self, coil_images: Array, mask: Array) -> SharedFrame:
        return shared_frame(coil_images, mask, *self.scales(coil_images))

    def scales(self, coil_images: Array) -> tuple[float, float]:
        """The frame's `scale` and `rescale`."""
        self._n_frames = min(self._n_frames + 1, MEMORY_FRAMES)
        last = self._scale
        self._scale += (brightness(root_sum_of_squares(coil_images[:, ::4, ::4])) - last) / self._n_frames
        scale = self._scale or 1.0
        return scale, last / scale


@lru_cache(maxsize=16)
def _centring(shape: Shape) -> Array:
    """Alternating signs, which move k = 0 to the centre."""
    return (1 - 2 * (np.indices(shape).sum(0) % 2)).astype(np.float32)


def shared_frame(coil_images: Array, mask: Array, scale: float, rescale: float) -> SharedFrame:
    """The sides are even. The transform's origin is the image's corner, which saves shifting it."""
    kspace = to_real_imag(
        fft.fft2(coil_images * (_centring(mask.shape) / np.float32(scale)), norm="ortho", overwrite_x=True)
    )
    return SharedFrame(kspace, np.broadcast_to(mask, (len(kspace), 1, *mask.shape)).copy(), scale, rescale)
