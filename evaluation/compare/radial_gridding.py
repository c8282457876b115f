"""Gridding of one slice with few and with many spokes, as a yardstick for the methods."""

from collections.abc import Sequence

import numpy as np

from ...gadgets.messages import Frame
from ...mri.arrays import Array, root_sum_of_squares
from ...mri.radial.calibration import Calibration
from ...mri.radial.coil_maps import enlarge
from ...mri.radial.gridding import Gridder
from ...mri.radial.sense import MAP_EXTENT
from ...mri.radial.trajectory import GOLDEN_ANGLE_DEG, density_weights, signed_radii, spoke_trajectory
from ..movie_case import SPOKE_COUNTS, Movie
from .methods import timed_run
from .radial_source import RadialSource, n_compressing


class SliceGridding:
    """The `Gridding` that a `MovieCase` needs, from the slice's compressed frames."""

    def __init__(self, source: RadialSource, frames: Sequence[Frame], reference: Movie) -> None:
        self._source, self._frames, self._reference = source, frames, reference
        self._times_s, self._gridder = source.times_of(frames), Gridder(source.scan.header.shape)

    def movie(self) -> Movie:
        pipeline = self._source.request.pipeline("gridding")
        run = timed_run(pipeline.gadgets()[n_compressing(pipeline) :], self._source.scan, self._frames)
        (movie,) = self._source.movies(run.images).values()
        return movie

    def images(self, number: int, still: bool) -> list[Array]:
        """A still heart is the reference, seen through the scan's own coil maps without noise."""
        window, shape = self._window(self._reference.times_s[number]), self._gridder.shape
        if not still:
            parts = (window.last(count) for count in SPOKE_COUNTS if count <= len(window.heads))
            return [self._grid(part.kspace, part.trajectory) for part in parts]
        calibration = Calibration(shape)
        calibration.add(window.kspace, window.trajectory)
        coil_images = enlarge(calibration.maps(MAP_EXTENT), shape, MAP_EXTENT) * self._reference.pixels[number]
        radii = signed_radii(window.trajectory[-1:])[0]
        trajectories = (spoke_trajectory((number * n + np.arange(n)) * GOLDEN_ANGLE_DEG, radii) for n in SPOKE_COUNTS)
        return [self._grid(self._gridder.sample(coil_images, points), points) for points in trajectories]

    def _window(self, time_s: float) -> Frame:
        """The plane's newest spokes at that time."""
        end = int(np.abs(self._times_s - time_s).argmin())
        window, *later = self._frames[max(0, end - SPOKE_COUNTS[-1] // len(self._frames[0].heads)) : end + 1]
        for frame in later:
            window = frame.after(None if frame.restart else window)
        return window

    def _grid(self, kspace: Array, trajectory: Array) -> Array:
        return root_sum_of_squares(self._gridder(kspace * density_weights(trajectory), trajectory))
