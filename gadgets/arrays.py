"""Pipelines and gadgets on plain arrays."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import ismrmrd
import numpy as np
from threadpoolctl import threadpool_limits

from ..mrd.clock import TICK_S
from ..mrd.header import Header, radial_header_xml
from ..mri.arrays import Array, Shape
from .chain.joining import run_gadgets
from .chain.pipeline import DEFAULT, Pipeline
from .gadget import Gadget, Scan
from .messages import Message, Notice

TR_MS = 3.35


def make_readout(
    samples: Array, points: Array | None = None, number: int = 0, tr_ms: float = TR_MS
) -> ismrmrd.Acquisition:
    """Spoke `number` of a transverse slice, from (channels, samples) and its trajectory (samples, 2)."""
    readout = ismrmrd.Acquisition.from_array(samples, points, center_sample=samples.shape[1] // 2, sample_time_us=2)
    readout.scan_counter, readout.idx.kspace_encode_step_1 = number, number % 65536
    readout.acquisition_time_stamp = int(number * tr_ms / (1000 * TICK_S))
    readout.read_dir[:], readout.phase_dir[:], readout.slice_dir[:] = (1, 0, 0), (0, 1, 0), (0, 0, 1)
    return readout


def noise_readout(samples: Array) -> ismrmrd.Acquisition:
    readout = make_readout(samples)
    readout.set_flag(ismrmrd.ACQ_IS_NOISE_MEASUREMENT)
    return readout


def noise_readouts(noise: Array | None) -> Iterator[ismrmrd.Acquisition]:
    """Of (channels, samples), in pieces that a readout can hold."""
    if noise is not None:
        yield from (noise_readout(noise[:, start : start + 4096]) for start in range(0, noise.shape[1], 4096))


def run_arrays(
    gadgets: Sequence[Gadget], kspace: Array, trajectory: Array | None, matrix: int | Shape, noise: Array | None = None
) -> list[Message]:
    """What the last of `gadgets` gives: readouts, `Frame`s, `CoilImages` or MRD images.

    `kspace` is (channels, spokes, samples), `trajectory` (spokes, samples, 2) or None for golden angles, `matrix`
    the image's side or (y, x), and `noise` (channels, samples) at the same dwell time.
    """
    if kspace.ndim != 3 or (trajectory is not None and trajectory.shape[:-1] != kspace.shape[1:]):
        raise ValueError("kspace must be (channels, spokes, samples), and trajectory (spokes, samples, 2)")
    if noise is not None and (noise.ndim != 2 or len(noise) != len(kspace)):
        raise ValueError("noise must be (channels, samples), with the channels of kspace")
    shape = (matrix, matrix) if isinstance(matrix, int | np.integer) else matrix
    oversampling = (
        kspace.shape[2] / shape[1] if trajectory is None else 2
    )  # either way, spokes end at the matrix's edge
    header = Header.parse(radial_header_xml(shape, (shape[1], shape[0], 1), len(kspace), TR_MS, oversampling))
    spokes = (
        make_readout(kspace[:, n], None if trajectory is None else trajectory[n], n) for n in range(kspace.shape[1])
    )
    return run_messages(gadgets, header, chain(noise_readouts(noise), spokes))


def run_messages(gadgets: Sequence[Gadget], header: Header, source: Iterable[Message]) -> list[Message]:
    """All that the gadgets give, with notices logged."""
    with threadpool_limits(1, "blas"):
        messages = list(run_gadgets(gadgets, Scan(header), source))
    for notice in (message for message in messages if isinstance(message, Notice)):
        logging.getLogger("kostal").warning(notice.text)
    return [message for message in messages if not isinstance(message, Notice)]


def reconstruct(
    kspace: Array,
    trajectory: Array | None,
    matrix: int | Shape,
    noise: Array | None = None,
    pipeline: str | Path = DEFAULT,
    properties: Mapping[str, object] | None = None,
) -> Array:
    """The movie (frames, y, x) that a pipeline makes of the arrays that `run_arrays` takes."""
    images = run_arrays(Pipeline.load(pipeline).set(properties or {}).gadgets(), kspace, trajectory, matrix, noise)
    return np.array([image.data[0, 0] for image in images if isinstance(image, ismrmrd.Image)])
