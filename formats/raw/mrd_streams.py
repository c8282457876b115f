"""Files that hold an MRD stream: version 1's messages, or version 2's binary format through its makers' package."""

import contextlib
import dataclasses
import enum
import importlib
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import ismrmrd
import numpy as np
from ismrmrd import xsd

from ...mrd.header import Header
from ...mrd.readouts import MrdMessage
from ...mrd.wire import Id, Reader, Text
from .source import Source, log, warn_cut_short

NAMESPACE = "http://www.ismrm.org/ISMRMRD"


def _raw_data(path: Path, file: BinaryIO, messages: Iterator[Any]) -> Iterator[tuple[MrdMessage, float]]:
    size, n_others = path.stat().st_size, 0
    try:
        for message in messages:
            if isinstance(message, ismrmrd.Acquisition | ismrmrd.Waveform):
                yield message, file.tell() / size
            else:
                n_others += 1
    except (EOFError, BufferError):  # mrd-python raises the second where a file ends within an array
        warn_cut_short(path)
    if n_others:
        log.warning("%d messages that are neither readouts nor waveforms were left out", n_others)


@contextlib.contextmanager
def open_stream(path: Path) -> Iterator[Source]:
    with path.open("rb") as file:
        messages, header = iter(Reader(file)), None
        with contextlib.suppress(EOFError):
            header = next((each for each in messages if not isinstance(each, Text) or each.id == Id.HEADER), None)
        if not isinstance(header, Text):
            raise ValueError(f"{path} begins like an MRD stream, but has no header before its data")
        Header.parse(header.content)
        yield Source(header.content, _raw_data(path, file, messages))


def _plain(name: str) -> str:
    """The two versions' names differ only in their case and their underscores."""
    return name.replace("_", "").lower()


def _add_elements(parent: ElementTree.Element, record: Any, kind: type) -> None:
    """The fields of version 2's `record`, with the names and in the order of version 1's `kind`."""
    values, hints = {_plain(name): value for name, value in vars(record).items()}, typing.get_type_hints(kind)
    for field in dataclasses.fields(kind):
        field_type = next(
            (each for each in typing.get_args(hints[field.name]) if each is not type(None)), hints[field.name]
        )
        found = values.get(_plain(field.name))
        for value in found if isinstance(found, list) else [found] * (found is not None):
            element = ElementTree.SubElement(parent, field.metadata.get("name", field.name))
            if dataclasses.is_dataclass(field_type):
                _add_elements(element, value, typing.cast(type, field_type))
            elif isinstance(value, enum.Enum):
                choices = (
                    {_plain(choice.name): choice.value for choice in field_type}
                    if issubclass(field_type, enum.Enum)
                    else {}
                )
                element.text = choices.get(_plain(value.name), value.name)
            else:
                element.text = str(value)


def _copy_fields(record: Any, structure: Any) -> None:
    """Those that version 1's `structure` has too, as far as its arrays reach."""
    for name, _ in structure._fields_:
        value, target = getattr(record, name, None), getattr(structure, name)
        if isinstance(value, list | np.ndarray):
            count = min(len(value), len(target))
            target[:count] = np.asarray(value)[:count].tolist()
        elif isinstance(value, int | float | np.number):
            setattr(structure, name, value)
        elif name == "idx":
            _copy_fields(value, target)


def _version_1(item: Any) -> MrdMessage | None:
    record = item.value
    if item.tag == "Acquisition":
        readout = ismrmrd.Acquisition.from_array(record.data, record.trajectory.T if record.trajectory.size else None)
        _copy_fields(record.head, readout._head)
        return readout
    if item.tag == "WaveformUint32":
        names = "flags", "measurement_uid", "scan_counter", "time_stamp", "sample_time_us", "waveform_id"
        return ismrmrd.Waveform.from_array(record.data, **{name: getattr(record, name) for name in names})
    return None


@contextlib.contextmanager
def open_version_2(path: Path) -> Iterator[Source]:
    mrd = importlib.import_module("mrd")  # mrd-python; mypy would take that name for this project's folder
    with path.open("rb") as file:
        try:
            reader = mrd.BinaryMrdReader(file)
            header = reader.read_header()
        except (RuntimeError, EOFError, ValueError, BufferError):
            raise ValueError(
                f"{path} is damaged, or not of MRD 2.1's schema; have its own tools write it as version 1"
            ) from None
        if header is None:
            raise ValueError(f"{path} has no header")
        root = ElementTree.Element("ismrmrdHeader", xmlns=NAMESPACE)
        _add_elements(root, header, xsd.ismrmrdHeader)
        xml = ElementTree.tostring(root, "utf-8", xml_declaration=True)
        yield Source(xml, _raw_data(path, file, map(_version_1, reader.read_data())))
