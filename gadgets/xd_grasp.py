from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import ismrmrd
import numpy as np

from ..mrd.clock import TICK_S, Clock
from ..mri.arrays import Array
from ..mri.baselines import gating
from ..mri.baselines.xd_grasp import reconstruct_bins
from .gadget import Gadget
from .messages import CoilImages, Frame, Message, Notice
from .properties import setting

ECG, BELT = 0, 2
MIN_S = 4.0  # about one breath
MAX_BYTES = 4 << 30
BEAT_LIMITS_S = 0.25, 2.5


def _plausible(beats_s: Array) -> bool:
    return len(beats_s) >= 3 and BEAT_LIMITS_S[0] < np.median(np.diff(beats_s)) < BEAT_LIMITS_S[1]


def _times_s(heads: list[ismrmrd.AcquisitionHeader], clock: Clock) -> Array:
    """From the first spoke; by the TR where the time stamps cannot tell."""
    first_stamp = heads[0].acquisition_time_stamp
    times = np.array([clock.seconds_between(first_stamp, head.acquisition_time_stamp) for head in heads])
    if clock.is_coarse or not times.any():
        return np.arange(len(heads)) * (clock.spacings_s[-1] if clock.spacings_s else 0)
    return times


@dataclass
class XdGrasp(Gadget):
    """The reference for scans without a truth: all of a plane's spokes, sorted by heartbeat and breathing."""

    takes = Frame
    gives = CoilImages
    whole_scan = True
    min_scan_s = MIN_S
    cardiac_bins: int = setting(20, "Phases of the heartbeat.", 2, 60)
    breathing_bins: int = setting(2, "Positions of breathing, with equal numbers of spokes.", 1, 8)
    signals: Literal["auto", "self"] = setting(
        "auto", "`auto` prefers the scan's ECG and belt; `self` uses k-space alone."
    )
    weight: float = setting(0.01, "Of total variation across the bins, with bright tissue as 1.", 0, 100)
    n_iterations: int = setting(20, "From the mean of all spokes.", 1, 1000)
    output: Literal["frames", "bins"] = setting(
        "frames", "`frames` gives each live frame its bin's image; `bins` each bin once, breathing the slower."
    )

    @property
    def n_images_held(self) -> int:
        return self.cardiac_bins * self.breathing_bins

    def check_scan(self, messages: Iterable[Message]) -> Iterator[Message]:
        """Only a scan's length could be wrong, and `min_scan_s` tells that without reading it."""
        blank = np.ones((1, *self.scan.header.shape), np.float32)
        return (message.images(blank) if isinstance(message, Frame) else message for message in messages)

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        self._succeeded = False
        frames: list[Frame] = []
        waveforms: list[ismrmrd.Waveform] = []
        for message in messages:
            if not isinstance(message, Frame):
                if isinstance(message, ismrmrd.Waveform) and self.signals == "auto":
                    waveforms.append(message)
                yield message
                continue
            if message.restart and frames:
                yield from self._plane(frames, waveforms, last=False)
                frames = []
            frames.append(message)
            if len(frames) * message.kspace.nbytes > MAX_BYTES:
                raise ValueError(f"XD-GRASP holds at most {MAX_BYTES >> 30} GB of one plane's spokes")
        if frames:
            yield from self._plane(frames, waveforms, last=True)

    def _plane(self, frames: list[Frame], waveforms: list[ismrmrd.Waveform], last: bool) -> Iterator[Message]:
        heads = [head for frame in frames for head in frame.heads]
        times = _times_s(heads, self.scan.header.clock)
        if times[-1] < MIN_S:
            text = f"XD-GRASP needs {MIN_S:g} s of one plane, by the time stamps or the TR, and got {times[-1]:.2f} s"
            if last and not self._succeeded:
                raise ValueError(text)
            yield Notice(f"{text}; that part has no reference")
            return
        self._succeeded = True
        if len({frame.kspace.shape[::2] for frame in frames}) > 1:
            raise ValueError("XD-GRASP needs spokes of one length")
        kspace = np.concatenate([frame.kspace for frame in frames], 1)
        trajectory = np.concatenate([frame.trajectory for frame in frames])
        bins, meta = self._gate(heads, times, gating.centre_signals(kspace, trajectory), waveforms)
        images = self._solve(kspace, trajectory, bins)
        sizes = np.array([len(frame.heads) for frame in frames])
        pairs = list(zip(frames, bins[np.cumsum(sizes) - (sizes + 1) // 2], strict=True))
        for frame, number in pairs if self.output == "frames" else [(frames[-1], n) for n in range(len(images))]:
            breathing_bin, cardiac_bin = divmod(int(number), self.cardiac_bins)
            place = {"KOSTAL_BreathingBin": breathing_bin, "KOSTAL_CardiacBin": cardiac_bin}
            yield frame.images(images[number, None], meta=meta | place)

    def _solve(self, kspace: Array, trajectory: Array, bins: Array) -> Array:
        counts, shape = (self.breathing_bins, self.cardiac_bins), self.scan.header.shape
        binned = reconstruct_bins(kspace, trajectory, bins, counts, shape, self.weight, self.n_iterations)
        return np.abs(binned).reshape(-1, *shape)

    def _gate(
        self, heads: list[ismrmrd.AcquisitionHeader], times: Array, centres: Array, waveforms: list[ismrmrd.Waveform]
    ) -> tuple[Array, dict[str, str]]:
        """Each spoke's bin, and the meta that tells how they were found. `centres` is (spokes, signals) at k = 0."""
        first_stamp, clock = heads[0].acquisition_time_stamp, self.scan.header.clock
        # Filters need even steps, and spokes may pause.
        even, step_s = np.linspace(0, times[-1], len(times), retstep=True)
        centres = np.array([np.interp(even, times, each) for each in centres.T]).T
        beats, source = self._beats(heads, times, _recorded(waveforms, ECG, clock, first_stamp, times[-1]))
        beats = beats if source else gating.beats_in_signals(centres, float(step_s))
        if not _plausible(beats):
            raise ValueError("found no heartbeat in the ECG or in the centre of k-space")
        if belt := _recorded(waveforms, BELT, clock, first_stamp, times[-1]):
            centres = np.interp(even, belt[1], belt[0][0])[:, None]
        position, breaths = gating.breathing(centres, float(step_s))
        ranks = np.interp(times, even, position).argsort().argsort()
        cardiac = (gating.cardiac_phase(times, beats) * self.cardiac_bins).astype(int) % self.cardiac_bins
        bins = ranks * self.breathing_bins // len(ranks) * self.cardiac_bins + cardiac
        return bins, {
            "KOSTAL_HeartRate": f"{60 / np.median(np.diff(beats)):.2f}",
            "KOSTAL_BreathingRate": f"{breaths:.2f}",
            "KOSTAL_Gating": source or "self-gating",
        }

    def _beats(
        self, heads: list[ismrmrd.AcquisitionHeader], times: Array, ecg: tuple[Array, Array] | None
    ) -> tuple[Array, str]:
        """The R waves that the scanner saw, and where they were found; "" if nowhere."""
        clock = self.scan.header.clock
        since = np.array([head.physiology_time_stamp[0] for head in heads]) * (
            TICK_S if clock.is_coarse else clock.tick_s
        )
        triggers = (times - since)[np.append(True, np.diff(since) < 0)]
        if self.signals == "auto" and _plausible(triggers):
            return triggers, "ECG triggers"
        if ecg and _plausible(beats := gating.beats_in_ecg(*ecg)):
            return beats, "ECG"
        return triggers, ""


def _recorded(
    waveforms: list[ismrmrd.Waveform], kind: int, clock: Clock, first_stamp: int, end_s: float
) -> tuple[Array, Array] | None:
    """The samples (channels, n) of one kind of waveform and their times, if they vary and cover the plane."""
    of_kind = [each for each in waveforms if each.waveform_id == kind and each.data.size and each.sample_time_us > 0]
    of_kind = [each for each in of_kind if len(each.data) == len(of_kind[0].data)]
    if not of_kind:
        return None
    samples = np.concatenate([each.data for each in of_kind], 1).astype(float)
    times = np.concatenate(
        [
            clock.seconds_between(first_stamp, w.time_stamp) + np.arange(w.data.shape[1]) * w.sample_time_us / 1e6
            for w in of_kind
        ]
    )
    return (samples, times) if np.ptp(samples, 1).any() and times[0] < 1 and times[-1] > end_s - 1 else None
