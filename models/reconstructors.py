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
from ..mri.radial.sense import EARLY_SPOKES, SenseFrame, SenseProblem, SenseTracker, n_early
from ..mri.radial.trajectory import density_weights
from ..mri.realtime.beat_memory import BeatMemory
from ..mri.realtime.device_fitting import Disc, disc_picture
from ..mri.realtime.device_tracking import DeviceTracker
from ..mri.realtime.interference import ToneFilter
from ..mri.realtime.prediction_error import DataFit, MisfitWatch, band_powers
from .recurrence import (
    RUNAWAY,
    CoarseEstimate,
    LiveState,
    Prediction,
    blank_live,
    estimate_coarse,
    finish_live,
    predict,
    recall,
)
from .runtime import Model

PATIENCE = 8  # once this many previews in a row have differed from their frames, only one in as many is tried


class _Coarse(NamedTuple):
    problem: SenseProblem
    estimate: CoarseEstimate
    errors: Array  # of the prediction, at the problem's samples


class _Previewed(NamedTuple):
    kspace: Array
    trajectory: Array
    coarse: _Coarse


class LiveReconstructor:
    """Spokes in, a coil-combined complex image of `shape` out. `prepare` and `preview` only move work ahead in time.

    After a frame, `fit` says how well its spokes were predicted. While they misfit, the image is their plain gridding.
    A `watch` carries that verdict over from the plane before. With `head_start`, the first frames take an extra turn.
    """

    def __init__(
        self,
        model: Model,
        shape: Shape,
        early_share: float = 1,
        points: bool = True,
        watch: MisfitWatch | None = None,
        head_start: bool = True,
    ) -> None:
        self.model, self.shape, self.fit = model, shape, DataFit(0, False)
        *self._coarse_stages, self._full_stage, _ = model.stages
        self._sense = SenseTracker(padded(shape, model.multiple), early_share, model.settings["equivariant"])
        first = self._afresh()
        self._prediction: Callable[[], Prediction] = lambda: first
        self._previewed: _Previewed | None = None
        self._n_missed = 0
        self._tracking, self._devices, self._watch = points, DeviceTracker(), watch or MisfitWatch()
        self._watch.new_plane()
        self._tones = ToneFilter()
        # The plane's frames, while they are few. Networks of format 2 give the images that they always gave.
        self._opening: list[tuple[Array, Array]] | None = [] if head_start and model.settings["equivariant"] else None
        self._unlearnt: Array | None = None  # the last frame's errors

    def __call__(self, kspace: Array, trajectory: Array) -> Array:
        """(coils, spokes, samples) at (spokes, samples, 2) cycles per pixel -> (y, x), without its smooth phase."""
        return from_real_imag(self._advance(kspace, trajectory))

    def magnitude(self, kspace: Array, trajectory: Array) -> Array:
        """The same call, for the image's magnitude."""
        return root_sum_of_squares(self._advance(kspace, trajectory))

    @property
    def devices(self) -> list[Disc]:
        """Those that are drawn in the last image."""
        return [] if self.fit.misfit else self._devices.discs

    def smooth_phase(self) -> Array:
        """The unit phasors (y, x) that give the last image the phase of the first coil."""
        maps = self._frame.full.maps
        return np.exp(1j * np.angle(crop(enlarge(maps.coarse[0], maps.shape, maps.extent), self.shape)))

    def prepare(self) -> None:
        """Get on with what needs none of the next frame's spokes. A second core is at the forecast already."""
        self._learn()
        if n_free() == 1:
            self._prediction()

    def preview(self, kspace: Array, trajectory: Array) -> None:
        """Run the coarse stages on what should be the next frame's early spokes. If they are not, it is redone."""
        prediction = self._prepared()
        if self._n_missed > PATIENCE and self._n_missed % PATIENCE:
            self._n_missed += 1
        elif self._sense.settled:
            problem = self._sense.coarse(self._devices.subtract(kspace, trajectory), trajectory)
            coarse = self._estimate_coarse(prediction, problem, self._sense.rescale)
            self._previewed = _Previewed(kspace, trajectory, coarse)

    def _advance(self, kspace: Array, trajectory: Array) -> Array:
        prediction, coarse = self._prepared(), self._take_preview(kspace, trajectory)
        anatomy = self._devices.subtract(kspace, trajectory)
        self._sense.follow(anatomy, trajectory)
        if spokes := self._opening_with(anatomy, trajectory):
            awaited = prediction.coarse_expected[0] * np.float32(self._sense.rescale)
            prediction = self._head_start(prediction, self._sense.frame(*spokes))
        frame = self._frame = self._sense.frame(anatomy, trajectory, coarse.problem if coarse else None)
        coarse = coarse or self._estimate_coarse(prediction, frame.coarse, frame.rescale)
        encoding = Projection(trajectory, frame.full.maps)
        errors = self._finish(coarse.estimate, encoding, self._tracking)
        if not np.vdot(self._state.image, self._state.image) < RUNAWAY**2 * self._state.image.size:
            self._finish(self._estimate_coarse(self._afresh(), frame.coarse, 1).estimate, encoding, False)
        self._prediction = run_in_background(partial(self._forecast, self._state, frame))
        self._unlearnt = errors
        cycles = coarse.problem.trajectory * max(coarse.problem.maps.shape)
        if spokes:  # the extra turn has seen these spokes, so its prediction says nothing of them
            coarse = coarse._replace(errors=self._coarse_errors(coarse.problem, awaited))
        powers = band_powers(coarse.errors, coarse.problem.kspace, cycles, errors / 4)  # as coarse samples are scaled
        self.fit = self._watch(*powers, len(trajectory))
        if self.fit.misfit:
            return crop(to_real_imag(encoding.adjoint(kspace * density_weights(trajectory))), self.shape)
        image = self._state.image[0] * np.float32(frame.scale * kspace.any())
        for disc in self.devices:
            where, picture = disc_picture(disc, image.shape[1:])
            image[(slice(None), *where)] += to_real_imag(picture)
        return crop(image, self.shape)

    def _opening_with(self, kspace: Array, trajectory: Array) -> tuple[Array, Array] | None:
        """All the plane's spokes, up to EARLY_SPOKES. No preview is taken of those."""
        if self._opening is None:
            return None
        self._opening.append((kspace, trajectory))
        samples, points = zip(*self._opening, strict=True)
        if sum(map(len, points)) > EARLY_SPOKES or samples[0].shape[::2] != kspace.shape[::2]:
            self._opening = None
            return None
        return np.concatenate(samples, 1), np.concatenate(points)

    def _head_start(self, prediction: Prediction, frame: SenseFrame) -> Prediction:
        """A new plane's image lacks spokes more than it lags, so its first frames take an extra turn on all so far."""
        self._frame, encoding = frame, Projection(frame.full.trajectory, frame.full.maps)
        self._finish(self._estimate_coarse(prediction, frame.coarse, frame.rescale).estimate, encoding, False)
        return predict(self._state, self.model.stages[-1], np.concatenate([self._state.image] * 3, 1), fft)

    def _coarse_errors(self, problem: SenseProblem, image: Array) -> Array:
        return self._residual(Projection(problem.trajectory, problem.maps), problem, image)[2]

    def _take_preview(self, kspace: Array, trajectory: Array) -> _Coarse | None:
        """Its work, if this frame begins with exactly the previewed spokes."""
        previewed, self._previewed = self._previewed, None
        if previewed is None:
            return None
        early = n_early(len(trajectory), self._sense.early_share)
        same_places = np.array_equal(previewed.trajectory, trajectory[:early])
        same = same_places and np.array_equal(previewed.kspace, kspace[:, :early])
        self._n_missed = 0 if same else self._n_missed + 1
        return previewed.coarse if same else None

    def _finish(self, estimate: CoarseEstimate, encoding: Projection, tracking: bool) -> Array:
        """Run the full stage, and return the errors that the estimate left at the frame's samples."""
        problem, image = self._frame.full, estimate.state.image[0]
        residual, errors, cleaned = self._residual(encoding, problem, image)
        if tracking and (change := self._devices.update(self._frame, cleaned, residual, image)) is not None:
            residual += to_real_imag(encoding.adjoint(change * problem.weights))
        self._state = finish_live(estimate, self._full_stage, residual[None])
        return errors

    def _residual(self, encoding: Projection, problem: SenseProblem, image: Array) -> tuple[Array, Array, Array]:
        """A^H W (y - A x) without radio tones; and y - A x, with them and without."""
        residual, errors = encoding.residual_real_imag(image, problem.kspace, problem.weights)
        if (tones := self._tones.tones_in(errors)) is None:
            return residual, errors, errors
        return residual - to_real_imag(encoding.adjoint(tones * problem.weights)), errors, errors - tones

    def _prepared(self) -> Prediction:
        self._learn()
        return self._prediction()

    def _learn(self) -> None:
        self._sense.learn()
        errors, self._unlearnt = self._unlearnt, None
        if errors is not None:
            self._tones.learn(errors)

    def _estimate_coarse(self, prediction: Prediction, problem: SenseProblem, rescale: float) -> _Coarse:
        encoding, errors = Projection(problem.trajectory, problem.maps), []

        def residual(images: Array) -> Array:
            image, _, cleaned = self._residual(encoding, problem, images[0])
            errors.append(cleaned)
            return image[None]

        factor = None if rescale == 1 else np.float32(rescale)
        return _Coarse(problem, estimate_coarse(prediction, self._coarse_stages, residual, factor), errors[0])

    def _afresh(self) -> Prediction:
        shape, zeros = self._sense.shape, partial(np.zeros, dtype=np.float32)
        self._forecast = _Forecaster(self.model, shape)
        blank = blank_live(zeros, 1, shape, self.model.hidden_layout)
        return predict(blank, self.model.stages[-1], zeros((1, 6, *shape)), fft)


class _Forecaster:
    def __init__(self, model: Model, shape: Shape) -> None:
        self._model, self._memory, self._fade = model, BeatMemory(shape), UnmeasuredFade(shape)

    def __call__(self, state: LiveState, frame: SenseFrame) -> Prediction:
        if (fade := self._fade(frame.full.trajectory)) is not None:
            state = state._replace(image=to_real_imag(fft.ifft2(fft.fft2(from_real_imag(state.image)) * fade)))
        recalled = recall(self._memory, state.image[0], frame.scale, self._model.settings["equivariant"])
        return predict(state, self._model.stages[-1], recalled[None], fft)
