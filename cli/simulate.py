import contextlib
from argparse import Namespace

import numpy as np
from tqdm import tqdm

from ..gadgets.pipeline import Pipeline
from ..mri.arrays import Array
from ..mri.trajectory import GOLDEN_ANGLE_DEG
from ..streams.mrd_file import RawWriter
from ..streams.outputs import new_output
from ..training.mapping_scan import MappingScan
from ..training.raw_scan import N_NOISE_READOUTS, RawScan
from ..training.simulation import Protocol
from ..training.sources import load_cines


def scan_of(options: Namespace) -> RawScan:
    angle = GOLDEN_ANGLE_DEG if options.angle is None else options.angle
    protocol = Protocol(
        options.matrix or 256, options.spokes, angle, snr=options.snr, frame_duration=options.spokes / 10
    )
    cine = load_cines([options.cine])[0] if options.cine else None
    return RawScan(protocol, options.frames, options.coils, options.seed, cine)


def is_mapping(options: Namespace) -> bool:
    return bool(Pipeline.load(options.config).named("Pgds"))


def mapping_scan_of(options: Namespace) -> MappingScan:
    """Of the sequence that the pipeline names."""
    sequence = Pipeline.load(options.config).set(options.set).named("Pgds")[0].properties.get("sequence", "")
    return MappingScan(
        sequence, options.matrix or 128, options.coils, options.acceleration, options.snr, options.seed,
        getattr(options, "partitions", 1),
    )  # fmt: skip


def run(options: Namespace) -> None:
    if options.output.suffix.lower() not in (".h5", ".mrd") or (options.truth and options.truth.suffix != ".npy"):
        raise ValueError("the scan's name must end in .h5 or .mrd, and the truth's in .npy")
    truth: list[Array] | None = [] if options.truth else None
    with contextlib.ExitStack() as outputs:
        scratch = outputs.enter_context(new_output(options.output, options.force))
        truth_scratch = options.truth and outputs.enter_context(new_output(options.truth, options.force))
        if is_mapping(options):
            maps = mapping_scan_of(options)
            xml, readouts, total, truth = (
                maps.xml,
                maps.readouts(),
                None,
                truth if truth is None else [*maps.maps.values()],
            )
            summary = f"{len(maps.images)} contrasts at R = {options.acceleration:g}, for {' and '.join(maps.maps)}"
        else:
            scan, total = scan_of(options), N_NOISE_READOUTS + options.frames * options.spokes
            xml, readouts, summary = (
                scan.xml,
                scan.readouts(truth),
                f"{options.frames} frames of {options.spokes} spokes",
            )
        with contextlib.closing(RawWriter(scratch, xml.encode())) as writer:
            for readout in tqdm(readouts, total=total, unit=" readouts", disable=None, leave=False):
                writer.add(readout)
        if truth:
            np.save(truth_scratch, np.array(truth))
    print(f"{options.output}: {summary}")
