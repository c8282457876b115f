"""The live page, by what a user does and sees."""

import re

import browsers
import numpy as np
import pytest
from cmcrameri import cm
from pages import Room, colour, drawn, expect_grey, image, t2_images
from PIL import Image
from playwright.sync_api import expect


@pytest.fixture
def room(page):
    with Room(page).serving() as room:
        room.open()
        room.board.began(1, "kostal_live")
        yield room


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def middle(locator):
    box = locator.bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def test_planes_lie_side_by_side_in_proportion_with_their_findings(room, page):
    devices = {"KOSTAL_DevicePixels": [24, 8], "KOSTAL_DevicePositions": [80, -3, 60], "KOSTAL_PredictionError": 0.31}
    room.show(250, **devices)
    room.show(200, 1, KOSTAL_Misfit=1, KOSTAL_PredictionError=2.4)
    first, second = page.locator("figure").all()
    expect(first.locator("figcaption")).to_have_text(re.compile(r"Plane 0.*age 1[23] ms +fit error 0.31"))
    expect(first.locator(".kp-direction")).to_have_text(["R", "L", "H", "F"])
    expect(first).to_contain_text("L 80 A 3 H 60 mm")
    expect(second).to_contain_text("Does not fit the data")
    expect(first).not_to_contain_text("Does not fit")
    room.expect("Live")
    assert first.bounding_box()["y"] == second.bounding_box()["y"]

    picture = drawn(first.locator("canvas"))
    bright = abs(picture - 250).max(-1) <= 1
    rows, columns = (np.flatnonzero(bright.mean(axis) > 0.5) for axis in (1, 0))
    px_a_mm = len(columns) / 320
    assert len(rows) / px_a_mm == pytest.approx(240, abs=2)
    ring = np.argwhere(abs(picture - (0x4F, 0xE3, 0xFF)).max(-1) < 20).mean(0)
    assert (ring - (rows[0], columns[0])) / px_a_mm == pytest.approx([8.5 * 7.5, 24.5 * 10], abs=2)
    expect(first.locator(".kp-scale")).to_have_text("50 mm")
    bar = (abs(picture[rows[-1] + 2 :] - (0xD7, 0xDE, 0xE6)).max(-1) < 20).sum(1).max()
    assert bar / px_a_mm == pytest.approx(50, abs=2)


def test_an_image_that_is_not_current_never_passes_for_live(room, page):
    banners = page.locator(".banner")
    room.show(200)
    room.show(200, 1)
    room.expect("Live")
    room.wait(0.6)
    room.expect("Not live")
    room.show(210)
    expect(banners).to_have_text(["", "Old · 0.6 s"])
    expect(page.locator("canvas").last).to_have_css("opacity", "0.45")

    room.show(220, KOSTAL_AgeMs=300)
    room.expect("Late")
    room.show(230, KOSTAL_AgeMs=2000)
    room.expect("Not live")
    room.show(240, KOSTAL_AgeMs=None)
    room.expect("Replay")
    room.board.ended(1)
    room.expect("Ended")
    expect(banners).to_have_text([re.compile("Ended")] * 2)


def test_a_sleep_or_a_hang_of_the_browser_marks_the_pictures(room, page):
    room.show(200)
    room.expect("Live")
    room.wait(1, "asleep")
    room.expect("Not live")
    room.show(210)
    room.expect("Live")
    page.evaluate("window.requestAnimationFrame = () => 1")
    expect(page.locator("#veil")).to_have_css("opacity", "1")


def test_the_history_can_be_frozen_stepped_through_and_saved(room, page, tmp_path):
    for level in 40, 80, 120, 160:
        room.wait(0.1)
        room.show(level)
    expect(page.locator("figcaption")).to_contain_text("10 fps")
    press(page, "Space")
    room.expect("Frozen")
    room.board.image(1, image(250))
    press(page, "ArrowLeft", "ArrowLeft")
    expect_grey(page, 80)
    expect(page.locator(".banner")).to_contain_text("Frozen")
    page.get_by_label("Next frame").click()
    expect_grey(page, 120)
    page.get_by_role("button", name="Unfreeze").click()
    expect_grey(page, 250)

    with page.expect_download() as download:
        press(page, "s")
    assert re.fullmatch(r"kostal-\d{8}-\d{6}\.(mp4|webm)", download.value.suggested_filename)
    download.value.save_as(clip := tmp_path / download.value.suggested_filename)
    cinema = page.context.new_page()
    cinema.goto(clip.as_uri())
    cinema.wait_for_function("document.querySelector('video')?.ended")
    last = browsers.seen(cinema.locator("video"))
    assert last[len(last) // 3, 256] == pytest.approx([250] * 3, abs=12)
    cinema.close()

    room.wait(11)
    room.show(30)
    press(page, "ArrowLeft")
    expect(page.locator("output")).to_contain_text("1 of 1")
    press(page, "Space")
    for level, plane in (60, 1), (90, 0):  # planes that take turns are stepped in turn
        room.wait(0.1)
        room.show(level, plane)
    press(page, "ArrowLeft")
    expect(page.locator("output")).to_contain_text("2 of 3")
    expect_grey(page, 30)
    expect_grey(page, 60, 1)


def test_window_zoom_pan_and_ruler_by_mouse_and_by_keys(room, page):
    room.board.image(1, image(np.tile(4.0 * np.arange(32), (32, 1))))
    canvas, readout = page.locator("canvas"), page.locator(".kp-readout")
    expect(page.locator(".kp-scale")).to_be_visible()
    centre, plain = middle(canvas), colour(page)

    def drag(by, button="left"):
        page.mouse.move(*centre)
        page.mouse.down(button=button)
        page.mouse.move(*centre + by)
        page.mouse.up(button=button)

    drag((0, -150))
    expect(readout).to_have_text("W 255 L 0")
    expect_grey(page, plain[0] + 127.5)
    press(page, "0", "]", ",")
    expect(readout).to_have_text("W 282 L 156")
    page.get_by_role("button", name="Reset").click()

    px_a_pixel = min(canvas.bounding_box()["width"] / 320, canvas.bounding_box()["height"] / 240) * 10
    drag((-5.5 * px_a_pixel, 0), "right")
    page.mouse.move(*centre + np.array([0, 3]))
    expect(readout).to_have_text("(21, 16) 84")
    press(page, "0", "+", "r")
    drag((1.25 * 6 * px_a_pixel, 0))
    expect(page.locator(".kp-measure")).to_have_text("60.0 mm")
    page.mouse.move(0, 0)
    press(page, "Delete", "Enter", *["Shift+ArrowDown"] * 4, "Enter")
    expect(page.locator(".kp-measure")).to_have_text("30.0 mm")
    room.board.ended(1)
    room.board.began(2, "kostal_live")
    room.show(200, scan=2)
    expect(page.locator(".kp-measure")).to_have_count(0)  # this may be another patient


def test_a_tablet_stacks_planes_and_takes_fingers(browser):
    tablet = {"viewport": {"width": 768, "height": 1024}, "has_touch": True, "is_mobile": True}
    with browsers.checked_page(browser, **tablet) as page, Room(page).serving() as room:
        room.open()
        room.board.began(1, "kostal_live")
        room.show(100)
        room.show(100, 1)
        first, second = page.locator("figure").all()
        assert first.bounding_box()["x"] == second.bounding_box()["x"]
        boxes = page.locator("main button").evaluate_all("all => all.map(each => each.getBoundingClientRect())")
        assert all(box["height"] >= 44 and box["right"] <= 768 and box["bottom"] <= 1024 for box in boxes)

        page.get_by_role("button", name="Freeze").tap()
        room.expect("Frozen")
        first.get_by_text("Plane 0").tap()
        expect(second).to_be_hidden()
        fingers, (x, y) = page.context.new_cdp_session(page), middle(first)

        def touch(*steps):
            for kind, step in zip(["touchStart", "touchMove", "touchEnd"], [*steps, []], strict=True):
                points = [{"x": x + dx, "y": y, "id": n} for n, dx in enumerate(step)]
                fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

        touch([-40, 40], [-120, 120])
        expect(first.locator(".kp-readout")).to_have_text(re.compile(r"^3.0"))
        touch([0], [208])
        expect(first).to_contain_text("W 510")
        expect(second.locator(".kp-readout")).to_have_count(0)


def test_maps_wait_behind_a_live_scan_and_give_milliseconds(room, page):
    room.show(100)
    room.board.began(2, "pgds_t2")
    for each in *t2_images(0, 45.5), *t2_images(1, 90):
        room.board.image(2, each)
    room.board.ended(2)
    tab = page.get_by_role("button", name="pgds_t2")
    expect(tab).to_have_attribute("aria-pressed", "false")
    room.show(110)
    room.expect("Live")

    tab.click()
    room.expect("Maps")
    expect(page.locator(".kp-title")).to_have_text(["T2", "Images"])
    expect(page.locator(".kp-unit")).to_have_text("ms")
    expect(page.locator(".kp-tick").last).to_have_text("120")
    assert colour(page) == pytest.approx(cm.navia(0.75, bytes=True)[:3], abs=3)
    assert colour(page, at=(0.1, 0.4)) == [0, 0, 0]
    page.mouse.move(*middle(page.locator("canvas").first))
    expect(page.locator(".kp-readout")).to_contain_text("90 ms")
    press(page, "ArrowUp", "ArrowRight")
    expect(page.locator(".kp-readout")).to_contain_text("45.5 ms")
    expect(page.locator(".kp-time")).to_have_text("TE 20 ms")
    expect_grey(page, 150, 1)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    with Image.open(download.value.path(), formats=["PNG"]) as saved:
        assert saved.convert("RGB").getpixel((768, 300)) == (150, 150, 150)

    room.board.began(3, "kostal_live")
    room.board.ended(1)
    room.show(70, scan=3)
    room.expect("Live")


def test_messages_stay_text_and_the_page_outlives_its_server(page):
    with Room(page).serving() as room:
        room.open()
        room.board.began(1, "<i>mine</i>")
        room.show(100)
        for count in 3, 4:
            room.board.notice(1, f"<img src=x> fell {count} behind")
        room.board.failed(1, "No space left on device: '/data/Doe Jane/1.h5'")
        room.board.ended(1)
        room.expect("Failed")
        texts = ["No space left on device: …", "<img src=x> fell 4 behind"]
        expect(page.locator("#notices span")).to_have_text(texts)
        expect(page.locator("nav")).to_contain_text("<i>mine</i>")
        page.get_by_label("Dismiss").first.click()
        expect(page.locator("#notices span")).to_have_text(texts[1:])
        page.get_by_role("button", name="Messages (3)").click()
        expect(page.get_by_role("listitem")).to_contain_text(texts)
        press(page, "Escape")
    room.expect("No connection")
    expect(page.locator(".banner")).to_contain_text("Old")

    with room.serving(int(re.search(r":(\d+)/", room.address)[1])):
        room.expect("Starting")
        expect(page.locator("figure, #notices span")).to_have_count(0)
        room.board.ready()
        room.board.began(1, "kostal_live")
        room.show(180)
        room.expect("Live")
