"""A NIfTI volume (x, y, slice, contrast or frame)."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from ...mri.arrays import Array
from ..pictures import TITLES, Picture, Slot
from .recording import Stored, check_size, window_for

MAX_UNPACKED_BYTES = 4 << 30  # nine minutes of live frames
_MM = {"meter": 1000, "mm": 1, "micron": 0.001}
_SECONDS = {"sec": 1, "msec": 1e-3, "usec": 1e-6}


def read_run(path: Path) -> list[Stored]:
    volume: Any = nibabel.load(path)
    header, shape = volume.header, (*volume.shape, 1, 1)[:4]
    if len(volume.shape) not in (2, 3, 4):
        raise ValueError(f"it has {len(volume.shape)} axes, and the page shows 2 to 4")
    check_size(shape[2] * shape[3], shape[:2])
    if path.suffix.lower() == ".gz" and math.prod(shape) * header.get_data_dtype().itemsize > MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB; unpack it with gunzip first")
    voxels = volume.dataobj.get_unscaled().reshape(shape, order="F")  # mapped from the disk, unless it is packed
    role = header["descrip"].item().decode(errors="replace").partition(" in ms")[0]
    role = role if role in TITLES else "Image"

    space_unit, time_unit = header.get_xyzt_units()
    columns = (np.diag([-1, -1, 1]) @ volume.affine[:3, :2]).T  # in MRD's axes, which run left and back
    spacing = np.linalg.norm(columns, axis=1)
    pixel_mm = tuple(spacing * _MM[space_unit]) if space_unit in _MM else None
    axes = columns / spacing[:, None] if (header["sform_code"] or header["qform_code"]) and spacing.all() else None

    def values(z: int, t: int) -> Array:
        scaled = np.array(voxels[:, :, z, t].T) * volume.dataobj.slope + volume.dataobj.inter
        return np.abs(scaled) if np.iscomplexobj(scaled) else scaled

    def load(z: int, t: int) -> Picture:
        return Picture(values(z, t), window, pixel_mm, axes, role)

    window = window_for(np.array([values(shape[2] // 2, t) for t in (0, shape[3] // 2, -1)]), role)
    is_movie = shape[3] > 1 and time_unit in _SECONDS and role == "Image"
    step_s = float(header["pixdim"][4]) * _SECONDS.get(time_unit, 0)
    return [
        Stored(Slot(1, z) if is_movie else Slot(1, z, 0, t, True, role), t * step_s, partial(load, z, t))
        for z, t in np.ndindex(shape[2:])
    ]
