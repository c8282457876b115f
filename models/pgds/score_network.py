"""The diffusion prior of PGDS: a U-Net of the NCSN++ family (Song et al., ICLR 2021) for a variance-exploding SDE.

It returns Tweedie's estimate x + sigma^2 score(x, sigma) rather than the score, with the input and output scaled as
by Karras et al. (NeurIPS 2022), so that one small network serves five decades of sigma.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from .prior import LEVEL

N_FREQUENCIES = 8
N_BANDS = 3
SPREAD = LEVEL / 2  # of clean images
NOISY_DETAIL, CLEAR_DETAIL = 3, 5  # local power, in sigma squared; noise alone gives 1.7


@dataclass(frozen=True)
class ScoreSettings:
    n_images: int = 4  # complex images of one anatomy that are denoised together; unused ones are zero
    widths: tuple[int, ...] = (48, 64, 96)  # one for each resolution
    blocks: int = 1  # at each resolution, on the way down and again on the way up
    patch: int = 2  # the first resolution is this much coarser than the image
    normalise: bool = False
    attention: bool = False  # at the coarsest resolution
    bands: bool = True  # see `_bands`
    shared_phase: bool = False  # see `_ComplexBands`

    def __post_init__(self) -> None:
        if min(self.n_images, self.blocks, self.patch, *self.widths, len(self.widths)) < 1:
            raise ValueError("a score network's counts and widths must be positive")


PAPER_SIZE = ScoreSettings(1, (128, 256, 256, 256), blocks=4, patch=1, normalise=True, attention=True, bands=False)


def _normaliser(width: int, wanted: bool) -> nn.Module:
    return nn.GroupNorm(math.gcd(width, 32), width) if wanted else nn.Identity()


class _Block(nn.Module):
    """BigGAN's residual block, told the noise level, with its sum rescaled to keep the variance."""

    def __init__(self, width: int, n_embedded: int, normalise: bool) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(_normaliser(width, normalise), nn.SiLU(), nn.Conv2d(width, width, 3, padding=1))
            for _ in range(2)
        )
        self.level = nn.Linear(n_embedded, width)

    def forward(self, features: Tensor, embedded: Tensor) -> Tensor:
        return (features + self.second(self.first(features) + self.level(embedded)[..., None, None])) * 0.5**0.5


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.before = nn.Sequential(_normaliser(width, True), nn.Conv2d(width, 3 * width, 1))
        self.after = nn.Conv2d(width, width, 1)

    def forward(self, features: Tensor, _embedded: Tensor) -> Tensor:
        query, key, value = self.before(features).flatten(2).chunk(3, 1)
        weights = torch.softmax(key.transpose(1, 2) @ query / query.shape[1] ** 0.5, 1)
        return (features + self.after((value @ weights).reshape(features.shape))) * 0.5**0.5


def _blurred(real_imag: Tensor, side: int) -> Tensor:
    return functional.avg_pool2d(real_imag, side, 1, side // 2, count_include_pad=False)


def _compressed(bands: Tensor) -> Tensor:
    """asinh(bands / 2), which as such is slow in ONNX Runtime."""
    half = bands / 2
    return half.sign() * torch.log(half.abs() + torch.sqrt(half * half + 1))


def _bands(real_imag: Tensor) -> Tensor:
    """Of images in units of sigma: the smooth part, the detail, and the detail that the first image does not explain.

    Contrasts share their edges. Finding that takes products of inputs, which convolutions learn slowly.
    """
    smooth = _blurred(_blurred(real_imag, 3), 3)
    detail = real_imag - smooth
    products = _blurred(detail * detail[:, :1], 5)
    return _compressed(torch.cat([smooth, detail, detail - products / (products[:, :1] + 2) * detail[:, :1]], 1))


def _filtered(images: Tensor, kernel: Tensor) -> Tensor:
    return functional.conv2d(functional.pad(images, [2] * 4, "reflect"), kernel, groups=len(kernel))


def _kernel(taps: list[float], n_channels: int) -> Tensor:
    line = torch.tensor(taps) / sum(taps)
    return (line[:, None] * line).repeat(n_channels, 1, 1, 1)


class _ComplexBands(nn.Module):
    """As `_bands`, for images of any phase, and a fourth: what lies at right angles to the phase that they share.

    Within one tissue the contrasts are real multiples of one another, so that band is mostly noise.
    """

    triangle: Tensor
    box: Tensor

    def __init__(self, n_images: int) -> None:
        super().__init__()
        self.register_buffer("triangle", _kernel([1, 2, 3, 2, 1], 2 * n_images), persistent=False)
        self.register_buffer("box", _kernel([1] * 5, n_images), persistent=False)

    def forward(self, real_imag: Tensor) -> Tensor:
        def paired(real: Tensor, imag: Tensor) -> Tensor:
            return torch.stack([real, imag], 2).flatten(1, 2)

        smooth = _filtered(real_imag, self.triangle)
        detail = real_imag - smooth
        real, imag = detail[:, ::2], detail[:, 1::2]
        products = _filtered(real * real[:, :1] + imag * imag[:, :1], self.box)
        energy = products[:, :1]
        slopes = products / (energy + NOISY_DETAIL)
        explained = paired(slopes * real[:, :1], slopes * imag[:, :1])
        # Twice the shared phase, which a change of sign leaves as it is. It fades where there is only noise.
        estimate = smooth + explained * (energy * energy / (energy * energy + CLEAR_DETAIL**2))
        real, imag = estimate[:, ::2], estimate[:, 1::2]
        cos, sin = (real * real - imag * imag).sum(1, True), 2 * (real * imag).sum(1, True)
        length = torch.sqrt(cos * cos + sin * sin + 1)
        cos, sin, real, imag = cos / length, sin / length, real_imag[:, ::2], real_imag[:, 1::2]
        mirrored = paired(cos * real + sin * imag, sin * real - cos * imag)
        return _compressed(torch.cat([smooth, detail, detail - explained, (real_imag - mirrored) / 2], 1))


class ScoreNetwork(nn.Module):
    """(noisy real and imaginary parts (batch, 2 n_images, y, x), sigma (batch, 1, 1, 1)) -> the expected clean ones."""

    kind = "pgds_prior"
    hidden_layout = ()

    def __init__(self, settings: ScoreSettings) -> None:
        super().__init__()
        self.settings, widths, patch = settings, settings.widths, settings.patch
        self.multiple = patch << len(widths) - 1
        n_channels, n_embedded = 2 * settings.n_images, 2 * widths[0]
        n_bands = N_BANDS + settings.shared_phase if settings.bands else 0

        def blocks(width: int) -> nn.ModuleList:
            return nn.ModuleList(_Block(width, n_embedded, settings.normalise) for _ in range(settings.blocks))

        self.bands = _ComplexBands(settings.n_images) if settings.shared_phase else _bands
        self.embed = nn.Sequential(
            nn.Linear(2 * N_FREQUENCIES, n_embedded), nn.SiLU(), nn.Linear(n_embedded, n_embedded), nn.SiLU()
        )
        self.stem = nn.Conv2d(n_channels * (n_bands or 1), widths[0], patch + 2, patch, 1)
        self.down, self.up = (nn.ModuleList(map(blocks, widths)) for _ in range(2))
        if settings.attention:
            self.down[-1].append(_Attention(widths[-1]))  # type: ignore[operator]
        pairs = list(pairwise(widths))
        self.reduce = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairs)
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairs)
        self.head = nn.Conv2d(widths[0], n_channels * (1 + n_bands) * patch**2, 1)
        for weight in self.head.parameters():
            nn.init.zeros_(weight)

    @property
    def stages(self) -> list[nn.Module]:
        return [self]

    def forward(self, noisy: Tensor, sigma: Tensor) -> Tensor:
        total = torch.sqrt(sigma * sigma + SPREAD**2)
        angles = sigma.log().flatten(1) * (0.25 * torch.arange(1, N_FREQUENCIES + 1, device=sigma.device))
        embedded = self.embed(torch.cat([angles.sin(), angles.cos()], 1))
        inputs = self.bands(noisy / sigma) if self.settings.bands else noisy / total
        features, skipped = self.stem(inputs), []
        for level, blocks in enumerate(self.down):
            features = self.reduce[level - 1](features) if level else features
            for block in blocks:  # type: ignore[attr-defined]
                features = block(features, embedded)
            skipped.append(features)
        for level, blocks in reversed(list(enumerate(self.up))):
            if level < len(self.enlarge):
                features = self.enlarge[level](features) + skipped[level]
            for block in blocks:  # type: ignore[attr-defined]
                features = block(features, embedded)
        noise, *gates = functional.pixel_shuffle(self.head(features), self.settings.patch).split(noisy.shape[1], 1)
        for gate, band in zip(gates, inputs.split(noisy.shape[1], 1), strict=False):
            noise = noise + 2 * gate * band
        return noisy * (SPREAD / total) ** 2 - noise * (sigma * SPREAD / total)
