"""The headers of all of a file's readouts, without their samples.

HDF5 reads every row's samples even if only the headers are asked for. So plain chunks, which are what MRD's libraries
write, are taken as they lie in the file. There, the samples' place in a row begins with their number.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..mri.arrays import Array
from .files import BLOCK, fields_by_name

BLOCK_ROWS = 16_384
_COLUMNS = "head", "data", "traj"
_SIZES = "active_channels", "number_of_samples", "trajectory_dimensions"
HEAD = np.dtype(
    [
        ("flags", "u8"),
        *((name, "i8") for name in ("encoding_space_ref", "acquisition_time_stamp", *_SIZES)),
        ("idx", [(name, "i8") for name in ("slice", "set", "contrast")]),
    ]
)


def head_blocks(table: h5py.Dataset) -> Iterator[Array]:
    """Arrays of `HEAD`, of a table that `RawFile` can read. A readout whose size is not as stated is refused."""
    first = 0
    for stored, n_values, n_coordinates in _plain_rows(table) or _any_rows(table):
        heads = fields_by_name(stored, HEAD)
        n_channels, n_samples, n_axes = (heads[name] for name in _SIZES)
        if (wrong := (n_values != 2 * n_channels * n_samples) | (n_coordinates != n_axes * n_samples)).any():
            which = f"readout {first + wrong.argmax()} of {table.file.filename}"
            raise ValueError(f"{which} does not have the size that its header states")
        first += len(heads)
        yield heads


def _any_rows(table: h5py.Dataset) -> Iterator[tuple[Array, ...]]:
    for start in range(0, len(table), BLOCK):
        rows = table[start : start + BLOCK].ravel()
        yield rows["head"], *(np.array([len(each) for each in rows[name]]) for name in _COLUMNS[1:])


def _plain_rows(table: h5py.Dataset) -> Iterator[tuple[Array, ...]] | None:
    """None if the table is compressed, or laid out in any other way."""
    if table.ndim != 1 or not table.chunks or table.id.get_create_plist().get_nfilters() or table.file.userblock_size:
        return None
    if not all(h5py.check_vlen_dtype(table.dtype[name]) for name in _COLUMNS[1:]):
        return None
    row_type, chunks, per_chunk = table.id.get_type(), list[Any](), table.chunks[0]
    table.id.chunk_iter(chunks.append)
    if not chunks or len(chunks) * per_chunk < len(table) or chunks[0].size != per_chunk * row_type.get_size():
        return None
    offsets = [row_type.get_member_offset(row_type.get_member_index(name.encode())) for name in _COLUMNS]
    formats = [table.dtype["head"], "<u4", "<u4"]
    row = np.dtype({"names": _COLUMNS, "formats": formats, "offsets": offsets, "itemsize": row_type.get_size()})

    def blocks() -> Iterator[tuple[Array, ...]]:
        n_chunks = max(1, BLOCK_ROWS // per_chunk)
        with Path(table.file.filename).open("rb", buffering=0) as file:
            for first in range(0, len(chunks), n_chunks):
                content = bytearray()
                for chunk in chunks[first : first + n_chunks]:
                    file.seek(chunk.byte_offset)
                    content += file.read(chunk.size)
                rows = np.frombuffer(content, row)[: len(table) - first * per_chunk]
                yield tuple(rows[name] for name in _COLUMNS)

    chunks.sort()  # by their place in the table
    return blocks()
