from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Literal

import ismrmrd
import numpy as np

from ..mrd.readouts import head_of, is_imaging, kept_samples
from ..mri.arrays import Array
from ..mri.radial.sense import n_early
from ..mri.radial.trajectory import scaled, spoke_trajectory
from .gadget import Gadget
from .messages import FRAMED, Frame, Message, Notice, Preview
from .properties import setting
from .radial.angle_step import AngleStep, AngleStepFinder
from .radial.framing import Framer, Spokes
from .radial.sampling import MIN_SAMPLES, Units, nominal_radii, to_recon_pixels, unit_divisor, usable_samples

MAX_CHANNELS = 256
MAX_SAMPLES = 8192
QUIET_FRAMES = 30  # between two notices of folding


@dataclass
class Trajectory(Gadget):
    """Gather radial readouts into frames with their k-space positions. Other and corrupt readouts are dropped."""

    spokes_per_frame: int = setting(10, "New spokes in each image.", 1, 2048)
    units: Units = setting("auto", "Of a stored trajectory. `auto` goes by how far it reaches.")
    angle_increment_deg: float | None = setting(
        None, "Without a stored trajectory. `auto` finds it from the data.", -360, 360
    )
    first_angle_deg: float = setting(0.0, "The angle of spoke 0.", -360, 360)
    sign: Literal["positive", "negative"] = setting("positive", "`positive` turns from kx toward ky.")
    wrap_deg: float = setting(360.0, "180 if the sequence folds its angles into half a turn.", 180, 360)
    spoke_index: Literal["auto", "counter", "arrival"] = setting(
        "auto", "`counter` is `kspace_encode_step_1`; `auto` follows it where it rises and counts on where it does not."
    )
    fov_offset: Literal["applied", "unapplied"] = setting(
        "applied", "`unapplied` if the data are centred on the isocentre rather than on the readouts' `position`."
    )

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        framer, header = Framer(self.spokes_per_frame, self.spoke_index), self.scan.header
        state = _State(AngleStepFinder(header), lru_cache(partial(to_recon_pixels, header)))
        for message in messages:
            if is_imaging(message):
                self._check(message)
                if spokes := framer.add(message, self.scan.behind):
                    yield from self._frames(spokes, state, last=False)
                else:
                    yield from self._preview(framer, state)
            elif not isinstance(message, ismrmrd.Acquisition):
                yield message
        yield from self._frames(framer.rest(), state, last=True)

    def _check(self, readout: ismrmrd.Acquisition) -> None:
        kind, kept = self.scan.header.trajectory, kept_samples(readout)
        if readout.trajectory_dimensions < 2 and kind not in ("radial", "goldenangle", "other", ""):
            raise ValueError(f"the scan is {kind[:20].capitalize()}; this pipeline takes 2-D radial scans")
        if readout.idx.kspace_encode_step_2 and self.scan.header.number("encoding/encodedSpace/matrixSize/z", 1) > 1:
            raise ValueError("the scan is 3-D; this pipeline takes 2-D radial scans")
        if not (1 <= readout.active_channels <= MAX_CHANNELS and MIN_SAMPLES <= kept.stop - kept.start <= MAX_SAMPLES):
            raise ValueError(
                f"a readout has {readout.active_channels} channels of {kept.stop - kept.start} samples; "
                f"the limits are 1 to {MAX_CHANNELS} and {MIN_SAMPLES} to {MAX_SAMPLES}"
            )

    def _preview(self, framer: Framer, state: "_State") -> Iterator[Preview]:
        """Only while the rest of the frame is still awaited."""
        count = n_early(self.spokes_per_frame, self.scan.early_share)
        spokes = framer.early(count) if self.scan.n_waiting < self.spokes_per_frame - count else None
        if spokes and state.gain and not (state.waiting or state.restart) and all(spokes.sound()):
            step = None if _has_trajectory(spokes) else state.step
            if step or _has_trajectory(spokes):
                yield Preview(self._frame(spokes, spokes.kspace(), step, state))

    def _frames(self, spokes: Spokes, state: "_State", last: bool) -> Iterator[Message]:
        state.n_folded, state.n_quiet = state.n_folded + spokes.n_folded, state.n_quiet + 1
        if state.n_folded and (last or state.n_quiet > QUIET_FRAMES):
            yield Notice(f"reconstruction fell behind the scanner; {state.n_folded} frames were folded into later ones")
            state.n_folded = state.n_quiet = 0
        if spokes.readouts:
            good = spokes.sound()
            if not all(good) and not state.told_corrupt:
                state.told_corrupt = True
                yield Notice("readouts that are not finite, or far stronger than their neighbours, are being dropped")
            state.restart |= spokes.restart
            if any(good):
                spokes, state.restart = spokes.chosen(good, state.restart), False
                state.waiting.append((spokes, spokes.kspace()))
        if not state.waiting:
            return
        step = None
        if not _has_trajectory(state.waiting[-1][0]):
            step = state.step = self._angle_step(state, last)
            if step is None:
                return
        while state.waiting:
            yield self._frame(*state.waiting.pop(0), step, state)

    def _angle_step(self, state: "_State", last: bool) -> AngleStep | None:
        if self.angle_increment_deg is not None:
            return AngleStep(self.angle_increment_deg, self.wrap_deg)
        spokes, kspace = state.waiting[-1]
        header, radii = self.scan.header, nominal_radii(spokes.readouts[0])
        if spokes.restart:
            state.finder.stop_checking()
        if spokes is state.searched:
            kspace = kspace * 0
        state.searched = spokes
        state.finder.add(
            kspace, radii * state.to_recon_pixels(len(radii))[0] * header.shape[1], np.array(spokes.indices), last
        )
        return state.finder.step

    def _frame(self, spokes: Spokes, kspace: Array, step: AngleStep | None, state: "_State") -> Frame:
        header, first = self.scan.header, spokes.readouts[0]
        if step is None:
            points = np.stack([readout.traj[kept_samples(readout), :2] for readout in spokes.readouts])
            units = "cycles_per_pixel" if first.is_flag_set(FRAMED) else self.units
            points = points / np.float32(unit_divisor(points, units, header))
        else:
            angles = self.first_angle_deg + step.angles(np.array(spokes.indices)) * (
                1 if self.sign == "positive" else -1
            )
            reversed_ = np.array([readout.is_flag_set(ismrmrd.ACQ_IS_REVERSE) for readout in spokes.readouts])
            points = spoke_trajectory(angles + 180 * reversed_, nominal_radii(first))
        points = scaled(points, state.to_recon_pixels(points.shape[1]))
        usable = usable_samples(points)
        kspace, points = kspace[..., usable], points[:, usable]
        if self.fov_offset == "unapplied":
            offset_mm = np.array([first.read_dir, first.phase_dir]) @ np.array(first.position)
            kspace = kspace * np.exp(2j * np.pi * points @ (offset_mm * header.shape[::-1] / header.fov_mm[:2])).astype(
                np.complex64
            )
        if (peak := max(spokes.peaks)) and (not state.gain or spokes.restart):
            # Squares of the signal must fit single precision.
            state.gain = 1.0 if 1e-6 < peak < 1e9 else 2.0 ** -int(np.clip(np.log2(peak), -120, 120))
        if state.gain not in (0, 1):
            kspace = kspace * np.float32(state.gain)
        return Frame(kspace, points, [head_of(readout) for readout in spokes.readouts], spokes.restart)


def _has_trajectory(spokes: Spokes) -> bool:
    return spokes.readouts[0].trajectory_dimensions >= 2 and bool(spokes.readouts[0].traj[:, :2].any())


@dataclass
class _State:
    finder: AngleStepFinder
    to_recon_pixels: Callable[[int], Array]
    waiting: list[tuple[Spokes, Array]] = field(default_factory=list)  # for the angle step
    step: AngleStep | None = None
    searched: Spokes | None = None
    restart: bool = False
    told_corrupt: bool = False
    n_folded: int = 0
    n_quiet: int = QUIET_FRAMES
    gain: float = 0
