import copy
from xml.etree import ElementTree

import cartesian
import ismrmrd
import numpy as np
import peers
import pytest
import scans
from real_gadgetron import CLIENT, SERVER, client, client_images, gadgetron

from kostal.cli.main import main
from kostal.gadgets.chain.pipeline import PIPELINES

pytestmark = pytest.mark.skipif(
    not (CLIENT and SERVER), reason="gadgetron and gadgetron_ismrmrd_client are not on PATH"
)
XML = scans.header(before=scans.measurement("1_2_3_4"))


@pytest.fixture(scope="module")
def sent(messages):
    return [*messages[:20], ismrmrd.Waveform.from_array(np.ones((5, 40), np.uint32), time_stamp=15), *messages[20:]]


@pytest.fixture(scope="module")
def source(tmp_path_factory, sent):
    return scans.save(tmp_path_factory.mktemp("source") / "raw.h5", XML, sent)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("gadgetron")


@pytest.fixture(scope="module")
def port(home):
    with gadgetron(home) as port:
        yield port


def stock(name):
    return f"<gadget><dll>gadgetron_mricore</dll><classname>{name}</classname></gadget>"


def ours(server, *classnames):
    return f'<external><connect address="127.0.0.1" port="{server.port}"/>{peers.inner_xml(*classnames)}</external>'


def with_stream(folder, *nodes):
    xml = PIPELINES.find("kostal_live").read_text()
    path = folder / "stream.xml"
    path.write_text(f"{xml[: xml.index('<stream>')]}<stream>{''.join(nodes)}</stream></configuration>")
    return path


def test_the_client_by_name_by_file_and_compressed(server, source, sent, tmp_path):
    expected = peers.movie(sent)
    for arguments in (), ("-c", "kostal_live.xml"), ("-C", PIPELINES.find("kostal_live")):
        np.testing.assert_array_equal(client_images(server.port, source, tmp_path, *arguments), expected)
    for arguments in ("-P", 16), ("-T", 0.1):
        assert 0 < scans.error(client_images(server.port, source, tmp_path, *arguments), expected) < 0.01


def test_the_clients_query_and_an_error(server, source, tmp_path):
    assert "kostal-gadgets" in client(server.port, "-Q", "gadgetron::version")
    assert "unknown pipeline 'nothing'" in client(
        server.port, "-f", source, "-o", tmp_path / "out.h5", "-c", "nothing.xml"
    )


def test_the_clients_noise_dependency(server, messages, tmp_path):
    noise = scans.save(tmp_path / "noise.h5", scans.header(before=scans.measurement("n5")), messages[:8])
    scan = scans.save(tmp_path / "scan.h5", scans.header(before=scans.measurement("s5", "n5")), messages[8:])
    assert "not found" in client(server.port, "-f", scan, "-o", tmp_path / "a.h5")
    client(server.port, "-f", noise, "-o", tmp_path / "b.h5", "-c", "default_measurement_dependencies.xml")
    assert "Noise level" in client(server.port, "-f", scan, "-o", tmp_path / "c.h5")
    np.testing.assert_array_equal(scans.pixels(scans.load_images(tmp_path / "c.h5")), peers.movie(messages))


@pytest.mark.parametrize("form", ["execute", "connect"])
def test_the_server_runs_each_installed_pipeline(port, home, server, source, sent, tmp_path, form):
    how = ["--python", peers.KOSTAL[0]] if form == "execute" else ["--connect", f"127.0.0.1:{server.port}"]
    assert main(["install", "--gadgetron-home", str(home), "--force", *how]) == 0
    for name in "kostal_live", "kostal", "gridding":
        np.testing.assert_array_equal(
            client_images(port, source, tmp_path, "-c", f"{name}.xml"), peers.movie(sent, name)
        )
    noise = scans.save(tmp_path / "noise.h5", XML, sent[:8])
    assert "ERROR" not in client(port, "-f", noise, "-o", tmp_path / "none.h5", "-c", "noise.xml")
    lines = scans.save(tmp_path / "bad.h5", scans.header(trajectory="cartesian"), cartesian.ten_lines())
    assert "the scan is Cartesian" in client(port, "-f", lines, "-o", tmp_path / "none.h5", "-c", "kostal_live.xml")


def test_the_server_runs_a_shipped_xml_as_it_is(port, source, sent, tmp_path):
    np.testing.assert_array_equal(
        client_images(port, source, tmp_path, "-C", PIPELINES.find("kostal_live")), peers.movie(sent)
    )


def test_stock_gadgets_before_and_after_ours(port, server, source, tmp_path):
    adjust = stock("NoiseAdjustGadget")
    node = ours(server, "NoisePrewhitening", "KostalLive", "ImageFinish")
    chain = with_stream(tmp_path, adjust, node, stock("FloatToUShortGadget"), stock("ImageFinishGadget"))
    movie = client_images(port, source, tmp_path, "-C", chain)
    assert (movie.dtype, len(movie)) == (np.uint16, 4)
    assert scans.error(movie[-1], scans.anatomy()) < 0.12


def test_our_prewhitening_and_compression_ahead_of_other_nodes(port, server, tmp_path):
    sent = scans.noise_readouts(scans.noise((12, 1024))) + scans.radial(40, 12).readouts()
    front, back = ("NoisePrewhitening", "CoilCompression"), ("Gridding", "SumOfSquares", "ImageFinish")
    chain = with_stream(tmp_path, ours(server, *front), stock("CoilReductionGadget"), ours(server, *back))
    (tmp_path / "whole.xml").write_text(peers.inner_xml(*front, *back))
    movie = client_images(port, scans.save(tmp_path / "raw.h5", XML, sent), tmp_path, "-C", chain)
    np.testing.assert_array_equal(movie, peers.movie(sent, tmp_path / "whole.xml"))


def test_the_fan_out_to_the_stock_lalm(port, home, source, sent, tmp_path):
    """This server has no CUDA, so our own LALM stands in for the stock gadgets of that branch."""
    assert main(["install", "--gadgetron-home", str(home), "--stock-lalm", "--force", "--python", peers.KOSTAL[0]]) == 0
    root = ElementTree.parse(home / "share/gadgetron/config/compare_stock_lalm.xml").getroot()
    stock_branch, node = root.find(".//stream[@key='stock']"), copy.deepcopy(root.find(".//external"))
    assert "gpuLALMSenseGadget" in [gadget.findtext("classname") for gadget in stock_branch]
    node.find("configuration")[:] = ElementTree.fromstring("<configuration><include>lalm</include></configuration>")
    stock_branch[:] = [node]
    ElementTree.ElementTree(root).write(tmp_path / "fan.xml")
    lalm = client_images(port, source, tmp_path, "-C", tmp_path / "fan.xml")
    assert scans.error(lalm, peers.movie(sent, "lalm")) < 0.02
    assert scans.error(scans.pixels(scans.load_images(tmp_path / "client.h5", 100)), peers.movie(sent)) < 0.02


def test_maps_through_a_connect_node(port, home, server, tmp_path):
    options = ["--connect", f"127.0.0.1:{server.port}", "--set", "Pgds.steps=3", "--force"]
    assert main(["install", "--gadgetron-home", str(home), *options]) == 0
    readouts = cartesian.readouts(cartesian.kspace_of(cartesian.echoes()))
    source = scans.save(tmp_path / "t2.h5", cartesian.header(), readouts)
    expected = peers.movie(readouts, "pgds_t2", cartesian.header(), Pgds__steps=3)
    np.testing.assert_array_equal(client_images(port, source, tmp_path, "-c", "pgds_t2.xml"), expected[:5])
    np.testing.assert_array_equal(scans.pixels(scans.load_images(tmp_path / "client.h5", 13)), expected[5:6])


def test_a_rehearsal_through_the_server(port, home, server, source, capsys):
    """Its verdict on pace depends on this computer, so only its findings are checked."""
    assert main(["install", "--gadgetron-home", str(home), "--force", "--connect", f"127.0.0.1:{server.port}"]) == 0
    main(["check", str(source), "--port", str(port)])
    assert main(["check", str(source), "--port", str(port), "-c", "nothing"]) == 1
    text = " ".join(capsys.readouterr().out.split())
    for words in "111.246 degrees", "whitened by 1024 samples", "prediction error", "run `kostal install`":
        assert words in text
