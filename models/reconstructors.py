"""`kostal_live` on plain arrays, a frame at a time. Each object follows one plane; make a new one for the next."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import fft

from ..mri.arrays import Array, Shape, crop, from_real_imag, padded, root_sum_of_squares, to_real_imag
from ..mri.compute.threads import n_free, run_in_background
from ..mri.radial.coil_maps import enlarge
from ..mri.radial.coverage import UnmeasuredFade
from ..mri.radial.projection import Projection
from ..mri.radial.sense import SenseFrame, SenseProblem, SenseTracker, n_early
from ..mri.realtime.beat_memory import BeatMemory
from ..mri.realtime.device_tracking import PointTracker, draw_points
from .fusion import Stage
from .recurrence import (
    RUNAWAY,
    CoarseEstimate,
    LiveState,
    Prediction,
    blank_live,
    estimate_coarse,
    finish_live,
    predict,
)
from .runtime import Model

PATIENCE = 8  # once this many previews in a row have differed from their frames, only one in as many is tried


class _Previewed(NamedTuple):
    kspace: Array
    trajectory: Array
    problem: SenseProblem
    estimate: CoarseEstimate


class LiveReconstructor:
    """Spokes in, a coil-combined complex image of `shape` out. `prepare` and `preview` only move work ahead in time."""

    def __init__(self, model: Model, shape: Shape, early_share: float = 1, points: bool = True) -> None:
        self.model, self.shape = model, shape
        *self._coarse_stages, self._full_stage, _ = model.stages
        self._tracker = SenseTracker(padded(shape, model.multiple), early_share)
        first = self._afresh()
        self._prediction: Callable[[], Prediction] = lambda: first
        self._previewed: _Previewed | None = None
        self._n_missed = 0
        self._points = PointTracker() if points else None

    def __call__(self, kspace: Array, trajectory: Array) -> Array:
        """(coils, spokes, samples) at (spokes, samples, 2) cycles per pixel -> (y, x), without its smooth phase."""
        return from_real_imag(self._advance(kspace, trajectory))

    def magnitude(self, kspace: Array, trajectory: Array) -> Array:
        """The same call, for the image's magnitude."""
        return root_sum_of_squares(self._advance(kspace, trajectory))

    def smooth_phase(self) -> Array:
        """The unit phasors (y, x) that give the last image the phase of the first coil."""
        maps = self._frame.full.maps
        return np.exp(1j * np.angle(crop(enlarge(maps.coarse[0], maps.shape, maps.extent), self.shape)))

    def prepare(self) -> None:
        """Get on with what needs none of the next frame's spokes. A second core is at the forecast already."""
        self._tracker.learn()
        if n_free() == 1:
            self._prediction()

    def preview(self, kspace: Array, trajectory: Array) -> None:
        """Run the coarse stages on what should be the next frame's early spokes. If they are not, it is redone."""
        prediction = self._prepared()
        if self._n_missed > PATIENCE and self._n_missed % PATIENCE:
            self._n_missed += 1
        elif self._tracker.settled:
            problem = self._tracker.coarse(kspace, trajectory)
            self._previewed = _Previewed(
                kspace, trajectory, problem, self._estimate_coarse(prediction, problem, self._tracker.rescale)
            )

    def _advance(self, kspace: Array, trajectory: Array) -> Array:
        prediction, previewed = self._prepared(), self._previewed
        self._previewed = None
        if previewed:
            early = n_early(len(trajectory), self._tracker.early_share)
            same = np.array_equal(previewed.trajectory, trajectory[:early]) and np.array_equal(
                previewed.kspace, kspace[:, :early]
            )
            previewed, self._n_missed = (previewed, 0) if same else (None, self._n_missed + 1)
        frame = self._frame = self._tracker(kspace, trajectory, previewed.problem if previewed else None)
        estimate = previewed.estimate if previewed else self._estimate_coarse(prediction, frame.coarse, frame.rescale)
        residual = self._finish(estimate)
        if not np.vdot(self._state.image, self._state.image) < RUNAWAY**2 * self._state.image.size:
            residual = self._finish(estimate := self._estimate_coarse(self._afresh(), frame.coarse, 1))
        self._prediction = run_in_background(partial(self._forecast, self._state, frame))
        planes = self._state.image[0].copy()
        # The points stay out of the state, so that each frame's spokes must show them anew.
        start, problem = estimate.state.image[0, 0], frame.full
        if self._points and len(points := self._points(residual, start)):
            draw_points(planes[0], points, residual, start, problem.trajectory, problem.weights)
        planes *= np.float32(frame.scale * kspace.any())
        return crop(planes, self.shape)

    def _finish(self, estimate: CoarseEstimate) -> Array:
        """Run the full stage, and return the real part of its residual."""
        residual = _residual(self._frame.full)(estimate.state.image)
        self._state = finish_live(estimate, self._full_stage, residual)
        return residual[0, 0]

    def _prepared(self) -> Prediction:
        self._tracker.learn()
        return self._prediction()

    def _estimate_coarse(self, prediction: Prediction, problem: SenseProblem, rescale: float) -> CoarseEstimate:
        factor = None if rescale == 1 else np.float32(rescale)
        return estimate_coarse(prediction, self._coarse_stages, _residual(problem), factor)

    def _afresh(self) -> Prediction:
        shape, zeros = self._tracker.shape, partial(np.zeros, dtype=np.float32)
        self._forecast = _Forecaster(self.model.stages[-1], shape)
        blank = blank_live(zeros, 1, shape, self.model.hidden_layout)
        return predict(blank, self.model.stages[-1], zeros((1, 3, *shape)), fft)


class _Forecaster:
    def __init__(self, stage: Stage, shape: Shape) -> None:
        self._stage, self._memory, self._fade = stage, BeatMemory(shape), UnmeasuredFade(shape)

    def __call__(self, state: LiveState, frame: SenseFrame) -> Prediction:
        if (fade := self._fade(frame.full.trajectory)) is not None:
            state = state._replace(image=to_real_imag(fft.ifft2(fft.fft2(from_real_imag(state.image)) * fade)))
        return predict(state, self._stage, self._memory(state.image[0, 0], frame.scale)[None], fft)


def _residual(problem: SenseProblem) -> Callable[[Array], Array]:
    encoding = Projection(problem.trajectory, problem.maps)
    return lambda planes: encoding.residual_real_imag(planes[0], problem.kspace, problem.weights)[None]
