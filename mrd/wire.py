"""MRD messages on a byte stream. Every length is checked before anything of that size is allocated."""

import ctypes
import io
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any
from xml.etree import ElementTree

import ismrmrd
import numpy as np
from ismrmrd import hdf5

from ..mri.arrays import Array
from .readouts import MrdMessage

MAX_TEXT_BYTES = 16 << 20
MAX_DATA_BYTES = 64 << 20


class Id(IntEnum):
    CONFIG_NAME = 1
    CONFIG_TEXT = 2
    HEADER = 3
    CLOSE = 4
    TEXT = 5
    QUERY = 6
    RESPONSE = 7
    ERROR = 8
    ACQUISITION = 1008
    DEPENDENCY = 1019
    IMAGE = 1022
    WAVEFORM = 1026


@dataclass
class Text:
    """Any message that is not data."""

    id: Id
    content: bytes
    number: int = 0  # of a query


class Reader:
    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream

    def __iter__(self) -> Iterator[MrdMessage]:
        """The messages up to the close message. EOFError if the stream ends before it."""
        while (number := self._number("<H")) != Id.CLOSE:
            if number == Id.ACQUISITION:
                yield self._readout()
            elif number == Id.WAVEFORM:
                head = self._structure(ismrmrd.WaveformHeader)
                yield ismrmrd.Waveform(head, self._array((head.channels, head.number_of_samples), np.uint32))
            elif number == Id.IMAGE:
                yield self._image()
            elif number == Id.CONFIG_NAME:
                yield Text(Id.CONFIG_NAME, self._bytes(1024).partition(b"\0")[0])
            elif number in (Id.CONFIG_TEXT, Id.HEADER, Id.TEXT):
                yield Text(Id(number), self._text("<I"))
            elif number == Id.QUERY:
                _reserved, query = self._number("<Q"), self._number("<Q")
                yield Text(Id.QUERY, self._text("<Q"), query)
            else:
                raise ValueError(
                    f"message id {number} is not one that this server reads; it takes readouts, waveforms and images"
                )

    def _array(self, shape: tuple[int, ...], dtype: Any, most: int = MAX_DATA_BYTES) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > most:
            raise ValueError(f"a message announces {size} bytes; the limit is {most}")
        buffer = np.empty(size, np.uint8)
        if self._stream.readinto(buffer.data) != size:
            raise EOFError("the stream ended without a close message")
        return buffer.view(dtype).reshape(shape)

    def _bytes(self, size: int) -> bytes:
        content = self._stream.read(size)
        if len(content) != size:
            raise EOFError("the stream ended without a close message")
        return content

    def _number(self, layout: str) -> int:
        return struct.unpack(layout, self._bytes(struct.calcsize(layout)))[0]

    def _text(self, length_layout: str) -> bytes:
        return self._array((self._number(length_layout),), np.uint8, MAX_TEXT_BYTES).tobytes().rstrip(b"\0")

    def _structure(self, kind: Any) -> Any:
        return kind.from_buffer_copy(self._bytes(ctypes.sizeof(kind)))

    def _readout(self) -> ismrmrd.Acquisition:
        head = self._structure(ismrmrd.AcquisitionHeader)
        shape = head.active_channels, head.number_of_samples
        points = self._array((head.number_of_samples, head.trajectory_dimensions), np.float32)
        if head.is_flag_set(ismrmrd.ACQ_COMPRESSION1):
            raise ValueError(
                "ZFP-compressed readouts are not supported; send them plain, or with the client's -P or -T"
            )
        if not (head.is_flag_set(ismrmrd.ACQ_COMPRESSION2) and all(shape)):
            return ismrmrd.Acquisition(head, self._array(shape, np.complex64), points)
        head.clear_flag(ismrmrd.ACQ_COMPRESSION2)
        packed = self._array((self._number("<I"),), np.uint8)
        return ismrmrd.Acquisition(
            head, _unpacked(packed, 2 * shape[0] * shape[1]).view(np.complex64).reshape(shape), points
        )

    def _image(self) -> ismrmrd.Image:
        head = self._structure(ismrmrd.ImageHeader)
        try:
            meta, layout = ismrmrd.Meta.deserialize(self._text("<Q")), hdf5.get_hdf5type(head.data_type)
        except (ElementTree.ParseError, AssertionError, TypeError, LookupError):
            raise ValueError("an image has an unknown data type, or attributes that are not MRD's") from None
        pixels = self._array(
            (head.channels, *head.matrix_size[::-1]), f"c{layout.itemsize}" if layout.names else layout
        )
        # ismrmrd cannot hold 32-bit signed pixels.
        return ismrmrd.Image(head, meta=meta, data=pixels.astype(np.float64) if pixels.dtype == np.int32 else pixels)


def _unpacked(packed: Array, count: int) -> Array:
    """The client's -P and -T: a count, a scale and a width, then two's-complement integers, lowest bit first."""
    prefix = struct.Struct("<QfB")
    stated, scale, bits = prefix.unpack_from(packed.data) if len(packed) >= prefix.size else (0, 0, 0)
    if (
        stated != count
        or not 1 <= bits <= 32
        or count * bits > 8 * (len(packed) - prefix.size)
        or 4 * count > MAX_DATA_BYTES
    ):
        raise ValueError("a compressed readout does not have the size that its header states")
    padded = np.concatenate([packed[prefix.size :], np.zeros(8, np.uint8)])
    windows: Array = np.ndarray(len(padded) - 7, "<i8", padded.data, strides=(1,))
    starts = np.arange(count) * bits
    with np.errstate(all="ignore"):
        return (windows[starts >> 3] << (64 - bits - (starts & 7)) >> (64 - bits)).astype(np.float32) / np.float32(
            scale
        )


def encode(message: MrdMessage) -> bytes:
    """One whole message, so that a failure never leaves half of it on the wire."""
    if not isinstance(message, Text):
        packet = io.BytesIO()
        ismrmrd.ProtocolSerializer(packet).serialize(message)
        return packet.getvalue()
    if message.id == Id.CLOSE:
        return struct.pack("<H", Id.CLOSE)
    if message.id == Id.CONFIG_NAME:
        return struct.pack("<H1024s", message.id, message.content)
    if message.id == Id.RESPONSE:
        return struct.pack("<HQQ", message.id, message.number, len(message.content)) + message.content
    layout = "<HQ" if message.id in (Id.ERROR, Id.DEPENDENCY) else "<HI"
    return struct.pack(layout, message.id, len(message.content)) + message.content
