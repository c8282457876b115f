"""K-space in a plain array, as the readouts and the header of a transverse scan."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import ismrmrd
import numpy as np
from ismrmrd import xsd
from scipy import fft

from ...mrd.clock import TICK_S
from ...mri.arrays import Array, crop
from .array_axes import NamedArray, named_axes, points_of
from .array_files import StoredArray, open_arrays
from .source import N_COUNTS, Encoding, Source, even_side, to_xml

BLOCK_BYTES = 8 << 20  # of k-space, read at a time
KSPACE_NAMES = "kspace", "kdata", "ksp", "data", "rawdata", "raw"
TRAJECTORY_NAMES = "trajectory", "traj", "ktraj", "k"
CYCLES_PER_PIXEL_REACH = 0.2, 0.56  # a trajectory that ends here is left as it is
MIN_SIDE = 16  # a trajectory that would give a smaller matrix is not in cycles per field of view
MAX_OUTER_SHARE = 0.05  # of the projections' power, beyond the central half, if the readouts are oversampled
MAX_DELAY = 4  # samples; an echo further from the middle is asymmetric


@dataclass(frozen=True)
class ArrayOptions:
    """What the array does not say. Each is the `kostal convert` option of its name."""

    trajectory: Path | None = None
    axes: Sequence[str] | None = None
    variable: str | None = None
    trajectory_variable: str | None = None
    tr_ms: float | None = None
    matrix: int | None = None
    fov_mm: float | None = None


def _tables(arrays: Mapping[str, StoredArray]) -> dict[str, StoredArray]:
    """Those with two long axes or more, rather than a script's numbers and lists."""
    return {name: array for name, array in arrays.items() if sum(length > 1 for length in array.shape) > 1}


def _chosen(arrays: Mapping[str, StoredArray], told: str | None, usual: Sequence[str], option: str) -> StoredArray:
    """As told, or the only one of a usual name, or the only table."""
    large = _tables(arrays)
    names = [told] if told else [name for name in large if name.lower() in usual] or list(large or arrays)
    if len(names) == 1 and names[0] in arrays:
        return arrays[names[0]]
    listed = ", ".join(f"{name} {array.shape}" for name, array in large.items() if name) or "no named array"
    raise ValueError(f"the file holds {listed}; choose one with {option}")


class _Scan:
    def __init__(self, kspace: NamedArray, trajectory: NamedArray | None, options: ArrayOptions) -> None:
        self._kspace, self._trajectory, self._tr_ms = kspace, trajectory, options.tr_ms or 0
        self._along = "spoke" if "spoke" in kspace.places else "line"
        self._n_samples, self.n_coils = kspace.length("sample"), kspace.length("coil")
        if any(kspace.length(name) >= N_COUNTS for name in kspace.places.keys() - {"spoke", "frame"}):
            raise ValueError(f"k-space of {kspace} has an axis that MRD cannot count; check --axes")
        self._block = max(1, BLOCK_BYTES // (8 * self._n_samples * self.n_coils))
        self._centre, self._divisor = self._n_samples // 2, 1.0
        self.encoding = self._radial(options) if self._along == "spoke" else self._cartesian(options)

    def _counts(self) -> dict[str, int]:
        return {name: self._kspace.length(name) for name in ("slice", "contrast")}

    def _radial(self, options: ArrayOptions) -> Encoding:
        suitable = self._inspect_spokes()
        side = options.matrix or suitable
        width = options.fov_mm or side
        return Encoding("radial", (side, side, 1), (width, width, width / side), counts=self._counts())

    def _cartesian(self, options: ArrayOptions) -> Encoding:
        columns, lines, partitions = options.matrix or self._n_samples, *map(self._kspace.length, ("line", "partition"))
        pixel_mm = (options.fov_mm or columns) / columns
        steps = {"kspace_encoding_step_1": lines, "kspace_encoding_step_2": partitions}
        height, depth = lines * pixel_mm, partitions * pixel_mm
        return Encoding(
            "cartesian",
            (columns, lines, partitions),
            (columns * pixel_mm, height, depth),
            ((self._n_samples, lines, partitions), (self._n_samples * pixel_mm, height, depth)),
            self._counts() | steps | {"repetition": self._kspace.length("frame")},
            {name: count // 2 for name, count in steps.items()},
        )

    def _samples(self, at: Mapping[str, int], start: int) -> Array:
        """(readouts, coils, samples)."""
        ranges = {self._along: slice(start, start + self._block), "coil": slice(None), "sample": slice(None)}
        return self._kspace.take(at, **ranges).astype(np.complex64, copy=False)

    def _inspect_spokes(self) -> int:
        """Find the echo and the trajectory's unit from the first spokes, and return the matrix that suits them."""
        samples = np.nan_to_num(self._samples({}, 0).astype(complex), posinf=0, neginf=0)
        if not self._trajectory:
            peak = int(np.abs(samples).sum((0, 1)).argmax())
            self._centre = peak if peak and abs(peak - self._centre) > MAX_DELAY else self._centre
            return _side_for(samples, 2 * max(self._centre, self._n_samples - self._centre))
        radii, step = _radii_and_step(self._trajectory, self._block)
        self._centre = int(radii.mean(0).argmin())
        if CYCLES_PER_PIXEL_REACH[0] < radii.max() < CYCLES_PER_PIXEL_REACH[1]:
            return _side_for(samples, even_side(0.5 / step))
        n_whole = even_side(radii.max() / step)
        self._divisor = n_whole * step
        is_cycles_per_fov = round(step, 2) <= 1 and self._divisor >= MIN_SIDE  # as in BART
        return round(self._divisor) if is_cycles_per_fov else _side_for(samples, n_whole)

    def messages(self) -> Iterator[tuple[ismrmrd.Acquisition, float]]:
        outer, n_along = ("slice", "contrast", "frame", "partition"), self._kspace.length(self._along)
        lengths = [self._kspace.length(name) for name in outer]
        numbers = itertools.count()
        for places in itertools.product(*map(range, lengths)):
            at = dict(zip(outer, places, strict=True))
            for start in range(0, n_along, self._block):
                samples = self._samples(at, start)
                spokes = slice(start, start + self._block)
                trajectory = points_of(self._trajectory, at, spokes) if self._trajectory else None
                for row, (data, number) in enumerate(zip(samples, numbers, strict=False)):
                    share = number / (n_along * math.prod(lengths))
                    if self._along == "spoke":
                        points = None if trajectory is None else trajectory[row, :, :2] / self._divisor
                        yield self._spoke(data, points, at, at["frame"] * n_along + start + row, number), share
                    elif data.any():
                        yield self._line(data, at, start + row, number), share

    def _readout(self, data: Array, points: Array | None, at: Mapping[str, int], number: int) -> ismrmrd.Acquisition:
        readout = ismrmrd.Acquisition.from_array(data, points, center_sample=self._centre, scan_counter=number)
        readout.read_dir[:], readout.phase_dir[:], readout.slice_dir[:] = np.eye(3).tolist()
        readout.position[2] = at["slice"] * self.encoding.fov_mm[2]
        readout.idx.slice, readout.idx.contrast = at["slice"], at["contrast"]
        return readout

    def _spoke(
        self, data: Array, points: Array | None, at: Mapping[str, int], spoke: int, number: int
    ) -> ismrmrd.Acquisition:
        readout = self._readout(data, points, at, number)
        readout.idx.kspace_encode_step_1 = spoke % N_COUNTS
        readout.acquisition_time_stamp = int(number * self._tr_ms / (1000 * TICK_S))
        return readout

    def _line(self, data: Array, at: Mapping[str, int], line: int, number: int) -> ismrmrd.Acquisition:
        """It has no time stamp, since an array does not say in which order its lines were read."""
        readout, measured = self._readout(data, None, at, number), np.flatnonzero(data.any(0))
        readout.idx.kspace_encode_step_1, readout.idx.kspace_encode_step_2 = line, at["partition"]
        readout.idx.repetition = at["frame"]
        if measured[0] <= self._centre <= measured[-1]:  # zeros stand for the missing part of an asymmetric echo
            readout.discard_pre, readout.discard_post = measured[0], self._n_samples - 1 - measured[-1]
        return readout


def _radii_and_step(trajectory: NamedArray, n_spokes: int) -> tuple[Array, float]:
    """The first spokes' distances (spokes, samples) from k = 0, and that from one sample to the next."""
    points = points_of(trajectory, {}, slice(n_spokes)).astype(float)
    if not np.isfinite(points).all() or not (
        step := np.median(np.linalg.norm(np.diff(points[..., :2], axis=1), axis=2))
    ):
        raise ValueError(f"{trajectory.stored.name} is no trajectory: it stands still, or is not finite")
    # A third column may also hold zeros, or density weights, which are never negative.
    if points[..., 2:].min(initial=0) < 0 and np.ptp(points[..., 2]) > step / 2:
        raise ValueError("the trajectory is 3-D, and no pipeline takes that; convert one slice's 2-D spokes")
    return np.hypot(points[..., 0], points[..., 1]), float(step)


def _side_for(samples: Array, n_whole: int) -> int:
    """Half of a whole spoke's samples, if that leaves out next to nothing of the object; or else all."""
    power = fft.fftshift(np.square(np.abs(fft.fft(samples))).sum((0, 1)))
    inner = crop(power[None], (1, len(power) // 2)).sum()
    return n_whole // 2 if inner >= (1 - MAX_OUTER_SHARE) * power.sum() else n_whole


def _variables(
    arrays: dict[str, StoredArray], others: dict[str, StoredArray], options: ArrayOptions
) -> tuple[StoredArray, StoredArray | None]:
    """K-space from `arrays`, and the trajectory from `others`, which may be the same file's."""
    paths = {name for name in arrays if name.lower() in TRAJECTORY_NAMES or name == options.trajectory_variable}
    rest = {name: array for name, array in arrays.items() if name not in paths or name == options.variable}
    kspace = _chosen(rest or arrays, options.variable, KSPACE_NAMES, "--variable")
    if not kspace.is_complex:
        raise ValueError(f"{kspace.name} is real, but k-space is complex; save it as one complex array")
    others = {name: array for name, array in others.items() if array is not kspace}
    if options.trajectory or options.trajectory_variable or paths & _tables(others).keys():
        return kspace, _chosen(others, options.trajectory_variable, TRAJECTORY_NAMES, "--trajectory-variable")
    return kspace, None


@contextlib.contextmanager
def open_array_scan(path: Path, options: ArrayOptions) -> Iterator[Source]:
    with contextlib.ExitStack() as stack:
        arrays = others = stack.enter_context(open_arrays(path))
        if options.trajectory and options.trajectory.resolve() != path.resolve():
            others = stack.enter_context(open_arrays(options.trajectory))
        stored, trajectory = _variables(arrays, others, options)
        kspace, named_trajectory = named_axes(stored, trajectory, options.axes)
        scan = _Scan(kspace, named_trajectory, options)
        header = xsd.ismrmrdHeader(
            acquisitionSystemInformation=xsd.acquisitionSystemInformationType(receiverChannels=scan.n_coils),
            experimentalConditions=xsd.experimentalConditionsType(H1resonanceFrequency_Hz=0),
            encoding=[scan.encoding.to_xsd()],
            sequenceParameters=xsd.sequenceParametersType(TR=[options.tr_ms]) if options.tr_ms else None,
        )
        yield Source(to_xml(header), scan.messages(), f"its axes were read as {kspace}")
