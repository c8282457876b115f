"""A long scan and many short ones against `kostal serve`: memory, latency and image quality must stay flat."""

import argparse
import itertools
import socket
import struct
import sys
import tempfile
import threading
import time
from pathlib import Path

import ismrmrd
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
import peers

from kostal.evaluation.metrics import steady_scores
from kostal.simulation.radial import Protocol
from kostal.simulation.raw_scan import N_NOISE_READOUTS, RawScan

TR_S = 0.00335
CYCLE_FRAMES = 600  # whole heartbeats and breaths of the phantom, so that the recording can be played in a loop
PACED_FRAMES = 300
STAMP, COUNTER = (2 + getattr(ismrmrd.AcquisitionHeader, name).offset for name in ("acquisition_time_stamp", "idx"))


def memory_mb(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def long_scan(server, greeting, packets, truth, n_frames):
    """Paced at the start, in the middle and at the end; as fast as it goes in between. It crosses midnight."""
    cycles = n_frames // CYCLE_FRAMES
    paced = [cycle * CYCLE_FRAMES + CYCLE_FRAMES - PACED_FRAMES for cycle in (0, cycles // 2, cycles - 1)]
    watched = {first + offset for first in paced for offset in range(PACED_FRAMES)}
    sent, arrived, pixels, memory, count = {}, {}, {}, {}, [0]
    link = socket.create_connection(("127.0.0.1", server.port))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def receive():
        for message in ismrmrd.ProtocolDeserializer(link.makefile("rb")).deserialize():
            if isinstance(message, str):
                print(message)
                continue
            if count[0] in watched:
                arrived[count[0]], pixels[count[0]] = time.perf_counter(), message.data[0, 0]
            count[0] += 1

    listener = threading.Thread(target=receive)
    listener.start()
    link.sendall(greeting)
    for spoke, packet in zip(range(10 * cycles * CYCLE_FRAMES), itertools.cycle(packets)):
        frame = spoke // 10
        if spoke % 10 == 0 and frame in paced:
            while count[0] < frame and listener.is_alive():
                time.sleep(0.01)
            start, memory[frame] = time.perf_counter() - spoke * TR_S, memory_mb(server, "VmRSS")
        struct.pack_into("<I", packet, STAMP, (34_000_000 + int(spoke * TR_S / 0.0025)) % 34_560_000)
        struct.pack_into("<H", packet, COUNTER, spoke % 65536)
        if frame in watched:
            sent[frame] = start + spoke * TR_S
            time.sleep(max(0, sent[frame] - time.perf_counter()))
        link.sendall(packet)
    link.sendall(peers.CLOSE)
    listener.join()
    link.close()
    print(f"{count[0]} images of {cycles * CYCLE_FRAMES} frames")
    rows = []
    for first in paced:
        frames = range(first, first + PACED_FRAMES)
        scores = steady_scores(np.array([pixels[frame] for frame in frames]), truth[-PACED_FRAMES:])
        rows.append(
            (1000 * np.median([arrived[frame] - sent[frame] for frame in frames]), scores["ssim"], scores["mse"])
        )
        print(
            f"minute {first * TR_S / 6:4.1f}: latency %.1f ms, SSIM %.4f, MSE %.3e, {memory[first]:.0f} MB" % rows[-1]
        )
    return count[0] == cycles * CYCLE_FRAMES and rows[-1][0] < 1.25 * rows[0][0] and rows[-1][2] < 1.1 * rows[0][2]


def many_scans(server, content, n_scans):
    memory, seconds, first = [], [], None
    for _ in range(n_scans):
        start = time.perf_counter()
        reply = peers.exchange(server.port, content)
        seconds.append(time.perf_counter() - start)
        memory.append(memory_mb(server, "VmRSS"))
        first = first or reply.images
        if not np.array_equal(reply.images[-1].data, first[-1].data):
            return False
    tenth = max(1, n_scans // 10)
    for label, part in ("first", slice(tenth)), ("last", slice(-tenth, None)):
        print(f"{label} {tenth} scans: {np.median(seconds[part]):.3f} s each, {np.median(memory[part]):.0f} MB")
    return memory[-1] < memory[tenth] + 30


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pipeline", default="kostal_live")
    parser.add_argument("--minutes", type=float, default=40)
    parser.add_argument("--scans", type=int, default=200)
    parser.add_argument("--matrix", type=int, default=256)
    parser.add_argument("--coils", type=int, default=16)
    options = parser.parse_args()
    scan, truth = RawScan(Protocol(options.matrix), CYCLE_FRAMES, options.coils), []
    packets = [bytearray(peers.packed([readout])) for readout in scan.readouts(truth)]
    greeting = peers.greeting(options.pipeline, scan.xml) + b"".join(packets[:N_NOISE_READOUTS])
    packets = packets[N_NOISE_READOUTS:]
    with tempfile.TemporaryDirectory() as folder, peers.serving(Path(folder)) as server:
        holds = many_scans(server, greeting + b"".join(packets[:100]) + peers.CLOSE, options.scans)
        n_frames = CYCLE_FRAMES * int(np.ceil(options.minutes * 6 / TR_S / CYCLE_FRAMES))
        holds &= long_scan(server, greeting, packets, np.array(truth), n_frames)
        peak = memory_mb(server, "VmHWM")
    print(f"peak memory {peak:.0f} MB")
    return int(not (holds and peak < 1000))


if __name__ == "__main__":
    sys.exit(main())
