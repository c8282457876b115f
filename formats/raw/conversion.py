"""Telling which kind of raw data a file holds, and writing it as an MRD file."""

import contextlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import h5py
import ismrmrd

from ...mrd.files import RawWriter
from ...mrd.header import Header
from ...mrd.wire import Id
from .array_files import SUFFIXES
from .array_scan import ArrayOptions, open_array_scan
from .mrd_streams import open_stream, open_version_2
from .source import Source

TWIX_OPTIONS = "seq", "measurement", "repeats"
ARRAY_OPTIONS = tuple(field.name for field in fields(ArrayOptions))
N_FIRST_BYTES = 16 << 10  # a twix file's protocol begins within these


def _refuse_others(options: Mapping[str, Any], allowed: tuple[str, ...], path: Path, kind: str) -> None:
    if others := sorted(options.keys() - allowed):
        raise ValueError(f"{path} is {kind}, to which --{others[0].replace('_', '-')} does not apply")


def open_source(path: Path, options: Mapping[str, Any]) -> contextlib.AbstractContextManager[Source]:
    """`options` are those of `TWIX_OPTIONS` and `ARRAY_OPTIONS` that were given."""
    if path.suffix.lower() in SUFFIXES:
        _refuse_others(options, ARRAY_OPTIONS, path, "an array file")
        return open_array_scan(path, ArrayOptions(**options))
    if not path.is_file():
        raise FileNotFoundError(f"{path} is a folder, not a file" if path.is_dir() else f"{path} does not exist")
    with path.open("rb") as file:
        start = file.read(N_FIRST_BYTES)
    is_version_2 = start.startswith(b"yardl")
    if is_version_2 or int.from_bytes(start[:2], "little") in (Id.CONFIG_NAME, Id.CONFIG_TEXT, Id.HEADER, Id.TEXT):
        _refuse_others(options, (), path, "an MRD stream")
        return (open_version_2 if is_version_2 else open_stream)(path)
    if h5py.is_hdf5(path):
        raise ValueError(f"{path} is HDF5; if it is an MRD file, `kostal recon` takes it as it is")
    if path.suffix.lower() == ".dat" and b"Config\0" in start:
        from .twix import open_twix  # twixtools and pypulseq are slow to import

        _refuse_others(options, TWIX_OPTIONS, path, "a twix file")
        return open_twix(path, **options)
    raise ValueError(f"{path} is neither Siemens twix (.dat), nor an MRD stream, nor an array ({', '.join(SUFFIXES)})")


def write_scan(source: Source, path: Path, progress: Callable[[float], None]) -> str:
    """Returns a summary of what was written. `progress` is told the share that is done."""
    counts = Counter[str]()
    with contextlib.closing(RawWriter(path, source.xml)) as writer:
        for message, share in source.messages:
            writer.add(message)
            progress(share)
            if isinstance(message, ismrmrd.Waveform):
                counts["waveforms"] += 1
            else:
                counts["noise readouts" if message.is_flag_set(ismrmrd.ACQ_IS_NOISE_MEASUREMENT) else "readouts"] += 1
    if not counts.keys() - {"waveforms"}:
        raise ValueError("the input holds no readouts")
    header = Header.parse(source.xml)
    matrix = " x ".join(header.text(f"encoding/reconSpace/matrixSize/{axis}") for axis in "xyz")
    listed = ", ".join(f"{counts[name]} {name}" for name in ("readouts", "noise readouts", "waveforms") if counts[name])
    return "; ".join(filter(None, [f"{header.trajectory}, matrix {matrix}", listed, source.remark]))
