"""Who may see the page."""

import ipaddress
import os
import re
import secrets
from pathlib import Path

from aiohttp import web

from ..gadgets.chain.pipeline import PIPELINES

TOKEN_VARIABLE = "KOSTAL_VIEW_TOKEN"
_TOKEN = re.compile(r"[A-Za-z0-9_-]{16,200}")  # too many to guess, and safe in an address
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def token_for(host: str) -> str | None:
    """The environment's. Failing that, beyond loopback, the one on disk, so that open pages outlive a restart."""
    token, origin = os.environ.get(TOKEN_VARIABLE), TOKEN_VARIABLE
    if not token:
        if is_loopback(host):
            return None
        path = PIPELINES.installed.with_name("view_token")
        token, origin = _kept_token(path), str(path)
    if not _TOKEN.fullmatch(token):
        raise ValueError(f"the token in {origin} must be 16 to 200 letters, digits, _ and -")
    return token


def for_log(address: str) -> str:
    """Whoever gave a token knows it, and meant to keep it out of logs."""
    return address.partition("=")[0] + f"=${TOKEN_VARIABLE}" if os.environ.get(TOKEN_VARIABLE) else address


def _kept_token(path: Path) -> str:
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)
            path.write_text(secrets.token_urlsafe(24))
        return path.read_text().strip()
    except OSError as error:
        raise OSError(f"the page's token cannot be kept ({error}); give one in {TOKEN_VARIABLE}") from None


def check_origin(request: web.Request, token: str | None) -> None:
    """Another site's script may not ask, nor pass for us by pointing its own name at this computer."""
    if (origin := request.headers.get("Origin")) is not None and origin.partition("://")[2] != request.host:
        raise web.HTTPForbidden(text="Pages from other origins cannot read this one.")
    name = re.sub(r":\d+$", "", request.host).strip("[]")  # any port, for a tunnel's sake
    if token is None and not is_loopback(name):
        raise web.HTTPForbidden(text=f"Open this page as localhost or 127.0.0.1, or set {TOKEN_VARIABLE}.")


def check_token(request: web.Request, token: str | None) -> None:
    given = request.query.get("token", "")
    if token and not (given.isascii() and secrets.compare_digest(given, token)):
        raise web.HTTPForbidden(text="This page needs its token. Open the whole address that the server printed.")
