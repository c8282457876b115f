"""`kostal compare`, its measures and its page; and many files at once."""

import contextlib
import csv
import hashlib
import html
import os
import shutil
import subprocess
import sys
from functools import partial
from importlib import metadata
from pathlib import Path

import cartesian
import ismrmrd
import numpy as np
import peers
import pytest
import scans
from browsers import seen
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from scipy import ndimage

from kostal.cli.main import main
from kostal.evaluation.compare.comparison import compare_scan
from kostal.evaluation.compare.methods import Request
from kostal.evaluation.movie_case import Movie
from kostal.evaluation.movies import edge_measures, equivalent_spokes, lag_frames
from kostal.evaluation.regions import Regions
from kostal.evaluation.report import write_report
from kostal.models.runtime import model_path
from kostal.mrd.files import RawWriter
from kostal.mrd.image_attributes import unscaled
from kostal.streams.cohort import each_file

ODD_LABEL = "<script>alert(1)</script>&amp;$\\x$"
WINDOW = "gridding+Gridding.window_spokes=60"


def table(path):
    with path.open() as file:
        return {(row["scan"], row["method"], row["measure"]): float(row["value"]) for row in csv.DictReader(file)}


@pytest.mark.parametrize("delay", [-0.7, 0, 0.3, 1.5, 5.8])
def test_a_planted_lag_is_found(delay):
    def movie(times):
        return np.array([scans.disc((24, 24), 0, 0, 6 + 2 * np.sin(time / 4)) for time in times])

    assert lag_frames(movie(np.arange(80) - delay), movie(np.arange(80))) == pytest.approx(delay, abs=0.1)
    given = np.arange(80) % 4 == 3
    sparse = movie(np.arange(80) - delay) * given[:, None, None]
    assert lag_frames(sparse, movie(np.arange(80)), given) == pytest.approx(delay, abs=0.1)


def test_equivalents_and_edges_by_hand():
    assert equivalent_spokes([10, 20, 40], [0.5, 0.7, 0.9], 0.8, rising=True) == pytest.approx(30)
    assert equivalent_spokes([10, 20, 40], [4, 2, 3], 1, rising=False) == np.inf
    image = np.tile([0, 0, 0, 1, 4, 5, 5, 5.0], (8, 1)) + (np.arange(8)[:, None] == 7) * [0.5, -0.5, 0, 0, 0, 0, 0, 0]
    blood = (np.arange(8)[:, None] == 7) & (np.arange(8) < 2)
    assert edge_measures(image[None], blood, (0, 2, 7, 2)) == pytest.approx({"cnr": 10, "sharpness": 3})


@given(st.text("ab=,. 19-#\te", max_size=20))
def test_any_region_is_finite_or_refused(text):
    with contextlib.suppress(ValueError):
        assert all(len(shape) in (3, 4) and np.isfinite(shape).all() for shape in Regions.parse([text]).shapes.values())


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Two planes, and another program's images of 16 spokes each: the truth, blurred."""
    folder = tmp_path_factory.mktemp("report")
    raw, other, heart = folder / "Jane Doe.h5", folder / "Jane Doe stock.h5", folder / "other.npy"
    np.save(heart, [scans.anatomy() + scans.disc((64, 64), 6, -5, 4 + np.sin(phase)) for phase in np.arange(6)])
    planes = ["--cine", "phantom", "--cine", str(heart), "--truth", str(folder / "truth.npy")]
    assert main(["simulate", "--matrix", "64", "--coils", "8", "--frames", "24", *planes, "-o", str(raw)]) == 0
    truth = np.load(folder / "truth.npy")
    with ismrmrd.Dataset(str(other), "2027-01-02 10:00:00") as dataset:
        for spoke in range(15, 480, 16):
            pixels = 7 * ndimage.gaussian_filter(truth[spoke // 10], 0.4)
            image = ismrmrd.Image.from_array(pixels, transpose=False, acquisition_time_stamp=int((spoke - 3) * 1.34))
            dataset.append_image("image_0", image)
    (folder / "Jane Doe.regions").write_text("\ufeffblood = 27, 38, 2\r\nwall=20,38,40,38 # across\r\n")
    methods = "kostal_live", "gridding", WINDOW
    assert (
        main(["compare", str(raw), "-c", *methods, "--images", f"{ODD_LABEL}={other}", "-o", str(folder / "r.html")])
        == 0
    )
    return folder / "r.html"


def test_the_radial_measures(report):
    values = table(report.with_suffix(".csv"))
    live, grid, window, other = (
        {measure: value for (_, name, measure), value in values.items() if name == method}
        for method in ("kostal_live", "gridding", "gridding+window_spokes=60", ODD_LABEL)
    )
    assert other["mse_heart"] < live["mse_heart"] < grid["mse_heart"] / 3
    assert window["mse_coils"] < grid["mse_coils"] < grid["mse_heart"]
    assert grid["dynamic_spokes_mse"] == pytest.approx(10, abs=2)
    assert grid["static_spokes_mse"] < 11 < 13 < live["static_spokes_mse"]
    assert np.isnan(grid["lag_ms"])  # each plane is too short to tell
    assert live["recovery_ssim_ms"] < 110
    assert 70 < other["sharpness_percent"] < 100
    assert grid["GFLOP with 8 coils"] > 2 * grid["GFLOP with 2 coils"] > 0
    assert 0.02 < live["frame_gflop"] < 0.2
    assert "Jane" not in report.read_text() + report.with_suffix(".csv").read_text()


def test_the_page_records_what_made_each_method(report):
    record = html.unescape(report.read_text().partition("What made these images")[2])
    _, live, grid, window = record.split("<h3>")
    assert f"kostal-gadgets {metadata.version('kostal-gadgets')}; pipeline kostal_live" in live
    assert hashlib.sha256(model_path("kostal_live").read_bytes()).hexdigest()[:16] in live
    assert ('"window_spokes":0' in grid, '"window_spokes":60' in window) == (True, True)


@pytest.fixture(scope="module")
def beating():
    """One plane that is long enough to show a lag, and its true movie."""
    trajectory, maps = scans.spokes(range(560), 128), scans.coil_maps((64, 64), 4)
    radii = 6 + 2.5 * np.cos(2 * np.pi * np.arange(56) / 18)
    truth = [scans.anatomy() + 0.5 * scans.disc((64, 64), 6, -5, radius) for radius in radii]
    frames = [1.5 * scans.dft(maps * image, k) for image, k in zip(truth, np.split(trajectory, 56), strict=True)]
    kspace = np.concatenate(frames, 1).astype(np.complex64)
    return scans.Radial(kspace + scans.noise(kspace.shape), trajectory, np.array(truth))


def saved(scan, folder, tick_ms=2.5, n_spokes=None):
    readouts, xml = scan.readouts(), scans.header(after="<sequenceParameters><TR>3.35</TR></sequenceParameters>")
    with contextlib.closing(RawWriter(folder / "scan.h5", xml.encode())) as writer:
        for number, readout in enumerate(readouts[:n_spokes]):
            readout.acquisition_time_stamp = int(number * 3.35 / tick_ms)
            writer.add(readout)
    return folder / "scan.h5"


def scores_of(scan, folder, methods, tick_ms=2.5):
    saved(scan, folder, tick_ms)
    np.save(folder / "truth.npy", scan.truth)
    request = Request(
        folder / "scan.h5", methods, reference=folder / "truth.npy", with_pictures=False, with_costs=False
    )
    return compare_scan(request)[0].scores.values()


def test_a_long_plane_shows_the_lag_and_the_equivalent_spokes(beating, tmp_path):
    live, grid, window = scores_of(beating, tmp_path, ["kostal_live", "gridding", WINDOW])
    assert grid["static_spokes_mse"] < 13 < 20 < live["static_spokes_mse"]
    assert abs(grid["lag_ms"]) < 10 < window["lag_ms"]
    assert live["seen_lag_ms"] == live["lag_ms"] + live["frame_ms"]
    assert live["withheld_percent"] < min(grid["withheld_percent"], window["withheld_percent"])


def test_withheld_spokes_find_the_window_that_the_truth_does(beating, tmp_path):
    methods = [f"gridding+Gridding.window_spokes={count}" for count in (60, 20, 120)]
    scores = list(scores_of(beating, tmp_path, methods))
    for key in "mse_heart", "withheld_percent":
        assert np.argsort([each[key] for each in scores]).tolist() == [1, 0, 2]


def test_a_window_lags_by_half_its_older_spokes_whatever_the_tick(beating, tmp_path):
    (window,) = scores_of(beating, tmp_path, [WINDOW], tick_ms=1)
    assert window["lag_ms"] == pytest.approx(25 * 3.35, rel=0.1)


def test_a_movie_that_skips_frames_never_shows_a_later_one():
    movie, times = Movie(np.array([4.0, 8]), np.array([4.0, 8])), np.arange(1.0, 10)
    shown, paired = movie.paired_with(times)
    assert shown.tolist() == movie.shown_at(times).tolist() == [0, 0, 0, 4, 4, 4, 4, 8, 8]
    assert times[paired].tolist() == [4, 8]


def test_regions_that_are_drawn_on_the_page_can_be_scored(report, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.emulate_media(reduced_motion="reduce")
    page.goto(report.as_uri())
    expect(page.locator("figcaption").last).to_have_text(ODD_LABEL)
    expect(page.locator(".regions")).to_have_text("--region blood=27,38,2 --region wall=20,38,40,38")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    page.get_by_role("button", name="Clear").click()
    box = page.locator("canvas").first.bounding_box()
    for tool, ends in ("Region", [(30, 20), (35, 20)]), ("Ruler", [(10, 12), (75, 12)]):
        page.get_by_role("button", name=tool).click()
        for (x, y), act in zip(ends, (page.mouse.down, page.mouse.up), strict=True):
            page.mouse.move(box["x"] + box["width"] * (x + 0.5) / 64, box["y"] + box["height"] * (y + 0.5) / 64)
            act()
    drawn = Regions.parse(page.locator(".regions").inner_text().split()[1::2])
    assert drawn.shapes["disc1"] == pytest.approx((30, 20, 5), abs=0.5)
    assert drawn.line((64, 64)) == pytest.approx((10, 12, 63, 12), abs=0.5)
    assert requests == [report.as_uri()]


def test_the_page_shows_what_each_method_gave_when_it_gave_it(beating, page, tmp_path):
    raw, report = saved(beating, tmp_path, n_spokes=120), tmp_path / "r.html"
    request = Request(raw, ["gridding", "lalm+Lalm.every=4"], with_costs=False, max_shown_pixels=2 * 10 * 64**2)
    (case,) = compare_scan(request)
    case.players[0].delays_s = [0, 0.05]
    write_report([[case]], report)
    page.emulate_media(reduced_motion="reduce")
    page.goto(report.as_uri())
    expect(page.get_by_text("only frames 3 to 12 of 12 are shown")).to_be_visible()
    slider, (gridding, lalm) = page.get_by_label("Frame", exact=True), page.locator("canvas").all()

    def at(frame, pane):
        slider.fill(str(frame - 3))
        return seen(pane)[2:-2, 2:-2]

    assert not at(3, lalm).any()
    assert np.array_equal(fourth := at(4, lalm), at(7, lalm))
    assert not np.array_equal(fourth, at(8, lalm))
    expect(page.locator("output")).to_contain_text("0.26 s")  # spoke 79, at a TR of 3.35 ms
    page.get_by_label("Delay each movie").check()
    assert np.array_equal(fourth, at(9, lalm))

    (image,) = peers.images(beating.readouts()[:90], "gridding")[-1:]
    pixels, box = unscaled(image)[0], gridding.bounding_box()
    for x, y in (5, 32), (44, 20):
        gridding.hover(position={"x": box["width"] * (x + 0.5) / 64, "y": box["height"] * (y + 0.5) / 64})
        expect(probe := page.locator(".kp-readout").first).to_contain_text(f"({x}, {y})")
        assert float(probe.inner_text().split()[-1]) == pytest.approx(pixels[y, x], abs=0.005 * float(pixels.max()))

    page.set_viewport_size({"width": 690, "height": 1000})  # A4, within its margins
    page.emulate_media(media="print")
    expect(page.get_by_role("button")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 690
    assert seen(lalm).std() > 20


def test_a_mapping_cohort_goes_on_past_a_bad_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for seed in "12":
        assert main(f"simulate -c pgds_t2 --matrix 48 --coils 4 --seed {seed} -o {seed}.h5".split()) == 0
    Path("bad.h5").write_text("not raw data")
    assert (
        main(
            [
                "compare",
                "1.h5",
                "bad.h5",
                "2.h5",
                "--set",
                "Pgds.steps=4",
                "--region",
                "lv=26,23,2",
                "-j",
                "2",
                "-o",
                "r.html",
            ]
        )
        == 1
    )
    assert "bad.h5 is not an MRD file" in capsys.readouterr().err
    values, page = table(tmp_path / "r.csv"), Path("r.html").read_text()
    for scan in "Scan 1", "Scan 3":
        assert values[scan, "pgds_t2", "psnr_db"] > values[scan, "pgds_t2+recipe=dds", "psnr_db"]
        assert values[scan, "pgds_t2", "T2 in lv, mean, ms"] == pytest.approx(200, rel=0.15)
    assert all(text in page for text in ("Scan 2 failed", "Too few people", "Bland-Altman"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare RAW -o r.pdf", "must end in .html"),
        ("compare RAW --subjects a b -o r.html", "a label for each scan"),
        ("compare RAW -c compare -o r.html", "several methods"),
        ("compare RAW -c lalm lalm -o r.html", "a name of its own"),
        ("compare RAW --region a=1 -o r.html", "neither NAME=x,y,radius"),
        ("compare RAW --images a=RAW -o r.html", "holds no MRD images"),
        ("compare RAW RAW --images a=b.h5 -o r.html", "must contain {stem}"),
        ("recon RAW RAW -o {stem}.h5", "outputs of their own"),
    ],
)
def test_refusals_leave_nothing(arguments, message, raw_file, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.replace("RAW", str(raw_file)).split()) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_process_that_dies_takes_no_other_file_with_it():
    assert each_file(["a", "b"], [partial(os._exit, 9), int], 2, None) == [None, 0]


@pytest.fixture
def scheduler(tmp_path):
    """A real Dask scheduler and two workers, on loopback."""
    address, dask = f"tcp://127.0.0.1:{peers.free_port()}", [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", address.rpartition(":")[2]]] + [
        ["worker", address, "--nthreads", "1", "--no-nanny"]
    ] * 2
    with contextlib.ExitStack() as stack:
        for command in commands:
            process = stack.enter_context(
                subprocess.Popen([*dask, *command, *local], stderr=subprocess.DEVNULL, cwd="/")
            )
            stack.callback(process.kill)
        yield address


def test_files_and_planes_on_a_dask_cluster(scheduler, raw_file, messages, tmp_path):
    def kostal(*arguments):
        command = [*peers.KOSTAL, "recon", *map(str, arguments), "--scheduler", scheduler]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200, check=False)

    shutil.copy(raw_file, tmp_path / "copy.h5")
    result = kostal(raw_file, "missing.h5", "copy.h5", "-c", "gridding", "-o", "{stem}_images.h5")
    assert (result.returncode, "missing.h5 does not exist" in result.stderr) == (1, True)
    for name in "raw_images.h5", "copy_images.h5":
        np.testing.assert_array_equal(
            scans.pixels(scans.load_images(tmp_path / name)), peers.movie(messages, "gridding")
        )

    volume = (
        np.repeat(cartesian.echoes()[:, None, 16:32, 16:32], 16, 1)[:, None]
        * scans.coil_maps((16, 16), 3, 16)[..., None]
    )
    kspace, readouts = cartesian.transform(100 * volume, (-3, -2, -1)).astype(np.complex64), []
    for partition in range(16):
        readouts += cartesian.readouts(kspace[:, :, partition], kspace_encode_step_2=partition)
    xml = cartesian.header((16, 16, 16), (16, 16, 16))
    scans.save(tmp_path / "volume.h5", xml, readouts)
    assert "on the cluster" in kostal("volume.h5", "-c", "pgds_t2", "--set", "Pgds.steps=2", "-o", "maps.h5").stdout
    here = cartesian.of_role(peers.images(readouts, "pgds_t2", xml, Pgds__steps=2), "T2")
    np.testing.assert_allclose(cartesian.of_role(scans.load_images(tmp_path / "maps.h5", 13), "T2"), here, 1e-3)
