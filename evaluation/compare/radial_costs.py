"""The time and the operations that each method spends on a frame."""

import itertools

import numpy as np

from ...gadgets.chain.pipeline import Pipeline
from ...gadgets.gadget import Mixing
from ...mrd.readouts import is_imaging
from .. import figures
from ..case import Case
from .radial_source import RadialSource

COIL_COUNTS = 2, 4, 8, 16
N_TIMED_FRAMES = 15  # by the last, even a batch of 32-spoke frames is full


def frame_gflop(source: RadialSource, pipeline: Pipeline) -> float:
    frame = next(source.frames(pipeline, source.messages()), None)
    gadgets = pipeline.gadgets()
    for gadget in gadgets:
        gadget.scan = source.scan
    return (sum(gadget.flops(frame) for gadget in gadgets) if frame else 0) / 1e9 or np.nan


def _for_timing(pipeline: Pipeline, n_coils: int) -> Pipeline:
    variant = pipeline.copy()
    for stage, kind in zip(variant.stages[1:], variant.kinds, strict=True):
        stage.properties |= {name: str(value) for name, value in kind.when_timed.items()}
        if kind.mixing is Mixing.COMPRESSES:
            stage.properties["n_coils"] = str(n_coils)
    return variant


def add_costs(source: RadialSource, case: Case) -> None:
    """Time and operations against the number of virtual coils, on the scan's first frames."""
    times, operations = {}, {}
    counts = [count for count in COIL_COUNTS if count <= source.n_channels]
    n_spokes = N_TIMED_FRAMES * source.max_spokes // source.request.max_frames
    seen = itertools.count()
    start = list(itertools.takewhile(lambda m: not is_imaging(m) or next(seen) < n_spokes, source.messages()))
    for label, pipeline in source.pipelines.items():
        compresses = any(kind.mixing is Mixing.COMPRESSES for kind in pipeline.kinds)
        if not counts or not compresses or pipeline.needs_whole_scan:
            continue
        variants = [_for_timing(pipeline, count) for count in counts]
        runs = [source.run(each, start).seconds or [np.nan] for each in variants]
        times[label] = counts, [1000 * float(np.median(seconds[2 * len(seconds) // 3 :])) for seconds in runs]
        operations[label] = counts, [frame_gflop(source, each) for each in variants]
        for count, ms, gflop in zip(counts, times[label][1], operations[label][1], strict=True):
            case.scores[label] |= {f"Time with {count} coils, ms": ms, f"GFLOP with {count} coils": gflop}
    if times:
        charts = {"ms a frame": times, "GFLOP a frame": operations}
        case.pictures["Cost against the number of coils"] = figures.plots(charts, "virtual coils", list(charts), "o-")
