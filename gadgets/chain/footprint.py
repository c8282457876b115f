"""The memory that a scan will take in a chain, estimated from each message before any gadget has seen it.

The figures lie above the peaks of the shipped gadgets. A gadget that compresses the channels says so by `mixing`, and
one that works on many images at once by `n_images_held`.
"""

import contextlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import ismrmrd

from ...mrd.header import Header
from ...mrd.readouts import is_calibration, is_imaging
from ..branch import Branch
from ..cartesian.grid import Grid
from ..gadget import Gadget, Mixing
from ..messages import Message, series_of
from ..radial.planes import PlaneNumbers
from ..trajectory import Trajectory


class PixelCost(NamedTuple):
    alone: int
    a_coil: int

    def of(self, n_coils: int) -> int:
        return self.alone + self.a_coil * n_coils


# In bytes a pixel.
SERIES_STATE = PixelCost(650, 30)  # what lasts from frame to frame; most of it is the live network's memory of a beat
FRAME_WORK = PixelCost(600, 60)  # shared by all series, which take turns
HELD_IMAGE = 100  # an iterative solver's unknown, with its gradient and dual variables
CONTRAST_WORK = PixelCost(300, 25)  # of the slice that is being sampled
VOLUME = 16  # a contrast's voxel, and its copies on the way out

SAMPLE_BYTES = 8
MESSAGE_BYTES = 2048  # the objects around a message's data
CALIBRATION_SPOKES = 100  # that the front end keeps of each series
FRAME_COPIES = 4  # of the spokes that are being worked on


class Footprint:
    def __init__(self, gadgets: Sequence[Gadget], header: Header) -> None:
        self._header = header
        self._per_series = any(gadget.per_series for gadget in gadgets)
        self._whole_scan = any(gadget.whole_scan for gadget in gadgets)
        self._n_branches = sum(isinstance(gadget, Branch) for gadget in gadgets) or 1
        compressors: list[Any] = [gadget for gadget in gadgets if gadget.mixing is Mixing.COMPRESSES]
        self._n_coils = max((gadget.n_coils for gadget in compressors), default=math.inf)
        self._n_images = sum(gadget.n_images_held for gadget in gadgets)
        framers = [gadget for gadget in gadgets if isinstance(gadget, Trajectory)] or [Trajectory()]
        spokes_per_frame = max(framer.spokes_per_frame for framer in framers)
        self._n_spokes = CALIBRATION_SPOKES + FRAME_COPIES * spokes_per_frame
        self._planes = PlaneNumbers(header, spokes_per_frame)
        self._shapes: dict[object, tuple[int, ...]] = {}  # of each series' last message
        self._peaks: dict[object, int] = {}

    def growth(self, message: Message) -> int:
        """The bytes that this message adds."""
        n_bytes = self._kept(message) if self._whole_scan else 0
        if (series := series_of(message)) is None or not (self._per_series or self._whole_scan):
            return n_bytes
        if self._per_series and isinstance(message, ismrmrd.Acquisition):
            series = self._planes.number(message), *series[1:]  # planes that share a counter each have their own state
        key = series if self._per_series else series[1:]  # Cartesian slices take turns, with all their contrasts
        if self._shapes.get(key) == message.data.shape:
            return n_bytes
        self._shapes[key] = message.data.shape
        if not self._per_series:
            return n_bytes + self._raise_to(key, self._contrast(message))
        is_image, n_channels = isinstance(message, ismrmrd.Image), len(message.data)
        n_pixels = message.data[:1].size if is_image else math.prod(self._header.shape)
        n_coils = n_channels if is_image else int(min(n_channels, self._n_coils))
        state = n_pixels * SERIES_STATE.of(n_coils) + (0 if is_image else self._n_spokes * message.data.nbytes)
        work = n_pixels * (FRAME_WORK.of(n_coils) + HELD_IMAGE * self._n_images)
        return n_bytes + self._raise_to(key, self._n_branches * state) + self._raise_to("work", work)

    def _raise_to(self, key: object, n_bytes: int) -> int:
        before = self._peaks.get(key, 0)
        self._peaks[key] = max(before, n_bytes)
        return self._peaks[key] - before

    def _kept(self, message: Message) -> int:
        """What gadgets that wait for the whole scan keep of a message."""
        if not (is_imaging(message) or is_calibration(message)):
            return MESSAGE_BYTES + 2 * message.data.nbytes
        n_channels, n_samples = message.data.shape
        if self._per_series:
            return MESSAGE_BYTES + FRAME_COPIES * SAMPLE_BYTES * int(min(n_channels, self._n_coils)) * n_samples
        # The readout, its line on the image's columns, and that line's average.
        return MESSAGE_BYTES + SAMPLE_BYTES * n_channels * (n_samples + 2 * self._header.shape[1])

    def _contrast(self, message: Message) -> int:
        if isinstance(message, ismrmrd.Image):
            return CONTRAST_WORK.alone * message.data.size
        with contextlib.suppress(ValueError):  # the gadget says what is wrong with the header
            grid = Grid(self._header)
            n_pixels = grid.y.grid * (grid.z.grid if grid.z.grid > 1 else grid.x.recon)
            return n_pixels * CONTRAST_WORK.of(len(message.data)) + VOLUME * grid.z.recon * math.prod(grid.shape)
        return 0
