"""Radio tones, found in what an image leaves unexplained of its spokes, and kept from the network.

A tone lies on the same ray of every spoke, which makes a ring. Anatomy moves from ray to ray as the spokes turn,
unless it is a circle about the centre, and that lies on the mirrored ray as well.
"""

import numpy as np
from scipy import fft, ndimage

from ..arrays import Array

LOOK_EVERY = 6  # frames; a tone must show in two looks running
FINENESS = 2  # frequencies for each that the samples resolve
NEIGHBOUR = 4 * FINENESS  # clear of the tone's main lobe
MIN_HEIGHT = 5  # its power over that of its neighbours and of its mirror image
MAX_TONES = 3


class ToneFilter:
    """Follows one plane."""

    def __init__(self) -> None:
        self._n_frames, self._power = 0, np.zeros(0)
        self._frequencies = np.zeros(0)  # cycles a sample

    def learn(self, errors: Array) -> None:
        """Take in a frame's `errors` (coils, spokes, samples)."""
        self._n_frames += 1
        if self._n_frames % LOOK_EVERY:
            return
        spectra = fft.fft(errors, FINENESS * errors.shape[2])
        last, self._power = self._power, np.median(np.square(np.abs(spectra)).sum(0), 0)
        power = np.minimum(last, self._power) if last.shape == self._power.shape else 0 * self._power
        nearby = ndimage.maximum_filter1d(power, NEIGHBOUR + 1, mode="wrap")
        rivals = np.max([np.roll(power, NEIGHBOUR), np.roll(power, -NEIGHBOUR), nearby[::-1]], 0)
        peaks = np.flatnonzero((power == nearby) & (power > MIN_HEIGHT * rivals))
        peaks = peaks[np.argsort(-power[peaks])[:MAX_TONES]]
        below, at, above = (np.sqrt(power[(peaks + step) % len(power)]) for step in (-1, 0, 1))
        self._frequencies = (peaks + 0.5 * (above - below) / (2 * at - above - below + 1e-6 * at)) / len(power)

    def tones_in(self, errors: Array) -> Array | None:
        """The part of `errors` that lies at the tones' frequencies, with any phase on each spoke; None without any."""
        if not len(self._frequencies):
            return None
        waves = np.exp(2j * np.pi * np.outer(self._frequencies, np.arange(errors.shape[2]))).astype(np.complex64)
        return errors @ waves.conj().T @ waves / np.float32(errors.shape[2])
