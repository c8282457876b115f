"""One scan through every way in: that the pixels are the same, how long a replay takes, and the paced latency."""

import argparse
import contextlib
import io
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).parents[1]))
import peers
import real_gadgetron
import scans

from kostal.cli.main import main as kostal
from kostal.training.raw_scan import N_NOISE_READOUTS, RawScan
from kostal.training.simulation import Protocol

TR_S = 0.00335
HEADER_LEAD_S = 4  # as when a protocol is prepared before the scan starts; an <execute> node starts up meanwhile


def paced(port, greeting, packets):
    link = socket.create_connection(("127.0.0.1", port))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with peers.talking(link) as reply:
        link.sendall(greeting)
        due = time.monotonic() + HEADER_LEAD_S + TR_S * np.arange(len(packets))
        for moment, packet in zip(due, packets, strict=True):
            time.sleep(max(0, moment - time.monotonic()))
            link.sendall(packet)
        link.sendall(peers.CLOSE)
    last_spokes = [round((image.acquisition_time_stamp + 0.5) * 0.0025 / TR_S) for image in reply.images]
    delays = 1000 * (reply.arrived - due[N_NOISE_READOUTS:][last_spokes])
    median, worst = np.median(delays), np.percentile(delays[len(delays) // 10 :], 99)
    return f"latency median {median:.1f} ms, 99th {worst:.1f}, first {delays[0]:.0f}; {len(delays)} images"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pipeline", default="kostal_live")
    parser.add_argument("--matrix", type=int, default=256)
    parser.add_argument("--coils", type=int, default=30)
    parser.add_argument("--frames", type=int, default=200)
    options = parser.parse_args()
    scan, name = RawScan(Protocol(options.matrix), options.frames, options.coils), f"{options.pipeline}.xml"
    readouts = list(scan.readouts())
    packets, greeting, movies = [peers.packed([readout]) for readout in readouts], peers.greeting(name, scan.xml), []

    def report(way, replay, port=None):
        start = time.perf_counter()
        movies.append(replay())
        seconds, same = time.perf_counter() - start, np.array_equal(movies[-1], movies[0])
        print(
            f"{way:<22} {seconds:5.1f} s, {'same' if same else 'OTHER'} pixels",
            paced(port, greeting, packets) if port else "",
        )

    with tempfile.TemporaryDirectory() as scratch, peers.serving(folder := Path(scratch)) as server:
        source = scans.save(folder / "raw.h5", scan.xml, readouts)

        def recon():
            command = [*peers.KOSTAL, "recon", source, "-c", name, "-o", folder / "out.h5"]
            subprocess.run(command, check=True, capture_output=True)
            return scans.pixels(scans.load_images(folder / "out.h5"))

        def through_client(port):
            return lambda: real_gadgetron.client_images(port, source, folder, "-c", name)

        print(f"{options.frames} frames, acquired in {10 * TR_S * options.frames:.1f} s")
        with threadpool_limits(1, "blas"):
            report("Python", lambda: peers.movie(readouts, name, scan.xml))
        report("kostal recon", recon)
        content = greeting + b"".join(packets) + peers.CLOSE
        report("socket", lambda: scans.pixels(peers.exchange(server.port, content).images), server.port)
        if real_gadgetron.CLIENT and real_gadgetron.SERVER:
            report("Gadgetron client", through_client(server.port))
            with real_gadgetron.gadgetron(folder) as port:
                for form, how in (
                    ("connect", f"--connect=127.0.0.1:{server.port}"),
                    ("execute", f"--python={sys.executable}"),
                ):
                    with contextlib.redirect_stdout(io.StringIO()):
                        kostal(["install", "--gadgetron-home", scratch, "--force", how])
                    report(f"Gadgetron <{form}>", through_client(port), port)
    return int(not all(np.array_equal(movie, movies[0]) for movie in movies))


if __name__ == "__main__":
    sys.exit(main())
