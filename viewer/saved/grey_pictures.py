"""A grey GIF or PNG. It has no geometry, and its values are those of the screen."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from ...formats.image_files import MAX_PICTURE_BYTES
from ..pictures import Picture, Slot
from .recording import Stored, check_size


def read_run(path: Path) -> list[Stored]:
    images, time_s = list[Stored](), 0.0
    with Image.open(path, formats=["GIF", "PNG"]) as file:
        check_size(1, file.size)
        for page in ImageSequence.Iterator(file):
            if len(images) * page.width * page.height > MAX_PICTURE_BYTES:
                raise ValueError(f"it holds more than {MAX_PICTURE_BYTES >> 30} GB of pixels")
            colours = np.asarray(page.convert("RGB"))
            if (colours != colours[..., :1]).any():
                raise ValueError("it is in colour, and holds no values; open it in a browser as it is")
            images.append(Stored(Slot(1), time_s, partial(Picture, colours[..., 0].copy(), (127.5, 255))))
            time_s += page.info.get("duration", 0) / 1000
    return images
