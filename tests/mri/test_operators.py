import numpy as np
import pytest
import scans
from hypothesis import given
from hypothesis import strategies as st

from kostal.mri.radial.coil_maps import CoilMaps, enlarge
from kostal.mri.radial.gridding import Gridder
from kostal.mri.radial.projection import Projection
from kostal.mri.radial.trajectory import density_weights, spoke_trajectory
from kostal.mri.realtime.bands import Bands

shapes = st.tuples(st.integers(16, 70), st.integers(16, 70))


def relative(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@st.composite
def problems(draw):
    """Any shape and coil count; spokes at any angle, off centre, asymmetric; maps with holes."""
    shape, seed = draw(shapes), draw(st.integers(0, 1000))
    rng = np.random.default_rng(seed)
    step = draw(st.sampled_from([scans.GOLDEN, 45, 90, 7.2]))
    trajectory = scans.spokes(np.arange(draw(st.integers(1, 7))), draw(st.integers(20, 91)), step)
    trajectory = 0.96 * trajectory[:, draw(st.integers(0, 5)) :] + rng.uniform(-0.01, 0.01, (len(trajectory), 1, 2))
    support = rng.random(shape) < 0.7 if draw(st.booleans()) else None
    maps = CoilMaps(scans.noise((draw(st.integers(1, 5)), 6, 7), seed), shape, 1.2, support)
    return trajectory.astype(np.float32), maps, scans.noise(shape, seed + 1)


@given(problems())
def test_projection_matches_the_exact_dft(problem):
    trajectory, maps, image = problem
    found, exact = Projection(trajectory, maps).forward(image), scans.dft(maps.dense() * image, trajectory)
    inner = np.linalg.norm(trajectory, axis=-1) < 0.1
    assert relative(found, exact) < 0.04  # white noise is the worst case: the error grows as k squared
    assert relative(found[:, inner], exact[:, inner]) < 0.004


@given(problems())
def test_projection_and_its_adjoint_agree(problem):
    trajectory, maps, image = problem
    encoding = Projection(trajectory, maps)
    forward = encoding.forward(image)
    samples = scans.noise(forward.shape, 9)
    bound = 1e-5 * np.linalg.norm(forward) * np.linalg.norm(samples)
    assert abs(np.vdot(samples, forward) - np.vdot(encoding.adjoint(samples), image)) < bound
    weights = density_weights(trajectory)
    assert (
        relative(encoding.residual_image(image, samples, weights), encoding.adjoint(weights * (samples - forward)))
        < 1e-4
    )


def test_projection_of_anatomy_matches_the_dft_and_pynufft():
    from pynufft import NUFFT

    trajectory, image = scans.spokes(np.arange(10), 128), scans.anatomy()
    maps = CoilMaps(scans.coil_maps((16, 16), 3, 16).astype(np.complex64), image.shape)
    found = Projection(trajectory.astype(np.float32), maps).forward(image)
    assert relative(found, scans.dft(maps.dense() * image, trajectory)) < 1e-3
    peer = NUFFT()
    peer.plan(2 * np.pi * trajectory.reshape(-1, 2)[:, ::-1], image.shape, (128, 128), (6, 6))
    assert relative(found[0].ravel(), peer.forward(maps.dense()[0] * image)) < 1e-3


def test_projection_refuses_a_trajectory_that_is_not_finite():
    with pytest.raises(ValueError, match="finite"):
        Projection(np.full((2, 8, 2), np.nan, np.float32), CoilMaps(scans.noise((1, 4, 4)), (16, 16)))


@pytest.mark.parametrize("engine", ["finufft", "pynufft"])
@pytest.mark.parametrize("shape", [(32, 32), (21, 34), (30, 17)])
def test_gridding_is_the_adjoint_of_the_exact_dft(engine, shape):
    trajectory, samples = scans.spokes(np.arange(7), 64), scans.noise((3, 7, 64))
    assert relative(Gridder(shape, engine)(samples, trajectory), scans.adjoint_dft(samples, trajectory, shape)) < 4e-3


@pytest.mark.parametrize("first_sample", [0, 40])
def test_fully_sampled_gridding_returns_the_object_at_its_own_scale(first_sample):
    trajectory, image = scans.spokes(np.arange(144), 128)[:, first_sample:], scans.anatomy()
    found, _ = Gridder(image.shape).with_mask(scans.dft(image[None], trajectory), trajectory)
    assert relative(found[0].real, image) < 0.05


def test_the_mask_is_one_on_a_spoke_and_zero_off_it():
    trajectory = scans.spokes([0, 1], 128, 90)
    _, mask = Gridder((64, 64)).with_mask(np.ones((1, 2, 128)), trajectory, fill_gaps=False)
    np.testing.assert_allclose([mask[32, 50], mask[10, 32], mask[10, 50]], [1, 1, 0], atol=0.03)


@given(st.integers(1, 60), st.sampled_from([scans.GOLDEN, 23.628, 36, 180]))
def test_density_weights_add_up_to_the_disc(n_spokes, step):
    assert density_weights(scans.spokes(np.arange(n_spokes), 256, step)).sum() == pytest.approx(np.pi / 4, rel=0.01)


def test_spoke_zero_runs_toward_negative_kx_as_in_gadgetron():
    np.testing.assert_allclose(
        spoke_trajectory([0, 90], np.array([-0.5, 0.5]))[:, -1], [[-0.5, 0], [0, -0.5]], atol=1e-7
    )


def test_bands_and_enlarging_keep_each_pixel_in_place():
    y, x = np.mgrid[:16, :24]
    wave = np.sin(2 * np.pi * (2 * y / 16 - 3 * x / 24))
    outer, corner = np.cos(2 * np.pi * 9 * x / 24), (-1.0) ** (x + y)
    bands = Bands(wave + outer + corner)
    np.testing.assert_allclose(bands.coarse(), wave[::2, ::2], atol=1e-9)
    np.testing.assert_allclose(bands.with_coarse(3 * wave[::2, ::2]), 3 * wave + outer, atol=1e-9)
    np.testing.assert_allclose(enlarge(wave[::2, ::2], (16, 24))[::2, ::2], wave[::2, ::2], atol=1e-6)
