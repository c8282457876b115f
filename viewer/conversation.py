"""One browser's WebSocket. Nothing is sent unasked, so nothing can queue up for a slow browser.

The browser sends JSON: `scan` and `sheet` say what it looks at, and `frames` which saved ones it lacks. With `time`,
from its own clock, the message also asks for one reply. That comes as soon as there is news, or else as a heartbeat.
It has the source's `status` whenever that has changed.

A reply is the length of a JSON text (32 bits, little-endian), that text, and the 16-bit codes of its `frames`. It
echoes `time` beside `asked`, our clock's time of that request, from which the browser bounds each image's age.
"""

import asyncio
import contextlib
import json
import struct
import time
from functools import partial
from typing import Any

from aiohttp import WSMsgType, web

from .pictures import Encoded
from .source import Source, Wish

HEARTBEAT_S = 0.25
MIN_GAP_S = 0.008  # between replies: no screen is faster, and a file sent at full speed would only cost time
MAX_REPLY_BYTES = 2 << 20
MAX_ASKED_FRAMES = 64


def _packed(head: dict[str, Any], frames: list[Encoded]) -> bytes:
    text = json.dumps(head | {"frames": [frame.description for frame in frames]}, allow_nan=False).encode()
    text += b" " * (len(text) % 2)  # so that the codes are aligned
    return b"".join([struct.pack("<I", len(text)), text, *(frame.codes for frame in frames)])


class Conversation:
    def __init__(self, socket: web.WebSocketResponse, source: Source, greeting: dict[str, str]) -> None:
        self._socket, self._source, self._greeting = socket, source, greeting
        self._wish, self._answered = Wish(), Wish()
        self._request: dict[str, float] = {}  # the one that awaits its reply
        self._revision = -1
        self._stirred = asyncio.Event()
        self._listener = partial(asyncio.get_running_loop().call_soon_threadsafe, self._stirred.set)

    async def run(self) -> None:
        """Until the browser leaves, falls silent or talks nonsense."""
        tasks = [asyncio.create_task(self._listen()), asyncio.create_task(self._answer())]
        try:
            for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                with contextlib.suppress(ConnectionError, asyncio.TimeoutError):
                    task.result()
        finally:
            self._source.forget(self._listener)
            for task in tasks:
                task.cancel()

    async def _listen(self) -> None:
        while (message := await self._socket.receive()).type == WSMsgType.TEXT:
            try:
                self._take(json.loads(message.data))
            except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
                return
            self._stirred.set()

    def _take(self, message: dict[str, Any]) -> None:
        scan, sheet = int(message["scan"]), None if message["sheet"] is None else tuple(map(int, message["sheet"]))
        if (scan, sheet) != (self._wish.scan, self._wish.sheet):
            self._wish = Wish(scan, sheet)
        self._wish.frames = [(int(movie), int(index)) for movie, index in message.get("frames", [])[:MAX_ASKED_FRAMES]]
        if "time" in message:
            self._request = {"time": int(message["time"]), "asked": self._source.clock()}

    async def _answer(self) -> None:
        while True:
            while not self._request:
                await self._stirred.wait()
                self._stirred.clear()
            reply = await self._next_reply()
            self._request = {}
            await self._socket.send_bytes(reply)
            await asyncio.sleep(MIN_GAP_S)

    async def _next_reply(self) -> bytes:
        source, due = self._source, time.monotonic() + HEARTBEAT_S
        while True:
            self._stirred.clear()
            wish, head = self._wish, dict[str, Any]()
            source.listen(self._listener)  # before looking, or news could slip through
            favourite = source.favourite(wish.scan)  # before the status, which must know that scan
            if self._revision != source.revision:
                self._revision = source.revision
                head["status"] = source.status() | self._greeting
            frames = source.frames(wish, MAX_REPLY_BYTES)
            if head or frames or wish is not self._answered or time.monotonic() >= due:
                self._answered = wish
                source.forget(self._listener)
                head |= {"scan": wish.scan, "sheet": wish.sheet, "favourite": favourite}
                return _packed(head | self._request, frames)
            heartbeat = asyncio.get_running_loop().call_later(due - time.monotonic(), self._stirred.set)
            await self._stirred.wait()
            heartbeat.cancel()
