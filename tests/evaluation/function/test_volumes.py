"""Volumes, beats and refusals, on movies of known areas."""

from dataclasses import replace

import numpy as np
import pytest
import ventricles
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.morphology import convex_hull_image

from kostal.evaluation.function.agreement import agreement, measures_of
from kostal.evaluation.function.beats import find_beats, jitter_of, smoothed
from kostal.evaluation.function.contours import find_contour
from kostal.evaluation.function.movies import Movie
from kostal.evaluation.function.stack import measure
from kostal.simulation.ventricle import Ventricle, ventricle_in_chest

CORONAL = np.array([[1, 0, 0], [0, 0, -1]])


def movie_of(frames, number=0, depth_mm=0):
    times = np.arange(len(frames)) * ventricles.FRAME_S
    return Movie(frames, times, (2, 2), 8, number, position_mm=np.array([0, depth_mm, 0]), axes=CORONAL)


def study_of(frames, point=ventricles.POINT):
    return measure([movie_of(frames)], tuple(map(int, point.split(","))))


def stack_of(*movies, depths_mm=None):
    depths_mm = depths_mm or 10 * np.arange(len(movies))
    return measure([movie_of(each, n, depths_mm[n]) for n, each in enumerate(movies)], (42, 36))


@given(st.floats(12, 38), st.floats(0, 0.5), st.floats(0, 6.3), st.floats(1e-6, 1e6))
def test_a_contour_has_the_cavitys_area_with_its_papillary_muscles(radius_mm, offset, angle, scale):
    area = np.pi * radius_mm**2
    point = 84 + 72j + offset * radius_mm * np.exp(1j * angle)
    contour = find_contour(scale * ventricles.frame(area, area), (2, 2), point).contour
    assert contour.radii.mean() == pytest.approx(radius_mm, abs=0.35)
    assert abs(contour.centre - (84 + 72j)) < 0.5


@pytest.mark.parametrize(
    ("edv_ml", "ef", "point"),
    [(20, 0.6, "51,36"), (30, 0.15, "52,46"), (9, 0.8, "42,36")],
    ids=["point in the wall at systole", "point in a papillary muscle", "small and vigorous"],
)
def test_each_beat_has_its_volumes_while_breathing(edv_ml, ef, point):
    frames = ventricles.movie(edv_ml, ef, down_mm=lambda t: 4 * np.sin(1.6 * t))
    frames[:6] = frames[:6].mean((1, 2), keepdims=True)  # a network's first images
    beats = study_of(frames, point).beats
    assert [beat.time_s for beat in beats] == pytest.approx([0.7, 1.5, 2.3], abs=0.06)
    assert [beat.edv_ml for beat in beats] == pytest.approx([edv_ml] * 3, rel=0.02)
    assert [beat.ef_percent for beat in beats] == pytest.approx([100 * ef] * 3, abs=2)
    assert {beat.rhythm for beat in beats} == {"regular"}


def test_a_cavity_that_closes_is_found_again():
    assert [beat.ef_percent for beat in study_of(ventricles.movie(6, 1)).beats] == pytest.approx([100] * 3, abs=6)


@pytest.mark.parametrize("point", ["RIGHT_VENTRICLE", "FAT", "LUNG", "AORTA", "WALL"])
def test_a_point_outside_the_left_ventricle_is_refused(point):
    with pytest.raises(ValueError, match="no volumes from point"):
        study_of(ventricles.movie(seconds=2.2), getattr(ventricles, point))


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (lambda: ventricles.movie(seconds=2, gap_deg=lambda _: 70), "leaks"),
        (lambda: ventricles.movie(ef=0, seconds=2, down_mm=lambda t: 5 * np.sin(2 * t)), "does not beat"),
        (lambda: ventricles.movie(seconds=1.8, starts_s=[1.5]), "no whole heartbeat"),
        (lambda: np.zeros((12, 72, 72), np.float32), "no bright cavity"),
    ],
)
def test_a_slice_that_cannot_be_measured_names_the_cause(frames, cause):
    with pytest.raises(ValueError, match=cause):
        study_of(frames())


def test_a_beat_that_leaks_gets_no_numbers():
    study = study_of(ventricles.movie(seconds=3.8, gap_deg=lambda t: 70 * (1.6 < t < 1.9)))
    assert [beat.time_s for beat in study.beats] == pytest.approx([0.7, 2.3, 3.1], abs=0.06)
    assert "leaks in 1 of its beats" in study.notes[0]


@given(st.floats(0.62, 1.4), st.integers(2, 9), st.floats(0.35, 0.9), st.integers(0, 99))
def test_only_the_premature_beat_is_ectopic(rr_s, early, force, seed):
    rng, forces = np.random.default_rng(seed), np.ones(12)
    starts = 0.4 + rr_s * (np.arange(12) + rng.uniform(-0.03, 0.03, 12))
    starts[early] -= 0.3 * rr_s
    forces[early], times = force, np.arange(0, starts[-1] + 0.8, 0.0335)
    beats = find_beats(20 - 12 * ventricles.squeeze(times, starts, forces), times, 2.4)
    # The first beat is not seen to fill.
    assert [beat.rhythm for beat in beats] == ["regular"] * (early - 1) + ["ectopic", "after ectopic"] + ["regular"] * (
        10 - early
    )
    assert [beat.rr_ms for beat in beats[early + 1 :]] == pytest.approx(1000 * np.diff(starts)[early + 1 :], abs=5)


def test_smoothing_lessens_noise_and_keeps_a_sharp_end_systole():
    sharp = np.tile(np.interp(np.arange(25), [0, 9, 25], [20, 8, 20]), 8)
    assert smoothed(sharp, 0.0335, jitter_of(sharp)) == pytest.approx(sharp)
    noisy = sharp + np.random.default_rng(0).normal(0, 0.5, len(sharp))
    assert np.std(smoothed(noisy, 0.0335, jitter_of(noisy)) - sharp) < 0.8 * np.std(noisy - sharp)


def test_a_doubtful_tick_is_named_and_too_few_frames_a_beat_are_refused():
    frames = ventricles.movie(seconds=4.6)
    slow = replace(movie_of(frames[:58]), times_s=0.1 * np.arange(58), tick_s=2.5e-3)
    assert "--frame-ms" in measure([slow], (42, 36)).notes[0]
    with pytest.raises(ValueError, match="only 5 frames"):
        measure([replace(movie_of(frames[::3]), times_s=0.1 * np.arange(31))], (42, 36))


def test_a_stack_without_orientations_is_spaced_by_its_positions():
    cine = ventricles.movie(20, 0.5, 0.8, [0])
    movies = [replace(movie_of(cine, n, 12 * n), axes=np.zeros((2, 3))) for n in range(2)]
    assert measure(movies, (42, 36)).beats[0].edv_ml == pytest.approx(60, rel=0.02)


def test_every_other_beat_of_bigeminy_is_ectopic():
    starts, times = np.cumsum([0.4, *[0.6, 1.1] * 6]), np.arange(0, 11.5, 0.0335)
    beats = find_beats(20 - 12 * ventricles.squeeze(times, starts), times, 2.4)
    assert [beat.rhythm for beat in beats] == ["ectopic", "after ectopic"] * 6


def test_a_stack_counts_its_gaps_and_an_akinetic_apex():
    movies = [ventricles.movie(edv_ml, ef, 2.2) for edv_ml, ef in ((16, 0.5), (20, 0.6), (12, 0.6), (5, 0))]
    cap = np.hypot(*(np.indices((72, 72)) - [[[36]], [[42]]])) < 9  # of muscle
    beyond = np.broadcast_to(0.04 + 0.26 * cap, movies[0].shape)
    study = stack_of(movies[2], beyond, movies[1], movies[0], movies[3], depths_mm=[24, 44, 10, 0, 34])
    edv, esv = np.array([[16, 20, 12, 5], [8, 8, 4.8, 5]]) @ [10, 12, 12, 10] / 8
    assert measures_of(study.beats)[:, :2] == pytest.approx(np.array([[edv, esv]] * 2), rel=0.03)
    assert [result.movie.number for result in study.slices] == [3, 2, 0, 4]
    assert study.notes[0].endswith("apex: 1.")
    assert "Slice 4 does not contract" in study.notes[1]


def test_a_stack_adds_beats_at_one_phase_of_breathing():
    """Inspiration takes a fifth from each slice. The slices breathe in turn, so beats of one time would hide that."""

    def breathing(shift_s):
        def depth(t):
            return np.sin(np.pi * (t - shift_s) / 3.2) ** 2

        return ventricles.movie(lambda t: 20 - 4 * depth(t), seconds=4.6, down_mm=lambda t: 10 * depth(t))

    beats = sorted(stack_of(breathing(2.3), breathing(0.7)).beats, key=lambda beat: beat.breathing_mm[0])
    assert (beats[0].edv_ml, beats[-1].edv_ml) == pytest.approx((50, 40), rel=0.04)
    assert beats[-1].breathing_mm[0] == pytest.approx(9, abs=1.5)


def test_slices_that_never_meet_in_breathing_give_their_nearest_beats_and_say_so():
    study = stack_of(*(ventricles.movie(seconds=1.8, down_mm=lambda t, n=n: 6 * n * t) for n in (0, 1)))
    assert [beat.edv_ml for beat in study.beats] == pytest.approx([50], rel=0.02)
    assert "The nearest were summed" in study.notes[-1]


@pytest.mark.parametrize("order", ["leak at the base", "hole"])
def test_a_stack_with_a_slice_that_fails_gets_no_sum(order):
    sound = ventricles.movie(seconds=0.8, starts_s=[0])
    movies = [ventricles.movie(seconds=0.8, starts_s=[0], gap_deg=lambda _: 70), sound, sound]
    if order == "hole":
        movies = [sound, np.full_like(sound, 0.3), sound, sound]
    with pytest.raises(
        ValueError, match=r"because of slice 1.*--slices 2,3" if order == "hole" else r"slice 0.*--slices 1,2"
    ):
        stack_of(*movies)


def test_agreement_follows_the_analysis_of_variance():
    table = np.random.default_rng(1).normal(size=(9, 1)) * 4 + np.random.default_rng(2).normal((21, 20), 1, (9, 2))
    rows, columns = 2 * table.mean(1).var(ddof=1), 9 * table.mean(0).var(ddof=1)
    error = (17 * table.var(ddof=1) - 8 * rows - columns) / 8
    assert agreement(*table.T).icc == pytest.approx((rows - error) / (rows + error + 2 * (columns - error) / 9))
    assert agreement(np.array([2.0, 5, 8]), np.array([2.0, 4, 6]))[:5] == pytest.approx((3, 1, -0.96, 2.96, 1))


def test_the_simulated_ventricle_has_the_volumes_asked_for():
    chest = np.kron(ventricles.frame(2500, 2500), np.ones((2, 2)))
    frames = ventricle_in_chest(chest, 1, (84.5, 72.5), 36, Ventricle(15, 40), np.random.default_rng(0), 8).frames

    areas = []
    for pixels in frames[[0, 3]]:
        regions = ndimage.label(pixels > 0.65 * pixels[72, 84])[0]
        areas.append(convex_hull_image(regions == regions[72, 84], offset_coordinates=False).sum())
    assert np.array(areas) * 8 / 1000 == pytest.approx([15, 9], rel=0.03)
