"""Every pipeline and command, through every way in, on small, usual and tenfold inputs, beside the peers.

Seconds are wall time. Memory is the peak of the process that does the work, which needs Linux; for Python, its
rise. The Gadgetron and BART rows need those programs on PATH. Exit status 1 if a target is missed, or if two ways
give different pixels.
"""

import argparse
import contextlib
import ctypes
import io
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
import peers
import real_gadgetron

from kostal.cli.main import main as kostal
from kostal.gadgets.arrays import TR_MS, run_arrays
from kostal.gadgets.coil_compression import CoilCompression
from kostal.models.library import MODELS
from kostal.mrd.files import RawFile, read_images
from kostal.mrd.readouts import is_imaging
from kostal.mri.radial.sense import SenseTracker

HEADER_LEAD_S = 4  # as when a protocol is prepared before the scan starts; an <execute> node starts up meanwhile
MAX_HELP_S, MAX_COLD_S = 0.3, 2
USUAL = "--matrix 256 --coils 30 --frames"
# The options of `kostal simulate` for the small, the usual and the tenfold input.
LIVE = "--matrix 128 --coils 8 --frames 30", f"{USUAL} 60", f"{USUAL} 600"
ITERATIVE = "--matrix 64 --coils 8 --frames 2", f"{USUAL} 2", f"{USUAL} 20"
BINNED = (
    "--matrix 32 --coils 4 --frames 240",
    "--matrix 48 --coils 4 --frames 240",
    "--matrix 48 --coils 4 --frames 2400",
)
MAPS = "--matrix 48 --coils 8", "--matrix 96 --coils 8", "--matrix 304 --coils 8"
INPUTS = {
    **dict.fromkeys(["kostal_live", "kostal", "gridding"], LIVE),
    **dict.fromkeys(["lalm", "lalm_32", "compare"], ITERATIVE),
    "xd_grasp": BINNED,
    **dict.fromkeys(["pgds_t2", "pgds_t1", "pgds_molli", "pgds_t1_t1rho"], MAPS),
}


def peak_mb(pid):
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) // 1024 if found else 0


def show(what, way, seconds, mb=None, more=""):
    print(f"{what:<34} {way:<20} {seconds:7.2f} s {f'{mb:5} MB' if mb else ' ' * 8}  {more}", flush=True)
    return seconds


def timed(*command):
    """A program's seconds and peak memory."""
    start, mb = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log, subprocess.Popen(map(str, command), stdout=log, stderr=log) as process:
        while process.poll() is None:
            mb = max(mb, peak_mb(process.pid))
            time.sleep(0.01)
        log.seek(0)
        assert not process.returncode, log.read().decode()
    return time.perf_counter() - start, mb


def within(pid, work):
    """The result, the seconds and the peak memory of work that a running process does."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    start, result = time.perf_counter(), work()
    return result, time.perf_counter() - start, peak_mb(pid)


def digest(images):
    return sorted((image.image_series_index, hash(image.data.tobytes())) for image in images)


class Bench:
    def __init__(self, folder, server):
        self.folder, self.server, self.out = folder, server, folder / "out.h5"

    def scan(self, options, pipeline="kostal_live"):
        pipeline = pipeline if pipeline.startswith("pgds") else "kostal_live"
        path = self.folder / f"{pipeline}{options.replace(' ', '')}.h5"
        if not path.exists():
            timed(*peers.KOSTAL, "simulate", "-c", pipeline, *options.split(), "-o", path)
        return path

    def recon(self, source, pipeline, *more, output=None):
        return timed(*peers.KOSTAL, "recon", source, "-c", pipeline, *more, "-o", output or self.out, "--force")

    def pipelines(self, names):
        """The ways share one chain, so the slow pipelines take the tenfold input by file alone."""
        holds = True
        for name in names:
            for size, options in zip(("small", "usual", "tenfold"), INPUTS[name], strict=True):
                source, what = self.scan(options, name), f"{name}, {size}"
                seconds, expected = show(what, "file", *self.recon(source, name)), digest(read_images(self.out))
                if (name, size) == ("kostal_live", "tenfold"):
                    holds &= seconds < len(expected) * 10 * TR_MS / 1000
                if size == "usual" or INPUTS[name] is LIVE:
                    holds &= self.resident(what, name, source, expected)
        return holds

    def resident(self, what, name, source, expected):
        with RawFile(source) as raw:
            xml, readouts = raw.xml, list(raw.messages())
        ctypes.CDLL(None).malloc_trim(0)
        before = within("self", list)[2]
        *python, after = within("self", lambda: peers.images(readouts, name, xml))
        content = peers.greeting(name, xml) + peers.packed(readouts) + peers.CLOSE
        served = within(self.server.process.pid, lambda: peers.exchange(self.server.port, content).images)
        for way, (images, seconds, mb) in ("socket", served), ("Python", (*python, max(1, after - before))):
            show(what, way, seconds, mb, "" if digest(images) == expected else "OTHER PIXELS")
        return digest(served[0]) == digest(python[0]) == expected

    def commands(self, _names):
        seconds = show("kostal --help", "command", *min(timed(*peers.KOSTAL, "--help") for _ in range(3)))
        start = time.perf_counter()
        (self.folder / "second").mkdir()
        with peers.serving(self.folder / "second") as server:
            show("kostal serve, until it listens", "command", time.perf_counter() - start, peak_mb(server.process.pid))
        usual, large, maps, to = self.scan(LIVE[1]), self.scan(LIVE[2]), self.scan(MAPS[1], "pgds_t2"), self.folder
        for what, arguments in {
            "info, usual": ["info", usual],
            "info, tenfold": ["info", large],
            "demo": ["demo", "-o", to / "demo.gif"],
            "simulate, usual": ["simulate", *LIVE[1].split(), "-o", to / "again.h5"],
            **{f"recon to {end}, usual": ["recon", usual, "-o", to / f"a{end}"] for end in (".gif", ".dcm", ".nii.gz")},
            "compare, small": ["compare", self.scan(LIVE[0]), "-o", to / "report.html"],
            "compare, mapping": ["compare", maps, "-c", "pgds_t2", "-o", to / "maps.html"],
            "train, 20 steps": ["train", "kostal_live", "--set=steps=20", "--set=late_share=0", "-o", to / "run"],
            "export": ["export", MODELS.find("kostal_live").with_suffix(".safetensors"), "-o", to / "model.onnx"],
        }.items():
            show(f"kostal {what}", "command", *timed(*peers.KOSTAL, *arguments))
        return seconds <= MAX_HELP_S

    def gadgetron(self, _names):
        if not (real_gadgetron.CLIENT and real_gadgetron.SERVER):
            print("no Gadgetron on PATH")
            return True
        source, holds = self.scan(f"{USUAL} 150"), True
        with RawFile(source) as raw:
            greeting, readouts = peers.greeting(xml=raw.xml), list(raw.messages())
        self.recon(source, "kostal_live")
        expected = np.array([image.data[0, 0] for image in read_images(self.out)])

        def replay(way, port):
            movie, seconds, _ = within(
                "self", lambda: real_gadgetron.client_images(port, source, self.folder, "-c", "kostal_live.xml")
            )
            same = np.array_equal(movie, expected)
            show(
                "kostal_live, 150 frames",
                way,
                seconds,
                None,
                paced(port, greeting, readouts) + "; OTHER PIXELS" * (not same),
            )
            return same

        holds &= replay("client, to serve", self.server.port)
        with real_gadgetron.gadgetron(self.folder) as port:
            for form, how in (
                ("connect", f"--connect=127.0.0.1:{self.server.port}"),
                ("execute", f"--python={sys.executable}"),
            ):
                with contextlib.redirect_stdout(io.StringIO()):
                    kostal(["install", "--gadgetron-home", str(self.folder), "--force", how])
                holds &= replay(f"Gadgetron <{form}>", port)
            content, waits = greeting + peers.packed(readouts[:60]) + peers.CLOSE, []
            for _ in range(3):
                start = time.monotonic()
                waits.append(peers.exchange(port, content).arrived[0] - start)
        return show("first image of a cold node", "Gadgetron <execute>", np.median(waits)) <= MAX_COLD_S and holds

    def others(self, _names):
        """Seconds for one frame of the usual scan, at four virtual coils."""
        with RawFile(self.scan(LIVE[1])) as raw:
            xml, readouts = raw.xml, list(raw.messages())
        spokes, four = [readout for readout in readouts if is_imaging(readout)], {"CoilCompression__n_coils": 4}
        for what, name, count, properties in (
            ("kostal_live", "kostal_live", 60, four),
            ("kostal", "kostal", 60, four),
            ("gridding, FINUFFT", "gridding", 60, four),
            ("gridding, PyNUFFT", "gridding", 10, four | {"Gridding__engine": "pynufft"}),
            ("our LALM", "lalm", 8, four),
        ):
            peers.images(spokes[:10], name, xml, **properties)
            seconds = within("self", lambda: peers.images(spokes[: 10 * count], name, xml, **properties))[1]  # noqa: B023
            show(f"a frame: {what}", "Python", seconds / count, None, f"{1000 * seconds / count:.1f} ms")
        if not shutil.which("bart"):
            print("no BART on PATH")
            return True
        kspace, points = np.stack([s.data for s in spokes[:40]], 1), np.array([s.traj for s in spokes[:40]])
        kspace = np.concatenate([f.kspace for f in run_arrays([CoilCompression(n_coils=4)], kspace, points, 256)], 1)
        maps = self.cfl("maps", SenseTracker((256, 256))(kspace, points).full.maps.dense().T[:, :, None])
        places, samples = np.pad(256 * points.T, ((0, 1), (0, 0), (0, 0))), kspace.T[None]
        window = self.cfl("places", places), self.cfl("samples", samples)
        show(
            "a frame: BART pics, 40 spokes",
            "command",
            *timed("bart", "pics", "-R", "W:3:0:0.005", "-i30", "-t", *window, maps, self.folder / "x"),
        )
        # BART keeps time in its eleventh dimension.
        frames = [
            np.stack([a.reshape(*a.shape[:3], -1, *[1] * 6)[:, :, n : n + 10] for n in (0, 10)], -1)
            for a in (places, samples)
        ]
        seconds, mb = timed("bart", "rtnlinv", "-i7", "-t", *map(self.cfl, "ab", frames), self.folder / "x")
        show("a frame: BART rtnlinv, 7 steps", "command", seconds / 2, mb)
        return True

    def cfl(self, name, values):
        (self.folder / f"{name}.hdr").write_text(f"# Dimensions\n{' '.join(map(str, values.shape))}\n")
        values.astype(np.complex64).ravel("F").tofile(self.folder / f"{name}.cfl")
        return self.folder / name


def paced(port, greeting, readouts):
    packets, tr_s = [peers.packed([readout]) for readout in readouts], TR_MS / 1000
    link = socket.create_connection(("127.0.0.1", port))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with peers.talking(link) as reply:
        link.sendall(greeting)
        due = time.monotonic() + HEADER_LEAD_S + tr_s * np.arange(len(packets))
        for moment, packet in zip(due, packets, strict=True):
            time.sleep(max(0, moment - time.monotonic()))
            link.sendall(packet)
        link.sendall(peers.CLOSE)
    last_spokes = [round((image.acquisition_time_stamp + 0.5) * 0.0025 / tr_s) for image in reply.images]
    delays = 1000 * (reply.arrived - due[[is_imaging(readout) for readout in readouts]][last_spokes])
    median, worst = np.median(delays), np.percentile(delays[len(delays) // 10 :], 99)
    return f"paced: median {median:.1f} ms, 99th {worst:.1f}, first {delays[0]:.0f}; {len(delays)} images"


if __name__ == "__main__":
    parts = ["commands", "pipelines", "gadgetron", "others"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--pipelines", nargs="+", choices=INPUTS, default=list(INPUTS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, peers.serving(Path(scratch)) as running:
        bench = Bench(Path(scratch), running)
        outcomes = [getattr(bench, part)(options.pipelines) for part in options.parts]
    sys.exit(not all(outcomes))
