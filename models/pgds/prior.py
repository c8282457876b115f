"""An exported diffusion prior as a denoiser of complex images."""

import numpy as np

from ...mri.arrays import Array, from_real_imag, padded, to_real_imag
from ..runtime import Model

SIGMA_MIN, SIGMA_MAX = 0.01, 378.0  # of the real and of the imaginary part
LEVEL = 8.0  # of bright tissue in the first image
MAX_PIXELS = 1 << 18  # in one run, which bounds its memory


class Prior:
    def __init__(self, model: Model) -> None:
        self._model, self.n_images = model, model.settings["n_images"]

    def __call__(self, stacks: list[Array], sigma: float, view: int = 0) -> list[Array]:
        """Tweedie's estimate of each of the noisy `stacks` (at most `n_images`, y, x).

        `view` picks one of 32 mirrored, turned and shifted views, so that successive steps do not repeat one error.
        """
        flips, shift = tuple(axis for axis in (-1, -2) if view & -axis), (view + view // 8) // 2 % 4
        viewed = [np.flip(stack, flips).swapaxes(-1, -2 if view & 4 else -1) for stack in stacks]
        rows, columns = viewed[0].shape[1:]
        real_imag = np.zeros((len(stacks), 2 * self.n_images, rows, columns), np.float32)
        for channels, stack in zip(real_imag, viewed, strict=True):
            channels[: 2 * len(stack)] = to_real_imag(stack).reshape(-1, rows, columns)
        top, left = shift % 2, shift // 2
        height, width = padded((rows + top, columns + left), self._model.multiple)
        real_imag = np.pad(
            real_imag, [(0, 0), (0, 0), (top, height - rows - top), (left, width - columns - left)], "reflect"
        )
        batches = np.array_split(real_imag, min(len(real_imag), -(-real_imag[:, 0].size // MAX_PIXELS)))
        clean = np.concatenate(
            [self._model.stages[0](b, np.full((len(b), 1, 1, 1), sigma, np.float32))[0] for b in batches]
        )
        images = from_real_imag(clean.reshape(len(stacks), -1, 2, height, width))[
            ..., top : top + rows, left : left + columns
        ]
        images = np.flip(images.swapaxes(-1, -2 if view & 4 else -1), flips)
        return [image[: len(stack)] for image, stack in zip(images, stacks, strict=True)]
