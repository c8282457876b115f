"""Gradient delays, estimated while scanning from where spokes cross (after RING: Rosenzweig et al., MRM 2019).

A delay shifts a spoke by D s, with s its step between samples and D a symmetric 2 x 2 matrix in samples. An
off-centre field of view or eddy currents add the phase p . u, with u its direction. Two spokes must agree where they
cross, which gives the five numbers by recursive Gauss-Newton steps.
"""

import numpy as np

from ..arrays import Array
from ..compute.compiled import kernel
from .trajectory import directions, sample_steps

HALF_WINDOW = 8  # samples on each side of k = 0
MAX_SPOKES = 16
FORGETTING = 0.95
MAX_DELAY = 4.0  # samples
MAX_COSINE = 0.85  # of two spokes; the crossing of more nearly parallel ones moves too far with a delay
MIN_PAIRS = 6  # more than the five unknowns
FIRST_STEPS = 4  # of Gauss-Newton on the first frame; later frames start close, and take one
MAX_STEP = 0.5  # in samples or radians, within which the misfit is about linear
MIN_MISFIT = 1e-6  # of the signal's power, so that noise-free data do not get an endless weight
_NUDGE = 1e-4  # samples, for a central difference
_TAPS = np.arange(-HALF_WINDOW, HALF_WINDOW + 1)
_BASIS = np.array([[[1, 0], [0, 0]], [[0, 0], [0, 1]], [[0, 1], [1, 0]]], float)
_PRIOR = np.diag([1, 1, 4, 25, 25]).astype(float)  # what the data cannot tell apart is put down to the delays


def windowed_sinc(distance: Array) -> Array:
    """Interpolates between the samples of a spoke; `distance` is in samples."""
    return np.sinc(distance) * np.exp(-((distance / 5) ** 2))


@kernel
def _corrected(kspace: Array, trajectory: Array, steps: Array, values: Array) -> tuple[Array, Array]:
    samples, points = np.empty_like(kspace), np.empty_like(trajectory)
    delays = values[0] * _BASIS[0] + values[1] * _BASIS[1] + values[2] * _BASIS[2]
    for spoke in range(len(steps)):
        x, y = steps[spoke, 0], steps[spoke, 1]
        phase = (x * values[3] + y * values[4]) / np.hypot(x, y)
        phasor = np.complex64(complex(np.cos(phase), -np.sin(phase)))
        shift = np.float32(x * delays[0, 0] + y * delays[0, 1]), np.float32(x * delays[1, 0] + y * delays[1, 1])
        for n in range(kspace.shape[2]):
            points[spoke, n, 0], points[spoke, n, 1] = (
                trajectory[spoke, n, 0] + shift[0],
                trajectory[spoke, n, 1] + shift[1],
            )
        for coil in range(len(kspace)):
            for n in range(kspace.shape[2]):
                samples[coil, spoke, n] = kspace[coil, spoke, n] * phasor
    return samples, points


class DelayEstimator:
    def __init__(self) -> None:
        self.values = np.zeros(5)  # Dxx, Dyy, Dxy in samples; px, py in radians
        self.n_updates = 0
        self._information = np.zeros((5, 5))

    def correct(self, kspace: Array, trajectory: Array) -> tuple[Array, Array]:
        """The spokes (coils, spokes, samples) without the phase error, and where they were really played."""
        if kspace.shape[1:] != trajectory.shape[:2]:
            raise ValueError("the samples do not fit the trajectory")
        kspace, trajectory = np.ascontiguousarray(kspace, np.complex64), np.ascontiguousarray(trajectory, np.float32)
        return _corrected(kspace, trajectory, sample_steps(trajectory), self.values)

    def update(self, kspace: Array, trajectory: Array) -> None:
        """Take in one frame, at its nominal trajectory."""
        crossings = _crossings(kspace[:, -MAX_SPOKES:], trajectory[-MAX_SPOKES:])
        if crossings is None:
            return
        values, past = self.values.copy(), FORGETTING * self._information
        if not self.n_updates:  # start from the echoes' peaks, in case the delay is large
            values[:2] = crossings.peak_delay()
        for _ in range(1 if self.n_updates else FIRST_STEPS):
            residual, jacobian, weight = crossings.misfit(values)
            information = past + weight * (jacobian.conj().T @ jacobian).real
            gradient = weight * (jacobian.conj().T @ residual).real + past @ (values - self.values) + _PRIOR @ values
            step = np.linalg.solve(information + _PRIOR, gradient).clip(-MAX_STEP, MAX_STEP)
            values = (values - step).clip(-MAX_DELAY, MAX_DELAY)
        self.values, self._information = values, information
        self.n_updates += 1


class _Crossings:
    """Where the `pairs` of spokes cross. `window` (spokes, coils, taps) holds the samples around `middles`."""

    def __init__(self, window: Array, middles: Array, steps: Array, along: Array, pairs: tuple[Array, ...]) -> None:
        self._window, self._middles, self._steps, self._along, self._pairs = window, middles, steps, along, pairs
        first, second = pairs
        # In samples from the middle, along each of the two spokes: at_zero + slopes @ delays.
        solve = np.linalg.inv(np.stack([steps[first], -steps[second]], -1))
        self._at_zero = np.einsum("pab,pb->ap", solve, middles[second] - middles[first])
        self._slopes = np.einsum("pab,kbc,pc->apk", solve, _BASIS, steps[second] - steps[first])

    def peak_delay(self) -> float:
        """The delay that would put the echoes' mean peak at k = 0."""
        power = (np.abs(self._window) ** 2).sum((0, 1)) ** 3
        nominal = np.mean((self._middles * self._steps).sum(1) / (self._steps**2).sum(1))
        return -(_TAPS @ power) / power.sum() - nominal

    def misfit(self, values: Array) -> tuple[Array, Array, float]:
        """How the two spokes of each pair differ, the Jacobian of that, and its weight."""
        (first, of_first), (second, of_second) = (self._sampled(side, values) for side in (0, 1))
        residual = (first - second).ravel()
        variance = np.vdot(residual, residual).real + MIN_MISFIT * np.vdot(first, first).real + 1e-30
        # Coils and pairs share their errors: each spoke counts as one observation.
        return residual, (of_first - of_second).reshape(-1, len(values)), len(self._along) / variance

    def _sampled(self, side: int, values: Array) -> tuple[Array, Array]:
        """One spoke of each pair at their crossing (pairs, coils), and its derivatives by `values`."""
        spokes, slopes = self._pairs[side], self._slopes[side]
        distance = (self._at_zero[side] + slopes @ values[:3])[:, None] - _TAPS
        derivative = (windowed_sinc(distance + _NUDGE) - windowed_sinc(distance - _NUDGE)) / (2 * _NUDGE)
        phasors = np.exp(-1j * self._along[spokes] @ values[3:])[:, None, None]
        both = self._window[spokes] @ np.stack([windowed_sinc(distance), derivative], -1) * phasors
        by_delays, by_phase = both[..., 1:] * slopes[:, None], -1j * both[..., :1] * self._along[spokes, None]
        return both[..., 0], np.concatenate([by_delays, by_phase], -1)


def _crossings(kspace: Array, trajectory: Array) -> _Crossings | None:
    """None if too few spokes cross, or they hold nothing around k = 0."""
    along = directions(trajectory)
    pairs = np.nonzero(np.triu(np.abs(along @ along.T) < MAX_COSINE))
    centre = int(np.linalg.norm(trajectory[0], axis=-1).argmin())
    if len(pairs[0]) < MIN_PAIRS or not HALF_WINDOW <= centre < trajectory.shape[1] - HALF_WINDOW:
        return None
    window = kspace[..., centre - HALF_WINDOW : centre + HALF_WINDOW + 1].swapaxes(0, 1).astype(np.complex128)
    if not window.any():
        return None
    window /= np.abs(window).max()
    return _Crossings(window, trajectory[:, centre], sample_steps(trajectory), along, pairs)
