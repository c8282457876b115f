"""Devices are shown at their true place and contrast, whatever their phase, and nothing else is drawn."""

import ismrmrd
import numpy as np
import pytest
import scans
from hypothesis import given
from hypothesis import strategies as st

from kostal.gadgets.arrays import run_messages
from kostal.gadgets.chain.pipeline import Pipeline
from kostal.gadgets.messages import CoilImages, TrackedDevice
from kostal.mrd.header import Header
from kostal.mri.realtime.device_fitting import Disc, fit_disc
from kostal.mri.realtime.peak_paths import PeakPaths

N_FRAMES, ARRIVAL = 36, 16
TRAJECTORY = scans.spokes(np.arange(10 * N_FRAMES), 128)


def place(frame):
    """(y, x), in tissue of 0.3."""
    return 44, frame - 1


def tip(frame):
    image = np.zeros((64, 64))
    image[place(frame)] = frame >= ARRIVAL
    return image


def encoded(images, n_spokes=10):
    """`images(frame)` gives the coil images."""
    parts = [scans.dft(images(n), points) for n, points in enumerate(TRAJECTORY.reshape(-1, n_spokes, 128, 2))]
    return np.concatenate(parts, 1)


def images_of(kspace, pipeline="kostal_live", header=None, **properties):
    readouts = scans.Radial((kspace + scans.noise(kspace.shape)).astype(np.complex64), TRAJECTORY, None).readouts()
    for readout in readouts:
        readout.position[:], readout.read_dir[:], readout.phase_dir[:] = (10, 20, 30), (0, 1, 0), (0, 0, -1)
        readout.slice_dir[:] = -1, 0, 0
    gadgets = Pipeline.load(pipeline).set(properties).gadgets()
    return run_messages(gadgets, Header.parse(header or scans.header()), readouts)


def numbers(image, name):
    return np.array(image.meta.get(name, []), float)


STILL = scans.radial(10 * N_FRAMES).kspace - scans.noise((8, 10 * N_FRAMES, 128))


@pytest.mark.parametrize("signal", [1.5, 1.5j, -1.8])
def test_a_moving_tip_is_drawn_in_its_own_frame_and_its_position_is_given(signal):
    images = images_of(STILL + encoded(lambda n: 1.5 * signal * scans.coil_maps((64, 64), 8) * tip(n)))
    movie, later = scans.pixels(images), range(ARRIVAL + 5, N_FRAMES)
    gain = np.vdot(movie[ARRIVAL - 1], scans.anatomy()) / np.vdot(movie[ARRIVAL - 1], movie[ARRIVAL - 1])
    # Spokes reach a quarter of pi of the k-space of a pixel.
    true = [abs(scans.anatomy()[place(n)] + np.pi / 4 * signal) for n in later]
    assert [gain * movie[n][place(n)] for n in later] == pytest.approx(true, rel=0.2)
    assert not any("KOSTAL_DevicePixels" in image.meta for image in images[:ARRIVAL])
    for n in later:
        y, x = place(n)
        assert numbers(images[n], "KOSTAL_DevicePixels") == pytest.approx([x, y], abs=0.3)
        assert numbers(images[n], "KOSTAL_DevicePositions") == pytest.approx([10, 4 * x - 108, 158 - 4 * y], abs=1.2)


def test_a_withdrawn_tip_is_gone_at_once_and_points_can_be_turned_off():
    kspace = STILL + encoded(lambda n: 2 * scans.coil_maps((64, 64), 8) * tip(n) * (n < 28))
    shown = ["KOSTAL_DevicePixels" in image.meta for image in images_of(kspace)]
    assert shown[22:] == [True] * 6 + [False] * 8
    assert not any("KOSTAL_DevicePixels" in image.meta for image in images_of(kspace, **{"KostalLive.points": False}))


def test_neither_still_points_nor_a_radio_tone_are_taken_for_devices():
    vessels = np.zeros((64, 64))
    vessels[14:50:7, 16:50:9] = 0.8
    tone = 3 * scans.noise((8, 1, 1), 3) * np.exp(2j * np.pi * 11 * np.arange(128) / 128)
    kspace = STILL + 1.5 * scans.dft(scans.coil_maps((64, 64), 8) * vessels, TRAJECTORY) + tone
    assert not any("KOSTAL_DevicePixels" in image.meta for image in images_of(kspace))


@pytest.mark.parametrize("pipeline", ["kostal_live", "kostal", "gridding"])
def test_an_active_tip_survives_compression(pipeline):
    images = images_of(np.concatenate([STILL, encoded(lambda n: 9j * tip(n)[None])]), pipeline)
    assert not any("KOSTAL_DevicePixels" in image.meta for image in images[:ARRIVAL])
    for n, image in enumerate(images[ARRIVAL:], ARRIVAL):
        assert numbers(image, "KOSTAL_DevicePixels") == pytest.approx(place(n)[::-1], abs=0.3)
        assert np.unravel_index(image.data.argmax(), (64, 64)) == place(n)
    if pipeline == "kostal_live":
        assert images[-1].data.max() / images[-1].data[0, 0, 38, 27] == pytest.approx(9 * np.pi / 4 / 0.9, rel=0.2)


def test_a_channel_that_holds_anatomy_too_is_found_by_its_name():
    kspace = np.concatenate([STILL, 2 * STILL[:1] + encoded(lambda n: 6 * tip(n)[None])])
    for name, found in ("Cath1", True), ("Multipurpose", False):
        labels = [f"<coilLabel><coilName>{each}</coilName></coilLabel>" for each in ["Body"] * 8 + [name]]
        images = images_of(kspace, "gridding", scans.header(system="".join(labels)))
        assert ("KOSTAL_DevicePixels" in images[-1].meta) == found


def test_devices_cross_a_cut_in_the_chain():
    devices = TrackedDevice(Disc(1.5, -2, 0.8, 3), True), TrackedDevice(Disc(0, 7, 2, 1), False)
    image = CoilImages(np.ones((1, 4, 4)), ismrmrd.ImageHeader(), devices=devices).to_image()
    image.meta = ismrmrd.Meta.deserialize(image.meta.serialize())
    assert CoilImages.from_image(image).devices == devices


@given(st.integers(0, 1000))
def test_a_disc_is_fitted_to_its_exact_spokes_and_a_crossing_of_two_does_not_pass_for_one(seed):
    rng = np.random.default_rng(seed)
    (y, x), radius, contrast = rng.uniform(-10, 10, 2), rng.uniform(1, 3), np.exp(7j * rng.random())
    trajectory = scans.spokes(seed + np.arange(10), 128)[:, rng.choice([0, 40]) :].astype(np.float32)
    fine = scans.disc((128, 128), 4 * y, 4 * x, 4 * radius)[None]
    samples = (contrast * scans.dft(fine, trajectory / 4)[0] / 16).astype(np.complex64)
    near = Disc(y + rng.uniform(-1.5, 1.5), x + rng.uniform(-1.5, 1.5), radius, 0)
    disc, agreement, _ = fit_disc(samples, trajectory, near)
    assert disc[:3] == pytest.approx((y, x, radius), abs=0.25)
    assert disc.signal / (np.pi * disc.radius**2) == pytest.approx(contrast, abs=0.2)
    assert agreement > 10
    samples[2:] = 0
    assert fit_disc(samples, trajectory, near).agreement < 2


def test_a_path_is_found_where_no_single_peak_would_be_and_noise_gives_none():
    rng, paths, found = np.random.default_rng(0), PeakPaths(), []
    for frame in range(90):
        residual = rng.standard_normal((2, 128, 128), np.float32)
        residual[:, 40, 20 + frame] -= 5.5 * np.array([0.6, 0.8]) * (30 <= frame < 60)
        found.append(paths(residual, np.zeros_like(residual))["place"])
    assert not any(len(places) for places in found[:31] + found[62:])
    hits = [len(places) == 1 and abs(places[0] - (20 + n + 40j)) < 0.85 for n, places in enumerate(found)]
    assert np.mean(hits[33:60]) > 0.9


@pytest.mark.parametrize("steady", [True, False])
def test_a_radio_tone_leaves_no_ring(steady):
    """Its phase may differ on every spoke. The edge of the body, a circle about the centre, is no tone."""
    phases = 1 if steady else np.exp(7j * np.random.default_rng(0).random((10 * N_FRAMES, 1)))
    tone = 4 * scans.noise((8, 1, 1), 3) * phases * np.exp(2j * np.pi * 14.3 * np.arange(128) / 128)
    clean, disturbed = (scans.error(scans.pixels(images_of(k))[-1], scans.anatomy()) for k in (STILL, STILL + tone))
    assert disturbed < 1.3 * clean  # unfiltered, it is 2 to 4 times
