"""Streams of training examples: random scans, taken through the same front end as a real one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..mri.arrays import Array, Shape
from ..mri.compression import RunningCompression
from ..mri.radial.outer_volume import OuterVolume
from ..mri.radial.plane_change import PlaneWatch
from ..mri.radial.trajectory import tiny_golden_angle_deg
from ..simulation.cine import Cine
from ..simulation.radial import Protocol, SimulatedFrame, scan_frames
from ..simulation.scene import Scene
from ..simulation.sources import PHANTOM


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
        per_subject = Counter(zip(kinds, (cine.subject for cine in cines), strict=True))
        weights = np.array([per_subject[kind, cine.subject] ** -0.75 for kind, cine in zip(kinds, cines, strict=True)])
        for kind, share in (PHANTOM, 0.04), ("still", 0.36), ("cine", 0.6):
            chosen = np.array(kinds) == kind
            weights[chosen] *= share / (weights[chosen].sum() or 1)
        self._chances = weights / weights.sum()

    def draw(self, rng: np.random.Generator) -> Cine:
        return self.cines[rng.choice(len(self.cines), p=self._chances)]


def varied_examples(
    library: Library, size: int, n_spokes: int, n_coils: int, rovir: bool, rng: np.random.Generator
) -> Iterator[Example]:
    """A scan without end, with random anatomy, coils, noise and angle step, and now and then a new plane."""
    order = rng.choice([1, 2, 3, 5, 7], p=[0.7, 0.12, 0.06, 0.06, 0.06])
    # A tiny angle step needs enough spokes a frame to go half way round.
    protocol = Protocol(size, n_spokes, tiny_golden_angle_deg(min(order, max(2, n_spokes - 1))))
    snr = np.exp(rng.normal(np.log(60), 0.4)) if rng.random() < 0.9 else rng.uniform(10, 30)
    protocol = replace(protocol, snr=float(snr))
    margin, n_channels = rng.choice([1, 1.5], p=[0.8, 0.2]), n_coils + int(rng.integers(0, 7))
    watch, maps = PlaneWatch((size, size)), None
    age = 0
    while True:
        scene = Scene(library.draw(rng), size, rng, margin=margin)
        if maps is None or scene.cine.maps is not None or rng.random() < 0.5:
            maps = scene.coil_maps(n_channels)
            maps = np.pad(maps, [(0, max(0, n_coils - len(maps))), (0, 0), (0, 0)])
        frames = scan_frames(scene, maps, replace(protocol, first_spoke=int(rng.integers(10_000))), rng)
        for _, frame in zip(range(rng.geometric(1 / 150) + 8), frames, strict=False):
            if watch(frame.kspace, frame.trajectory) is not None or (age and len(maps) != n_channels):
                age = 0
            if not age:
                n_channels, front_end = len(maps), _FrontEnd((size, size), n_coils, rovir)
            yield front_end(frame, age)
            age += 1


def plain_examples(cine: Cine, protocol: Protocol, n_coils: int, rovir: bool, seed: int) -> Iterator[Example]:
    """A scan of the cine as it is, breathing, with 16 channels: for validation."""
    rng = np.random.default_rng(seed)
    scene, front_end = Scene(cine, protocol.size, rng, varied=False), _FrontEnd((protocol.size,) * 2, n_coils, rovir)
    for age, frame in enumerate(scan_frames(scene, scene.coil_maps(16), protocol, rng)):
        yield front_end(frame, age)


class _FrontEnd:
    def __init__(self, shape: Shape, n_coils: int, rovir: bool) -> None:
        self._compress = RunningCompression(shape, n_coils, "rovir" if rovir else "svd")
        self._remove_outer = OuterVolume(shape)

    def __call__(self, frame: SimulatedFrame, age: int) -> Example:
        kspace = self._remove_outer(self._compress(frame.kspace, frame.trajectory), frame.trajectory)
        return Example(kspace, frame.trajectory, frame.coil_images(self._compress.basis), age)
