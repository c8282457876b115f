"""What the page is told of an image, and where it shows it. Only numbers and our own words: never a header's text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import ismrmrd
import numpy as np
from matplotlib import colormaps

from ..formats.map_picture import COLOURS
from ..formats.player import appearance, quantised
from ..mrd.image_attributes import gain_of, is_of_mapping, numbers_in, role_of, unit_of, window_of
from ..mri.arrays import Array

# The roles that the page knows, in its order. Any other is shown as a plain image.
TITLES = {
    "T1": "T1",
    "T2": "T2",
    "T1RHO": "T1\N{GREEK SMALL LETTER RHO}",
    "T1SD": "T1 SD",
    "T2SD": "T2 SD",
    "T1RHOSD": "T1\N{GREEK SMALL LETTER RHO} SD",
    "MISFIT": "Misfit",
    "Image": "Images",
    "MOCO": "Registered images",
    "MASK": "Mask",
}
COLOURED_ROLES = TITLES.keys() - {"Image", "MOCO", "MASK"}
MAX_PANES = 16  # on the screen at once; as many planes as can take turns
MAX_DEVICES = 32  # the trackers give 22 at most


class Slot(NamedTuple):
    """An image's place on the page.

    Movies lie side by side. Stills, which are maps and their contrasts, have a sheet for each slice.
    """

    series: int
    slice: int = 0
    set: int = 0
    contrast: int = 0
    is_still: bool = False
    role: str = "Image"
    repetition: int = 0  # of a still
    phase: int = 0  # likewise

    @classmethod
    def of(cls, head: Any, is_still: bool, role: str) -> "Slot":
        """`head` is an image or its header."""
        slot = cls(head.image_series_index, head.slice, head.set, head.contrast)
        if not is_still:
            return slot
        known = role if role in TITLES else "Image"
        return slot._replace(is_still=True, role=known, repetition=head.repetition, phase=head.phase)

    @classmethod
    def of_image(cls, image: ismrmrd.Image) -> "Slot":
        return cls.of(image, is_of_mapping(image), role_of(image))

    @property
    def sheet(self) -> tuple[int, ...]:
        return (self.repetition, self.phase, self.slice) if self.is_still else ()

    @property
    def pane(self) -> tuple[int, ...]:
        """Panes are shown in this order."""
        if self.is_still:
            return list(TITLES).index(self.role), self.series
        return self.series, self.slice, self.set, self.contrast

    @property
    def title(self) -> str:
        """With the header's own counters, as the warnings have them."""
        if self.is_still:
            return TITLES[self.role]
        series = f"series {self.series}" * (self.series != 1)
        return _listed(f"Plane {self.slice}", *_counters(set=self.set, contrast=self.contrast), series)


def _counters(**values: int) -> list[str]:
    return [f"{name} {value}" for name, value in values.items() if value]


def _listed(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def sheet_title(sheet: tuple[int, ...]) -> str:
    if not sheet:
        return "Planes"
    repetition, phase, slice_ = sheet
    return _listed(f"Slice {slice_}", *_counters(phase=phase, repetition=repetition))


@cache
def _colours_of(role: str) -> dict[str, Any]:
    coloured = appearance((0, 1), unit=unit_of(role), colours=COLOURS.get(role, colormaps["cividis"]))
    return {key: coloured[key] for key in ("unit", "colours")}


class Encoded(NamedTuple):
    """A frame as the player has it: its description, and its codes."""

    description: dict[str, Any]
    codes: bytes


@dataclass
class Picture:
    values: Array  # (y, x); a map's are in ms
    window: tuple[float, float]
    pixel_mm: tuple[float, float] | None = None
    axes: Array | None = None
    role: str = "Image"
    meta: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, image: ismrmrd.Image, partition: int | None = None) -> "Picture":
        """Of a volume's middle, unless a `partition` is given. Channels are combined."""
        channels = image.data[:, image.data.shape[1] // 2 if partition is None else partition]
        is_plain = len(channels) == 1 and not np.iscomplexobj(channels)
        values = channels[0] if is_plain else np.linalg.norm(channels, axis=0)
        role, (centre, width) = role_of(image), window_of(image)
        if role in COLOURED_ROLES:
            gain = gain_of(image.meta)
            values, centre, width = values / gain, centre / gain, width / gain
        pixel_mm = image.field_of_view[0] / values.shape[1], image.field_of_view[1] / values.shape[0]
        axes = np.array([image.read_dir[:], image.phase_dir[:]])
        return cls(values, (centre, width), pixel_mm, axes, role, image.meta)

    def encoded(self) -> Encoded:
        is_map = self.role in COLOURED_ROLES  # 0 where nothing was fitted
        codes, offset, slope = quantised(np.where(self.values == 0, np.nan, self.values) if is_map else self.values, 16)
        window = self.window
        if not (np.isfinite(window).all() and window[1] > 0):
            span = slope * max(1, int(codes.max()) - 1)
            window = offset + span / 2, span
        description = {"width": codes.shape[1], "height": codes.shape[0], "offset": offset, "slope": slope}
        description |= appearance(window, self.pixel_mm, self.axes) | (_colours_of(self.role) if is_map else {})
        return Encoded(description | self._findings(), codes.tobytes())

    def _findings(self) -> dict[str, Any]:
        def first(key: str) -> float | None:
            return next(iter(numbers_in(self.meta, key)), None)

        pixels, positions = (numbers_in(self.meta, f"KOSTAL_Device{name}") for name in ("Pixels", "Positions"))
        return {
            "devices": [
                {"pixel": pixels[2 * n : 2 * n + 2], "mm": positions[3 * n : 3 * n + 3]}
                for n in range(min(len(pixels) // 2, MAX_DEVICES))
            ],
            "error": first("KOSTAL_PredictionError"),
            "misfit": bool(first("KOSTAL_Misfit")),
            "teMs": first("GADGETRON_TE"),
            "tiMs": first("GADGETRON_TI"),
        }
