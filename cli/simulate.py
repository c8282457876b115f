import contextlib
from argparse import Namespace

import numpy as np
from tqdm import tqdm

from ..mri.arrays import Array
from ..mri.trajectory import GOLDEN_ANGLE_DEG
from ..streams.mrd_file import RawWriter
from ..streams.outputs import new_output
from ..training.raw_scan import N_NOISE_READOUTS, RawScan
from ..training.simulation import Protocol
from ..training.sources import load_cines


def scan_of(options: Namespace) -> RawScan:
    angle = GOLDEN_ANGLE_DEG if options.angle is None else options.angle
    protocol = Protocol(options.matrix, options.spokes, angle, snr=options.snr, frame_duration=options.spokes / 10)
    cine = load_cines([options.cine])[0] if options.cine else None
    return RawScan(protocol, options.frames, options.coils, options.seed, cine)


def run(options: Namespace) -> None:
    if options.output.suffix.lower() not in (".h5", ".mrd") or (options.truth and options.truth.suffix != ".npy"):
        raise ValueError("the scan's name must end in .h5 or .mrd, and the truth's in .npy")
    truth: list[Array] | None = [] if options.truth else None
    with contextlib.ExitStack() as outputs:
        scratch = outputs.enter_context(new_output(options.output, options.force))
        truth_scratch = options.truth and outputs.enter_context(new_output(options.truth, options.force))
        scan, total = scan_of(options), N_NOISE_READOUTS + options.frames * options.spokes
        with contextlib.closing(RawWriter(scratch, scan.xml.encode())) as writer:
            for readout in tqdm(scan.readouts(truth), total=total, unit=" readouts", disable=None, leave=False):
                writer.add(readout)
        if truth:
            np.save(truth_scratch, np.array(truth))
    print(f"{options.output}: {options.frames} frames of {options.spokes} spokes")
