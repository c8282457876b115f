"""The scans that `simulate` and `demo` make from their arguments."""

import contextlib
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

import ismrmrd
import numpy as np
from tqdm import tqdm

from ..gadgets.chain.pipeline import Pipeline
from ..mrd.files import RawWriter
from ..mri.arrays import Array
from ..mri.radial.trajectory import GOLDEN_ANGLE_DEG
from ..simulation.mapping_scan import MappingScan
from ..simulation.radial import Protocol, SimulatedFrame
from ..simulation.raw_scan import N_NOISE_READOUTS, RawScan
from ..simulation.sources import load_cines
from ..simulation.steady_state import SteadyState
from ..simulation.truth import MAX_FRAMES


def _readout(options: Namespace) -> SteadyState:
    if options.physics == "gre":
        return SteadyState("gre", options.field, flip_deg=10)
    return SteadyState("bssfp", options.field)


def scan_of(options: Namespace) -> RawScan:
    angle = GOLDEN_ANGLE_DEG if options.angle is None else options.angle
    size, ideal = options.matrix or 256, options.physics == "ideal"
    protocol = Protocol(size, options.spokes, angle, snr=options.snr, frame_duration=options.spokes / 10, ideal=ideal)
    cines = [load_cines([source])[0] for source in options.cine or ()]
    return RawScan(
        protocol, options.frames, options.coils, options.seed, cines[0] if cines else None, cines[1:], _readout(options)
    )


def is_mapping(options: Namespace) -> bool:
    return Pipeline.load(options.config).is_cartesian


def mapping_scan_of(options: Namespace) -> MappingScan:
    """Of the first `sequence` that a gadget of the pipeline is given."""
    stages = Pipeline.load(options.config).set(options.set).stages
    sequence = next((stage.properties["sequence"] for stage in stages if "sequence" in stage.properties), "")
    return MappingScan(
        sequence, options.matrix or 128, options.coils, options.acceleration, options.snr, options.seed,
        getattr(options, "partitions", 1), None if options.physics == "ideal" else _readout(options),
    )  # fmt: skip


def _write(path: Path, xml: str, readouts: Iterable[ismrmrd.Acquisition], total: int | None = None) -> None:
    with contextlib.closing(RawWriter(path, xml.encode())) as writer:
        for readout in tqdm(readouts, total=total, unit=" readouts", disable=None, leave=False):
            writer.add(readout)


def write_mapping(options: Namespace, path: Path, truth: list[Array] | None) -> tuple[dict[str, Array], str]:
    scan = mapping_scan_of(options)
    _write(path, scan.xml, scan.readouts())
    if truth is not None:
        truth += scan.maps.values()
    arrays = {"Image": scan.images} | {name: values[None] for name, values in scan.maps.items()}
    return arrays, f"{len(scan.images)} contrasts at R = {options.acceleration:g}, for {' and '.join(scan.maps)}"


def write_radial(options: Namespace, path: Path, truth: list[Array] | None) -> tuple[dict[str, Array], str]:
    scan, objects, planes, maps = scan_of(options), list[Array](), list[int](), dict[int, Array]()

    def keep(plane: int, frame: SimulatedFrame) -> None:
        if len(objects) < MAX_FRAMES:
            objects.append(frame.image.astype(np.complex64))
            planes.append(plane)
            maps[plane] = frame.maps

    n_frames = options.frames * len(options.cine or [None])
    _write(path, scan.xml, scan.readouts(truth, keep), N_NOISE_READOUTS + n_frames * options.spokes)
    arrays = {"objects": objects, "planes": planes, "maps": list(maps.values()), "spokes": options.spokes}
    return {name: np.array(each) for name, each in arrays.items()}, f"{n_frames} frames of {options.spokes} spokes"
