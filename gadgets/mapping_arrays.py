"""Mapping on plain arrays."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

import ismrmrd
import numpy as np

from ..mrd.clock import TICK_S
from ..mrd.header import Header, header_xml
from ..mrd.image_attributes import role_of, unscaled
from ..mri.arrays import Array, to_centred
from .arrays import make_readout, noise_readouts, run_messages
from .cartesian.grid import fitted
from .chain.pipeline import Pipeline
from .mapping import Mapping as MappingGadget
from .messages import Message
from .properties import parse_properties


def cartesian_readout(samples: Array, contrast: int, kz: int, ky: int, time_ms: float = 0) -> ismrmrd.Acquisition:
    """One line (channels, kx) of a transverse scan, with twofold oversampling added."""
    wide = to_centred(fitted(to_centred(samples, inverse=True), 2 * samples.shape[1], 1))
    readout = make_readout(wide.astype(np.complex64))
    readout.acquisition_time_stamp = round(time_ms / (1000 * TICK_S))
    readout.idx.contrast, readout.idx.kspace_encode_step_2, readout.idx.kspace_encode_step_1 = contrast, kz, ky
    return readout


def by_role(messages: Iterable[Message]) -> dict[str, Array]:
    """For each role, (contrasts, slices, y, x) without the scale for display. A map has one contrast."""
    roles: dict[str, dict[tuple[int, int], list[ismrmrd.Image]]] = defaultdict(lambda: defaultdict(list))
    for image in (message for message in messages if isinstance(message, ismrmrd.Image)):
        roles[role_of(image)][image.set, image.contrast].append(image)

    def volume(images: list[ismrmrd.Image]) -> Array:
        return np.concatenate([unscaled(i) for i in sorted(images, key=lambda i: (i.repetition, i.phase, i.slice))])

    return {role: np.array([volume(contrasts[key]) for key in sorted(contrasts)]) for role, contrasts in roles.items()}


def _squeezed(messages: Iterable[Message], is_volume: bool) -> dict[str, Array]:
    arrays = {role: stack if is_volume else stack[:, 0] for role, stack in by_role(messages).items()}
    return {role: stack if role in ("Image", "MOCO") else stack[0] for role, stack in arrays.items()}


def reconstruct_maps(
    kspace: Array,
    times_ms: Sequence[float] | None = None,
    noise: Array | None = None,
    pipeline: str | Path = "pgds_t2",
    properties: Mapping[str, object] | None = None,
) -> dict[str, Array]:
    """Images (contrasts, [z,] y, x) and maps ([z,] y, x) in ms, by role.

    `kspace` is (contrasts, channels, [kz,] ky, kx), centred, and zero in the lines that were not measured.
    `noise` is (channels, samples).
    """
    if kspace.ndim not in (4, 5) or (noise is not None and (noise.ndim != 2 or len(noise) != kspace.shape[1])):
        raise ValueError("kspace must be (contrasts, channels, [kz,] ky, kx), and noise (channels, samples)")
    if not kspace.any((*range(1, kspace.ndim),)).all():
        raise ValueError("a contrast of kspace is all zero")
    volume = kspace if kspace.ndim == 5 else kspace[:, :, None]
    matrix = volume.shape[4], volume.shape[3], volume.shape[2]
    times = {} if times_ms is None else {"Pgds.times_ms": ",".join(map(str, times_ms))}
    gadgets = Pipeline.load(pipeline).set({**times, **(properties or {})}).gadgets()
    lines = (cartesian_readout(volume[c, :, z, y], c, z, y) for c, z, y in np.argwhere(volume.any((1, 4))))
    header = Header.parse(header_xml(matrix, matrix, volume.shape[1], "cartesian", {}))
    return _squeezed(run_messages(gadgets, header, chain(noise_readouts(noise), lines)), kspace.ndim == 5)


def fit_maps(
    images: Array, sequence: str, times_ms: Sequence[float] | None = None, **properties: object
) -> dict[str, Array]:
    """As `reconstruct_maps`, from finished `images` (contrasts, [z,] y, x). `properties` are those of `Mapping`."""
    if images.ndim not in (3, 4):
        raise ValueError("images must be (contrasts, [z,] y, x)")
    texts = {"sequence": sequence, "times_ms": "" if times_ms is None else ",".join(map(str, times_ms)), **properties}
    gadget = MappingGadget(**parse_properties(MappingGadget, {name: str(value) for name, value in texts.items()}))
    volumes = np.abs(images).astype(np.float32).reshape(len(images), 1, -1, *images.shape[-2:])
    messages = [
        ismrmrd.Image(ismrmrd.ImageHeader(contrast=number), data=volume) for number, volume in enumerate(volumes)
    ]
    return _squeezed(run_messages([gadget], Header.parse("<ismrmrdHeader/>"), messages), images.ndim == 4)
