"""BART's files, and its compressed sensing of a Cartesian series."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

WEIGHTS = 0.0007, 0.002, 0.006  # of the locally low rank, which suits such series best of BART's regularisers


def write_cfl(path, values):
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, values.shape))}\n")
    values.astype(np.complex64).ravel("F").tofile(path.with_suffix(".cfl"))
    return path


def low_rank_images(kspace, calibration):
    """For each of WEIGHTS, magnitudes (contrasts, y, x) from (contrasts, coils, ky, kx) and (coils, ky, kx)."""
    with tempfile.TemporaryDirectory() as name:
        maps, images = Path(name, "maps"), Path(name, "images")
        lines = write_cfl(Path(name, "lines"), kspace.T[:, :, None, :, None])
        centre = write_cfl(Path(name, "centre"), calibration.T[:, :, None])
        subprocess.run(["bart", "ecalib", "-m1", "-c0", "-t0.005", centre, maps], check=True, capture_output=True)
        for weight in WEIGHTS:
            command = ["bart", "pics", "-e", "-i120", "-b6", f"-RL:3:3:{weight}", lines, maps, images]
            subprocess.run(command, check=True, capture_output=True)
            yield np.abs(np.fromfile(images.with_suffix(".cfl"), np.complex64)).reshape(kspace[:, 0].shape)
