"""Time stamps in each converter's ticks."""

import numpy as np
import pytest
import scans

from kostal.gadgets.chain.joining import run_chain
from kostal.gadgets.gadget import Scan
from kostal.mrd.header import Header
from kostal.streams.live.pace import Pace


def clock_of(times_ms, tick_ms, tr=None, vendor="", n_slices=1):
    sequence = f"<sequenceParameters><TR>{tr}</TR></sequenceParameters>" if tr else ""
    header = Header.parse(scans.header(system=f"<systemVendor>{vendor}</systemVendor>", after=sequence))
    readouts = [scans.readout(np.ones((1, 16), np.complex64), slice=n % n_slices) for n in range(len(times_ms))]
    for readout, time in zip(readouts, times_ms, strict=True):
        readout.acquisition_time_stamp = int(time / tick_ms)
    list(run_chain([], Scan(header), readouts))
    return header.clock


SPOKES_MS = 700 + 3.35 * np.arange(400)
SHOTS_MS = (900 * np.arange(5)[:, None] + 2.7 * np.arange(40)).ravel()


@pytest.mark.parametrize("tick_ms", [2.5, 1, 0.1, 0.001])
@pytest.mark.parametrize(
    ("times", "tr", "n_slices"),
    [(SPOKES_MS, 3.35, 1), (SPOKES_MS, 0.00335, 1), (SPOKES_MS, 3.35, 3), (SPOKES_MS, 6.7, 2), (SHOTS_MS, 2.7, 1)],
)
def test_the_tr_shows_the_tick(times, tr, n_slices, tick_ms):
    assert clock_of(times, tick_ms, tr, n_slices=n_slices).tick_s == pytest.approx(tick_ms / 1000)


@pytest.mark.parametrize(
    ("tick_ms", "vendor"),
    [(2.5, ""), (0.001, ""), (1000, ""), (1, "OSI²"), (1000, "GE MEDICAL SYSTEMS"), (2.5, "Magnetica")],
)
def test_without_a_tr_the_vendor_or_the_pace_shows_it(tick_ms, vendor):
    assert clock_of(SPOKES_MS, tick_ms, vendor=vendor).tick_s == pytest.approx(tick_ms / 1000)


def test_a_line_every_few_seconds_is_not_taken_for_microseconds():
    assert clock_of(3000.0 * np.arange(20), 2.5, tr=3000).tick_s == 0.0025


@pytest.mark.parametrize(("tick_ms", "period"), [(2.5, 34_560_000), (1, 86_400_000), (0.001, 2**32)])
def test_stamps_start_again(tick_ms, period):
    assert clock_of(SPOKES_MS, tick_ms, 3.35).seconds_between(period - 30, 10) == pytest.approx(0.04 * tick_ms)


@pytest.mark.parametrize("tick_ms", [2.5, 1, 0.001])
@pytest.mark.parametrize("speed", [1, 3])
def test_a_scan_is_live_at_its_own_pace_in_any_tick(speed, tick_ms):
    pace = Pace()
    pace.clock = clock_of(SPOKES_MS, tick_ms, 3.35)
    for time in SPOKES_MS:
        pace.note(int(time / tick_ms), time / 1000 / speed, False)
    assert pace.live == (speed == 1)
