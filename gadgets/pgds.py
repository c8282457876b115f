import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import ismrmrd
import numpy as np

from ..models.library import ModelName
from ..models.pgds.prior import Prior
from ..models.pgds.sampler import RECIPES, Recipe, sample
from ..models.runtime import Device, load_model
from ..mrd.echoes import NEAR
from ..mrd.image_attributes import TISSUE_LEVEL, display_meta
from ..mrd.readouts import is_calibration, is_imaging
from ..mri.arrays import Array
from ..mri.mapping.cartesian_slice import CartesianSlice, prepare_slice
from .cartesian.contrast_times import Contrasts
from .cartesian.grid import Grid, Line, check_readout
from .cartesian.noise_map import noise_meta
from .cartesian.sequence import MAX_CONTRASTS, Protocol, SequenceGadget
from .cartesian.shot_timing import measured_timing
from .messages import Message, Notice
from .properties import setting

MIN_BRIGHTNESS, MAX_BRIGHTNESS = 0.25, 2.5  # of the usual level; beyond them 12-bit pixels grow coarse, or clip
Key = tuple[int, int, int]  # slice, repetition, phase
# It gives (2 contrasts, y, x) of each slice: the images, and then their errors.
Solver = Callable[[Grid, Iterator[CartesianSlice], Protocol], Iterator[Array]]


@dataclass
class _Slab:
    """The readouts of one slice, or of one 3-D volume."""

    readouts: list[ismrmrd.Acquisition] = field(default_factory=list)
    finished: set[tuple[int, int]] = field(default_factory=set)  # the contrasts whose last line has come
    n_reconstructed: int = 0


def _contrast(line: Line) -> tuple[int, int]:
    return line.head.idx.set, line.head.idx.contrast


def _sampled(
    model: str, device: Device, protocol: Protocol, recipe: Recipe, seed: int, numbered: tuple[int, CartesianSlice]
) -> Array:
    """It may run on another machine, so it loads the prior and builds the dictionary itself; both are cached."""
    prior, (number, problem) = Prior(load_model(model, "pgds_prior", device)), numbered
    # Errors are averaged across a volume's slices, so each needs noise of its own.
    return np.concatenate(sample(problem, prior, protocol.model, recipe, seed + number))


def _blank(grid: Grid, slices: Iterator[CartesianSlice], _protocol: Protocol) -> Iterator[Array]:
    """A volume's slices are all sampled alike, so preparing the first meets any refusal."""
    ones = np.ones(next(slices).counts.shape, np.float32)
    return itertools.repeat(np.concatenate([ones, 0 * ones]), grid.x.recon)


@dataclass
class Pgds(SequenceGadget):
    """Reconstruct each contrast of an undersampled Cartesian scan, with a diffusion prior and a dictionary."""

    gives = ismrmrd.Image
    cartesian = True
    compared_with = "recipe=dds"
    recipe: Literal["default", "paper", "dds"] = setting(
        "default", "`paper` is the paper's sampler, and `dds` its baseline without the dictionary."
    )
    steps: int | None = setting(None, "Reverse diffusion steps; `auto` is the recipe's.", 2, 1000)
    cg_iterations: int | None = setting(None, "Conjugate-gradient iterations in each step.", 1, 100)
    match_every: int | None = setting(None, "Steps from one dictionary match to the next; 0 is never.", 0, 1000)
    seed: int = setting(0, "Of the noise in the SD's replica, and of what `paper` and `dds` add.", 0, 2**32)
    n_coils: int = setting(10, "Virtual coils, chosen by SVD for each slice.", 1, 256)
    readout_oversampling: float | None = setting(
        None, "The readouts' field of view over the image's; `auto` goes by the header and the data.", 0.5, 8
    )
    model: ModelName = setting("pgds_prior", "An installed prior's name or, on the command line, an .onnx file.")
    device: Device = setting("auto", "`auto` takes CUDA where it works, and the CPU otherwise.")
    output: Literal["magnitude", "complex"] = setting(
        "magnitude", "Complex images lack the contrasts' common smooth phase."
    )
    series: int = setting(1, "The images' `image_series_index`.", 0, 65535)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.provider = load_model(self.model, "pgds_prior", self.device).provider
        changes = {name: getattr(self, name) for name in ("steps", "cg_iterations", "match_every")}
        self._recipe = replace(RECIPES[self.recipe], **{k: v for k, v in changes.items() if v is not None})

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        return self._run(messages, self._solve)

    def check_scan(self, messages: Iterable[Message]) -> Iterator[Message]:
        return self._run(messages, _blank)

    def _run(self, messages: Iterable[Message], solve: Solver) -> Iterator[Message]:
        self._gain, self._count, current, header = 0.0, 0, None, self.scan.header
        slabs: dict[Key, _Slab] = defaultdict(_Slab)
        calibration: dict[int, list[ismrmrd.Acquisition]] = defaultdict(list)
        n_contrasts, last_average = (header.limit("set") + 1) * (header.limit("contrast") + 1), header.limit("average")
        for message in messages:
            if not (is_imaging(message) or is_calibration(message)):
                if not isinstance(message, ismrmrd.Acquisition):  # dummies, navigators and the like end here
                    yield message
                continue
            check_readout(header, message)
            counters = message.idx
            if is_calibration(message):
                calibration[counters.slice].append(message)
                continue
            key = counters.slice, counters.repetition, counters.phase
            # A slice whose flags say that it is whole need not wait for the other breath-holds.
            if (
                current is not None
                and key != current
                and not slabs[current].n_reconstructed
                and 1 < n_contrasts == len(slabs[current].finished)
            ):
                yield from self._reconstruct(slabs[current], calibration[current[0]], solve)
            current = key
            slabs[key].readouts.append(message)
            if message.is_flag_set(ismrmrd.ACQ_LAST_IN_SLICE) and counters.average >= last_average:
                slabs[key].finished.add((counters.set, counters.contrast))
        yield from self._remaining(slabs, calibration, solve)

    def _remaining(
        self, slabs: dict[Key, _Slab], calibration: dict[int, list[ismrmrd.Acquisition]], solve: Solver
    ) -> Iterator[Message]:
        """A slice that an aborted scan left shorter than the others does not cost them their images."""
        longest = max((len(slab.readouts) for slab in slabs.values()), default=0)
        for key, slab in sorted(slabs.items()):
            if slab.n_reconstructed == len(slab.readouts):
                continue
            if slab.n_reconstructed:
                yield Notice(
                    f"slice {key[0]} went on after its last-in-slice flags; its later images are the whole ones"
                )
            try:
                yield from self._reconstruct(slab, calibration[key[0]], solve)
            except ValueError as error:
                if len(slab.readouts) == longest:
                    raise
                yield Notice(f"slice {key[0]}, repetition {key[1]} is incomplete and has no images: {error}")

    def _reconstruct(self, slab: _Slab, extras: list[ismrmrd.Acquisition], solve: Solver) -> Iterator[Message]:
        slab.n_reconstructed = len(slab.readouts)
        grid = Grid(self.scan.header)
        grid.settle(slab.readouts, self.readout_oversampling)
        lines = grid.lines(slab.readouts)
        numbers = {contrast: number for number, contrast in enumerate(sorted(set(map(_contrast, lines))))}
        contrasts: list[list[Line]] = [[] for _ in numbers]
        for line in lines:
            contrasts[numbers[_contrast(line)]].append(line)
        _check_complete(grid, contrasts)
        heads = [each[np.hypot(*grid.offsets(each).T).argmin()].head for each in contrasts]
        measured = len(heads) <= MAX_CONTRASTS and measured_timing(
            [line.head for line in lines],
            [numbers[_contrast(line)] for line in lines],
            np.hypot(*grid.offsets(lines).T).tolist(),
            self.clock(heads),
        )
        found = Contrasts(heads, list(numbers), _strengths(grid, contrasts))
        protocol = self.protocol(found, measured or {})
        protocol.model.atoms  # noqa: B018 (a faulty sequence is refused before any work)
        if absent := found.absent(self.scan.header):
            yield Notice(f"slice {heads[0].idx.slice} is missing contrast {absent[0]}; its maps rest on the others")
        calibration = grid.lines([extra for extra in extras if extra.active_channels == len(lines[0].profile)])
        volume, errors = np.split(grid.images(solve(grid, self._slices(grid, contrasts, calibration), protocol)), 2)
        yield from self._images(volume if self.output == "complex" else np.abs(volume), errors.real, heads, protocol)

    def _slices(self, grid: Grid, contrasts: list[list[Line]], calibration: list[Line]) -> Iterator[CartesianSlice]:
        references: Iterator[tuple[Array, Array] | None] = itertools.repeat(None)
        if calibration:
            # Embedded calibration flags only the lines that the image lacks, and shares its counters and contrast.
            if _fills_gaps(calibration, contrasts):
                contrasts = [
                    lines + [extra for extra in calibration if _same_image(extra, lines[0])] for lines in contrasts
                ]
            else:
                first = [line for line in calibration if _contrast(line) == _contrast(calibration[0])]
                references = grid.slices([first], recentre=True)
        return (prepare_slice(*gathered, self.n_coils, next(references)) for gathered in grid.slices(contrasts))

    def _solve(self, _grid: Grid, slices: Iterator[CartesianSlice], protocol: Protocol) -> Iterator[Array]:
        work = partial(_sampled, self.model, self.device, protocol, self._recipe, self.seed)
        return self.scan.spread(work, enumerate(slices))

    def _images(
        self, volume: Array, errors: Array, heads: list[ismrmrd.AcquisitionHeader], protocol: Protocol
    ) -> Iterator[ismrmrd.Image]:
        if not (np.isfinite(volume).all() and np.isfinite(errors).all()):
            raise ValueError("the reconstruction gave values that are not finite")
        level = float(np.percentile(np.abs(volume).max(0), 98))
        # Slices share one gain, so that their brightness can be compared, unless one is far out of range.
        if not MIN_BRIGHTNESS < self._gain * level / TISSUE_LEVEL < MAX_BRIGHTNESS:
            self._gain = TISSUE_LEVEL / level if level else 1
        n_partitions, window = volume.shape[1], 1.2 * level * self._gain or 1
        for partition in range(n_partitions):
            pixels = volume[:, partition] * np.float32(self._gain)
            shared = protocol.to_meta() | noise_meta(protocol.model, np.abs(pixels), errors[:, partition] * self._gain)
            for contrast, source in enumerate(heads):
                self._count += 1
                head = _partition_head(source, self.scan.header.fov_mm, partition, n_partitions)
                head.contrast, head.set, head.average = contrast, 0, 0
                head.image_series_index, head.image_index = self.series, (self._count - 1) % 65535 + 1
                head.image_type = ismrmrd.IMTYPE_COMPLEX if self.output == "complex" else ismrmrd.IMTYPE_MAGNITUDE
                meta = display_meta(head, "Image", self._count, self._gain, (window / 2, window))
                meta |= protocol.time_meta(contrast) | ({} if contrast else shared)
                meta |= {
                    "KOSTAL_Provider": self.provider,
                    "KOSTAL_Level": f"{level:.9g}",
                    "KOSTAL_Partitions": n_partitions,
                }
                yield ismrmrd.Image(head, meta=ismrmrd.Meta(meta), data=pixels[None, contrast, None])


def _partition_head(
    source: ismrmrd.AcquisitionHeader, fov_mm: tuple[float, ...], partition: int, n_partitions: int
) -> ismrmrd.ImageHeader:
    """Each partition of a volume is a slice, in its own place."""
    head, (width_mm, height_mm, depth_mm) = ismrmrd.ImageHeader.from_acquisition(source), fov_mm
    shift_mm = (partition - n_partitions // 2) * depth_mm / n_partitions
    head.position[:] = np.array(head.position) + shift_mm * np.array(head.slice_dir)
    head.version, head.field_of_view = 1, (width_mm, height_mm, depth_mm / n_partitions)
    head.slice = head.slice * n_partitions + partition
    return head


def _check_complete(grid: Grid, contrasts: list[list[Line]]) -> None:
    """A scan that stopped early leaves a contrast on one side of the centre or, in centric order, only near it."""
    offsets = [grid.offsets(lines) for lines in contrasts]
    most, widest = max(map(len, offsets)), max(np.abs(places).max() for places in offsets)
    for number, places in enumerate(offsets):
        if (places.min(0) > 0).any() or (places.max(0) < 0).any():
            fault = "its lines do not reach the centre of k-space"
        elif 2 * len(places) < most and 2 * np.abs(places).max() < widest:
            fault = f"it has {len(places)} lines, all near the centre, where another has {most}"
        else:
            continue
        raise ValueError(f"contrast {number} is incomplete: {fault}; if the scan was stopped early, repeat it")


def _strengths(grid: Grid, contrasts: list[list[Line]]) -> Array | None:
    """Each contrast's signal, on the line nearest the centre that all have measured."""
    by_place = [dict(zip(map(tuple, grid.offsets(lines).tolist()), lines, strict=True)) for lines in contrasts]
    shared = [place for place in by_place[0] if all(place in lines for lines in by_place) and np.hypot(*place) <= NEAR]
    if not shared:
        return None
    place = min(shared, key=lambda place: np.hypot(*place))
    return np.array([np.linalg.norm(lines[place].profile.astype(complex)) for lines in by_place])


def _same_image(line: Line, other: Line) -> bool:
    ours, theirs = ((*_contrast(each), each.head.idx.repetition, each.head.idx.phase) for each in (line, other))
    return ours == theirs


def _fills_gaps(calibration: list[Line], contrasts: list[list[Line]]) -> bool:
    """Whether calibration lines lie between the lines of their image, rather than form a block of their own."""

    def places(lines: Iterable[Line]) -> set[tuple[int, int]]:
        of_image = (line.head.idx for line in lines if _same_image(line, calibration[0]))
        return {(counters.kspace_encode_step_2, counters.kspace_encode_step_1) for counters in of_image}

    block = places(calibration)
    return len(block) < np.prod(np.ptp(list(block), axis=0) + 1) and not any(
        block & places(lines) for lines in contrasts
    )
