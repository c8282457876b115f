"""What a radial scan is scored against: given images, its truth, or XD-GRASP where that can be made."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import ismrmrd
import numpy as np

from ...gadgets.chain.joining import run_gadgets
from ...gadgets.chain.pipeline import Pipeline
from ...gadgets.gadget import Mixing
from ...gadgets.messages import Notice, series_of
from ...gadgets.xd_grasp import XdGrasp
from ...mrd.image_attributes import gain_of
from ...mrd.readouts import head_of, is_imaging
from ...mri.arrays import Array, root_sum_of_squares
from ...mri.compression import apply_matrix, svd_basis
from ...mri.noise import channel_products, whitening_matrix
from ...mri.radial.coil_maps import enlarge
from ..movie_case import Movie
from ..movies import frame_errors, heart
from .methods import timed_run
from .radial_source import RadialSource, Series

N_VIRTUAL_COILS = 8


class References(NamedTuple):
    movies: dict[Series, Movie]
    labels: dict[Series, str]
    notices: dict[Series, list[str]]
    pipeline: Pipeline | None = None  # that made them, if one did


def references_of(source: RadialSource, timelines: dict[Series, Array]) -> References:
    path = source.request.reference
    if path and path.suffix.lower() != ".npy":
        return _given(source, path)
    if path:
        return _true(source, np.abs(np.load(path)), timelines)
    if source.truth:
        return _true(
            source, np.array(list(map(root_sum_of_squares, _true_coils(source, _whitening(source))))), timelines
        )
    return _xd_grasp(source, timelines)


def _given(source: RadialSource, path: Path) -> References:
    given, *others = source.others("the reference", path).values()
    if others:
        raise ValueError("the reference file holds several series of one slice")
    return References(given, dict.fromkeys(given, "the images that were given"), {})


def _true(source: RadialSource, pixels: Array, timelines: dict[Series, Array]) -> References:
    if len(timelines) > 1 or pixels.shape[1:] != source.scan.header.shape:
        raise ValueError("a true movie must be (frames, y, x) at the recon matrix, of a scan with one slice")
    times = np.array([source.seconds_at(spoke) for spoke in filter(is_imaging, source.raw.readouts())])
    n_spokes = int(source.truth.arrays["spokes"]) if source.truth else round(len(times) / len(pixels))
    if not (source.stamped and n_spokes):
        raise ValueError("the true movie cannot be aligned with this scan's spokes")
    ((series, timeline),), ends = timelines.items(), times[n_spokes - 1 :: n_spokes][: len(pixels)]
    kept = (ends <= timeline[-1]).sum()
    return References({series: Movie(pixels[:kept], ends[:kept])}, {series: "the simulation's truth"}, {})


def _xd_grasp(source: RadialSource, slices: Iterable[Series]) -> References:
    """Slice by slice, so that one which is too short, or shows no heartbeat, costs the others nothing."""
    pipeline = source.request.pipeline("xd_grasp")
    gadgets, found = pipeline.gadgets(), References({}, {}, {}, pipeline)
    split = pipeline.kinds.index(XdGrasp)
    prepared = [m for m in run_gadgets(gadgets[:split], source.scan, source.messages()) if not isinstance(m, Notice)]
    for series in slices:
        try:
            run = timed_run(gadgets[split:], source.scan, (m for m in prepared if series_of(m) in (series, None)))
        except ValueError as error:
            found.notices[series] = [f"{error}. With no reference, only withheld spokes score the methods."]
            continue
        found.movies.update(source.movies(run.images))
        found.notices[series] = run.notices
        for meta in (image.meta for image in run.images[-1:]):
            found.labels[series] = (
                f"XD-GRASP, at {float(meta['KOSTAL_HeartRate']):.0f} beats and "
                f"{float(meta['KOSTAL_BreathingRate']):.0f} breaths a minute by {meta['KOSTAL_Gating']}"
            )
            found.notices[series].append(
                "XD-GRASP is a mean heartbeat with errors of its own, and favours smooth methods. Where the scores "
                "against it disagree with the error on withheld spokes, trust the spokes."
            )
    return found if found.movies else found._replace(pipeline=None)


def _true_coils(source: RadialSource, matrix: Array) -> Iterator[Array]:
    """Each frame's noise-free coil images, of the combinations `matrix` of the raw channels."""
    assert source.truth
    arrays = source.truth.arrays
    maps = [enlarge(apply_matrix(matrix, coarse), source.scan.header.shape, 2) for coarse in arrays["maps"]]
    pairs = zip(arrays["planes"], arrays["objects"][: -(-source.max_spokes // int(arrays["spokes"]))], strict=False)
    return (maps[plane] * image for plane, image in pairs)


def _whitening(source: RadialSource) -> Array:
    noise = source.raw.noise()
    return whitening_matrix(noise.covariance) if noise else np.eye(source.n_channels, dtype=np.complex64)


def coil_scores(source: RadialSource, steady: Array) -> dict[str, dict[str, float]]:
    """As in the paper: the channels become 8 fixed virtual coils, and each is scored by itself."""
    whitening = _whitening(source)
    products = sum(channel_products(whitening @ m.data) for m in filter(is_imaging, source.messages()))
    basis, scores = svd_basis(np.asarray(products), N_VIRTUAL_COILS) @ whitening, {}
    truth = np.array([np.abs(heart(coils)) for coils in _true_coils(source, basis)])[: len(steady)][steady]
    truth /= np.linalg.norm(truth, axis=1).max()
    for label, pipeline in source.pipelines.items():
        if not any(kind.mixing is Mixing.COMBINES for kind in pipeline.kinds):
            continue
        by_coil = [gadget for gadget in pipeline.gadgets() if gadget.mixing is None]
        spokes = (
            ismrmrd.Acquisition(head_of(m), basis @ m.data, m.traj) for m in filter(is_imaging, source.messages())
        )
        images = timed_run(by_coil, source.scan, spokes).images
        if len(images) != len(steady):
            continue
        coils = np.array([np.abs(heart(i.data[:, 0])) / gain_of(i.meta) for i in images])[steady]
        coils *= np.vdot(coils, truth) / (np.vdot(coils, coils) or 1)
        errors = frame_errors(*(each.reshape(-1, *each.shape[2:]) for each in (coils, truth)))
        scores[label] = {f"{name}_coils": float(values.mean()) for name, values in errors.items()}
    return scores
