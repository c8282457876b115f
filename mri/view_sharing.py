"""Gridded frames as the paper's network takes them: Cartesian k-space of each coil, at a steady scale."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array, brightness, root_sum_of_squares, to_kspace, to_planes
from .threads import in_parts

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
        self._n_frames = min(self._n_frames + 1, MEMORY_FRAMES)
        last = self._scale
        self._scale += (brightness(root_sum_of_squares(coil_images[:, ::4, ::4])) - last) / self._n_frames
        scale = self._scale or 1.0
        kspace = np.concatenate(in_parts(lambda coils: to_planes(to_kspace(coil_images[coils])), len(coil_images)))
        kspace *= np.float32(1 / scale)
        return SharedFrame(kspace, np.broadcast_to(mask, (len(kspace), 1, *mask.shape)).copy(), scale, last / scale)
