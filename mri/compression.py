"""Coil compression: SVD, and region-optimised virtual coils (ROVir; Kim et al., MRM 2021).

A basis is (virtual coils, channels) with orthonormal rows, so that white noise stays white.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import linalg

from .arrays import Array, Shape, positions, root_sum_of_squares
from .noise import channel_products
from .radial.calibration import Calibration

CELLS = 16  # across the field of view: enough for coil maps, and cheap for a hundred channels


def svd_basis(products: Array, n_coils: int) -> Array:
    """The `n_coils` combinations that keep the most signal; `products` is the sum of s s^H."""
    return np.linalg.eigh(products)[1][:, : -n_coils - 1 : -1].conj().T.astype(np.complex64)


def rovir_basis(coil_images: Array, region: Array, n_coils: int, regularisation: float) -> Array:
    """The combinations with the most signal inside `region` (y, x) for the signal outside it.

    `regularisation` is added to the outside's channel products, in units of their mean eigenvalue.
    """
    inside, outside = channel_products(coil_images[:, region]), channel_products(coil_images[:, ~region])
    level = np.trace(outside).real / len(outside) or 1
    vectors = linalg.eigh(inside / level, outside / level + max(regularisation, 1e-6) * np.eye(len(outside)))[1]
    return np.linalg.qr(vectors[:, : -n_coils - 1 : -1])[0].conj().T.astype(np.complex64)


def rotated_onto(basis: Array, previous: Array) -> Array:
    """The basis of the same subspace that is nearest to `previous` (orthogonal Procrustes)."""
    left, _, right = np.linalg.svd(previous @ basis.conj().T)
    return left @ right @ basis


def apply_matrix(matrix: Array, kspace: Array) -> Array:
    """Mix the channels of (channels, ...)."""
    return (matrix @ kspace.reshape(len(kspace), -1)).reshape(-1, *kspace.shape[1:])


@dataclass(frozen=True)
class Region:
    """A disc, in fields of view from the image centre."""

    radius: float = 0.25
    x: float = 0
    y: float = 0


class RunningCompression:
    """Compresses from the first frame on, refines the basis each time the spokes seen have doubled, then freezes."""

    def __init__(
        self,
        shape: Shape,
        n_coils: int,
        method: Literal["svd", "rovir"] = "svd",
        calibration_spokes: int = 1000,
        region: Region | None = None,
        regularisation: float = 0.5,
    ) -> None:
        self.shape, self.n_coils, self.calibration_spokes = shape, n_coils, calibration_spokes
        self.region, self.regularisation = region or Region(), regularisation
        self.method = method
        self.basis: Array | None = None
        self._images = Calibration(shape, CELLS)
        self._n_spokes = self._refine_at = 0

    def __call__(self, kspace: Array, trajectory: Array) -> Array:
        """Compress the next spokes (channels, spokes, samples)."""
        if len(kspace) > self.n_coils and self._n_spokes < self.calibration_spokes:
            self._learn(kspace, trajectory)
        return self.apply(kspace)

    def apply(self, kspace: Array) -> Array:
        """The basis as it is. Spoke by spoke, so that a spoke's rounding does not depend on the others."""
        return (
            kspace if self.basis is None else np.ascontiguousarray((self.basis @ kspace.swapaxes(0, 1)).swapaxes(0, 1))
        )

    def _learn(self, kspace: Array, trajectory: Array) -> None:
        self._n_spokes += len(trajectory)
        self._images.add(kspace, trajectory, later=self._n_spokes < self._refine_at)
        if self._n_spokes >= self._refine_at:
            self._refine_at = min(2 * self._n_spokes, self.calibration_spokes)
            basis = self._fit()
            self.basis = basis if self.basis is None else rotated_onto(basis, self.basis)

    def _fit(self) -> Array:
        images = self._images.images
        places = positions(images.shape[-1]) / CELLS
        if self.method == "svd":
            # Bright fat near a coil, and arms outside the field of view, must not use up the virtual coils.
            magnitude = root_sum_of_squares(images)
            weights = np.exp(-((np.hypot(places[:, None], places) / 0.38) ** 4)) / np.sqrt(
                magnitude + 0.05 * magnitude.max() + 1e-30
            )
            return svd_basis(channel_products(images * weights), self.n_coils)
        distance = np.hypot(places[:, None] - self.region.y, places - self.region.x)
        return rovir_basis(
            images, distance <= max(self.region.radius, distance.min()), self.n_coils, self.regularisation
        )
