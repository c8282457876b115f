"""Small radial scans from an exact DFT. Nothing here comes from the product, so it is an independent oracle."""

import functools
from dataclasses import dataclass, replace

import ismrmrd
import numpy as np

GOLDEN = 180 * (5**0.5 - 1) / 2
SIZE = 64
BLOB = (20, 44)  # (y, x) of the brightest spot, which no flip or turn leaves in place


def noise(shape, seed=0):
    rng = np.random.default_rng(seed)
    return ((rng.normal(size=shape) + 1j * rng.normal(size=shape)) / 2**0.5).astype(np.complex64)


def spokes(indices, n_samples, step=GOLDEN):
    angles = np.deg2rad(np.asarray(indices) * step + 180)
    radii = (np.arange(n_samples) - n_samples // 2) / n_samples
    return np.stack([np.outer(np.cos(angles), radii), np.outer(np.sin(angles), radii)], -1)


def _waves(trajectory, shape):
    points = trajectory.reshape(-1, 2)
    return [
        np.exp(-2j * np.pi * np.outer(points[:, axis], np.arange(n) - n // 2))
        for axis, n in zip((1, 0), shape, strict=True)
    ]


def dft(images, trajectory):
    """(coils, y, x) -> (coils, spokes, samples)."""
    down, across = _waves(trajectory, images.shape[1:])
    return ((images @ across.T) * down.T).sum(1).reshape(len(images), *trajectory.shape[:2])


def adjoint_dft(kspace, trajectory, shape):
    down, across = _waves(trajectory, shape)
    return (kspace.reshape(len(kspace), 1, -1) * down.conj().T) @ across.conj()


def disc(shape, y, x, radius):
    """Centre and radius in pixels, from the image centre."""
    rows, columns = np.meshgrid(*(np.arange(n) - n // 2 for n in shape), indexing="ij")
    return np.clip(radius + 0.5 - np.hypot(rows - y, columns - x), 0, 1)


def anatomy(shape=(SIZE, SIZE), other=False):
    if other:
        return disc(shape, 9, -8, 15) * 0.7 - disc(shape, 9, -10, 7) * 0.5 + disc(shape, -16, -12, 6) * 0.8
    body = disc(shape, 0, 0, 24) * 0.3 + disc(shape, 6, -5, 9) * 0.3 - disc(shape, -9, -9, 5) * 0.25
    return body + 0.7 * disc(shape, BLOB[0] - SIZE // 2, BLOB[1] - SIZE // 2, 3)


def coil_maps(shape, n_coils, size=SIZE):
    """Of unit length at every pixel."""
    y, x = np.meshgrid(*((np.arange(n) - n // 2) / size for n in shape), indexing="ij")
    angles = 2 * np.pi * np.arange(n_coils)[:, None, None] / n_coils
    distance = np.hypot(y - 0.6 * np.sin(angles), x - 0.6 * np.cos(angles))
    maps = np.exp(-4 * distance**2 + 1j * (angles + 3 * distance))
    return maps / np.linalg.norm(maps, axis=0)


def header(shape=(SIZE, SIZE), trajectory="goldenangle", oversampling=2, before="", system="", after=""):
    def space(over):
        return (
            f"<matrixSize><x>{over * shape[1]}</x><y>{shape[0]}</y><z>1</z></matrixSize>"
            f"<fieldOfView_mm><x>{4 * over * shape[1]}</x><y>{4 * shape[0]}</y><z>8</z></fieldOfView_mm>"
        )

    return (
        f'<?xml version="1.0"?><ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">{before}'
        f"<acquisitionSystemInformation>{system}</acquisitionSystemInformation><experimentalConditions>"
        "<H1resonanceFrequency_Hz>63870000</H1resonanceFrequency_Hz></experimentalConditions>"
        f"<encoding><encodedSpace>{space(oversampling)}</encodedSpace><reconSpace>{space(1)}</reconSpace>"
        f"<encodingLimits/><trajectory>{trajectory}</trajectory></encoding>{after}</ismrmrdHeader>"
    )


def measurement(own_id, noise_id=None):
    dependency = (
        "<measurementDependency><dependencyType>Noise</dependencyType>"
        f"<measurementID>{noise_id}</measurementID></measurementDependency>"
    )
    return (
        f"<measurementInformation><measurementID>{own_id}</measurementID><patientPosition>HFS</patientPosition>"
        f"{dependency if noise_id else ''}</measurementInformation>"
    )


def readout(samples, points=None, number=0, flag=None, **counters):
    acquisition = ismrmrd.Acquisition.from_array(samples, points, center_sample=samples.shape[1] // 2, sample_time_us=2)
    acquisition.acquisition_time_stamp = int(number * 3.35 / 2.5)
    acquisition.read_dir[:], acquisition.phase_dir[:], acquisition.slice_dir[:] = np.eye(3).tolist()
    for name, value in {"kspace_encode_step_1": number % 65536, **counters}.items():
        setattr(acquisition.idx, name, value)
    if flag:
        acquisition.set_flag(flag)
    return acquisition


def noise_readouts(samples):
    return [readout(part, flag=ismrmrd.ACQ_IS_NOISE_MEASUREMENT) for part in np.split(samples, 8, 1)]


@dataclass(frozen=True)
class Radial:
    kspace: np.ndarray
    trajectory: np.ndarray
    truth: np.ndarray

    def readouts(self, stored=True, first=0, **counters):
        pairs = zip(self.kspace.swapaxes(0, 1), self.trajectory, strict=True)
        return [
            readout(data, points if stored else None, first + n, **counters) for n, (data, points) in enumerate(pairs)
        ]

    def changed(self, **fields):
        return replace(self, **fields)


@functools.cache
def radial(n_spokes=100, n_coils=8, step=GOLDEN, other=False, delays=(0, 0), first=0, shape=(SIZE, SIZE), arm=False):
    """A still object with unit noise. The stored trajectory does not show the `delays`, in samples along x and y."""
    trajectory = spokes(first + np.arange(n_spokes), 2 * shape[1], step)
    grid = (2 * shape[0], 2 * shape[1]) if arm else shape
    image = anatomy(grid, other) + (1.5 * disc(grid, 4, 45, 9) if arm else 0)
    played = trajectory + (trajectory[:, 1:2] - trajectory[:, :1]) * delays
    kspace = dft(coil_maps(grid, n_coils) * image, played) * 1.5
    return Radial((kspace + noise(kspace.shape, first)).astype(np.complex64), trajectory, anatomy(shape, other))


def error(image, truth):
    """Relative error after the best gain."""
    image = np.abs(image).astype(float)
    return np.linalg.norm(image * np.vdot(image, truth) / np.vdot(image, image) - truth) / np.linalg.norm(truth)


def save(path, xml, messages, group="dataset"):
    with ismrmrd.Dataset(str(path), group) as dataset:
        dataset.write_xml_header(xml)
        for message in messages:
            (dataset.append_waveform if isinstance(message, ismrmrd.Waveform) else dataset.append_acquisition)(message)
    return path


def load_images(path, series=1):
    with ismrmrd.Dataset(str(path), "dataset", create_if_needed=False) as dataset:
        name = f"image_{series}"
        return [dataset.read_image(name, number) for number in range(dataset.number_of_images(name))]


def pixels(images):
    return np.array([image.data[0, 0] for image in images])
