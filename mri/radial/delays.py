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
_BASIS = np.array([[[1, 0], [0, 0]], [[0, 0], [0, 1]], [[0, 1], [1, 0]]], float)
_PRIOR = np.diag([1, 1, 4, 25, 25]).astype(float)  # what the data cannot tell apart is put down to the delays


def windowed_sinc(distance: Array) -> Array:
    """Interpolates between the samples of a spoke; `distance` is in samples."""
    return np.sinc(distance) * np.exp(-((distance / 5) ** 2))


@kernel
def _corrected(kspace: Array, trajectory: Array, steps: Array, values: Array) -> tuple[Array, Array]:
    samples, points = np.empty_like(kspace), np.empty_like(trajectory)
    for spoke in range(len(steps)):
        x, y = steps[spoke, 0], steps[spoke, 1]
        phase = (x * values[3] + y * values[4]) / np.hypot(x, y)
        phasor = np.complex64(complex(np.cos(phase), -np.sin(phase)))
        shift = np.float32(x * values[0] + y * values[2]), np.float32(x * values[2] + y * values[1])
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
        kspace, trajectory = kspace[:, -MAX_SPOKES:], trajectory[-MAX_SPOKES:]
        along = directions(trajectory)
        first, second = np.nonzero(np.triu(np.abs(along @ along.T) < 0.85))
        centre = int(np.linalg.norm(trajectory[0], axis=-1).argmin())
        if len(first) < 6 or not HALF_WINDOW <= centre < trajectory.shape[1] - HALF_WINDOW:
            return
        window = kspace[..., centre - HALF_WINDOW : centre + HALF_WINDOW + 1].swapaxes(0, 1).astype(np.complex128)
        if not window.any():
            return
        window /= np.abs(window).max()
        taps, steps = np.arange(-HALF_WINDOW, HALF_WINDOW + 1), sample_steps(trajectory)
        # Crossings, in samples from `centre` along each of the two spokes: at_zero + slopes @ delays.
        solve = np.linalg.inv(np.stack([steps[first], -steps[second]], -1))
        at_zero = np.einsum("pab,pb->ap", solve, trajectory[second, centre] - trajectory[first, centre])
        slopes = np.einsum("pab,kbc,pc->apk", solve, _BASIS, steps[second] - steps[first])
        values = self.values.copy()
        if not self.n_updates:  # start from the echoes' peaks, in case the delay is large
            power = (np.abs(window) ** 2).sum((0, 1)) ** 3
            nominal = np.mean((trajectory[:, centre] * steps).sum(1) / (steps**2).sum(1))
            values[:2] = -(taps @ power) / power.sum() - nominal
        for _ in range(1 if self.n_updates else 4):
            samples, jacobians = [], []
            for side, spokes in enumerate((first, second)):
                distance = (at_zero[side] + slopes[side] @ values[:3])[:, None] - taps
                kernels = np.stack(
                    [windowed_sinc(distance), (windowed_sinc(distance + 1e-4) - windowed_sinc(distance - 1e-4)) / 2e-4],
                    -1,
                )
                both = window[spokes] @ kernels * np.exp(-1j * along[spokes] @ values[3:])[:, None, None]
                samples.append(both[..., 0])
                jacobians.append(
                    np.concatenate(
                        [both[..., 1:] * slopes[side, :, None], -1j * both[..., :1] * along[spokes, None]], -1
                    )
                )
            residual, jacobian = (samples[0] - samples[1]).ravel(), (jacobians[0] - jacobians[1]).reshape(-1, 5)
            # Coils and pairs share their errors: each spoke counts as one observation.
            weight = len(along) / (
                np.vdot(residual, residual).real + 1e-6 * np.vdot(samples[0], samples[0]).real + 1e-30
            )
            past = FORGETTING * self._information
            information = past + weight * (jacobian.conj().T @ jacobian).real
            gradient = weight * (jacobian.conj().T @ residual).real + past @ (values - self.values) + _PRIOR @ values
            values = (values - np.linalg.solve(information + _PRIOR, gradient).clip(-0.5, 0.5)).clip(
                -MAX_DELAY, MAX_DELAY
            )
        self.values, self._information = values, information
        self.n_updates += 1
