"""Streams of training examples: random scans, taken through the gadgets that a real one meets before the network."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import ismrmrd
import numpy as np

from ..gadgets.arrays import TR_MS, make_readout
from ..gadgets.chain.joining import run_gadgets
from ..gadgets.coil_compression import CoilCompression
from ..gadgets.gadget import Gadget, Scan
from ..gadgets.messages import Frame
from ..gadgets.trajectory import Trajectory
from ..mrd.header import Header, radial_header_xml
from ..mri.arrays import Array
from ..mri.radial.trajectory import tiny_golden_angle_deg
from ..simulation.cine import Cine
from ..simulation.radial import Protocol, SimulatedFrame, scan_frames
from ..simulation.scene import Scene
from ..simulation.sources import PHANTOM
from ..simulation.steady_state import SteadyState

IDEAL_SHARE = 0.15  # of the scans, which have a smooth phase and perfect gradients
MAX_CHANNELS = 32


@dataclass
class Example:
    """One frame as a network's gadget receives it, and its truth."""

    kspace: Array  # (virtual coils, spokes, samples)
    trajectory: Array
    truth: Array  # (virtual coils, y, x)
    age: int  # frames since the scan or the plane began; at 0 all state starts afresh


class Library:
    """Draws cines so that subjects count about equally, and real motion comes up more often than stills."""

    def __init__(self, cines: list[Cine]) -> None:
        self.cines = cines
        kinds = [PHANTOM if c.subject == PHANTOM else "still" if len(c.frames) == 1 else "cine" for c in cines]
        # A file of many subjects, such as a set of brains, counts as one.
        groups = [c.collection if c.collection.endswith(".npz") else c.subject for c in cines]
        counts = Counter(zip(kinds, groups, strict=True))
        weights = np.array([counts[pair] ** -0.75 for pair in zip(kinds, groups, strict=True)])
        for kind, share in (PHANTOM, 0.06), ("still", 0.34), ("cine", 0.6):
            chosen = np.array(kinds) == kind
            weights[chosen] *= share / (weights[chosen].sum() or 1)
        self._chances = weights / weights.sum()

    def draw(self, rng: np.random.Generator) -> Cine:
        return self.cines[rng.choice(len(self.cines), p=self._chances)]


def front_end(gadgets: Sequence[Gadget], n_spokes: int | None = None, n_coils: int | None = None) -> list[Gadget]:
    """A pipeline's gadgets up to the first that makes images, for so many spokes a frame and virtual coils."""
    changes: dict[type, dict[str, int]] = {
        Trajectory: {"spokes_per_frame": n_spokes} if n_spokes else {},
        CoilCompression: {"n_coils": n_coils} if n_coils else {},
    }
    ahead = itertools.takewhile(lambda gadget: gadget.gives is None, gadgets)
    return [replace(gadget, **changes.get(type(gadget), {})) for gadget in ahead]  # type: ignore[arg-type]


def varied_examples(
    library: Library, gadgets: Sequence[Gadget], size: int, n_spokes: int, n_coils: int, rng: np.random.Generator
) -> Iterator[Example]:
    """A scan without end, with random anatomy, sequence, coils, noise and angle step, and now and then a new plane."""
    order = rng.choice([1, 2, 3, 5, 7], p=[0.7, 0.12, 0.06, 0.06, 0.06])
    snr = np.exp(rng.normal(np.log(60), 0.4)) if rng.random() < 0.9 else rng.uniform(10, 30)
    protocol = Protocol(
        size,
        n_spokes,
        # A tiny angle step needs enough spokes a frame to go half way round.
        tiny_golden_angle_deg(min(order, max(2, n_spokes - 1))),
        snr=float(snr),
        ideal=rng.random() < IDEAL_SHARE,
        drift_deg_per_s=rng.normal(0, 8) * (rng.random() < 0.2),
    )
    sequence = None if protocol.ideal else SteadyState.random(rng)
    margin, n_channels = rng.choice([1, 1.5], p=[0.75, 0.25]), n_coils
    if n_coils > 2:  # an array; most are small, as simulating costs time for each channel
        n_channels = min(n_coils + rng.geometric(1 / 5) - 1, max(n_coils, MAX_CHANNELS))

    def frames() -> Iterator[SimulatedFrame]:
        maps = None
        while True:
            scene = Scene(library.draw(rng), size, rng, margin=margin, sequence=sequence)
            if maps is None or scene.cine.maps is not None or rng.random() < 0.5:
                maps = scene.coil_maps(n_channels)
                maps = np.pad(maps, [(0, max(0, n_coils - len(maps))), (0, 0), (0, 0)])
            plane = scan_frames(scene, maps, replace(protocol, first_spoke=int(rng.integers(10_000))), rng)
            yield from itertools.islice(plane, rng.geometric(1 / 400) + 8)

    return through_front_end(front_end(gadgets, n_spokes, n_coils), protocol, frames())


def plain_examples(cine: Cine, gadgets: Sequence[Gadget], protocol: Protocol, seed: int) -> Iterator[Example]:
    """A bSSFP scan of the cine as it is, breathing, with arms and 16 channels: for validation."""
    rng = np.random.default_rng(seed)
    scene = Scene(cine, protocol.size, rng, varied=False, margin=1.5)
    frames = scan_frames(scene, scene.coil_maps(16), protocol, rng)
    return through_front_end(front_end(gadgets, protocol.n_spokes), protocol, frames)


def through_front_end(
    gadgets: Sequence[Gadget], protocol: Protocol, frames: Iterable[SimulatedFrame]
) -> Iterator[Example]:
    """The frames that the `gadgets` make of the simulated ones, each with its truth in their virtual coils."""
    sent: dict[int, SimulatedFrame] = {}

    def readouts() -> Iterator[ismrmrd.Acquisition]:
        for number, frame in enumerate(frames):
            sent[number] = frame
            for spoke, points in enumerate(frame.trajectory):
                yield make_readout(frame.kspace[:, spoke], points, number * protocol.n_spokes + spoke)

    size, age = protocol.size, 0
    header = Header.parse(radial_header_xml((size, size), (size, size, 1), 1, TR_MS))
    for frame in run_gadgets(gadgets, Scan(header), readouts()):
        if isinstance(frame, Frame):
            age, number = 0 if frame.restart else age + 1, frame.heads[-1].scan_counter // protocol.n_spokes
            for earlier in [earlier for earlier in sent if earlier < number]:
                del sent[earlier]
            yield Example(frame.kspace, frame.trajectory, sent[number].coil_images(frame.mixing), age)
