"""Folders of DICOM, written as each vendor does, through `kostal recon`."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid

from kostal.cli.main import main

TI = [100, 1100, 2100, 3100, 4100, 180, 1180, 2180]
TE = [10, 25, 55]
T1 = np.linspace(500, 1500, 12 * 15).reshape(12, 15)
ROW, COLUMN, NORMAL = np.array([[0.6, 0.8, 0], [0, 0, -1], [-0.8, 0.6, 0]])
CORNER = np.array([-40.0, 12, 77])
STUDY = uid.generate_uid()
MOLLI = ["-c", "fit_molli", "--set", "Mapping.motion=off"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def recovery(time, t1=T1):
    return 3000 * np.abs(1 - 2 * np.exp(-time / t1))


def decay(time):
    return 3000 * np.exp(-time / (T1 / 20))


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def save(number, instance, pixels, private=(), implicit=False, **tags):
    file = item(Modality="MR", Manufacturer="SIEMENS", PatientID="7", StudyInstanceUID=STUDY, SeriesNumber=number)
    file.update({"SOPClassUID": uid.MRImageStorage, "SeriesInstanceUID": f"1.2.{number}", "InstanceNumber": instance})
    file.update({"ImageType": ["ORIGINAL", "PRIMARY", "M"], **tags})
    for element in private:
        file.add_new(*element)
    file.set_pixel_data(np.rint(pixels).astype(np.uint16), "MONOCHROME2", 16)
    file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    file.save_as(f"in/{(instance * 5) % 11}_{number}_{instance}", enforce_file_format=True)


def classic(number, instance, pixels, depth=0, **tags):
    place = {"ImagePositionPatient": list((CORNER + depth * NORMAL).round(4)), "PixelSpacing": [2, 1.5]}
    save(number, instance, pixels, ImageOrientationPatient=[*ROW, *COLUMN], SliceThickness=8, **place, **tags)


def series(number, tags_of=lambda time: {"InversionTime": time}, times=TI, signal=recovery, **tags):
    for instance, time in enumerate(times, 1):
        classic(number, instance, signal(time), **tags_of(time), **tags)


def enhanced(macros_of, times=TI, signal=recovery):
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[*ROW, *COLUMN])],
        PixelMeasuresSequence=[item(PixelSpacing=[2, 1.5], SliceThickness=8)],
    )
    frames = [macros_of(time) for time in times]
    for frame, slope in zip(frames, np.arange(len(times)) % 2 + 1, strict=True):
        frame.PlanePositionSequence = [item(ImagePositionPatient=list(CORNER))]
        frame.PixelValueTransformationSequence = [item(RescaleSlope=int(slope), RescaleIntercept=0)]
    pixels = np.array([signal(time) / (n % 2 + 1) for n, time in enumerate(times)])
    groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": frames}
    save(5, 1, pixels, SOPClassUID=uid.EnhancedMRImageStorage, EchoPulseSequence="SPIN", **groups)


def siemens_private(time):
    inner, frame = Dataset(), item(MRModifierSequence=[item(InversionTimes=[100.0])])
    inner.add_new(0x00211189, "FD", time)
    frame.add_new(0x002111FE, "SQ", [inner])
    return frame


def philips_series_for_each_time():
    for number, time in enumerate(TI, 1):
        scale = [(0x2005100E, "FL", 1 + number / 4)]
        classic(number, 1, recovery(time) * scale[0][2], InversionTime=time, Manufacturer="Philips", private=scale)


def recon(*options):
    assert main(["recon", "in", *options, "-o", "map.nii", "--force"]) == 0
    return nibabel.load("map.nii")


def refusal(capsys, *options):
    assert main(["recon", "in", *options, "-o", "refused.nii"]) == 1
    return capsys.readouterr().err


def philips(time):
    return {"InversionTime": 350, "private": [(0x20051572, "FL", time)], "Manufacturer": "Philips Medical Systems"}


WRITERS = {
    "classic": ("fit_molli", lambda: series(5)),
    "ShMOLLI's comments": ("fit_molli", lambda: series(5, lambda t: {"ImageComments": f"TIeff {t} ms"})),
    "Philips": ("fit_molli", lambda: series(5, philips)),
    "Philips, implicit": ("fit_molli", lambda: series(5, philips, implicit=True)),
    "trigger times": ("fit_molli", lambda: series(5, lambda t: {"TriggerTime": t}, ScanningSequence=["GR", "IR"])),
    "enhanced": ("fit_t1", lambda: enhanced(lambda t: item(MRModifierSequence=[item(InversionTimes=[float(t)])]))),
    "Siemens enhanced": ("fit_molli", lambda: enhanced(siemens_private)),
    "a series for each time": ("fit_t1", philips_series_for_each_time),
    "spin echoes": ("fit_t2", lambda: series(5, lambda t: {"EchoTime": t}, TE, decay, ScanningSequence="SE")),
    "enhanced echoes": (
        "fit_t2",
        lambda: enhanced(lambda t: item(MREchoSequence=[item(EffectiveEchoTime=t)]), TE, decay),
    ),
    "T2 preparation": (
        "fit_t2",
        lambda: series(5, lambda t: {"ImageComments": f"T2 prep. duration = {t} ms"}, TE, decay, EchoTime=1.1),
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_times_and_geometry_come_from_the_tags(name):
    pipeline, write = WRITERS[name]
    write()
    volume = recon("-c", pipeline, "--set", "Mapping.motion=off")
    np.testing.assert_allclose(volume.get_fdata()[..., 0].T, T1 / 20 if pipeline == "fit_t2" else T1, 0.005)
    expected = CORNER + 3 * 1.5 * ROW + 7 * 2 * COLUMN
    np.testing.assert_allclose((volume.affine @ [3, 7, 0, 1])[:3], expected * [-1, -1, 1], atol=1e-3)


def test_other_series_and_files_do_no_harm(capsys, caplog):
    series(5, depth=10, signal=lambda time: recovery(time, T1 / 2))
    series(6)
    series(7, signal=lambda time: recovery(time, 2 * T1), SeriesDescription="MOCO")
    series(8, signal=decay, ImageType=["ORIGINAL", "PRIMARY", "P"])
    series(9, lambda time: {"TriggerTime": time}, SeriesDescription="cine")
    series(10, lambda time: {"EchoTime": time}, TE, decay, ScanningSequence="GR")
    classic(6, 99, T1, ImageType=["DERIVED", "PRIMARY", "T1 MAP"])
    shutil.copy("in/5_6_1", "in/copy.dcm")
    Path("in/notes.txt").write_text("not DICOM")
    np.testing.assert_allclose(recon(*MOLLI).get_fdata().T, [T1, T1 / 2], 0.005)
    assert not caplog.text + capsys.readouterr().err
    assert "T2*" in refusal(capsys, "-c", "fit_t2")


def test_two_scans_of_one_slice_are_the_users_to_choose(capsys):
    series(5, SeriesDescription="native")
    series(9, signal=lambda time: recovery(time, T1 / 2), SeriesDescription="post")
    assert "5 (native), 9 (post); choose with --group" in refusal(capsys, *MOLLI)
    np.testing.assert_allclose(recon(*MOLLI, "--group", "9").get_fdata()[..., 0].T, T1 / 2, 0.005)
    series(11, PatientID="8")
    assert "several patients" in refusal(capsys, *MOLLI)


def test_times_that_the_tags_lack_can_be_given(capsys):
    assert "no DICOM" in refusal(capsys, *MOLLI)
    series(5, lambda _time: {})
    assert "set Mapping.times_ms" in refusal(capsys, *MOLLI)
    assert "-c fit_molli" in refusal(capsys)
    given = recon(*MOLLI, "--set", f"Mapping.times_ms={','.join(map(str, TI))}")
    np.testing.assert_allclose(given.get_fdata()[..., 0].T, T1, 0.005)


def test_maps_join_their_study_and_a_cut_file_is_named(capsys):
    series(5)
    assert main(["recon", "in", *MOLLI, "-o", "maps.dcm"]) == 0
    file = pydicom.dcmread("maps.dcm/011_000001.dcm")
    assert (file.PatientID, file.StudyInstanceUID) == ("7", STUDY)
    np.testing.assert_allclose(file.ImagePositionPatient, CORNER, atol=1e-3)
    assert pydicom.dcmread("maps.dcm/019_000001.dcm").RescaleType == "%"
    Path("in/5_5_1").write_bytes(Path("in/5_5_1").read_bytes()[:-100])
    assert "5_5_1 cannot be read" in refusal(capsys, *MOLLI)
