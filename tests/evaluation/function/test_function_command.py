"""`kostal function`: its files in and out, and its page in a browser."""

import csv
import functools

import browsers
import numpy as np
import pytest
import ventricles
from playwright.sync_api import expect

from kostal.cli.main import main
from kostal.evaluation.function import movies, report
from kostal.evaluation.function.movies import Selection, read_movies

usual = functools.cache(ventricles.movie)


def run(folder, images, *options):
    source = ventricles.save(folder / "images.h5", images)
    return main(["function", str(source), "--point", ventricles.POINT, "-o", str(folder / "lv.html"), *options])


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def column(path, name):
    return [float(row[name]) for row in rows(path)]


def test_the_clients_integers_with_oblong_pixels_past_midnight(tmp_path, capsys):
    frames = (1000 * ventricles.movie(pixel_mm=(2, 1.5))).astype(np.uint16)
    stamps = {"acquisition_time_stamp": lambda n: (34_559_500 + 20 * n) % 34_560_000}
    phase = ventricles.images(frames[:9], image_series_index=2, image_type=2)
    assert run(tmp_path, ventricles.images(frames, field_of_view=(144, 144, 6), **stamps) + phase) == 0
    for name, expected in {"format": 1, "edv_ml": 15, "esv_ml": 6, "sv_ml": 9, "ef_percent": 60}.items():
        assert column(tmp_path / "lv.csv", name) == pytest.approx([expected] * 3, rel=0.025)
    first, *intervals = [row["rr_ms"] for row in rows(tmp_path / "lv.csv")]
    assert (first, list(map(float, intervals))) == ("", pytest.approx([800] * 2, abs=5))
    curve = [row["volume_ml"] for row in rows(tmp_path / "lv_frames.csv")]
    assert (len(curve), curve[0], float(curve[20])) == (58, "", pytest.approx(6, abs=0.2))
    assert "One slice, 6 mm thick" in capsys.readouterr().out
    assert run(tmp_path, phase) == 1
    assert "lv.html exists" in capsys.readouterr().err


def test_gated_cines_in_several_files_are_one_stack(tmp_path):
    gated = {"phase": lambda n: n, "physiology_time_stamp": lambda n: (20 * n, 0, 0), "acquisition_time_stamp": 7}
    paths = [
        str(
            ventricles.save(
                tmp_path / f"{n}.h5",
                ventricles.images(ventricles.movie(edv_ml, 0.5, 0.8, [0]), depth_mm=10 * n, **gated),
            )
        )
        for n, edv_ml in enumerate([20, 16, 12])
    ]
    again = [word for path in paths for word in ("--images", f"again={path}")]
    assert main(["function", *paths, "--point", ventricles.POINT, "-o", str(tmp_path / "lv.html"), *again]) == 0
    assert column(tmp_path / "lv.csv", "edv_ml") == pytest.approx([60], rel=0.02)
    assert column(tmp_path / "lv_slices.csv", "edv_ml") == pytest.approx([20, 16, 12] * 2, rel=0.02)
    assert "0 minus again, over 3 slices" in (tmp_path / "lv.html").read_text()


def test_images_without_times_have_volumes_and_no_rate(tmp_path, capsys):
    assert run(tmp_path, ventricles.images(usual(), acquisition_time_stamp=0)) == 0
    assert {row["rr_ms"] + row["time_s"] for row in rows(tmp_path / "lv.csv")} == {""}
    assert np.median(column(tmp_path / "lv.csv", "ef_percent")) == pytest.approx(60, abs=2)
    assert "--frame-ms" in capsys.readouterr().err


@pytest.mark.parametrize("tick_s", [1e-3, 1e-6])
def test_stamps_too_slow_for_the_usual_tick_are_read_in_another(tmp_path, tick_s):
    images = ventricles.images(usual()[:12], acquisition_time_stamp=lambda n: round(n * 0.05 / tick_s))
    (movie,) = read_movies([ventricles.save(tmp_path / "images.h5", images)], (42, 36), Selection())
    assert (movie.tick_s, movie.frame_s) == (tick_s, pytest.approx(0.05))


@pytest.mark.parametrize("series", [(1, 1, 1), (1, 2, 3)])
def test_planes_that_share_a_slice_counter_are_told_by_their_places(tmp_path, series):
    images = [
        image
        for n, own in enumerate(series)
        for image in ventricles.images(usual()[8 * n : 8 * n + 8], 0, 10 * n, image_series_index=own)
    ]
    found = read_movies([ventricles.save(tmp_path / "images.h5", images)], (42, 36), Selection(slices={0, 2}))
    assert [(movie.number, movie.position_mm[1]) for movie in found] == [(0, 0), (2, 20)]
    np.testing.assert_array_equal(found[1].frames, usual()[16:24])


def test_options_replace_the_headers_and_choose_a_part(tmp_path):
    images = ventricles.images(usual(), 3, field_of_view=(0, 0, 0), acquisition_time_stamp=0)
    path = ventricles.save(tmp_path / "images.h5", images + ventricles.images(usual()[:9], 4))
    (movie,) = read_movies([path], (42, 36), Selection(slices={3}, seconds=(1, 2), frame_ms=40, voxel_mm=(3, 4, 5)))
    assert (movie.number, movie.pixel_mm, movie.thickness_mm, movie.frame_s) == (3, (3, 4), 5, pytest.approx(0.04))
    np.testing.assert_array_equal(movie.frames, usual()[25:51, 6:67, 2:])


def test_no_beat_spans_a_pause(tmp_path):
    assert run(tmp_path, ventricles.images(usual()[:35]) + ventricles.images(usual()[40:], start_s=9)) == 0
    assert column(tmp_path / "lv.csv", "time_s") == pytest.approx([0.7, 9.3], abs=0.06)
    assert rows(tmp_path / "lv.csv")[1]["rr_ms"] == ""


@pytest.mark.parametrize(
    ("fields", "options", "text"),
    [
        ({"field_of_view": (144, 144, 1)}, [], "--voxel-mm"),
        ({"acquisition_time_stamp": 0}, ["--seconds", "0-1"], "--frame-ms"),
        ({"position": lambda n: (0, 9 * (n > 9), 0)}, [], "slice 1 has 6 images"),
        ({"image_series_index": lambda n: n % 2}, [], "--series"),
        ({"slice": lambda n: n // 8}, [], "0.0 mm apart"),
        ({"slice": lambda n: n // 8, "read_dir": lambda n: (1 - n // 8, n // 8, 0)}, [], "differ in orientation"),
        ({"slice": lambda n: n // 4}, [], "has 4 images"),
        ({}, ["--seconds", "5-6"], "lasts 0.8 s"),
        ({}, ["--slices", "1-4"], "none of the slices"),
        ({}, ["--point-slice", "2"], "the slices are 0"),
        ({}, ["--point", "1,1"], "one --point"),
        ({"field_of_view": (144, 144, 8)}, ["--series", "5"], "no magnitude movie in series 5"),
    ],
)
def test_bad_input_is_named_and_leaves_no_file(tmp_path, capsys, fields, options, text):
    assert run(tmp_path, ventricles.images(usual()[:16], **fields), *options) == 1
    assert text in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["images.h5"]


def test_limits_of_reading(tmp_path, monkeypatch):
    path = ventricles.save(tmp_path / "images.h5", ventricles.images(usual()[:16]))
    with pytest.raises(ValueError, match="outside the 72 x 72 image"):
        read_movies([path], (72, 3), Selection())
    monkeypatch.setattr(movies, "MAX_BYTES", usual()[:10].nbytes)
    with pytest.raises(ValueError, match="choose a part with --seconds"):
        read_movies([path], (42, 36), Selection())
    assert len(read_movies([path], (42, 36), Selection(seconds=(0, 0.41)))[0].frames) == 9


def test_the_page_draws_contours_follows_the_curve_and_compares(tmp_path, page, monkeypatch):
    monkeypatch.setattr(report, "MAX_SHOWN_PIXELS", 2 * 80 * 55**2)
    rhythm = {"seconds": 4.7, "starts_s": [-0.1, 0.7, 1.5, 2.05, 3.1, 3.9], "forces": [1, 1, 1, 0.5, 1, 1]}
    other = ventricles.save(tmp_path / "other.h5", ventricles.images(ventricles.movie(18, **rhythm)))
    blank = ventricles.save(tmp_path / "blank.h5", ventricles.images(0 * usual()[:9]))
    label = "</script><b>$x"
    methods = ["--images", f"{label}={other}", "--images", f"blank={blank}"]
    assert run(tmp_path, ventricles.images(ventricles.movie(**rhythm)), *methods) == 0
    assert column(tmp_path / "lv.csv", "ectopic") == [0, 0, 1, 0, 0]

    page.goto((tmp_path / "lv.html").as_uri())
    expect(page.locator(".note").first).to_contain_text("blank: no volumes")
    expect(page.locator(".note").last).to_contain_text("only the start")
    bias = page.get_by_role("table", name=f"images minus {label}, over 5 beats").locator("td").first
    assert float(bias.text_content()) == pytest.approx(2, abs=0.2)
    chart, pane = page.locator(".curves"), page.locator(".player canvas").first
    span_s = float(chart.get_attribute("viewBox").split()[2])

    def contour_at(time_s):
        chart.click(position={"x": chart.bounding_box()["width"] * time_s / span_s, "y": 20})
        red, green, blue = browsers.seen(pane).transpose(2, 0, 1)
        return np.nonzero(green - blue > 60)[1], np.nonzero((red - green > 60) & (red - blue > 60))[1]

    (full, _), (empty, _), (yellow, red) = map(contour_at, (1.52, 1.82, 2.32))
    assert np.ptp(empty) / np.ptp(full) == pytest.approx(0.4**0.5, abs=0.04)
    assert len(red) > 100 > len(yellow)
    expect(page.locator(".player")).to_contain_text("ml, ectopic")
    page.get_by_role("button", name="Contours").click()
    assert not len(contour_at(1.52)[0])
