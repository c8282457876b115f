"""Simulated receive arrays."""

import numpy as np

from ..mri.arrays import Array, positions, root_sum_of_squares
from ..mri.gaussian import complex_normal
from .cine import smooth_field

NODES = 64  # across twice the field of view


def complex_noise(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Gaussian noise of unit power."""
    return complex_normal(shape, rng) * np.float32(0.5**0.5)


def random_maps(n_coils: int, rng: np.random.Generator) -> Array:
    """Maps (coils, NODES, NODES) over twice the field of view: softened magnetic dipoles around the body.

    They lie on a ring or on two plates, above and below the plane, whose tilt to the main field is random.
    """
    y, x = np.meshgrid(*[positions(NODES) * 2 / NODES] * 2, indexing="ij")
    turn, plates = rng.uniform(0, 2 * np.pi), rng.random() < 0.4
    reach, softness = rng.uniform(0.4, 0.65, 2), rng.uniform(0.12, 0.3)
    receive = np.linalg.qr(rng.normal(size=(3, 3)) + 2 * np.eye(3))[0][:2].T @ np.array([1, -1j])
    maps = []
    for coil in range(n_coils):
        angle = 2 * np.pi * (coil + rng.uniform(-0.3, 0.3)) / n_coils
        if plates:
            angle -= 0.3 * np.sin(2 * angle)
        centre = (reach[0] * np.cos(angle) + 1j * reach[1] * np.sin(angle)) * np.exp(1j * turn)
        offset = np.stack([x - centre.real, y - centre.imag, np.full_like(x, rng.uniform(-0.2, 0.2))], -1)
        moment = np.array([centre.real, centre.imag, 0]) / abs(centre) + rng.normal(size=3) * 0.2
        squared = (offset**2).sum(-1, keepdims=True) + softness**2
        field = (
            3 * offset * (offset @ moment)[..., None] / squared - moment * (1 - 3 * softness**2 / squared)
        ) / squared**1.5
        ripple = rng.uniform(0, 0.5) * smooth_field((NODES, NODES), 4, rng)
        maps.append(field @ receive * np.exp(1j * (ripple + rng.uniform(0, 2 * np.pi))))
    stack = np.array(maps)
    stack /= root_sum_of_squares(stack) ** rng.uniform(0.5, 1)
    return (stack / root_sum_of_squares(stack)[NODES // 2, NODES // 2]).astype(np.complex64)


def channel_mixing(n_coils: int, rng: np.random.Generator) -> Array:
    """A matrix that couples neighbouring channels and gives each its own gain."""
    coupling = 0.2 * complex_noise((n_coils, 1), rng) * np.roll(np.eye(n_coils), 1, 1)
    return (np.exp(rng.normal(0, 0.25, (n_coils, 1))) * (np.eye(n_coils) + coupling)).astype(np.complex64)
