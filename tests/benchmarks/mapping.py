"""PGDS's benchmarks: python tests/benchmarks/mapping.py PART [--data FOLDER]. Exit status 1 if a target is missed.

`speed`, `plane` and `matching` are timed, so run them on an idle machine. `ablation`, `robustness` and `references`
read the real series in FOLDER, and `validation` and `phase` the held-out images beside it.
"""

import argparse
import contextlib
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import ismrmrd
import mapping_scans
import numpy as np
from scipy import ndimage
from threadpoolctl import threadpool_limits

from kostal.evaluation.metrics import image_scores, map_scores
from kostal.gadgets.arrays import run_messages
from kostal.gadgets.cartesian.sequence import SEQUENCES, read_sequence
from kostal.gadgets.chain.pipeline import Pipeline
from kostal.gadgets.mapping_arrays import by_role, fit_maps, reconstruct_maps
from kostal.models.pgds import sampler
from kostal.models.pgds.prior import Prior
from kostal.models.runtime import load_model
from kostal.mrd.files import RawWriter
from kostal.mrd.header import Header
from kostal.mrd.readouts import head_of
from kostal.mri.arrays import root_sum_of_squares, to_kspace
from kostal.mri.mapping.cartesian_slice import prepare_slice
from kostal.mri.mapping.fitting import fit
from kostal.mri.mapping.sequence_text import described_model
from kostal.mri.mapping.sequences import Timing
from kostal.mri.radial.coil_maps import enlarge
from kostal.simulation.cine import smooth_field
from kostal.simulation.mapping_scan import MappingScan, chest, variable_density
from kostal.simulation.receivers import complex_noise, random_maps

PAPER_GAIN_DB = 1  # over DDS, as the paper found
RECIPES = {
    "dds": {"Pgds.recipe": "dds"},
    "paper": {"Pgds.recipe": "paper"},
    "default, no matching": {"Pgds.match_every": 0},
    "default": {},
}


def scanned(images, acceleration, snr_db=40, shift=0, seed=0):
    """K-space of 10 simulated coils without calibration lines, and the coil-combined truth."""
    rng, shape = np.random.default_rng(seed), images.shape[1:]
    maps = enlarge(random_maps(10, rng), shape, 2) * np.exp(0.7j * smooth_field(shape, 5, rng))
    moved = np.array([ndimage.shift(image, rng.uniform(-shift, shift, 2)) for image in images]) if shift else images
    truth = np.abs(images) * root_sum_of_squares(maps)
    noise = np.percentile(truth.max(0), 90) / 10 ** (snr_db / 20)
    kspace = to_kspace(moved[:, None] * maps) + noise * complex_noise((len(images), *maps.shape), rng)
    sampled = variable_density(len(images), (1, shape[0]), acceleration, rng)[..., None]
    return kspace * sampled, truth


def series(folder, name):
    data = np.load(folder / f"{name}.npz")
    return data["images"], data["te_ms"]


def psnr(images, times, recipe, **scan):
    kspace, truth = scanned(images, **scan)
    result = reconstruct_maps(kspace, times, properties={"Mapping.motion": "off", **RECIPES[recipe]})
    return image_scores(result["Image"], truth)["psnr_db"]


def ablation(folder):
    gains = []
    for acceleration in 4, 6, 8, 12:
        row = {
            recipe: psnr(*series(folder, "kidney_mese_slice0"), recipe, acceleration=acceleration) for recipe in RECIPES
        }
        gains.append(row["paper"] - row["dds"])
        print(f"R = {acceleration}: " + ", ".join(f"{name} {value:.1f} dB" for name, value in row.items()), flush=True)
    return np.mean(gains) >= PAPER_GAIN_DB


def robustness(folder):
    """The dictionary must gain 1 dB over DDS under each change, and the default must never fall behind DDS."""
    holds = True
    for change in {"snr_db": 20}, {"snr_db": 60}, {"shift": 1}, {"shift": 10}:
        row = {
            r: psnr(*series(folder, "kidney_mese_slice0"), r, acceleration=8, **change)
            for r in ("dds", "paper", "default")
        }
        print(f"{change}: " + ", ".join(f"{name} {value:.1f} dB" for name, value in row.items()), flush=True)
        holds &= row["paper"] - row["dds"] >= PAPER_GAIN_DB and row["default"] >= row["dds"]
    return holds


def validated(name, folder, model):
    """Scores against the noiseless images and their fit. Each tube's bias is that of its median."""
    case = mapping_scans.CASES[name]
    kspace, sampled, truth = mapping_scans.scanned(case, folder.parent)
    properties = {"Pgds.sequence": case.sequence, "Pgds.model": model, "Mapping.motion": "off"}
    found = reconstruct_maps(kspace * sampled[:, None, :, None], case.times_ms, properties=properties)
    ours, true = found[case.role], fit_maps(truth, case.sequence, case.times_ms, motion="off")[case.role]
    tissue = truth.max(0) > 0.35 * np.percentile(truth.max(0), 90)
    scores = {"psnr_db": image_scores(found["Image"], truth)["psnr_db"], **map_scores(ours, true, tissue)}
    scores["covered"] = np.mean((abs(ours - true) <= 1.96 * found[f"{case.role}SD"])[tissue])
    if case.anatomy == "tubes":
        tubes = (ndimage.binary_erosion(mapping_scans.tubes(case.size) == n, iterations=2) for n in range(1, 10))
        scores["worst_tube_percent"] = max((map_scores(ours, true, tube)["bias_percent"] for tube in tubes), key=abs)
    print(f"{name}: " + ", ".join(f"{key} {value:.3g}" for key, value in scores.items()), flush=True)
    return scores


def validation(folder, model="pgds_prior"):
    rows = [validated(name, folder, model) for name in mapping_scans.CASES]
    return all(
        abs(row["bias_percent"]) <= 1
        and abs(row.get("worst_tube_percent", 0)) <= 1.5
        and 0.88 <= row["covered"] <= 0.99
        for row in rows
    )


def phase(folder, model="pgds_prior"):
    """The smooth phase that is taken out for the prior, against a phase for each pixel."""
    names = "heart, MOLLI", "heart, T2-prepared, R = 2, SNR 300"
    smooth = [validated(name, folder, model)["psnr_db"] for name in names]
    with mock.patch("kostal.mri.mapping.phase.SHARED_WIDTH", 0.5):
        print("With a phase for each pixel:")
        return np.mean(smooth) >= np.mean([validated(name, folder, model)["psnr_db"] for name in names])


def regions_of(data, reference):
    """A phantom's tubes and its bath, as the even parts of the scanner's map; otherwise the whole image."""
    if "mask" not in data:
        return np.ones(reference.shape, int), 1
    even = data["mask"] & (ndimage.morphological_gradient(reference, 3) < 0.04 * reference)
    return ndimage.label(ndimage.binary_opening(even, iterations=2))


def references(folder):
    """Fully sampled, through the whole pipeline; then a lesion planted in a real kidney, and real breathing."""
    worst = 0
    for name, role, pipeline in ("phantom_shmolli_complex", "T1", "pgds_molli"), ("prostate_mese", "T2", "pgds_t2"):
        data = np.load(folder / f"{name}.npz")
        reference = data[f"reference_{role.lower()}_ms"]
        times = data["ti_ms" if role == "T1" else "te_ms"]
        found = reconstruct_maps(to_kspace(data["images"])[:, None], times, pipeline=pipeline)[role]
        regions, count = regions_of(data, reference)
        errors = [
            map_scores(found, reference, (regions == n) & (found > 0) & (reference > 0))["bias_percent"]
            for n in range(1, count + 1)
        ]
        worst = max(worst, *map(abs, errors))
        print(f"{name}: {count} regions, from {min(errors):+.2f} to {max(errors):+.2f} %")
    images, times = series(folder, "kidney_mese_slice0")
    smooth = ndimage.uniform_filter(images[2], 9) - 3 * ndimage.generic_filter(images[2], np.std, 9)
    y, x = np.add(np.unravel_index(smooth[16:-16, 16:-16].argmax(), np.subtract(smooth.shape, 32)), 16)
    around = fit_maps(images, "t2", times, motion="off")["T2"][y - 1 : y + 2, x - 1 : x + 2].mean()
    for factor in 0.6, 1, 1.5:
        planted = images.copy()
        planted[:, y - 1 : y + 2, x - 1 : x + 2] *= np.exp((times[0] - times) / around * (1 / factor - 1))[
            :, None, None
        ]
        maps = [fit_maps(planted, "t2", times, motion="off")] + [
            reconstruct_maps(scanned(planted, r)[0], times) for r in (4, 8)
        ]
        print(
            "3 x 3 lesion: {:.1f} ms; R = 4 {:.1f}; R = 8 {:.1f}".format(
                *(m["T2"][y - 1 : y + 2, x - 1 : x + 2].mean() for m in maps)
            )
        )
    data = np.load(folder / "kidney_molli_free_breathing.npz")
    still, moved = (fit_maps(data["images"], "molli", data["ti_ms"], motion=motion) for motion in ("off", "auto"))
    bright = data["images"].max(0) > 0.35 * np.percentile(data["images"].max(0), 90)
    print(
        "free breathing, mean T1 SD: {:.0f} ms, corrected {:.0f} ms".format(
            *(m["T1SD"][bright].mean() for m in (still, moved))
        )
    )
    return worst <= 1


def speed(_):
    holds = True
    for acceleration in 6, 14:
        scan = MappingScan("t1_t1rho", 176, 12, acceleration, seed=1)
        gadgets, readouts = Pipeline.load("pgds_t1_t1rho").gadgets(), list(scan.readouts())
        gadgets[1].warm_up()
        started = time.perf_counter()
        result = by_role(run_messages(gadgets, Header.parse(scan.xml), readouts))
        seconds, gigabytes = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        scores = {name: map_scores(result[name][0], truth, scan.tissue) for name, truth in scan.maps.items()}
        print(f"R = {acceleration}: {seconds:.1f} s, {gigabytes:.2f} GB, {scores}", flush=True)
        holds &= seconds <= 14 and gigabytes < 4 and all(abs(each["bias_percent"]) <= 1.5 for each in scores.values())
    return holds


def plane(_):
    """As in the paper's 3-D scans: one 176 x 176 plane that is undersampled along both of its axes."""
    timing = Timing(11, None, None, 20_000, 1000, "bssfp", 35, 3.28, 32, 0)
    model, rng = described_model(read_sequence(SEQUENCES.find("t1_t1rho")), timing), np.random.default_rng(1)
    (density,), truth = chest(176, 1, rng)
    images = np.moveaxis(model.signals({**truth, "T2": truth["T2"].clip(40, 50)})[0], -1, 0) * density
    coils = enlarge(random_maps(12, rng), density.shape, 2) * np.exp(0.7j * smooth_field(density.shape, 5, rng))
    kspace, tissue, holds = to_kspace(images[:, None] * coils), density > 0.3, True
    kspace *= 60 / np.percentile(np.abs(images).max(0) * root_sum_of_squares(coils), 90)
    prior = Prior(load_model("pgds_prior"))
    for acceleration in 6, 14:
        counts = variable_density(11, density.shape, acceleration, rng).astype(np.float32)
        measured = ((kspace + complex_noise(kspace.shape, rng)) * counts[:, None]).astype(np.complex64)
        started = time.perf_counter()
        found = sampler.sample(prepare_slice(measured, counts, 10), prior, model, sampler.RECIPES["default"], 0)[0]
        maps = fit(model, np.abs(found)[:, tissue].T).values
        scores = {name: map_scores(maps[name], truth[name][0][tissue], slice(None)) for name in maps}
        print(f"R = {acceleration}: {(seconds := time.perf_counter() - started):.1f} s, {scores}", flush=True)
        wall = (np.abs(truth["T1"][0] / 1200 - 1) < 0.1)[tissue] & (density[tissue] > 0.68)
        print("    myocardium:", {name: map_scores(maps[name], truth[name][0][tissue], wall) for name in maps})
        holds &= seconds <= 14 and all(abs(each["bias_percent"]) <= 1.5 for each in scores.values())
    return holds


def memory(_):
    """`kostal recon` on 2 and on 16 slices, with few steps, which do not change the memory."""
    scan, growth = MappingScan("t2", 128, 12), []
    readouts = list(scan.readouts())
    with tempfile.TemporaryDirectory() as folder:
        for n_slices in 2, 16:
            raw = Path(folder, f"{n_slices}.h5")
            with contextlib.closing(RawWriter(raw, scan.xml.encode())) as writer:
                for readout, number in itertools.product(readouts, range(n_slices)):
                    readout.idx.slice = number
                    writer.add(ismrmrd.Acquisition(head_of(readout), readout.data))
            command = ["recon", raw, "-c", "pgds_t2", "--set", "Pgds.steps=2", "-o", f"{raw}.out.h5"]
            subprocess.run([sys.executable, "-m", "kostal.cli", *command], check=True)
            growth.append((resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3, raw.stat().st_size / 1e6))
            print(f"{n_slices} slices: peak {growth[-1][0]:.0f} MB, file {growth[-1][1]:.0f} MB")
    return np.diff(growth, axis=0)[0, 0] <= np.diff(growth, axis=0)[0, 1]


def matching(_):
    timing = Timing(11, beat_ms=1000, flip_deg=35, tr_ms=3.28, pulses=30, centre=0)
    model, rng = described_model(read_sequence(SEQUENCES.find("t1_t1rho")), timing), np.random.default_rng(0)
    started = time.perf_counter()
    matcher, atoms = model.matcher, np.abs(model.atoms)
    print(f"{len(atoms)} atoms, built with their index in {time.perf_counter() - started:.2f} s")
    planted = rng.integers(len(atoms), size=176 * 176)
    pixels = np.abs(atoms[planted] + 0.03 * atoms[planted].max(1, keepdims=True) * rng.normal(size=(len(planted), 11)))
    pixels = (pixels / np.linalg.norm(pixels, axis=1, keepdims=True)).astype(np.float32)
    matcher(pixels[:9])
    started = time.perf_counter()
    ours = matcher(pixels)
    fast = time.perf_counter() - started
    with threadpool_limits(2):
        started, best, exact = time.perf_counter(), np.zeros(len(pixels)), np.zeros(len(pixels), int)
        for first in range(0, len(atoms), 4096):  # blocks that stay in the cache
            for rows in (slice(row, row + 256) for row in range(0, len(pixels), 256)):
                products = pixels[rows] @ atoms[first : first + 4096].T
                own = products.argmax(1)
                value = products[np.arange(len(own)), own]
                exact[rows], best[rows] = (
                    np.where(value > best[rows], first + own, exact[rows]),
                    np.maximum(value, best[rows]),
                )
        slow = time.perf_counter() - started
    print(f"{fast:.3f} s against {slow:.1f} s: {slow / fast:.0f} times; another atom in {(ours != exact).mean():.1%}")
    for name in model.mapped:
        found, expected = (model.tissue_of(numbers)[name] for numbers in (ours, exact))
        print(f"{name} differs in {(found != expected).mean():.2%}, mean {np.abs(found / expected - 1).mean():.3%}")
    return slow / fast >= 50


if __name__ == "__main__":
    parts = speed, plane, memory, matching, ablation, robustness, references, validation, phase
    parts = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, default=Path("../shared/data/mapping"))
    parser.add_argument("--model", nargs=1, default=[], help="another prior, for `validation` and `phase`")
    options = parser.parse_args()
    sys.exit(not parts[options.part](options.data, *options.model))
