"""The page's web server, on a thread of its own."""

import asyncio
import contextlib
import hashlib
import logging
import secrets
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future

from aiohttp import web
from aiohttp.typedefs import Handler

from ..streams.logs import log
from . import access
from .assets import page_files
from .conversation import Conversation
from .source import Source

MAX_BROWSERS = 8
FULL = 1013  # the WebSocket code for "try again later"
SILENCE_S = 10  # a browser asks four times a second; one that has slept for longer connects anew
MAX_REQUEST_BYTES = 4096
CLOSE_S = 0.5
_UNHEARD = logging.Logger("aiohttp", logging.CRITICAL)  # it would log malformed requests, and any token in them


class _Site:
    def __init__(self, source: Source, token: str | None) -> None:
        self._source, self._token, self._files = source, token, page_files()
        self._browsers: set[asyncio.Transport] = set()
        edition = hashlib.sha256(b"".join(content for content, _ in self._files.values())).hexdigest()[:16]
        self._greeting = {"edition": edition, "run": secrets.token_hex(8)}

    async def serve(self, listener: socket.socket, stop: Future[None]) -> None:
        application = web.Application(middlewares=[self._guard])
        application.add_routes([web.get("/socket", self._socket), *(web.get(name, self._file) for name in self._files)])
        application.on_response_prepare.append(self._add_headers)
        runner = web.AppRunner(
            application, access_log=None, logger=_UNHEARD, keepalive_timeout=SILENCE_S, shutdown_timeout=CLOSE_S
        )
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await asyncio.wrap_future(stop)
        for transport in self._browsers:
            transport.abort()
        await runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        access.check_origin(request, self._token)
        if request.path == "/" or request.path not in self._files:  # scripts and styles hold no secret
            access.check_token(request, self._token)
        return await handler(request)

    async def _add_headers(self, _request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(access.HEADERS)

    async def _file(self, request: web.Request) -> web.Response:
        content, kind = self._files[request.path]
        return web.Response(body=content, content_type=kind, charset="utf-8")

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        # Deflating noisy pixels would gain little, at the scan's cost.
        link = web.WebSocketResponse(
            timeout=CLOSE_S, receive_timeout=SILENCE_S, compress=False, max_msg_size=MAX_REQUEST_BYTES
        )
        await link.prepare(request)
        if len(self._browsers) >= MAX_BROWSERS or not (transport := request.transport):
            await link.close(code=FULL, message=f"{MAX_BROWSERS} browsers are watching already".encode())
            return link
        self._browsers.add(transport)
        try:
            await Conversation(link, self._source, self._greeting).run()
        except Exception as error:
            log.error("the page failed: %r", error, exc_info=True)
        finally:
            self._browsers.remove(transport)
            transport.abort()  # a close would wait for a browser that may never read again
        return link


def _listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise OSError(f"the page cannot listen on {host} port {port} ({error.strerror}); choose another") from None


def _address(listener: socket.socket, token: str | None) -> str:
    host, port = listener.getsockname()[:2]
    name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{name}:{port}/" + (f"?token={token}" if token else "")


@contextlib.contextmanager
def serving_page(source: Source, host: str, port: int) -> Iterator[str]:
    """Serve while the block runs. It is given the page's address, with any token."""
    token = access.token_for(host)
    with _listening(host, port) as listener:
        address, site, stop = _address(listener, token), _Site(source, token), Future[None]()
        thread = threading.Thread(
            target=asyncio.run, args=[site.serve(listener, stop)], daemon=True, name="kostal-page"
        )
        thread.start()
        try:
            yield address
        finally:
            stop.set_result(None)
            thread.join()
