"""Choosing the reader for a file or a folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ...mrd.files import open_hdf5, scan_groups
from . import dicom_images, grey_pictures, mrd_images, nifti_images
from .recording import Recording

_READERS = {
    ".dcm": dicom_images.read_run,
    ".nii": nifti_images.read_run,
    ".gz": nifti_images.read_run,
    ".gif": grey_pictures.read_run,
    ".png": grey_pictures.read_run,
}


def holds_images(path: Path, group: str | None, prefer_raw: bool = False) -> bool:
    """Or else raw data. Whatever is not named otherwise is taken for MRD, which may hold both."""
    if path.exists() and (path.is_dir() or path.suffix.lower() in _READERS):
        return True
    with open_hdf5(path) as file:
        has_raw = any("data" in file[name] for name in scan_groups(file))
        return not (prefer_raw and has_raw) and bool(mrd_images.series_by_run(file, group))


@contextlib.contextmanager
def open_recording(path: Path, group: str | None = None) -> Iterator[Recording]:
    read_run = dicom_images.read_run if path.is_dir() else _READERS.get(path.suffix.lower())
    with contextlib.ExitStack() as files:
        try:
            recording = Recording([read_run(path)] if read_run else mrd_images.read_runs(path, group, files))
        except Exception as error:  # each library has its own, for each kind of damage
            raise ValueError(f"{path} cannot be shown: {str(error) or type(error).__name__}") from error
        yield recording
