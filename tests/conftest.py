import os

# Two processes run the tests, and PyTorch's idle threads would spin on the other's core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import browsers
import peers
import pytest
import scans
from hypothesis import settings

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _own_library(tmp_path_factory):
    os.environ["KOSTAL_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.setenv("KOSTAL_HOME", str(tmp_path / "library"))
    return tmp_path / "library"


@pytest.fixture(scope="session")
def server(tmp_path_factory, _own_library):
    with peers.serving(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="session")
def messages():
    return scans.noise_readouts(scans.noise((8, 1024), 5)) + scans.radial(40).readouts()


@pytest.fixture(scope="session")
def raw_file(tmp_path_factory, messages):
    return scans.save(tmp_path_factory.mktemp("raw") / "raw.h5", scans.header(), messages)


@pytest.fixture(scope="module")  # no longer, since Playwright holds the thread's event loop
def browser():
    if not browsers.CHROMIUM:
        pytest.skip("needs chromium on the PATH")
    with browsers.chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """A Playwright page of 1280 x 800. An error in its scripts fails the test."""
    with browsers.checked_page(browser) as opened:
        yield opened
