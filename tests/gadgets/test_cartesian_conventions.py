"""Mapping scans as different converters record them. The sampler is left out, so what is checked is exact."""

import cartesian
import ismrmrd
import numpy as np
import peers
import pytest
import scans
from cartesian import SIZE, TE_MS, of_role

from kostal.cli.main import main
from kostal.gadgets import pgds
from kostal.gadgets.mapping_arrays import fit_maps
from kostal.gadgets.messages import Notice

TRUTH = cartesian.echoes()
WIDE = cartesian.kspace_of(cartesian.echoes((SIZE, 2 * SIZE)), 2, snr=2000)
ALL = np.ones((5, SIZE), bool)
DENSITY, T2 = cartesian.tissue()


@pytest.fixture(autouse=True)
def _zero_filled(monkeypatch):
    def combined(*arguments):
        kspace = arguments[-1][1].kspace
        coils = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace, (-2, -1))), (-2, -1))
        magnitudes = np.linalg.norm(coils, axis=1).astype(np.float32)
        return np.concatenate([magnitudes, 0 * magnitudes])

    monkeypatch.setattr(pgds, "_sampled", combined)


def header(vendor="", tr=None, **fields):
    xml = cartesian.header(**{"encoded": (2 * SIZE, SIZE, 1), **fields})
    system = f"<acquisitionSystemInformation><systemVendor>{vendor}</systemVendor></acquisitionSystemInformation>"
    xml = xml.replace("<experimentalConditions>", system + "<experimentalConditions>")
    return xml.replace("<sequenceParameters>", f"<sequenceParameters><TR>{tr}</TR>") if tr else xml


def outputs(readouts, xml, sequence="t2", **properties):
    gadgets = peers.Pipeline.load("pgds_t2").set({"Pgds.sequence": sequence, **properties}).gadgets()[:2]
    return list(peers.run_chain(gadgets, peers.Scan(peers.Header.parse(xml)), readouts))


def images(*arguments, **properties):
    return of_role(outputs(*arguments, **properties), "Image")


def times(*arguments, **properties):
    metas = [each.meta for each in outputs(*arguments, **properties) if isinstance(each, ismrmrd.Image)]
    return [float(meta.get("GADGETRON_TI", meta.get("GADGETRON_TE"))) for meta in metas]


def lines(kspace=WIDE, **counters):
    return cartesian.readouts(kspace, np.ones(kspace.shape[::2], bool), **counters)


@pytest.mark.parametrize("vendor", ["SIEMENS", "Siemens Healthineers"])
def test_siemens_anatomy_lies_in_its_true_place(vendor):
    assert scans.error(images(lines(WIDE.conj()), header(vendor)), TRUTH) < 0.01


@pytest.mark.parametrize(("skipped", "marked"), [(12, True), (3, True), (12, False)])
def test_partial_fourier_under_a_header_that_names_the_middle_line(skipped, marked):
    def limits(centre):
        return header(limits=cartesian.limit("kspace_encoding_step_1", SIZE - skipped, centre))

    readouts = lines(WIDE[:, :, skipped:])
    right = images(readouts, limits(24 - skipped))
    for readout in readouts:
        readout.idx.user[5] = marked * (24 - skipped)
    grid = pgds.Grid(peers.Header.parse(limits(24)))
    grid.settle(readouts, None)
    assert grid.y.centre == 24 - skipped
    np.testing.assert_array_equal(images(readouts, limits(24)), right)


@pytest.mark.parametrize(("size", "vendor"), [(64, ""), (84, ""), (96, ""), (96, "PHILIPS")])
def test_an_interpolated_matrix_keeps_the_objects_size(size, vendor):
    xml = header(
        vendor,
        encoded=(2 * size, size, 1),
        recon=(size, size, 1),
        limits=cartesian.limit("kspace_encoding_step_1", SIZE, 24),
    )
    image = images(lines(), xml)[0]
    assert [(image > 0.3 * image.max()).any(axis).mean() for axis in (0, 1)] == pytest.approx([34 / SIZE] * 2, abs=0.03)


def test_removed_oversampling_is_told_from_interpolation_or_asked_for():
    narrow = cartesian.kspace_of(TRUTH, 2, snr=2000)
    assert scans.error(images(lines(narrow), header()), TRUTH) < 0.01
    coarse, xml = lines(narrow[:, :, 12:36]), header(limits=cartesian.limit("kspace_encoding_step_1", 24, 12))
    with pytest.raises(ValueError, match=r"set Pgds\.readout_oversampling"):
        images(coarse, xml)
    assert scans.error(images(coarse, xml, **{"Pgds.readout_oversampling": 1}), TRUTH) < 0.15


@pytest.mark.parametrize(
    "fields", [{"encoded": (2 * SIZE, SIZE, 2)}, {"encoded": (SIZE, SIZE, 1), "fov": (2 * SIZE, SIZE, 1)}]
)
def test_headers_that_disagree_with_the_readouts(fields):
    np.testing.assert_array_equal(images(lines(), header(**fields)), images(lines(), header()))


@pytest.mark.parametrize("skipped", [0, 24])
@pytest.mark.parametrize("counted", ["as stored", "after flipping", "the middle"])
def test_reversed_and_asymmetric_echoes(skipped, counted):
    forward, mixed = lines(WIDE[..., skipped:]), lines(WIDE[..., skipped:])
    for plain, readout in zip(forward, mixed, strict=True):
        plain.center_sample = SIZE - skipped
        if counted != "the middle":
            readout.center_sample = SIZE - skipped
        if readout.idx.kspace_encode_step_1 % 2:
            readout.data[:] = readout.data[:, ::-1].copy()
            readout.set_flag(ismrmrd.ACQ_IS_REVERSE)
            if counted == "as stored":
                readout.center_sample = SIZE - 1
    np.testing.assert_allclose(images(mixed, header()), images(forward, header()), atol=1e-3)


def test_dummies_and_correction_scans_are_dropped_and_flagged_lines_kept():
    flag, junk = ismrmrd.ACQ_IS_SURFACECOILCORRECTIONSCAN_DATA, 1e4 * scans.noise(WIDE.shape)
    clean, some = images(lines(), header()), lines()
    for readout in some[:7] + some[90:120]:
        readout.set_flag(flag)
    dummy = lines(junk[:1, :, :1], flag=ismrmrd.ACQ_IS_DUMMYSCAN_DATA)
    for readouts in (
        lines(flag=flag),
        dummy + some,
        lines(junk[:1], flag=flag) + lines(),
        lines(junk[:1, :1, :, :32], flag=flag) + lines(),
    ):
        given = outputs(readouts, header())
        assert all(isinstance(each, ismrmrd.Image) for each in given)
        np.testing.assert_array_equal(of_role(given, "Image"), clean)


def test_a_radial_scan_labelled_cartesian_is_named():
    with pytest.raises(ValueError, match="the scan is radial"):
        images([r for c in range(5) for r in scans.radial(40).readouts(False, contrast=c)], header())


@pytest.mark.parametrize("kept", [slice(0, 20), slice(0, 24), slice(20, 28)])
def test_an_aborted_scan_is_named_and_costs_no_whole_slice(kept):
    sampled = ALL.copy()
    sampled[4] = np.isin(np.arange(SIZE), np.arange(SIZE)[kept])
    with pytest.raises(ValueError, match="contrast 4 is incomplete"):
        images(cartesian.readouts(WIDE, sampled), header())
    *whole, notice = outputs(lines() + cartesian.readouts(WIDE, sampled, slice=1), header())
    assert [image.slice for image in whole] == [0] * 5
    assert "slice 1, repetition 0 is incomplete" in notice.text


@pytest.mark.parametrize("absent", [0, 2, 4])
@pytest.mark.parametrize("prepared", [False, True])
def test_an_absent_contrast_takes_its_time_with_it(absent, prepared):
    slots = "".join(
        f"<userParameterDouble><name>T2PrepDuration_{n}</name><value>{time}</value></userParameterDouble>"
        for n, time in enumerate([*TE_MS, 0])
    )
    fields = {"te": [1.2], "after": f"<userParameters>{slots}</userParameters>"} if prepared else {}
    readouts = [readout for readout in lines() if readout.idx.contrast != absent]
    xml = header(limits=cartesian.limit("contrast", 5), **fields)
    assert times(readouts, xml) == list(np.delete(TE_MS, absent))
    assert isinstance(outputs(readouts, xml)[0], Notice)
    if absent < 4:  # then the counters alone show it
        assert times(readouts, header(**fields)) == list(np.delete(TE_MS, absent))


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_times_in_seconds_and_microseconds(unit):
    assert times(lines(), header(te=np.multiply(TE_MS, unit))) == pytest.approx(TE_MS)
    inversions = np.array([0, 300, 900, 2000, 4000]) + 100
    assert times(lines(), header(ti=inversions * unit), "inversion_recovery") == pytest.approx(inversions)


def test_a_property_in_seconds_is_refused():
    with pytest.raises(ValueError, match="seems to be in seconds"):
        fit_maps(TRUTH, "t2", np.divide(TE_MS, 1000))


BEATS, FIRST_MS = np.array([0, 1, 2, 6, 7]), np.array([100, 100, 100, 180, 180])


def molli(beat_ms, tick_ms, numbered=True, tr_ms=2.7):
    readouts = lines()
    for readout in readouts:
        contrast, pulse = readout.idx.contrast, readout.idx.kspace_encode_step_1 - 24
        readout.user_int[4], readout.user_int[5] = numbered * int(FIRST_MS[contrast]), int(contrast > 2)
        readout.acquisition_time_stamp = int(
            (900 + beat_ms * BEATS[contrast] + FIRST_MS[contrast] + tr_ms * pulse) / tick_ms
        )
    return readouts


@pytest.mark.parametrize(("tick_ms", "tr"), [(2.5, None), (1, 2.7), (1, None), (0.001, None)])
@pytest.mark.parametrize("listed", [[100, 180], FIRST_MS + 1000 * (BEATS % 6)], ids=["first", "nominal"])
@pytest.mark.parametrize(("beat_ms", "numbered"), [(520, True), (1150, False)])
def test_molli_times_follow_the_heartbeats(beat_ms, numbered, listed, tick_ms, tr):
    found = times(molli(beat_ms, tick_ms, numbered), header(ti=listed, tr=tr), "molli")
    assert found == pytest.approx(FIRST_MS + beat_ms * (BEATS % 6), abs=2.5)


@pytest.mark.parametrize(("tick_ms", "tr_ms"), [(1000, 2.7), (1, 0)])
def test_stamps_that_leave_the_heartbeat_in_doubt_are_refused(tick_ms, tr_ms):
    with pytest.raises(ValueError, match=r"set Pgds\.tick_ms"):
        times(molli(620, tick_ms, tr_ms=tr_ms), header(ti=[100, 180]), "molli")


def test_the_tick_can_be_given():
    found = times(molli(620, 1, tr_ms=0), header(ti=[100, 180]), "molli", **{"Pgds.tick_ms": 1})
    assert found == pytest.approx(FIRST_MS + 620 * (BEATS % 6))


@pytest.mark.parametrize(
    ("true", "listed"),
    [
        ([1e4, 150, 300, 450, 600], [0.1, 0.15, 0.3, 0.45, 0.6]),
        ([1e4, 150, 300, 450, 600], [1.0, 0.15, 0.3, 0.45, 0.6, 0.08, 1.5]),
        ([1e4, 150, 300, 450, 600], [100, 150, 300, 450, 600]),
        ([150, 300, 450, 600, 1e4], [150, 300, 450, 600]),
        ([1e4, 600, 600, 600, 600], [0.6] * 5),
        ([1e4, 600, 600, 600, 600], [0.1, 0.6]),
        ([1e4, 600, 600, 600, 600], [600]),
        ([100, 300, 600, 1200, 1900], [0.1, 0.3, 0.6, 1.2, 1.9]),
        ([1900, 1200, 600, 300, 100], [1.9, 1.2, 0.6, 0.3, 0.1]),
    ],
)
def test_saturation_times_and_the_unsaturated_image(true, listed):
    density, t2 = cartesian.tissue((SIZE, 2 * SIZE))
    kspace = cartesian.kspace_of(density * (1 - np.exp(-np.reshape(true, (-1, 1, 1)) / (12 * t2))), 2)
    assert times(lines(kspace), header(ti=listed), "saturation_recovery") == pytest.approx(true)


def test_one_saturation_time_gets_the_two_parameter_fit():
    signals = DENSITY * (1 - np.exp(-np.reshape([1e9, 600, 600], (-1, 1, 1)) / (12 * T2)))
    assert cartesian.t2_error(fit_maps(signals, "saturation_recovery", [0, 600, 600])["T1"] / 12) < 0.005


def test_a_file_of_images_gives_its_times_in_its_header(tmp_path):
    with ismrmrd.Dataset(str(tmp_path / "images.h5"), "dataset") as file:
        file.write_xml_header(header())
        for contrast, values in enumerate(TRUTH.astype(np.float32)):
            file.append_image("image_0", ismrmrd.Image.from_array(values, transpose=False, contrast=contrast))
    (tmp_path / "fit.xml").write_text(peers.inner_xml("Mapping"))
    words = (
        "recon",
        tmp_path / "images.h5",
        "-c",
        tmp_path / "fit.xml",
        "--set",
        "Mapping.sequence=t2",
        "-o",
        tmp_path / "t2.h5",
    )
    assert main(list(map(str, words))) == 0
    assert cartesian.t2_error(of_role(scans.load_images(tmp_path / "t2.h5", 13), "T2")[0]) < 0.005
