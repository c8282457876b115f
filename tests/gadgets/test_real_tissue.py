"""PGDS with the phase of real tissue and with wrap, and the truth of its maps and their SD."""

import cartesian
import numpy as np
import peers
import pytest
import scans
from cartesian import LESION, SIZE, TE_MS, of_role
from scipy import ndimage

from kostal.gadgets.mapping_arrays import fit_maps, reconstruct_maps
from kostal.mri.mapping.bias import shared_errors
from kostal.mri.mapping.cartesian_slice import prepare_slice
from kostal.mri.mapping.phase import first_phase
from kostal.simulation.mapping_scan import BSSFP, MappingScan

SHAPE = SIZE, SIZE
ROWS, COLUMNS = np.indices(SHAPE) / SIZE - 0.5
FAT = scans.disc(SHAPE, 0, 0, 14) < 0.5


def maps_of(images, acceleration=3, snr=150, steps=8):
    sampled = cartesian.pattern(len(images), SIZE, acceleration)[:, None, :, None]
    return reconstruct_maps(cartesian.kspace_of(images, snr=snr) * sampled, TE_MS, properties={"Pgds.steps": steps})


def test_opposed_fat_and_each_contrasts_own_phase_cost_little():
    own = np.reshape([0.3, -0.2, 0, 0.4, -0.3], (5, 1, 1)) * (0.5 + ROWS)
    turned = cartesian.echoes() * np.exp(1j * (2.7 * FAT + 2 * np.sin(5 * COLUMNS) + own))
    maps = maps_of(turned)
    assert scans.error(maps["Image"], cartesian.echoes()) < 0.025
    assert cartesian.t2_error(maps["T2"]) < 0.015


def test_the_smooth_phase_follows_a_ramp_through_changes_of_sign():
    phase = np.exp(1j * (9 * ROWS + 6 * COLUMNS**2))
    found = first_phase(cartesian.echoes() * np.where(FAT, -1, 1) * phase)
    assert (found / phase).real[scans.disc(SHAPE, 0, 0, 13) > 0.5].min() > 0.9


def _folded(n_lines, zoom=1):
    """K-space of a body 34 pixels tall, whose top and bottom overlap in a smaller field of view, and its images."""
    size, images = zoom * SIZE, np.kron(cartesian.echoes(), np.ones((zoom, zoom)))
    coil_images, margin = images[:, None] * scans.coil_maps((size, size), 6, size), (3 * zoom * n_lines - size) // 2
    folded = np.pad(coil_images, [(0, 0), (0, 0), (margin, margin), (0, 0)]).reshape(5, 6, 3, -1, size).sum(2)
    return 150 * cartesian.transform(folded) + scans.noise(folded.shape), np.linalg.norm(folded, axis=1)


def test_anatomy_that_wraps_leaves_the_rest_as_it_is():
    kspace, truth = _folded(28)
    sampled = np.tile(np.arange(28) % 2 == 0, (5, 1))
    sampled[0, 3:25] = True
    maps = reconstruct_maps(kspace * sampled[:, None, :, None], TE_MS, properties={"Pgds.steps": 8})
    assert scans.error(maps["Image"], truth) < 0.03
    assert np.pad(maps["T2"], [(10, 10), (0, 0)])[LESION].mean() == pytest.approx(80, rel=0.05)


@pytest.mark.parametrize(("n_lines", "n_sets"), [(22, 2), (40, 1)])
def test_only_wrap_gets_a_second_set_of_maps(n_lines, n_sets):
    kspace = _folded(n_lines, 2)[0].astype(np.complex64)
    assert len(prepare_slice(kspace, np.ones(kspace[:, 0].shape, np.float32), 10).maps) == n_sets


@pytest.mark.parametrize("n_coils", [1, 6])
def test_the_noise_is_found_without_a_noise_scan(n_coils):
    counts = np.repeat(cartesian.pattern(5, SIZE)[..., None], SIZE, 2).astype(np.float32)
    kspace = cartesian.kspace_of(cartesian.echoes(), n_coils) * counts[:, None]
    assert prepare_slice(kspace, counts, 10).noise == pytest.approx(0.5**0.5, rel=0.12)


def test_a_fully_sampled_scan_gives_the_conventional_fit():
    images = 30 * cartesian.echoes() * np.exp(2.7j * FAT) + scans.noise((5, *SHAPE))
    ours, usual = reconstruct_maps(cartesian.transform(images)[:, None], TE_MS), fit_maps(images, "t2", TE_MS)
    inside = cartesian.tissue()[0] > 0.6
    np.testing.assert_allclose(ours["T2"][inside], usual["T2"][inside], rtol=0.003)


@pytest.mark.parametrize(("acceleration", "snr"), [(1, 40), (3, 25), (5, 200)])
def test_the_sd_covers_most_errors_and_no_more(acceleration, snr):
    density, t2 = cartesian.tissue()
    t2 = t2 * np.exp(0.1 * ndimage.gaussian_filter(np.random.default_rng(1).normal(size=SHAPE), 1))
    maps = maps_of(density * np.exp(2.7j * FAT - np.reshape(TE_MS, (-1, 1, 1)) / t2), acceleration, snr, 12)
    assert 0.9 < (abs(maps["T2"] - t2) < 1.96 * maps["T2SD"])[density > 0.6].mean() < 0.99


def test_each_tissues_bias_is_told_from_the_noise():
    images, (density, t2) = cartesian.echoes(), cartesian.tissue()
    planted = np.where(t2 == 120, -0.02, 0.01) * images
    found = shared_errors(images, planted + 0.01 * np.random.default_rng(0).normal(size=images.shape))
    assert np.linalg.norm((found - planted)[:, density > 0.6]) < 0.4 * np.linalg.norm(planted[:, density > 0.6])


def test_a_damaged_noise_map_is_named():
    sent = peers.images(
        cartesian.readouts(cartesian.kspace_of(cartesian.echoes())), "pgds_t2", cartesian.header(), Pgds__steps=2
    )
    assert of_role(sent, "T2SD").any()
    sent[0].meta["KOSTAL_NoiseMap"] = sent[0].meta["KOSTAL_NoiseMap"][:-7]
    with pytest.raises(ValueError, match="KOSTAL_NoiseMap attribute is damaged"):
        peers.images(sent[:5], "fit_t2", cartesian.header())


@pytest.mark.parametrize(("readout", "sign"), [(BSSFP, -1), (None, 1)])
def test_simulated_fat_is_opposed_to_the_muscle_beneath_it(readout, sign):
    scan, kspace = MappingScan("t2", 96, 1, 1, 1000, readout=readout), np.zeros((96, 192), complex)
    for line in scan.readouts():
        if line.idx.contrast == 1:
            kspace[line.idx.kspace_encode_step_1] = line.data[0]
    image = cartesian.transform(kspace.conj()).conj()[:, 48:144]
    fat, tissue = scan.maps["T2"][0] > 70, scan.tissue[0]
    edges = (fat[:-1] & ~fat[1:] & tissue[:-1] & tissue[1:])[:24]
    assert np.median(np.cos(np.angle(image[:-1] / image[1:]))[:24][edges]) == pytest.approx(sign, abs=0.1)
