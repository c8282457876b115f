"""Plant a known defect, recover it, bound the error."""

from itertools import pairwise

import ismrmrd
import numpy as np
import peers
import pytest
import scans

from kostal.gadgets.arrays import run_arrays
from kostal.gadgets.chain.joining import run_chain
from kostal.gadgets.coil_compression import CoilCompression
from kostal.gadgets.gadget import Scan
from kostal.gadgets.noise_prewhitening import NoisePrewhitening
from kostal.mrd.header import Header
from kostal.mri.compression import Region, RunningCompression
from kostal.mri.radial.delays import DelayEstimator
from kostal.mri.radial.outer_volume import OuterVolume
from kostal.mri.radial.plane_change import PlaneWatch

MIXING = (np.eye(6) + 0.3 * scans.noise((6, 6), 3)) * np.geomspace(0.05, 20, 6)[:, None]
SHAPE = (scans.SIZE, scans.SIZE)


def covariance(readouts):
    samples = np.hstack([readout.data for readout in readouts])
    return samples @ samples.conj().T / samples.shape[1]


def frames(scan):
    for start in range(0, len(scan.trajectory), 10):
        yield scan.kspace[:, start : start + 10], scan.trajectory[start : start + 10].astype(np.float32)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e9])
def test_whitened_noise_has_unit_covariance(scale):
    kspace = np.tensordot(scale * MIXING, scans.noise((6, 100, 256), 1), 1)
    readouts = run_arrays([NoisePrewhitening()], kspace, None, 128, scale * MIXING @ scans.noise((6, 30_000), 2))
    np.testing.assert_allclose(covariance(readouts), np.eye(6), atol=0.04)


def test_whitening_allows_for_dwell_time_and_noise_bandwidth():
    # A quarter of the dwell time has four times the noise power; the filter takes a fifth of the noise scan's.
    measured = scans.noise_readouts(MIXING @ scans.noise((6, 32_000), 2) * 0.8**0.5)
    for readout in measured:
        readout.sample_time_us = 8
    data = [scans.readout(2 * MIXING @ scans.noise((6, 4000), seed)) for seed in range(10, 16)]
    xml = scans.header(system="<relativeReceiverNoiseBandwidth>0.8</relativeReceiverNoiseBandwidth>")
    whitened = run_chain([NoisePrewhitening()], Scan(Header.parse(xml)), measured + data)
    np.testing.assert_allclose(covariance(whitened), np.eye(6), atol=0.04)


def test_a_dead_channel_is_silenced():
    mixing = MIXING * (np.arange(6) != 2)[:, None]
    readouts = run_arrays(
        [NoisePrewhitening()],
        (mixing @ scans.noise((6, 20_000), 1)).reshape(6, 80, 250),
        None,
        128,
        mixing @ scans.noise((6, 20_000), 2),
    )
    np.testing.assert_allclose(covariance(readouts), np.diag(np.arange(6) != 2), atol=0.05)


def test_noise_of_a_dependency_is_matched_to_channels_by_name():
    def labels(order):
        return "".join(
            f"<coilLabel><coilNumber>{n}</coilNumber><coilName>C{c}</coilName></coilLabel>" for n, c in enumerate(order)
        )

    first = Scan(Header.parse(scans.header(before=scans.measurement("n"), system=labels(range(6)))))
    assert not list(run_chain([NoisePrewhitening()], first, scans.noise_readouts(MIXING @ scans.noise((6, 32_000), 2))))
    order = [4, 0, 5, 2]
    second = Scan(Header.parse(scans.header(before=scans.measurement("s", "n"), system=labels(order))), first.noise)
    whitened = run_chain([NoisePrewhitening()], second, [scans.readout(MIXING[order] @ scans.noise((6, 30_000), 4))])
    np.testing.assert_allclose(covariance(whitened), np.eye(4), atol=0.04)


def test_a_missing_noise_dependency_is_told():
    messages = peers.outputs(scans.radial(10).readouts(), "gridding", scans.header(before=scans.measurement("s", "n")))
    assert "not prewhitened" in messages[0].text
    assert isinstance(messages[1], ismrmrd.Image)


def test_svd_keeps_as_much_signal_as_the_best_subspace():
    scan = scans.radial(100, 12)
    compress = RunningCompression(SHAPE, 4)
    for frame in frames(scan):
        compress(*frame)
    images = (scans.coil_maps(SHAPE, 12) * scan.truth).reshape(12, -1)
    np.testing.assert_allclose(compress.basis @ compress.basis.conj().T, np.eye(4), atol=1e-5)
    assert np.linalg.norm(compress.basis @ images) > 0.995 * np.linalg.norm(np.linalg.svd(images, compute_uv=False)[:4])


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize(("regularisation", "bound"), [(0.05, 0.05), (0.5, 0.1)])
def test_rovir_suppresses_a_source_outside_its_region(side, regularisation, bound):
    """Regularisation gives up some suppression, to keep more of the signal."""
    maps, trajectory = scans.coil_maps(SHAPE, 12), scans.spokes(np.arange(100), 128)
    wanted, unwanted = maps * scans.disc(SHAPE, 0, 12 * side, 8), maps * 3 * scans.disc(SHAPE, 0, -20 * side, 7)
    scan = scans.Radial(scans.dft(wanted + unwanted, trajectory).astype(np.complex64), trajectory, None)
    leak = {}
    for method in "svd", "rovir":
        compress = RunningCompression(
            SHAPE, 2, method, region=Region(0.25, x=0.19 * side), regularisation=regularisation
        )
        for frame in frames(scan):
            compress(*frame)
        leak[method] = np.linalg.norm(np.tensordot(compress.basis, unwanted, 1)) / np.linalg.norm(
            np.tensordot(compress.basis, wanted, 1)
        )
    assert leak["rovir"] < bound * leak["svd"]


def test_the_basis_drifts_and_then_freezes():
    compress, bases = RunningCompression(SHAPE, 4, "rovir", calibration_spokes=60), []
    for frame in frames(scans.radial(100, 12)):
        compress(*frame)
        bases.append(compress.basis)
    assert all(np.einsum("ij,ij->i", a, b.conj()).real.min() > 0.8 for a, b in pairwise(bases))
    assert not np.array_equal(bases[4], bases[5])
    assert np.array_equal(bases[5], bases[-1])


@pytest.mark.parametrize(("n_in", "n_out"), [(1, 8), (3, 3), (12, 1), (128, 6)])
@pytest.mark.parametrize("method", ["svd", "rovir"])
def test_any_number_of_coils_in_and_out(method, n_in, n_out):
    scan = scans.radial(20, n_in)
    result = run_arrays([CoilCompression(method, n_out)], scan.kspace, scan.trajectory, scans.SIZE)
    assert [frame.kspace.shape for frame in result] == [(min(n_in, n_out), 10, 128)] * 2


@pytest.mark.parametrize("delays", [(0, 0), (0.7, 0.4), (0.5, 0.5), (-1.8, -1.1)])
def test_planted_gradient_delays_and_phases_are_found(delays):
    estimator, scan = DelayEstimator(), scans.radial(100, delays=delays)
    along = scan.trajectory[:, -1] / np.linalg.norm(scan.trajectory[:, -1], axis=1, keepdims=True)
    for frame in frames(scan.changed(kspace=scan.kspace * np.exp(1j * along @ [0.2, -0.1])[:, None])):
        estimator.update(*frame)
    np.testing.assert_allclose(estimator.values, [*delays, 0, 0.2, -0.1], atol=0.02)


def test_the_outer_volume_is_subtracted_and_nothing_else():
    clean, with_arm = scans.radial(200), scans.radial(200, arm=True)
    remove, idle = OuterVolume(SHAPE), OuterVolume(SHAPE)
    left = [remove(*frame) for frame in frames(with_arm)][-1] - clean.kspace[:, -10:]
    assert np.linalg.norm(left) < 0.1 * np.linalg.norm((with_arm.kspace - clean.kspace)[:, -10:])
    assert all(np.array_equal(idle(*frame), frame[0]) for frame in frames(clean))


@pytest.mark.parametrize("spoke", [0, 4, 8])
def test_a_change_of_plane_is_found_to_the_spoke_and_a_spike_is_not_one(spoke):
    kspace = scans.radial(100).kspace.copy()
    kspace[:, 60 + spoke :] = scans.radial(100, other=True).kspace[:, 60 + spoke :]
    kspace[:, 33] *= -2
    watch = PlaneWatch(SHAPE)
    assert [watch(*frame) for frame in frames(scans.radial(100).changed(kspace=kspace))] == [None] * 6 + [spoke] + [
        None
    ] * 3
