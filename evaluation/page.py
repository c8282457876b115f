"""One-file pages that need no network: movies, figures to save, tables to copy, and a layout to print.

Each function takes plain text, escapes it, and gives HTML. `write_page` joins such parts.
"""

import base64
import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from ..formats.player import script_json
from ..viewer.assets import player_script, player_style

STATIC = Path(__file__).with_name("static")


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def note(text: str) -> str:
    """A warning, which stands out."""
    return f"<p class=note>{escape(text)}</p>"


def section(heading: str, parts: Iterable[str]) -> str:
    return "\n".join([f"<section><h2>{escape(heading)}</h2>", *parts, "</section>"])


def spreadsheet_text(text: str) -> str:
    """For a CSV file. A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(tuple("=+-@\t\r")) else text


def _cell(text: str) -> str:
    """A line must not break within a number, as it would at an exponent's minus sign."""
    return "<td>" + re.sub(r"\S*\de-\d\S*", r"<span class=number>\g<0></span>", escape(text)) + "</td>"


def table(caption: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """With a button that copies it for a spreadsheet. Each row's first cell names it."""
    head = "".join(f"<th scope=col>{escape(text).replace('+', '<wbr>+')}</th>" for text in heads)
    body = "".join(f"<tr><th scope=row>{escape(name)}</th>{''.join(map(_cell, cells))}</tr>" for name, *cells in rows)
    return (
        f"<div class=table><header><h3>{escape(caption)}</h3><button type=button>Copy table</button></header>"
        f'<div class=wide><table aria-label="{escape(caption)}"><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table></div></div>"
    )


def figure(caption: str, svg: bytes) -> str:
    """With a link that saves it. `svg` comes from `figures`."""
    return (
        f"<figure class=figure><header><h3>{escape(caption)}</h3><a>Save as SVG</a></header>"
        f'<img alt="{escape(caption)}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"></figure>'
    )


def player(movies: Sequence[Mapping[str, Any]], data: object = None, **options: object) -> str:
    """`movies` come from `pack_movie`, and `options` are the player's.

    In a page's own script, each `.player` element has `ready`: a promise of `{player, data}`.
    """
    content = script_json({"movies": movies, "options": options, "data": data})
    return f"<div class=player><script type=application/json>{content}</script></div>"


def write_page(path: Path, title: str, parts: Iterable[str], scripts: Sequence[Path] = ()) -> None:
    """`scripts` are inlined after the shared ones. The browser runs no other script, and fetches nothing."""
    style = player_style() + (STATIC / "page.css").read_text("utf-8")
    script = "\n".join([player_script(), *(file.read_text("utf-8") for file in (STATIC / "page.js", *scripts))])
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    lines = [
        "<!DOCTYPE html><html lang=en><head><meta charset=utf-8>",
        '<meta name=viewport content="width=device-width, initial-scale=1">',
        f'<meta http-equiv=Content-Security-Policy content="{policy}">',
        f"<title>{escape(title)}</title><style>{style}</style></head><body><h1>{escape(title)}</h1>",
        *parts,
        f"<script>{script}</script></body></html>",
    ]
    path.write_text("\n".join(lines), "utf-8")
