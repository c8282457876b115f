"""The atom with the largest inner product, by a beam search through three levels of clusters."""

import numba
import numpy as np
from scipy.spatial import cKDTree

from ..arrays import Array
from ..compute.compiled import kernel
from ..compute.threads import parallel_map

BEAMS = 6, 12  # clusters kept at the first and the second level
N_SAMPLED = 9973  # atoms that give the principal axes


@numba.njit(inline="always")
def _score(members: Array, pixel: Array, scores: Array) -> None:
    """`members` is (contrasts + 1, n); its last row is minus half their squared length, so the nearest scores best."""
    for member in range(members.shape[1]):
        scores[member] = members[-1, member]
    for contrast in range(len(pixel)):
        value = pixel[contrast]
        for member in range(members.shape[1]):
            scores[member] += value * members[contrast, member]


@numba.njit(inline="always")
def _keep_best(scores: Array, count: int, first: int, best: Array, numbers: Array) -> None:
    """Insert members `first`, `first` + 1, ... into the falling list `best`."""
    least = best[-1]
    for member in range(count):
        if scores[member] > least:
            place = len(best) - 1
            while place and best[place - 1] < scores[member]:
                best[place], numbers[place] = best[place - 1], numbers[place - 1]
                place -= 1
            best[place], numbers[place] = scores[member], first + member
            least = best[-1]


@kernel
def _search(levels: tuple[Array, Array, Array], beams: Array, pixels: Array) -> Array:
    found = np.zeros(len(pixels), np.int64)
    scores = np.empty(max(levels[0].shape[2], levels[2].shape[2]), np.float32)
    best, numbers = np.empty(beams.max(), np.float32), np.zeros((4, beams.max()), np.int64)
    for number in range(len(pixels)):
        n_parents = 1
        for depth in range(3):
            level, kept, chosen = levels[depth], best[: beams[depth]], numbers[depth + 1]
            kept[:] = -1e30
            for parent in numbers[depth, :n_parents]:
                _score(level[parent], pixels[number], scores)
                _keep_best(scores, level.shape[2], parent * level.shape[2], kept, chosen)
            n_parents = beams[depth]
        found[number] = numbers[3, 0]
    return found


class Matcher:
    """For `atoms` (atoms, contrasts) of unit length. docs/benchmarks.md has how often it misses the very best."""

    def __init__(self, atoms: Array) -> None:
        fan = 1 << max(1, round(np.log2(len(atoms)) / 3))
        leaf = -(-len(atoms) // fan**2)
        filled = np.linspace(0, len(atoms) - 1, fan * fan * leaf).round().astype(int)
        # Equal runs of a balanced k-d tree's order are its nodes. Along the principal axes they are compact.
        turned = atoms[filled] @ np.linalg.eigh(np.cov(atoms[:: 1 + len(atoms) // N_SAMPLED].T, bias=True))[1]
        self._order = filled[cKDTree(turned, leafsize=leaf).indices]
        members, levels = atoms[self._order], []
        for count in leaf, fan, fan:
            grouped = members.reshape(-1, count, atoms.shape[1])
            rows = np.concatenate([grouped, -0.5 * np.square(grouped).sum(2, keepdims=True)], 2)
            levels.append(np.ascontiguousarray(rows.swapaxes(1, 2), np.float32))
            members = grouped.mean(1)
        self._levels = levels[2], levels[1], levels[0]
        self._beams = np.minimum([*BEAMS, 1], [fan, fan, 1])

    def __call__(self, pixels: Array) -> Array:
        """The number of each pixel's atom; `pixels` is (pixels, contrasts)."""
        unit = np.ascontiguousarray(pixels / (np.linalg.norm(pixels, axis=1, keepdims=True) + 1e-30), np.float32)
        parts = parallel_map(lambda part: _search(self._levels, self._beams, unit[part]), len(unit))
        return self._order[np.concatenate(parts)]
