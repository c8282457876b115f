"""Fully sampled Cartesian cine in MRD, as OCMR publishes it."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import ismrmrd
import numpy as np
from scipy import ndimage

from ..mrd.echoes import centre_line, conventional
from ..mrd.files import RawFile
from ..mrd.header import Header
from ..mrd.readouts import is_imaging, kept_samples
from ..mri.arrays import Array, crop, root_sum_of_squares, to_images
from ..mri.compression import svd_basis
from ..mri.noise import channel_products, whitening_matrix

N_COILS = 12
MAP_CELLS = 48


def read_cartesian_cine(path: Path) -> Iterator[tuple[Array, Array]]:
    """For each slice: complex frames (phases, y, x) with square pixels, and its coarse coil maps (coils, y, x)."""
    with RawFile(path) as raw:
        if raw.header.trajectory != "cartesian" or raw.header.number("encoding/encodedSpace/matrixSize/z", 1) > 1:
            raise ValueError(f"{path} is not a 2-D Cartesian scan, so it has no truth to train on")
        noise, slices = raw.noise(), defaultdict(list)
        for readout in filter(is_imaging, raw.readouts()):
            slices[readout.idx.slice, readout.idx.set, readout.idx.contrast, readout.idx.repetition].append(readout)
    for readouts in slices.values():
        whiten = whitening_matrix(noise.covariance) if noise else np.eye(readouts[0].active_channels)
        products = sum(channel_products(whiten @ readout.data) for readout in readouts[:: 1 + len(readouts) // 500])
        mixing = svd_basis(np.asarray(products), N_COILS) @ whiten
        yield _combined(_coil_images(readouts, mixing, raw.header, path))


def _coil_images(readouts: list[ismrmrd.Acquisition], mixing: Array, header: Header, path: Path) -> Array:
    """(phases, coils, y, x), without readout oversampling, and zero-filled along y to square pixels."""
    width = int(header.number("encoding/encodedSpace/matrixSize/x"))
    fov_x, fov_y = (header.number(f"encoding/encodedSpace/fieldOfView_mm/{axis}") for axis in "xy")
    lines = np.array([readout.idx.kspace_encode_step_1 for readout in readouts])
    powers = np.array([np.square(np.abs(readout.data), dtype=float).sum() for readout in readouts])
    stated = header.limit("kspace_encoding_step_1", "center") or (lines.max() + 1) // 2
    centre = centre_line(lines, powers, stated, {readout.idx.user[5] for readout in readouts})
    height = round(width * fov_y / fov_x)
    kspace = np.zeros((max(readout.idx.phase for readout in readouts) + 1, len(mixing), height, width), np.complex64)
    counts = np.zeros((len(kspace), lines.max() + 1), np.float32)
    for readout in readouts:
        counts[readout.idx.phase, readout.idx.kspace_encode_step_1] += 1
    if (counts[:, lines.min() :] == 0).mean() > 0.02:
        raise ValueError(f"{path} is undersampled; training needs fully sampled cine (OCMR's fs_ files)")
    pilot_tone = any(
        entry.findtext("name") == "PilotTone" and entry.findtext("value") == "1"
        for entry in header.root.iter("userParameterLong")
    )
    for readout, line in zip(readouts, lines, strict=True):
        samples = np.arange(readout.number_of_samples)[kept_samples(readout)]
        samples = samples[3:-1] if pilot_tone else samples  # OCMR's reader drops these, which the tone's removal spoils
        row, columns = line - centre + height // 2, samples - (readout.center_sample or len(samples) // 2) + width // 2
        inside = (columns >= 0) & (columns < width)
        if 0 <= row < height:
            kspace[readout.idx.phase, :, row][:, columns[inside]] += (
                mixing @ readout.data[:, samples[inside]] / counts[readout.idx.phase, line]
            )
    return crop(to_images(conventional(kspace, header)), (height, min(width, round(width * header.fov_mm[0] / fov_x))))


def _combined(coil_images: Array) -> tuple[Array, Array]:
    """Split into an object and smooth maps, so that the object can be moved under the coils."""
    step = max(1, max(coil_images.shape[2:]) // MAP_CELLS)
    smooth = ndimage.gaussian_filter(coil_images.mean(0), (0, step, step))
    maps = smooth / (root_sum_of_squares(smooth) + 1e-30)
    return np.einsum("cyx,pcyx->pyx", maps.conj(), coil_images), maps[:, ::step, ::step].astype(np.complex64)
