"""Left-ventricular volumes against a known truth, and against gated cines.

    python tests/benchmarks/function.py ../shared/data/cine/test -o function

`known` scans simulated ventricles in the test chests, and gives each method's Bland-Altman limits against the truth.
`stack` and `ectopic` scan three slices with gaps, and a premature beat. `cines` scans the test cines themselves, and
compares with their own volumes, as the paper does; it writes a page for each. `refusals` tries points outside the left
ventricle. Exit status 1 if `kostal_live` misses a target. Images are kept in the output folder, and are not made again.
"""

import argparse
import itertools
import re
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import ismrmrd
import numpy as np
from fidelity import FRAME_S, PIXEL_MM, Trial

from kostal.evaluation.compare.methods import split_method
from kostal.evaluation.function.agreement import MEASURES, MIN_PAIRS, agreement, measures_of
from kostal.evaluation.function.beats import ECTOPIC, usual_beats
from kostal.evaluation.function.contours import find_contour
from kostal.evaluation.function.movies import Movie, Selection, read_movies
from kostal.evaluation.function.report import write_report
from kostal.evaluation.function.stack import measure
from kostal.formats.image_files import write_mrd
from kostal.gadgets.arrays import run_messages
from kostal.gadgets.chain.pipeline import Pipeline
from kostal.mrd.header import Header
from kostal.simulation.radial import Protocol
from kostal.simulation.raw_scan import RawScan
from kostal.simulation.sources import load_cines
from kostal.simulation.ventricle import Ventricle, ventricle_in_chest

POINTS = {f"SCD0000401_sax0{n}": (123, 127) for n in (2, 4, 6, 8)} | {
    f"bivme1_sax0{n}": (133, 102) for n in (1, 2, 3, 4)
}
CHESTS = "SCD0000401_sax04", "bivme1_sax02", "SCD0000401_sax06", "bivme1_sax03"
METHODS = "kostal_live", "kostal", "gridding", "gridding+Gridding.window_spokes=50"
SIZE, N_FRAMES, N_CHANNELS = 256, 100, 8
OFF_CENTRE = 5, -4  # of the point, in pixels
MAX_EDV_ERROR_ML, MAX_EF_ERROR = 0.7, 3


def medians(study):
    return np.median(measures_of(usual_beats(study.beats)), 0)


def in_scan(point, cine):
    return tuple(np.add(point, SIZE // 2) - np.array(cine.frames.shape[:0:-1]) // 2)


def simulated(cines, name, ventricle, seed):
    """A cine of it in the chest `name`, and a point in it, off the centre."""
    chest = load_cines([str(cines / f"{name}.npz")])[0].frames[0]
    own = find_contour(chest, (PIXEL_MM,) * 2, complex(*POINTS[name]) * PIXEL_MM).contour
    centre, radius_mm = (own.centre.real / PIXEL_MM, own.centre.imag / PIXEL_MM), own.radii.mean() + ventricle.wall_mm
    cine = ventricle_in_chest(chest, PIXEL_MM, centre, radius_mm, ventricle, np.random.default_rng(seed))
    return cine, in_scan(np.add(centre, OFF_CENTRE), cine)


def breathing_stretch(cine, point, seed):
    """For each frame of its scan. Breathing is a warp, which changes the ventricle's true area by up to 4 %."""
    scene = RawScan(Protocol(SIZE), N_FRAMES, N_CHANNELS, seed, cine)._scenes[0]
    divergence = sum(np.gradient(along, axis=axis) for axis, along in enumerate(scene._sway))
    breaths = np.sin(2 * np.pi * (scene._breath + scene._breath_rate * np.arange(1, N_FRAMES + 1)))
    x, y = np.round(point).astype(int) - OFF_CENTRE
    return 1 / (1 + breaths * divergence[y - 12 : y + 13, x - 12 : x + 13].mean())


def gated(path):
    """With the scans' pixel size, so that the two compare."""
    frames = load_cines([str(path)])[0].frames
    return Movie(frames, np.arange(len(frames)) * np.load(path)["rr_ms"] / 1000 / len(frames), (PIXEL_MM,) * 2, 8)


def scanned(name, cine, point, seed, methods, folder):
    """Each method's movie."""
    paths = {method: folder / f"{name}_{method}.h5" for method in methods}
    if missing := [method for method, path in paths.items() if not path.exists()]:
        scan = RawScan(Protocol(SIZE), N_FRAMES, N_CHANNELS, seed, cine)
        readouts = list(scan.readouts())
        for method in missing:
            header, (pipeline, overrides) = Header.parse(scan.xml), split_method(method)
            messages = run_messages(Pipeline.load(pipeline).set(overrides).gadgets(), header, readouts)
            write_mrd([each for each in messages if isinstance(each, ismrmrd.Image)], paths[method], header)
    return {method: read_movies([path], point, Selection())[0] for method, path in paths.items()}


def measured(name, movies, point):
    """Each method's study; those that get no numbers are left out."""
    studies = {}
    for method, movie in movies.items():
        try:
            studies[method] = measure([movie], point)
            print(name, method, medians(studies[method]).round(2), f"{len(studies[method].beats)} beats", flush=True)
        except ValueError as error:
            print(name, method, str(error)[:120], flush=True)
    return studies


def print_agreement(method, pairs, n_scans):
    cells = [f"{len(pairs)} of {n_scans}"]
    for values, reference in np.transpose(pairs, (2, 1, 0)) if len(pairs) >= MIN_PAIRS else ():
        cells.append("{1:+.2f} ({2:+.2f} to {3:+.2f}), ICC {5:.3f}".format(*agreement(values, reference)))
    print(method, *cells, sep=" | ")


def known(cines, folder, methods):
    cases = list(itertools.product((12, 20, 30), (25, 50, 70)))
    pairs, errors = {method: [] for method in methods}, []
    for seed, (edv, ef) in enumerate(cases):
        cine, point = simulated(cines, CHESTS[seed % len(CHESTS)], Ventricle(edv, ef), seed)
        name, stretch = f"edv{edv}_ef{ef}", breathing_stretch(cine, point, seed)
        studies = measured(name, scanned(name, cine, point, seed, methods, folder), point)
        for method, study in studies.items():
            truth = measures_of(
                [
                    replace(b, edv_ml=edv * stretch[b.ed_frame], esv_ml=edv * (1 - ef / 100) * stretch[b.es_frame])
                    for b in study.beats
                ]
            )
            pairs[method].append(np.median([measures_of(study.beats), truth], 1))
            if method == methods[0]:
                errors.extend(measures_of(study.beats) - truth)
    print("Minus the truth | scans", *MEASURES.values(), sep=" | ")
    for method in methods:
        print_agreement(method, pairs[method], len(cases))
    worst = np.abs(errors).max(0)
    print(f"{methods[0]}'s worst of {len(errors)} beats: EDV {worst[0]:.2f} ml, EF {worst[3]:.2f} points")
    return len(pairs[methods[0]]) == len(cases) and worst[0] <= MAX_EDV_ERROR_ML and worst[3] <= MAX_EF_ERROR


def stack(cines, folder, methods):
    """Slices of 8 mm, 10 mm apart. Each is a scan of its own, and starts at another phase of breathing."""
    movies, ventricles = [], [Ventricle(24, 50), Ventricle(20, 60), Ventricle(12, 70)]
    for number, ventricle in enumerate(ventricles):
        cine, point = simulated(cines, CHESTS[0], ventricle, number)
        (movie,) = scanned(f"stack{number}", cine, point, number, methods[:1], folder).values()
        movies.append(replace(movie, number=number, position_mm=10 * number * np.cross(*movie.axes)))
    study = measure(movies, point)
    write_report({methods[0]: study}, study.notes, folder / "stack.html")
    edv, sv = 10 / 8 * np.sum([(each.edv_ml, each.edv_ml * each.ef_percent / 100) for each in ventricles], 0)
    errors = medians(study) - (edv, edv - sv, sv, 100 * sv / edv)
    print(f"A stack of {edv:g} ml, in {len(study.beats)} matched beats, minus the truth:", errors.round(2))
    return abs(errors[0]) <= MAX_EDV_ERROR_ML * edv / 20 and abs(errors[3]) <= MAX_EF_ERROR


def ectopic(cines, folder, methods):
    """Of four whole beats, the third comes 8 frames of 25 early, and a pause follows it."""
    cine, point = simulated(cines, CHESTS[1], Ventricle(), 0)
    trial = Trial(cine, 140, pace=lambda n: 5 if 65 <= n < 67 else 0.4 if 82 <= n < 95 else 1, n_channels=N_CHANNELS)
    frames, times_s = {methods[0]: trial.movie(methods[0]), "truth": trial.truth}, FRAME_S * np.arange(140)
    movies = {name: Movie(each, times_s, (PIXEL_MM,) * 2, 8, corner=(SIZE // 4,) * 2) for name, each in frames.items()}
    studies = measured("ectopic", movies, point)
    write_report(studies, [], folder / "ectopic.html")
    for name, study in studies.items():
        print(name, *(f"{b.time_s:.2f} s, {b.rr_ms:.0f} ms, {b.edv_ml:.1f} ml: {b.rhythm};" for b in study.beats))
    return [beat.rhythm == ECTOPIC for beat in studies[methods[0]].beats] == [False, False, True, False]


def cines(cines, folder, methods):
    pairs = []
    for seed, (name, point) in enumerate(POINTS.items()):
        cine = load_cines([str(cines / f"{name}.npz")])[0]
        moved = in_scan(point, cine)
        studies = measured(name, scanned(name, cine, moved, seed, methods[:1], folder), moved)
        studies |= measured(name, {"cine": gated(cines / f"{name}.npz")}, point)
        if len(studies) == 2:
            pairs.append([medians(study) for study in studies.values()])
            write_report(studies, [], folder / f"{name}.html")
    print("Minus the cine | slices", *MEASURES.values(), sep=" | ")
    print_agreement(methods[0], pairs, len(POINTS))
    return True


def refusals(cines, _folder, _methods):
    """In each gated cine, eight points 50 mm from the left ventricle's, and four 85 mm from it."""
    offsets = np.append(50 * np.exp(2j * np.pi * np.arange(8) / 8), 85 * np.exp(2j * np.pi * (np.arange(4) + 0.5) / 4))
    outcomes = Counter()
    for name, (x, y) in POINTS.items():
        movie = gated(cines / f"{name}.npz")
        for point in np.round(complex(x, y) + offsets / PIXEL_MM):
            try:
                print(name, point, "gets numbers:", medians(measure([movie], (point.real, point.imag))).round(1))
                outcomes["numbers"] += 1
            except ValueError as error:
                outcomes[re.sub(r"\d[\d.]*", "N", re.split(r": |\. ", str(error))[1])] += 1
    print(*(f"{count}: {text}" for text, count in outcomes.most_common()), sep="\n")
    return not outcomes["numbers"]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (known, stack, ectopic, cines, refusals)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cines", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--parts", nargs="*", choices=parts, default=list(parts))
    parser.add_argument("--methods", nargs="+", default=METHODS, help="kostal_live first")
    options = parser.parse_args()
    options.output.mkdir(exist_ok=True)
    outcomes = [parts[name](options.cines, options.output, options.methods) for name in options.parts]
    sys.exit(not all(outcomes))
