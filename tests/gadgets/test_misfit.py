"""A model that does not fit says so, and one that fits says nothing."""

import ismrmrd
import numpy as np
import peers
import pytest
import scans
from cmcrameri import cm
from PIL import Image

from kostal.formats.map_picture import save_picture
from kostal.gadgets.arrays import run_messages
from kostal.gadgets.mapping import Mapping
from kostal.gadgets.mapping_arrays import by_role, fit_maps
from kostal.mrd.header import Header

TI = np.array([100, 1100, 2100, 3100, 4100, 180, 1180, 2180.0])
TE = np.array([0, 25, 55.0])
TS = np.array([10_000, 130, 200, 280, 360, 440, 520, 600.0])
T1 = np.repeat([400, 1000, 1200, 1600.0], 6) * np.ones((24, 1))


def noisy(signals, snr=100):
    return np.abs(signals + scans.noise(signals.shape) / snr)


def molli(times=TI):
    return 1 - 2.25 * np.exp(-times[:, None, None] / (0.8 * T1))


def decay(times=TE):
    return np.exp(-times[:, None, None] / (T1 / 20))


def mapped(*slices, **properties):
    images = [
        ismrmrd.Image(ismrmrd.ImageHeader(slice=n, contrast=c), data=pixels[None, None].astype(np.float32))
        for n, contrasts in enumerate(slices)
        for c, pixels in enumerate(contrasts)
    ]
    return run_messages([Mapping(motion="off", **properties)], Header.parse("<ismrmrdHeader/>"), images)


@pytest.mark.parametrize(
    ("signals", "sequence", "times", "cause"),
    [
        (molli(), "molli", np.sort(TI), "another order"),
        (molli(), "molli", 100 + 1000 * np.r_[:5, 8:11], "times are likely wrong"),
        (molli(), "t2", TI, "not spin_echo"),
        (decay(), "t2_preparation", TE[[0, 2, 1]], "another order"),
        (decay(), "t2", TE[::-1], "only grows with time"),
        (decay(10 * np.arange(1, 9.0)), "molli", 10 * np.arange(1, 9), "only falls with time"),
        (1 - np.exp(-TS[:, None, None] / T1), "molli", TS, "not molli"),
    ],
)
def test_the_likely_cause_is_named(signals, sequence, times, cause, caplog):
    assert fit_maps(noisy(signals), sequence, times, motion="off", on_misfit="warn")["MASK"].any()
    assert cause in caplog.text


def test_a_scan_that_fits_nowhere_is_refused():
    with pytest.raises(ValueError, match=r"does not fit slice 0.*times_ms \(now 0, 55, 25\)"):
        fit_maps(noisy(decay()), "t2_preparation", TE[[0, 2, 1]])


def test_a_bad_slice_costs_no_other_its_maps(caplog):
    images = noisy(decay())
    maps = by_role(mapped(images, images[::-1], noisy(0 * images), sequence="t2", times_ms=tuple(TE)))
    assert np.median(maps["T2"][0, 0] / T1 * 20) == pytest.approx(1, abs=0.01)
    assert not maps["T2"][0, 1].any()
    assert [record.message.partition(":")[0] for record in caplog.records] == ["the model does not fit slice 1"]


@pytest.mark.parametrize("snr", [10, 1000])
def test_noise_and_local_departures_only_show_in_the_map(snr, caplog):
    signals = molli()
    signals[2, :8] *= 0.3
    images = noisy(signals, snr)
    misfit = fit_maps(images, "molli", TI, motion="off")["MISFIT"]
    assert not caplog.text
    assert np.median(misfit[:8]) > np.median(misfit[8:]) + 8


def test_the_misfit_is_the_residual_in_per_cent():
    images = noisy(decay(), 20)
    maps = fit_maps(images, "t2", TE, motion="off")
    curves = np.exp(-TE[:, None, None] / maps["T2"])
    cosine = (curves * images).sum(0) / np.linalg.norm(curves, axis=0) / np.linalg.norm(images, axis=0)
    np.testing.assert_allclose(maps["MISFIT"], 100 * np.sqrt(1 - cosine**2), atol=0.01)


@pytest.mark.parametrize("factor", [1, 1.0365])
def test_gadgetrons_correction_is_applied_and_recorded(factor):
    t1 = mapped(np.abs(molli()), sequence="molli", times_ms=tuple(TI), molli_correction=factor)[len(TI)]
    np.testing.assert_allclose(t1.data[0, 0], factor * T1, 1e-3)
    assert float(t1.meta["KOSTAL_T1Correction"]) == factor


def test_a_t2_picture_is_in_navia(tmp_path):
    save_picture(mapped(decay(), sequence="t2", times_ms=tuple(TE)), tmp_path / "maps.png")
    shown = np.array([colour for _, colour in Image.open(tmp_path / "maps.png").getcolors(1 << 24)])
    misses = np.abs(shown[:, None] - 255 * cm.navia(np.arange(256))[:, :3]).max(2).min(0)
    assert (misses < 1).sum() > 100


@peers.needs_shared
def test_a_free_breathing_molli_is_mapped_in_silence(caplog):
    data = np.load(peers.SHARED / "data/mapping/kidney_molli_free_breathing.npz")
    assert fit_maps(data["images"][:, ::2, ::2], "molli", data["ti_ms"], motion="off")["T1"].any()
    assert not caplog.text
