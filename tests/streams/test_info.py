"""`kostal info` counts every readout, but reads the samples of only the first."""

import contextlib

import h5py
import ismrmrd
import numpy as np
import peers
import pytest
import scans

from kostal.gadgets.chain.pipeline import PIPELINES
from kostal.mrd import head_table
from kostal.mrd.files import BLOCK, RawFile, RawWriter
from kostal.streams.info import takers
from kostal.streams.info.summary import summarise


def mixed(number):
    flag = {3: ismrmrd.ACQ_IS_NOISE_MEASUREMENT, 5: ismrmrd.ACQ_IS_NAVIGATION_DATA}.get(number % 50)
    samples = np.ones((3 if number == 148 else 2, 16), np.complex64)
    return scans.readout(samples, None, number, flag, slice=number % 2, set=number == 149)


def written(path, how):
    readouts = list(map(mixed, range(150)))
    if how == "ismrmrd":
        return scans.save(path, scans.header(), readouts)
    with contextlib.closing(RawWriter(path, scans.header().encode())) as writer:
        for readout in readouts:
            writer.add(readout)
    if how != "ours":
        with h5py.File(path, "r+") as file:
            rows = file["dataset"].pop("data")[:]
            file.create_dataset("dataset/data", data=rows, compression="gzip" if how == "compressed" else None)
    return path


@pytest.fixture
def only(monkeypatch, tmp_path):
    def offer(**pipelines):
        paths = {name: tmp_path / f"{name}.xml" for name in pipelines}
        for name, gadgets in pipelines.items():
            paths[name].write_text(peers.inner_xml(*gadgets))
        monkeypatch.setattr(type(PIPELINES), "entries", lambda _: paths)
        monkeypatch.setattr(type(PIPELINES), "find", lambda _, name: paths[name])

    monkeypatch.setattr(head_table, "BLOCK_ROWS", 64)
    offer()
    return offer


def lines_of(path):
    return [" ".join(line.split()) for line in summarise(path)]


@pytest.mark.parametrize("how", ["ours", "ismrmrd", "compressed", "contiguous"])
def test_the_contents_are_exact_in_any_layout(tmp_path, only, how):
    path = written(tmp_path / "raw.h5", how)
    assert set(lines_of(path)) >= {
        "readouts 144 imaging, 3 noise, 3 other",
        "layout 2 channels of 16 samples, no stored trajectory",
        "layout 3 channels of 16 samples, no stored trajectory",
        "series 3 (slices, sets and contrasts)",
        "duration 0.50 s, in ticks of 2.5 ms",
    }
    with h5py.File(path, "r+") as file:
        assert (head_table._plain_rows(file["dataset/data"]) is not None) == (how in ("ours", "ismrmrd"))
        row = file["dataset/data"][140]
        row["head"]["active_channels"] = 5
        file["dataset/data"][140] = row
    with pytest.raises(ValueError, match=r"readout 140 of .* does not have the size"):
        lines_of(path)


def test_no_pipeline_reads_a_long_scan_to_its_end_and_noise_pipelines_are_known_by_their_gadgets(
    tmp_path, only, monkeypatch
):
    path, read, readouts = (
        scans.save(tmp_path / "raw.h5", scans.header(), scans.radial(200, 1).readouts()),
        [0],
        RawFile.readouts,
    )
    only(own_noise=["NoisePrewhitening"], noise=["CoilCompression"], fit=["Mapping"])
    for name in "N_LIVE_MESSAGES", "N_STOCK_MESSAGES", "N_SHARED_MESSAGES":
        monkeypatch.setattr(takers, name, BLOCK)
    monkeypatch.setattr(
        RawFile, "readouts", lambda raw: (read.append(each.idx.kspace_encode_step_1) or each for each in readouts(raw))
    )
    assert lines_of(path)[-4:-1] == [
        "duration 0.67 s, in ticks of 2.5 ms",
        "noise no: it gives no image",
        "fit no: it takes images, not raw data",
    ]
    assert max(read) <= BLOCK


@pytest.mark.parametrize(
    ("n_slices", "words"), [(1, "can take it"), (2, "no: it needs 4 s of one plane, and the scan has 2.90 s")]
)
def test_a_pipeline_that_needs_seconds_of_one_plane_is_judged_by_the_time_stamps(tmp_path, only, n_slices, words):
    readouts = scans.radial(60, 2).readouts()
    for number, readout in enumerate(readouts):
        readout.acquisition_time_stamp, readout.idx.slice = 40 * number, number * n_slices // 60
    only(binned=["XdGrasp"])
    assert f"binned {words}" in lines_of(scans.save(tmp_path / "raw.h5", scans.header(), readouts))
