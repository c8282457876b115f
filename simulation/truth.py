"""The truth that `kostal simulate` keeps in a raw file, in a group beside the scan that other programs ignore."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from ..mrd.files import open_hdf5
from ..mri.arrays import Array

FORMAT = 1
GROUP = "kostal_truth"
MAX_FRAMES = 3000  # that are kept of a radial scan


@dataclass
class Truth:
    """Radial: `objects` (frames, y, x), `planes` (frames,) and each plane's coarse channel `maps`.

    Mapping: `Image` (contrasts, z, y, x), and each map (1, z, y, x) under its role.
    """

    pipeline: str  # the one that the scan was made for
    arrays: Mapping[str, Array]

    def save(self, raw: Path) -> None:
        with h5py.File(raw, "a") as file:
            group = file.create_group(GROUP)
            group.attrs.update(format=FORMAT, pipeline=self.pipeline)
            group.update(self.arrays)

    @classmethod
    def load(cls, raw: Path) -> "Truth | None":
        with open_hdf5(raw) as file:
            if (group := file.get(GROUP)) is None:
                return None
            if group.attrs.get("format") != FORMAT:
                raise ValueError(
                    f"the scan's truth has format {group.attrs.get('format')}; this version reads {FORMAT}"
                )
            return cls(str(group.attrs["pipeline"]), {name: np.array(values) for name, values in group.items()})
