"""What happens around MD-CNN's two networks, written once for NumPy arrays and PyTorch tensors (`xp`)."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

NEIGHBOURS = (1, -2), (-1, -2), (1, -1), (-1, -1)  # a shift, and its axis
DARK = 0.02  # of bright tissue; below it the coils' relative phases mean little


class Window(NamedTuple):
    """The newest frame comes first. Frames from before the plane began are zero."""

    kspace: Any  # (batch, frames, coils, 2, ky, kx), real and imaginary
    masks: Any  # (batch, frames, ky, kx)


def slide(window: Window | None, kspace: Any, mask: Any, rescale: Any, n_frames: int, xp: Any) -> Window:
    """Add a frame, (batch, coils, 2, ky, kx) and (batch, 1, ky, kx). A `rescale` (batch,) of 0 forgets the others."""
    kspace, rescale = kspace[:, None], rescale.reshape(-1, 1, 1, 1)
    window = window or Window(*(xp.concatenate([0 * new] * n_frames, 1) for new in (kspace, mask)))
    return Window(
        xp.concatenate([kspace, window.kspace[:, :-1] * rescale[..., None, None]], 1),
        xp.concatenate([mask, window.masks[:, :-1] * (rescale > 0)], 1),
    )


def reconstruct(window: Window, stages: Sequence[Callable[..., Any]], xp: Any, fft: Any) -> Any:
    """The newest frame's magnitude image (batch, 1, y, x). `fft` is SciPy's module or PyTorch's."""
    whole, *changes = (fft.ifft2(_complex(spectrum, xp), norm="ortho") for spectrum in _spectra(window, stages[0], xp))
    # The whole window's coil images stand in for coil maps.
    conjugate = whole.conj()
    magnitude = ((conjugate * whole).sum(1)[:, None].real + 1e-8) ** 0.5
    combined = xp.stack([(conjugate * change).sum(1) for change in changes], 1) * (1 / (magnitude + DARK))
    return stages[1](xp.concatenate([magnitude, combined.real, combined.imag], 1))[0]


def _spectra(window: Window, stage: Callable[..., Any], xp: Any) -> list[Any]:
    """Each (batch, coils, 2, ky, kx): the whole window's k-space, and how each recent frame differs from the mean.

    The `stage` gives each cell its own interpolation kernel, whose taps are the window's mean, each frame's difference
    from that, and the mean's neighbours. Its further maps weigh the recent frames.
    """
    kspace, masks = window
    mean = kspace.sum(1) / masks.sum(1).clip(1)[:, None, None]
    changes = [kspace[:, n] - masks[:, n, None, None] * mean for n in range(masks.shape[1])]
    taps = [mean, *changes, *(xp.roll(mean, *neighbour) for neighbour in NEIGHBOURS)]
    powers = [xp.log((tap * tap).sum((1, 2))[:, None] + 1e-6) for tap in taps[:2]]
    weights = stage(xp.concatenate([masks, *powers], 1))[0].swapaxes(0, 1)[:, :, None, None]
    terms = (weight * tap for weight, tap in zip(weights, taps + changes, strict=False))
    return [sum(itertools.islice(terms, len(taps))), *terms]


def _complex(spectrum: Any, xp: Any) -> Any:
    real, imag = xp.moveaxis(spectrum, 2, 0)
    return real + 1j * imag
