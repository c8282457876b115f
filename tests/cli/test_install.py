"""A site's settings stay until they are changed."""

from xml.etree import ElementTree

import peers
import pytest

from kostal.cli.main import main

ANGLE = "Trajectory.first_angle_deg"


@pytest.fixture
def folder(tmp_path, monkeypatch, library):
    monkeypatch.setenv("GADGETRON_HOME", str(tmp_path))
    (folder := tmp_path / "share/gadgetron/config").mkdir(parents=True)
    assert main(["install", "--connect", "127.0.0.1:9020", "--set", f"{ANGLE}=90", "--stock-lalm"]) == 0
    return folder


def values(path, name="first_angle_deg"):
    return [each.get("value") for each in ElementTree.parse(path).iterfind(f".//property[@name='{name}']")]


@pytest.mark.parametrize("force", [[], ["--force"]])
@pytest.mark.parametrize("recorded", [True, False], ids=["with their file", "as 0.3.0 left them"])
def test_registering_a_pipeline_keeps_the_settings_and_gives_it_them(folder, tmp_path, force, recorded, capsys):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    if not recorded:
        (folder / "kostal_settings.json").unlink()
    (tmp_path / "mine.XML").write_text(peers.inner_xml("Trajectory", "Gridding", "SumOfSquares", "ImageFinish"))
    assert main(["install", str(tmp_path / "mine.XML")]) == 0
    capsys.readouterr()
    assert main(["install", *force]) == 0
    assert {path: path.read_bytes() for path in before} == before
    assert values(folder / "mine.xml") == ["90"]
    assert ElementTree.parse(folder / "mine.xml").find(".//connect").get("port") == "9020"
    assert f"--set {ANGLE}=90" in capsys.readouterr().out


def test_settings_add_up_change_and_can_be_taken_back(folder, capsys):
    assert main(["install", "--set", f"{ANGLE}=45"]) == 1  # it changes files, so it needs --force, and is not kept
    assert main(["install", "--set", "ImageFinish.series=3", "--force"]) == 0
    assert (values(folder / "kostal.xml"), values(folder / "kostal.xml", "series")) == (["90"], ["3"])
    assert main(["install", "--set", f"{ANGLE}=45", "--force"]) == 0
    assert values(folder / "kostal.xml") == values(folder / "compare_stock_lalm.xml") == ["45"]
    assert main(["install", "--unset", ANGLE, "--force"]) == 0
    assert (values(folder / "kostal.xml"), values(folder / "kostal.xml", "series")) == ([], ["3"])
    assert main(["install", "--unset", "ImageFinish.serie"]) == 1
    assert "did you mean ImageFinish.series" in capsys.readouterr().err


def test_force_says_which_edits_by_hand_it_drops(folder, capsys):
    path = folder / "kostal.xml"
    path.write_text(path.read_text().replace('"n_coils" value="4"', '"n_coils" value="6"'))
    assert (main(["install"]), main(["install", "--force"])) == (1, 0)
    assert "CoilCompression.n_coils=6 is no longer set in kostal.xml" in capsys.readouterr().err
