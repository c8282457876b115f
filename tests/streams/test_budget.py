"""Limits that each hold can multiply; the budget of memory bounds their product."""

import resource
import socket
import sys
import threading
import time
import tracemalloc

import cartesian
import numpy as np
import peers
import psutil
import pytest
import scans
from peers import CLOSE, greeting, in_session, packed

from kostal.cli.main import main
from kostal.gadgets.chain.footprint import Footprint
from kostal.gadgets.chain.joining import run_chain
from kostal.gadgets.chain.pipeline import Pipeline
from kostal.gadgets.gadget import Scan
from kostal.mrd.header import Header
from kostal.mri.compute.memory import available_bytes, cgroup_limits
from kostal.streams.budget import GB, SCAN_GB
from kostal.streams.session import Service, Session


def slices(count, n_spokes=1):
    return [each for number in range(count) for each in scans.radial(n_spokes, 2).readouts(slice=number)]


def estimate(pipeline, xml, messages):
    return sum(map(Footprint(Pipeline.load(pipeline).gadgets(), Header.parse(xml)).growth, messages))


def few_lines():
    return cartesian.readouts(scans.noise((64, 2, 1, 16)), np.ones((64, 1), bool))


@pytest.mark.parametrize(
    ("pipeline", "xml", "readouts"),
    [
        ("kostal_live", scans.header((1024, 1024)), slices(128)),
        ("compare", scans.header((512, 512)), slices(60)),
        ("pgds_t2", cartesian.header((1024, 1024, 1), (1024, 1024, 1), te=range(1, 65)), few_lines()),
        ("pgds_t2", cartesian.header((512, 512, 512), (512, 512, 512), te=range(1, 65)), few_lines()),
    ],
    ids=["slices", "branches", "contrasts", "volume"],
)
def test_a_small_file_that_would_take_much_memory_is_refused_before_any_is_taken(
    pipeline, xml, readouts, tmp_path, capsys
):
    raw = scans.save(tmp_path / "raw.h5", xml, readouts)
    tracemalloc.start()
    try:
        assert main(["recon", str(raw), "-c", pipeline, "-o", str(tmp_path / "out.h5")]) == 1
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    assert "more memory than its budget" in capsys.readouterr().err


def test_a_peer_that_sends_such_a_scan_gets_the_error():
    reply = in_session(greeting("gridding", scans.header((1024, 1024))) + packed(slices(128)) + CLOSE)
    assert "more memory than its budget" in reply.text


def test_planes_that_share_a_counter_count_as_slices():
    readouts = slices(12)
    expected = estimate("kostal_live", scans.header(), readouts)
    for readout in readouts:
        readout.position[2], readout.idx.slice = 10 * readout.idx.slice, 0
    assert estimate("kostal_live", scans.header(), readouts) == expected


def test_a_solvers_batch_counts():
    gadgets = Pipeline.load("xd_grasp").set({"XdGrasp.cardiac_bins": 60, "XdGrasp.breathing_bins": 8}).gadgets()
    assert Footprint(gadgets, Header.parse(scans.header((1024, 1024)))).growth(slices(1)[0]) > SCAN_GB * GB


def test_the_largest_usual_scan_is_within_the_budget():
    readouts = (scans.readout(np.zeros((30, 512), np.complex64), slice=number) for number in range(128))
    assert estimate("kostal_live", scans.header((256, 256)), readouts) < SCAN_GB * GB


@pytest.mark.parametrize("pipeline", ["kostal_live", "kostal", "mdcnn", "gridding"])
def test_the_estimate_lies_above_what_a_further_slice_takes(pipeline):
    xml, gadgets, held = scans.header((128, 128)), Pipeline.load(pipeline).gadgets(), []
    readouts = [scans.radial(30, shape=(128, 128)).readouts(slice=number) for number in range(2)]

    def messages():
        yield from readouts[0]
        tracemalloc.start()
        yield from readouts[1]
        held.append(tracemalloc.get_traced_memory()[0])

    try:
        for _ in run_chain(gadgets, Scan(Header.parse(xml)), messages()):
            pass
    finally:
        tracemalloc.stop()
    assert held[0] < estimate(pipeline, xml, readouts[0] + readouts[1]) - estimate(pipeline, xml, readouts[0])


def test_scans_share_the_servers_budget_and_give_it_back(monkeypatch):
    monkeypatch.setenv("KOSTAL_MEMORY_GB", "0.15")
    service, content = Service(), greeting("gridding") + packed(slices(1, 10))
    assert "budget of 0.15 GB" in in_session(greeting("gridding") + packed(slices(40)) + CLOSE, service).text
    pairs = [socket.socketpair() for _ in range(2)]
    threads = [threading.Thread(target=Session(theirs, service).run) for _, theirs in pairs]
    with pairs[0][1], pairs[1][1]:
        with peers.talking(pairs[0][0]) as first, peers.talking(pairs[1][0]) as second:
            for thread, (ours, _) in zip(threads, pairs, strict=True):
                thread.start()
                ours.sendall(content)
            while not all(reply.images or reply.closed for reply in (first, second)):
                time.sleep(0.01)
            third = in_session(content + CLOSE, service)
            for ours, _ in pairs:
                ours.sendall(CLOSE)
        for thread in threads:
            thread.join()
    assert "the server's budget of 0.3 GB" in third.text
    assert (first.texts, second.texts, in_session(content + CLOSE, service).texts) == ([], [], [])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_a_cap_on_the_address_space_counts():
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + GB, limits[1]))
    try:
        assert available_bytes() == pytest.approx(GB, rel=0.1)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def test_the_limits_of_both_kinds_of_control_group_are_found(tmp_path):
    files = {"own": "4:memory:/hidden\n3:cpu:/\n0::/job/step\n", "memory/memory.limit_in_bytes": "7\n"}
    for name, text in (files | {"job/memory.max": "5\n", "job/step/memory.max": "max\n"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cgroup_limits(tmp_path / "own", tmp_path)) == [7, 5]


def test_info_and_compare_keep_a_mapping_scan_to_the_budget(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["simulate", "-c", "pgds_t2", "--matrix", "32", "--coils", "2", "-o", "scan.h5"]) == 0
    monkeypatch.setenv("KOSTAL_MEMORY_GB", "0.001")
    assert main(["compare", "scan.h5", "-o", "report.html"]) == 1
    assert "more memory than its budget" in capsys.readouterr().err
    assert main(["info", "scan.h5"]) == 0
    assert "pgds_t2        no: the scan needs more memory than its budget" in capsys.readouterr().out
