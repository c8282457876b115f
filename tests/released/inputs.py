"""What the stored networks and the stored sequence are run on, both by `write.py` and by the tests."""

import functools

import numpy as np
import scans

SHAPE = (scans.SIZE, scans.SIZE)
N_SPOKES, N_FRAMES, PERIOD = 10, 30, 12  # the last frames can recall an earlier beat
KEPT = [2, 17, 29]  # the frames that are stored
SIGMAS = 0.05, 1.0, 30.0
TISSUE = {"T1": np.array([400.0, 1200, 1900]), "T2": np.array([90.0, 45, 200])}
TIMING = {"n_contrasts": 5, "beat_ms": 900.0}


@functools.cache
def beating():
    """Four channels of a beating disc and a circling spot, with a phase that coil maps cannot take up."""
    trajectory, maps = scans.spokes(range(N_FRAMES * N_SPOKES), 2 * scans.SIZE), scans.coil_maps(SHAPE, 4)
    phase = np.exp(2j * scans.disc(SHAPE, -9, 8, 6) + 0.04j * np.arange(scans.SIZE))
    frames = []
    for number, points in enumerate(np.split(trajectory, N_FRAMES)):
        angle = 2 * np.pi * number / PERIOD
        image = scans.anatomy() + 0.5 * scans.disc(SHAPE, 6, -5, 6 + 2.5 * np.cos(angle))
        image += 0.4 * scans.disc(SHAPE, 8 + 3 * np.sin(angle), 12 + 3 * np.cos(angle), 3)
        frames.append(1.5 * scans.dft(maps * image * phase, points))
    kspace = np.concatenate(frames, 1)
    return scans.Radial((kspace + scans.noise(kspace.shape)).astype(np.complex64), trajectory, scans.anatomy())


def frames():
    scan = beating()
    return zip(np.split(scan.kspace, N_FRAMES, 1), np.split(scan.trajectory.astype(np.float32), N_FRAMES), strict=True)


def live_images(reconstructor):
    return np.array([reconstructor(*frame) for frame in frames()])[KEPT]


def kostal_images(reconstructor, gridder):
    return np.linalg.norm([reconstructor(*gridder.with_mask(*frame, False)) for frame in frames()], axis=1)[KEPT]


def prior_images(prior):
    clean = (8 * np.array([scans.anatomy(), 0.5j * scans.anatomy(other=True)])[:, ::3, ::3]).astype(np.complex64)
    return np.array([prior([clean + sigma * scans.noise(clean.shape)], sigma, 5)[0] for sigma in SIGMAS])
