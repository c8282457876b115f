from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..mri.radial.delays import DelayEstimator
from ..mri.radial.phase_drift import PhaseDrift
from .gadget import Gadget
from .messages import Frame, Message, Preview

MIN_SPOKES = 10  # for an estimate; shorter frames cross too seldom, and borrow from those before
EARLY_UPDATES = 2  # frames wait for these
SETTLING_FRAMES = 8
LATER_EVERY = 8


@dataclass
class GradientDelays(Gadget):
    """Correct gradient delays and each spoke's phase error, from where spokes cross, and a drift of the phase."""

    takes = Frame

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        delays, drift = _RunningDelays(), PhaseDrift()
        for message in messages:
            if isinstance(message, Preview):
                yield Preview(_without_drift(_corrected(message.frame, delays.estimator), drift))
                continue
            if not isinstance(message, Frame):
                yield message
                continue
            if message.restart:  # the delays belong to the physical axes, which a new plane mixes anew
                delays, drift = _RunningDelays(), PhaseDrift()
            if early := delays.estimator.n_updates < EARLY_UPDATES:
                delays.learn(message)
            corrected = _corrected(message, delays.estimator)
            yield _without_drift(corrected, drift)
            drift.update(corrected.kspace, corrected.trajectory)
            if not early:
                delays.learn(message)


class _RunningDelays:
    """Learns from every frame at first, and then now and then."""

    def __init__(self) -> None:
        self.estimator, self._age = DelayEstimator(), 0
        self._recent: Frame | None = None

    def learn(self, frame: Frame) -> None:
        self._recent = frame if len(frame.heads) >= MIN_SPOKES else frame.after(self._recent).last(MIN_SPOKES)
        if self._age < SETTLING_FRAMES or self._age % LATER_EVERY == 0:
            self.estimator.update(self._recent.kspace, self._recent.trajectory)
        self._age += 1


def _corrected(frame: Frame, estimator: DelayEstimator) -> Frame:
    kspace, trajectory = estimator.correct(frame.kspace, frame.trajectory)
    return replace(frame, kspace=kspace, trajectory=trajectory)


def _without_drift(frame: Frame, drift: PhaseDrift) -> Frame:
    if (phasors := drift.phasors(len(frame.heads))) is None:
        return frame
    return replace(frame, kspace=frame.kspace * phasors[:, None], mixing=frame.mixing * phasors.mean())
