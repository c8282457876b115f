"""Scores and reports for scans that have no truth."""

import contextlib
import csv

import numpy as np
import peers
import pytest
import scans
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from kostal.cli.main import main
from kostal.evaluation.compare.comparison import compare_scan
from kostal.evaluation.compare.methods import Request
from kostal.evaluation.magnitude_spokes import StillImage, WithheldSpokes, plane_powers
from kostal.evaluation.movies import heart
from kostal.evaluation.regions import Regions
from kostal.gadgets.gridding import Gridding
from kostal.mrd.files import RawWriter
from kostal.mri.radial.withheld import error_powers, withheld_spokes


@given(st.integers(1, 300), st.integers(0, 1000))
def test_a_fifth_is_withheld_but_never_the_last(count, seed):
    mask = withheld_spokes(count, np.random.default_rng(seed))
    assert (len(mask), mask[-1], mask.any()) == (count, False, count > 1)
    assert abs(mask.sum() - count / 5) < 1


def test_the_error_on_spokes_is_the_image_s():
    shape, points = (32, 32), scans.spokes(range(89), 64)
    truth = ndimage.gaussian_filter(scans.disc(shape, 2, -3, 9), 1)
    image = truth + ndimage.gaussian_filter(scans.noise(shape).real, 1) * truth
    error, power = error_powers(*(scans.dft(each[None], points) for each in (image, truth)), points)
    assert error / power == pytest.approx(np.sum((image - truth) ** 2) / np.sum(truth**2), rel=0.03)


def test_neither_opposed_fat_nor_a_method_s_shading_counts_against_it():
    shape, points = (64, 64), scans.spokes(range(210), 128).astype(np.float32)
    signed = scans.anatomy() - 1.2 * scans.disc(shape, 4, 7, 5)
    kspace = scans.dft(scans.coil_maps(shape, 4) * signed, points).astype(np.complex64)
    frame = WithheldSpokes(kspace[:, :10], points[:10], StillImage(kspace[:, 10:], points[10:], shape))
    true = heart(abs(signed))
    methods = [true, 1e4 * true * np.linspace(1, 3, 32), ndimage.gaussian_filter(true, 1), np.roll(true, 1, 0)]
    exact, shaded, blurred, moved = np.divide(*plane_powers(np.array(methods)[:, None], [frame]).T)
    assert exact < 0.01
    assert shaded == pytest.approx(exact, rel=0.15)
    assert min(blurred, moved) > 2 * exact


def saved(folder, readouts, xml=None):
    with contextlib.closing(RawWriter(folder / "scan.h5", (xml or scans.header()).encode())) as writer:
        for readout in readouts:
            writer.add(readout)
    return folder / "scan.h5"


def test_methods_with_other_frames_lose_the_same_spokes(tmp_path, monkeypatch):
    runs, follow = [], Gridding.follow_plane

    def spying(gadget):
        runs.append(numbers := [])
        convert = follow(gadget)
        return lambda frame: numbers.extend(h.idx.kspace_encode_step_1 for h in frame.heads) or convert(frame)

    monkeypatch.setattr(Gridding, "follow_plane", spying)
    methods = [f"gridding+Trajectory.spokes_per_frame={count}" for count in (1, 10, 25)]
    raw = saved(tmp_path, scans.radial(100, 2).readouts())
    regions = Regions.parse(["blood=27,38,5", "wall=27,38,45,38"])
    (case,) = compare_scan(Request(raw, methods, regions=regions, with_pictures=False, with_costs=False))
    assert runs[:3] == [list(range(100))] * 3
    assert runs[3] == runs[4] == runs[5]
    assert len(runs[3]) == 90
    one, ten, more = (scores["withheld_percent"] for scores in case.scores.values())
    assert one > ten > more
    assert case.scores["gridding+spokes_per_frame=25"]["cnr"] > case.scores["gridding+spokes_per_frame=10"]["cnr"] > 1


def taking_turns():
    first, second = scans.radial(40, 2).readouts(), scans.radial(40, 2, other=True).readouts()
    for readout in second:
        readout.position[2] = 40
    return [readout for start in range(0, 40, 10) for own in (first, second) for readout in own[start : start + 10]]


def unstamped():
    readouts = scans.radial(30, 2).readouts()
    for readout in readouts:
        readout.acquisition_time_stamp = 0
    return readouts


ODD_SCANS = {
    "three spokes": (lambda: scans.radial(3, 1).readouts(), None, 1),
    "planes that take turns": (taking_turns, None, 2),
    "called Cartesian, with no time stamps": (unstamped, scans.header(trajectory="cartesian"), 1),
    "oblong, and the channels change": (
        lambda: [
            *scans.radial(20, 2, shape=(45, 64)).readouts(),
            *scans.radial(20, 3, shape=(45, 64)).readouts(first=20),
        ],
        scans.header((45, 64)),
        1,
    ),
}


@pytest.mark.parametrize("name", ODD_SCANS)
def test_any_scan_gets_a_report(name, tmp_path):
    readouts, xml, n_slices = ODD_SCANS[name]
    raw = saved(tmp_path, readouts(), xml)
    cases = compare_scan(Request(raw, with_costs=False))
    assert len(cases) == n_slices
    for case in cases:
        assert "XD-GRASP needs 4 s" in case.notes[0]
        assert [movie["title"] for movie in case.players[0].packed] == ["kostal_live", "kostal", "gridding", "lalm"]
        assert all(0 < scores["withheld_percent"] < 100 for scores in case.scores.values())


def test_a_short_slice_costs_a_long_one_no_reference(tmp_path):
    shape, points = (24, 24), scans.spokes(range(1500), 48)
    movie = [scans.disc(shape, 0, 0, 5 + 1.5 * np.cos(2 * np.pi * n / 24)) for n in range(150)]
    kspace = np.hstack([scans.dft(image[None], points[10 * n : 10 * n + 10]) for n, image in enumerate(movie)])
    readouts = scans.Radial((10 * kspace + scans.noise(kspace.shape)).astype(np.complex64), points, None).readouts()
    for readout in readouts[:20]:
        readout.idx.slice = 1
    raw, quick = saved(tmp_path, readouts, scans.header(shape)), {"XdGrasp.n_iterations": "1"}
    short, long = compare_scan(Request(raw, ["gridding"], quick, with_pictures=False, with_costs=False))
    assert (short.reference, "mse_heart" in short.scores["gridding"]) == ("", False)
    assert long.reference.startswith("XD-GRASP, at 7")
    assert long.score("gridding", "mse_heart") > 0


@peers.needs_shared
def test_a_measured_frame_gets_a_report(tmp_path):
    with np.load(peers.SHARED / "data/radial/cardiac_flash_25spokes_12coils.npz") as scan:
        readouts = [scans.readout(*pair, n) for n, pair in enumerate(zip(scan["kspace"], scan["traj"], strict=True))]
        raw = saved(tmp_path, readouts, scans.header((int(np.max(scan["matrix"])),) * 2, "radial"))
    assert main(["compare", str(raw), "-c", "kostal_live", "gridding", "-o", str(tmp_path / "r.html")]) == 0
    rows = csv.DictReader((tmp_path / "r.csv").read_text().splitlines())
    live, gridding = (float(row["value"]) for row in rows if row["measure"] == "withheld_percent")
    assert 0 < live < gridding < 100
