from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..mri.arrays import root_sum_of_squares
from .gadget import Gadget, Mixing
from .messages import CoilImages, Message


@dataclass
class SumOfSquares(Gadget):
    """Combine coil images into one magnitude image."""

    takes = CoilImages
    mixing = Mixing.COMBINES

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        for message in messages:
            yield (
                message.with_pixels(root_sum_of_squares(message.pixels)) if isinstance(message, CoilImages) else message
            )
