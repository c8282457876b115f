"""A simulated scan as a scanner would send it: a header, noise readouts, and spokes with correlated noise."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import ismrmrd
import numpy as np

from ..gadgets.arrays import TR_MS, make_readout, noise_readout
from ..mrd.header import radial_header_xml
from ..mri.arrays import Array, root_sum_of_squares
from .cine import Cine, phantom
from .radial import Protocol, SimulatedFrame, scan_frames
from .receivers import channel_mixing, complex_noise
from .scene import Scene
from .steady_state import SteadyState

N_NOISE_READOUTS = 32


class RawScan:
    """Of `cine`, or of the phantom. Each of `later` is a further plane of `n_frames`, which the geometry hides."""

    def __init__(
        self,
        protocol: Protocol,
        n_frames: int,
        n_channels: int,
        seed: int = 0,
        cine: Cine | None = None,
        later: Sequence[Cine] = (),
        sequence: SteadyState = SteadyState(),  # noqa: B008 (it is frozen)
    ) -> None:
        self.protocol, self.n_frames, self._rng = protocol, n_frames, np.random.default_rng(seed)
        cines = cine or phantom(self._rng, protocol.size), *later
        physics = None if protocol.ideal else sequence
        self._scenes = [Scene(each, protocol.size, self._rng, varied=False, sequence=physics) for each in cines]
        self._maps = self._scenes[0].coil_maps(n_channels)
        self.xml = radial_header_xml((protocol.size,) * 2, (360, 360, 8), len(self._maps), TR_MS)

    def readouts(
        self, truth: list[Array] | None = None, on_frame: Callable[[int, SimulatedFrame], None] | None = None
    ) -> Iterator[ismrmrd.Acquisition]:
        """Each frame's true image, the root sum of squares of the noise-free coils, is added to `truth`.

        `on_frame` gets each frame's plane, and the frame with the maps of the channels as they are received.
        """
        mixing, counter = channel_mixing(len(self._maps), self._rng), itertools.count()
        for _ in range(N_NOISE_READOUTS):
            yield noise_readout(mixing @ complex_noise((len(mixing), 2 * self.protocol.size), self._rng))
        for plane, scene in enumerate(self._scenes):
            protocol = replace(
                self.protocol, first_spoke=self.protocol.first_spoke + plane * self.n_frames * self.protocol.n_spokes
            )
            for frame in itertools.islice(scan_frames(scene, self._maps, protocol, self._rng), self.n_frames):
                if truth is not None:
                    truth.append(root_sum_of_squares(frame.coil_images()))
                if on_frame:
                    on_frame(plane, replace(frame, maps=np.tensordot(mixing, frame.maps, 1)))
                for samples, points in zip(frame.kspace.swapaxes(0, 1), frame.trajectory, strict=True):
                    yield make_readout(mixing @ samples, points, next(counter))
