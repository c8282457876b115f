"""The phase of breathing, from how the ventricle moves within its slices."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...mri.arrays import Array
from .beats import usual_interval_s
from .slices import SliceFunction

MIN_HEADWARD_SHARE = 0.3  # of the motion's direction, for the headward end to be taken as expiration
EXPIRATION_PERCENTILE = 95
USUAL_BEAT_S = 0.9


def _displacements_mm(result: SliceFunction) -> Array:
    """(frames, xy) from the mean place. A mean over one beat leaves out the heart's own motion."""
    centres = np.array([contour.centre for contour in result.track.contours])
    trusted = np.flatnonzero(result.is_trusted)
    centres = np.interp(np.arange(len(centres)), trusted, centres[trusted])
    beat_s = np.nan_to_num(usual_interval_s(result.beats), nan=USUAL_BEAT_S)
    width = max(1, round(beat_s / result.movie.frame_s))
    places = ndimage.uniform_filter1d(np.stack([centres.real, centres.imag], 1), width, 0)
    return (places - places.mean(0)) * (not result.movie.is_one_beat)


def with_breathing(results: Sequence[SliceFunction]) -> list[SliceFunction]:
    """Each beat with its distance from end-expiration, along one direction for all of these parallel slices.

    Expiration is the headward end. Where the images do not show which that is, it is the end where the heart lingers.
    """
    displacements = [_displacements_mm(result) for result in results]
    pooled = np.concatenate(displacements)
    inward = np.linalg.eigh(pooled.T @ pooled)[1][:, -1]
    headward = float(inward @ results[0].movie.axes[:, 2])
    if headward > 0 if abs(headward) >= MIN_HEADWARD_SHARE else np.sum((pooled @ inward) ** 3) < 0:
        inward = -inward
    placed = []
    for result, moves in zip(results, displacements, strict=True):
        depths = (moves @ inward - np.percentile(moves @ inward, 100 - EXPIRATION_PERCENTILE)).clip(0)
        beats = [replace(b, breathing_mm=(float(depths[b.ed_frame]), float(depths[b.es_frame]))) for b in result.beats]
        placed.append(replace(result, beats=beats))
    return placed
