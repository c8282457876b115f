"""`--save-images`."""

import contextlib
import resource
import shutil
import threading

import ismrmrd
import numpy as np
import pytest
import scans
from peers import CLOSE, greeting, in_session, packed

from kostal.mrd.files import read_images
from kostal.streams import image_archive
from kostal.streams.image_archive import ImageArchive
from kostal.streams.session import Service


def picture(number, side=64, series=1):
    image = ismrmrd.Image.from_array(np.full((side, side), number, np.float32), transpose=False)
    image.image_series_index, image.meta["Number"] = series, number
    return image


def numbers_in(path):
    return [int(image.data[0, 0, 0, 0]) for image in read_images(path)]


@pytest.fixture
def batches(monkeypatch):
    """Released whenever the writer has finished a batch, or failed at it."""
    done, write = threading.Semaphore(0), image_archive._ImageWriter.add_images

    def counted(*arguments):
        try:
            write(*arguments)
        finally:
            done.release()

    monkeypatch.setattr(image_archive._ImageWriter, "add_images", counted)
    monkeypatch.setattr(image_archive, "FLUSH_S", 0.001)
    return done


def test_each_scan_gets_a_private_file_of_what_was_sent_without_the_patient(tmp_path, messages):
    xml = scans.header(before="<subjectInformation><patientName>Secret</patientName></subjectInformation>")
    with contextlib.closing(ImageArchive(tmp_path / "new")) as archive:
        service = Service(watchers=[archive])
        replies = [in_session(greeting("gridding", xml) + packed(messages[:n]) + CLOSE, service) for n in (48, 38, 0)]
    paths = sorted((tmp_path / "new").iterdir(), key=lambda path: -len(scans.load_images(path)))
    for path, reply in zip(paths, replies[:2], strict=True):
        saved = scans.load_images(path)
        np.testing.assert_array_equal(scans.pixels(saved), scans.pixels(reply.images), strict=True)
        assert [(each.meta, bytes(each.getHead())) for each in saved] == [
            (each.meta, bytes(each.getHead())) for each in reply.images
        ]
        assert path.stat().st_mode & 0o777 == 0o600
        assert b"Secret" not in path.read_bytes()


def test_the_file_is_whole_while_the_scan_runs_as_a_crash_would_leave_it(tmp_path, batches):
    with contextlib.closing(ImageArchive(tmp_path / "saved")) as archive:
        for number in range(3):
            archive.image(1, picture(number))
            assert batches.acquire(timeout=60)
            copy = shutil.copy(next((tmp_path / "saved").iterdir()), tmp_path / f"{number}.h5")
            assert numbers_in(copy) == list(range(number + 1))


def test_another_size_goes_on_in_another_file(tmp_path):
    with contextlib.closing(ImageArchive(tmp_path)) as archive:
        for image in picture(0), picture(1, 32, series=2), picture(2, 16), picture(3, 16):
            archive.image(1, image)
    assert sorted(map(numbers_in, tmp_path.iterdir())) == [[0, 1], [2, 3]]


def test_a_full_disk_is_told_once_and_leaves_what_was_saved(tmp_path, batches, caplog):
    limits, warnings = resource.getrlimit(resource.RLIMIT_FSIZE), []
    resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, limits[1]))
    try:
        with contextlib.closing(ImageArchive(tmp_path)) as archive:
            for number in range(12):
                warnings.append(archive.image(1, picture(number, 256)))
                while not (any(warnings) or archive._recordings[1]._problem or batches.acquire(timeout=0.01)):
                    pass
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ("".join(filter(None, warnings)) + caplog.text).count("not being saved from here on: File too large") == 1
    saved = numbers_in(next(tmp_path.iterdir()))
    assert saved == list(range(len(saved)))
    assert 5 <= len(saved) < 12


def test_a_disk_that_hangs_costs_the_scan_nothing_and_the_operator_is_told(tmp_path, messages, monkeypatch):
    free = threading.Event()
    monkeypatch.setattr(image_archive._Recording, "_write_batches", lambda *_: free.wait())
    monkeypatch.setattr(image_archive, "MAX_WAITING_BYTES", 20_000)
    with contextlib.closing(ImageArchive(tmp_path)) as archive:
        reply = in_session(greeting("gridding") + packed(messages) + CLOSE, Service(watchers=[archive]))
        free.set()
    assert (len(reply.images), reply.text.count("the disk is too slow")) == (4, 1)


def test_a_folder_that_cannot_be_used_is_refused_at_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="choose another folder"):
        ImageArchive(tmp_path / "file")
