"""The README's figures: python tests/benchmarks/headline.py DATA, on an idle machine.

DATA holds the public test data that docs/benchmarks.md lists. The maps need BART on PATH.
Exit status 1 if `kostal_live` or PGDS misses a target.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from bart import low_rank_images
from protocols import latencies_ms, peers
from scipy import ndimage
from scipy.signal import windows

from kostal.evaluation.metrics import WARM_UP_FRAMES, image_scores, map_scores
from kostal.evaluation.movies import frame_errors, heart, shading
from kostal.gadgets.arrays import reconstruct, run_messages
from kostal.gadgets.chain.pipeline import Pipeline
from kostal.gadgets.mapping_arrays import fit_maps, reconstruct_maps
from kostal.mrd.header import Header
from kostal.mri.arrays import positions, root_sum_of_squares, to_kspace
from kostal.mri.radial.coil_maps import enlarge
from kostal.mri.radial.gridding import Gridder
from kostal.mri.radial.trajectory import GOLDEN_ANGLE_DEG, directions
from kostal.simulation.cine import smooth_field
from kostal.simulation.mapping_scan import variable_density
from kostal.simulation.radial import Protocol
from kostal.simulation.raw_scan import RawScan
from kostal.simulation.receivers import complex_noise, random_maps
from kostal.simulation.sources import load_cines
from kostal.simulation.steady_state import SteadyState

SLICES = "SCD0000401_sax02", "SCD0000401_sax06", "bivme1_sax03", "bivme1_lax08"
MEASURED = "cardiac_bssfp_196spokes_1coil", "phantom_gre_256spokes_4coils"
PIPELINES = "kostal_live", "kostal", "mdcnn", "lalm", "gridding"
LIVE = "kostal_live", "kostal"
N_FRAMES, EVERY = 80, 5  # all methods are scored on the frames that LALM has time for
WINDOW = 55  # spokes
SERIES = {"kidney_mese_slice0": "T2", "prostate_mese": "T2", "brain_ir_qmrlab": "T1"}
SEQUENCES = {"T2": "spin_echo", "T1": "inversion_recovery"}


def simulated_scores(path, seed):
    """SSIM and MSE in the heart, a row for each pipeline."""
    scan, truth = RawScan(Protocol(), N_FRAMES, 16, seed, load_cines([str(path)])[0]), []
    readouts, scored = list(scan.readouts(truth)), slice(WARM_UP_FRAMES + EVERY - 1, None, EVERY)
    truth = heart(np.array(truth)[scored] / np.max(truth))
    for name in PIPELINES:
        gadgets = Pipeline.load(name).set_where_present({"Lalm.every": EVERY}).gadgets()
        images = np.array([image.data[0, 0] for image in run_messages(gadgets, Header.parse(scan.xml), readouts)])
        images = heart(images[-len(truth) :] if name == "lalm" else images[scored])
        errors = frame_errors(images * shading(images, truth), truth)
        yield errors["ssim"].mean(), errors["mse"].mean()


def in_golden_order(trajectory):
    """For each golden step, the unused spoke that is most nearly parallel to it."""
    along, unused = directions(trajectory) @ [1, 1j], np.ones(len(trajectory))
    for wanted in along[0] * np.exp(1j * np.deg2rad(GOLDEN_ANGLE_DEG) * np.arange(len(along))):
        nearest = (unused * (1 + np.abs((along / wanted).real))).argmax()
        unused[nearest] = 0
        yield nearest


def measured_errors(path):
    """The last frame's relative error against gridding of all the spokes: of each pipeline, then of WINDOW spokes.

    It counts the object within the circle that every spoke covers; the corners of gridded images hold aliases.
    """
    stored = np.load(path)
    order, size = list(in_golden_order(stored["traj"])), int(stored["matrix"])
    kspace, trajectory = stored["kspace"][order].swapaxes(0, 1), stored["traj"][order]
    whole, window = (
        root_sum_of_squares(Gridder((size, size)).with_mask(kspace[:, :count], trajectory[:count])[0])
        for count in (None, WINDOW)
    )
    blurred, inside = ndimage.gaussian_filter(whole, 2), np.hypot(positions(size)[:, None], positions(size)) < size / 2
    body, count = inside & (blurred > 0.15 * np.percentile(blurred, 98)), len(order) // 10 * 10
    images = [reconstruct(kspace[:, :count], trajectory[:count], size, None, name)[-1] for name in PIPELINES]
    for image in (body * each for each in (*images, window)):
        shaded = image * shading(image[None], (body * whole)[None])
        yield np.linalg.norm(shaded - body * whole) / np.linalg.norm(body * whole)


def images(data):
    rows = np.array([list(simulated_scores(data / f"cine/test/{name}.npz", n)) for n, name in enumerate(SLICES)])
    ssim, gains = rows[..., 0].mean(0), (rows[:, -1:, 1] / rows[..., 1]).mean(0)
    errors = np.array([list(measured_errors(data / f"radial/{name}.npz")) for name in MEASURED])
    for name, own, gain, (patient, phantom) in zip(PIPELINES, ssim, gains, errors.T, strict=False):
        print(f"{name}: SSIM {own:.3f}, MSE 1/{gain:.1f} of gridding's; patient {patient:.3f}, phantom {phantom:.3f}")
    print(f"{WINDOW} gridded spokes: patient {errors[0, -1]:.3f}, phantom {errors[1, -1]:.3f}")
    return ssim[0] >= 0.94 and gains[0] >= 14 and all(errors[:, 0] <= 0.9 * errors[:, -1])


def scanned_series(magnitudes, times_ms, role, rng):
    """K-space at R = 4 with opposed fat and a rough phase, its contrast that has 24 central lines, and the truth."""
    shape, smooth = magnitudes.shape[1:], ndimage.gaussian_filter(magnitudes, (0, 1, 1))
    is_inverted = (times_ms[:, None, None] < times_ms[smooth.argmin(0)]) & (role == "T1")
    fat = ndimage.gaussian_filter(1.0 * (smooth[0] > np.percentile(smooth[0], 88)), 0.6)
    edges = np.outer(*(windows.tukey(size, 0.12) for size in shape))  # the series are crops of larger images
    images = SteadyState().mixed(np.where(is_inverted, -1, 1) * magnitudes * edges, fat, np.zeros(shape))
    phases = [0.1 * smooth_field(shape, 4, rng) for _ in images] + 0.5 * smooth_field(shape, 12, rng)
    coil_images = (images * np.exp(1j * phases))[:, None] * enlarge(random_maps(10, rng), shape, 2)
    truth = root_sum_of_squares(coil_images.swapaxes(0, 1))
    sampled, brightest = variable_density(len(truth), (1, shape[0]), 4, rng)[:, 0], truth.mean((1, 2)).argmax()
    sampled[brightest] |= np.abs(positions(shape[0]) + 0.5) < 12
    kspace = to_kspace(coil_images) + np.percentile(truth.max(0), 90) / 100 * complex_noise(coil_images.shape, rng)
    return (kspace * sampled[:, None, :, None]).astype(np.complex64), brightest, truth


def beside_bart(path, role):
    """PGDS's PSNR over that of BART's best weight, its map error over BART's, and its seconds."""
    stored, sequence = np.load(path), SEQUENCES[role]
    times_ms = stored["te_ms" if role == "T2" else "ti_ms"]
    kspace, brightest, truth = scanned_series(stored["images"].astype(float), times_ms, role, np.random.default_rng(0))
    started = time.perf_counter()
    ours = reconstruct_maps(kspace, times_ms, pipeline=f"pgds_{role.lower()}", properties={"Mapping.motion": "off"})
    seconds = time.perf_counter() - started
    theirs = max(low_rank_images(kspace, kspace[brightest]), key=lambda each: image_scores(each, truth)["psnr_db"])
    true_map, their_map = (fit_maps(each, sequence, times_ms, motion="off")[role] for each in (truth, theirs))
    tissue = truth.max(0) > 0.35 * np.percentile(truth.max(0), 90)
    psnr = [image_scores(each, truth)["psnr_db"] for each in (ours["Image"], theirs)]
    errors = [map_scores(each, true_map, tissue)["error_percent"] for each in (ours[role], their_map)]
    print(f"{path.stem}: {psnr[0]:.1f} dB, BART {psnr[1]:.1f}; map error {errors[0]:.1f} %, BART {errors[1]:.1f}")
    return psnr[0] - psnr[1], errors[0] / errors[1], seconds


def maps(data):
    rows = np.array([beside_bart(data / f"mapping/{name}.npz", role) for name, role in SERIES.items()])
    (gain_db, ratio, _), seconds = rows.mean(0), np.median(rows[:, 2])  # the first also loads the prior
    print(f"PGDS: {gain_db:.1f} dB above BART, with {ratio:.2f} of its map error, in {seconds:.1f} s a slice")
    return gain_db >= 2 and ratio <= 0.75 and seconds <= 5


def latency(_data):
    with tempfile.TemporaryDirectory() as folder, peers.serving(Path(folder)) as server:
        medians = [np.median(waits) for waits in latencies_ms(server.port, LIVE)]
    for name, median in zip(LIVE, medians, strict=True):
        print(f"{name}: {median:.1f} ms from the last spoke to the image")
    return medians[0] <= 17


if __name__ == "__main__":
    parts = {part.__name__: part for part in (images, latency, maps)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    held = [parts[name](options.data) for name in options.parts]
    sys.exit(not all(held))
