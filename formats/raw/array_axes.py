"""What the axes of k-space and of its trajectory mean: as told, by BART's convention, or by their lengths and data."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...mri.arrays import Array
from .array_files import StoredArray

RADIAL_AXES = "sample", "spoke", "coil", "frame", "contrast", "slice"
CARTESIAN_AXES = "sample", "line", "partition", "coil", "frame", "contrast", "slice"
N_INSPECTED = 16  # readouts, of those that settle an axis
MIN_STEPS = 4  # along an axis that could be the samples
MIN_PEAK = 3  # the echo, times a readout's median
_BART_OUTER = {3: "coil", 5: "contrast", 10: "frame", 13: "slice"}
_BART_RADIAL = {0: "coordinate", 1: "sample", 2: "spoke", **_BART_OUTER}
_BART_CARTESIAN = {0: "sample", 1: "line", 2: "partition", **_BART_OUTER}


@dataclass
class NamedArray:
    stored: StoredArray
    places: Mapping[str, int]  # of the named axes; all others have length 1

    def length(self, name: str) -> int:
        return self.stored.shape[self.places[name]] if name in self.places else 1

    def take(self, at: Mapping[str, int], **ranges: slice) -> Array:
        """Along the axes of `ranges`, in their order. Any other axis is at its place in `at`, or at 0."""
        index = [slice(1)] * len(self.stored.shape)
        for name, place in self.places.items():
            start = at.get(name, 0) if self.length(name) > 1 else 0
            index[place] = ranges.get(name, slice(start, start + 1))
        values, present = self.stored[tuple(index)], [self.places[name] for name in ranges if name in self.places]
        shape = [values.shape[self.places[name]] if name in self.places else 1 for name in ranges]
        return np.moveaxis(values, present, range(len(present))).reshape(shape)

    def __str__(self) -> str:
        return ", ".join(f"{name} {self.length(name)}" for name in sorted(self.places, key=self.places.__getitem__))


def _long_axes(stored: StoredArray) -> list[int]:
    return [place for place, length in enumerate(stored.shape) if length > 1]


def _unclear(stored: StoredArray, reason: str) -> ValueError:
    lengths = " x ".join(str(stored.shape[place]) for place in _long_axes(stored))
    return ValueError(
        f"{stored.name} is {lengths}, and {reason}; name these axes in order with --axes, from "
        f"{', '.join(RADIAL_AXES)}, or with line and partition in place of spoke"
    )


def _by_bart(stored: StoredArray, names: Mapping[int, str]) -> NamedArray:
    if unknown := [place for place in _long_axes(stored) if place not in names]:
        raise _unclear(stored, f"BART's dimension {unknown[0]} has no meaning here")
    return NamedArray(stored, {names[place]: place for place in _long_axes(stored)})


def _as_told(stored: StoredArray, names: Sequence[str]) -> NamedArray:
    """Axes of length 1 may be named or left out."""
    places = range(len(stored.shape)) if len(names) == len(stored.shape) else _long_axes(stored)
    known = RADIAL_AXES if "spoke" in names else CARTESIAN_AXES
    if not (len(names) == len(places) == len(set(names) & set(known)) and set(known[:2]) <= set(names)):
        raise _unclear(stored, f"{','.join(names)} does not name each axis once, with sample and either spoke or line")
    return NamedArray(stored, dict(zip(names, places, strict=True)))


def points_of(trajectory: NamedArray, at: Mapping[str, int], spokes: slice) -> Array:
    """(spokes, samples, 2 or 3). A trajectory without an axis of coordinates is kx + i ky."""
    values = trajectory.take(at, spoke=spokes, sample=slice(None), coordinate=slice(None))
    return values.real if "coordinate" in trajectory.places else np.concatenate([values.real, values.imag], -1)


def _unevenness(trajectory: NamedArray) -> float:
    """Of the steps from sample to sample. It is 0 along a spoke, and not across the spokes."""
    steps = np.diff(points_of(trajectory, {}, slice(1))[0], axis=0)
    size = np.abs(steps).sum(1).mean()
    return np.median(np.abs(np.diff(steps, axis=0)).sum(1)) / size if len(steps) >= MIN_STEPS and size else np.inf


def _readings(trajectory: StoredArray) -> list[tuple[dict[str, int], list[int]]]:
    """Each way to take it as a trajectory: the axes of the coordinates and of the samples, and the other axes."""
    axes = _long_axes(trajectory)
    starts = [{"coordinate": place} for place in axes[:1] + axes[1:][-1:] if trajectory.shape[place] in (2, 3)]
    if trajectory.is_complex and trajectory[tuple(slice(N_INSPECTED) for _ in trajectory.shape)].imag.any():
        starts = [{}]
    readings = []
    for start in starts:
        if len(others := [place for place in axes if place not in start.values()]) > 1:
            sample = min(others, key=lambda place: _unevenness(NamedArray(trajectory, start | {"sample": place})))
            readings.append((start | {"sample": sample}, [place for place in others if place != sample]))
    if not readings:
        raise ValueError(
            f"{trajectory.name} is no trajectory: --trajectory takes spokes and samples of kx + i ky, "
            "or with 2 or 3 coordinates along the first or last axis"
        )
    return readings


def _trajectory_like(stored: StoredArray, kspace: NamedArray) -> NamedArray:
    """Its further axes are those of k-space with their lengths, in k-space's order where lengths are equal."""
    names = sorted(kspace.places.keys() - {"sample", "coil"}, key=kspace.places.__getitem__)
    for places, others in _readings(stored):
        for chosen in itertools.permutations(names, len(others)):
            named = NamedArray(stored, places | dict(zip(chosen, others, strict=True)))
            if "spoke" in chosen and all(named.length(name) == kspace.length(name) for name in ("sample", *chosen)):
                return named
    raise ValueError(f"{stored.name} has the shape {stored.shape}, which does not fit k-space of {kspace}; see --axes")


def _has_echoes(kspace: NamedArray) -> bool:
    """Whether the first readouts each have an echo, all within an eighth of their length."""
    readouts = np.abs(kspace.take({}, spoke=slice(N_INSPECTED), sample=slice(None)))
    peaks = readouts.argmax(1)
    is_peak = readouts.max(1) > MIN_PEAK * np.median(readouts, 1)
    return bool(is_peak.all() and np.ptp(peaks) <= readouts.shape[1] // 8)


def _by_trajectory(stored: StoredArray, trajectory: StoredArray) -> NamedArray:
    places, others = _readings(trajectory)[0]
    axes, lengths = _long_axes(stored), [trajectory.shape[place] for place in (places["sample"], *others)]
    if len(others) > 1 or len(axes) > 3:
        raise _unclear(stored, "it has more axes than samples, spokes and coils")
    fitting = [
        NamedArray(stored, dict(zip(("sample", "spoke", "coil"), order, strict=False)))
        for order in itertools.permutations(axes)
        if [stored.shape[place] for place in order[:2]] == lengths
    ]
    if not fitting:
        raise _unclear(stored, "the trajectory has {} samples and {} spokes".format(*lengths))
    if len(fitting) > 1 and len(fitting := list(filter(_has_echoes, fitting))) != 1:
        raise _unclear(stored, "axes of equal length cannot be told apart")
    return fitting[0]


def named_axes(
    stored: StoredArray, trajectory: StoredArray | None, names: Sequence[str] | None
) -> tuple[NamedArray, NamedArray | None]:
    if names:
        kspace = _as_told(stored, names)
    elif stored.is_bart:
        kspace = _by_bart(stored, _BART_RADIAL if stored.shape[0] == 1 else _BART_CARTESIAN)
    elif trajectory:
        kspace = _by_trajectory(stored, trajectory)
    else:
        raise _unclear(stored, "without --trajectory nothing says which axis is which")
    if not ("sample" in kspace.places and {"spoke", "line"} & kspace.places.keys()):
        raise _unclear(stored, "it needs samples, and spokes or lines")
    if trajectory and "spoke" not in kspace.places:
        raise _unclear(stored, "it has a trajectory but no spokes")
    return kspace, _trajectory_like(trajectory, kspace) if trajectory else None
