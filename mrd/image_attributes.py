"""The pixel types and meta attributes that Gadgetron and scanners expect of a finished image."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import ismrmrd
import numpy as np

from ..mri.arrays import Array

FORMAT = 2
AGE_MS, FOLDED_FRAMES = "KOSTAL_AgeMs", "KOSTAL_FoldedFrames"  # of a live image
WARNINGS = "KOSTAL_Warnings"  # since the last image, behind Gadgetron, where they cannot go as text
TISSUE_LEVEL = 1000  # of 4095, which leaves room for fat and contrast agent
MAX_INTEGER = 4095
MIN_ROUNDED_WIDTH = 100  # of a window; whole numbers then move it by under 1 %
_WINDOW_KEYS = "WindowCenter", "WindowWidth"
MAP_ROLES = "T1", "T2", "T1RHO"
QUANTITATIVE_ROLES = {*MAP_ROLES, *(f"{role}SD" for role in MAP_ROLES), "MASK", "MISFIT"}
DERIVED_ROLES = {*QUANTITATIVE_ROLES, "MOCO"}


class Provenance(NamedTuple):
    """One run of a pipeline. Each field is an attribute of its images: KOSTAL_Version, KOSTAL_Pipeline and so on."""

    version: str
    pipeline: str
    settings: str  # JSON: each gadget in its order, with all its properties
    model: str


_PROVENANCE_KEYS = [f"KOSTAL_{name.title()}" for name in Provenance._fields]


def provenance_in(meta: Mapping[str, Any]) -> list[Provenance]:
    """The runs that an image has been through, in their order."""
    columns = [[str(text) for text in np.ravel(meta.get(key, []))] for key in _PROVENANCE_KEYS]
    return [Provenance(*row) for row in zip(*columns, strict=False)]


def provenance_record(meta: Mapping[str, Any]) -> dict[str, Any]:
    """For files that hold it as JSON."""
    return {
        "format": 1,
        "runs": [run._asdict() | {"settings": json.loads(run.settings)} for run in provenance_in(meta)],
    }


def record_provenance(image: ismrmrd.Image, run: Provenance) -> None:
    earlier = provenance_in(image.meta) if _PROVENANCE_KEYS[0] in image.meta else []
    for key, texts in zip(_PROVENANCE_KEYS, zip(*dict.fromkeys([*earlier, run]), strict=True), strict=True):
        image.meta[key] = texts[0] if len(texts) == 1 else list(texts)


def typed(pixels: Array, pixel_type: str) -> Array:
    return (np.rint(pixels).clip(0, MAX_INTEGER) if pixel_type == "uint16" else pixels).astype(pixel_type)


def display_meta(
    head: ismrmrd.ImageHeader, role: str, number: int, gain: float, window: tuple[float, float], offset: float = 0
) -> dict[str, Any]:
    """`window` is (centre, width), in stored pixel values."""
    meta: dict[str, Any] = {
        "KOSTAL_Format": FORMAT,
        "GADGETRON_DataRole": role,
        "GADGETRON_ImageNumber": number,
        "GADGETRON_ScaleRatio": f"{gain:.9g}",
        "GADGETRON_ScaleOffset": offset,
        "DataRole": "Image",
        "Keep_image_geometry": 1,
        "ImageRowDir": [f"{value:.9f}" for value in head.read_dir],
        "ImageColumnDir": [f"{value:.9f}" for value in head.phase_dir],
    }
    # FIRE may normalise what is not called quantitative, and applies its window after the RescaleSlope of a map.
    slope = 1.0
    if role in QUANTITATIVE_ROLES:
        meta["DataRole"], meta["SeriesDescriptionAdditional"], slope = "Quantitative", role, 1 / gain
    for prefix, scale in ("GADGETRON_", 1), ("", slope):
        for name, value in zip(_WINDOW_KEYS, window, strict=True):
            meta[prefix + name] = (
                round(value * scale) if window[1] * scale > MIN_ROUNDED_WIDTH else f"{value * scale:.4g}"
            )
    return meta


def window_of(image: ismrmrd.Image) -> tuple[float, float]:
    """(centre, width) in stored pixel values: the image's own, or else from 0 to its brightest pixel."""
    meta = image.meta
    for prefix, slope in ("GADGETRON_", 1), ("", float(meta.get("RescaleSlope", 1)) or 1):
        if all(prefix + name in meta for name in _WINDOW_KEYS):
            centre, width = (float(meta[prefix + name]) / slope for name in _WINDOW_KEYS)
            return centre, width
    width = float(np.abs(image.data).max()) or 1
    return width / 2, width


def is_of_mapping(image: ismrmrd.Image) -> bool:
    """Whether it is a map, or one of the contrasts that maps are fitted to."""
    timed = any(key in image.meta for key in ("KOSTAL_Level", "GADGETRON_TE", "GADGETRON_TI"))
    return timed or role_of(image) in DERIVED_ROLES


def device_meta(
    head: ismrmrd.ImageHeader, shape: Sequence[int], places: Sequence[tuple[float, float]]
) -> dict[str, Any]:
    """For devices at `places`, which are (x, y) in pixels from the centre of an image of `shape` (y, x)."""
    if not places:
        return {}
    sides = np.array(shape[::-1])
    offsets_mm = np.array(places) * np.array(head.field_of_view[:2]) / sides
    positions_mm = np.array(head.position) + offsets_mm @ np.array([head.read_dir, head.phase_dir])
    lists = {"KOSTAL_DevicePixels": np.array(places) + sides // 2, "KOSTAL_DevicePositions": positions_mm}
    return {name: [f"{value:.2f}" for value in values.ravel()] for name, values in lists.items()}


def numbers_in(meta: Mapping[str, Any], key: str) -> list[float]:
    """None at all if the attribute is missing, or holds anything but finite numbers."""
    try:
        numbers = [float(value) for value in np.ravel(meta.get(key, []))]
    except ValueError:
        return []
    return numbers if np.isfinite(numbers).all() else []


def roles_of(meta: Mapping[str, Any]) -> list[str]:
    return [str(role) for role in np.ravel(meta.get("GADGETRON_DataRole", "Image"))]


def role_of(image: ismrmrd.Image) -> str:
    """The last of its roles, so `MOCO` for a registered copy."""
    return roles_of(image.meta)[-1]


def unit_of(role: str) -> str:
    """Of a map without its scale for display."""
    return "%" if role == "MISFIT" else "ms"


def gain_of(meta: Mapping[str, Any]) -> float:
    """What the pixels were multiplied by for display."""
    return float(np.ravel(meta.get("GADGETRON_ScaleRatio", 1))[0]) or 1


def unscaled(image: ismrmrd.Image) -> Array:
    """Its magnitudes (z, y, x) without the scale for display: a map in ms."""
    pixels = np.abs(image.data).astype(np.float32)
    combined = pixels[0] if len(pixels) == 1 else np.linalg.norm(pixels, axis=0)
    return combined / np.float32(gain_of(image.meta))
