"""Scans that repeat a fixed set of angles, and so never measure the k-space between those spokes."""

from collections import deque

import numpy as np
from scipy import fft

from ..arrays import Array, Shape
from .trajectory import sample_steps

MEMORY_SPOKES = 1024
LOOK_EVERY = 4  # frames
KEPT = 0.8  # at each look
MIN_COVER = 0.003  # of a cell, by a frame's mask on average
MAX_DEBT = 1.5


class UnmeasuredFade:
    """Fades the part of an image's k-space where a recurrence's errors would otherwise stay for ever."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self._angles: deque[int] = deque(maxlen=MEMORY_SPOKES)
        self._n_frames = 0

    def __call__(self, trajectory: Array) -> Array | None:
        """Given each frame's spokes: now and then, factors (ky, kx) in the FFT's order. Golden angles get none."""
        steps = sample_steps(trajectory)
        self._angles.extend(np.round(np.arctan2(steps[:, 1], steps[:, 0]) / np.pi * 3600).astype(int) % 3600)
        self._n_frames += 1
        if self._n_frames % LOOK_EVERY or 2 * (n_distinct := len(set(self._angles))) > len(self._angles):
            return None
        radius = np.hypot(fft.fftfreq(self.shape[0])[:, None], fft.fftfreq(self.shape[1]))
        gap = np.pi * radius * max(self.shape) / n_distinct  # between spokes, in cycles per field of view
        return (1 - (1 - KEPT) * np.clip((gap - 1.5) / 3, 0, 1)).astype(np.float32)


class UnsampledCells:
    """Finds the cells of gridded k-space that spokes keep missing.

    The mask has negative side lobes. Golden angles average them out; in a cell that gets nothing else, view sharing
    would grow without bound.
    """

    def __init__(self) -> None:
        self._debt: Array | float = 0.0

    def __call__(self, mask: Array) -> Array:
        """Given each frame's mask (ky, kx): where to forget the state."""
        self._debt = np.clip(self._debt + mask - np.float32(MIN_COVER), -2 * MAX_DEBT, 0)
        return self._debt < -MAX_DEBT
