"""A real browser, kept off the network, for the tests of pages."""

import contextlib
import io
import shutil

import numpy as np
from PIL import Image

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
PATIENCE_MS = 20_000  # only a failing test waits this long


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser:
        yield browser


@contextlib.contextmanager
def checked_page(browser, **options):
    """A page on which no script may fail, and which may ask nothing that its own security policy forbids."""
    faults = []
    with browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack or error.message))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield page
    assert not faults, faults


def seen(target):
    """What a page or a locator shows, as (y, x, RGB)."""
    return np.asarray(Image.open(io.BytesIO(target.screenshot())).convert("RGB")).astype(int)
