import itertools
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import ismrmrd
import numpy as np

from ..evaluation.metrics import steady_scores
from ..gadgets.arrays import TR_MS
from ..gadgets.chain import run_chain
from ..gadgets.gadget import Gadget, Scan
from ..gadgets.header import Header
from ..gadgets.pipeline import Pipeline
from ..mri.arrays import Array, brightness
from ..streams.image_files import save_movie
from ..streams.outputs import new_output
from .simulate import scan_of


def run(options: Namespace) -> None:
    names = (Path(f"kostal_demo{f'_{number}' if number > 1 else ''}.gif") for number in itertools.count(1))
    output = options.output or next(name for name in names if not name.exists())
    if output.suffix.lower() not in (".gif", ".png"):
        raise ValueError("the demo writes .gif or .png")
    framing, label = {"Trajectory.spokes_per_frame": options.spokes}, Path(options.config).stem
    chosen = Pipeline.load(options.config).set_where_present(framing).set(options.set).gadgets()
    with new_output(output, options.force) as scratch:
        print(f"Simulating {options.frames} frames of {options.spokes} spokes, at a matrix of {options.matrix}")
        scan, truth = scan_of(options), list[Array]()
        readouts, movies = list(scan.readouts(truth)), []
        for name, gadgets in ("gridding", Pipeline.load("gridding").set(framing).gadgets()), (label, chosen):
            images, seconds = _timed(gadgets, Header.parse(scan.xml), readouts)
            if len(images) != len(truth):
                raise ValueError(
                    f"{name} gave {len(images)} images for {len(truth)} frames; set the spokes with --spokes"
                )
            movies.append(np.abs([image.data[0, 0] for image in images]))
            scores = steady_scores(movies[-1], np.array(truth))
            where = images[0].meta.get("KOSTAL_Provider", "the CPU")
            quality = f"SSIM {scores['ssim']:.3f}  MSE {scores['mse']:.2e}"
            print(f"{name:<12} {quality}  latency {1000 * np.median(seconds):.1f} ms on {where}")
        grey = [
            (255 * (movie / (1.4 * brightness(movie[-1]))).clip(0, 1)).astype(np.uint8)
            for movie in (*movies, np.array(truth))
        ]
        save_movie(list(map(list, grey)), scratch, options.spokes * TR_MS, ["gridding", label, "truth"])
    print(f"A frame takes {options.spokes * TR_MS:.1f} ms to acquire. Wrote {output}")


def _timed(
    gadgets: list[Gadget], header: Header, readouts: list[ismrmrd.Acquisition]
) -> tuple[list[ismrmrd.Image], list[float]]:
    """The images, and the time from each frame's last spoke to its image."""
    images, seconds, handed_in = [], [], 0.0

    def source() -> Iterator[ismrmrd.Acquisition]:
        nonlocal handed_in
        for readout in readouts:
            handed_in = time.perf_counter()
            yield readout

    for message in run_chain(gadgets, Scan(header), source()):
        if isinstance(message, ismrmrd.Image):
            seconds.append(time.perf_counter() - handed_in)
            images.append(message)
    return images, seconds
