"""One scan as different scanners and converters record it."""

import ismrmrd
import numpy as np
import peers
import pytest
import scans
from scipy import ndimage

from kostal.gadgets.chain.joining import run_chain
from kostal.gadgets.gadget import Scan
from kostal.gadgets.image_finish import ImageFinish
from kostal.gadgets.messages import CoilImages, Notice
from kostal.mrd.header import Header

CLEAN = scans.radial()
OTHER = scans.radial(other=True, first=100)
RADIAL = scans.header(trajectory="radial")


@pytest.fixture(scope="module")
def clean():
    return peers.movie(CLEAN.readouts())


def assert_as_good(movie, clean, factor=1.3):
    assert movie.shape == clean.shape
    assert scans.error(movie[-1], CLEAN.truth) < factor * scans.error(clean[-1], CLEAN.truth)


@pytest.mark.parametrize("unit", [64, 128, 2 * np.pi])
@pytest.mark.parametrize("third_column", [False, True])
def test_stored_trajectories_in_any_unit(clean, unit, third_column):
    points = CLEAN.trajectory * unit
    if third_column:
        points = np.concatenate([points, np.linalg.norm(points, axis=-1, keepdims=True)], -1)
    np.testing.assert_allclose(peers.movie(CLEAN.changed(trajectory=points).readouts()), clean, atol=1)


def test_an_unknown_unit_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"set Trajectory\.units"):
        peers.movie(CLEAN.changed(trajectory=CLEAN.trajectory * 2).readouts())


@pytest.mark.parametrize("label", ["radial", "goldenangle"])
@pytest.mark.parametrize("step", [scans.GOLDEN, 180 - scans.GOLDEN, 180 / (6 + (1 + 5**0.5) / 2)])
def test_the_angle_step_is_found_from_the_data(step, label):
    scan = scans.radial(step=step, delays=(0.5, 0.3))
    found = peers.movie(scan.readouts(stored=False), xml=scans.header(trajectory=label))
    np.testing.assert_allclose(found, peers.movie(scan.readouts()), atol=1)


def test_a_step_in_a_user_parameter_is_tried():
    parameter = "<userParameterDouble><name>sWipMemBlock.adFree[2]</name><value>97.3</value></userParameterDouble>"
    xml = scans.header(trajectory="radial", after=f"<userParameters>{parameter}</userParameters>")
    scan = scans.radial(step=97.3)
    np.testing.assert_allclose(peers.movie(scan.readouts(False), xml=xml), peers.movie(scan.readouts()), atol=1)


@pytest.mark.parametrize("label", ["radial", "goldenangle"])
@pytest.mark.parametrize("step", [97.3, 137.508, 113, 11.3])
def test_an_unknown_step_is_named_and_the_property_gives_it(step, label):
    scan = scans.radial(step=step)
    outputs = peers.outputs(scan.readouts(False), xml=scans.header(trajectory=label))
    (notice,) = (output.text for output in outputs if isinstance(output, Notice))
    assert f"step of {step:g} degrees" in notice
    assert "set Trajectory.angle_increment_deg" in notice
    told = peers.movie(scan.readouts(False), xml=RADIAL, Trajectory__angle_increment_deg=step)
    np.testing.assert_allclose(told, peers.movie(scan.readouts()), atol=1)


def test_angles_folded_into_half_a_turn(clean):
    folded = (np.arange(100) * scans.GOLDEN % 360 >= 180)[:, None, None]
    trajectory = np.where(folded, -CLEAN.trajectory, CLEAN.trajectory)
    kspace = scans.dft(scans.coil_maps((64, 64), 8) * CLEAN.truth, trajectory) * 1.5 + scans.noise(CLEAN.kspace.shape)
    assert_as_good(peers.movie(CLEAN.changed(kspace=kspace).readouts(False), xml=RADIAL), clean)


def test_first_angle_and_sign_turn_and_mirror_the_image(clean):
    image = peers.movie(CLEAN.readouts(False), Trajectory__sign="negative", Trajectory__first_angle_deg=90)[-1]
    assert scans.error(image, clean[-1].T) < 0.06


@pytest.mark.parametrize("counter", [lambda n: 0, lambda n: n % 10, lambda n: n])
def test_spokes_are_numbered_by_counter_or_by_arrival(clean, counter):
    readouts = CLEAN.readouts(False)
    for number, readout in enumerate(readouts):
        readout.idx.kspace_encode_step_1 = counter(number)
    np.testing.assert_allclose(peers.movie(readouts), clean, atol=1)


def test_the_spoke_counter_wraps_and_midnight_passes():
    scan = scans.radial(first=65_500)
    readouts = scan.readouts(False, first=65_500)
    for number, readout in enumerate(readouts):
        readout.acquisition_time_stamp = (34_560_000 - 55 + number) % 34_560_000
    np.testing.assert_allclose(peers.movie(readouts), peers.movie(scan.readouts()), atol=1)


def test_the_image_counter_wraps(monkeypatch):
    monkeypatch.setattr(ImageFinish, "per_series", False)
    frame = CoilImages(np.ones((1, 16, 16), np.float32), ismrmrd.ImageHeader())
    chain = run_chain([ImageFinish()], Scan(Header.parse(scans.header((16, 16)))), [frame] * 65_537)
    numbers = [(image.image_index, image.meta["GADGETRON_ImageNumber"]) for image in chain]
    assert numbers[-3:] == [(65_535, 65_535), (1, 65_536), (2, 65_537)]


@pytest.mark.parametrize("stored", [True, False])
def test_asymmetric_echoes_and_discarded_samples(clean, stored):
    kspace = np.pad(CLEAN.kspace[..., 26:], [(0, 0), (0, 0), (5, 3)], constant_values=1e6)
    readouts = CLEAN.changed(
        kspace=kspace, trajectory=np.pad(CLEAN.trajectory[:, 26:], [(0, 0), (5, 3), (0, 0)])
    ).readouts(stored)
    for readout in readouts:
        readout.discard_pre, readout.discard_post, readout.center_sample = 5, 3, 64 - 26 + 5
    assert_as_good(peers.movie(readouts), clean, 1.5)


@pytest.mark.parametrize("delays", [(0.5, 0.5), (1.2, -0.4)])
def test_gradient_delays_and_an_echo_between_two_samples(clean, delays):
    assert_as_good(peers.movie(scans.radial(delays=delays).readouts(False)), clean)


@pytest.mark.parametrize(
    "encoded",
    [
        "<x>64</x><y>64</y><z>1</z></matrixSize><fieldOfView_mm><x>256",
        "<x>64</x><y>64</y><z>1</z></matrixSize><fieldOfView_mm><x>512",
    ],
)
def test_an_encoded_matrix_that_leaves_out_the_oversampling(clean, encoded):
    xml = RADIAL.replace("<x>128</x><y>64</y><z>1</z></matrixSize><fieldOfView_mm><x>512", encoded)
    assert xml != RADIAL
    np.testing.assert_allclose(peers.movie(CLEAN.readouts(False), xml=xml), clean, atol=1)


def test_a_recon_matrix_coarser_than_the_data():
    xml = scans.header().replace(
        "<reconSpace><matrixSize><x>64</x><y>64</y>", "<reconSpace><matrixSize><x>32</x><y>32</y>"
    )
    assert scans.error(peers.movie(CLEAN.readouts(), xml=xml)[-1], CLEAN.truth[::2, ::2]) < 0.15


def test_readouts_without_oversampling(clean):
    scan = CLEAN.changed(kspace=CLEAN.kspace[..., ::2], trajectory=CLEAN.trajectory[:, ::2])
    assert_as_good(peers.movie(scan.readouts(False), xml=scans.header(oversampling=1)), clean, 2)


def test_an_off_centre_field_of_view(clean):
    shifted = CLEAN.kspace * np.exp(-2j * np.pi * CLEAN.trajectory @ [40 / 4, -24 / 4])
    readouts, centred = CLEAN.changed(kspace=shifted).readouts(), CLEAN.readouts()
    for readout in readouts + centred:
        readout.position[:] = (40, -24, 9)
    np.testing.assert_allclose(peers.movie(readouts, Trajectory__fov_offset="unapplied"), clean, atol=1)
    np.testing.assert_array_equal(peers.movie(centred), clean)


@pytest.mark.parametrize("pipeline", ["kostal_live", "kostal"])
@pytest.mark.parametrize("scale", [1e-25, 1e-6, 1e5, 1e25])
def test_any_signal_scale(pipeline, scale):
    scan = scans.radial(30, 12)
    scaled = peers.movie(scan.changed(kspace=scan.kspace * scale).readouts(), pipeline)
    np.testing.assert_allclose(scaled, peers.movie(scan.readouts(), pipeline), atol=1)


@pytest.mark.parametrize("pipeline", ["kostal_live", "kostal"])
@pytest.mark.parametrize("n_channels", [1, 2, 128])
def test_from_1_to_128_channels(pipeline, n_channels):
    scan = scans.radial(60, n_channels)
    assert scans.error(peers.movie(scan.readouts(False), pipeline)[-1], scan.truth) < 0.2


def test_dummies_navigators_and_waveforms_change_nothing(clean):
    junk = 1e4 * scans.noise((2, 50))
    readouts = [scans.readout(junk, flag=ismrmrd.ACQ_IS_DUMMYSCAN_DATA), *CLEAN.readouts()]
    readouts.insert(25, scans.readout(junk, flag=ismrmrd.ACQ_IS_NAVIGATION_DATA))
    readouts.insert(47, ismrmrd.Waveform.from_array(np.ones((5, 40), np.uint32)))
    for readout in readouts[30:40]:
        readout.set_flag(ismrmrd.ACQ_LAST_IN_MEASUREMENT)  # as Siemens sets it on every repetition
    np.testing.assert_array_equal(peers.movie(readouts), clean)


@pytest.mark.parametrize("pipeline", ["kostal_live", "kostal"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_corrupt_readout_does_not_poison_the_state(pipeline, value):
    kspace = CLEAN.kspace.copy()
    kspace[2, [0, 42, 43], 60] = value
    messages = peers.outputs(
        scans.noise_readouts(scans.noise((8, 4096))) + CLEAN.changed(kspace=kspace).readouts(False), pipeline
    )
    assert [type(message) for message in messages] == [Notice] + [ismrmrd.Image] * 10
    assert_as_good(scans.pixels(messages[1:]), peers.movie(CLEAN.readouts(), pipeline))


@pytest.mark.parametrize("pipeline", ["kostal_live", "kostal", "gridding"])
def test_a_scan_that_begins_with_no_signal(pipeline):
    movie = peers.movie(CLEAN.changed(kspace=CLEAN.kspace * (np.arange(100) >= 20)[:, None]).readouts(False), pipeline)
    assert not movie[:2].any()
    assert scans.error(movie[-1], CLEAN.truth) < 1.5 * scans.error(
        peers.movie(CLEAN.readouts(), pipeline)[-1], CLEAN.truth
    )


@pytest.mark.parametrize("counter", ["slice", "set", "contrast"])
def test_interleaved_series_each_have_their_own_state(clean, counter):
    pairs = zip(CLEAN.readouts(), OTHER.readouts(**{counter: 1}), strict=True)
    images = peers.images([readout for pair in pairs for readout in pair])
    assert [getattr(image, counter) for image in images] == [0, 1] * 10
    np.testing.assert_array_equal(scans.pixels(images[::2]), clean)
    np.testing.assert_array_equal(scans.pixels(images[1::2]), peers.movie(OTHER.readouts()))


@pytest.mark.parametrize("pipeline", ["kostal_live", "kostal"])
@pytest.mark.parametrize("how", ["untold", "slice_dir", "patient_table_position", "pause"])
def test_a_change_of_plane_leaves_no_old_anatomy(pipeline, how):
    after = OTHER.readouts(first=100)[:36]
    for readout in after if how != "untold" else []:
        if how == "pause":
            readout.acquisition_time_stamp += 4000
        else:
            setattr(readout, how, (0, 30, 0))
    movie = peers.movie(CLEAN.readouts()[:64] + after, pipeline)
    assert len(movie) == 10
    # Six spokes blur the new anatomy, which must not be counted as old anatomy where the two overlap.
    parts = np.stack([CLEAN.truth, OTHER.truth, ndimage.gaussian_filter(OTHER.truth, 2), np.ones((64, 64))], -1)
    for image in movie[6:]:
        old, sharp, blurred, _ = np.linalg.lstsq(parts.reshape(-1, 4), image.ravel(), rcond=None)[0]
        assert old < 0.15 * (sharp + blurred)
    if how != "untold":  # nothing at all remains: another plane before it makes no difference
        other = peers.movie(CLEAN.changed(kspace=CLEAN.kspace[::-1]).readouts()[:64] + after, pipeline)
        assert scans.error(other[6], movie[6]) < 1e-5


def test_axes_that_turn_with_each_spoke_are_not_a_change_of_plane(clean):
    readouts = CLEAN.readouts()
    for readout in readouts:
        readout.read_dir[:2] = readout.traj[0] * 2
    np.testing.assert_array_equal(peers.movie(readouts), clean)


def test_a_change_of_channels_during_the_scan():
    movie = peers.movie(scans.radial(35, 12).readouts() + scans.radial(65, 3, first=35).readouts(first=35))
    assert len(movie) == 10
    assert scans.error(movie[-1], CLEAN.truth) < 0.15


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (CLEAN.trajectory[:1] + np.linspace(-0.2, 0.2, 100)[:, None, None] * [0, 1], "do not cross the centre"),
        (CLEAN.trajectory * np.cos(np.linspace(0, 12, 128))[:, None], "not straight"),
        (CLEAN.trajectory / 2 + CLEAN.trajectory[:, -1:] / 2, "do not cross the centre"),
    ],
)
def test_other_trajectories_are_refused(points, cause):
    with pytest.raises(ValueError, match=cause):
        peers.movie(CLEAN.changed(trajectory=points).readouts())
