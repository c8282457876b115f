"""Radial scans as different converters record them: `Trajectory` must put each sample where it was measured."""

import functools

import ismrmrd
import numpy as np
import peers
import pytest
import scans
from scans import GOLDEN

from kostal.gadgets.chain.joining import run_chain, run_gadgets
from kostal.gadgets.gadget import Scan
from kostal.gadgets.messages import Frame, Notice
from kostal.gadgets.noise_prewhitening import NoisePrewhitening
from kostal.gadgets.trajectory import Trajectory
from kostal.mrd.header import Header

SIZE = 32
TINY = 180 / (6 + (1 + 5**0.5) / 2)


def header(vendor="", trajectory="radial", step=None, n_lines=None, size=SIZE, oversampling=2):
    told = f"<userParameters><userParameterDouble><value>{step}</value></userParameterDouble></userParameters>"
    xml = scans.header(
        (size, size), trajectory, oversampling, system=f"<systemVendor>{vendor}</systemVendor>", after=told * bool(step)
    )
    limits = f"<kspace_encoding_step_1><maximum>{(n_lines or 1) - 1}</maximum></kspace_encoding_step_1>"
    return xml.replace("<encodingLimits/>", f"<encodingLimits>{limits}</encodingLimits>")


@functools.cache
def coil_images(plane):
    return scans.coil_maps((SIZE, SIZE), 6, SIZE) * np.rot90(scans.anatomy(other=plane == 1)[::2, ::2], plane)


def measure(angles, plane=0):
    points = scans.spokes(angles, 2 * SIZE, 1)
    kspace = 3 * scans.dft(coil_images(plane), points)
    return scans.Radial((kspace + scans.noise(kspace.shape)).astype(np.complex64), points, None)


def outputs(readouts, xml=None, **properties):
    return list(run_gadgets([Trajectory(**properties)], Scan(Header.parse(xml or header())), readouts))


def frames(*arguments, **properties):
    return [each for each in outputs(*arguments, **properties) if isinstance(each, Frame)]


def points(*arguments, **properties):
    return np.concatenate([frame.trajectory for frame in frames(*arguments, **properties)])


def turns_deg(found, scan):
    return np.abs(np.angle((found[:, -1] @ [1, 1j]) / (scan.trajectory[:, -1] @ [1, 1j]), deg=True))


CLEAN = measure(np.arange(40) * GOLDEN)


@pytest.mark.parametrize("stored", [True, False])
def test_siemens_samples_are_conjugated_once_even_across_nodes(stored):
    xml, readouts = header("SIEMENS"), CLEAN.changed(kspace=CLEAN.kspace.conj()).readouts(stored)
    between = list(run_chain([Trajectory()], Scan(Header.parse(xml)), readouts))
    for given in readouts, between:
        np.testing.assert_array_equal(np.concatenate([frame.kspace for frame in frames(given, xml)], 1), CLEAN.kspace)


def test_a_sequence_may_set_every_user_flag():
    xml, readouts = header("SIEMENS"), CLEAN.changed(kspace=CLEAN.kspace.conj()).readouts()
    user_flags = range(ismrmrd.ACQ_USER1, ismrmrd.ACQ_USER8 + 1)
    for readout in readouts:
        for flag in user_flags:
            readout.set_flag(flag)
    between = list(run_chain([Trajectory()], Scan(Header.parse(xml)), readouts))
    assert all(readout.is_flag_set(flag) for readout in between for flag in user_flags)
    for given in readouts, between:
        np.testing.assert_array_equal([frame.kspace for frame in frames(given, xml)], np.split(CLEAN.kspace, 4, 1))


@pytest.mark.parametrize("pixel_mm", [4, 1.5, 1.1])
@pytest.mark.parametrize("per_mm", [1000, 2000 * np.pi, 10, 1])
def test_trajectories_in_physical_units(per_mm, pixel_mm):
    xml = header().replace(">256<", f">{64 * pixel_mm}<").replace(">128<", f">{32 * pixel_mm}<")
    found = points(CLEAN.changed(trajectory=CLEAN.trajectory * per_mm / pixel_mm).readouts(), xml)
    np.testing.assert_allclose(found, CLEAN.trajectory, atol=1e-6)


def test_a_field_of_view_in_metres():
    xml = header().replace(">256<", ">0.256<").replace(">128<", ">0.128<")
    np.testing.assert_allclose(
        points(CLEAN.changed(trajectory=CLEAN.trajectory * 250).readouts(), xml), CLEAN.trajectory, atol=1e-6
    )


@pytest.mark.parametrize(
    ("xml", "stored"),
    [
        (header("SIEMENS", size=64, oversampling=1), False),
        (header(size=64, oversampling=1).replace("<y>64</y>", "<y>32</y>", 1), False),
        (header(size=64, oversampling=1).replace("<y>64</y>", "<y>32</y>", 1), True),
        (header(size=56, oversampling=1), False),
        (header(size=56), False),
        (header(size=64), False),
        (header("PHILIPS", size=56), True),
    ],
)
def test_an_interpolated_matrix_keeps_the_objects_size(xml, stored):
    found = points(CLEAN.readouts(stored), xml) * Header.parse(xml).shape[1]
    np.testing.assert_allclose(found, CLEAN.trajectory * SIZE, atol=1e-4)


def test_the_oversampling_can_be_given():
    found = points(CLEAN.readouts(False), header(size=64, oversampling=1), readout_oversampling=2)
    np.testing.assert_allclose(found, CLEAN.trajectory / 2, atol=1e-6)


@pytest.mark.parametrize(("forward", "backward"), [(20, 31), (20, 20), (26, 26)], ids=["stored", "flipped", "middle"])
def test_reversed_and_asymmetric_echoes(forward, backward):
    readouts = CLEAN.changed(kspace=CLEAN.kspace[..., 12:].copy()).readouts(False)
    for number, readout in enumerate(readouts):
        readout.center_sample = forward
        if number % 2 and forward == 20:
            readout.data[:], readout.center_sample = readout.data[:, ::-1].copy(), backward
            readout.set_flag(ismrmrd.ACQ_IS_REVERSE)
    found = frames(readouts)
    np.testing.assert_array_equal(np.concatenate([frame.kspace for frame in found], 1), CLEAN.kspace[..., 12:])
    np.testing.assert_allclose(
        np.concatenate([frame.trajectory for frame in found]), CLEAN.trajectory[:, 12:], atol=1e-6
    )


@pytest.mark.parametrize("step", [2 * (180 - GOLDEN), 2 * TINY, 97.3, 11.3, 113, 111])
def test_a_step_that_is_in_no_list_is_measured_and_named(step):
    scan = measure(np.arange(100) * step)
    given = outputs(scan.readouts(False))
    assert (
        turns_deg(np.concatenate([each.trajectory for each in given if isinstance(each, Frame)]), scan)[40:].max()
        < 0.01
    )
    assert f"step of {step:.6g} degrees" in [each for each in given if isinstance(each, Notice)][-1].text


@pytest.mark.parametrize("change", [25, 64])
def test_a_plane_that_changes_unannounced_is_no_other_step(change):
    before, after = (measure(np.arange(140) * GOLDEN, plane) for plane in range(2))
    assert turns_deg(points(before.readouts(False)[:change] + after.readouts(False)[change:]), before).max() < 0.01


def test_angles_in_no_order_are_refused():
    with pytest.raises(ValueError, match=r"set Trajectory\.angle_increment_deg"):
        frames(measure(np.random.default_rng(0).uniform(0, 360, 90)).readouts(False))


@pytest.mark.parametrize(
    ("true", "told", "given"),
    [(111.25, 111.25, None), (111.25, None, None), (GOLDEN, 111.25, None), (GOLDEN, None, 111.25), (23.6, None, None)],
)
def test_a_rounded_golden_angle_does_not_turn_the_image(true, told, given):
    scan = measure(np.arange(800) * true)
    turns = turns_deg(points(scan.readouts(False), header(step=told), angle_increment_deg=given), scan)
    assert turns.max() < 3.5
    assert turns[-10:].max() < 0.01


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("step", [GOLDEN, 180 - GOLDEN, TINY])
def test_folded_angles(step, is_given):
    scan = measure(np.arange(90) * step % 180)
    assert turns_deg(points(scan.readouts(False), angle_increment_deg=step if is_given else None), scan).max() < 0.01


def test_an_angle_that_starts_again_with_its_counter():
    scan = measure(np.arange(60) % 20 * GOLDEN)
    readouts = scan.readouts(False)
    for readout in readouts:
        readout.idx.kspace_encode_step_1 %= 20
    assert turns_deg(points(readouts), scan).max() < 0.01


@pytest.mark.parametrize("given", [None, GOLDEN])
def test_the_data_tell_spokes_from_lines_under_a_cartesian_header(given):
    xml = header(trajectory="cartesian")
    np.testing.assert_allclose(
        points(CLEAN.readouts(False), xml, angle_increment_deg=given), CLEAN.trajectory, atol=1e-6
    )
    lines = np.fft.fftshift(np.fft.fft2(coil_images(0), (SIZE, 2 * SIZE)), (1, 2)).astype(np.complex64)
    for order in np.arange(SIZE), np.abs(np.arange(SIZE) - 16).argsort():
        with pytest.raises(ValueError, match="the scan is Cartesian"):
            frames([scans.readout(lines[:, line], number=line) for line in order], xml, angle_increment_deg=given)


def planes_in_turn(turn, runs_on, stored, counted, n_rounds=3):
    numbers = np.arange(3 * turn * n_rounds)
    planes = numbers // turn % 3
    angles = GOLDEN * (numbers if runs_on else numbers // (3 * turn) * turn + numbers % turn)
    each = [measure(angles, plane) for plane in range(3)]
    readouts = []
    own = [scan.readouts(stored) for scan in each]
    for number, plane in enumerate(planes):
        readouts.append(readout := own[plane][number])
        readout.scan_counter, readout.idx.slice, readout.idx.kspace_encode_step_1 = (
            number,
            plane * counted,
            number % turn,
        )
        readout.read_dir[:], readout.phase_dir[:], readout.slice_dir[:] = np.roll(np.eye(3), plane, 1).tolist()
    return readouts, planes, each[0].trajectory


@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize(
    ("turn", "runs_on", "given"),
    [(10, True, None), (10, False, None), (1, True, None), (1, False, None), (20, True, GOLDEN)],
)
def test_planes_that_take_turns(turn, runs_on, given, counted):
    readouts, planes, trajectory = planes_in_turn(turn, runs_on, False, counted, 40 // turn)
    found = frames(readouts, angle_increment_deg=given)
    assert (len(found), sum(frame.restart for frame in found)) == (12, 3)
    ends = [frame.heads[-1].scan_counter for frame in found]
    assert ends == sorted(ends)
    for frame in found:
        numbers = [head.scan_counter for head in frame.heads]
        assert [head.idx.slice for head in frame.heads] == list(planes[numbers])
        np.testing.assert_allclose(frame.trajectory, trajectory[numbers], atol=1e-5)


def test_long_turns_are_known_once_a_plane_is_back():
    found = frames(planes_in_turn(30, True, True, False)[0])
    assert [frame.heads[-1].idx.slice for frame in found[::3]] == [0, 0, 0, 0, 1, 2, 0, 1, 2]
    assert not any(frame.restart for frame in found[18:])


def test_a_plane_that_the_operator_drags_keeps_its_number():
    readouts = measure(np.arange(100) * GOLDEN).readouts()
    for number, readout in enumerate(readouts):
        readout.position[2] = 6 * max(0, number // 10 - 3)
    assert {head.idx.slice for frame in frames(readouts) for head in frame.heads} == {0}


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize(("turn", "sizes"), [(180, [200]), (360, [100, 100])])
def test_slow_spokes_wait_until_they_have_gone_round(turn, sizes, stored):
    scan = measure(np.arange(200) * turn / 200)
    found = frames(scan.readouts(stored), header(n_lines=200))
    assert [len(frame.heads) for frame in found] == sizes
    assert turns_deg(np.concatenate([frame.trajectory for frame in found]), scan).max() < 0.01


def test_the_last_slow_spokes_are_completed_and_too_few_are_refused():
    readouts = measure(np.arange(80) * 3).readouts()
    assert [frame.heads[0].idx.kspace_encode_step_1 for frame in frames(readouts)] == [0, 20]
    with pytest.raises(ValueError, match=r"cover only 87 of 180 degrees.*Trajectory\.min_turn_deg"):
        frames(readouts[:30])
    assert len(frames(readouts[:30], min_turn_deg=0)) == 3


@pytest.mark.parametrize(
    ("step", "count"), [*((GOLDEN, n) for n in range(1, 6)), (180 - GOLDEN, 3), (TINY, 5), (TINY, 7), (16.95, 10)]
)
def test_golden_angles_never_wait(step, count):
    readouts = measure(np.arange(6 * count + 2) * step).readouts()
    assert len(frames(readouts, spokes_per_frame=count)) == -(-len(readouts) // count)


def test_microsecond_stamps_are_no_pauses_and_a_true_pause_is_one():
    readouts = CLEAN.readouts()
    for number, readout in enumerate(readouts):
        readout.acquisition_time_stamp = 3350 * number + 3_000_000 * (number >= 30)
    assert [(len(frame.heads), frame.restart) for frame in frames(readouts)] == [(10, n % 3 == 0) for n in range(4)]


def test_spokes_that_all_carry_the_surface_coil_flag_are_kept():
    readouts = CLEAN.readouts()
    for readout in readouts:
        readout.set_flag(ismrmrd.ACQ_IS_SURFACECOILCORRECTIONSCAN_DATA)
    assert len(frames(readouts)) == 4


@pytest.mark.parametrize(("kept_id", "named_id"), [("7_1_2_513", "513"), ("513", "7_1_2_513"), ("513", "513")])
def test_noise_is_the_arrays_own_and_is_found_by_a_short_id(kept_id, named_id):
    noise = scans.noise_readouts(5 * scans.noise((6, 8192))) + scans.noise_readouts(scans.noise((2, 8192)))
    first = Scan(Header.parse(scans.header(before=scans.measurement(kept_id))))
    data = [scans.readout(5 * scans.noise((6, 4096), 1))]
    (own,) = run_chain([NoisePrewhitening()], first, noise + data)
    second = Scan(Header.parse(scans.header(before=scans.measurement("7_1_2_514", named_id))), first.noise)
    (dependent,) = run_chain([NoisePrewhitening()], second, data)
    assert [own.data.std(), dependent.data.std()] == pytest.approx([1, 1], abs=0.03)
    assert second.noise.find("7_1_2_51") is None


@peers.needs_shared
@pytest.mark.parametrize("name", ["cardiac_flash_25spokes_12coils", "phantom_gre_256spokes_4coils"])
def test_measured_spokes_without_their_trajectory_under_a_cartesian_header(name):
    data = np.load(peers.SHARED / f"data/radial/{name}.npz")
    scan = scans.Radial(data["kspace"].swapaxes(0, 1).astype(np.complex64), data["traj"], None)
    xml = header(trajectory="cartesian", size=256, oversampling=1, n_lines=len(data["traj"]))
    turns = turns_deg(points(scan.readouts(False), xml), scan)
    assert np.ptp(turns) < 0.01  # the first angle is a convention


@pytest.mark.parametrize("stored", [True, False])
def test_a_turn_that_a_stored_trajectory_overrules_is_not_ignored_in_silence(stored):
    outputs = peers.outputs(scans.radial().readouts(stored), "gridding", Trajectory__first_angle_deg=90)
    assert sum(isinstance(each, Notice) and "first_angle_deg" in each.text for each in outputs) == stored
