"""Radial scans of a scene: spokes with noise, and the truth to compare with."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft

from ..mri.arrays import Array, crop
from ..mri.radial.coil_maps import CoilMaps, enlarge
from ..mri.radial.projection import Projection
from ..mri.radial.trajectory import GOLDEN_ANGLE_DEG, spoke_trajectory
from ..mri.realtime.bands import sampled_disc
from .receivers import complex_noise
from .scene import Scene


@dataclass(frozen=True)
class Protocol:
    size: int = 256
    n_spokes: int = 10  # a frame
    angle_increment_deg: float = GOLDEN_ANGLE_DEG
    first_spoke: int = 0
    snr: float = 60  # of bright blood in a fully sampled frame
    frame_duration: float = 1  # in frames of 34 ms


@dataclass
class SimulatedFrame:
    kspace: Array  # (coils, spokes, samples), with white noise of unit power
    trajectory: Array
    image: Array  # the complex object in the field of view, without the corners of k-space that no spoke reaches
    maps: Array  # coarse, over twice the field of view, scaled so that maps * image is in the units of `kspace`

    def coil_images(self, basis: Array | None = None) -> Array:
        """The true coil images, or those of the virtual coils of `basis`."""
        maps = self.maps if basis is None else np.tensordot(basis, self.maps, 1)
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
    while True:
        trajectory = spoke_trajectory((spoke + np.arange(protocol.n_spokes)) * protocol.angle_increment_deg, radii)
        kspace = Projection(trajectory, receivers).forward(image)
        truth = crop(fft.ifft2(fft.fft2(image) * sampled_disc(scene.shape)), (size, size))
        yield SimulatedFrame(kspace + complex_noise(kspace.shape, rng), trajectory, truth, maps)
        spoke += protocol.n_spokes
        image = scene(protocol.frame_duration)
