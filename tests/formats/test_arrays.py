import itertools
import tracemalloc

import cartesian
import h5py
import numpy as np
import peers
import pytest
import scans
from converting import convert, refusal
from scipy.io import savemat

from kostal.cli.main import main
from kostal.formats.raw import array_scan

SCAN = scans.radial(60, 4)  # (coils, spokes, samples), and (spokes, samples, 2)
POINTS = SCAN.trajectory @ [1, 1j]


def npy(path, array):
    np.save(path, array)
    return path


def cfl(path, array):
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))} 1 1\n# Command\ntraj -r\n")
    path.write_bytes(array.astype("<c8").tobytes("F"))
    return path


def savemat_73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            values = np.ascontiguousarray(np.atleast_2d(values).T)
            is_complex = np.iscomplexobj(values)
            file[name] = values.astype(complex).view([("real", float), ("imag", float)]) if is_complex else values
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def assert_is_the_scan(result, scan=SCAN):
    np.testing.assert_array_equal(result.kspace, scan.kspace)
    np.testing.assert_allclose([readout.traj for readout in result.readouts], scan.trajectory, atol=1e-6)
    assert result.header.encoding[0].reconSpace.matrixSize.x == 64


def test_bart_s_frames_follow_each_other(tmp_path, monkeypatch):
    monkeypatch.setattr(array_scan, "BLOCK_BYTES", 30_000)
    kspace = SCAN.kspace.reshape(4, 3, 20, 128).transpose(3, 2, 0, 1).reshape(1, 128, 20, 4, *[1] * 6, 3)
    points = np.pad(64 * SCAN.trajectory, [(0, 0), (0, 0), (0, 1)]).reshape(3, 20, 128, 3).T
    trajectory = cfl(tmp_path / "traj.cfl", points.reshape(3, 128, 20, *[1] * 7, 3))
    result = convert(cfl(tmp_path / "ksp.cfl", kspace), "--trajectory", trajectory, "--tr-ms", 5, "--fov-mm", 320)
    assert_is_the_scan(result)
    assert [readout.acquisition_time_stamp for readout in result.readouts] == list(range(0, 120, 2))
    assert result.header.encoding[0].reconSpace.fieldOfView_mm.y == 320
    assert scans.error(result.gridded(), SCAN.truth) < 0.2


TRAJECTORIES = {
    "cycles per pixel": SCAN.trajectory,
    "radians": 2 * np.pi * SCAN.trajectory.T,
    "cycles per field of view": 64 * POINTS,
    "cycles per metre": 250 * POINTS.T,
    "up to 1": 2 * POINTS,
    "complex coordinates": SCAN.trajectory.T + 0j,
}


@pytest.mark.parametrize(("order", "unit"), list(zip(itertools.permutations(range(3)), TRAJECTORIES, strict=True)))
def test_axes_in_any_order_and_a_trajectory_in_any_unit(order, unit, tmp_path):
    trajectory = TRAJECTORIES[unit]
    kspace = npy(tmp_path / "k.npy", SCAN.kspace.transpose(order))
    assert_is_the_scan(convert(kspace, "--trajectory", npy(tmp_path / "t.npy", trajectory)))


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
def test_the_echoes_tell_samples_from_as_many_spokes(order, tmp_path):
    scan = scans.radial(128, 2)
    kspace = npy(tmp_path / "k.npy", scan.kspace.transpose(order))
    assert_is_the_scan(convert(kspace, "--trajectory", npy(tmp_path / "t.npy", scan.trajectory)), scan)


def test_spokes_without_oversampling_keep_the_whole_object(tmp_path):
    kspace, trajectory = npy(tmp_path / "k.npy", SCAN.kspace[..., ::2]), npy(tmp_path / "t.npy", POINTS[:, ::2])
    assert convert(kspace, "--trajectory", trajectory).header.encoding[0].reconSpace.matrixSize.x == 64


def test_spokes_from_edge_to_edge_give_as_many_pixels_as_samples(tmp_path):
    points = POINTS[:, :1] * np.linspace(1.0001, -1.0001, 64)
    kspace, trajectory = npy(tmp_path / "k.npy", SCAN.kspace[..., ::2]), npy(tmp_path / "t.npy", points)
    assert convert(kspace, "--trajectory", trajectory).header.encoding[0].reconSpace.matrixSize.x == 64


@pytest.mark.parametrize("save", [savemat, savemat_73])
def test_matlab_files_of_both_kinds(save, tmp_path, caplog):
    path = tmp_path / "scan.mat"
    save(path, {"kdata": SCAN.kspace.T, "k": POINTS.T, "b1": scans.noise((8, 8, 4)), "n": 3.0})
    assert_is_the_scan(convert(path))
    save(path, {"y": SCAN.kspace.T, "where": POINTS.T})
    assert "--variable" in refusal(caplog, path)
    assert_is_the_scan(convert(path, "--trajectory-variable", "where"))
    assert_is_the_scan(convert(path, "--variable", "y", "--trajectory", path))
    path.write_bytes(path.read_bytes()[:3000])
    assert str(path) in refusal(caplog, path, "--variable", "y")


def test_spokes_without_a_trajectory_and_with_an_asymmetric_echo(tmp_path):
    result = convert(npy(tmp_path / "k.npy", SCAN.kspace[..., 24:]), "--axes", "coils,spokes,samples")
    assert result.readouts[0].center_sample == 40
    assert scans.error(result.gridded(), SCAN.truth) < 0.2


def test_cartesian_contrasts_give_their_map(tmp_path):
    sampled = cartesian.pattern(5, 48, 2)
    kspace = cartesian.kspace_of(cartesian.echoes(), 4) * sampled[:, None, :, None]
    result = convert(cfl(tmp_path / "k.cfl", kspace.T.reshape(48, 48, 1, 4, 1, 5)))
    assert len(result.readouts) == sampled.sum()
    assert convert(npy(tmp_path / "k.npy", kspace), "--axes", "contrast,coil,line,sample") == result
    times = ",".join(map(str, cartesian.TE_MS))
    images = peers.images(result.readouts, "pgds_t2", result.xml, Pgds__steps=4, Pgds__times_ms=times)
    assert cartesian.t2_error(cartesian.of_role(images, "T2")[0]) < 0.03


def test_partitions_and_an_asymmetric_echo(tmp_path):
    kspace = scans.noise((2, 3, 16, 32)) * (np.arange(32) >= 5)
    options = "--axes", "coil,partition,line,sample", "--matrix", 16, "--fov-mm", 64
    result = convert(npy(tmp_path / "k.npy", kspace), *options)
    for readout in result.readouts:
        np.testing.assert_array_equal(
            readout.data, kspace[:, readout.idx.kspace_encode_step_2, readout.idx.kspace_encode_step_1]
        )
    assert (len(result.readouts), readout.discard_pre, readout.center_sample) == (48, 5, 16)
    encoded = result.header.encoding[0].encodedSpace.fieldOfView_mm
    assert (encoded.x, encoded.y, encoded.z) == (128, 64, 12)


@pytest.mark.parametrize(
    ("kspace", "trajectory", "options", "cause"),
    [
        (SCAN.kspace, None, [], "--axes"),
        (SCAN.kspace, None, ["--axes", "coil,spoke"], "--axes"),
        (SCAN.kspace, None, ["--axes", "line,spoke,sample"], "--axes"),
        (SCAN.kspace[:, :4], POINTS[:4], [], "equal length"),
        (SCAN.kspace.reshape(2, 2, 60, 128), POINTS, [], "--axes"),
        (SCAN.kspace, POINTS[:50], [], "128 samples and 50 spokes"),
        (SCAN.kspace, POINTS.real, [], "is no trajectory"),
        (SCAN.kspace, SCAN.trajectory * np.nan, ["--axes", "coil,spoke,sample"], "--axes"),
        (SCAN.kspace, SCAN.trajectory[..., [0, 1, 1]], [], "3-D"),
        (SCAN.kspace.real, POINTS, [], "is real"),
        (np.array([{}]), None, [], "array of numbers"),
        (SCAN.kspace, POINTS, ["--seq", "a.seq"], "--seq does not apply"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(kspace, trajectory, options, cause, tmp_path, caplog):
    if trajectory is not None:
        options = [*options, "--trajectory", npy(tmp_path / "t.npy", trajectory)]
    assert cause in refusal(caplog, npy(tmp_path / "k.npy", kspace), *options)


def test_a_bart_file_must_fit_its_header(tmp_path, caplog):
    path = cfl(tmp_path / "k.cfl", scans.noise((1, 16, 4, 1, 2)))
    assert "dimension 4" in refusal(caplog, path)
    path.write_bytes(bytes(8))
    assert "has 8 bytes" in refusal(caplog, path)
    path.with_suffix(".hdr").unlink()
    assert "k.hdr does not exist" in refusal(caplog, path)


def test_memory_does_not_follow_the_length(tmp_path, monkeypatch):
    monkeypatch.setattr(array_scan, "BLOCK_BYTES", 1 << 18)
    path = npy(tmp_path / "k.npy", np.ones((400, 16, 512), np.complex64))
    tracemalloc.start()
    try:
        assert main(["convert", str(path), "--axes", "spoke,coil,sample", "-o", str(tmp_path / "scan.h5")]) == 0
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()
