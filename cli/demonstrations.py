"""What `demo` shows: a movie of a radial scan, or the maps of a Cartesian one."""

import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import ismrmrd
import numpy as np

from ..evaluation.metrics import image_scores, map_scores, steady_scores
from ..formats.image_files import save_movie, writer_for
from ..formats.outputs import new_output
from ..gadgets.arrays import TR_MS, run_messages
from ..gadgets.chain.joining import run_chain
from ..gadgets.chain.pipeline import Pipeline
from ..gadgets.chain.provenance import provenance_of
from ..gadgets.gadget import Backlog, Gadget, Scan
from ..gadgets.mapping_arrays import by_role
from ..mrd.header import Header
from ..mrd.image_attributes import record_provenance
from ..mri.arrays import Array, brightness
from .simulated_scans import mapping_scan_of, scan_of


def show_maps(options: Namespace, output: Path) -> None:
    pipeline = Pipeline.load(options.config).set(options.set)
    gadgets = pipeline.gadgets()
    with new_output(output, options.force) as scratch:
        scan = mapping_scan_of(options)
        print(f"Simulating {len(scan.images)} contrasts at R = {options.acceleration:g}")
        readouts = list(scan.readouts())
        for gadget in gadgets:
            gadget.warm_up()
        started = time.perf_counter()
        images = run_messages(gadgets, Header.parse(scan.xml), readouts)
        seconds, result = time.perf_counter() - started, by_role(images)
        scores = image_scores(result["Image"], scan.images)
        print(f"Images  PSNR {scores['psnr_db']:.1f} dB  SSIM {scores['ssim']:.3f}")
        for name in (name for name in scan.maps if name in result):
            scores = map_scores(result[name][0], scan.maps[name], scan.tissue)
            print(f"{name:<7} median error {scores['error_percent']:.1f} %  bias {scores['bias_percent']:+.1f} %")
        record_provenance(images[0], provenance_of(pipeline))
        writer_for(scratch, 0)(images, scratch, Header.parse(scan.xml))
    print(f"The maps came {seconds:.1f} s after the last readout. Wrote {output}")


def show_movie(options: Namespace, output: Path) -> None:
    framing, label = {"Trajectory.spokes_per_frame": options.spokes}, Path(options.config).stem
    pipeline = Pipeline.load(options.config).set_where_present(framing).set(options.set)
    chosen = pipeline.gadgets()
    with new_output(output, options.force) as scratch:
        print(f"Simulating {options.frames} frames of {options.spokes} spokes, at a matrix of {options.matrix or 256}")
        scan, truth = scan_of(options), list[Array]()
        readouts, movies = list(scan.readouts(truth)), []
        for name, gadgets in ("gridding", Pipeline.load("gridding").set(framing).gadgets()), (label, chosen):
            images, seconds = _timed(gadgets, Header.parse(scan.xml), readouts, options.spokes)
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
        record_provenance(images[0], provenance_of(pipeline))
        save_movie(list(map(list, grey)), scratch, options.spokes * TR_MS, ["gridding", label, "truth"], images[0].meta)
    print(f"A frame takes {options.spokes * TR_MS:.1f} ms to acquire. Wrote {output}")


def _timed(
    gadgets: list[Gadget], header: Header, readouts: list[ismrmrd.Acquisition], n_spokes: int
) -> tuple[list[ismrmrd.Image], list[float]]:
    """The images, and the time from each frame's last spoke to its image, at a scanner's pace."""
    images, seconds, due = [], [], 0.0

    def source() -> Iterator[ismrmrd.Acquisition]:
        nonlocal due
        for readout in readouts:
            due, now = due + TR_MS / 1000, time.perf_counter()
            if now > due + n_spokes * TR_MS / 1000:  # the scanner waits for a pipeline that is a frame behind
                due = now
            time.sleep(max(0, due - now))
            yield readout

    for message in run_chain(gadgets, Scan(header, backlog=Backlog(n_waiting=0)), source()):
        if isinstance(message, ismrmrd.Image):
            seconds.append(time.perf_counter() - due)
            images.append(message)
    return images, seconds
