"""The contrasts of a mapping scan, picked from a folder of DICOM files, as MRD images."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import ismrmrd
import numpy as np
from pydicom import dcmread

from ..mrd.header import Header
from ..mri.mapping.sequences import DECAYS
from .dicom_frames import DicomFrame, Series, frames_in
from .dicom_study import header_of

SAME_PLACE = 0.1  # mm, and a tenth of that in a direction: above the tags' rounding, and below any slice's step
MIN_TRIGGER_SPAN_MS = 500  # trigger times that differ by less are a heartbeat's jitter, and no recovery
MIN_SERIES = 3  # that hold one time each; two may well be unrelated
MAX_SLICES = 4096
_INVERSIONS = "inversion", "private inversion", "commented inversion", "trigger"
_MOLLI_NAME, _T1_NAME, _T2_NAME = "molli|t1.?map", "t1.?map|sasha|smart", r"t2.?(map|prep)"
log = logging.getLogger("kostal")
Slice = list[DicomFrame]


@dataclass
class _Scan:
    """Frames that could be mapped."""

    slices: list[Slice]
    source: str | None  # of their times; None if the user gives them

    @property
    def series(self) -> list[Series]:
        return list({frame.series.uid: frame.series for frames in self.slices for frame in frames}.values())

    def __str__(self) -> str:
        return f"{','.join(str(series.number) for series in self.series)} ({self.series[0].description})"


def read_contrasts(
    folder: Path, sequence: str, n_given: int = 0, numbers: str | None = None
) -> tuple[Header, Iterator[ismrmrd.Image]]:
    """The scan that suits `sequence`, among all series or those with these `numbers`, such as "7" or "7,8,9".

    If the user gives `n_given` times, a slice must have as many images, and needs no times in its tags.
    """
    frames, is_decay = frames_in(folder), sequence in ("t2", *DECAYS)
    if not frames:
        raise ValueError(f"{folder} holds no DICOM MR magnitude images")
    chosen = [f for f in frames if numbers is None or str(f.series.number) in numbers.replace(" ", "").split(",")]
    if not (scans := _scans(chosen, sequence, is_decay, n_given)):
        wanted = "different echo or preparation times" if is_decay else "different inversion times"
        present = dict.fromkeys(f"{frame.series.number} ({frame.series.description})" for frame in frames)
        raise ValueError(
            f"no series{f' numbered {numbers}' if numbers else ''} in {folder} has "
            f"{f'{n_given} images' if n_given else wanted} at one place; it holds {', '.join(present)}. "
            "Choose with --group NUMBER, and set Mapping.times_ms if the tags lack the times"
        )
    best = _best(scans, sequence, is_decay, numbers is not None)
    slices = [(frames, scan.source) for scan in best for frames in scan.slices]
    if len({len(frames) for frames, _ in slices}) > 1:
        log.warning("the slices of series %s differ in their number of images; files may be missing", best[0])
    if any(scan.source == "trigger" for scan in best):
        log.warning("series %s states no inversion times, so its trigger times are taken for them", best[0])
    header = header_of(dcmread(slices[0][0][0].path, stop_before_pixels=True))
    return header, _images(slices, "GADGETRON_TE" if is_decay else "GADGETRON_TI")


def _scans(frames: list[DicomFrame], sequence: str, is_decay: bool, n_given: int) -> list[_Scan]:
    """Each series whose times vary, and each group of like series that have one time each."""
    by_protocol: dict[object, list[DicomFrame]] = defaultdict(list)
    by_series, scans = defaultdict(list), []
    for frame in frames:
        by_series[frame.series.uid].append(frame)
    for of_series in by_series.values():
        slices, first = _slices(of_series), of_series[0]
        if scan := _timed(slices, sequence, is_decay, n_given):
            scans.append(scan)
        elif all(len(each) == 1 for each in slices):
            fixed = first.times_ms.get("inversion" if is_decay else "echo")
            by_protocol[first.series.protocol, first.series.is_derived, first.shape, fixed] += of_series
    for alike in by_protocol.values():
        scan = _timed(_slices(alike), sequence, is_decay, n_given)
        scans += [scan] if scan and len(scan.series) >= MIN_SERIES else []
    return scans


def _slices(frames: list[DicomFrame]) -> list[Slice]:
    """Frames by their place, in the order of depth."""
    places, slices = np.empty((0, 14)), list[Slice]()
    for frame in frames:
        place = np.array([*frame.corner, *10 * np.array([*frame.axes, *frame.spacing_mm]), *frame.shape])
        if len(same := np.flatnonzero(np.abs(places - place).max(1) < SAME_PLACE)):
            slices[same[0]].append(frame)
        elif len(slices) == MAX_SLICES:
            return []
        else:
            places = np.vstack([places, place])
            slices.append([frame])
    normal = np.cross(frames[0].axes[:3], frames[0].axes[3:])
    return sorted(slices, key=lambda each: normal @ each[0].corner)


def _timed(slices: list[Slice], sequence: str, is_decay: bool, n_given: int) -> _Scan | None:
    """With the first source whose times differ within a slice. A place with a single image is a planning image."""
    slices = [frames for frames in slices if len(frames) > 1]
    if not slices:
        return None
    if n_given:
        return _Scan(slices, None) if all(len(frames) == n_given for frames in slices) else None
    frames, series = max(slices, key=len), slices[0][0].series
    is_saturated = sequence == "saturation_recovery"  # its unsaturated image may state no time
    for source in ("preparation", "echo") if is_decay else _INVERSIONS:
        times = {frame.times_ms.get(source, 0) for frame in frames}
        if len(times) < (2 if is_decay or is_saturated else 3):
            continue
        if not is_saturated and any(source not in frame.times_ms for each in slices for frame in each):
            continue
        is_recovery = series.is_inverted or re.search(_MOLLI_NAME, series.description, re.IGNORECASE)
        if source != "trigger" or (is_recovery and max(times) - min(times) > MIN_TRIGGER_SPAN_MS):
            return _Scan(slices, source)
    return None


def _best(scans: list[_Scan], sequence: str, is_decay: bool, is_chosen: bool) -> list[_Scan]:
    """The likeliest scan, or several that are slices of one stack. Anything else is for the user to choose."""
    if len({series.patient for scan in scans for series in scan.series}) > 1:
        raise ValueError("the folder holds mapping scans of several patients; give the folder of one")
    name = _T2_NAME if is_decay else _MOLLI_NAME if sequence == "molli" else _T1_NAME

    def is_suited(scan: _Scan) -> bool:
        """The echoes of a gradient echo give T2*, and those of a Dixon or a field map nothing."""
        series = scan.series[0]
        is_named = re.search(name, series.description, re.IGNORECASE)
        return bool(is_named or not is_decay or series.is_spin_echo or scan.source != "echo")

    def rank(scan: _Scan) -> tuple[bool, ...]:
        series = scan.series[0]
        is_molli = "molli" in series.description.lower()
        is_named = is_decay or bool(re.search(name, series.description, re.IGNORECASE))
        return sequence == "molli" or not is_molli, is_named, scan.source != "trigger", not series.is_derived

    if not (suited := scans if is_chosen else list(filter(is_suited, scans))):
        raise ValueError(
            f"series {scans[0]} is a gradient echo, whose echo times would give T2*; "
            f"if they are preparation times, add --group {scans[0].series[0].number}"
        )
    top = max(map(rank, suited))
    best = [scan for scan in suited if rank(scan) == top]
    firsts = [frames[0] for scan in best for frames in scan.slices]
    if len(best) > 1 and (
        len(_slices(firsts)) < len(firsts) or len({(first.shape, first.series.protocol[:2]) for first in firsts}) > 1
    ):
        raise ValueError(f"several series could be mapped: {', '.join(map(str, best))}; choose with --group NUMBER")
    if others := [str(scan) for scan in suited if rank(scan) != top and not scan.series[0].is_derived]:
        log.warning("mapping series %s, not %s; --group chooses", ", ".join(map(str, best)), ", ".join(others))
    return best


def _images(slices: list[tuple[Slice, str | None]], key: str) -> Iterator[ismrmrd.Image]:
    for number, (frames, source) in enumerate(slices):
        times = [frame.times_ms.get(source, 0) if source else n for n, frame in enumerate(frames)]
        is_repeated = len(set(Counter(times).values())) == 1  # the whole scan, once or several times
        seen, counts = Counter[float](), Counter[int]()
        for frame, time in zip(frames, times, strict=True):
            repetition = seen[time] if is_repeated else 0
            head = _head(frame)
            head.slice, head.repetition, head.contrast = number, repetition, counts[repetition]
            seen[time] += 1
            counts[repetition] += 1
            meta = ismrmrd.Meta({key: f"{time:.9g}"} if source else {})
            yield ismrmrd.Image(head, meta=meta, data=frame.pixels()[None, None])


def _head(frame: DicomFrame) -> ismrmrd.ImageHeader:
    """DICOM places the first pixel, and MRD pixel N // 2."""
    head = ismrmrd.ImageHeader(image_type=ismrmrd.IMTYPE_MAGNITUDE, image_series_index=1)
    axes, size, spacing = np.reshape(frame.axes, (2, 3)), np.array(frame.shape[::-1]), np.array(frame.spacing_mm)
    head.read_dir[:], head.phase_dir[:], head.slice_dir[:] = *axes, np.cross(*axes)
    head.position[:] = frame.corner + (size // 2 * spacing[:2]) @ axes
    head.field_of_view[:] = spacing * (*size, 1)
    return head
