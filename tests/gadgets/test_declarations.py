"""A user's own gadget, of any name, is treated by what it declares."""

import contextlib
from dataclasses import dataclass, replace
from types import MappingProxyType
from xml.etree import ElementTree

import ismrmrd
import numpy as np
import peers
import pytest
import scans

from kostal.cli.main import main
from kostal.evaluation.compare.comparison import compare_scan
from kostal.evaluation.compare.methods import Request
from kostal.gadgets.chain import pipeline as pipelines
from kostal.gadgets.chain.joining import check_scan, run_chain
from kostal.gadgets.gadget import Backlog, FrameGadget, Gadget, Mixing, Scan
from kostal.gadgets.messages import CoilImages
from kostal.gadgets.pgds import Pgds
from kostal.gadgets.properties import setting
from kostal.mrd.files import RawFile, RawWriter
from kostal.mrd.header import Header
from kostal.streams.server import warm_up_pipeline

seen = []


@dataclass
class FirstChannels(FrameGadget):
    mixing = Mixing.COMPRESSES
    n_coils: int = setting(3, "Kept.", 1, 256)

    def follow_plane(self):
        return lambda frame: replace(frame, kspace=frame.kspace[: self.n_coils])


@dataclass
class Flat(FrameGadget):
    gives = CoilImages
    warm_up_matrix = 24
    early_share = 0.6
    when_timed = MappingProxyType({"level": 2})
    level: float = setting(1.0, "Of every pixel.", 0, 9)

    def follow_plane(self):
        def convert(frame):
            seen.append((self.scan.header.shape, len(frame.kspace), self.level))
            return frame.images(np.full((1, *self.scan.header.shape), self.level, np.float32))

        return convert

    def preview(self, frame):
        seen.append(len(frame.heads))

    def flops(self, frame):
        return 1e9 * len(frame.kspace)


@dataclass
class Slow(Flat):
    def process(self, messages):
        raise AssertionError("the slow work was asked for")

    def check_scan(self, messages):
        return Flat.process(self, messages)


@dataclass
class Picky(Gadget):
    takes = CoilImages

    def process(self, messages):
        for message in messages:
            if isinstance(message, CoilImages):
                raise ValueError(f"{message.pixels.shape[1]} rows are too few")
            yield message


@dataclass
class Contrasts(Pgds):
    compared_with = "steps=2"


@pytest.fixture
def install(tmp_path, monkeypatch, library):
    """Installs a pipeline of this file's gadgets and shipped ones."""
    shipped = pipelines.find_gadget
    monkeypatch.setattr(pipelines, "find_gadget", lambda name: globals().get(name) or shipped(name))
    monkeypatch.chdir(tmp_path)
    seen.clear()

    def install(name, *classnames, **properties):
        pipeline = pipelines.Pipeline.parse(peers.inner_xml(*classnames).encode())
        pipeline.set({key.replace("__", "."): value for key, value in properties.items()})
        (tmp_path / f"{name}.xml").write_bytes(ElementTree.tostring(pipeline.to_element()))
        assert main(["install", f"{name}.xml"]) == 0
        return pipeline

    return install


@pytest.fixture
def raw(tmp_path):
    with contextlib.closing(RawWriter(tmp_path / "raw.h5", scans.header().encode())) as writer:
        for readout in scans.radial(200, 4).readouts():
            writer.add(readout)
    return tmp_path / "raw.h5"


def test_info_asks_each_gadget_and_spares_the_slow_work(install, raw, capsys, monkeypatch):
    install("slow", "Slow", "ImageFinish")
    install("picky", "Slow", "Picky", "ImageFinish")
    install("frames", "FirstChannels")
    installed = {
        name: path for name, path in pipelines.PIPELINES.entries().items() if path.parent.is_relative_to(raw.parent)
    }
    monkeypatch.setattr(type(pipelines.PIPELINES), "entries", lambda _: installed)
    assert main(["info", "raw.h5"]) == 0
    lines = {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}
    assert lines >= {"slow can take it", "picky no: 64 rows are too few", "frames no: it gives no image"}
    assert len(seen) == 2  # one frame for each of the first two


def test_a_check_reaches_the_gadgets_of_a_branch(install):
    gadgets = install("two", "Branch", "Slow", "Picky").gadgets()
    with pytest.raises(ValueError, match="64 rows are too few"):
        check_scan(gadgets, Scan(Header.parse(scans.header())), scans.radial(20, 4).readouts())


def test_a_server_warms_up_at_the_declared_matrix(install):
    warm_up_pipeline(install("flat", "Flat", "ImageFinish"))
    assert [shape for shape, *_ in seen] == [(24, 24)] * 2


@pytest.mark.parametrize(("backlog", "previews"), [(Backlog(n_waiting=0), [6, 6]), (Backlog(), [])])
def test_previews_follow_the_declared_share_in_a_live_scan_only(backlog, previews):
    seen.clear()
    scan = Scan(Header.parse(scans.header()), backlog=backlog)
    outputs = list(run_chain([Flat()], scan, scans.radial(30, 4).readouts()))
    assert [type(output) for output in outputs] == [ismrmrd.Image] * 3
    assert [each for each in seen if isinstance(each, int)] == previews


def test_compare_varies_the_coils_of_any_compression(install, raw):
    install("flat", "FirstChannels", "Flat", "ImageFinish")
    np.save("truth.npy", np.tile(scans.anatomy(), (20, 1, 1)))
    (case,) = compare_scan(Request(raw, ["flat"], reference=raw.with_name("truth.npy"), with_pictures=False))
    scores = case.scores["flat"]
    assert [scores[name] for name in ("frame_gflop", "GFLOP with 2 coils", "GFLOP with 4 coils")] == [3, 2, 4]
    assert {(n_coils, level) for _, n_coils, level in seen} == {(3, 1), (2, 2), (4, 2)}


def test_a_cartesian_gadget_gets_a_mapping_scan_and_its_baseline(install, tmp_path):
    install("mine", "Contrasts", "Mapping", Contrasts__sequence="t2", Contrasts__steps=3, Mapping__motion="off")
    assert main(["simulate", "-c", "mine", "--matrix", "32", "--coils", "2", "--acceleration", "1", "-o", "s.h5"]) == 0
    with RawFile(tmp_path / "s.h5") as simulated:
        assert simulated.header.trajectory == "cartesian"
    (case,) = compare_scan(Request(tmp_path / "s.h5", with_pictures=False))
    assert list(case.scores) == ["mine", "mine+steps=2"]
