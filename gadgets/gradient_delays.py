from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..mri.radial.delays import DelayEstimator
from .gadget import Gadget
from .messages import Frame, Message, Preview

EARLY_FRAMES = 2  # wait for their own estimate
SETTLING_FRAMES = 8
LATER_EVERY = 8


@dataclass
class GradientDelays(Gadget):
    """Estimate gradient delays and each spoke's phase error from where spokes cross, and correct them."""

    takes = Frame

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        estimator, age = DelayEstimator(), 0
        for message in messages:
            if not isinstance(message, Frame):
                yield Preview(_corrected(message.frame, estimator)) if isinstance(message, Preview) else message
                continue
            if message.restart:  # the delays belong to the physical axes, which a new plane mixes anew
                estimator, age = DelayEstimator(), 0
            if age < EARLY_FRAMES:
                estimator.update(message.kspace, message.trajectory)
            yield _corrected(message, estimator)
            if age >= EARLY_FRAMES and (age < SETTLING_FRAMES or age % LATER_EVERY == 0):
                estimator.update(message.kspace, message.trajectory)
            age += 1


def _corrected(frame: Frame, estimator: DelayEstimator) -> Frame:
    kspace, trajectory = estimator.correct(frame.kspace, frame.trajectory)
    return replace(frame, kspace=kspace, trajectory=trajectory)
