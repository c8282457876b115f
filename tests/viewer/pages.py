"""Scans for the live page, on a clock that only the test moves, so that a busy computer changes nothing."""

import base64
import contextlib
import io
from dataclasses import dataclass

import ismrmrd
import numpy as np
from PIL import Image
from playwright.sync_api import Page, expect

from kostal.viewer.board import Board
from kostal.viewer.server import serving_page

_CLOCK = """
window.clock = { running: 0, asleep: 0, requests: 0 };
const { send } = WebSocket.prototype;
WebSocket.prototype.send = function (text) {
    clock.requests += "time" in JSON.parse(text);
    send.call(this, text);
};
performance.now = () => clock.running;
Date.now = () => 1.8e12 + clock.running + clock.asleep;
"""
_COLOUR = (
    """([canvas, x, y]) => [...canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1).data]"""
)


def image(pixels=100, plane=0, fov_mm=(320, 240), stamp=0, series=1, **meta):
    """Coronal, with a window in which a value is its own grey level. A meta of None is left out."""
    head = ismrmrd.ImageHeader(slice=plane, image_series_index=series, acquisition_time_stamp=stamp, image_type=1)
    head.field_of_view[:] = *fov_mm, 8
    head.read_dir[:], head.phase_dir[:], head.slice_dir[:] = (1, 0, 0), (0, 0, -1), (0, 1, 0)
    meta = {"KOSTAL_AgeMs": 12, "WindowCenter": 127.5, "WindowWidth": 255} | meta
    values = np.full((32, 32), pixels, np.float32) if np.isscalar(pixels) else pixels.astype(np.float32)
    return ismrmrd.Image(
        head, meta=ismrmrd.Meta({k: v for k, v in meta.items() if v is not None}), data=values[None, None]
    )


def t2_images(plane, t2_ms):
    """Three echoes and their map, whose left quarter was not fitted."""
    echoes = [image(200 - 50 * n, plane, GADGETRON_TE=10 * (n + 1), KOSTAL_Level=1) for n in range(3)]
    for n, echo in enumerate(echoes):
        echo.contrast = n
    values = np.where(np.arange(32) < 8, 0, np.full((32, 32), 10 * t2_ms))
    meta = {"GADGETRON_DataRole": "T2", "GADGETRON_ScaleRatio": 10, "RescaleSlope": 0.1, "KOSTAL_SignalModel": "t2"}
    return [*echoes, image(values, plane, series=13, WindowCenter=60, WindowWidth=120, **meta)]


def colour(page, pane=0, at=(0.4, 0.4)):
    return page.evaluate(_COLOUR, [page.locator("main canvas").nth(pane).element_handle(), *at])[:3]


def drawn(canvas):
    """(y, x, RGB), without the labels over it."""
    content = base64.b64decode(canvas.evaluate("canvas => canvas.toDataURL()").partition(",")[2])
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB")).astype(int)


def expect_grey(page, level, pane=0):
    page.wait_for_function(
        f"([pane, level]) => (canvas => canvas && Math.abs(({_COLOUR})([canvas, 0.4, 0.4])[0] - level) <= 1)"
        "(document.querySelectorAll('main canvas')[pane])",
        arg=[pane, level],
    )


@dataclass
class Room:
    """A board, and a page that shows it."""

    page: Page
    board: Board = None
    address: str = ""
    time_s: float = 0

    @contextlib.contextmanager
    def serving(self, port=0):
        self.board = Board()
        self.board.clock = lambda: self.time_s
        with serving_page(self.board, "127.0.0.1", port) as self.address:
            yield self

    def open(self):
        self.page.add_init_script(_CLOCK)
        self.page.goto(self.address)
        self.board.ready()
        self.expect("Waiting")

    def wait(self, seconds, hand="running"):
        self.page.evaluate(f"clock.{hand} += {1000 * seconds}")
        self.time_s += seconds
        # A request that was under way has a time from before on one clock, and from after on the other.
        self.page.wait_for_function("count => clock.requests > count", arg=self.page.evaluate("clock.requests"))

    def show(self, level, plane=0, scan=1, **meta):
        self.board.image(scan, image(level, plane, **meta))
        expect_grey(self.page, level, plane)

    def expect(self, state):
        expect(self.page.get_by_role("status").first).to_have_text(state)
