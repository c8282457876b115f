"""The two networks on plain arrays, a frame at a time. Each object follows one plane; make a new one for the next."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import fft

from ..mri.arrays import Array, Shape, crop, from_planes, padded, to_images, to_planes
from ..mri.beat_memory import BeatMemory
from ..mri.coil_maps import enlarge
from ..mri.coverage import StarvedCells, UnmeasuredFade
from ..mri.projection import Projection
from ..mri.sense import SenseProblem, SenseTracker
from ..mri.threads import in_parts, meanwhile
from ..mri.view_sharing import SharedFrames
from .recurrence import KostalState, LiveArrays, LiveOutlook, advance_kostal, advance_live, blank_kostal, blank_live, look_ahead
from .runtime import Model

# An image whose root mean square is this many times its scale has lost touch with the data, as on pure noise.
RUNAWAY = 4
_zeros = partial(np.zeros, dtype=np.float32)
_ARRAYS = LiveArrays(from_planes, to_planes, fft)


class LiveReconstructor:
    """Spokes in, a coil-combined complex image of `shape` out."""

    def __init__(self, model: Model, shape: Shape) -> None:
        self.model, self.shape = model, shape
        self._tracker = SenseTracker(padded(shape, model.multiple))
        self._fade = UnmeasuredFade(self._tracker.shape)
        self._outlook: LiveOutlook | None = self._afresh()

    def __call__(self, kspace: Array, trajectory: Array) -> Array:
        """(coils, spokes, samples) at (spokes, samples, 2) cycles per pixel -> (y, x), without its smooth phase."""
        outlook, self._outlook = self.prepare(), None
        frame = self._frame = self._tracker(kspace, trajectory)
        advance = partial(
            advance_live, stages=self.model.stages[:-1], residuals=[_residual(frame.coarse), _residual(frame.full)], arrays=_ARRAYS
        )
        self._state = advance(outlook, rescale=None if frame.rescale == 1 else np.float32(frame.rescale))
        if not np.vdot(self._state.image, self._state.image) < RUNAWAY**2 * self._state.image.size:
            self._state = advance(self._afresh())
        return from_planes(crop(self._state.image[0], self.shape) * np.float32(frame.scale * kspace.any()))

    def prepare(self) -> LiveOutlook:
        """Do now what the next frame would otherwise begin with."""
        if self._outlook is None:
            learnt, state = meanwhile(self._tracker.learn), self._state
            if (fade := self._fade(self._frame.full.trajectory)) is not None:
                state = state._replace(image=to_planes(fft.ifft2(fft.fft2(from_planes(state.image)) * fade)))
            recalled = self._memory(state.image[0, 0], self._frame.scale)
            learnt()
            self._outlook = look_ahead(state, self.model.stages[-1], recalled[None], _ARRAYS)
        return self._outlook

    def _afresh(self) -> LiveOutlook:
        shape = self._tracker.shape
        self._memory = BeatMemory(shape)
        blank = blank_live(_zeros, 1, shape, self.model.hidden_layout)
        return look_ahead(blank, self.model.stages[-1], _zeros((1, 3, *shape)), _ARRAYS)

    def smooth_phase(self) -> Array:
        """The unit phasors (y, x) that give the last image the phase of the first coil."""
        maps = self._frame.full.maps
        return np.exp(1j * np.angle(crop(enlarge(maps.coarse[0], maps.shape, maps.extent), self.shape)))


def _residual(problem: SenseProblem) -> Callable[[Array], Array]:
    encoding = Projection(problem.trajectory, problem.maps)
    return lambda planes: encoding.residual_planes(planes[0], problem.kspace, problem.weights)[None]


class KostalReconstructor:
    """Gridded coil images and their mask in, a magnitude image of each coil out. Sides are multiples of the model's."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._frames, self._starved = SharedFrames(), StarvedCells()
        self._state: KostalState | None = None

    def __call__(self, coil_images: Array, mask: Array) -> Array:
        """(coils, y, x) and (ky, kx), from `Gridder.with_mask(..., fill_gaps=False)` -> (coils, y, x)."""
        frame, model = self._frames(coil_images, mask), self.model
        state = self._state or blank_kostal(_zeros, len(coil_images), mask.shape, model.hidden_layout)
        if (starved := self._starved(mask)).any():
            if crop(starved, (len(mask) // 4, mask.shape[1] // 4)).mean() > 0.1:
                raise ValueError(
                    "the scan repeats too few angles for the kostal network to fill k-space; use kostal_live"
                )
            state.kspace[..., starved] = 0
        self._state = advance_kostal(
            state,
            model.stages,
            _to_magnitude,
            frame.kspace,
            frame.mask,
            np.float32(frame.rescale),
            model.settings["output"],
        )
        return self._state.image[:, 0] * np.float32(frame.scale * frame.kspace.any())


def _to_magnitude(kspace: Array) -> Array:
    return np.concatenate(in_parts(lambda coils: np.abs(to_images(from_planes(kspace[coils]))), len(kspace)))[:, None]
