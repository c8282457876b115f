"""What a raw file holds, and which pipelines can take it. It says nothing about the patient."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import h5py
import ismrmrd
import numpy as np

from ...mrd.clock import MAX_OBSERVED
from ...mrd.files import RawFile, open_hdf5, scan_groups
from ...mrd.head_table import head_blocks
from ...mrd.readouts import is_imaging
from ...mri.arrays import Array


def summarise(path: Path, group: str | None = None) -> Iterator[str]:
    """Lines about each scan in the file, or about the one in `group`."""
    with open_hdf5(path) as file:
        for name in ([group] if group else scan_groups(file)) or ["dataset"]:
            with RawFile(path, name) as raw:
                yield f"{path}: /{name}"
                yield from (f"  {label:<15}{text}" for label, text in _contents(raw, file[name]))
                from .takers import verdicts  # the lines so far need not wait for the gadgets' imports

                yield from (f"  {pipeline:<14} {verdict}" for pipeline, verdict in verdicts(raw))


def _tally(*columns: Array) -> Counter[tuple[int, ...]]:
    return Counter(zip(*(column.tolist() for column in columns), strict=True))


def _kind(flags: int, encoding: int) -> str:
    readout = ismrmrd.Acquisition(ismrmrd.AcquisitionHeader(flags=flags, encoding_space_ref=encoding))
    return (
        "imaging"
        if is_imaging(readout)
        else "noise"
        if readout.is_flag_set(ismrmrd.ACQ_IS_NOISE_MEASUREMENT)
        else "other"
    )


def _contents(raw: RawFile, group: h5py.Group) -> Iterator[tuple[str, str]]:
    header, kinds, layouts, series = raw.header, Counter[str](), Counter[tuple[int, ...]](), set[tuple[int, ...]]()
    stamps: list[int] = []  # the first and the last
    has_readouts, has_waveforms = (next(each, None) is not None for each in (raw.readouts(), raw.waveforms()))
    for heads in head_blocks(group["data"]) if has_readouts else ():
        n_before, imaging = kinds["imaging"], np.zeros(len(heads), bool)
        for (flags, encoding), count in _tally(heads["flags"], heads["encoding_space_ref"]).items():
            kinds[kind := _kind(flags, encoding)] += count
            if kind == "imaging":
                imaging |= (heads["flags"] == flags) & (heads["encoding_space_ref"] == encoding)
        heads = heads[imaging]
        layouts += _tally(heads["active_channels"], heads["number_of_samples"], heads["trajectory_dimensions"])
        series.update(_tally(*(heads["idx"][name] for name in ("slice", "set", "contrast"))))
        early = heads[: max(0, MAX_OBSERVED + 1 - n_before)]
        for stamp, (slice_, set_, contrast) in early[["acquisition_time_stamp", "idx"]].tolist():
            counters = ismrmrd.EncodingCounters(slice=slice_, set=set_, contrast=contrast)
            header.clock.observe(ismrmrd.AcquisitionHeader(acquisition_time_stamp=stamp, idx=counters))
        if len(heads):
            first, last = heads["acquisition_time_stamp"][[0, -1]].tolist()
            stamps = [stamps[0] if stamps else first, last]
    yield "trajectory", header.trajectory or "not stated"
    for space in "encoded", "recon":
        matrix, fov = (
            " x ".join(header.text(f"encoding/{space}Space/{part}/{axis}") or "?" for axis in "xyz")
            for part in ("matrixSize", "fieldOfView_mm")
        )
        yield space, f"{matrix} pixels, {fov} mm"
    yield "readouts", ", ".join(f"{kinds[kind]} {kind}" for kind in ("imaging", "noise", "other"))
    for (n_channels, n_samples, n_axes), _ in layouts.most_common(3):
        stored = f"{n_axes} trajectory columns" if n_axes else "no stored trajectory"
        yield "layout", f"{n_channels} channels of {n_samples} samples, {stored}"
    yield "series", f"{len(series)} (slices, sets and contrasts)"
    yield "waveforms", str(len(group["waveforms"]) if has_waveforms else 0)
    if stamps:
        clock = header.clock
        yield (
            "duration",
            f"{clock.seconds_between(stamps[0], stamps[-1]):.2f} s, in ticks of {1000 * clock.tick_s:g} ms",
        )
    if raw.attached_noise():
        yield "noise", "from another measurement, saved with this one"
    elif header.noise_dependency:
        yield "noise", "in another measurement; give its file to `recon --noise`"
