"""A Pulseq sequence's ADC events with their k-space positions, from pypulseq, a piece of the sequence at a time."""

import copy
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pypulseq
from tqdm import tqdm

from ...mri.arrays import Array

BLOCKS_A_PIECE = 256  # pypulseq holds several arrays of every sample that it is given at once
_RF, _ADC = 1, 5  # columns of a block's events
_EXCITATIONS = "excitation", "undefined"


@dataclass
class Adc:
    points: Array  # (samples, 3), in 1/m
    dwell_s: float
    excited_s: float  # the time of the last excitation
    echo_s: float  # from then to the sample nearest k = 0
    excited_hz: float  # that pulse's frequency, which selects its slice
    labels: dict[str, int]


class _NoCache(dict[int, Any]):
    """pypulseq's reader needs a cache of blocks, which would come to hold every pulse's samples."""

    def __setitem__(self, number: int, block: Any) -> None:
        pass

    def __delitem__(self, number: int) -> None:
        pass


def read_sequence(path: Path) -> pypulseq.Sequence:
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist")
    sequence = pypulseq.Sequence()
    sequence.block_cache = _NoCache()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about older formats' defaults, and the file that an error leaves open
        try:
            sequence.read(str(path), detect_rf_use=True, remove_duplicates=False)
            return sequence
        except Exception as error:  # pypulseq's errors share no narrower base
            reason = str(error)[:200]
    raise ValueError(f"{path} is not a Pulseq sequence that pypulseq can read: {reason}")


def _pieces(sequence: pypulseq.Sequence) -> Iterator[pypulseq.Sequence]:
    """Each begins with an excitation, where k starts from 0 anew."""

    def piece(numbers: list[int]) -> pypulseq.Sequence:
        part = copy.copy(sequence)
        part.block_events = {number: sequence.block_events[number] for number in numbers}
        part.block_durations = {number: sequence.block_durations[number] for number in numbers}
        part.block_cache = {}
        return part

    numbers: list[int] = []
    for number, events in tqdm(sequence.block_events.items(), "sequence", unit=" blocks", disable=None, leave=False):
        if len(numbers) >= BLOCKS_A_PIECE and events[_RF] and sequence.get_block(number).rf.use in _EXCITATIONS:
            yield piece(numbers)
            numbers = []
        numbers.append(number)
    yield piece(numbers)


def adc_events(sequence: pypulseq.Sequence) -> Iterator[Adc]:
    start_s, labels = 0.0, dict[str, int]()
    for piece in _pieces(sequence):
        adcs = [piece.get_block(number).adc for number, events in piece.block_events.items() if events[_ADC]]
        courses = piece.evaluate_labels(dict(labels), "adc")
        if adcs:
            points, *_, times_s = piece.calculate_kspace()
            excited_s, pulses, *_ = piece.rf_times()
            # A noise readout may come before any excitation.
            excited_s, excited_hz = np.append(0, excited_s), np.append(0, pulses[0])
            ends = np.cumsum([adc.num_samples for adc in adcs], dtype=int)[:-1]
            parts = zip(adcs, np.split(points.T.astype(np.float32), ends), np.split(times_s, ends), strict=True)
            for number, (adc, adc_points, adc_s) in enumerate(parts):
                pulse = np.searchsorted(excited_s, adc_s[0]) - 1
                echo_s = adc_s[np.square(adc_points).sum(1).argmin()] - excited_s[pulse]
                now = {name: int(course[number]) for name, course in courses.items()}
                yield Adc(adc_points, adc.dwell, start_s + excited_s[pulse], echo_s, excited_hz[pulse], now)
        start_s, labels = start_s + sum(piece.block_durations.values()), piece.evaluate_labels(labels)
