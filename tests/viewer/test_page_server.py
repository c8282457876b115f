"""Who may read the page, and what its browsers cost."""

import asyncio
import contextlib
import json
import struct
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import numpy as np
import pytest
from pages import image, t2_images

from kostal.viewer import access, board, server
from kostal.viewer.board import Board
from kostal.viewer.pictures import Picture
from kostal.viewer.server import serving_page
from kostal.viewer.source import Wish

TOKEN = "a-token-of-20-digits"


@pytest.fixture
def live():
    shown = Board()
    shown.began(1, "kostal_live")
    with serving_page(shown, "127.0.0.1", 0) as address:
        yield shown, address


def get(address, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(address, headers=headers)) as reply:
            return reply.status, reply.headers
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.headers


def talk(conversation):
    """Runs `conversation(session)`, on a thread of its own in case Playwright has this one's event loop."""

    async def run():
        async with aiohttp.ClientSession() as session:
            return await asyncio.wait_for(conversation(session), 60)

    with ThreadPoolExecutor() as pool:
        return pool.submit(asyncio.run, run()).result()


def socket_status(address, **headers):
    async def knock(session):
        try:
            async with session.ws_connect(address, headers=headers):
                return 101
        except aiohttp.WSServerHandshakeError as error:
            return error.status

    return talk(knock)


async def ask(link, sheet=()):
    await link.send_json({"scan": 1, "sheet": sheet, "time": 0})
    content = await link.receive_bytes()
    return json.loads(content[4 : 4 + struct.unpack_from("<I", content)[0]])


def test_other_origins_and_other_names_are_refused(live):
    _, address = live
    status, headers = get(address)
    assert status == 200 and "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert "Access-Control-Allow-Origin" not in headers and headers["Cache-Control"] == "no-store"
    assert get(address, Host="localhost:1")[0] == get(address, Host="[::1]:1")[0] == 200
    assert socket_status(address + "socket", Origin=address[:-1]) == 101
    for origin in "http://other.example", "http://127.0.0.1:1", "null":
        assert socket_status(address + "socket", Origin=origin) == get(address, Origin=origin)[0] == 403
    for name in "other.example", "localhost.example:80", "127.0.0.1.example":
        assert socket_status(address + "socket", Host=name, Origin=f"http://{name}") == 403
    assert get(address + "assets.py")[0] == 404


def test_a_token_guards_the_page_and_its_socket(monkeypatch):
    monkeypatch.setenv("KOSTAL_VIEW_TOKEN", TOKEN)
    with serving_page(Board(), "127.0.0.1", 0) as address:
        assert TOKEN not in access.for_log(address)
        root, _, query = address.partition("?")
        assert get(address, Host="scanner.example")[0] == 200 and socket_status(f"{root}socket?{query}") == 101
        for wrong in "", "?token=", f"?token={TOKEN[:-1]}", "?token=%C3%A9":
            assert get(root + wrong)[0] == socket_status(f"{root}socket{wrong}") == 403
        assert socket_status(f"{root}socket?{query}", Origin="http://other.example") == 403
    monkeypatch.setenv("KOSTAL_VIEW_TOKEN", "1234")
    with pytest.raises(ValueError, match="16 to 200"):
        access.token_for("127.0.0.1")


def test_beyond_loopback_there_is_always_a_token_and_it_lasts(library):
    assert access.token_for("127.0.0.1") is access.token_for("::1") is access.token_for("localhost") is None
    (token,) = {access.token_for(host) for host in ("0.0.0.0", "::", "", "192.0.2.1", "scanner.example")}
    assert len(token) >= 32 and (library / "view_token").stat().st_mode & 0o077 == 0


def test_a_browser_gets_only_the_newest_image_and_nothing_else_is_encoded(live, monkeypatch):
    (shown, address), encoded, encode = live, [], Picture.encoded
    monkeypatch.setattr(Picture, "encoded", lambda self: encoded.append(self.values.max()) or encode(self))

    async def watch(session):
        async with session.ws_connect(address + "socket") as slow, session.ws_connect(address + "socket") as other:
            for level in range(1, 200):
                shown.image(1, image(level, level % 2))
            assert not (await ask(slow, sheet=None))["frames"] and not encoded  # a hidden tab
            for link in slow, other:
                assert [frame["offset"] for frame in (await ask(link))["frames"]] == [198, 199]
            assert not (await ask(slow))["frames"]  # a heartbeat
            waiting = asyncio.create_task(ask(slow))
            shown.image(1, image(200))
            assert [frame["offset"] for frame in (await waiting)["frames"]] == [200]

    talk(watch)
    assert encoded == [198, 199, 200]


def test_browsers_are_limited_and_silent_or_garbled_ones_give_up_their_places(live, monkeypatch, caplog):
    _, address = live

    async def crowd(session):
        async with contextlib.AsyncExitStack() as stack:

            def connect():
                return stack.enter_async_context(session.ws_connect(address + "socket"))

            links = [await connect() for _ in range(server.MAX_BROWSERS)]
            assert "watching already" in (await (await connect()).receive()).extra
            for link, text in zip(links, ["", "[]", '{"scan": NaN}', "[" * 4000, "x" * 5000], strict=False):
                await link.send_str(text)
                assert (await link.receive()).type != aiohttp.WSMsgType.BINARY
            assert "status" in await ask(await connect())
            monkeypatch.setattr(server, "SILENCE_S", 0.05)
            assert (await (await connect()).receive()).type != aiohttp.WSMsgType.BINARY

    talk(crowd)
    assert not caplog.text


def test_the_page_is_told_no_text_of_an_image_and_no_path():
    shown = Board(private=["scans/Doe Jane.h5"])
    shown.began(1, "")
    texts = {"GADGETRON_DataRole": "Doe", "GADGETRON_ImageComment": "Doe", "PatientName": "Doe", "GADGETRON_TE": "Doe"}
    shown.image(1, image(KOSTAL_DevicePixels=["Doe", "1"], KOSTAL_PredictionError="nan", **texts))
    shown.image(1, image(plane=1, WindowCenter="Doe", **texts))
    kept = "the header's sequenceParameters/TR isn't in 1/m; Trajectory's 'auto' is"
    for text in "scans/Doe Jane.h5 is damaged", "name = 'Doe Jane/1.h5', errno = 28", "no /home/Doe/1.h5", kept:
        shown.notice(1, text)
    frames = [frame.description for sheet in (0, 1) for frame in shown.frames(Wish(1, (0, 0, sheet)), 1 << 20)]
    told = json.dumps([frames, shown.status()], allow_nan=False)
    assert len(frames) == 2 and "Doe" not in told and kept in told and "shown black" in told


def test_the_board_keeps_within_its_limits(monkeypatch):
    shown = Board()
    for scan in range(1, 9):
        shown.began(scan, "")
        for plane in range(20):
            shown.image(scan, image(plane, plane))
        for number in range(20):
            shown.notice(scan, f"{scan} {number}")
        shown.ended(scan)
    assert [scan["id"] for scan in shown.status()["scans"]] == [5, 6, 7, 8] and len(shown.status()["notices"]) == 50
    assert [frame.description["offset"] for frame in shown.frames(Wish(8, ()), 1 << 20)] == list(range(4, 20))

    monkeypatch.setattr(board, "MAX_BYTES", 10 * np.zeros((32, 32), np.float32).nbytes)
    shown.began(9, "")
    for each in (each for plane in range(5) for each in t2_images(plane, 50)):
        shown.image(9, each)
    (scan,) = shown.status()["scans"]
    assert [sheet["title"] for sheet in scan["sheets"]] == ["Slice 3", "Slice 4"]
    assert "no room" in shown.status()["notices"][-1]["text"]


def test_a_moving_scan_keeps_the_screen_and_a_silent_one_does_not():
    shown, time_s = Board(), 0
    shown.clock = lambda: time_s
    for scan in 1, 2:
        shown.began(scan, "")
        shown.image(scan, image())
    assert (shown.favourite(0), shown.favourite(1)) == (2, 1)
    time_s = 2
    shown.began(3, "")
    shown.image(3, t2_images(0, 50)[-1])
    assert shown.favourite(1) == 3
    shown.image(1, image())
    shown.image(3, t2_images(1, 50)[-1])
    assert shown.favourite(3) == 1
