"""Tuning with no truth, on scans with an effect that the shipped weights never met.

    python tests/benchmarks/tuning.py --site A.npz B.npz C.npz ... --test D.npz -o tuning

The site plays a partial saturation pulse ahead of every fifth frame, from which dark tissue recovers first. Each cine
of --site becomes a raw file, and `kostal train` tunes on those. The truth is used only afterwards, on --test.
Exit status 1 unless the MSE falls by a quarter, lag and a balloon get no worse, and ordinary scans lose under 5 %.
With --ordinary the site has no such pulse, and only the last must hold.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from fidelity import CIRCLE, PIXEL_MM, TIP_STEP, WARM_UP, Trial, blood_pool

from kostal.cli.main import main
from kostal.evaluation.movies import lag_frames
from kostal.gadgets.arrays import TR_MS, make_readout
from kostal.mrd.files import RawWriter
from kostal.mrd.header import radial_header_xml
from kostal.simulation.devices import draw_tube
from kostal.simulation.sources import load_cines

N_CHANNELS, SITE_FRAMES, TEST_FRAMES = 8, 150, 60


def saturated(image, number):
    frames_to_recover = 0.7 + 2 * np.minimum(np.abs(image), 1)
    return image * (1 - 0.4 * np.exp(-(number % 5) / frames_to_recover))


def save(trial, path):
    writer = RawWriter(path, radial_header_xml((256, 256), (360, 360, 8), N_CHANNELS, TR_MS).encode())
    for number, points in enumerate(trial.trajectory):
        writer.add(make_readout(trial.kspace[:, number], points, number))
    writer.close()


def scores(cine, models):
    """For each model: MSE and lag on the site's kind of scan, a balloon's contrast there, and an ordinary MSE."""
    ordinary = Trial(cine, TEST_FRAMES, n_channels=N_CHANNELS)
    site = Trial(cine, TEST_FRAMES, edit=saturated, n_channels=N_CHANNELS)
    centre = blood_pool(ordinary.truth)[0] + 64

    def with_balloon(image, number):
        angle = number * TIP_STEP / CIRCLE
        place = centre + CIRCLE * np.array([[np.sin(angle), np.cos(angle)]])
        draw_tube(image, place, 3 / PIXEL_MM, 2j * image[tuple(centre)])
        return saturated(image, number)

    device = Trial(cine, TEST_FRAMES, edit=with_balloon, n_channels=N_CHANNELS)
    without = site.truth * site.peak / device.peak
    true = (device.truth - without)[WARM_UP:]
    for model in models:
        trials = site, device, ordinary
        own, planted, usual = (trial.movie("kostal_live", **{"KostalLive.model": model})[WARM_UP:] for trial in trials)
        yield (
            np.square(own - site.truth[WARM_UP:]).mean(),
            lag_frames(own, site.truth[WARM_UP:]),
            np.vdot(planted - without[WARM_UP:], true) / np.vdot(true, true),
            np.square(usual - ordinary.truth[WARM_UP:]).mean(),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--site", nargs="+", type=Path, required=True)
    parser.add_argument("--test", nargs="+", required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--ordinary", action="store_true")
    options, for_training = parser.parse_known_args()
    raw, run, tuned = (options.output / name for name in ("raw", "run", "tuned.onnx"))
    raw.mkdir(parents=True, exist_ok=True)
    for cine in options.site:
        if not (path := raw / f"{cine.stem}.h5").exists():
            effect = {} if options.ordinary else {"edit": saturated}
            save(Trial(load_cines([str(cine)])[0], SITE_FRAMES, n_channels=N_CHANNELS, **effect), path)
    started = time.process_time()
    tuning = ["train", "kostal_live", "--data", str(raw), "--start-from", "kostal_live", "-o", str(run)]
    failed = main([*tuning, *for_training])
    print(f"tuning took {(time.process_time() - started) / 60:.1f} core-minutes")
    if failed or main(["export", str(run), "-o", str(tuned), "--force"]):
        sys.exit(1)
    before, after = np.mean([list(scores(cine, ["kostal_live", str(tuned)])) for cine in load_cines(options.test)], 0)
    for name, old, new in zip(("MSE", "lag, frames", "balloon", "ordinary MSE"), before, after, strict=True):
        print(f"{name}: {old:.3g} before, {new:.3g} after")
    ratios = after / before
    helps = ratios[0] <= 0.75 and after[1] <= before[1] + 0.02 and ratios[2] >= 0.97
    sys.exit(not ((helps or options.ordinary) and ratios[3] <= 1.05))
