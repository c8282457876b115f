"""What a raw file holds, and which pipelines can take it. It says nothing about the patient."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import h5py
import ismrmrd
import numpy as np

from ...mrd.clock import MAX_OBSERVED, Clock
from ...mrd.files import RawFile, open_hdf5, scan_groups
from ...mrd.head_table import head_blocks
from ...mrd.readouts import is_imaging
from ...mri.arrays import Array


@dataclass
class _Span:
    """Some imaging readouts: their first and last time stamps, and their number."""

    first: int = 0
    last: int = 0
    count: int = 0

    def add(self, stamps: Array) -> None:
        if len(stamps):
            self.first = self.first if self.count else int(stamps[0])
            self.last, self.count = int(stamps[-1]), self.count + len(stamps)

    def seconds(self, clock: Clock) -> float:
        """By the TR where the time stamps cannot tell."""
        if clock.is_coarse or self.first == self.last:
            return (self.count - 1) * (clock.spacings_s[-1] if clock.spacings_s else 0)
        return clock.seconds_between(self.first, self.last)


def summarise(path: Path, group: str | None = None) -> Iterator[str]:
    """Lines about each scan in the file, or about the one in `group`."""
    with open_hdf5(path) as file:
        for name in ([group] if group else scan_groups(file)) or ["dataset"]:
            with RawFile(path, name) as raw:
                yield f"{path}: /{name}"
                series = defaultdict[tuple[int, ...], _Span](_Span)
                yield from (f"  {label:<15}{text}" for label, text in _contents(raw, file[name], series))
                from .takers import verdicts  # the lines so far need not wait for the gadgets' imports

                longest_s = max((span.seconds(raw.header.clock) for span in series.values()), default=0)
                yield from (f"  {pipeline:<14} {verdict}" for pipeline, verdict in verdicts(raw, longest_s))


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


def _contents(
    raw: RawFile, group: h5py.Group, series: defaultdict[tuple[int, ...], _Span]
) -> Iterator[tuple[str, str]]:
    """It fills in `series`, by slice, set and contrast."""
    header, kinds, layouts, whole = raw.header, Counter[str](), Counter[tuple[int, ...]](), _Span()
    has_readouts, has_waveforms = (next(each, None) is not None for each in (raw.readouts(), raw.waveforms()))
    for heads in head_blocks(group["data"]) if has_readouts else ():
        n_before, imaging = kinds["imaging"], np.zeros(len(heads), bool)
        for (flags, encoding), count in _tally(heads["flags"], heads["encoding_space_ref"]).items():
            kinds[kind := _kind(flags, encoding)] += count
            if kind == "imaging":
                imaging |= (heads["flags"] == flags) & (heads["encoding_space_ref"] == encoding)
        heads = heads[imaging]
        layouts += _tally(heads["active_channels"], heads["number_of_samples"], heads["trajectory_dimensions"])
        stamps, keys = heads["acquisition_time_stamp"], [heads["idx"][name] for name in ("slice", "set", "contrast")]
        whole.add(stamps)
        for key in _tally(*keys):
            series[key].add(stamps[(keys[0] == key[0]) & (keys[1] == key[1]) & (keys[2] == key[2])])
        early = heads[: max(0, MAX_OBSERVED + 1 - n_before)]
        for stamp, (slice_, set_, contrast) in early[["acquisition_time_stamp", "idx"]].tolist():
            counters = ismrmrd.EncodingCounters(slice=slice_, set=set_, contrast=contrast)
            header.clock.observe(ismrmrd.AcquisitionHeader(acquisition_time_stamp=stamp, idx=counters))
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
    if whole.count:
        clock = header.clock
        yield (
            "duration",
            f"{clock.seconds_between(whole.first, whole.last):.2f} s, in ticks of {1000 * clock.tick_s:g} ms",
        )
    if raw.attached_noise():
        yield "noise", "from another measurement, saved with this one"
    elif header.noise_dependency:
        yield "noise", "in another measurement; give its file to `recon --noise`"
