"""PGDS (Su et al., 2026): reverse diffusion, held to the data by conjugate gradients and to a dictionary by matching.

Each step takes Tweedie's estimate, moves it toward the data, replaces magnitudes by their best atom, and adds back
noise for the next level. docs/architecture.md explains where the default recipe departs from the paper's.
"""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from ...mri.arrays import Array, blurred, root_sum_of_squares
from ...mri.gaussian import complex_normal
from ...mri.mapping.bias import shared_errors
from ...mri.mapping.cartesian import CartesianData
from ...mri.mapping.cartesian_slice import CartesianSlice
from ...mri.mapping.phase import first_phase, remaining_phase
from ...mri.mapping.relaxation import SignalModel
from ...mri.mapping.sensitivities import has_centre, refined_maps
from .prior import LEVEL, SIGMA_MAX, SIGMA_MIN, Prior

REFINE_BELOW_SIGMA = 4.0  # above it, the paper's estimates are too rough to tell maps or phases
REFINE_EVERY = 2  # steps
FIRST_DAMPING, FIRST_ITERATIONS = 0.01, 5  # which keep the first estimate's unmeasured part near zero
BRIGHT_PERCENTILE = 99
MIN_SNR = 20  # of that brightness, so that a slice of pure noise is not scaled up into tissue
AIR = 0.01  # of the brightest pixel; fainter ones are not worth matching
# Of a joint recipe, chosen on simulated scans of held-out people.
LAST_SIGMA = 1.8  # times the data's noise
CURVE = 1.5  # above 1, more steps fall on low sigma
PRIOR_WEIGHT = 1.05
OVERSHOOT = 1.6
MISFIT_WEIGHT, MISFIT_WIDTH = 15, 3  # where signals lie far from their atoms, over these pixels, they are left alone
AVERAGED_SHARE = 0.35  # of the steps; the last ones differ by their view of the images
# Of the replica, which gives the errors. They were chosen likewise, so that 1.96 SD covers 95 % of those in the maps.
REPLICA_SHARE, REPLICA_STEPS = 0.6, 12  # of the steps, but fewer than these would add errors of their own
SPARSE = 0.9  # with more of k-space unmeasured, it converges so slowly that it needs all the steps
TEXTURE, TEXTURE_WIDTH = 3, 1  # times the variance that the images have kept, over these pixels
MIN_TEXTURE = 0.006  # of the signal; all tissue has some, even where the images have kept none
BIAS_SHARE = 0.5  # of the replica's bias, which is noisy and overstates the real one
SHORTFALL = 0.2  # real errors exceed a replica's by this times the unmeasured share of k-space


@dataclass(frozen=True)
class Recipe:
    steps: int
    cg_iterations: int
    match_every: int  # steps; 0 is never
    first_sigma: float
    # The prior sees principal components of all contrasts, not each by itself; and the data and the dictionary count
    # by the measured noise, not absolutely.
    joint: bool


PAPER = Recipe(50, 5, 3, SIGMA_MAX, joint=False)
RECIPES = {"default": Recipe(20, 5, 1, 1.5, joint=True), "paper": PAPER, "dds": replace(PAPER, match_every=0)}


def _mixed(matrix: Array, images: Array) -> Array:
    """A real `matrix` applied across the contrasts."""
    flat = np.ascontiguousarray(images, np.complex64).reshape(len(images), -1).view(np.float32)
    return (matrix.astype(np.float32) @ flat).view(np.complex64).reshape(len(matrix), *images.shape[1:])


def _principal(images: Array) -> Array:
    """The real basis (components, contrasts), strongest first. That one is mostly positive, as priors expect."""
    flat = np.ascontiguousarray(images).reshape(len(images), -1).view(np.float32).astype(float)
    basis = np.linalg.eigh(flat @ flat.T)[1].T[::-1]
    signs = np.copysign(1, basis[np.arange(len(basis)), np.abs(basis).argmax(1)])
    signs[0] = np.copysign(1, basis[0] @ flat[:, ::2].sum(1))
    return basis * signs[:, None]


def _denoised_together(prior: Prior, components: Array, sigma: float, view: int) -> Array:
    """The strongest of the `components` goes with every group of the others, as their guide."""
    numbers, n_others, clean = range(len(components)), prior.n_images - 1, np.empty_like(components)
    if n_others:
        groups = [[0, *numbers[start : start + n_others]] for start in numbers[1::n_others]]
    else:
        groups = [[number] for number in numbers]
    for group, found in reversed(list(zip(groups, prior([components[g] for g in groups], sigma, view), strict=True))):
        clean[group] = found
    return clean


def projected(model: SignalModel, images: Array) -> Array:
    """`images` with the magnitudes of each pixel's best atom, at its least-squares amplitude. Phases stay."""
    magnitudes = np.abs(images).reshape(len(images), -1).T
    lengths = np.linalg.norm(magnitudes, axis=1)
    chosen = np.flatnonzero(lengths > AIR * lengths.max())
    tissue = magnitudes[chosen]
    atoms = np.abs(model.atoms[model.matcher(tissue)])
    gains = np.ones_like(magnitudes)
    gains[chosen] = atoms * np.einsum("nc,nc->n", atoms, tissue)[:, None] / (tissue + 1e-12)
    return images * gains.T.reshape(images.shape)


def _scale(measured: CartesianSlice, recipe: Recipe) -> np.float32:
    """What brings bright tissue to the prior's level, by the zero-filled images."""
    zero_filled = CartesianData(measured.kspace, measured.counts.clip(max=1)).adjoint(measured.maps[:1])
    magnitudes = np.abs(zero_filled[:, 0]).astype(float)
    level = np.percentile(root_sum_of_squares(magnitudes) if recipe.joint else magnitudes.max(0), BRIGHT_PERCENTILE)
    return np.float32(LEVEL / max(level, MIN_SNR * measured.noise, 1e-30))


@dataclass
class _Sampler:
    """One run. Images are (contrasts, sets, y, x), and they and `noise` are at the prior's level."""

    data: CartesianData
    maps: Array
    noise: float
    prior: Prior
    model: SignalModel
    recipe: Recipe
    rng: np.random.Generator

    def run(self) -> Array:
        blank = np.zeros((len(self.data.counts), len(self.maps), *self.maps.shape[2:]), np.complex64)
        is_whole = self.recipe.joint and self.data.counts.all()
        start = self.data.solve(self.maps, blank, 0 if is_whole else FIRST_DAMPING, FIRST_ITERATIONS)
        self.phase = np.ones_like(start) * np.array([first_phase(each) for each in start.swapaxes(0, 1)])
        self._rows = np.nonzero(self.maps.any((1, 3)))
        if is_whole:  # nothing is missing, so the maps are to be the conventional ones
            self._refine_maps(0, start)
            return self.data.solve(self.maps, start, 0, FIRST_ITERATIONS)
        return self._together(start) if self.recipe.joint else self._separately(start)

    def _seen(self, images: Array) -> Array:
        """(contrasts, rows, x), as the prior sees them: without their smooth phase, the second set below the first."""
        return (images * self.phase.conj())[:, self._rows[0], self._rows[1]]

    def _placed(self, seen: Array) -> Array:
        images = np.zeros_like(self.phase)
        images[:, self._rows[0], self._rows[1]] = seen
        return images * self.phase

    def _follow_phase(self, images: Array) -> None:
        for number in range(len(self.maps)):
            self.phase[:, number] *= remaining_phase(images[:, number] * self.phase[:, number].conj())

    def _toward_atoms(self, step: int, images: Array) -> Array:
        """What would take each pixel to its best atom, in a step that matches. The second set has none."""
        change = np.zeros_like(images)
        if self.recipe.match_every and step % self.recipe.match_every == 0:
            change[:, 0] = projected(self.model, images[:, 0]) - images[:, 0]
        return change

    def _refine_maps(self, step: int, images: Array) -> None:
        """Data that lack the centre cannot correct the maps of a separate calibration."""
        if step % REFINE_EVERY == 0 and self.maps.shape[1] > 1 and has_centre(self.data.counts):
            self.maps = refined_maps(self.data, self.maps, images)

    def _fresh_noise(self, sigma: float) -> Array:
        return np.float32(sigma) * complex_normal(self.phase.shape, self.rng)

    def _separately(self, start: Array) -> Array:
        sigmas = np.geomspace(self.recipe.first_sigma, SIGMA_MIN, self.recipe.steps)
        moved = start
        for step, sigma in enumerate(sigmas):
            noisy = self._seen(moved + self._fresh_noise(sigma))
            clean = self._placed(np.concatenate(self.prior(list(noisy[:, None]), sigma, step)))
            if sigma < REFINE_BELOW_SIGMA:
                self._refine_maps(step, clean)
                self._follow_phase(clean)
            moved = self.data.solve(self.maps, clean, 0, self.recipe.cg_iterations)
            moved += self._toward_atoms(step, moved)
        return clean

    def _together(self, start: Array) -> Array:
        recipe, counts, noise = self.recipe, self.data.counts, max(self.noise, SIGMA_MIN / LAST_SIGMA)
        last = max(SIGMA_MIN, LAST_SIGMA * noise / np.sqrt(np.median(counts[counts > 0])))
        sigmas = last * max(1, recipe.first_sigma / last) ** np.linspace(1, 0, recipe.steps) ** CURVE
        estimates = deque[Array](maxlen=max(1, round(AVERAGED_SHARE * recipe.steps)))
        clean = moved = noisy = start
        for step, (sigma, following) in enumerate(zip(sigmas, [*sigmas[1:], 0], strict=True)):
            self._follow_phase(moved)
            basis = _principal(self._seen(clean))
            components = _denoised_together(self.prior, _mixed(basis, self._seen(noisy)), sigma, step)
            clean = self._placed(_mixed(basis.T, components))
            change = self._toward_atoms(step, clean)
            misfit = blurred(np.square(np.abs(change)).mean(0), MISFIT_WIDTH)
            clean += change / (1 + misfit * np.float32(MISFIT_WEIGHT / sigma**2))
            estimates.append(clean)
            if not following:
                break
            kept_noise = (noisy - clean) * np.float32(following / sigma)
            self._refine_maps(step, clean)
            damping = PRIOR_WEIGHT * (noise / following) ** 2
            moved = self.data.solve(self.maps, clean - kept_noise, damping, recipe.cg_iterations)
            noisy = clean + np.float32(OVERSHOOT) * (moved - clean) + kept_noise
        return np.mean(estimates, 0)

    def finished(self, images: Array) -> Array:
        """(contrasts, y, x), without the smooth phase that they share."""
        first = images[:, 0] * self.phase[0, 0].conj()
        return first * (np.linalg.norm(images, axis=1) / (np.abs(first) + np.float32(1e-20)))


def _texture(model: SignalModel, images: Array, rng: np.random.Generator) -> Array:
    """A random change of magnitudes, as strong as the detail of `images` (contrasts, y, x) that no atom explains."""
    magnitudes = np.abs(images)
    misfit = magnitudes - projected(model, magnitudes)
    variance = blurred(np.square(misfit - blurred(misfit, MISFIT_WIDTH)).mean(0), TEXTURE_WIDTH)
    deviations = np.sqrt(TEXTURE * variance + (MIN_TEXTURE * magnitudes) ** 2)
    return deviations * rng.standard_normal(images.shape, np.float32) * images / (magnitudes + np.float32(1e-20))


def _replica_errors(first: _Sampler, images: Array) -> Array:
    """What the sampler gets wrong in a simulated scan of `images`, with the same coils and noise.

    `images` lack the detail that their lines missed, so they would be easier than the real thing. Hence they are given
    some texture, and each contrast takes another's lines, mirrored.
    """
    truth, counts = images.copy(), first.data.counts
    truth[:, 0] += _texture(first.model, images[:, 0], first.rng)
    counts = np.roll(counts[:, ::-1], (1, 1 - counts.shape[1] % 2), (0, 1))
    data = CartesianData.simulated(first.maps, truth, counts, first.noise, first.rng)
    steps, unmeasured = first.recipe.steps, np.mean(counts == 0)
    if unmeasured < SPARSE:
        steps = max(min(steps, REPLICA_STEPS), round(REPLICA_SHARE * steps))
    second = replace(first, data=data, recipe=replace(first.recipe, steps=steps))
    errors = np.linalg.norm(second.run(), axis=1) - np.linalg.norm(truth, axis=1)
    return errors * np.float32(1 + SHORTFALL * unmeasured)


def sample(
    measured: CartesianSlice, prior: Prior, model: SignalModel, recipe: Recipe, seed: int
) -> tuple[Array, Array]:
    """Complex images (contrasts, y, x), and one draw of the errors that their magnitudes may have."""
    if not measured.kspace.any():  # there is no scale, so whatever the prior drew would look like signal
        return np.zeros(measured.counts.shape, np.complex64), np.zeros(measured.counts.shape, np.float32)
    scale, rng = _scale(measured, recipe), np.random.default_rng(seed)
    data, noise = CartesianData(measured.kspace * scale, measured.counts), measured.noise * float(scale)
    sampler = _Sampler(data, measured.maps, noise, prior, model, recipe, rng)
    found = sampler.run()
    images, errors = sampler.finished(found), _replica_errors(sampler, found)
    if recipe.joint and not measured.counts.all():
        # The prior draws tissues toward one another, and does so again in the replica.
        magnitudes = np.abs(images)
        images *= (1 - BIAS_SHARE * shared_errors(magnitudes, errors) / (magnitudes + np.float32(1e-10))).clip(0)
    return images / scale, errors / scale
