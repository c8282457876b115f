"""Radial scans of a scene: spokes with noise, and the truth to compare with."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft

from ..mri.arrays import Array, crop
from ..mri.radial.coil_maps import CoilMaps, enlarge
from ..mri.radial.projection import Projection
from ..mri.radial.trajectory import GOLDEN_ANGLE_DEG, directions, sample_steps, spoke_trajectory
from ..mri.realtime.bands import sampled_disc
from .receivers import complex_noise
from .scene import FRAME_MS, Scene

N_MOMENTS = 3  # at which a frame's spokes see the moving scene


@dataclass(frozen=True)
class Protocol:
    size: int = 256
    n_spokes: int = 10  # a frame
    angle_increment_deg: float = GOLDEN_ANGLE_DEG
    first_spoke: int = 0
    snr: float = 60  # of bright blood in a fully sampled frame
    frame_duration: float = 1  # in frames of 34 ms
    ideal: bool = False  # perfect gradients, a steady phase, and no motion within a frame
    drift_deg_per_s: float = 0  # of the phase, as the magnet warms


class _GradientErrors:
    """Delays that the trajectory does not show, an eddy-current phase for each direction, and jitter."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, across = rng, rng.normal(0, 0.08)
        self._delays = np.diag(rng.normal(rng.uniform(-0.8, 0.8), 0.2, 2)) + across * np.eye(2)[::-1]  # samples
        self._eddy_phase, self._jitter = rng.normal(0, 0.1, 2), rng.uniform(0, 0.025)

    def played(self, trajectory: Array) -> Array:
        return (trajectory + (sample_steps(trajectory) @ self._delays)[:, None]).astype(np.float32)

    def gains(self, trajectory: Array) -> Array:
        jitter = self._jitter * complex_noise((len(trajectory),), self._rng)
        return np.exp(1j * directions(trajectory) @ self._eddy_phase + jitter)


@dataclass
class SimulatedFrame:
    kspace: Array  # (coils, spokes, samples), with white noise of unit power
    trajectory: Array
    image: Array  # the complex object in the field of view, without the corners of k-space that no spoke reaches
    maps: Array  # coarse, over twice the field of view, scaled so that maps * image is in the units of `kspace`

    def coil_images(self, mixing: Array | complex = 1) -> Array:
        """The true coil images, after the channels have been multiplied by `mixing`, a matrix or a number."""
        maps = np.tensordot(mixing, self.maps, min(np.ndim(mixing), 1)).astype(np.complex64)
        return enlarge(maps, self.image.shape, 2) * self.image


def scan_frames(scene: Scene, maps: Array, protocol: Protocol, rng: np.random.Generator) -> Iterator[SimulatedFrame]:
    """Frames without end, with twofold readout oversampling. `maps` come from `Scene.coil_maps`."""
    size, spoke = protocol.size, protocol.first_spoke
    radii = (np.arange(2 * size) - size) / (2 * size)
    image = scene(protocol.frame_duration)
    shown = np.abs(crop(image, (size, size))) * enlarge(np.linalg.norm(maps, axis=0), (size, size), 2)
    blood = np.percentile(crop(shown, (size // 2, size // 2)), 98) + 0.05 * shown.max() + 1e-6
    maps = (maps * (protocol.snr / (2**0.5 * blood * size))).astype(np.complex64)
    receivers = CoilMaps(maps, scene.shape, 2 * size / scene.shape[0])
    errors, before = None if protocol.ideal else _GradientErrors(rng), image
    drift = np.deg2rad(protocol.drift_deg_per_s) * protocol.frame_duration * FRAME_MS / 1000
    times = (np.arange(protocol.n_spokes) + 0.5) / protocol.n_spokes - 0.5  # in frames, from the middle of this one
    for number in itertools.count():
        trajectory = spoke_trajectory((spoke + np.arange(protocol.n_spokes)) * protocol.angle_increment_deg, radii)
        after, gains = scene(protocol.frame_duration), np.exp(1j * drift * (number + times))
        if errors:
            played, change = errors.played(trajectory), (after - before) / 2
            groups = np.array_split(np.arange(protocol.n_spokes), min(N_MOMENTS, protocol.n_spokes))
            parts = [Projection(played[g], receivers).forward(image + float(times[g].mean()) * change) for g in groups]
            kspace, gains = np.concatenate(parts, 1), gains * errors.gains(trajectory)
        else:
            kspace = Projection(trajectory, receivers).forward(image)
        kspace = kspace * gains[:, None].astype(np.complex64) + complex_noise(kspace.shape, rng)
        truth = crop(fft.ifft2(fft.fft2(image) * sampled_disc(scene.shape)), (size, size))
        yield SimulatedFrame(kspace, trajectory, truth * np.complex64(np.exp(1j * drift * number)), maps)
        spoke, before, image = spoke + protocol.n_spokes, image, after
