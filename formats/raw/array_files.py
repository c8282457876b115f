"""The arrays of BART, MATLAB and NumPy files, left on the disk where the format allows it."""

import contextlib
import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.io import matlab

from ...mrd.files import open_hdf5
from ...mri.arrays import Array

SUFFIXES = ".cfl", ".hdr", ".mat", ".npy"
_MATLAB_NUMBERS = "double", "single", "int16", "int32"
Index = tuple[int | slice, ...]


@dataclass
class StoredArray:
    name: str  # for messages
    shape: tuple[int, ...]  # in the order in which its own program shows it
    _read: Callable[[Index], Array]
    is_bart: bool = False

    def __getitem__(self, index: Index) -> Array:
        values = self._read(index)
        return values["real"] + 1j * values["imag"] if values.dtype.names else values

    @property
    def is_complex(self) -> bool:
        return np.iscomplexobj(self[(slice(1),) * len(self.shape)])


def _mapped(name: str, mapping: Callable[[], Array], is_bart: bool = False) -> StoredArray:
    """Mapped anew for each read, so that the pages read before do not stay with the process."""
    return StoredArray(name, mapping().shape, lambda index: np.array(mapping()[index]), is_bart)


def _bart(path: Path) -> StoredArray:
    header, data = path.with_suffix(".hdr"), path.with_suffix(".cfl")
    if missing := [each for each in (header, data) if not each.is_file()]:
        raise FileNotFoundError(f"{missing[0]} does not exist; BART keeps an array as NAME.hdr and NAME.cfl")
    words = next((line.split() for line in header.read_text("latin-1").splitlines() if not line.startswith("#")), [])
    if not (words and all(word.isdecimal() and int(word) for word in words)):
        raise ValueError(f"{header} does not list an array's dimensions")
    shape = tuple(map(int, words))
    if data.stat().st_size != 8 * math.prod(shape):
        raise ValueError(f"{data} has {data.stat().st_size} bytes, but its header states {8 * math.prod(shape)}")
    return _mapped(str(data), partial(np.memmap, data, "<c8", "r", shape=shape, order="F"), is_bart=True)


def _numpy(path: Path) -> StoredArray:
    mapping = partial(np.lib.format.open_memmap, path, "r")
    try:
        is_numeric = np.issubdtype(mapping().dtype, np.number)
    except ValueError:
        is_numeric = False
    if not is_numeric:
        raise ValueError(f"{path} is not a whole NumPy array of numbers")
    return _mapped(str(path), mapping)


def _matlab_5(path: Path) -> dict[str, StoredArray]:
    """SciPy reads a variable whole. The format holds at most 2 GB in one."""
    load = cache(lambda name: checked(partial(matlab.loadmat, variable_names=[name]))[name])

    def checked(read: Callable[[Path], Any]) -> Any:
        try:
            return read(path)
        except (matlab.MatReadError, ValueError, TypeError, IndexError, OSError, zlib.error) as error:
            raise ValueError(f"{path} is not a whole MATLAB file: {error}") from None

    def read(name: str, index: Index) -> Array:
        return load(name)[index]

    return {
        name: StoredArray(f"{name} in {path}", shape, partial(read, name))
        for name, shape, kind in checked(matlab.whosmat)
        if kind in _MATLAB_NUMBERS
    }


def _matlab_73(path: Path, file: h5py.File) -> dict[str, StoredArray]:
    """HDF5 shows MATLAB's axes in reverse."""

    def read(dataset: h5py.Dataset, index: Index) -> Array:
        return dataset[index[::-1]].T

    return {
        name: StoredArray(f"{name} in {path}", dataset.shape[::-1], partial(read, dataset))
        for name, dataset in file.items()
        if isinstance(dataset, h5py.Dataset)
        and (dataset.dtype.kind in "fic" or dataset.dtype.names == ("real", "imag"))
    }


@contextlib.contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """By their names. The one array of a BART or NumPy file has the name ""."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise ValueError(f"{path} is not an array file: its name must end in {', '.join(SUFFIXES)}")
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist")
    if suffix != ".mat":
        yield {"": _numpy(path) if suffix == ".npy" else _bart(path)}
    elif h5py.is_hdf5(path):
        with open_hdf5(path) as file:
            yield _matlab_73(path, file)
    else:
        yield _matlab_5(path)
