"""The player, inlined in a page as a report has it."""

import numpy as np
import pytest
from browsers import seen
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib import colormaps
from playwright.sync_api import expect

from kostal.formats.player import appearance, pack_movie, quantised, script_json
from kostal.viewer.assets import player_script, player_style

RAMP = np.arange(40.0) + 100 * np.arange(20.0)[:, None]  # 100 y + x


def open_player(page, movies, **options):
    policy = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
    page.set_content(
        f'<!DOCTYPE html><meta http-equiv="Content-Security-Policy" content="{policy}"><style>{player_style()}</style>'
        f"<body><script>{player_script()}</script><script>var ready = Kostal.Player.create(document.body, "
        f"{script_json(movies)}, {script_json({'autoplay': False} | options)}).then(made => window.player = made)"
        "</script>"
    )
    page.evaluate("ready.then(() => new Promise(requestAnimationFrame))")
    return page.locator("canvas")


def place(canvas, x, y):
    """Of a pixel of RAMP on the page, while the picture fills its canvas."""
    box = canvas.bounding_box()
    return box["x"] + box["width"] * (x + 0.5) / 40, box["y"] + box["height"] * (y + 0.5) / 20


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end)
    page.mouse.up()


@given(arrays(np.float32, (3, 5), elements=st.floats(width=32)), st.integers(2, 16))
def test_codes_hold_values_to_half_a_step(values, bits):
    codes, offset, slope = quantised(values, bits)
    known = np.isfinite(values)
    assert np.array_equal(codes > 0, known) and codes.max() < 2**bits
    assert (abs(offset + slope * (codes[known] - 1.0) - values[known]) <= 0.5001 * slope).all()


def test_directions_are_named_as_in_dicom_and_never_guessed():
    oblique = appearance((0, 1), (1, 1), [(0.6, 0.8, 0), (0, 0, -1)])
    assert oblique["directions"] == {"left": "AR", "right": "PL", "top": "H", "bottom": "F"}
    unknown = appearance((0, 1), (0, np.nan), np.zeros((2, 3)))
    assert unknown["directions"] is None and unknown["pixelMm"] is None


def test_movies_stay_in_step_and_show_no_frame_early(page):
    def steps(levels, times, title):
        return pack_movie(np.multiply.outer(levels, np.ones((4, 4))), times, window=(127.5, 255), title=title)

    title = "</script><b>slow"
    panes = open_player(page, [steps([10, 20, 30, 40], [0, 1, 2, 3], "fast"), steps([100, 200], [0, 2.5], title)])
    expect(page.locator("figcaption")).to_have_text(["fast", title])
    page.evaluate("window.told = []; player.addEventListener('frame', event => told.push(event.detail.index))")
    for levels in [20, 100], [30, 100], [40, 200]:
        page.get_by_label("Next frame").click()
        assert [seen(pane)[99, 99, 0] for pane in panes.all()] == levels
    assert page.evaluate("told") == [1, 2, 3]


def test_movies_play_at_their_own_pace(page):
    page.clock.install(time=0)
    open_player(page, [pack_movie(np.zeros((100, 2, 2)), np.arange(100) / 20)])
    page.clock.pause_at(3600)
    page.get_by_role("button", name="Play").dispatch_event("click")
    page.clock.run_for(2040)
    expect(page.locator("output")).to_contain_text("41 of 100")


def test_linked_panes_are_probed_measured_and_zoomed_together(page):
    first, second = open_player(
        page, [pack_movie(gain * RAMP[None], pixel_mm=(1.5, 2), unit="ms", bits=16) for gain in (1, 2)]
    ).all()
    assert first.bounding_box()["height"] / first.bounding_box()["width"] == pytest.approx(40 / 60, abs=0.01)
    page.mouse.move(*place(first, 7, 3))
    expect(page.locator(".kp-readout")).to_have_text(["(7, 3)  307 ms", "(7, 3)  614 ms"])

    page.get_by_role("button", name="Ruler").click()
    drag(page, place(first, 5, 2), place(first, 13, 10))
    expect(page.locator(".kp-measure")).to_have_text(["20.0 mm"] * 2)
    page.get_by_role("button", name="Clear").click()
    page.keyboard.press("o")
    drag(page, place(second, 10, 5), place(second, 12.5, 5))
    disc = RAMP[np.hypot(*(np.indices(RAMP.shape) - np.array([5, 10])[:, None, None])) <= 2.5]
    expect(page.locator(".kp-measure")).to_have_text([f"{k * 510} ± {k * disc.std():.0f} ms" for k in (1, 2)])

    page.mouse.move(*place(first, 7, 3))
    page.mouse.wheel(0, -300)
    page.mouse.move(*np.add(place(first, 7, 3), 1))
    expect(page.locator(".kp-readout")).to_have_text(["(7, 3)  307 ms", "1.6 ×", "(7, 3)  614 ms", "1.6 ×"])  # noqa: RUF001


def test_a_map_has_its_colours_and_an_overlay_lies_on_its_pixels(page):
    values = np.where(RAMP < 1000, 75.0, np.nan)[None]
    canvas = open_player(page, [pack_movie(values, window=(50, 100), unit="ms", colours=colormaps["viridis"])])
    page.evaluate("""() => {
        player.overlay = (context, pane) => {
            context.fillStyle = "red";
            context.fillRect(...pane.toScreen([9.5, 14.5]), ...pane.scale);
        };
        player.redraw();
    }""")
    expect(page.locator(".kp-tick")).to_have_text(["0", "20", "40", "60", "80", "100"])
    picture = seen(canvas)
    side = len(picture) / 20
    assert abs(picture[round(5 * side), round(5 * side)] - colormaps["viridis"](0.75, bytes=True)[:3]).max() <= 3
    assert not picture[round(12 * side), round(5 * side)].any()
    red = np.argwhere((picture == (255, 0, 0)).all(-1))
    assert (red.mean(0) + 0.5) / side - 0.5 == pytest.approx([15, 10], abs=0.15)
