import hashlib
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import cartesian
import h5py
import ismrmrd
import numpy as np
import peers
import pydicom
import pytest
import scans
from PIL import Image

from kostal.cli.main import main
from kostal.models.library import MODELS


def kostal(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_recon_writes_what_the_chain_gives_and_leaves_the_input_alone(raw_file, messages, capsys):
    before = hashlib.sha256(raw_file.read_bytes()).digest(), raw_file.stat().st_mtime_ns
    with h5py.File(raw_file, "r"):  # HDF5 would refuse to open it for writing now
        assert kostal("recon", raw_file, "-o", "out.h5") == 0
    np.testing.assert_array_equal(scans.pixels(scans.load_images("out.h5")), peers.movie(messages))
    assert (hashlib.sha256(raw_file.read_bytes()).digest(), raw_file.stat().st_mtime_ns) == before
    assert "ExecutionProvider" in capsys.readouterr().out


@peers.needs_shared
def test_recon_has_the_layout_of_the_real_clients_output():
    assert kostal("recon", peers.SHARED / "wire/input.h5", "-c", "gridding.xml", "-o", "out.h5") == 0
    with h5py.File("out.h5") as ours, h5py.File(peers.SHARED / "wire/a_out.h5") as real:
        for name, table in real["o/image_1"].items():
            assert (ours["dataset/image_1"][name].shape, ours["dataset/image_1"][name].dtype) == (
                table.shape,
                table.dtype,
            )
        assert np.unravel_index(ours["dataset/image_1/data"][1].argmax(), (32, 32)) == (13, 22)


def test_gif_and_png(raw_file):
    assert kostal("recon", raw_file, "-o", "out.gif") == kostal("recon", raw_file, "-o", "out.PNG") == 0
    with Image.open("out.gif") as movie, Image.open("out.PNG") as picture:
        assert (movie.n_frames, movie.size) == (4, (64, 64))
        movie.seek(3)
        np.testing.assert_array_equal(movie.convert("L"), picture)
        assert np.array(picture)[scans.BLOB] > 2 * np.array(picture)[32, 50] > 0


def test_dicom_puts_a_spot_where_it_is_in_the_patient(tmp_path):
    read, phase, centre = np.array([0.6, 0, 0.8]), np.array([0, -1.0, 0]), np.array([10.0, -20, 35])
    scan = scans.radial(60, shape=(56, 70))
    readouts = scan.readouts()
    for readout in readouts:
        readout.read_dir[:], readout.phase_dir[:], readout.position[:] = read, phase, centre
    patient = "<subjectInformation><patientName>Ångström^Test</patientName></subjectInformation>"
    scans.save("raw.h5", scans.header((56, 70), before=patient).encode(), readouts)
    assert kostal("recon", "raw.h5", "-o", "out.dcm") == kostal("recon", "raw.h5", "-o", "out.dcm", "--force") == 0
    files = [pydicom.dcmread(path) for path in sorted((tmp_path / "out.dcm").iterdir())]
    last = files[-1]
    assert (len(files), len({f.SeriesInstanceUID for f in files}), len({f.SOPInstanceUID for f in files})) == (6, 1, 6)
    assert last.PatientName == "Ångström^Test"
    row, column = np.argwhere(last.pixel_array > 0.8 * last.pixel_array.max()).mean(0)
    along_row, along_column = np.reshape(last.ImageOrientationPatient, (2, 3))
    found = (
        last.ImagePositionPatient
        + column * last.PixelSpacing[1] * along_row
        + row * last.PixelSpacing[0] * along_column
    )
    np.testing.assert_allclose(found, centre + 4 * 12 * read - 4 * 12 * phase, atol=1.5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("recon missing.h5", "missing.h5 does not exist"),
        ("recon empty.h5", "is empty"),
        ("recon text.h5", "not an MRD file"),
        ("recon other.h5", "not MRD raw data"),
        ("recon cut.h5", "damaged"),
        ("recon bare.h5", "no imaging readouts"),
        ("recon cartesian.h5", "Cartesian"),
        ("recon several.h5", "choose one with --group"),
        ("recon raw.h5 -c kostel", "unknown pipeline 'kostel'"),
        ("recon raw.h5 -c ./no.xml", "does not exist"),
        ("recon raw.h5 -c text.h5", "not valid XML"),
        ("recon raw.h5 --set Trajectory.spokes_per_fram=5", "did you mean spokes_per_frame"),
        ("recon raw.h5 --set Trajectry.spokes_per_frame=5", "did you mean Trajectory"),
        ("recon raw.h5 --set Trajectory.spokes_per_frame=ten", "takes a whole number"),
        ("recon raw.h5 --set Trajectory.spokes_per_frame=0", "must be from 1"),
        ("recon raw.h5 --set KostalLive.model=kostal", "is a kostal network"),
        ("recon raw.h5 --set KostalLive.model=text.onnx", "not a model"),
        ("recon raw.h5 -c kostal --set Gridding.fill_gaps=true", "fill_gaps"),
        ("recon raw.h5 --noise cartesian.h5", "no noise readouts"),
        ("recon raw.h5 -o out.jpg", "suffix"),
        ("recon raw.h5 -o nowhere/out.h5", "does not exist"),
        ("recon raw.h5 -o text.h5", "--force"),
        ("recon raw.h5 -o raw.h5 --force", "is an input"),
        ("recon late.h5 -o text.h5 --force", "not straight"),
        ("simulate -o text.h5", "--force"),
        ("serve --set Nothing.x=1", "unknown gadget 'Nothing'"),
        ("serve --set ImageFinish.x=1", "unknown ImageFinish property"),
        ("info text.h5", "not an MRD file"),
        ("install --gadgetron-home .", "not a Gadgetron home"),
        ("install text.onnx", "not a model"),
    ],
)
def test_bad_input_gives_one_line_and_changes_no_file(bad_files, arguments, cause, capfd, tmp_path):
    shutil.copytree(bad_files, tmp_path, dirs_exist_ok=True)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    output = ["-o", "out.h5"] if arguments.startswith("recon") and " -o " not in arguments else []
    assert kostal(*arguments.split(), *output) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.fixture(scope="module")
def bad_files(tmp_path_factory, raw_file):
    folder, readouts = tmp_path_factory.mktemp("bad"), scans.radial(30).readouts()
    shutil.copy(raw_file, folder)
    (folder / "empty.h5").touch()
    (folder / "cut.h5").write_bytes(raw_file.read_bytes()[:5000])
    for name in "text.h5", "text.onnx":
        (folder / name).write_text("notes")
    with h5py.File(folder / "other.h5", "w") as file:
        file["numbers"] = [1, 2]
    scans.save(folder / "bare.h5", scans.header(), [])
    scans.save(folder / "cartesian.h5", scans.header(trajectory="cartesian"), cartesian.ten_lines())
    for group in "first", "second":
        scans.save(folder / "several.h5", scans.header(), readouts[:10], group)
    readouts[25].traj[64] += 0.2
    scans.save(folder / "late.h5", scans.header(), readouts)
    return folder


def test_noise_from_a_separate_file_or_another_group_is_the_same_as_inline(messages):
    scans.save("noise.h5", scans.header(trajectory="cartesian"), messages[:8])
    scans.save("scan.h5", scans.header(), messages[8:])
    scans.save("both.h5", scans.header(before=scans.measurement("n")), messages[:8], "dataset_1")
    scans.save("both.h5", scans.header(before=scans.measurement("s", "n")), messages[8:], "dataset_2")
    assert kostal("recon", "scan.h5", "--noise", "noise.h5", "-o", "a.h5") == 0
    assert kostal("recon", "both.h5", "--group", "dataset_2", "-o", "b.h5") == 0
    for name in "a.h5", "b.h5":
        np.testing.assert_array_equal(scans.pixels(scans.load_images(name)), peers.movie(messages))


def test_info_names_the_contents_and_the_pipelines_but_not_the_patient(messages, capsys):
    patient = "<subjectInformation><patientName>Secret</patientName></subjectInformation>"
    scans.save(
        "raw.h5", scans.header(before=patient), [*messages, ismrmrd.Waveform.from_array(np.ones((2, 9), np.uint32))]
    )
    assert kostal("info", "raw.h5") == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "40 imaging, 8 noise" in text
    assert "waveforms 1" in text
    assert "kostal_live can take it" in text
    assert "Secret" not in text


@peers.needs_shared
def test_a_file_that_ismrmrd_rejects_is_read(capsys):
    assert kostal("info", peers.SHARED / "data/mrd/simulated_koma_signal.mrd") == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "101 imaging" in text
    assert "kostal_live no:" in text


def test_simulate_writes_a_file_that_ismrmrd_reads_and_recon_turns_into_the_truth():
    assert kostal("simulate", "-o", "raw.h5", "--truth", "truth.npy", "--matrix", 96, "--frames", 16, "--coils", 6) == 0
    with ismrmrd.Dataset("raw.h5", create_if_needed=False) as dataset:
        assert ismrmrd.xsd.CreateFromDocument(dataset.read_xml_header()).encoding[0].reconSpace.matrixSize.x == 96
        assert dataset.read_acquisition(dataset.number_of_acquisitions() - 1).data.shape == (6, 192)
    assert kostal("recon", "raw.h5", "-o", "out.h5") == 0
    assert scans.error(scans.load_images("out.h5")[-1].data[0, 0], np.load("truth.npy")[-1]) < 0.1


def test_the_demo_needs_no_pytorch_and_keeps_an_earlier_movie(tmp_path):
    (tmp_path / "kostal_demo.gif").write_text("earlier")
    code = "import sys; from kostal.cli.main import main; assert not main() and 'torch' not in sys.modules"
    result = subprocess.run(
        [sys.executable, "-c", code, "demo", "--matrix", "64", "--frames", "12"],
        capture_output=True,
        text=True,
        check=True,
    )
    gridded, ours = (float(line.split()[2]) for line in result.stdout.splitlines() if "SSIM" in line)
    assert ours > gridded + 0.1
    assert (tmp_path / "kostal_demo.gif").read_text() == "earlier"
    with Image.open(tmp_path / "kostal_demo_2.gif") as movie:
        assert (movie.n_frames, movie.size) == (12, (192, 64))


def test_an_installed_model_and_pipeline_are_found_by_name(library, raw_file, messages, tmp_path):
    shutil.copy(MODELS.find("kostal_live"), "trained.onnx")
    xml = peers.inner_xml("NoisePrewhitening", "KostalLive", "ImageFinish")
    (tmp_path / "short.xml").write_text(
        xml.replace("KostalLive</classname>", 'KostalLive</classname><property name="model" value="mine"/>')
    )
    assert kostal("install", "short.xml") == 1  # its model is not there yet
    assert kostal("install", "trained.onnx", "--name", "kostal_live") == 1
    assert kostal("install", "trained.onnx", "--name", "mine") == kostal("install", "short.xml", "--name", "brief") == 0
    assert kostal("recon", raw_file, "-c", "brief", "-o", "brief.h5") == 0
    assert len(scans.load_images("brief.h5")) == 4
    np.testing.assert_array_equal(peers.movie(messages, KostalLive__model="mine"), peers.movie(messages))


def test_install_writes_either_form_and_replaces_nothing_unasked(tmp_path, capfd):
    folder = tmp_path / "share/gadgetron/config"
    folder.mkdir(parents=True)
    install = ("install", "--gadgetron-home", tmp_path)
    assert kostal(*install, "--python", shutil.which("false")) == 1
    assert "cannot run the gadgets" in capfd.readouterr().err
    assert kostal(*install, "--python", sys.executable) == 0
    assert ElementTree.parse(folder / "kostal.xml").find("stream/external/execute").get("name") == "kostal.streams.node"
    connect = ("--connect", 'a"<b:9100', "--set", "ImageFinish.pixel_type=uint16")
    assert kostal(*install, *connect) == 1
    assert kostal(*install, *connect, "--force") == 0
    node = ElementTree.parse(folder / "kostal_live.xml").find("stream/external")
    assert [child.tag for child in node] == ["connect", "configuration"]
    assert node[0].attrib == {"address": 'a"<b', "port": "9100"}
    assert peers.movie(scans.radial(10).readouts(), folder / "kostal_live.xml").dtype == np.uint16
