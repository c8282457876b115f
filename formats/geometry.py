"""Where an image lies in the patient."""

import ismrmrd
import numpy as np

from ..mri.arrays import Array


def in_plane_geometry(image: ismrmrd.Image) -> tuple[Array, Array, Array]:
    """The directions (2, 3) and spacing of x and y, and the first pixel's place; MRD gives that of pixel N // 2."""
    size = np.array(image.data.shape[:1:-1])
    spacing, axes = np.array(image.field_of_view[:2]) / size, np.array([image.read_dir, image.phase_dir])
    if not np.allclose(axes @ axes.T, np.eye(2), atol=1e-3):
        raise ValueError(
            "the readouts' read_dir and phase_dir are not unit axes, so the file's geometry would be wrong; write .h5"
        )
    return axes, spacing, np.array(image.position) - (size // 2 * spacing) @ axes
