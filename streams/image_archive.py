"""Keeping the images that the operator was shown: a new MRD file for each scan."""

import contextlib
import os
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

import ismrmrd

from ..formats.image_files import append_images
from ..mrd.files import DISK_ERRORS, SPARE_BYTES, RawWriter
from .logs import log
from .watchers import Watcher

FLUSH_S = 0.5  # what a crash can lose; HDF5 takes as long for one image as for many
MAX_WAITING_BYTES = 1 << 30  # for a disk that stalls: two minutes of live images, or the maps of a large volume
XML_GROWTH = 4  # at most, from Python's text of the attributes to their XML, which is slow to make
NO_HEADER = b"<ismrmrdHeader/>"  # the scan's own would name the patient


class _ImageWriter(RawWriter):
    """The layout of `kostal recon`, with a raw file's care for a crash and a full disk."""

    def add_images(self, images: list[ismrmrd.Image]) -> None:
        by_series = defaultdict(list)
        for image in images:
            by_series[image.image_series_index].append(image)
        n_bytes = sum(image.data.nbytes + XML_GROWTH * len(str(image.meta)) for image in images)
        self._reserve(n_bytes + SPARE_BYTES * len(by_series) // 2)
        for series in by_series.values():
            append_images(self._file, series)
        self._file.flush()


class _Recording:
    """One scan's images, on their way to the disk on a thread of their own."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._waiting: list[ismrmrd.Image] = []
        self._n_bytes, self._is_stopped = 0, False
        self._problem: str | None = None  # that the operator has yet to hear of
        self.ended = threading.Event()
        self.thread = threading.Thread(target=self._write, daemon=True, name="kostal-images")
        self.thread.start()

    def add(self, image: ismrmrd.Image) -> str | None:
        if self._n_bytes > MAX_WAITING_BYTES:
            self._stop("the disk is too slow")
        with self._lock:
            if not self._is_stopped:
                self._waiting.append(image)
                self._n_bytes += image.data.nbytes
            problem, self._problem = self._problem, None
        return problem

    def _stop(self, reason: object) -> None:
        with self._lock:
            if not self._is_stopped:
                self._is_stopped, self._problem = True, f"images are not being saved from here on: {reason}"

    def _write(self) -> None:
        try:
            with contextlib.ExitStack() as files:
                self._write_batches(files)
        except (*DISK_ERRORS, ValueError) as error:
            self._stop(os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error)
            self._waiting.clear()
        self.ended.wait()
        if self._problem:  # too late for the operator's screen
            log.warning(self._problem)

    def _write_batches(self, files: contextlib.ExitStack) -> None:
        writer, has_ended = None, False
        layouts: dict[int, object] = {}
        while not has_ended:
            has_ended = self.ended.wait(FLUSH_S)
            with self._lock:
                images, self._waiting, self._n_bytes = self._waiting, [], 0
            start = 0
            for number, image in enumerate(images):
                layout = image.data.shape, image.data.dtype
                # A series of an MRD file has one size and type, so another goes on in a new file.
                if writer is None or layouts.get(image.image_series_index, layout) != layout:
                    if writer:
                        writer.add_images(images[start:number])
                    files.close()
                    writer, layouts, start = self._new_file(files), {}, number
                layouts[image.image_series_index] = layout
            if writer and images:
                writer.add_images(images[start:])

    def _new_file(self, files: contextlib.ExitStack) -> _ImageWriter:
        handle, name = tempfile.mkstemp("-images.h5", time.strftime("%Y%m%d-%H%M%S-"), self._folder)
        os.close(handle)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(Path(name).unlink)
            writer = files.enter_context(contextlib.closing(_ImageWriter(Path(name), NO_HEADER)))
            on_failure.pop_all()
        log.info("saving images to %s", name)
        return writer


class ImageArchive(Watcher):
    """Files that only their owner can read. A full or slow disk stops only the saving. Close it to finish them."""

    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise OSError(f"images cannot be saved in {folder} ({error.strerror}); choose another folder") from None
        self._folder, self._lock = folder, threading.Lock()
        self._recordings: dict[int, _Recording] = {}

    def image(self, scan: int, image: ismrmrd.Image) -> str | None:
        if scan not in self._recordings:
            with self._lock:
                self._recordings = {n: each for n, each in self._recordings.items() if each.thread.is_alive()}
                self._recordings[scan] = _Recording(self._folder)
        return self._recordings[scan].add(image)

    def ended(self, scan: int) -> None:
        if recording := self._recordings.get(scan):
            recording.ended.set()

    def close(self) -> None:
        for recording in list(self._recordings.values()):
            recording.ended.set()
            recording.thread.join()
