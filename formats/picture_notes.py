"""An image's provenance as the comment of a PNG or a GIF."""

import json
from collections.abc import Mapping
from typing import Any

from PIL.PngImagePlugin import PngInfo

from ..mrd.image_attributes import provenance_record


def notes_of(meta: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments for Pillow's `save`; each format takes its own and ignores the other's."""
    text, png = json.dumps(provenance_record(meta)), PngInfo()
    png.add_text("Comment", text)
    return {"comment": text, "pnginfo": png}
