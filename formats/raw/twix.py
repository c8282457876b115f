"""Siemens twix files (.dat) of the software lines VB to XA, read a block at a time through twixtools."""

import contextlib
import io
import itertools
import struct
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import ismrmrd
import numpy as np
import twixtools
from twixtools.mdb import Mdb

from ...mrd.readouts import MrdMessage, is_imaging
from .pulseq import PulseqScan
from .source import Source, log, to_xml, warn_cut_short
from .twix_blocks import readout_of, waveforms_of
from .twix_protocol import Protocol

_DAMAGE = ValueError, LookupError, TypeError, ArithmeticError, struct.error  # what twixtools raises on a bad file


@dataclass
class _Measurement:
    protocol: Protocol
    start: int  # of its blocks in the file
    end: int
    is_ve: bool  # VD or later, whose files hold the adjustments too
    is_cut_short: bool = False

    def blocks(self, file: BinaryIO) -> Iterator[Mdb]:
        """twixtools would keep every block's header in a list, so that memory grew with the file."""
        place, size = self.start, file.seek(0, io.SEEK_END)
        while place < min(self.end, size):
            file.seek(place)
            try:
                with np.errstate(over="raise"):
                    block = Mdb(file, self.is_ve)
                    length = int(block.dma_len)
            except _DAMAGE:
                break
            if block.is_flag_set("ACQEND"):
                return
            has_content = length if block.is_flag_set("SYNCDATA") else block.mdh.UsedChannels and block.data_len
            if not has_content or (place := place + length) > size:
                break
            yield block
        self.is_cut_short = True


def _measurements(path: Path) -> list[_Measurement]:
    found = []
    # twixtools prints its complaints, and leaves the file open after an error.
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(*_DAMAGE, OSError):
        warnings.simplefilter("ignore")
        found = twixtools.read_twix(str(path), parse_data=False, parse_geometry=False, verbose=False)
    if not (found and all("MeasYaps" in each["hdr"] for each in found)):
        raise ValueError(f"{path} has no whole Siemens protocol: it is damaged or cut short; export it again")
    measurements = []
    for each in found:
        entry = each.get("raidfile_hdr")
        start, length = (0, path.stat().st_size) if entry is None else (int(entry["off_"]), int(entry["len_"]))
        measurements.append(
            _Measurement(Protocol(each["hdr"]), start + len(each["hdr_str"]), start + length, entry is not None)
        )
    return measurements


def _readouts(measurement: _Measurement, file: BinaryIO) -> Iterator[ismrmrd.Acquisition]:
    blocks = (block for block in measurement.blocks(file) if not block.is_flag_set("SYNCDATA"))
    return (readout_of(block, measurement.protocol) for block in blocks)


def _noise(
    adjustment: _Measurement, file: BinaryIO, names: list[str], n_channels: int
) -> Iterator[ismrmrd.Acquisition]:
    """An earlier measurement's noise readouts on the scan's channels, whose `names` may be unknown."""
    measured, selection = adjustment.protocol.coil_names, None
    if not set(names) <= set(measured or names):
        return
    by_name = bool(measured) and len(names) == n_channels
    rows = [measured.index(name) for name in names] if by_name else list(range(n_channels))
    for block in adjustment.blocks(file):
        if block.is_flag_set("NOISEADJSCAN") and block.mdh.UsedChannels == (len(measured) if by_name else n_channels):
            selection = block.mdh.CoilSelect if selection is None else selection
            if block.mdh.CoilSelect == selection:  # the body coil follows, as another selection
                readout = readout_of(block, adjustment.protocol)
                head = readout.getHead()
                head.active_channels = n_channels
                yield ismrmrd.Acquisition(head, readout.data[rows])


def _latest_noise(
    earlier: list[_Measurement], file: BinaryIO, names: list[str], n_channels: int
) -> Iterator[ismrmrd.Acquisition]:
    for adjustment in reversed(earlier):
        readouts = _noise(adjustment, file, names, n_channels)
        if (first := next(readouts, None)) is not None:
            yield from itertools.chain([first], readouts)
            return
    if earlier:
        log.warning("no earlier measurement in the file has noise of this scan's channels")


def _messages(path: Path, scan: _Measurement, file: BinaryIO) -> Iterator[tuple[MrdMessage, float]]:
    warned = False
    for block in scan.blocks(file):
        share = (block.mem_pos - scan.start) / (scan.end - scan.start)
        if not block.is_flag_set("SYNCDATA"):
            yield readout_of(block, scan.protocol), share
            continue
        try:
            yield from ((waveform, share) for waveform in waveforms_of(block, scan.protocol))
        except _DAMAGE as error:
            if not warned:
                log.warning("physiological signals were left out: %s", error)
            warned = True
    if scan.is_cut_short:
        warn_cut_short(path)


@contextlib.contextmanager
def open_twix(
    path: Path, seq: Path | None = None, measurement: int | None = None, repeats: str | None = None
) -> Iterator[Source]:
    """The last measurement, or that of this number from 1, after the noise of an earlier one.

    `seq` is the Pulseq sequence that it ran; see `PulseqScan` for `repeats`.
    """
    measurements = _measurements(path)
    if (measurement or 0) > len(measurements):
        names = ", ".join(f"{n} ({each.protocol.text('tProtocolName')})" for n, each in enumerate(measurements, 1))
        raise ValueError(f"{path} has no measurement {measurement}; --measurement takes {names}")
    *earlier, scan = measurements[:measurement]
    protocol = scan.protocol
    if protocol.is_pulseq and not seq:
        raise ValueError(
            f"{path} ran a Pulseq sequence, which its protocol does not describe; give the file with --seq"
        )
    if repeats and not seq:
        raise ValueError("--repeats is for a Pulseq sequence; give it with --seq")
    with path.open("rb") as file, contextlib.ExitStack() as stack:
        first = next(filter(is_imaging, _readouts(scan, file)), None)
        if first is None:
            raise ValueError(f"{path} holds no imaging readouts in that measurement; choose another with --measurement")
        messages = _messages(path, scan, file)
        if seq:
            pulseq = stack.enter_context(contextlib.closing(PulseqScan(seq, protocol, repeats)))
            header = protocol.header(pulseq.encoding, first.active_channels)
            header.sequenceParameters, messages = pulseq.timing, pulseq.described(messages)
        else:
            header = protocol.header(protocol.encoding(first), first.active_channels)
            header.sequenceParameters, header.userParameters = protocol.timing(), protocol.user_parameters()
        noise = _latest_noise(earlier, file, protocol.coil_names, first.active_channels)
        yield Source(to_xml(header), itertools.chain(((readout, 0.0) for readout in noise), messages))
