"""PGDS (Su et al., 2026): reverse diffusion, held to the data by conjugate gradients and to a dictionary by matching.

Each step takes Tweedie's estimate, moves it toward the data, replaces magnitudes by their best atom, and adds back
noise for the next level. docs/architecture.md explains where the default recipe departs from the paper's.
"""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from ...mri.arrays import Array, root_sum_of_squares, to_images
from ...mri.gaussian import complex_normal
from ...mri.mapping.cartesian import CartesianData
from ...mri.mapping.cartesian_slice import CartesianSlice
from ...mri.mapping.relaxation import SignalModel
from ...mri.mapping.sensitivities import refined_maps
from .prior import LEVEL, SIGMA_MAX, SIGMA_MIN, Prior

REFINE_BELOW_SIGMA = 2.0
REFINE_EVERY = 3  # steps
FULLY_SAMPLED_STEPS = 5
FIRST_DAMPING = 0.01  # keeps the first estimate's unmeasured part near zero
BRIGHT_PERCENTILE = 99
MIN_SNR = 20  # of that brightness, so that a slice of pure noise is not scaled up into tissue
AIR = 0.01  # of the brightest pixel; fainter ones are not worth matching
# Of a joint recipe, chosen on simulated scans of held-out people.
LAST_SIGMA = 2.6  # times the data's noise
CURVE = 1.5  # above 1, more steps fall on low sigma
PRIOR_WEIGHT = 0.9
OVERSHOOT = 1.6
MISFIT = 10  # how far real signals lie from their atom, times the data's noise
AVERAGED_SHARE = 0.3  # of the steps; the last ones differ by their view of the images


@dataclass(frozen=True)
class Recipe:
    steps: int
    cg_iterations: int
    match_every: int  # steps; 0 is never
    eta: float  # the share of fresh noise in a reverse step
    first_sigma: float
    # The prior sees principal components of all contrasts, not each by itself; and the data and the dictionary count
    # by the measured noise, not absolutely.
    joint: bool


PAPER = Recipe(50, 5, 3, 1, SIGMA_MAX, joint=False)
RECIPES = {"default": Recipe(20, 5, 3, 0, 1.5, joint=True), "paper": PAPER, "dds": replace(PAPER, match_every=0)}


def _mixed(matrix: Array, images: Array) -> Array:
    """A real `matrix` applied across the contrasts."""
    flat = np.ascontiguousarray(images).reshape(len(images), -1).view(np.float32)
    return (matrix @ flat).view(np.complex64).reshape(len(matrix), *images.shape[1:])


def _denoised_together(prior: Prior, noisy: Array, estimate: Array, sigma: float, view: int) -> Array:
    """In the principal components of `estimate`. The strongest goes with every group of the others, as their guide."""
    flat = np.ascontiguousarray(estimate).reshape(len(estimate), -1).view(np.float32)
    basis = np.linalg.eigh(flat @ flat.T)[1].T[::-1]
    basis = basis * np.copysign(1, basis @ estimate.real.sum((1, 2)))[:, None]
    components, n_others = _mixed(basis, noisy), prior.n_images - 1
    if n_others:
        groups = [[0, *range(len(basis))[start : start + n_others]] for start in range(1, len(basis), n_others)]
    else:
        groups = [[number] for number in range(len(basis))]
    for group, clean in reversed(list(zip(groups, prior([components[g] for g in groups], sigma, view), strict=True))):
        components[group] = clean
    return _mixed(basis.T, components)


def projected(model: SignalModel, images: Array, share: float = 1) -> Array:
    """`images` moved by `share` toward each pixel's best atom, at its least-squares amplitude. Phases stay."""
    magnitudes = np.abs(images).reshape(len(images), -1).T
    lengths = np.linalg.norm(magnitudes, axis=1)
    chosen = np.flatnonzero(lengths > AIR * lengths.max())
    tissue = magnitudes[chosen]
    atoms = np.abs(model.atoms[model.matcher(tissue)])
    gains = np.ones_like(magnitudes)
    gains[chosen] += share * (atoms * np.einsum("nc,nc->n", atoms, tissue)[:, None] / (tissue + 1e-12) - 1)
    return images * gains.T.reshape(images.shape)


def _sigmas(recipe: Recipe, noise: float, counts: Array) -> Array:
    if not recipe.joint:
        return np.geomspace(recipe.first_sigma, SIGMA_MIN, recipe.steps)
    last = max(SIGMA_MIN, LAST_SIGMA * noise / np.sqrt(np.median(counts[counts > 0])))
    sigmas = last * max(1, recipe.first_sigma / last) ** np.linspace(1, 0, recipe.steps) ** CURVE
    return sigmas[-FULLY_SAMPLED_STEPS:] if counts.all() else sigmas


def _scale(measured: CartesianSlice, recipe: Recipe) -> np.float32:
    """What brings bright tissue to the prior's level, by the zero-filled images."""
    conjugate = measured.maps.conj()
    magnitudes = np.abs([(conjugate * to_images(kspace)).sum(0) for kspace in measured.kspace]).astype(float)
    level = np.percentile(root_sum_of_squares(magnitudes) if recipe.joint else magnitudes.max(0), BRIGHT_PERCENTILE)
    return np.float32(LEVEL / max(level, MIN_SNR * measured.noise, 1e-30))


def sample(measured: CartesianSlice, prior: Prior, model: SignalModel, recipe: Recipe, seed: int) -> Array:
    """Complex images (contrasts, y, x)."""
    blank = np.zeros(measured.counts.shape, np.complex64)
    if not measured.kspace.any():  # there is no scale, so whatever the prior drew would look like signal
        return blank
    maps, rng, scale = measured.maps, np.random.default_rng(seed), _scale(measured, recipe)
    data = CartesianData(measured.kspace * scale, measured.counts)
    noise = max(measured.noise * float(scale), SIGMA_MIN / LAST_SIGMA)
    sigmas = _sigmas(recipe, noise, measured.counts)
    n_averaged = max(1, round(AVERAGED_SHARE * len(sigmas)))

    def fresh_noise(sigma: float) -> Array:
        return np.float32(sigma) * complex_normal(blank.shape, rng)

    solve = data.solver(maps, recipe.cg_iterations)
    clean = solve(blank, FIRST_DAMPING)
    noisy, newest = clean if recipe.joint else clean + fresh_noise(sigmas[0]), deque[Array](maxlen=n_averaged)
    for step, (sigma, following) in enumerate(zip(sigmas, [*sigmas[1:], 0], strict=True)):
        if recipe.joint:
            clean = _denoised_together(prior, noisy, clean, sigma, step)
        else:
            clean = np.concatenate(prior(list(noisy[:, None]), sigma, step))
        matching = recipe.match_every and step % recipe.match_every == 0
        if matching and recipe.joint:
            clean = projected(model, clean, sigma**2 / (sigma**2 + (MISFIT * noise) ** 2))
        newest.append(clean)
        if not following:
            break
        kept_noise = (noisy - clean) * np.float32(following / sigma * np.sqrt(1 - recipe.eta**2))
        if sigma < REFINE_BELOW_SIGMA and step % REFINE_EVERY == 0 and step < len(sigmas) - n_averaged:
            maps, turn = refined_maps(data, maps, clean)
            clean, kept_noise, solve = clean * turn, kept_noise * turn, data.solver(maps, recipe.cg_iterations)
        if recipe.joint:
            damping = PRIOR_WEIGHT * (noise / following) ** 2
            moved = solve(clean - kept_noise, damping)
            moved = clean + np.float32(OVERSHOOT) * (moved - clean)
        else:
            moved = solve(clean, 0)
            moved = projected(model, moved) if matching else moved
        noisy = moved + kept_noise + (fresh_noise(recipe.eta * following) if recipe.eta else 0)
    return (np.mean(newest, 0) if recipe.joint else clean) / scale
