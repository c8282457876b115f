"""What a radial scan is scored against: given images, its truth, or XD-GRASP."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import ismrmrd
import numpy as np

from ...gadgets.chain.pipeline import Pipeline
from ...gadgets.gadget import Mixing
from ...gadgets.messages import series_of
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
    notices: list[str]
    pipeline: Pipeline | None = None  # that made them, if one did


def references_of(source: RadialSource, baselines: dict[Series, Movie]) -> References:
    path = source.request.reference
    if path and path.suffix.lower() != ".npy":
        return _given(source, path)
    if path:
        return _true(source, np.abs(np.load(path)), baselines)
    if source.truth:
        return _true(
            source, np.array(list(map(root_sum_of_squares, _true_coils(source, _whitening(source))))), baselines
        )
    return _xd_grasp(source)


def _given(source: RadialSource, path: Path) -> References:
    given, *others = source.others("the reference", path).values()
    if others:
        raise ValueError("the reference file holds several series of one slice")
    return References(given, dict.fromkeys(given, "the images that were given"), [])


def _true(source: RadialSource, pixels: Array, baselines: dict[Series, Movie]) -> References:
    if len(baselines) > 1 or pixels.shape[1:] != source.scan.header.shape:
        raise ValueError("a true movie must be (frames, y, x) at the recon matrix, of a scan with one slice")
    times = np.array([source.seconds_at(spoke) for spoke in filter(is_imaging, source.raw.readouts())])
    n_spokes = int(source.truth.arrays["spokes"]) if source.truth else round(len(times) / len(pixels))
    if not (source.stamped and n_spokes):
        raise ValueError("the true movie cannot be aligned with this scan's spokes")
    ((series, baseline),), ends = baselines.items(), times[n_spokes - 1 :: n_spokes][: len(pixels)]
    kept = (ends <= baseline.times_s[-1]).sum()
    return References({series: Movie(pixels[:kept], ends[:kept])}, {series: "the simulation's truth"}, [])


def _xd_grasp(source: RadialSource) -> References:
    pipeline = source.request.pipeline("xd_grasp")
    run = source.run(pipeline)
    labels = {
        series_of(image): f"XD-GRASP, at {float(image.meta['KOSTAL_HeartRate']):.0f} beats and "
        f"{float(image.meta['KOSTAL_BreathingRate']):.0f} breaths a minute by {image.meta['KOSTAL_Gating']}"
        for image in run.images
    }
    return References(source.movies(run.images), labels, run.notices, pipeline)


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
