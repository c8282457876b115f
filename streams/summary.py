"""What a raw file holds, and which pipelines can take it. It says nothing about the patient."""

import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import ismrmrd

from ..gadgets.chain.joining import check_scan, run_chain
from ..gadgets.chain.pipeline import PIPELINES, Pipeline
from ..gadgets.gadget import Scan
from ..gadgets.messages import series_of
from ..gadgets.stock_angles import StockAngles, WrongAngles
from ..mrd.files import RawFile, open_hdf5, scan_groups
from ..mrd.readouts import is_imaging
from .budget import within_budget

N_CHECKED_READOUTS = 2000


def summarise(path: Path, group: str | None = None) -> Iterator[str]:
    """Lines about each scan in the file, or about the one in `group`."""
    with open_hdf5(path) as file:
        groups = [group] if group else scan_groups(file)
    for name in groups or ["dataset"]:
        with RawFile(path, name) as raw:
            yield f"{path}: /{name}"
            yield from (f"  {label:<15}{text}" for label, text in _contents(raw))
            yield from (
                f"  {pipeline:<14} {_verdict(raw, pipeline)}" for pipeline in PIPELINES.entries() if pipeline != "noise"
            )
            if raw.header.trajectory != "cartesian":
                yield f"  {'stock LALM':<14} {_stock_verdict(raw)}"


def _stock_verdict(raw: RawFile) -> str:
    try:
        outputs = run_chain([StockAngles()], Scan(raw.header), itertools.islice(raw.messages(), N_CHECKED_READOUTS))
        faults = (f"no: {output.text}" for output in outputs if isinstance(output, WrongAngles))
        return next(faults, "assumes these angles")
    except ValueError as error:
        return f"no: {error}"


def _contents(raw: RawFile) -> Iterator[tuple[str, str]]:
    header, kinds, layouts, series = raw.header, Counter[str](), Counter[tuple[int, ...]](), set()
    stamps: list[int] = []  # the first and the last
    for readout in raw.readouts():
        noise = readout.is_flag_set(ismrmrd.ACQ_IS_NOISE_MEASUREMENT)
        kinds["imaging" if is_imaging(readout) else "noise" if noise else "other"] += 1
        if is_imaging(readout):
            layouts[(*readout.data.shape, readout.trajectory_dimensions)] += 1
            series.add(series_of(readout))
            header.clock.observe(readout)
            stamps[1:] = [readout.acquisition_time_stamp]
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
    yield "waveforms", str(sum(1 for _ in raw.waveforms()))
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


def _verdict(raw: RawFile, name: str) -> str:
    try:
        gadgets = Pipeline.load(PIPELINES.find(name)).gadgets()
        check_scan(gadgets, Scan(raw.header), within_budget(raw.messages(), gadgets, raw.header))
    except ValueError as error:
        return f"no: {error}"
    return "can take it"
