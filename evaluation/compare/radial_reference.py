"""What a radial scan is scored against: given images, its truth, or XD-GRASP."""

from collections.abc import Iterator

import ismrmrd
import numpy as np

from ...gadgets.chain.pipeline import Pipeline
from ...gadgets.messages import series_of
from ...mrd.image_attributes import gain_of
from ...mrd.readouts import head_of, is_imaging, seconds_between
from ...mri.arrays import Array, root_sum_of_squares
from ...mri.compression import apply_matrix, svd_basis
from ...mri.noise import channel_products, whitening_matrix
from ...mri.radial.coil_maps import enlarge
from ..movie_case import Movie
from ..movies import frame_errors, heart
from .radial_source import RadialSource, Series

N_VIRTUAL_COILS = 8


def references_of(
    source: RadialSource, baselines: dict[Series, Movie]
) -> tuple[dict[Series, Movie], dict[Series, str], list[str]]:
    path = source.request.reference
    if path and path.suffix.lower() != ".npy":
        given, *others = source.others("the reference", path).values()
        if others:
            raise ValueError("the reference file holds several series of one slice")
        return given, dict.fromkeys(given, "the images that were given"), []
    if path or source.truth:
        pixels = (
            np.abs(np.load(path))
            if path
            else np.array(list(map(root_sum_of_squares, _true_coils(source, _whitening(source)))))
        )
        if len(baselines) > 1 or pixels.shape[1:] != source.scan.header.shape:
            raise ValueError("a true movie must be (frames, y, x) at the recon matrix, of a scan with one slice")
        spokes = filter(is_imaging, source.raw.readouts())
        times = np.array([seconds_between(source.first_stamp, spoke.acquisition_time_stamp) for spoke in spokes])
        each = int(source.truth.arrays["spokes"]) if source.truth else round(len(times) / len(pixels))
        if not (source.stamped and each):
            raise ValueError("the true movie cannot be aligned with this scan's spokes")
        ((series, baseline),), ends = baselines.items(), times[each - 1 :: each][: len(pixels)]
        kept = (ends <= baseline.times_s[-1]).sum()
        return {series: Movie(pixels[:kept], ends[:kept])}, {series: "the simulation's truth"}, []
    run = source.run(source.request.pipeline("xd_grasp"))
    labels = {
        series_of(image): f"XD-GRASP, at {float(image.meta['KOSTAL_HeartRate']):.0f} beats and "
        f"{float(image.meta['KOSTAL_BreathingRate']):.0f} breaths a minute by {image.meta['KOSTAL_Gating']}"
        for image in run.images
    }
    return source.movies(run.images), labels, run.notices


def _true_coils(source: RadialSource, matrix: Array) -> Iterator[Array]:
    """Each frame's noise-free coil images, of the combinations `matrix` of the raw channels."""
    assert source.truth
    arrays = source.truth.arrays
    maps = [enlarge(apply_matrix(matrix, own), source.scan.header.shape, 2) for own in arrays["maps"]]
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
        if not pipeline.named("SumOfSquares"):
            continue
        left_out = "NoisePrewhitening", "CoilCompression", "SumOfSquares"
        spokes = (
            ismrmrd.Acquisition(head_of(m), basis @ m.data, m.traj) for m in filter(is_imaging, source.messages())
        )
        images = source.run(Pipeline([s for s in pipeline.stages if s.classname not in left_out]), spokes).images
        if len(images) != len(steady):
            continue
        coils = np.array([np.abs(heart(i.data[:, 0])) / gain_of(i.meta) for i in images])[steady]
        coils *= np.vdot(coils, truth) / (np.vdot(coils, coils) or 1)
        errors = frame_errors(*(each.reshape(-1, *each.shape[2:]) for each in (coils, truth)))
        scores[label] = {f"{name}_coils": float(values.mean()) for name, values in errors.items()}
    return scores
