import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from types import MappingProxyType
from typing import Literal

import numpy as np

from ..mri.baselines import lalm
from ..mri.compute.operations import projection_flops
from ..mri.radial.sense import SenseTracker
from .gadget import FrameGadget
from .messages import CoilImages, Frame, Message
from .properties import setting

LABEL = "LALM (kostal-gadgets' CPU implementation)"


@dataclass
class Lalm(FrameGadget):
    """Our CPU implementation of Gadgetron's LALM: SENSE with Huber total variation over the newest frames."""

    gives = CoilImages
    warm_up_matrix = 32  # it keeps no buffers, and a full frame is slow
    when_timed = MappingProxyType({"every": 5})
    profiles_per_frame: int = setting(10, "The footprint: spokes in each frame of a batch.", 1, 512)
    rotations_per_reconstruction: int = setting(4, "Frames in a batch. The newest is the image.", 1, 32)
    lambda_: float = setting(0.005, "The weight of total variation, with bright tissue as 1.", 0, 100)
    huber_value: float = setting(0.001, "Differences below this count by their square.", 0, 100)
    start: Literal["still", "blank"] = setting(
        "still", "`still` is one image of all the batch's spokes. `blank` is Gadgetron's, and needs 20 iterations."
    )
    number_of_iterations: int = setting(3, "Passes through the subsets, each of at least four steps.", 1, 10_000)
    coils_per_subset: int = setting(2, "Coils in each subset.", 1, 256)
    damping: float = setting(0.9, "The step, as a share of the longest that the subsets' curvature allows.", 1e-6, 1)
    every: int = setting(1, "Give only every n-th frame's image, to save time. Those images stay the same.", 1, 1000)

    @property
    def n_images_held(self) -> int:
        return self.rotations_per_reconstruction

    def is_wanted(self, frame: Frame, number: int) -> bool:
        """`number` counts a plane's frames from 1. No image depends on another, so any may be left out."""
        return number % self.every == 0

    def follow_plane(self) -> Callable[[Frame], CoilImages | None]:
        # Blurred coil images, as maps, fail where fat opposes water, which doubles the error.
        tracker, window, numbers = SenseTracker(self.scan.header.shape, adaptive=True), None, itertools.count(1)
        solve = lalm.Lalm(
            self.lambda_, self.huber_value, self.number_of_iterations, self.damping, self.start == "still"
        )
        subsets_of = lru_cache(maxsize=1)(partial(lalm.CoilSubsets, coils_per_subset=self.coils_per_subset))

        def convert(frame: Frame) -> CoilImages | None:
            nonlocal window
            maps, scale = tracker.follow(frame.kspace, frame.trajectory)
            window = frame.after(window).last(self.profiles_per_frame * self.rotations_per_reconstruction)
            if not self.is_wanted(frame, next(numbers)):
                return None
            ends = range(len(window.heads), 0, -self.profiles_per_frame)
            parts = [slice(max(0, end - self.profiles_per_frame), end) for end in reversed(ends)]
            batch = [(window.kspace[:, part] / np.float32(scale), window.trajectory[part]) for part in parts]
            image = np.abs(solve(batch, subsets_of(maps))[-1:]) * np.float32(scale)
            return frame.images(image, meta={"GADGETRON_ImageComment": LABEL})

        return convert

    def check_scan(self, messages: Iterable[Message]) -> Iterator[Message]:
        return self.with_properties(start="blank", number_of_iterations=1).process(messages)

    def flops(self, frame: Frame) -> float:
        n_coils, shape = len(frame.kspace), self.scan.header.shape
        n_subsets = -(-n_coils // self.coils_per_subset)

        def one_round(n_frames: int, n_spokes: int) -> float:
            residual = 2 * projection_flops(n_coils, n_spokes, frame.kspace.shape[2], shape)
            return n_frames * (residual + n_subsets * 70 * shape[0] * shape[1])

        n_frames, n_spokes = self.rotations_per_reconstruction, self.profiles_per_frame
        still = lalm.STILL_PASSES * one_round(1, n_frames * n_spokes) if self.start == "still" else 0
        return lalm.n_rounds(n_subsets) * (still + self.number_of_iterations * one_round(n_frames, n_spokes))
