from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..mri.delays import DelayEstimator
from .gadget import Gadget
from .messages import Frame, Message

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
                yield message
                continue
            if message.restart:  # the delays belong to the physical axes, which a new plane mixes anew
                estimator, age = DelayEstimator(), 0
            if age < EARLY_FRAMES:
                estimator.update(message.kspace, message.trajectory)
            kspace, trajectory = estimator.correct(message.kspace, message.trajectory)
            yield replace(message, kspace=kspace, trajectory=trajectory)
            if age >= EARLY_FRAMES and (age < SETTLING_FRAMES or age % LATER_EVERY == 0):
                estimator.update(message.kspace, message.trajectory)
            age += 1
