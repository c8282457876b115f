"""Raw data in MRD's HDF5 files, read and written in blocks."""

import contextlib
import dataclasses
import heapq
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import ismrmrd
import numpy as np
from ismrmrd import hdf5

from ..mri.arrays import Array
from .header import Header
from .noise_store import Noise, with_readout
from .readouts import MrdMessage

BLOCK = 64
SPARE_BYTES = 128 << 10  # for what HDF5 adds to a flush: a chunk of each table, heaps and index nodes
ATTACHMENT_FORMAT = 1
_NOISE = "kostal_noise"
DISK_ERRORS = OSError, RuntimeError  # h5py raises both


def fields_by_name(records: Array, layout: np.dtype[Any]) -> Array:
    """The records in `layout`, whatever their own padding and order."""
    result = np.zeros(len(records), layout)
    for name in layout.names or ():
        if name in (records.dtype.names or ()):
            result[name] = fields_by_name(records[name], layout[name]) if layout[name].names else records[name]
    return result


class RawFile:
    """One scan of a file, opened read-only. Use it in a `with` statement."""

    def __init__(self, path: Path, group: str | None = None) -> None:
        self.path = path
        self._file = open_hdf5(path)
        try:
            self.groups = scan_groups(self._file)
            self._group = self._file[self._chosen(group)]
            self.xml = bytes(np.ravel(self._group["xml"][()])[0])
            self.header = Header.parse(self.xml)
            self.n_readouts = len(self._group.get("data", ()))
        except BaseException:
            self._file.close()
            raise

    def _chosen(self, group: str | None) -> str:
        if not self.groups:
            raise ValueError(f"{self.path} is HDF5 but not MRD raw data: no group holds an `xml` header")
        if group is not None and group.strip("/") not in self.groups:
            raise ValueError(f"{self.path} has no scan in group {group}; it has {', '.join(self.groups)}")
        if group is None and len(self.groups) > 1 and "dataset" not in self.groups:
            raise ValueError(f"{self.path} holds several scans ({', '.join(self.groups)}); choose one with --group")
        return group or ("dataset" if "dataset" in self.groups else self.groups[0])

    def __enter__(self) -> "RawFile":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def messages(self) -> Iterator[MrdMessage]:
        """Readouts and waveforms, merged by their time stamps."""
        first, clock = list[int](), self.header.clock

        def time_of(message: MrdMessage) -> float:
            stamp = message.time_stamp if isinstance(message, ismrmrd.Waveform) else message.acquisition_time_stamp
            first[:] = first or [stamp]
            return clock.seconds_between(first[0], stamp) / clock.tick_s  # in ticks, whose length may yet be revised

        return heapq.merge(self.readouts(), self.waveforms(), key=time_of)

    def readouts(self) -> Iterator[ismrmrd.Acquisition]:
        for number, head, record in self._records("data", hdf5.acquisition_header_dtype):
            header = ismrmrd.AcquisitionHeader.from_buffer_copy(head)
            samples, points = (np.asarray(record[name], np.float32) for name in ("data", "traj"))
            n_samples = header.number_of_samples
            if (len(samples), len(points)) != (
                2 * header.active_channels * n_samples,
                header.trajectory_dimensions * n_samples,
            ):
                raise ValueError(f"readout {number} of {self.path} does not have the size that its header states")
            data = samples.view(np.complex64).reshape(header.active_channels, n_samples)
            yield ismrmrd.Acquisition(header, data, points.reshape(n_samples, header.trajectory_dimensions))

    def waveforms(self) -> Iterator[ismrmrd.Waveform]:
        for _, head, record in self._records("waveforms", hdf5.waveform_header_dtype):
            yield ismrmrd.Waveform(head, record["data"])

    def _records(self, name: str, layout: np.dtype[Any]) -> Iterator[tuple[int, bytes, Any]]:
        table = self._group.get(name)
        if table is None:
            return
        needed = {"head", "data", "traj"} if name == "data" else {"head", "data"}
        if not (isinstance(table, h5py.Dataset) and needed <= set(table.dtype.names or ())):
            raise ValueError(f"{self.path} is not MRD raw data: `{name}` is not a table of readouts")
        for start in range(0, len(table), BLOCK):
            records = table[start : start + BLOCK].ravel()
            heads = fields_by_name(records["head"], layout)
            for index, record in enumerate(records):
                yield start + index, heads[index].tobytes(), record

    def noise(self) -> Noise | None:
        """The noise that the file's noise readouts measure."""
        noise = None
        for readout in self.readouts():
            if readout.is_flag_set(ismrmrd.ACQ_IS_NOISE_MEASUREMENT):
                noise = with_readout(noise, readout, self.header)
        return noise

    def attached_noise(self) -> Noise | None:
        """The separate noise scan that the server held for this scan."""
        fields = self.attachment(_NOISE, [field.name for field in dataclasses.fields(Noise)])
        return Noise(**fields) if fields else None

    def attachment(self, name: str, needed: Iterable[str]) -> dict[str, Any] | None:
        """What `RawWriter.attach` stored under this name."""
        if not isinstance(group := self._group.get(name), h5py.Group):
            return None
        if group.attrs.get("format") != ATTACHMENT_FORMAT or not set(needed) <= set(group):
            raise ValueError(f"{self.path} has a damaged `{name}`, or one of a later format; update kostal-gadgets")
        return {key: _field(table) for key, table in group.items()}


def _field(table: h5py.Dataset) -> Any:
    if h5py.check_string_dtype(table.dtype):
        return np.asarray(table.asstr()[()]).tolist()
    return table[()] if table.ndim and table.size else table[()].tolist()


def open_hdf5(path: Path) -> h5py.File:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is a folder, not a file" if path.is_dir() else f"{path} does not exist")
    if not path.stat().st_size:
        raise ValueError(f"{path} is empty")
    try:
        return h5py.File(path, "r")
    except OSError as error:
        if not h5py.is_hdf5(path):
            raise ValueError(
                f"{path} is not an MRD file: it is not HDF5; `kostal convert` reads other raw data"
            ) from None
        raise ValueError(f"{path} is damaged or in use: {error}") from None


def scan_groups(file: h5py.File) -> list[str]:
    """The groups, up to two deep, that hold a header."""
    groups = [group for group in file.values() if isinstance(group, h5py.Group)]
    groups += [child for group in groups for child in group.values() if isinstance(child, h5py.Group)]
    return [group.name[1:] for group in groups if isinstance(group.get("xml"), h5py.Dataset) and group["xml"].size]


def image_groups(file: h5py.File) -> list[h5py.Group]:
    """The image series in a file's top groups, as `kostal recon` and the Gadgetron client write them."""
    groups = [child for group in file.values() if isinstance(group, h5py.Group) for child in group.values()]
    return [group for group in groups if isinstance(group, h5py.Group) and {"header", "data"} <= set(group)]


def read_images(path: Path, group: str | None = None) -> Iterator[ismrmrd.Image]:
    """The images of a file, series by series."""
    with open_hdf5(path) as file:
        found = [series for series in image_groups(file) if group in (None, series.parent.name[1:])]
        if not found:
            raise ValueError(f"{path} holds no MRD images")
        if len(parents := sorted({series.parent.name[1:] for series in found})) > 1:
            raise ValueError(f"{path} holds the images of several runs ({', '.join(parents)}); choose one with --group")
        for series in found:
            for number, head in enumerate(fields_by_name(series["header"][()].ravel(), hdf5.image_header_dtype)):
                pixels = series["data"][number]
                if pixels.dtype.names:
                    pixels = (pixels["real"] + 1j * pixels["imag"]).astype(np.complex64)
                text = series["attributes"][number] if "attributes" in series else b""
                meta = ismrmrd.Meta.deserialize(text.rstrip(b"\0")) if text.strip(b"\0") else ismrmrd.Meta()
                yield ismrmrd.Image(ismrmrd.ImageHeader.from_buffer_copy(head.tobytes()), meta=meta, data=pixels)


def append_rows(group: h5py.Group, name: str, rows: Array) -> None:
    """Grow a table along its first axis, making it if need be."""
    if name not in group:
        each = rows.shape[1:]
        group.create_dataset(name, (0, *each), rows.dtype, maxshape=(None, *each), chunks=(1 if each else BLOCK, *each))
    table = group[name]
    table.resize(len(table) + len(rows), 0)
    table[-len(rows) :] = rows


class RawWriter:
    """Writes a scan as the converters do. What has been flushed survives a crash of the process, and a full disk.

    A write that fails inside HDF5 ruins the whole file, so the room for each flush is taken from the disk beforehand.
    """

    FLUSH_EVERY = 10

    def __init__(self, path: Path, xml: bytes) -> None:
        self._path = path
        self._waiting: dict[str, list[tuple[Any, ...]]] = {"data": [], "waveforms": []}
        self._file = h5py.File(path, "w")
        try:
            self._reserve(len(xml))
            self._group = self._file.create_group("dataset")
            self._group.create_dataset("xml", data=[xml.partition(b"\0")[0]], dtype=h5py.string_dtype("ascii"))
            self._file.flush()
        except BaseException:
            with contextlib.suppress(*DISK_ERRORS):
                self._file.close()
            raise

    def add(self, message: MrdMessage) -> None:
        if isinstance(message, ismrmrd.Acquisition):
            head = np.frombuffer(message._head, hdf5.acquisition_header_dtype)[0]
            self._waiting["data"].append((head, message.traj.ravel(), message.data.ravel().view(np.float32)))
        elif isinstance(message, ismrmrd.Waveform):
            self._waiting["waveforms"].append(
                (np.frombuffer(message._head, hdf5.waveform_header_dtype)[0], message.data.ravel())
            )
        if sum(map(len, self._waiting.values())) >= self.FLUSH_EVERY:
            self._flush()

    def attach(self, name: str, fields: Mapping[str, Any]) -> None:
        """Keep numbers, arrays, texts and lists of texts beside the readouts, where other programs ignore them."""
        self._reserve(sum(np.asarray(value).nbytes for value in fields.values()))
        group = self._group.create_group(name)
        group.attrs["format"] = ATTACHMENT_FORMAT
        group.update(fields)
        self._file.flush()

    def attach_noise(self, noise: Noise) -> None:
        self.attach(_NOISE, dataclasses.asdict(noise))

    def _reserve(self, n_bytes: int) -> None:
        """Lengthen the file with zeros, which HDF5 then overwrites. Its heaps grow by doubling."""
        end = self._file.id.get_filesize() + 2 * n_bytes + SPARE_BYTES
        with self._path.open("ab") as file:
            file.write(bytes(max(0, end - file.tell())))

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, {name: [] for name in self._waiting}
        self._reserve(sum(part.nbytes for rows in waiting.values() for row in rows for part in row))
        for name, layout in ("data", hdf5.acquisition_dtype), ("waveforms", hdf5.waveform_dtype):
            if waiting[name]:
                append_rows(self._group, name, np.array(waiting[name], layout))
        self._file.flush()

    def close(self) -> None:
        try:
            self._flush()
        finally:
            used = self._file.id.get_filesize()
            self._file.close()
            os.truncate(self._path, min(used, self._path.stat().st_size))
