from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..models.flops import network_flops
from ..models.kostal.reconstructor import KostalReconstructor
from ..models.library import ModelName
from ..models.runtime import Device, load_model
from ..mri.arrays import padded
from ..mri.compute.operations import fft_flops
from ..mri.radial.gridding import Gridder
from .gadget import Gadget
from .messages import CoilImages, Frame, Message
from .properties import setting
from .radial.data_fit import is_misfit


@dataclass
class Kostal(Gadget):
    """The paper's recurrent network, on each coil's gridded k-space."""

    takes = CoilImages
    model: ModelName = setting("kostal", "An installed model's name or, on the command line, an .onnx file.")
    device: Device = setting("auto", "`auto` takes CUDA where it works, and the CPU otherwise.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._model = load_model(self.model, "kostal", self.device)
        self.provider = self._model.provider

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        reconstruct = KostalReconstructor(self._model)
        for message in messages:
            if isinstance(message, CoilImages):
                if message.mask is None or str(message.meta.get("KOSTAL_GapsFilled")) != "0":
                    raise ValueError(
                        "Kostal needs the images and mask of a Gridding gadget with fill_gaps set to false"
                    )
                if any(side % self._model.multiple for side in message.mask.shape):
                    raise ValueError(f"model {self.model} needs image sides that {self._model.multiple} divides")
                if message.restart:
                    reconstruct = KostalReconstructor(self._model)
                refined = reconstruct(message.pixels, message.mask)
                message = message.with_pixels(np.abs(message.pixels) if is_misfit(message) else refined)
                message.meta = message.meta | {"KOSTAL_Provider": self.provider}
            yield message

    def flops(self, frame: Frame) -> float:
        gridder = Gridder(padded(self.scan.header.shape, self._model.multiple))
        images, mask = gridder.with_mask(frame.kspace, frame.trajectory, False)
        network = network_flops(self.model, lambda model: KostalReconstructor(model)(images, mask))
        return network + 2 * len(images) * fft_flops(mask.size)
