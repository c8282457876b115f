"""A phase that drifts during the scan, as the magnet warms, followed at k = 0 and taken out of the spokes."""

import numpy as np

from ..arrays import Array
from .delays import HALF_WINDOW, windowed_sinc
from .trajectory import sample_steps, signed_radii

MEMORY_FRAMES = 30  # about a heartbeat, over which the heart's own effect on the phase cancels
MIN_TURN = np.deg2rad(4)  # within that memory; flow and breathing explain less
MAX_SURPRISE = np.deg2rad(6)  # a frame; more is a change of the object
MIN_COHERENCE = 0.8  # between the spokes of a frame, and between frames; noise and another plane have less


def _centres(kspace: Array, trajectory: Array) -> Array:
    """(coils, spokes): each spoke's value where it passes k = 0."""
    distance = signed_radii(trajectory) / np.hypot(*sample_steps(trajectory).T)[:, None]
    middle = int(np.abs(distance[0]).argmin())
    near = slice(max(middle - HALF_WINDOW, 0), middle + HALF_WINDOW + 1)
    return np.einsum("csn,sn->cs", kspace[..., near], windowed_sinc(distance[:, near]))


class PhaseDrift:
    """Only a steady rate is taken out. The jitter about it belongs to the object."""

    def __init__(self) -> None:
        self._phase = self._rate = 0.0  # radians ahead of the next spoke, and radians a spoke
        self._mean_rate, self._n_frames = 0.0, 0
        self._last: Array | None = None

    def phasors(self, n_spokes: int) -> Array | None:
        """What the next spokes are to be multiplied by, if anything."""
        if not (self._phase or self._rate):
            return None
        return np.exp(-1j * (self._phase + self._rate * np.arange(n_spokes))).astype(np.complex64)

    def update(self, kspace: Array, trajectory: Array) -> None:
        """Take in a frame from which the drift has not been taken."""
        n_spokes, centres = len(trajectory), _centres(kspace, trajectory)
        self._phase += self._rate * n_spokes
        last, centre = self._last, centres.mean(1)
        coherent = np.vdot(centre, centre).real * n_spokes > MIN_COHERENCE * np.vdot(centres, centres).real
        self._last = centre / np.linalg.norm(centre) if coherent else None
        if last is None or self._last is None or abs(overlap := np.vdot(last, self._last)) < MIN_COHERENCE:
            return
        self._n_frames = min(self._n_frames + 1, MEMORY_FRAMES)
        surprise = np.clip(np.angle(overlap) - self._mean_rate * n_spokes, -MAX_SURPRISE, MAX_SURPRISE)
        self._mean_rate += surprise / n_spokes / self._n_frames
        self._rate = self._mean_rate if abs(self._mean_rate) * n_spokes * self._n_frames > MIN_TURN else 0.0
