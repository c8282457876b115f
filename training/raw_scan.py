"""A simulated scan as a scanner would send it: a header, noise readouts, and spokes with correlated noise."""

import itertools
from collections.abc import Iterator

import ismrmrd
import numpy as np

from ..gadgets.arrays import TR_MS, make_readout, noise_readout
from ..gadgets.header import radial_header_xml
from ..mri.arrays import Array, root_sum_of_squares
from .cine import Cine, phantom
from .receivers import channel_mixing, complex_noise
from .scene import Scene
from .simulation import Protocol, scan_frames

N_NOISE_READOUTS = 32


class RawScan:
    """Of `cine`, or of the phantom."""

    def __init__(
        self, protocol: Protocol, n_frames: int, n_channels: int, seed: int = 0, cine: Cine | None = None
    ) -> None:
        self.protocol, self.n_frames, self._rng = protocol, n_frames, np.random.default_rng(seed)
        self._scene = Scene(cine or phantom(self._rng, protocol.size), protocol.size, self._rng, varied=False)
        self._maps = self._scene.coil_maps(n_channels)
        self.xml = radial_header_xml((protocol.size,) * 2, (360, 360, 8), len(self._maps), TR_MS)

    def readouts(self, truth: list[Array] | None = None) -> Iterator[ismrmrd.Acquisition]:
        """Each frame's true image, the root sum of squares of the noise-free coils, is added to `truth`."""
        mixing, counter = channel_mixing(len(self._maps), self._rng), itertools.count()
        for _ in range(N_NOISE_READOUTS):
            yield noise_readout(mixing @ complex_noise((len(mixing), 2 * self.protocol.size), self._rng))
        for frame in itertools.islice(scan_frames(self._scene, self._maps, self.protocol, self._rng), self.n_frames):
            if truth is not None:
                truth.append(root_sum_of_squares(frame.coil_images()))
            for samples, points in zip(frame.kspace.swapaxes(0, 1), frame.trajectory, strict=True):
                yield make_readout(mixing @ samples, points, next(counter))
