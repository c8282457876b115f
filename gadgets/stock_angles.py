from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import ismrmrd
import numpy as np

from ..mrd.readouts import is_imaging
from ..mri.radial.trajectory import directions, tiny_golden_angle_deg
from .gadget import Gadget
from .messages import Frame, Message, Notice
from .properties import setting
from .trajectory import Trajectory

TOLERANCE_DEG = 1.0


class WrongAngles(Notice):
    """The stock chain's images of this scan would be wrong."""


@dataclass
class StockAngles(Gadget):
    """Say if the spokes are not where Gadgetron's stock radial chain assumes. It gives no images: give it a branch."""

    mode: int = setting(2, "That of `gpuRadialSensePrepGadget`: 2 turns by 111.246 degrees, and 3 by 68.754.", 2, 3)

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        arrivals: deque[int] = deque()
        told, step_deg = False, tiny_golden_angle_deg(self.mode - 1)

        def counted() -> Iterator[Message]:
            """The stock chain takes every readout but noise for a spoke, dummies included."""
            count = 0
            for message in messages:
                if isinstance(message, ismrmrd.Acquisition) and not message.is_flag_set(
                    ismrmrd.ACQ_IS_NOISE_MEASUREMENT
                ):
                    arrivals.extend([count] if is_imaging(message) else [])
                    count += 1
                yield message

        framing = Trajectory(min_turn_deg=0)
        framing.scan = self.scan
        for message in framing.process(counted()):
            if not isinstance(message, Frame):
                yield message
                continue
            numbers = np.array([arrivals.popleft() for _ in message.heads])
            turns = directions(message.trajectory) @ [1, 1j] * -np.exp(-1j * np.radians(numbers * step_deg))
            if not told and (errors := np.abs(np.angle(turns, deg=True))).max() > TOLERANCE_DEG:
                told, first = True, (errors > TOLERANCE_DEG).argmax()
                yield WrongAngles(
                    f"the stock LALM chain ignores stored trajectories, and puts readout n at n x {step_deg:.3f} + 180 "
                    f"degrees; readout {numbers[first]} is {errors[first]:.0f} degrees off, so its images are wrong"
                )
