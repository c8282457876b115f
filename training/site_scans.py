"""A site's own radial scans, taken through the gadgets that they meet ahead of the network, to tune it on."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..gadgets.chain.joining import run_gadgets
from ..gadgets.chain.pipeline import Pipeline
from ..gadgets.gadget import Scan
from ..gadgets.messages import Frame, Notice, series_of
from ..gadgets.radial.data_fit import MISFIT_CAUSES
from ..models.reconstructors import LiveReconstructor
from ..models.runtime import load_model
from ..mrd.files import RawFile, open_hdf5, scan_groups
from ..mrd.readouts import is_imaging
from ..mri.arrays import Array, Shape
from ..simulation.sources import RAW_SUFFIXES, entries_of, subject_of
from ..streams.cohort import for_scan
from ..streams.replay import noise_for
from ..streams.scan_settings import pipeline_for
from .examples import front_end

MAX_BYTES = 3 << 30  # of compressed spokes: 15,000 usual frames, more than a default run meets
MIN_SPOKES = 3  # a frame, so that one can be withheld
CHECKED_FRAMES = 40  # by then the misfit watch has its verdict
log = logging.getLogger("kostal")


@dataclass
class Plane:
    """Consecutive frames of one plane."""

    path: Path
    shape: Shape
    frames: list[tuple[Array, Array]]  # the samples and their trajectory


def radial_scans(sources: Sequence[str]) -> list[tuple[Path, str]]:
    """The file and group of each scan in these files and folders that is not Cartesian."""
    found = []
    for path in (path for source in sources for path in entries_of(Path(source))):
        if path.suffix.lower() in RAW_SUFFIXES and path.is_file():
            with open_hdf5(path) as file:
                groups = scan_groups(file)
            found += [(path, group) for group in groups if _is_radial(path, group)]
    return found


def _is_radial(path: Path, group: str) -> bool:
    with RawFile(path, group) as raw:
        first = next(filter(is_imaging, raw.readouts()), None)
        return first is not None and (first.trajectory_dimensions >= 2 or not raw.header.may_be_cartesian)


def read_planes(
    scans: Sequence[tuple[Path, str]], pipeline: Pipeline, overrides: Mapping[str, str], noise: Path | None = None
) -> list[Plane]:
    """Each scan from its start, as far as its share of the memory goes."""
    planes = []
    for path, group in scans:
        try:
            chosen = pipeline_for(path, group, pipeline, overrides)
            with RawFile(path, group) as raw:
                scan = Scan(raw.header, noise_for(raw, noise and for_scan(noise, path)))
                planes += _planes_of(raw, scan, chosen, MAX_BYTES // len(scans))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    return planes


def _planes_of(raw: RawFile, scan: Scan, pipeline: Pipeline, n_bytes: int) -> list[Plane]:
    planes, running = list[Plane](), dict[object, Plane]()
    for message in run_gadgets(front_end(pipeline.gadgets()), scan, raw.messages()):
        if isinstance(message, Notice):
            log.warning("%s: %s", raw.path, message.text)
        if not isinstance(message, Frame):
            continue
        if message.restart or series_of(message) not in running:
            planes.append(Plane(raw.path, raw.header.shape, []))
            running[series_of(message)] = planes[-1]
        if len(message.trajectory) >= MIN_SPOKES:
            running[series_of(message)].frames.append((message.kspace, message.trajectory))
        if (n_bytes := n_bytes - message.kspace.nbytes - message.trajectory.nbytes) < 0:
            break
    if not (planes := [plane for plane in planes if plane.frames]):
        raise ValueError(f"it has no frame of {MIN_SPOKES} spokes or more")
    _check_fit(max(planes, key=lambda plane: len(plane.frames)))
    return planes


def _check_fit(plane: Plane) -> None:
    """A network that was tuned on wrong angles would learn to draw their streaks."""
    reconstruct = LiveReconstructor(load_model("kostal_live"), plane.shape, points=False)
    for frame in plane.frames[:CHECKED_FRAMES]:
        reconstruct(*frame)
    if reconstruct.fit.misfit:
        raise ValueError(f"the spokes do not fit any one image. {MISFIT_CAUSES}")


def split_planes(planes: list[Plane], held_out: Sequence[str], seed: int) -> tuple[list[Plane], list[Plane], str]:
    """(training, validation, what the latter is).

    With no subjects named, a fifth of them are drawn; of one subject, a fifth of the files; of one file, its end.
    """
    subjects = [subject_of(plane.path) for plane in planes]
    if unknown := sorted(set(held_out) - set(subjects)):
        raise ValueError(f"no subject is called {unknown[0]}; the subjects are {', '.join(sorted(set(subjects)))}")
    names = subjects if held_out or len(set(subjects)) > 1 else [str(plane.path) for plane in planes]
    if not held_out and len(set(names)) == 1:
        return *_split_in_time(planes), f"the last quarter of {names[0]}, which is all there is"
    drawn = np.random.default_rng(seed).permutation(sorted(set(names)))[: (len(set(names)) + 4) // 5]
    chosen = sorted(held_out or map(str, drawn))
    training = [plane for plane, name in zip(planes, names, strict=True) if name not in chosen]
    if not training:
        raise ValueError("every subject is held out for validation; none is left to train on")
    return training, [plane for plane, name in zip(planes, names, strict=True) if name in chosen], ", ".join(chosen)


def _split_in_time(planes: list[Plane]) -> tuple[list[Plane], list[Plane]]:
    cuts = [(plane, 3 * len(plane.frames) // 4) for plane in planes if len(plane.frames) > 1]
    if not cuts:
        raise ValueError(f"{planes[0].path} has one frame a plane; tuning needs a second to validate on")
    return (
        [replace(plane, frames=plane.frames[:cut]) for plane, cut in cuts],
        [replace(plane, frames=plane.frames[cut:]) for plane, cut in cuts],
    )
