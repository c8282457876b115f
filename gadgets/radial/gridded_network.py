"""What the gadgets share whose networks take gridded k-space."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...models.flops import network_flops
from ...models.library import ModelName
from ...models.runtime import Device, load_model
from ...mri.arrays import Array, padded
from ...mri.compute.operations import fft_flops
from ...mri.radial.gridding import Gridder
from ..gadget import Gadget
from ..messages import CoilImages, Frame, Message
from ..properties import setting
from .data_fit import is_misfit

MODEL_DOC = "An installed model's name or, on the command line, an .onnx file."


@dataclass
class GriddedNetwork(Gadget):
    takes = CoilImages
    kind: ClassVar[str]  # of the network
    reconstructor: ClassVar[type]  # made from the model for each plane, and called with coil images and their mask
    model: ModelName = setting("", MODEL_DOC)
    device: Device = setting("auto", "`auto` takes CUDA where it works, and the CPU otherwise.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._model = load_model(self.model, self.kind, self.device)
        self.provider = self._model.provider

    @property
    def n_transforms(self) -> int:
        """Fourier transforms of each coil, a frame."""
        return 2

    def unrefined(self, coil_images: Array) -> Array:
        """What it gives while the spokes fit no image."""
        return np.abs(coil_images)

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        reconstruct = self.reconstructor(self._model)
        for message in messages:
            if isinstance(message, CoilImages):
                if message.mask is None or str(message.meta.get("KOSTAL_GapsFilled")) != "0":
                    name = type(self).__name__
                    raise ValueError(
                        f"{name} needs the images and mask of a Gridding gadget with fill_gaps set to false"
                    )
                if any(side % self._model.multiple for side in message.mask.shape):
                    raise ValueError(f"model {self.model} needs image sides that {self._model.multiple} divides")
                if message.restart:
                    reconstruct = self.reconstructor(self._model)
                refined = reconstruct(message.pixels, message.mask)
                message = message.with_pixels(self.unrefined(message.pixels) if is_misfit(message) else refined)
                message.meta = message.meta | {"KOSTAL_Provider": self.provider}
            yield message

    def flops(self, frame: Frame) -> float:
        gridder = Gridder(padded(self.scan.header.shape, self._model.multiple))
        images, mask = gridder.with_mask(frame.kspace, frame.trajectory, False)
        network = network_flops(self.model, lambda model: self.reconstructor(model)(images, mask))
        return network + self.n_transforms * len(images) * fft_flops(mask.size)
