"""How soon `kostal serve --view` has a frame on the screen, and what the page costs the scan.

One paced scan is played to a server without the page, and then to one with it, for each kind of audience.
"""

import argparse
import contextlib
import itertools
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ismrmrd
import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))
import browsers
import peers

from kostal.mrd.header import Header
from kostal.simulation.radial import Protocol
from kostal.simulation.raw_scan import RawScan
from kostal.streams.paced import greeting, packets_of, play

MAX_SCREEN_MS = 30  # for 95 % of the frames
MAX_COST_MS = 1  # of the scan's median latency, for a browser that does not share the server's cores
N_SETTLING = 30  # frames

# Asks as the page does, without drawing: what a browser on another computer costs the server.
READER = """
import asyncio, json, struct, sys, aiohttp

async def read(address, pause_s):
    async with aiohttp.ClientSession() as session, session.ws_connect(address + "socket") as link:
        scan = 0
        print("connected", flush=True)
        while True:
            await link.send_json({"scan": scan, "sheet": [], "time": 0})
            await asyncio.sleep(pause_s)
            reply = await link.receive_bytes()
            scan = json.loads(reply[4 : 4 + struct.unpack_from("<I", reply)[0]])["favourite"]

asyncio.run(read(sys.argv[1], float(sys.argv[2])))
"""
# With each new picture goes a new letter, and Chromium's Element Timing says when that was presented.
TIMING = """() => {
    window.shown = [];
    new PerformanceObserver(list => list.getEntries().forEach(({ identifier, renderTime }) =>
        shown.push([...JSON.parse(identifier), renderTime]))).observe({ type: "element" });
    const { draw } = Kostal.Pane.prototype;
    let last, letter;
    Kostal.Pane.prototype.draw = function () {
        draw.call(this);
        if (!this.frame || this.frame === last) return;
        last = this.frame;
        letter?.remove();
        letter = Kostal.element("div", "kp-label", this.screen, ".");
        letter.setAttribute("elementtiming", JSON.stringify([1000 * last.at, performance.now()]));
    };
}"""


@contextlib.contextmanager
def reader(address, pause_s):
    with subprocess.Popen([sys.executable, "-c", READER, address, str(pause_s)], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield
            assert process.poll() is None, "the reader has failed"
        finally:
            process.kill()


@contextlib.contextmanager
def chromium(address, screen_ms):
    """Adds, for each frame that was shown, the time from its being made to its being drawn, and presented."""
    screen = {"width": 1920, "height": 1080}
    with browsers.chromium() as browser, browsers.checked_page(browser, viewport=screen) as page:
        page.goto(address)
        page.locator(".kp-scale").wait_for()  # of the last scan
        page.evaluate(TIMING)
        start_ms = 1000 * time.monotonic()
        yield
        lead_ms = page.evaluate("performance.timeOrigin") - 1000 * (time.time() - time.monotonic())
        shown = np.array(json.loads(page.evaluate("JSON.stringify(shown)"))).reshape(-1, 3)
        shown = shown[shown[:, 0] > start_ms]
        screen_ms += (shown[:, 1:] + lead_ms - shown[:, :1]).tolist()


def scan_once(server, opening, packets):
    """Each image's time from its last spoke, and the server's processor time for a frame, in ms."""
    due_s, latencies_ms = {packet.stamp: packet.due_s for packet in packets}, []

    def receive(message, time_s):
        if isinstance(message, ismrmrd.Image):
            latencies_ms.append(1000 * (time_s - due_s[message.acquisition_time_stamp]))

    process = psutil.Process(server.process.pid)
    before = sum(process.cpu_times()[:2])
    with socket.create_connection(("127.0.0.1", server.port)) as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        play(link, opening, packets, receive)
    return latencies_ms, 1000 * (sum(process.cpu_times()[:2]) - before) / len(latencies_ms)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"matrix": 256, "channels": 30, "frames": 300, "rounds": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    scan = RawScan(Protocol(options.matrix), options.frames, options.channels)
    opening, packets = greeting(scan.xml.encode()), list(packets_of(scan.readouts(), Header.parse(scan.xml)))

    with contextlib.ExitStack() as stack:
        plain, viewed = (
            stack.enter_context(peers.serving(Path(stack.enter_context(tempfile.TemporaryDirectory())), *more))
            for more in ([], ["--view", "0"])
        )
        address, screen_ms = re.search(r"the page is at (\S+)", viewed.log.read_text())[1], []
        audiences = {
            "no page": (plain, contextlib.nullcontext),
            "nobody watches": (viewed, contextlib.nullcontext),
            "a browser elsewhere": (viewed, lambda: reader(address, 0)),
            "a slow one": (viewed, lambda: reader(address, 2)),
            "Chromium on these cores": (viewed, lambda: chromium(address, screen_ms)),
        }
        latencies, work = ({name: [] for name in audiences} for _ in range(2))
        for server in plain, viewed:
            scan_once(server, opening, packets[: 10 * N_SETTLING])
        # In turns, since a host's speed drifts.
        for _, (name, (server, audience)) in itertools.product(range(options.rounds), audiences.items()):
            with audience():
                latencies_ms, work_ms = scan_once(server, opening, packets)
            latencies[name] += latencies_ms[min(N_SETTLING, len(latencies_ms) // 2) :]
            work[name].append(work_ms)

    print(f"{'Last spoke to image, ms':<26}{'median':>8}{'99 %':>8}{'server CPU a frame':>20}")
    for name, each in latencies.items():
        print(f"{name:<26}{np.median(each):8.1f}{np.percentile(each, 99):8.1f}{np.median(work[name]):20.1f}")
    print(f"\n{len(screen_ms)} of {options.rounds * options.frames} frames were shown. From being made, ms:")
    for name, each in zip(("drawn", "presented"), np.transpose(screen_ms), strict=True):
        print(f"{name:<10} median {{:.1f}}, 95 % {{:.1f}}, 99 % {{:.1f}}".format(*np.percentile(each, [50, 95, 99])))
    cost_ms = np.median(latencies["a browser elsewhere"]) - np.median(latencies["no page"])
    return int(np.percentile(screen_ms, 95, axis=0)[1] > MAX_SCREEN_MS or cost_ms > MAX_COST_MS)


if __name__ == "__main__":
    sys.exit(main())
