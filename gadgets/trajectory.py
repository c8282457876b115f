import math
import statistics
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import ismrmrd
import numpy as np

from ..mrd.echoes import conventional
from ..mrd.readouts import head_of, is_imaging, kept_samples
from ..mri.arrays import Array
from ..mri.radial.angle_search import cross_one_point
from ..mri.radial.sense import n_early
from ..mri.radial.trajectory import sample_steps, scaled, spoke_trajectory
from .gadget import Gadget
from .messages import FRAMED, Frame, Message, Notice, Preview
from .properties import setting
from .radial import sampling
from .radial.angle_step import MIN_SPOKES, AngleStep, AngleStepFinder, Numbering
from .radial.framing import Framer, Spokes, has_trajectory
from .radial.interleaving import Arrivals, FrameOrder, Turns
from .radial.planes import PlaneNumbers
from .radial.sampling import MIN_SAMPLES, Units
from .radial.slow_turning import FrameGatherer

MAX_SERIES = 128
MAX_CHANNELS = 256
MAX_SAMPLES = 8192
ONSET = 5  # times the last frame's peaks; no bolus and no change of plane comes near it
MIN_PEAK, MAX_PEAK = 1e-6, 1e9  # between these, sums of squares are safe in single precision
MAX_EXPONENT = 120  # of a gain, which must itself fit single precision
MAX_TURN_SPOKES = 64  # a plane that follows another's longer run is taken to be scanned by itself


@dataclass
class Trajectory(Gadget):
    """Gather radial readouts into frames with their k-space positions. Other and corrupt readouts are dropped."""

    per_series = False  # it tells the series apart itself: planes may share a counter, and a running angle
    spokes_per_frame: int = setting(10, "New spokes in each image.", 1, 2048)
    min_turn_deg: float = setting(
        100.0, "If a frame's spokes turn through less, it waits until they have gone round. 0 never waits.", 0, 180
    )
    units: Units = setting("auto", "Of a stored trajectory. `auto` goes by its spacing and how far it reaches.")
    readout_oversampling: float | None = setting(
        None, "The spokes' field of view over the image's; `auto` goes by the header and the data.", 0.5, 8
    )
    angle_increment_deg: float | None = setting(
        None, "Without a stored trajectory. `auto` finds it from the data.", -360, 360
    )
    first_angle_deg: float = setting(0.0, "The angle of spoke 0.", -360, 360)
    sign: Literal["positive", "negative"] = setting("positive", "`positive` turns from kx toward ky.")
    wrap_deg: float | None = setting(
        None, "180 if the sequence folds its angles into half a turn; `auto` finds that from the data.", 180, 360
    )
    spoke_index: Numbering = setting(
        "auto",
        "`counter` is `kspace_encode_step_1`. `arrival` counts a series' readouts, `slices` those of all slices, and "
        "`scan` all. `auto` follows the counter where it rises and counts on where it does not, unless the data "
        "show another.",
    )
    fov_offset: Literal["applied", "unapplied"] = setting(
        "applied", "`unapplied` if the data are centred on the isocentre rather than on the readouts' `position`."
    )

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        planes, arrivals = PlaneNumbers(self.scan.header, self.spokes_per_frame), Arrivals()
        series: dict[tuple[int, int, int], _Series] = {}
        order, turns, backlog = FrameOrder(), Turns(), self.scan.backlog
        for message in messages:
            if not is_imaging(message):
                if not isinstance(message, ismrmrd.Acquisition):
                    yield message
                continue
            self._check(message)
            counters = message.idx
            plane = counters.slice if message.is_flag_set(FRAMED) else planes.number(message)
            key = plane, counters.set, counters.contrast
            if key not in series:
                if len(series) == MAX_SERIES:
                    raise ValueError(f"the scan has more than {MAX_SERIES} slices, sets and contrasts")
                series[key] = _Series(self, plane, order, takes_turns=0 < arrivals.run <= MAX_TURN_SPOKES)
            turns.heard(key)
            must_fold = backlog.behind or (backlog.strained and turns.is_anothers(key))
            if spokes := series[key].add(message, arrivals.count(message, key), must_fold):
                turns.served(key)
                yield from series[key].frames(spokes, last=False)
            elif not must_fold and (early := series[key].preview()):
                yield early
        for each in series.values():
            yield from each.finish()
        yield from order.rest()

    def _check(self, readout: ismrmrd.Acquisition) -> None:
        kind, kept = self.scan.header.trajectory, kept_samples(readout)
        # Some converters call every scan Cartesian, so the data decide that.
        if readout.trajectory_dimensions < 2 and kind not in ("radial", "goldenangle", "cartesian", "other", ""):
            raise ValueError(f"the scan is {kind[:20].capitalize()}; this pipeline takes 2-D radial scans")
        if readout.idx.kspace_encode_step_2 and self.scan.header.number("encoding/encodedSpace/matrixSize/z", 1) > 1:
            raise ValueError("the scan is 3-D; this pipeline takes 2-D radial scans")
        if not (1 <= readout.active_channels <= MAX_CHANNELS and MIN_SAMPLES <= kept.stop - kept.start <= MAX_SAMPLES):
            raise ValueError(
                f"a readout has {readout.active_channels} channels of {kept.stop - kept.start} samples; "
                f"the limits are 1 to {MAX_CHANNELS} and {MIN_SAMPLES} to {MAX_SAMPLES}"
            )


class _Series:
    """The way of one plane, set and contrast from readouts to frames."""

    def __init__(self, gadget: Trajectory, plane: int, order: FrameOrder, takes_turns: bool) -> None:
        self._order = order
        self._gadget, self._plane, self._header = gadget, plane, gadget.scan.header
        self._framer = Framer(gadget.spokes_per_frame, self._header.clock)
        self._finder = AngleStepFinder(
            self._header, gadget.angle_increment_deg, gadget.wrap_deg, gadget.spoke_index, takes_turns
        )
        self._gatherer = FrameGatherer(gadget.spokes_per_frame, gadget.min_turn_deg)
        self._waiting: list[tuple[Spokes, Array]] = []  # for the angle step
        self._radii = np.zeros(0)  # of spokes without a trajectory, in cycles per field of view
        self._has_echo = self._restart = self._has_dropped = self._told_corrupt = False
        self._peak = math.inf  # the median of the last frame
        self._is_radial = self._header.trajectory != "cartesian"
        self._factors: dict[tuple[object, ...], tuple[float, Array]] = {}
        self._gain = 0.0
        self._tells_of_turn = not plane and (gadget.first_angle_deg != 0 or gadget.sign != "positive")

    def add(self, readout: ismrmrd.Acquisition, in_scan: tuple[int, int], must_fold: bool) -> Spokes | None:
        """The spokes of the frame that it completes, if any."""
        if readout.is_flag_set(ismrmrd.ACQ_IS_REVERSE) and not has_trajectory(readout):
            readout = sampling.forward(readout)
        return self._framer.add(readout, in_scan, must_fold)

    def preview(self) -> Preview | None:
        early = self._early_spokes()
        return Preview(self._frame(early, early.kspace())) if early else None

    def finish(self) -> Iterator[Message]:
        yield from self.frames(self._framer.rest(), last=True)
        if frame := self._gatherer.rest():
            yield from self._order.put(self, [(sys.maxsize, frame)])

    def _early_spokes(self) -> Spokes | None:
        """Only while the rest of an ordinary frame is still awaited."""
        scan, per_frame = self._gadget.scan, self._gadget.spokes_per_frame
        count = n_early(per_frame, scan.early_share)
        spokes = self._framer.early(count) if scan.backlog.n_waiting < per_frame - count else None
        if not (spokes and self._gain) or self._waiting or self._restart or self._gatherer.is_gathering:
            return None
        if self._order.is_holding:
            return None
        return spokes if all(spokes.sound()) and (spokes.has_trajectory or self._finder.step) else None

    def frames(self, spokes: Spokes, last: bool) -> Iterator[Message]:
        self._gadget.scan.backlog.n_folded += spokes.n_folded
        good = spokes.sound()
        self._has_dropped |= not all(good)
        self._restart |= spokes.restart or self._signal_begins(spokes, good)
        if any(good):
            spokes, self._restart = spokes.chosen(good, self._restart), False
            self._waiting.append((spokes, spokes.kspace()))
        if self._waiting and not self._waiting[-1][0].has_trajectory:
            self._find_angles(any(good), last)
            while self._finder.notices:
                yield Notice(self._finder.notices.pop(0))
            if not (self._is_radial and self._finder.step):
                self._order.wait(self, self._waiting[0][0].number)
                return
        if self._tells_of_turn and self._waiting and self._waiting[-1][0].has_trajectory:
            self._tells_of_turn = False
            yield Notice("the readouts store their trajectory, so Trajectory.first_angle_deg and sign change nothing")
        # Only now: Cartesian lines differ in strength too, and must be refused for what they are.
        if self._has_dropped and not self._told_corrupt:
            self._told_corrupt = True
            yield Notice("readouts that are not finite, or far stronger than their neighbours, are being dropped")
        waiting, self._waiting = self._waiting, []
        yield from self._order.put(self, list(self._gathered(waiting)))

    def _signal_begins(self, spokes: Spokes, good: list[bool]) -> bool:
        """Whether these spokes end a stretch of mere noise, from which later gadgets have learnt nothing true."""
        if not any(good):
            return False
        before, self._peak = self._peak, statistics.median(compress(spokes.peaks, good))
        return self._peak > ONSET * before

    def _gathered(self, waiting: list[tuple[Spokes, Array]]) -> Iterator[tuple[int, Frame]]:
        for spokes, kspace in waiting:
            frame = self._frame(spokes, kspace)
            if whole := frame if spokes.readouts[0].is_flag_set(FRAMED) else self._gatherer.add(frame):
                yield spokes.number, whole

    def _find_angles(self, is_new: bool, last: bool) -> None:
        """Show the finder the newest waiting spokes, if they are new to it."""
        spokes, kspace = self._waiting[-1]
        self._check_radial(last)
        if is_new and spokes.restart:
            self._finder.forget()
            self._has_echo = False
        if not self._has_echo:
            self._radii, self._has_echo = self._nominal_radii(spokes, kspace), cross_one_point(kspace)
        count = len(spokes.indices) if is_new else 0
        self._finder.add(kspace[:, :count], self._radii, np.array(spokes.indices)[:count], last)
        spokes.restart |= self._finder.has_jumped

    def _nominal_radii(self, spokes: Spokes, kspace: Array) -> Array:
        return sampling.nominal_radii(spokes.readouts[0], kspace, self._header, self._gadget.readout_oversampling)

    def _check_radial(self, last: bool) -> None:
        """Under a Cartesian header, the first readouts must show that they are spokes."""
        if self._is_radial:
            return
        shape = self._waiting[-1][1].shape[::2]
        kspace = np.concatenate([each for _, each in self._waiting if each.shape[::2] == shape], 1)
        if last or kspace.shape[1] >= MIN_SPOKES:
            self._is_radial = cross_one_point(kspace)
            if not self._is_radial:
                raise ValueError("the scan is Cartesian; this pipeline takes 2-D radial scans")

    def _frame(self, spokes: Spokes, kspace: Array) -> Frame:
        header, first = self._header, spokes.readouts[0]
        step = None if spokes.has_trajectory else self._finder.step
        points = self._nominal_points(spokes, kspace, step) if step else self._stored_points(spokes, kspace)
        self._note_angle(spokes, points, step)
        usable = sampling.usable_samples(points)
        kspace, points = kspace[..., usable], points[:, usable]
        if not first.is_flag_set(FRAMED):  # an earlier node has done this already
            kspace = conventional(kspace, header)
        if self._gadget.fov_offset == "unapplied":
            offset_mm = np.array([first.read_dir, first.phase_dir]) @ np.array(first.position)
            cycles = points @ (offset_mm * header.shape[::-1] / header.fov_mm[:2])
            kspace = kspace * np.exp(2j * np.pi * cycles).astype(np.complex64)
        heads = [head_of(readout) for readout in spokes.readouts]
        for head in heads:
            head.idx.slice = self._plane
        return Frame(self._in_range(kspace, spokes), points, heads, spokes.restart)

    def _note_angle(self, spokes: Spokes, points: Array, step: AngleStep | None) -> None:
        findings = self._gadget.scan.findings
        if step:
            degrees, source = step.increment_deg, "found" if self._gadget.angle_increment_deg is None else "set"
        elif len(points) > 1 and (spokes.restart or "KOSTAL_AngleSource" not in findings):
            along = sample_steps(points) / sampling.aspect(self._header) @ [1, 1j]
            turns = np.diff(np.angle(along, deg=True)) % 360
            # Angles that are folded into half a turn seem to take two steps, 180 degrees apart.
            degrees, source = np.median(turns % 180 if np.ptp(turns) > 1 else turns), "stored"
        else:
            return
        findings.update(KOSTAL_AngleStepDeg=f"{degrees:.3f}", KOSTAL_AngleSource=source)

    def _nominal_points(self, spokes: Spokes, kspace: Array, step: AngleStep) -> Array:
        sign = 1 if self._gadget.sign == "positive" else -1
        angles = self._gadget.first_angle_deg + sign * step.angles(np.array(spokes.indices))
        is_reversed = np.array([readout.is_flag_set(ismrmrd.ACQ_IS_REVERSE) for readout in spokes.readouts])
        # Spokes of an earlier layout may have waited for the step.
        radii = self._radii if len(self._radii) == kspace.shape[2] else self._nominal_radii(spokes, kspace)
        points = spoke_trajectory(angles + 180 * is_reversed, radii / self._header.shape[1])
        return scaled(points, sampling.aspect(self._header))

    def _stored_points(self, spokes: Spokes, kspace: Array) -> Array:
        points = np.stack([readout.traj[kept_samples(readout), :2] for readout in spokes.readouts])
        reach, spacing = sampling.extent(points)
        is_framed = spokes.readouts[0].is_flag_set(FRAMED)
        layout = points.shape[1], is_framed, f"{reach:.2g}"
        if spokes.restart or layout not in self._factors:
            units = "cycles_per_pixel" if is_framed else self._gadget.units
            divisor = sampling.unit_divisor(self._header, units, points.shape[1], reach, spacing)
            factors = sampling.to_recon_pixels(self._header, points.shape[1])
            if not is_framed:
                oversampling = self._gadget.readout_oversampling
                factors = sampling.respaced(self._header, factors, kspace, divisor, spacing, oversampling)
            self._factors = {layout: (divisor, factors)}
        divisor, factors = self._factors[layout]
        return scaled(points / np.float32(divisor), factors)

    def _in_range(self, kspace: Array, spokes: Spokes) -> Array:
        """Squares of the signal must fit single precision."""
        if (peak := max(spokes.peaks)) and (not self._gain or spokes.restart):
            self._gain = (
                1.0 if MIN_PEAK < peak < MAX_PEAK else 2.0 ** -int(np.clip(np.log2(peak), -MAX_EXPONENT, MAX_EXPONENT))
            )
        return kspace if self._gain in (0, 1) else kspace * np.float32(self._gain)
