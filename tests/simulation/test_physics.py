"""The simulator's physics, against spins that are followed pulse by pulse."""

import itertools

import numpy as np
import pytest
import scans
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from kostal.simulation.cine import phantom
from kostal.simulation.devices import draw_marker, draw_tube
from kostal.simulation.radial import Protocol, scan_frames
from kostal.simulation.scene import Scene
from kostal.simulation.steady_state import FAT, WATER, SteadyState

CINE = phantom(np.random.default_rng(0), 96)


def echoes(sequence, offset_hz, tissue, n_pulses):
    """Of alternating pulses after a half one."""
    half = sequence.tr_ms / 2
    relax = np.exp(-half / np.array([tissue.t2_ms, tissue.t2_ms, tissue.t1_ms]))
    free = relax[:, None] * Rotation.from_euler("z", 2 * np.pi * offset_hz * half / 1000).as_matrix()
    pulses = [Rotation.from_euler("y", sign * sequence.flip_deg, degrees=True).as_matrix() for sign in (1, -1, -0.5)]
    spin, regrowth, found = pulses[2] @ [0, 0, 1], [0, 0, 1 - relax[2]], []
    for n in range(n_pulses):
        spin = free @ pulses[n % 2] @ spin + regrowth
        found.append((-1) ** n * complex(*spin[:2]))
        spin = free @ spin + regrowth
    return np.array(found)


@given(st.floats(-500, 500), st.floats(2.5, 5), st.floats(20, 70))
def test_the_balanced_response_is_that_of_a_spin(offset_hz, tr_ms, flip_deg):
    sequence = SteadyState(tr_ms=tr_ms, flip_deg=flip_deg)
    off, on = (echoes(sequence, offset, FAT, 900)[-1] for offset in (offset_hz, 0))
    assert sequence.response(np.array(offset_hz), FAT) == pytest.approx(off / on, abs=0.01)


def test_the_signal_settles_as_fast_as_a_spins():
    signal = np.abs(echoes(SteadyState(), 0, WATER, 2000))
    excess = signal - signal[-1]
    assert 200 * 3.35 / np.log(excess[0] / excess[200]) == pytest.approx(SteadyState().settling_ms, rel=0.02)


@pytest.mark.parametrize(
    ("sequence", "degrees"),
    [(SteadyState(), 180), (SteadyState(field_t=0.55), 0), (SteadyState("gre", te_ms=1.135), -90)],
)
def test_fat_has_its_phase(sequence, degrees):
    fat = sequence.mixed(np.ones(1), np.ones(1), np.zeros(1))[0]
    assert fat / abs(fat) == pytest.approx(np.exp(1j * np.deg2rad(degrees)), abs=0.05)


@pytest.mark.parametrize("ideal", [True, False])
def test_only_an_ideal_scan_has_a_smooth_phase_and_spokes_that_are_its_truths(ideal):
    rng = np.random.default_rng(1)
    scene = Scene(CINE, 96, rng, varied=False, sequence=None if ideal else SteadyState())
    frame = next(
        itertools.islice(scan_frames(scene, scene.coil_maps(2), Protocol(96, snr=1e4, ideal=ideal), rng), 2, None)
    )
    error = np.linalg.norm(scans.dft(frame.coil_images(), frame.trajectory) - frame.kspace) / np.linalg.norm(
        frame.kspace
    )
    n_opposed = ((frame.image[2:] * frame.image[:-2].conj()).real < -0.05).sum()
    assert (error < 0.02, n_opposed < 5) == (ideal, ideal)


def test_devices_have_their_size_and_may_leave_the_image():
    image = np.ones((40, 40), complex)
    draw_tube(image, np.array([[20.3, 12.6]]), 3, 1 + 2j)
    assert image.imag.sum() == pytest.approx(2 * np.pi * 9, rel=0.03)
    draw_marker(image, np.array([20.0, 30]), 2, 0)
    assert abs(image[20, 31]) < 0.01 < 0.95 < abs(image[20, 34])
    assert np.angle(image[20, 34]) == pytest.approx(-2 * np.angle(image[24, 30]))
    before = image.copy()
    draw_tube(image, np.array([[-30.0, 90]]), 3, 0)
    np.testing.assert_array_equal(image, before)
