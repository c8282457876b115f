from dataclasses import dataclass

from .gadget import Gadget
from .properties import setting


@dataclass
class Branch(Gadget):
    """Start a branch, which runs up to the next. Every branch gets all that the gadgets ahead of the first one give."""

    per_series = False
    series: int | None = setting(None, "The `image_series_index` of its images; `auto` leaves theirs.", 0, 65535)
    label: str | None = setting(None, "Their `GADGETRON_SeqDescription`.")
