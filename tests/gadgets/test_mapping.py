"""The PGDS pipelines, on scans recorded in many ways."""

import cartesian
import ismrmrd
import nibabel
import numpy as np
import peers
import pydicom
import pytest
import scans
from cartesian import LESION, SIZE, TE_MS, of_role, t2_error
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from kostal.cli.main import main
from kostal.gadgets.mapping_arrays import fit_maps, reconstruct_maps
from kostal.mri.mapping.cartesian import CartesianData

TRUTH = cartesian.echoes()
KSPACE = cartesian.kspace_of(TRUTH)
QUICK = {"Pgds__steps": 6}


def run(readouts, xml=None, pipeline="pgds_t2", **overrides):
    return peers.images(readouts, pipeline, xml or cartesian.header(), **{**QUICK, **overrides})


@pytest.fixture(scope="module")
def plain():
    return run(cartesian.readouts(KSPACE))


@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_the_operator_is_an_explicit_fourier_transform(seed, by_rows, by_columns):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(3, 9, 2))
    counts = rng.integers(0, 3, (2, shape[0] if by_rows else 1, shape[1] if by_columns else 1)) * np.ones(shape)
    maps = scans.noise((2, 3, *shape), seed).astype(np.complex64)
    images, probe = (scans.noise((2, 2, *shape), seed + number) for number in (1, 2))
    kspace, probed = (cartesian.transform(np.einsum("scyx,nsyx->ncyx", maps, each)) for each in (images, probe))
    data, expected = CartesianData(kspace, counts), np.vdot(probed, counts[:, None] * kspace)
    for result in data.normal(maps, images), data.adjoint(maps):
        assert np.vdot(probe, result) == pytest.approx(expected, abs=1e-3)


def test_images_maps_and_their_attributes(plain):
    assert [(image.image_series_index, image.contrast) for image in plain] == [
        *((1, contrast) for contrast in range(5)), (13, 0), (14, 0), (17, 0), (19, 0)
    ]  # fmt: skip
    assert [float(image.meta["GADGETRON_TE"]) for image in plain[:5]] == list(TE_MS)
    assert scans.error(of_role(plain, "Image"), TRUTH) < 0.02
    assert t2_error(of_role(plain, "T2")[0]) < 0.015
    assert (float(plain[5].meta["GADGETRON_ScaleRatio"]), plain[5].meta["KOSTAL_SignalModel"]) == (10, "exponential")
    density, mask = cartesian.tissue()[0], of_role(plain, "MASK")[0] > 0
    assert mask[density > 0.3].all()
    assert not mask[~ndimage.binary_dilation(density > 0)].any()
    assert 0 < np.median(of_role(plain, "T2SD")[0][mask]) < 2


def test_a_small_lesion_keeps_its_value_and_none_is_invented():
    t2 = of_role(run(cartesian.readouts(KSPACE, cartesian.pattern(5, SIZE, 5)), Pgds__steps="auto"), "T2")[0]
    density, truth = cartesian.tissue()
    assert t2[LESION].mean() == pytest.approx(80, rel=0.05)
    assert np.abs(t2 - 50)[ndimage.binary_erosion((density > 0.6) & (truth == 50))].max() < 6


def test_the_papers_recipe_and_its_baseline_are_reproducible():
    readouts = cartesian.readouts(KSPACE)
    paper, again, other, dds = (
        of_role(run(readouts, Pgds__recipe=recipe, Pgds__steps=12, Pgds__seed=seed), "Image")
        for recipe, seed in (("paper", 0), ("paper", 0), ("paper", 1), ("dds", 0))
    )
    np.testing.assert_array_equal(paper, again)
    assert min(scans.error(other, paper), scans.error(dds, paper)) > 1e-4
    assert max(scans.error(paper, TRUTH), scans.error(dds, TRUTH)) < 0.08


def _in_sets():
    named = "".join(
        f"<userParameterDouble><name>T2PrepDuration_{n}</name><value>{time}</value></userParameterDouble>"
        for n, time in enumerate([*TE_MS, 0])
    )
    xml = cartesian.header(te=[1.2], after=f"<userParameters>{named}</userParameters>")
    return cartesian.readouts(KSPACE, counter="set"), xml


def _oversampled(skipped=0, stated=2 * SIZE):
    wide = cartesian.echoes((SIZE, 2 * SIZE)) + scans.disc((SIZE, 2 * SIZE), 0, 36, 6)  # an arm outside the image
    readouts = cartesian.readouts(cartesian.kspace_of(wide)[..., skipped:])
    for readout in readouts:
        readout.center_sample = SIZE - skipped
    return readouts, cartesian.header((stated, SIZE, 1))


def _partial_fourier():
    limits = cartesian.limit("kspace_encoding_step_1", 36, 12)
    return cartesian.readouts(KSPACE[:, :, 12:], cartesian.pattern(5, SIZE)[:, 12:]), cartesian.header(limits=limits)


def _phase_oversampling():
    return cartesian.readouts(cartesian.kspace_of(cartesian.echoes((60, SIZE)))), cartesian.header((SIZE, 60, 1))


def _averages():
    halves = [cartesian.kspace_of(TRUTH, snr=100, seed=seed) for seed in (1, 2)]
    return [readout for n, half in enumerate(halves) for readout in cartesian.readouts(half, average=n)], None


def _calibration(separate):
    sampled, block = cartesian.pattern(5, SIZE, 3, 0), abs(np.arange(SIZE) - 23.5) < 10
    sampled[1:] = sampled[0]  # no contrast fills another's gaps
    flag = ismrmrd.ACQ_IS_PARALLEL_CALIBRATION
    if separate:  # another contrast and gain, shorter readouts, and counted from 0
        lines = cartesian.readouts(
            7 * cartesian.kspace_of(TRUTH[:1] ** 0.5)[:, :, block, 12:36], np.ones((1, 20)), flag=flag
        )
    else:
        lines = cartesian.readouts(KSPACE, block & ~sampled, flag=flag)
    return lines + cartesian.readouts(KSPACE, sampled), None


def _coloured(gain):
    mixing = gain * (np.eye(6) + 0.3 * scans.noise((6, 6), 3))
    return scans.noise_readouts(mixing @ scans.noise((6, 2048), 4)) + cartesian.readouts(
        np.einsum("ij,cjyx->ciyx", mixing, KSPACE)
    ), None


RECORDINGS = {
    "sets and T2PrepDuration": _in_sets,
    "readout oversampling": _oversampled,
    "asymmetric echo": lambda: _oversampled(skipped=22),
    "partial Fourier": _partial_fourier,
    "phase oversampling": _phase_oversampling,
    "averages": _averages,
    "embedded calibration": lambda: _calibration(False),
    "separate calibration": lambda: _calibration(True),
    "no calibration": lambda: (cartesian.readouts(KSPACE, cartesian.pattern(5, SIZE, 3, 0)), None),
    "no noise scan, faint": lambda: (cartesian.readouts(KSPACE * 1e-9), None),
    "a dead channel": lambda: (cartesian.readouts(KSPACE * (np.arange(6) > 0)[:, None, None]), None),
    "many channels": lambda: (cartesian.readouts(cartesian.kspace_of(TRUTH, 24)), None),
}


@pytest.mark.parametrize("name", RECORDINGS)
def test_one_anatomy_however_it_is_recorded(name):
    images = run(*RECORDINGS[name](), Pgds__steps="auto" if name == "no calibration" else 6)
    assert t2_error(of_role(images, "T2")[0]) < 0.03
    assert scans.error(of_role(images, "Image"), TRUTH) < (0.15 if name == "a dead channel" else 0.06)


def test_inverted_contrasts_that_share_no_line():
    (density, t2), times = cartesian.tissue(), np.array([50, 200, 1200, 3500])
    kspace = cartesian.kspace_of(density * (1 - 2 * np.exp(-times[:, None, None] / (12 * t2))), 8)
    images = run(
        cartesian.readouts(kspace, cartesian.pattern(4, SIZE, 2, 0)), cartesian.header(ti=times / 1000), "pgds_t1"
    )
    assert t2_error(of_role(images, "T1")[0] / 12) < 0.03


def test_prewhitening_makes_the_receivers_gain_irrelevant():
    faint, strong = (of_role(run(*_coloured(gain)), "T2")[0] for gain in (1e-6, 1e4))
    assert t2_error(faint) < 0.02
    assert scans.error(faint, strong) < 0.01


def test_a_rectangular_field_of_view_and_a_coarser_matrix():
    kspace = cartesian.kspace_of(cartesian.echoes((40, SIZE)))[:, :, 4:-4]
    t2 = of_role(run(cartesian.readouts(kspace), cartesian.header((SIZE, 32, 1), (SIZE, 40, 1), (SIZE, 40, 1))), "T2")
    assert t2.shape == (1, 40, SIZE)
    assert t2_error(t2[0]) < 0.03


def test_a_volume_undersampled_along_ky_and_kz():
    density, t2 = (np.repeat(each[::2, ::3].T[None], 24, 0).transpose(0, 2, 1) for each in cartesian.tissue())
    density, t2 = density * (abs(np.arange(24) - 12) < 9)[:, None, None], t2 * np.linspace(1, 1.5, 24)[:, None, None]
    images = density * np.exp(-np.reshape(TE_MS, (-1, 1, 1, 1)) / t2)
    kspace = 200 * cartesian.transform(images[:, None] * scans.coil_maps((24, 24), 6, 24)[..., None], (-3, -2, -1))
    sampled = np.random.default_rng(0).random((5, 1, 24, 24, 1)) < 0.2 + 0.6 * scans.disc((24, 24), 0, 0, 5)[..., None]
    maps = reconstruct_maps((kspace + scans.noise(kspace.shape)) * sampled, TE_MS, properties={"Pgds.steps": 4})
    assert maps["Image"].shape == images.shape
    assert np.median(abs(maps["T2"] / t2 - 1)[density > 0.6]) < 0.03


def test_a_blank_slice_stays_finite():
    assert not scans.pixels(run(cartesian.readouts(KSPACE * 0, cartesian.pattern(5, SIZE, 2, 0)), Pgds__steps=4)).any()


def test_a_slice_comes_out_once_its_flags_say_it_is_whole():
    first, second = (cartesian.readouts(KSPACE, slice=number) for number in range(2))
    for readout, following in zip(first, [*first[1:], second[0]], strict=True):
        if following.idx.contrast != readout.idx.contrast:
            readout.set_flag(ismrmrd.ACQ_LAST_IN_SLICE)

    def scanner():
        yield from first + second[:1]
        assert [image.slice for image in seen] == [0] * 9
        yield from second[1:]

    seen = []
    gadgets = peers.Pipeline.load("pgds_t2").set({"Pgds.steps": 2}).gadgets()
    scan = peers.Scan(peers.Header.parse(cartesian.header(limits=cartesian.limit("contrast", 5))))
    for image in peers.run_chain(gadgets, scan, scanner()):
        seen.append(image)
    np.testing.assert_array_equal(*of_role(seen, "T2"))


def test_molli_times_by_gadgetrons_convention():
    inversions, beats = [0, 0, 0, 0, 1, 1], np.array([0, 950, 2000, 2870, 7000, 8100])
    times = beats - np.repeat([0, 7000], [4, 2]) + np.repeat([110, 190], [4, 2])
    density, t2 = cartesian.tissue()
    readouts = cartesian.readouts(
        cartesian.kspace_of(density * (1 - 2 * np.exp(-times[:, None, None] / (12 * t2)))), counter="set"
    )
    for readout in readouts:
        readout.user_int[4], readout.user_int[5] = (110, 190)[inversions[readout.idx.set]], inversions[readout.idx.set]
        readout.acquisition_time_stamp = 34_559_000 + round(beats[readout.idx.set] / 2.5)
        readout.acquisition_time_stamp %= 34_560_000  # across midnight
    images = run(readouts, cartesian.header(ti=[110]), "pgds_molli")
    assert [float(image.meta["GADGETRON_TI"]) for image in images[:6]] == pytest.approx(times)
    assert t2_error(of_role(images, "T1")[0] / 12) < 0.02


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"xml": cartesian.header(te=())}, "5 contrasts, but the header gives 0 TE .* set Pgds.times_ms"),
        ({"xml": cartesian.header(te=TE_MS[:4])}, "5 contrasts, but the header gives 4"),
        ({"xml": cartesian.header(te=[9] * 5)}, "at least 2 different times"),
        ({"Pgds__times_ms": "1,2"}, "the property gives 2"),
        ({"pipeline": "pgds_t1"}, "header gives 0 TI"),
        ({"pipeline": "pgds_t1_t1rho"}, "11 images, but the scan has 5"),
        ({"Pgds__signal_model": "bloch"}, "multiples of one spacing"),
        ({"Pgds__sequence": "moli"}, "did you mean molli"),
        ({"xml": scans.header()}, "the scan is goldenangle"),
        ({"xml": cartesian.header((SIZE, 20, 1))}, "has line 47"),
        ({"xml": cartesian.header(fov=(SIZE, 10**7, 1))}, "the most is 2048"),
        ({"readouts": cartesian.readouts(KSPACE[:1])}, "the scan has 1"),
        ({"readouts": cartesian.readouts(KSPACE * np.nan)}, "not finite"),
        ({"readouts": cartesian.readouts(KSPACE, np.tile(np.arange(SIZE) % 3 == 0, (5, 1)))}, "acquire calibration"),
    ],
)
def test_what_is_missing_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        run(**{"readouts": cartesian.readouts(KSPACE), **change})


def test_breathing_is_corrected_only_where_there_is_some():
    shape, times = (96, 96), np.array([120, 200, 1100, 1200, 2100, 2200, 3100, 4100])
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 3)
    body, t1 = scans.disc(shape, 0, 0, 36), ndimage.gaussian_filter(np.where(texture > 0, 1500.0, 700), 0.7)
    still = body * np.abs(1 - 2 * np.exp(-times[:, None, None] / t1))
    shifts = [3, -2, 0, 1.5, -3, 2, -1, -0.5]
    moved = np.array([ndimage.shift(image, (shift, shift / 3)) for image, shift in zip(still, shifts, strict=True)])
    noise = 0.01 * scans.noise(still.shape)
    off, auto = (fit_maps(moved + noise, "molli", times, motion=motion) for motion in ("off", "auto"))
    errors = [np.abs(each["T1"] / t1 - 1)[scans.disc(shape, 0, 0, 30) > 0].mean() for each in (off, auto)]
    assert errors[1] < errors[0] / 3
    assert ["MOCO" in each for each in (off, auto, fit_maps(still + noise, "molli", times))] == [False, True, False]


def test_over_a_socket_in_one_node_or_two_and_as_a_scanner(server, plain):
    def reply(configuration, messages, extra=b""):
        content = peers.greeting(configuration, cartesian.header()) + extra + peers.packed(messages) + peers.CLOSE
        return peers.exchange(server.port, content)

    alone = peers.inner_xml("Pgds").replace(
        "</classname>", '</classname><property name="sequence" value="t2"/><property name="steps" value="6"/>'
    )
    contrasts = reply(alone, cartesian.readouts(KSPACE)).images
    np.testing.assert_array_equal(
        scans.pixels(reply(peers.inner_xml("Mapping"), contrasts).images), scans.pixels(plain)
    )
    parameters = peers.text_message(5, '{"parameters": {"config": "pgds_t2", "steps": 6}}\0')
    integers = reply("openrecon", cartesian.readouts(KSPACE), parameters).images
    assert {image.data.dtype for image in integers} == {np.dtype(np.uint16)}
    np.testing.assert_allclose(scans.pixels(integers), scans.pixels(plain).clip(0, 4095), atol=0.51)
    assert "plain name" in reply(alone.replace('"t2"', '"../mine.txt"'), []).text


def test_every_kind_of_file(tmp_path, monkeypatch, plain, capsys):
    monkeypatch.chdir(tmp_path)
    slices = [cartesian.readouts(KSPACE, slice=number) for number in range(2)]
    for readout in slices[0]:
        readout.position[:] = 10, 20, 9
    for readout in slices[1]:
        readout.position[:] = 10, 20, 3
    scans.save("raw.h5", cartesian.header(), [readout for pair in zip(*slices, strict=True) for readout in pair])
    command = ["recon", "raw.h5", "-c", "pgds_t2", "--set", "Pgds.steps=6", "-o"]
    for name in "out.h5", "out.nii.gz", "out.dcm":
        assert main([*command, name]) == 0
    t2 = of_role(plain, "T2")[0]
    np.testing.assert_array_equal(of_role(scans.load_images("out.h5", 13), "T2"), [t2, t2])

    volume = nibabel.load("out.nii.gz")
    np.testing.assert_allclose(volume.get_fdata()[..., 1].T, t2, 1e-6)
    np.testing.assert_allclose(volume.affine @ [SIZE // 2 + 1, SIZE // 2, 1, 1], [-14, -20, 9, 1])
    assert nibabel.load("out_Image.nii.gz").shape == (SIZE, SIZE, 2, 5)
    (tmp_path / "out.nii.gz").unlink()
    assert main([*command, "out.nii.gz", "--set", "Pgds.steps=2"]) == 1  # the files beside it are kept too

    file = pydicom.dcmread(min((tmp_path / "out.dcm").glob("013_*")))
    np.testing.assert_allclose(pydicom.pixels.apply_rescale(file.pixel_array, file), t2, atol=0.051)
    assert (file.SeriesDescription, file.WindowCenter) == ("PGDS T2 exponential", 60)

    (tmp_path / "fit.xml").write_text(peers.inner_xml("Mapping"))
    for name in "again.h5", "again.png":
        assert main(["recon", "out.h5", "-c", "fit.xml", "-o", name]) == 0
    assert len(scans.load_images("again.h5", 13)) == 2
    np.testing.assert_array_equal(of_role(scans.load_images("again.h5", 13), "T2")[0], t2)
    np.testing.assert_array_equal(of_role(scans.load_images("again.h5", 14), "T2SD")[0], of_role(plain, "T2SD")[0])
    assert np.ptp(np.array(Image.open("again.png")), axis=2).max() > 100  # in colour
    capsys.readouterr()
    assert main(["info", "raw.h5"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines() if "can take it" in line] == ["pgds_t2"]


def test_simulate_and_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    small = ["--matrix", "48", "--coils", "6", "--acceleration", "2", "--snr", "200"]
    assert main(["simulate", "-c", "pgds_t1_t1rho", *small, "-o", "raw.h5", "--truth", "truth.npy"]) == 0
    assert main(["recon", "raw.h5", "-c", "pgds_t1_t1rho", "--set", "Pgds.steps=6", "-o", "out.h5"]) == 0
    for series, role, truth in zip((11, 15), ("T1", "T1RHO"), np.load("truth.npy"), strict=True):
        found = of_role(scans.load_images("out.h5", series), role)
        assert np.median((found / truth)[found > 0]) == pytest.approx(1, abs=0.02)
    assert main(["demo", "-c", "pgds_molli", *small, "--set", "Pgds.steps=3"]) == 0
    assert "T1      median error" in capsys.readouterr().out
    assert (tmp_path / "kostal_demo.png").exists()


@peers.needs_shared
@pytest.mark.parametrize(("name", "role"), [("phantom_shmolli_complex", "T1"), ("prostate_mese", "T2")])
def test_fits_agree_with_the_scanners_and_the_authors(name, role):
    data = np.load(peers.SHARED / f"data/mapping/{name}.npz")
    times, reference = data["ti_ms" if role == "T1" else "te_ms"], data[f"reference_{role.lower()}_ms"]
    maps = fit_maps(data["images"], "molli" if role == "T1" else "t2", times)
    regions, count = ndimage.label(np.ones(reference.shape))
    if "mask" in data:  # each tube is an even part of the scanner's map
        even = data["mask"] & (ndimage.morphological_gradient(reference, 3) < 0.04 * reference)
        regions, count = ndimage.label(ndimage.binary_opening(even, iterations=2))
        assert count >= 8
    assert "MOCO" not in maps
    for region in range(1, count + 1):
        inside = (regions == region) & (maps["MASK"] > 0) & (reference > 0)
        assert np.median(maps[role][inside] / reference[inside]) == pytest.approx(1, abs=0.02)
