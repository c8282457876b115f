"""Images as NIfTI volumes (x, y, slice, contrast or frame), with maps in ms."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import ismrmrd
import nibabel
import numpy as np
from nibabel.nifti1 import Nifti1Extension
from nibabel.openers import ImageOpener

from ..mrd.header import Header
from ..mrd.image_attributes import MAP_ROLES, gain_of, provenance_record, unscaled
from ..mri.arrays import Array
from .frame_time import frame_time_s
from .geometry import TOLERANCE_MM
from .spool import Parked, parked

MAX_VOLUMES = 32767
MAX_PLACES = 100  # of one slice, each a file; a slice that is tracked from frame to frame has more
Run = list[Parked]  # consecutive images of one slice, at one place
log = logging.getLogger("kostal")


def write_volumes(images: Iterable[ismrmrd.Image], path: Path, scan: Header) -> None:
    """`path` gets the first map, or the first series if there is none. Each other goes beside it, as NAME_ROLE."""
    cut = path.name.lower().rindex(".nii")
    with parked(map(_checked, images), path.parent, scan.clock) as entries:
        series: dict[tuple[str, int], list[Parked]] = defaultdict(list)
        for entry in entries:
            series[entry.role, entry.head.image_series_index].append(entry)
        keys = sorted(series, key=lambda key: (key[0] not in MAP_ROLES, key[1]))
        for key in keys:
            role = key[0] if key[0].isalnum() and [name for name, _ in keys].count(key[0]) == 1 else f"series{key[1]}"
            for label, stack in _files(series[key]):
                label = ("" if key == keys[0] else f"_{role}") + label
                _write(stack, role, scan, path.with_name(path.name[:cut] + label + path.name[cut:]))


def _checked(image: ismrmrd.Image) -> ismrmrd.Image:
    if image.data.shape[:2] != (1, 1):
        raise ValueError("NIfTI output takes 2-D images of one channel; write .h5")
    return image


def _files(entries: list[Parked]) -> Iterator[tuple[str, list[Run]]]:
    """One series as stacks that each have one geometry, and what to add to the name of each; nothing to the first's."""
    # A mapping scan's contrasts are its fourth axis. Elsewhere that is time, and each contrast is a movie of its own.
    movies: dict[tuple[int, int], dict[int, list[Parked]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        movies[(0, 0) if entry.of_mapping else (entry.head.set, entry.head.contrast)][entry.head.slice].append(entry)
    for number, ((set_, contrast), slices) in enumerate(sorted(movies.items())):
        movie = (f"_set{set_}" * bool(set_) + f"_contrast{contrast}") if number else ""
        runs = [_runs(frames) for frames in slices.values()]
        for part in range(max(map(len, runs))):
            for n, stack in enumerate(_stacks([of_slice[part] for of_slice in runs if part < len(of_slice)])):
                named = n or (part and len(stack) < len(runs))
                yield movie + f"_slice{stack[0][0].head.slice}" * bool(named) + f"_part{part + 1}" * bool(part), stack


def _runs(entries: list[Parked]) -> list[Run]:
    """A slice's images, cut wherever it moves or turns."""
    runs = [entries[:1]]
    for entry in entries[1:]:
        first = runs[-1][0]
        if (
            np.abs(np.subtract(entry.head.patient_table_position, first.head.patient_table_position)).max()
            > TOLERANCE_MM
        ):
            raise ValueError("the table moves during the scan, so NIfTI's coordinates would be wrong; write .h5")
        if not first.placement.matches(entry.placement):
            runs.append([])
        runs[-1].append(entry)
        if len(runs) > MAX_PLACES:
            raise ValueError(
                f"slice {first.head.slice} moves more than {MAX_PLACES} times, and a NIfTI file has one geometry; "
                "write .h5 or .dcm"
            )
    if max(map(len, runs)) > MAX_VOLUMES:
        raise ValueError(f"NIfTI holds at most {MAX_VOLUMES} images of a slice; write .h5")
    if len(runs) > 1:
        log.warning("slice %d moves; its later places are in the files named _part2 and on", entries[0].head.slice)
    return runs


def _stacks(runs: list[Run]) -> list[list[Run]]:
    """All slices as one stack if they are parallel, evenly spaced and equally long, or else each by itself."""
    normal = runs[0][0].placement.normal
    runs = sorted(runs, key=lambda run: run[0].placement.corner @ normal)
    first, step_mm = runs[0][0].placement, _step_mm(runs)
    even = step_mm > TOLERANCE_MM and all(
        len(run) == len(runs[0]) and first.matches(run[0].placement, n * step_mm) for n, run in enumerate(runs)
    )
    return [runs] if even else [[run] for run in runs]


def _step_mm(stack: list[Run]) -> float:
    first, last = stack[0][0], stack[-1][0]
    if len(stack) == 1:
        return first.head.field_of_view[2] or 1
    return (last.placement.depth_mm - first.placement.depth_mm) / (len(stack) - 1)


def _write(stack: list[Run], role: str, scan: Header, path: Path) -> None:
    """Image by image, since a long movie would not fit in memory."""
    placement, first = stack[0][0].placement, stack[0][0].load()
    affine = np.eye(4)
    axes = placement.axes * placement.spacing[:, None]
    affine[:3] = np.column_stack([*axes, placement.normal * _step_mm(stack), placement.corner])
    affine = np.diag([-1, -1, 1, 1]) @ affine  # MRD's x and y run left and back; NIfTI's the other way
    header, dtype, n_volumes = nibabel.Nifti1Header(), _pixels(first).dtype, len(stack[0])
    header.set_data_dtype(dtype)
    header.set_data_shape((*placement.size, len(stack), n_volumes)[: 3 + (n_volumes > 1)])
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    model, record = first.meta.get("KOSTAL_SignalModel"), provenance_record(first.meta)
    header["descrip"] = (f"{role} in ms, {model}" if model else role).encode()[:79]
    header.set_xyzt_units("mm")
    contrasts = {(entry.head.set, entry.head.contrast) for entry in stack[0]}
    if len(contrasts) == 1 and (step_s := frame_time_s([entry.time_s for entry in stack[0]], scan, first.meta)):
        header.set_xyzt_units("mm", "sec")
        header["pixdim"][4], header["toffset"] = step_s, stack[0][0].time_s
    if any(entry.time_s for entry in stack[0]):
        record["times_s"] = [[round(entry.time_s, 6) for entry in run] for run in stack]
    header.extensions.append(Nifti1Extension("comment", json.dumps(record).encode()))
    with ImageOpener(str(path), "wb") as file:
        header.write_to(file)
        for volume in zip(*stack, strict=True):
            for entry in volume:
                file.write(_pixels(entry.load()).astype(dtype, casting="same_kind").tobytes())


def _pixels(image: ismrmrd.Image) -> Array:
    if np.iscomplexobj(image.data) or image.image_type == ismrmrd.IMTYPE_PHASE:
        offset = np.float32(image.meta.get("GADGETRON_ScaleOffset", 0))
        return (image.data[0, 0] - offset) / np.float32(gain_of(image.meta))
    return unscaled(image)[0]
