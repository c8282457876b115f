"""Where an image lies in the patient."""

from dataclasses import dataclass

import ismrmrd
import numpy as np

from ..mri.arrays import Array

TOLERANCE_MM = 0.1  # far below any pixel, and above the rounding of positions and directions


@dataclass(frozen=True)
class Placement:
    axes: Array  # (2, 3): the directions of x and y
    spacing: Array  # along them
    size: Array  # in pixels, along them
    corner: Array  # the first pixel's place; MRD gives that of pixel N // 2

    @classmethod
    def of(cls, image: ismrmrd.Image) -> "Placement":
        size = np.array(image.data.shape[:1:-1])
        spacing, axes = np.array(image.field_of_view[:2]) / size, np.array([image.read_dir, image.phase_dir])
        if not np.allclose(axes @ axes.T, np.eye(2), atol=1e-3):
            raise ValueError(
                "the readouts' read_dir and phase_dir are not unit axes, so the file's geometry would be wrong; "
                "write .h5"
            )
        # Some converters round the directions to three or four digits, and validators ask for more.
        left, _, right = np.linalg.svd(axes, full_matrices=False)
        axes = (left @ right).round(12)
        return cls(axes, spacing, size, np.array(image.position) - (size // 2 * spacing) @ axes)

    @property
    def normal(self) -> Array:
        return np.cross(*self.axes)

    @property
    def depth_mm(self) -> float:
        return float(self.corner @ self.normal)

    def matches(self, other: "Placement", shift_mm: float = 0) -> bool:
        """Whether every pixel of `other` lies where this image's would, moved by `shift_mm` along its normal."""
        if not np.array_equal(self.size, other.size):
            return False
        misses = other._corners() - self._corners() - (shift_mm * self.normal if shift_mm else 0)
        return bool(np.abs(misses).max() <= TOLERANCE_MM)

    def _corners(self) -> Array:
        return self.corner + (np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * self.size * self.spacing) @ self.axes
