"""How release 0.3.0 (commit 4a6a5b5) wrote the files beside this one. It runs with that release only.

From an empty folder, with that release installed: `PYTHONPATH=TESTS python TESTS/released/write.py`.
"""

import copy
import dataclasses
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
from released import inputs

from kostal.cli.main import main
from kostal.export.onnx_export import _on_arrays
from kostal.gadgets.arrays import reconstruct
from kostal.gadgets.pipeline import PIPELINES
from kostal.models.checkpoint import Checkpoint, build_network
from kostal.models.kostal_network import KostalSettings
from kostal.models.kostal_reconstructor import KostalReconstructor
from kostal.models.live_network import LiveSettings
from kostal.models.prior import Prior
from kostal.models.reconstructors import LiveReconstructor
from kostal.models.runtime import load_model
from kostal.models.score_network import ScoreSettings
from kostal.mri.gridding import Gridder
from kostal.mri.sequence_text import described_model
from kostal.mri.sequences import Timing

SETTINGS = {
    "kostal_live": LiveSettings((4,), 4, 4, 2, 2, 4),
    "kostal": KostalSettings(kspace_width=2, kspace_patch=4, image_width=2, image_patch=2),
    "pgds_prior": ScoreSettings(2, (4, 4)),
}
# The deviations of the layers that start at zero: enough for each to show, and too little for chaos.
DEVIATIONS = {"filter": 0.01, "extra": 0.02, "note": 1.5, "forecast": 0.05, "heads": 0.2, "head": 0.1}
SEQUENCE = """format 1
readout bssfp flip_deg=35 tr_ms=3 pulses=24 centre=4 ramp=6
range T1 200 2000 100
range T2 20 200 10
beat: image
beat: t2prep 40, image  # a comment
beat x2
beat: invert 0.95, wait 120 ms, image
beat: dummy
beat: image
beat: saturate, wait 300, image
"""


def kostal(command):
    assert main(command.split()) == 0


def images_of(model):
    if model.kind == "kostal_live":
        return inputs.live_images(LiveReconstructor(model, inputs.SHAPE, points=False))
    if model.kind == "kostal":
        return inputs.kostal_images(KostalReconstructor(model), Gridder(inputs.SHAPE))
    return inputs.prior_images(Prior(model))


def print_effects(network, model, images):
    """How much each head changes the images, and how much a rounding error in all weights does."""

    def effect(prefix, factor):
        changed = copy.deepcopy(network)
        for name, weight in changed.named_parameters():
            weight.data *= factor if name.startswith(prefix) else 1
        own = images_of(dataclasses.replace(model, stages=[_on_arrays(stage) for stage in changed.stages]))
        return np.abs(own - images).max() / np.abs(images).max()

    for name, layer in network.named_modules():
        if isinstance(layer, torch.nn.Conv2d) and ("head" in name or "forecast" in name):
            print(f"  without {name}: {effect(name + '.', 0):.1e}")
    print(f"  weights off by 1e-6: {effect('', 1 + 1e-6):.1e}")


def write_network(kind, scratch):
    torch.manual_seed(0)
    network = build_network(SETTINGS[kind])
    for name, weight in network.named_parameters():
        if not weight.any():
            weight.data.normal_(0, next(value for part, value in DEVIATIONS.items() if part in name))
    Checkpoint(network).save(scratch / "start.safetensors")
    small = "--set size=32" if kind == "pgds_prior" else "--set sizes=64 --set late_sizes="
    kostal(
        f"train {kind} --start-from {scratch}/start.safetensors -o {scratch}/{kind} --set steps=1 --set batch=1 {small}"
    )
    shutil.copyfile(scratch / kind / "checkpoint.safetensors", f"{kind}.safetensors")
    kostal(f"export {kind}.safetensors -o {scratch}/old_{kind}.onnx")
    kostal(f"install {scratch}/old_{kind}.onnx")
    model = load_model(f"old_{kind}")
    np.save(f"{kind}.npy", images := images_of(model))
    print_effects(Checkpoint.load(Path(f"{kind}.safetensors")).network, model, images)


def write_pipeline(kind, scratch):
    """The shipped one, with the small model, and without the points, whose threshold rounding can tip."""
    model = f'<property name="model" value="old_{kind}"/>'
    points = '<property name="points" value="false"/>' if kind == "kostal_live" else ""
    text = PIPELINES.find(kind).read_text().replace(model.replace("old_", ""), model + points)
    (scratch / f"old_{kind}.xml").write_text(text)
    kostal(f"install {scratch}/old_{kind}.xml")
    scan = inputs.beating()
    movie = reconstruct(scan.kspace, scan.trajectory, inputs.SHAPE, pipeline=f"old_{kind}")
    np.save(f"{kind}_pipeline.npy", movie[inputs.KEPT])


def write_sequence(scratch):
    (scratch / "old_sequence.txt").write_text(SEQUENCE)
    kostal(f"install {scratch}/old_sequence.txt")
    np.save("signals.npy", described_model(SEQUENCE, Timing(**inputs.TIMING)).signals(inputs.TISSUE))


def write_comparison(name, pipeline, size, scratch):
    """A scan with its truth, its images, and their scores."""
    kostal(f"simulate -c {pipeline} --matrix 32 {size} -o {name}_scan.h5")
    kostal(f"recon {name}_scan.h5 -c {pipeline} -o {name}_images.h5")
    kostal(f"compare {name}_scan.h5 -c {pipeline} --images old={name}_images.h5 -o {scratch}/{name}.html")
    shutil.copyfile(scratch / f"{name}.csv", f"{name}.csv")


if __name__ == "__main__":
    os.environ["KOSTAL_HOME"] = str(Path("home").absolute())
    with tempfile.TemporaryDirectory() as folder:
        for kind in SETTINGS:
            write_network(kind, Path(folder))
        for kind in "kostal_live", "kostal":
            write_pipeline(kind, Path(folder))
        write_sequence(Path(folder))
        write_comparison("radial", "gridding", "--coils 2 --frames 4", Path(folder))
        write_comparison("mapping", "pgds_t2", "--coils 1 --acceleration 3", Path(folder))
