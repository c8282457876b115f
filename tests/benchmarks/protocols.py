"""Harder protocols at the scanner's pace: python tests/benchmarks/protocols.py, on an idle machine.

Each is 10 s of the phantom at 256 x 256 with real phase, against `kostal serve`. Exit status 1 if a frame is folded.
"""

import argparse
import socket
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
import peers

from kostal.gadgets.arrays import TR_MS
from kostal.mrd.clock import TICK_S
from kostal.mrd.header import radial_header_xml
from kostal.simulation.radial import Protocol
from kostal.simulation.raw_scan import N_NOISE_READOUTS, RawScan
from kostal.streams.rehearsal.run import Rehearsal

SECONDS = 10
PROTOCOLS = {
    "30 channels": {},
    "a TR of 2.5 ms": {"tr_ms": 2.5},
    "three interleaved planes": {"n_planes": 3},
    "64 channels": {"n_channels": 64},
}


def readouts_of(n_frames, n_channels, n_planes, tr_ms):
    """The planes take turns of one frame. They are scans of one phantom, so that they share their coils and noise."""
    scans = [
        RawScan(Protocol(first_spoke=1000 * plane), n_frames // n_planes, n_channels).readouts()
        for plane in range(n_planes)
    ]
    noise = [[next(scan) for _ in range(N_NOISE_READOUTS)] for scan in scans]
    yield from noise[0]
    for number in range(10 * n_frames):
        readout = next(scans[plane := number // 10 % n_planes])
        readout.idx.slice, readout.position[2] = plane, 20 * plane
        readout.acquisition_time_stamp = int(number * tr_ms / (1000 * TICK_S))
        yield readout


def latencies_ms(port, pipelines, n_channels=30, n_planes=1, tr_ms=TR_MS):
    """For each pipeline, from each frame's last spoke to its image. A frame that got none counts as infinite."""
    n_frames = round(100 * SECONDS / tr_ms / n_planes) * n_planes
    xml = radial_header_xml((256, 256), (360, 360, 8), n_channels, tr_ms).encode()
    rehearsal = Rehearsal(xml, readouts_of(n_frames, n_channels, n_planes, tr_ms), 2 * SECONDS, False)
    for pipeline in pipelines:
        with socket.create_connection(("127.0.0.1", port)) as link:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = rehearsal.run(link, pipeline).replies
        waits = [1000 * (reply.arrived_s - reply.acquired_s) for reply in replies]
        yield np.array(waits + [np.inf] * (n_frames - len(waits)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pipeline", default="kostal_live")
    pipeline, n_folded = parser.parse_args().pipeline, 0
    with tempfile.TemporaryDirectory() as folder, peers.serving(Path(folder)) as server:
        for name, protocol in PROTOCOLS.items():
            (waits,) = latencies_ms(server.port, [pipeline], **protocol)
            median, worst = np.percentile(waits[np.isfinite(waits)], [50, 99])
            folded = int(np.isinf(waits).sum())
            print(f"{name}: median {median:.1f} ms, 99th percentile {worst:.0f} ms, {folded} of {len(waits)} folded")
            n_folded += folded
    return int(n_folded > 0)


if __name__ == "__main__":
    sys.exit(main())
