from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import ismrmrd
import numpy as np

from ..models.flops import network_flops
from ..models.library import ModelName
from ..models.reconstructors import LiveReconstructor
from ..models.runtime import Device, load_model
from ..mri.compute.operations import fft_flops, projection_flops
from ..mri.realtime.beat_memory import MIN_LAG, BeatMemory
from ..mri.realtime.prediction_error import MisfitWatch
from .gadget import FrameGadget
from .messages import CoilImages, Frame, Message, TrackedDevice
from .properties import setting
from .radial.data_fit import fit_meta, with_fit_notices


@dataclass
class KostalLive(FrameGadget):
    """The data-consistent recurrent network: spokes in, one coil-combined image out."""

    gives = CoilImages
    model: ModelName = setting("kostal_live", "An installed model's name or, on the command line, an .onnx file.")
    device: Device = setting("auto", "`auto` takes CUDA where it works, and the CPU otherwise.")
    output: Literal["magnitude", "complex", "phase"] = setting(
        "magnitude", "The phase is that of the first virtual coil."
    )
    early_share: float = setting(
        1.0, "Of a frame's spokes. The coarse stage takes only these, and runs while the rest arrive.", 0.5, 1
    )
    points: bool = setting(True, "Track and draw small moving devices, such as a catheter's tip.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._model = load_model(self.model, "kostal_live", self.device)
        self.provider = self._model.provider

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        self._watch = MisfitWatch()
        return with_fit_notices(super().process(messages))

    def follow_plane(self) -> Callable[[Frame], CoilImages]:
        self._reconstruct = LiveReconstructor(
            self._model, self.scan.header.shape, self.early_share, self.points, self._watch
        )
        return self._convert

    def _convert(self, frame: Frame) -> CoilImages:
        if self.output == "magnitude":
            image = self._reconstruct.magnitude(frame.kspace, frame.trajectory)
        else:
            image = self._reconstruct(frame.kspace, frame.trajectory) * self._reconstruct.smooth_phase()
        images = frame.images(image[None], meta={"KOSTAL_Provider": self.provider} | fit_meta(self._reconstruct.fit))
        images.devices += tuple(TrackedDevice(disc, False) for disc in self._reconstruct.devices)
        if self.output == "phase":
            images.pixels, images.head.image_type = np.angle(images.pixels), ismrmrd.IMTYPE_PHASE
        return images

    def preview(self, frame: Frame) -> None:
        self._reconstruct.preview(frame.kspace, frame.trajectory)

    def after_frame(self) -> None:
        self._reconstruct.prepare()

    def warm_up(self) -> None:
        memory, images = BeatMemory((32, 32)), np.random.default_rng(0).random((MIN_LAG + 3, 32, 32), np.float32)
        for image in images:
            memory(np.stack([image, image]), image)

    def flops(self, frame: Frame) -> float:
        shape = self.scan.header.shape
        network = network_flops(
            self.model, lambda model: LiveReconstructor(model, shape, self.early_share)(frame.kspace, frame.trajectory)
        )
        n_coarse = len(self._model.stages) - 2  # at a quarter of the pixels
        return (
            network
            + (2 + n_coarse / 2) * projection_flops(len(frame.kspace), len(frame.heads), frame.kspace.shape[2], shape)
            + 5 * fft_flops(shape[0] * shape[1])
        )
