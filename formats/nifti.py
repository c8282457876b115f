"""Images as NIfTI volumes (x, y, slice, contrast or frame), with maps in ms."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import ismrmrd
import nibabel
import numpy as np

from ..mrd.image_attributes import MAP_ROLES, role_of, unscaled
from ..mri.arrays import Array
from .geometry import in_plane_geometry

MAX_VOLUMES = 32767
TOLERANCE_MM = 0.1


def write_volumes(images: Iterable[ismrmrd.Image], path: Path) -> None:
    """`path` gets the first map, or the first series if there is none. Each other goes beside it, as NAME_ROLE."""
    series: dict[tuple[str, int], dict[int, list[ismrmrd.Image]]] = defaultdict(lambda: defaultdict(list))
    for image in images:
        own = series[role_of(image), image.image_series_index][image.slice]
        own.append(image)
        if len(own) > MAX_VOLUMES:
            raise ValueError(f"NIfTI holds at most {MAX_VOLUMES} images of a slice; write .h5")
    cut = path.name.lower().rindex(".nii")
    keys = sorted(series, key=lambda key: (key[0] not in MAP_ROLES, key[1]))
    for key in keys:
        role = key[0] if key[0].isalnum() and [name for name, _ in keys].count(key[0]) == 1 else f"series{key[1]}"
        stacks = _stacks(list(series[key].values()))
        for number, (stack, affine) in enumerate(stacks):
            label = ("" if key == keys[0] else f"_{role}") + (f"_slice{stack[0][0].slice}" if number else "")
            volume = np.array([[_pixels(image) for image in own] for own in stack]).transpose(3, 2, 0, 1)
            file = nibabel.Nifti1Image(volume[..., 0] if volume.shape[3] == 1 else volume, affine)
            file.set_qform(affine, "scanner")
            file.set_sform(affine, "scanner")
            file.header.set_xyzt_units("mm")
            model = stack[0][0].meta.get("KOSTAL_SignalModel")
            file.header["descrip"] = (f"{role} in ms, {model}" if model else role).encode()[:79]
            nibabel.save(file, path.with_name(path.name[:cut] + label + path.name[cut:]))


def _pixels(image: ismrmrd.Image) -> Array:
    if image.data.shape[:2] != (1, 1):
        raise ValueError("NIfTI output takes 2-D images of one channel; write .h5")
    signed = np.iscomplexobj(image.data) or image.image_type == ismrmrd.IMTYPE_PHASE
    return image.data[0, 0] if signed else unscaled(image)[0]


def _stacks(slices: list[list[ismrmrd.Image]]) -> list[tuple[list[list[ismrmrd.Image]], Array]]:
    """All slices as one stack with its affine if they are parallel and evenly spaced, or else each by itself."""
    axes, spacing, _ = in_plane_geometry(slices[0][0])
    normal = np.cross(*axes)
    slices = sorted(slices, key=lambda own: np.array(own[0].position) @ normal)
    geometries = [in_plane_geometry(own[0]) for own in slices]
    steps = np.diff([corner for _, _, corner in geometries], axis=0)
    if len(slices) > 1 and not (
        all(np.allclose(other, axes, atol=1e-3) for other, _, _ in geometries)
        and np.allclose(steps, steps[0] @ normal * normal, atol=TOLERANCE_MM)
        and steps[0] @ normal > TOLERANCE_MM
        and len(set(map(len, slices))) == 1
    ):
        return [stack for own in slices for stack in _stacks([own])]
    for image in (image for own in slices for image in own):
        if not np.allclose(in_plane_geometry(image)[0], axes, atol=0.035):
            raise ValueError("the plane turns during the scan, which one NIfTI geometry cannot say; write .h5 or .dcm")
    affine = np.eye(4)
    through_mm = steps.mean(0) @ normal if len(steps) else slices[0][0].field_of_view[2] or 1
    affine[:3] = np.column_stack([*(axes * spacing[:, None]), normal * through_mm, geometries[0][2]])
    return [(slices, np.diag([-1, -1, 1, 1]) @ affine)]  # MRD's x and y run left and back; NIfTI's the other way
