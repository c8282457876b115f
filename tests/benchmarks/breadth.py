"""Every pipeline and command, through every way in, on small, usual and tenfold inputs, beside the peers.

Seconds are wall time. Memory is the peak of the process that does the work, which needs Linux; for Python, its
rise. The Gadgetron and BART rows need those programs on PATH. Exit status 1 if a target is missed, or if two ways
give different pixels. To run a part of it:

    breadth.py --parts commands --commands info view --sizes usual
    breadth.py --parts pipelines --pipelines kostal_live --sizes small usual
"""

import argparse
import asyncio
import contextlib
import ctypes
import inspect
import io
import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import numpy as np
from bart import write_cfl

sys.path.insert(0, str(Path(__file__).parents[1]))
import peers
import real_gadgetron
import twix_files

from kostal import pipelines
from kostal.cli.main import main as kostal
from kostal.gadgets.arrays import TR_MS, run_arrays
from kostal.gadgets.chain.pipeline import Pipeline
from kostal.gadgets.coil_compression import CoilCompression
from kostal.gadgets.lalm import Lalm
from kostal.models.library import MODELS
from kostal.mrd.files import RawFile, read_images
from kostal.mrd.readouts import is_imaging
from kostal.mri.radial.sense import SenseTracker

HEADER_LEAD_S = 4  # as when a protocol is prepared before the scan starts; an <execute> node starts up meanwhile
MAX_HELP_S, MAX_INFO_S, MAX_COLD_S = 0.3, 1, 2
MAX_REPLAY_SHARE = 0.5  # of the time that the scan lasted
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
BEATS = "--matrix 96 --coils 4 --frames 120", *(f"--matrix 256 --coils 4 --frames {n}" for n in (120, 1200))
SIZES = "small", "usual", "tenfold"
VENTRICLE = 0.558, 0.484  # (x, y) in the default phantom, as shares of its side


def inputs_of(pipeline):
    if pipeline.is_cartesian:
        return MAPS
    return BINNED if pipeline.needs_whole_scan else ITERATIVE if Lalm in pipeline.kinds else LIVE


SHIPPED = {path.stem: Pipeline.load(path) for path in sorted(Path(pipelines.__file__).parent.glob("*.xml"))}
INPUTS = {name: inputs_of(each) for name, each in SHIPPED.items() if not name.startswith(("fit_", "noise"))}


def peak_mb(pid):
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) // 1024 if found else 0


def show(what, way, seconds, mb=None, more=""):
    print(f"{what:<34} {way:<20} {seconds:7.2f} s {f'{mb:5} MB' if mb else ' ' * 8}  {more}", flush=True)
    return seconds


def timed(*command, verdict=None):
    """A program's seconds and peak memory. One that gives a `verdict` may fail, and the lines that match are added."""
    start, mb = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log, subprocess.Popen(map(str, command), stdout=log, stderr=log) as process:
        while process.poll() is None:
            mb = max(mb, peak_mb(process.pid))
            time.sleep(0.01)
        log.seek(0)
        text = log.read().decode()
    said = [" ".join(line[0].split()) for line in re.finditer(verdict, text, re.MULTILINE)] if verdict else []
    assert said or not process.returncode, text
    return time.perf_counter() - start, mb, *["; ".join(said)] * bool(said)


def within(pid, work):
    """The result, the seconds and the peak memory of work that a running process does."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    start, result = time.perf_counter(), work()
    return result, time.perf_counter() - start, peak_mb(pid)


def digest(images):
    return sorted((image.image_series_index, hash(image.data.tobytes())) for image in images)


def command(*arguments, **keywords):
    return timed(*peers.KOSTAL, *arguments, **keywords)


async def first_frame(address):
    """Ask as the page does."""
    async with aiohttp.ClientSession() as session, session.ws_connect(address + "socket") as link:
        news = {"favourite": 0, "frames": []}
        while not news["frames"]:
            await link.send_json({"scan": news["favourite"], "sheet": [], "time": 0})
            reply = await link.receive_bytes()
            news = json.loads(reply[4 : 4 + int.from_bytes(reply[:4], "little")])


def viewed(path, until_a_frame):
    start = time.perf_counter()
    with subprocess.Popen([*peers.KOSTAL, "view", path], stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http\S+", process.stdout.readline())[0]
            if until_a_frame:
                asyncio.run(first_frame(address))
            return time.perf_counter() - start, peak_mb(process.pid)
        finally:
            process.terminate()


class Commands:
    """Each method yields rows of a label, and of seconds and memory. `size` is an index into SIZES."""

    def __init__(self, bench):
        self.bench, self.scan, self.to = bench, bench.scan, Path(tempfile.mkdtemp(dir=bench.folder))

    def help(self):
        yield "--help", min(command("--help") for _ in range(3))

    def serve(self):
        start = time.perf_counter()
        with peers.serving(self.to, "--view", "0") as server:
            yield "serve, until it listens", (time.perf_counter() - start, peak_mb(server.process.pid))

    def demo(self):
        yield "demo", command("demo", "-o", self.to / "demo.gif")

    def train(self):
        yield "train, 20 steps", command("train", "kostal_live", "--set=steps=20", "--set=late_share=0", "-o", self.to)

    def export(self):
        yield (
            "export",
            command("export", MODELS.find("kostal_live").with_suffix(".safetensors"), "-o", self.to / "m.onnx"),
        )

    def info(self, size):
        yield "info", min(command("info", self.scan(LIVE[size])) for _ in range(3))

    def simulate(self, size):
        yield "simulate", command("simulate", *LIVE[size].split(), "-o", self.to / "scan.h5")

    def convert(self, size):
        with RawFile(self.scan(LIVE[size])) as raw:
            kspace = np.array([readout.data for readout in raw.readouts() if is_imaging(readout)])
            stream = peers.text_message(3, raw.xml) + peers.packed(raw.messages()) + peers.CLOSE
            side = raw.header.shape[0]
        (self.to / "a.stream").write_bytes(stream)
        np.save(self.to / "a.npy", kspace)
        blocks = [twix_files.Block(data, line=n) for n, data in enumerate(kspace)]
        matrix = {"sKSpace.lBaseResolution": side}, {"ImageColumns": side, "ImageLines": side}
        twix_files.write(self.to / "a.dat", twix_files.Measurement(blocks, *matrix))
        for end, more in {".dat": [], ".npy": ["--axes=spoke,coil,sample"], ".stream": []}.items():
            yield f"convert {end}", command("convert", self.to / f"a{end}", *more, "-o", self.to / "a.h5", "--force")
            (self.to / f"a{end}").unlink()

    def recon(self, size):
        for end in ".gif", ".dcm", ".nii.gz":
            yield f"recon to {end}", command("recon", self.scan(LIVE[size]), "-o", self.to / f"a{end}")

    def view(self, size):
        yield "view raw, first frame", viewed(self.scan(LIVE[size]), True)
        yield "view images, page open", viewed(self.bench.images(LIVE[size]), False)

    def check(self, size):
        """It lasts as long as its scan."""
        for what, more in {"check": [], "check --port": ["--port", self.bench.server.port]}.items():
            yield what, command("check", self.scan(LIVE[size]), *more, verdict="^(latency|folded|PASS|FAIL).*")

    def function(self, size):
        point = ",".join(f"{share * int(BEATS[size].split()[1]):.0f}" for share in VENTRICLE)
        yield (
            "function",
            command("function", self.bench.images(BEATS[size]), "--point", point, "-o", self.to / "lv.html"),
        )

    def tune(self, size):
        arguments = "--data", self.scan(BEATS[size]), "--start-from", "kostal_live", "--set=steps=20"
        yield "train on raw, 20 steps", command("train", "kostal_live", *arguments, "-o", self.to)

    def compare(self, size):
        yield "compare", command("compare", self.scan(LIVE[size]), "-o", self.to / "report.html")

    def compare_maps(self, size):
        source = self.scan(MAPS[size], "pgds_t2")
        yield "compare T2", command("compare", source, "-c", "pgds_t2", "-o", self.to / "maps.html")


COMMANDS = [name for name in vars(Commands) if not name.startswith("_")]
SIZED = [name for name in COMMANDS if "size" in inspect.signature(getattr(Commands, name)).parameters]


class Bench:
    def __init__(self, folder, server, options):
        self.folder, self.server, self.options, self.out = folder, server, options, folder / "out.h5"

    def scan(self, options, pipeline="kostal_live"):
        pipeline = pipeline if pipeline.startswith("pgds") else "kostal_live"
        path = self.folder / f"{pipeline}{options.replace(' ', '')}.h5"
        if not path.exists():
            command("simulate", "-c", pipeline, *options.split(), "-o", path)
        return path

    def recon(self, source, pipeline, output=None):
        return command("recon", source, "-c", pipeline, "-o", output or self.out, "--force")

    def images(self, options):
        if not (path := self.scan(options).with_suffix(".images.h5")).exists():
            self.recon(self.scan(options), "kostal_live", path)
        return path

    def pipelines(self):
        """The ways share one chain, so the slow pipelines take the tenfold input by file alone."""
        holds = True
        for name in self.options.pipelines:
            for size in self.options.sizes:
                source, what = self.scan(INPUTS[name][SIZES.index(size)], name), f"{name}, {size}"
                seconds, expected = show(what, "file", *self.recon(source, name)), digest(read_images(self.out))
                if (name, size) == ("kostal_live", "tenfold"):
                    holds &= seconds < MAX_REPLAY_SHARE * len(expected) * 10 * TR_MS / 1000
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

    def commands(self):
        holds = True
        for name in self.options.commands:
            for size in self.options.sizes if name in SIZED else [""]:
                rows = getattr(Commands(self), name)(*[SIZES.index(size)] if size else [])
                for what, (seconds, mb, *more) in rows:
                    show(", ".join(filter(None, [what, size])), "command", seconds, mb, *more)
                    holds &= seconds <= {"help": MAX_HELP_S, "info": MAX_INFO_S}.get(name, np.inf)
        return holds

    def gadgetron(self):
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

    def others(self):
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
        return write_cfl(self.folder / name, values)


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
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, peers.serving(Path(scratch)) as running:
        bench = Bench(Path(scratch), running, options)
        outcomes = [getattr(bench, part)() for part in options.parts]
    sys.exit(not all(outcomes))
