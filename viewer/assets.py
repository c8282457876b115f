"""The player as text, for pages that are one file. Its interface is at the head of static/player.js."""

from pathlib import Path

STATIC = Path(__file__).with_name("static")
# Each may use those before it.
_PLAYER_FILES = "player/frames.js", "player/view.js", "player/marks.js", "player/pane.js", "player/gestures.js"


def player_script() -> str:
    """A classic script that defines the global `Kostal`."""
    return "\n".join((STATIC / name).read_text("utf-8") for name in (*_PLAYER_FILES, "player.js"))


def player_style() -> str:
    return (STATIC / "player.css").read_text("utf-8")
