"""What other programs make of our files: dciodvfy, dcm2niix, nibabel and Pillow."""

import hashlib
import json
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import cartesian
import ismrmrd
import nibabel
import numpy as np
import peers
import pydicom
import pytest
import scans
from PIL import Image

from kostal.cli.main import main
from kostal.formats.image_files import writer_for
from kostal.formats.outputs import new_output
from kostal.models.library import MODELS
from kostal.mrd.header import Header

needs_validator = pytest.mark.skipif(not shutil.which("dciodvfy"), reason="Debian's dicom3tools is not installed")
needs_converter = pytest.mark.skipif(not shutil.which("dcm2niix"), reason="Debian's dcm2niix is not installed")
READ, PHASE = np.array([0.6, 0, 0.8]), np.array([0, -1.0, 0])
NORMAL = np.cross(READ, PHASE)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def image(value, position=(0, 0, 0), stamp=0, meta=None, axes=(READ, PHASE), **fields):
    """Of 24 x 16 pixels of 2 mm, whose centre pixel holds `value`."""
    pixels = np.ones((1, 1, 16, 24), np.float32)
    pixels[..., 8, 12] = value
    head = ismrmrd.ImageHeader(image_type=ismrmrd.IMTYPE_MAGNITUDE, image_series_index=1, **fields)
    head.field_of_view[:], head.position[:], head.acquisition_time_stamp = (48, 32, 5), position, stamp
    head.read_dir[:], head.phase_dir[:] = axes
    return ismrmrd.Image(head, meta=ismrmrd.Meta(meta or {}), data=pixels)


def write(images, name, xml=None, force=False):
    with new_output(Path(name), force) as scratch:
        writer_for(scratch, 0)(images, scratch, Header.parse(xml or scans.header()))
    return Path(name)


def spots(path):
    """{value: (its place in LPS, its volume)} of the pixels that stand out."""
    file = nibabel.load(path)
    data = file.get_fdata().reshape(*file.shape[:3], -1)
    return {
        round(data[tuple(index)]): (nibabel.affines.apply_affine(file.affine, index[:3]) * [-1, -1, 1], index[3])
        for index in np.argwhere(data > 1.5)
    }


def errors_in(path):
    report = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr
    assert "MRImage" in report
    return [line for line in report.splitlines() if "Error" in line]


@pytest.fixture(scope="module")
def maps():
    readouts = cartesian.readouts(cartesian.kspace_of(cartesian.echoes(), 2))
    return peers.images(readouts, "pgds_t2", cartesian.header(), Pgds__steps=2, Mapping__motion="off")


@needs_converter
@pytest.mark.parametrize("vendor", ["SIEMENS", "Philips", "GE MEDICAL SYSTEMS", "UIH", "Canon", ""])
@pytest.mark.parametrize("kind", ["still", "movie", "inversion"])
def test_dcm2niix_makes_one_volume_of_slices_in_any_order(vendor, kind):
    depths, n_frames = (10, 30, 0, 40, 20), 3 if kind == "movie" else 1
    images = [
        image(
            100 * frame + depth + 2,
            depth * NORMAL,
            stamp=20_000_000 + 4000 * number + 13 * frame,
            meta={"GADGETRON_TI": 900 + 7 * number} if kind == "inversion" else {},
            slice=number,
        )
        for number, depth in enumerate(depths)
        for frame in range(n_frames)
    ]
    folder = write(images, "out.dcm", scans.header(system=f"<systemVendor>{vendor}</systemVendor>"))
    subprocess.run(["dcm2niix", "-z", "n", "-o", ".", folder], check=True, capture_output=True)
    (volume,) = Path().glob("*.nii")
    found = spots(volume)
    assert len(found) == len(images)
    for value, (place, frame) in found.items():
        np.testing.assert_allclose([*place, frame], [*(value - 2) % 100 * NORMAL, value // 100], atol=0.01)


@needs_validator
def test_maps_contrasts_phase_and_rounded_directions_pass_dciodvfy(maps):
    phase, rounded = image(0.5), image(2, meta={"GADGETRON_TI": 100}, axes=[(0.7074, 0.7074, 0), (-0.707, 0.7075, 0)])
    phase.image_type = ismrmrd.IMTYPE_PHASE
    folder = write([*maps[4:], phase, rounded], "out.dcm")
    assert [errors_in(path) for path in folder.iterdir()] == [[]] * 7


@needs_validator
def test_a_header_that_dicom_cannot_hold_gives_valid_files_and_names_what_was_left_out(caplog):
    before = (
        "<subjectInformation><patientName>Ångström^Test</patientName><patientID>a\\b</patientID>"
        "<patientGender>female</patientGender><patientBirthdate>xxxx-xx-xx</patientBirthdate></subjectInformation>"
        "<studyInformation><studyDate>2024-05-06+02:00</studyDate><studyTime>10:11:12.1234567Z</studyTime>"
        "<studyID>1.3.12.2.1107.5.2.18.42</studyID><studyInstanceUID>study 01</studyInstanceUID></studyInformation>"
        f"<measurementInformation><patientPosition>hfs</patientPosition><protocolName>{'é' * 70}</protocolName>"
        "</measurementInformation>"
    )
    first, second = (
        next(write([image(2)], name, scans.header(before=before)).iterdir()) for name in ("a.dcm", "b.dcm")
    )
    assert errors_in(first) == []
    file = pydicom.dcmread(first)
    assert (file.PatientName, file.PatientSex, file.PatientID) == ("Ångström^Test", "F", "")
    assert (file.StudyDate, file.StudyTime, file.PatientPosition) == ("20240506", "101112.123456", "HFS")
    assert file.StudyInstanceUID == pydicom.dcmread(second).StudyInstanceUID
    assert all(name in caplog.text for name in ("patientID", "patientBirthdate", "studyID", "studyInstanceUID"))


def _another_programs_dicom(folder):
    file = pydicom.dcmread(folder / "001_000001.dcm")
    del file.ImageComments
    file.save_as(folder / "001_000002.dcm")


@pytest.mark.parametrize(
    "add",
    [
        _another_programs_dicom,
        lambda folder: shutil.copy(folder / "001_000001.dcm", folder / "annotated.dcm"),
        lambda folder: (folder / "001_000002.dcm").write_text("notes"),
        lambda folder: (folder / "001_000002.dcm").mkdir(),
    ],
)
def test_force_replaces_our_own_folder_and_no_other_file(add):
    write([image(2), image(3), image(4)], "out.dcm")
    folder = write([image(2)], "out.dcm", force=True)
    add(folder)
    with pytest.raises(FileExistsError, match="other contents"):
        write([image(2)], "out.dcm", force=True)
    assert len(list(folder.iterdir())) == 2


def test_nifti_has_the_frame_time_despite_rounded_stamps_a_pause_and_a_short_last_frame():
    times_ms = 33.5 * np.r_[0:40, 60:80, 79.3]
    file = nibabel.load(write([image(2, stamp=int(time / 2.5)) for time in times_ms], "out.nii.gz"))
    assert file.header.get_xyzt_units() == ("mm", "sec")
    assert file.header.get_zooms() == pytest.approx((2, 2, 5, 0.0335), abs=1e-4)
    record = json.loads(file.header.extensions[0].get_content())
    np.testing.assert_allclose(record["times_s"], [times_ms / 1000], atol=0.0025)


@pytest.mark.parametrize("tick_ms", [2.5, 1, 0.001, 1000, np.inf])
def test_the_frame_time_is_right_whatever_the_stamps_count(tick_ms):
    readouts = scans.radial(100, 2).readouts()
    for number, readout in enumerate(readouts):
        readout.acquisition_time_stamp = int((70_800 + 5 * number) / tick_ms)
    scans.save("raw.h5", scans.header(after="<sequenceParameters><TR>5</TR></sequenceParameters>"), readouts)
    for name in "out.nii", "out.gif", "out.dcm":
        assert main(["recon", "raw.h5", "-c", "gridding", "-o", name]) == 0
    with Image.open("out.gif") as movie:
        found = [movie.info["duration"], pydicom.dcmread("out.dcm/001_000001.dcm").TemporalResolution]
    assert [*found, 1000 * nibabel.load("out.nii").header.get_zooms()[3]] == pytest.approx([50] * 3, abs=0.3)


def test_contrasts_are_no_time_axis_and_echoes_of_a_movie_are_not_mixed(maps):
    assert nibabel.load(write(maps[:5], "maps.nii")).header.get_xyzt_units() == ("mm", "unknown")
    write([image(10 * echo + n + 2, stamp=10 * n, contrast=echo) for n in range(3) for echo in range(2)], "out.nii")
    assert (sorted(spots("out.nii")), sorted(spots("out_contrast1.nii"))) == ([2, 3, 4], [12, 13, 14])


@pytest.mark.parametrize("shift", [NORMAL, 0.5 * READ, 30 * PHASE])
@pytest.mark.parametrize("n_slices", [1, 3])
def test_a_slice_that_moves_is_written_at_its_new_place(shift, n_slices):
    places = {
        10 * number + frame + 2: 8 * number * NORMAL + (shift if frame in (2, 3) and number != 1 else 0)
        for number in range(n_slices)
        for frame in range(5)
    }
    write([image(value, place, slice=value // 10) for value, place in places.items()], "out.nii")
    found = {value: place for path in Path().glob("*.nii") for value, (place, _) in spots(path).items()}
    assert found.keys() == places.keys()
    np.testing.assert_allclose([found[value] for value in places], list(places.values()), atol=0.01)


def test_a_slice_that_turns_gets_a_second_file():
    turned = np.cos(0.01) * READ + np.sin(0.01) * NORMAL
    write([image(2), image(3, axes=(turned, PHASE))], "out.nii")
    np.testing.assert_allclose(nibabel.load("out_part2.nii").affine[:3, 0], 2 * turned * [-1, -1, 1], atol=1e-5)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        ([image(2, n * NORMAL) for n in range(102)], "moves more than 100 times"),
        ([image(2), image(2, patient_table_position=(0, 0, 9))], "the table moves"),
    ],
)
def test_what_nifti_cannot_say_is_refused(images, cause):
    with pytest.raises(ValueError, match=cause):
        write(images, "out.nii")
    assert not list(Path().iterdir())


def test_fire_leaves_maps_unscaled_and_windows_them_in_ms(maps):
    metas = {each.meta["GADGETRON_DataRole"]: ismrmrd.Meta.deserialize(each.attribute_string) for each in maps}
    assert {role: meta["DataRole"] for role, meta in metas.items()} == {
        "Image": "Image",
        **dict.fromkeys(("T2", "T2SD", "MASK", "MISFIT"), "Quantitative"),
    }
    keys = "WindowCenter", "WindowWidth", "GADGETRON_WindowCenter", "RescaleSlope", "SeriesDescriptionAdditional"
    assert [metas["T2"][key] for key in keys] == ["60", "120", "600", "0.1", "T2"]


def _mrd_record(name):
    meta = scans.load_images(name)[-1].meta
    run = {key: meta[f"KOSTAL_{key.title()}"] for key in ("version", "pipeline", "settings", "model")}
    return json.dumps({"runs": [run | {"settings": json.loads(run["settings"])}]})


def _picture_record(name):
    with Image.open(name) as picture:
        return picture.info["Comment" if picture.format == "PNG" else "comment"]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.h5", _mrd_record),
        ("out.png", _picture_record),
        ("out.gif", _picture_record),
        ("out.nii.gz", lambda name: nibabel.load(name).header.extensions[0].get_content()),
        ("out.dcm", lambda name: pydicom.dcmread(f"{name}/001_000001.dcm").get_private_item(0x71, 1, "KOSTAL").value),
    ],
)
def test_every_output_records_what_made_it(raw_file, name, read, tmp_path):
    model = Path(shutil.copy(MODELS.find("kostal_live"), tmp_path / "mine.onnx"))
    settings = "--set", "Trajectory.spokes_per_frame=20", "--set", f"KostalLive.model={model}"
    assert main(["recon", str(raw_file), "-o", name, *settings]) == 0
    (run,) = json.loads(read(name))["runs"]
    assert (run["version"], run["pipeline"]) == (f"kostal-gadgets {version('kostal-gadgets')}", "kostal_live")
    assert run["model"] == f"mine sha256:{hashlib.sha256(model.read_bytes()).hexdigest()[:16]}"
    gadgets = {gadget: properties for each in run["settings"] for gadget, properties in each.items()}
    assert (gadgets["Trajectory"]["spokes_per_frame"], gadgets["ImageFinish"]["series"]) == (20, 1)
    assert gadgets["KostalLive"]["model"] == "mine.onnx"
