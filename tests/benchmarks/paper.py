"""The KOSTAL paper's Table 1, plane-change test and comparison with LALM and MD-CNN, on a folder of cines.

    python tests/benchmarks/paper.py ../shared/data/cine/test -o paper

It writes the scans and a report for each part into the output folder, and prints the cohort's tables. Exit status 1
if a target is missed. `xd_grasp` checks the binned reference on one free-breathing scan, and `withheld` that withheld
spokes order the methods as the truth does.
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np

from kostal.cli.main import main
from kostal.evaluation.cohort import Cohort
from kostal.evaluation.compare.comparison import compare_scan
from kostal.evaluation.compare.methods import Request
from kostal.evaluation.report import write_report
from kostal.evaluation.subjects import people_of
from kostal.mrd.files import read_images

WINDOWS = [f"gridding+Gridding.window_spokes={count}" for count in (75, 200)]
NETWORKS = ["kostal_live", "kostal", "mdcnn"]
TIE = 1.25
# The most that kostal_live may have of another method's score.
TARGETS = {"mse_heart": (0.5, ["lalm", "lalm_32", "mdcnn"]), "frame_ms": (0.1, ["lalm", "lalm_32"])}
# The paper's gridding knows nothing of the change, so its windows keep the old plane's spokes.
BLIND = """<configuration><gadget><classname>NoisePrewhitening</classname></gadget>
<gadget><classname>CoilCompression</classname></gadget><gadget><classname>Gridding</classname></gadget>
<gadget><classname>SumOfSquares</classname></gadget><gadget><classname>ImageFinish</classname></gadget></configuration>"""


def simulated(path, cines, frames, seed, *more):
    planes = [word for cine in cines for word in ("--cine", str(cine))]
    assert not main(
        ["simulate", *planes, *more, "--frames", str(frames), "--seed", str(seed), "-o", str(path), "--force"]
    )
    return path


def cohort(name, scans, cines, methods, folder, **request):
    """A cine's name starts with its person's."""
    people = people_of(scans, [cine.stem.partition("_")[0] for cine in cines])
    request["with_withheld"] = name == "withheld"
    results = [
        compare_scan(Request(scan, methods, with_costs=not n and name == "table", **{"with_pictures": n < 2} | request))
        for n, scan in enumerate(scans)
    ]
    write_report(results, folder / f"{name}.html", people)
    cases = [case for own in results for case in own]
    heads, rows = Cohort(cases, people).medians()
    print("\n".join(" | ".join(row) for row in [heads, *rows]), flush=True)
    return cases


def table(cines, folder):
    scans = [simulated(folder / f"slice{n}.h5", [cine], 36, n) for n, cine in enumerate(cines)]
    methods = [*NETWORKS, "gridding", "lalm", "lalm_32"]
    return meets_targets(cohort("table", scans, cines, methods, folder, overrides={"Lalm.every": "4"}))


def beats(cines, folder):
    """On every fourth cine, for the paper's 120 frames, which give the beat memory earlier beats."""
    chosen, methods = cines[::4], ["kostal_live", "mdcnn", "lalm", "lalm_32"]
    scans = [simulated(folder / f"beats{n}.h5", [cine], 120, 4 * n) for n, cine in enumerate(chosen)]
    return meets_targets(cohort("beats", scans, chosen, methods, folder, overrides={"Lalm.every": "11"}))


def meets_targets(cases):
    holds = True
    for measure, (most, others) in TARGETS.items():
        for other in others:
            ratios = [case.scores["kostal_live"][measure] / case.scores[other][measure] for case in cases]
            low, median, high = np.percentile(ratios, [0, 50, 100])
            print(f"kostal_live over {other}, {measure}: {median:.3f}, from {low:.3f} to {high:.3f} (target {most})")
            holds &= median <= most
    return holds


def planes(cines, folder):
    pairs = list(zip(*([cine for cine in cines if view in cine.stem] for view in ("lax", "sax")), strict=False))
    scans = [simulated(folder / f"change{n}.h5", pair, 26, n) for n, pair in enumerate(pairs)]
    (folder / "gridding.xml").write_text(BLIND)
    cohort(
        "planes",
        scans,
        [first for first, _ in pairs],
        [*NETWORKS, *(str(folder / "gridding.xml") + w.removeprefix("gridding") for w in WINDOWS)],
        folder,
    )
    return True


def xd_grasp(cines, folder):
    """Simulated scans beat every 25 frames and breathe every 120."""
    scan, binned = simulated(folder / "long.h5", cines[:1], 480, 0), folder / "binned.h5"
    assert not main(["recon", str(scan), "-c", "xd_grasp", "-o", str(binned), "--force"])
    meta, planted = next(read_images(binned)).meta, 60 / 0.0335 / np.array([25, 120])
    found = np.array([float(meta[key]) for key in ("KOSTAL_HeartRate", "KOSTAL_BreathingRate")])
    print(f"rates a minute: {found}, planted {planted.round(2)}")
    methods, orders = ["kostal_live", "kostal", "gridding", WINDOWS[0], "lalm"], []
    for name, request in ("by_truth", {"images": {"xd_grasp": binned}}), ("by_bins", {"reference": binned}):
        scores = cohort(name, [scan], cines[:1], methods, folder, max_frames=45, **request)[0].scores
        orders.append(
            [sorted(scores.keys() - {"xd_grasp"}, key=lambda m: scores[m][key]) for key in ("mse_heart", "ssim_heart")]
        )
        print(name, orders[-1])
    return np.allclose(found, planted, rtol=0.03) and orders[0] == orders[1]


def withheld(cines, folder):
    """On every fourth cine. Methods whose true MSE is within TIE of each other may come in either order."""
    chosen, methods = cines[::4], [*NETWORKS, "gridding", *WINDOWS, "lalm"]
    scans = [
        simulated(folder / f"short{n}.h5", [cine], 52, n, "--matrix", "128", "--snr", str((60, 30)[n % 2]))
        for n, cine in enumerate(chosen)
    ]
    ratios, n_pairs = [], 0
    for case in cohort("withheld", scans, chosen, methods, folder, overrides={"Lalm.every": "2"}, with_pictures=False):
        scores = sorted((own["mse_heart"], own["withheld_percent"], method) for method, own in case.scores.items())
        print("; ".join(f"{method} {1e3 * mse:.3f}, {error:.2f} %" for mse, error, method in scores))
        pairs = list(itertools.combinations(scores, 2))
        ratios += [worse[0] / better[0] for better, worse in pairs if better[1] >= worse[1]]
        n_pairs += len(pairs)
    print(f"{len(ratios)} of {n_pairs} pairs misordered; their true MSEs' ratios: {np.round(ratios, 2)}")
    return max(ratios, default=1) < TIE


if __name__ == "__main__":
    parts = {part.__name__: part for part in (table, beats, planes, xd_grasp, withheld)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cines", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    options.output.mkdir(exist_ok=True)
    outcomes = [parts[name](sorted(options.cines.glob("*.npz")), options.output) for name in options.parts]
    sys.exit(not all(outcomes))
