"""Measuring when each contrast was read, from the time stamps of one slice's readouts."""

from collections.abc import Sequence
from typing import Any

import ismrmrd
import numpy as np

from ...mrd.clock import Clock

PAUSE_MS = 100  # between shots


def measured_timing(
    heads: Sequence[ismrmrd.AcquisitionHeader], contrasts: Sequence[int], off_centre: Sequence[float], clock: Clock
) -> dict[str, Any]:
    """Fields of `Timing`, for readouts in their order of arrival. A segmented scan gives its median cycle."""
    times = 1000 * np.array(
        [clock.seconds_between(heads[0].acquisition_time_stamp, h.acquisition_time_stamp) for h in heads]
    )
    if clock.is_coarse or not np.ptp(times):
        return {}
    numbers, distances = np.array(contrasts), np.array(off_centre)
    starts = np.flatnonzero(np.append(True, (np.diff(numbers) != 0) | (np.diff(times) > PAUSE_MS)))
    lengths = np.diff(starts, append=len(times))
    shots = [np.flatnonzero(numbers[starts] == contrast) for contrast in range(numbers.max() + 1)]
    middles = [np.flatnonzero(numbers == c)[distances[numbers == c].argmin()] for c in range(len(shots))]
    centre = round(float(np.median([middle - starts[starts <= middle][-1] for middle in middles])))
    pulses = max(round(float(np.median(lengths))), centre + 1)
    found: dict[str, Any] = {"pulses": pulses, "centre": centre}
    if pulses > 1:
        found["tr_ms"] = round(float((times[starts + lengths - 1] - times[starts]).sum() / (lengths - 1).sum()), 3)
    n_cycles = min(map(len, shots))
    if max(map(len, shots)) == 1:
        return found | {"centres_ms": tuple((times[middles] - times[middles].min()).tolist())}
    cycles = times[starts][[of_contrast[:n_cycles] for of_contrast in shots]]
    offsets, first = np.median(cycles - cycles.min(0), 1), times[starts][shots[cycles[:, 0].argmin()]]
    if len(first) > 1 and offsets.max() < (period := float(np.median(np.diff(first)))):
        found |= {"centres_ms": tuple(offsets.tolist()), "period_ms": period}
    return found
