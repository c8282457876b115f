"""The page's files, and the player as text for pages that are one file. static/player.js gives its interface."""

from pathlib import Path

STATIC = Path(__file__).with_name("static")
# Each may use those before it.
_PLAYER_FILES = "player/frames.js", "player/view.js", "player/marks.js", "player/pane.js", "player/gestures.js"
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def player_script() -> str:
    """A classic script that defines the global `Kostal`."""
    return "\n".join((STATIC / name).read_text("utf-8") for name in (*_PLAYER_FILES, "player.js"))


def player_style() -> str:
    return (STATIC / "player.css").read_text("utf-8")


def page_files() -> dict[str, tuple[bytes, str]]:
    """All that the server hands out: the content and its type, by path."""
    paths = sorted(path for path in (STATIC / "page").iterdir() if path.suffix in _TYPES)
    return {
        "/": ((STATIC / "page/index.html").read_bytes(), "text/html"),
        "/player.js": (player_script().encode(), _TYPES[".js"]),
        "/player.css": (player_style().encode(), _TYPES[".css"]),
    } | {f"/{path.name}": (path.read_bytes(), _TYPES[path.suffix]) for path in paths}
