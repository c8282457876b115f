"""The angle step of a scan that stores no trajectory: chosen by the data, and checked again while the scan runs."""

from collections import deque
from typing import Literal, NamedTuple, get_args

import numpy as np

from ...mrd.header import Header
from ...mri.arrays import Array
from ...mri.radial.angle_search import channel_pattern, misfit, ring_samples, step_error
from ...mri.radial.trajectory import GOLDEN_ANGLE_DEG, tiny_golden_angle_deg

Numbering = Literal["auto", "slices", "scan", "counter", "arrival"]
NUMBERINGS: tuple[Numbering, ...] = get_args(Numbering)  # the columns of a spoke's indices

NEAR_CYCLES = 6  # per field of view: the samples around the echo that are kept
MIN_SPOKES = 10
MIN_VALUES = 80  # two a spoke and channel
SEARCH_SPOKES = 40  # from here on, any step is tried
BLOCK = 80  # spokes: the longest wait, and the first and the newest that are compared later
MAX_UNIFORM_SPOKES = 1024  # a slow uniform step shows only once it has gone round
LAST_REFUSAL_SPOKES = 320
GOOD_FIT, NO_FIT = 0.3, 0.45  # of `misfit`; ten spokes at random angles leave 0.65
MARGIN = 1.5  # by which one misfit must beat another
EARLY_MARGIN = 1.3  # by which any step at all may beat the chosen one, while more spokes will come
MIN_ARC_DEG = 150  # along a shorter one, any slow step fits
CHECK_GROWTH = 1.5
NOISE_DEG = 1.0  # of a measured turn of the image, as a patient breathes
MIN_STEADY_CHANNELS = 4  # with fewer, that turn is less certain
NOTICED_DEG = 3.0
MIN_ALIKE = 0.99  # the mean cosine between two sets of angles, which then differ by about 8 degrees
MIN_NEAR_SAMPLES = 5  # around k = 0: the centre, and two on each side
MAX_HEADER_NUMBERS = 64  # that are tried as the step, since each takes time
THREE_DECIMALS_DEG = 1e-3
ROUNDING_DEG = 0.5  # of an angle that was given in whole degrees
CLEAR_TURN = 2  # times its noise, for a turn of the image to justify a step that is in no list
_REMEDY = "set Trajectory.angle_increment_deg"
_GOLDEN = [tiny_golden_angle_deg(order) for order in range(1, 11)]
# Smaller ones, and those of a full turn, such as 137.508 degrees.
_RARE_GOLDEN = [tiny_golden_angle_deg(n) for n in range(11, 21)] + [2 * tiny_golden_angle_deg(n) for n in range(2, 21)]
_ROUNDED_GOLDEN = [round(angle, digits) for angle in _GOLDEN + _RARE_GOLDEN for digits in (1, 2)]


class AngleStep(NamedTuple):
    increment_deg: float
    wrap_deg: float = 360
    numbering: Numbering = "auto"

    def numbers(self, indices: Array) -> Array:
        return indices[:, NUMBERINGS.index(self.numbering)]

    def angles(self, indices: Array) -> Array:
        return self.numbers(indices) * self.increment_deg % self.wrap_deg


def _errors(ring: Array, indices: Array, steps: list[AngleStep], smooth: bool = False) -> Array:
    return misfit(ring, np.array([step.angles(indices) for step in steps]), smooth)


def _any_steps(numbers: Array) -> Array:
    """So close together that the last spoke moves by 10 degrees from one to the next."""
    spacing = max(0.1, 10 / max(1, np.ptp(numbers)))
    return np.arange(spacing, 180, spacing)


def _alike(one: Array, other: Array) -> bool:
    """Whether two sets of angles differ only by a turn or a mirror, which no data can show."""
    return max(abs(np.exp(1j * np.deg2rad(one + sign * other)).mean()) for sign in (1, -1)) > MIN_ALIKE


class AngleStepFinder:
    """`step` is None until the spokes given to `add` settle it. The other arguments are what the operator has set.

    `takes_turns` says that other planes came just before, so that the angle may run on from theirs.
    """

    def __init__(
        self,
        header: Header,
        increment_deg: float | None,
        wrap_deg: float | None,
        numbering: Numbering,
        takes_turns: bool,
    ) -> None:
        self.header, self._given, self._takes_turns = header, increment_deg, takes_turns
        self._wraps = [wrap_deg] if wrap_deg else [360.0, 180.0]
        self._numberings = list(NUMBERINGS[:-1]) if numbering == "auto" else [numbering]
        self.step: AngleStep | None = None
        self.notices: list[str] = []
        self.has_jumped = False  # the last spokes changed the step by so much that earlier images were wrong
        self._n_unused = 0  # of the newest spokes, which no image holds yet
        self._telling = False  # whether the data, and not only the header, spoke for the step
        self._n_offered = 0
        self._latest = np.zeros(len(NUMBERINGS), int)  # the last spoke's indices
        self.forget()

    def forget(self) -> None:
        """Spokes of another plane cannot be compared with those so far."""
        self._first: list[tuple[Array, Array]] = []
        self._newest: deque[tuple[Array, Array]] = deque(maxlen=BLOCK if self.step else MAX_UNIFORM_SPOKES)
        self._count, self._check_at = 0, MIN_SPOKES
        self._suspected: float | None = None  # the increment that the last check pointed to

    def add(self, kspace: Array, radii: Array, indices: Array, last: bool) -> None:
        """Take in spokes (channels, spokes, samples) at `radii` cycles per field of view."""
        near = np.flatnonzero(np.abs(radii) <= NEAR_CYCLES)
        if len(near) < MIN_NEAR_SAMPLES:
            raise ValueError("the readouts cover far less than the recon field of view; check the header")
        if self._first and self._first[0][0].shape != (len(kspace), len(near)):
            self.forget()
        self._radii, self._n_offered = radii[near], self._n_offered + len(indices)
        if (samples := kspace[..., near[0] : near[-1] + 1].copy()).any():
            for spoke in zip(samples.swapaxes(0, 1), indices, strict=True):
                (self._first if len(self._first) < BLOCK else self._newest).append(spoke)
            self._count += len(indices)
        self.has_jumped, self._n_unused = False, len(indices) if self.step else self._count
        have_parted = bool(len(indices)) and self._numberings_part(indices)
        if self.step is None:
            self._settle(last)
        elif (have_parted or self._count >= self._check_at) and self._count >= MIN_SPOKES:
            self._check_at = max(self._check_at, int(CHECK_GROWTH * self._count))
            self._review(self.step)

    def _held(self, most: int | None = None) -> tuple[Array, Array]:
        samples, indices = zip(*[*self._first, *self._newest][:most], strict=True)
        return ring_samples(np.stack(samples, 1), self._radii), np.array(indices)

    def _numberings_part(self, indices: Array) -> bool:
        """Whether the ways of counting that are still open have just moved against each other."""
        if self._count > LAST_REFUSAL_SPOKES:
            return False
        moves, self._latest = indices[-1] - self._latest, indices[-1]
        return len({moves[NUMBERINGS.index(name)] for name in self._numberings}) > 1

    def _distinct(self, indices: Array) -> list[Numbering]:
        counts = {AngleStep(0, numbering=name).numbers(indices).tobytes(): name for name in reversed(self._numberings)}
        return sorted(counts.values(), key=NUMBERINGS.index)

    def _forms(self, increments: list[float], indices: Array) -> list[AngleStep]:
        """The likelier first."""
        numberings = self._distinct(indices)
        return [AngleStep(step, wrap, name) for wrap in self._wraps for name in numberings for step in increments]

    def _told(self) -> list[float]:
        """The header's numbers that may be the step. To three decimals, a golden angle is meant exactly."""
        values = [value for value in self.header.user_numbers[:MAX_HEADER_NUMBERS] if 0 < value < 360]
        return [
            next((g for g in _GOLDEN + _RARE_GOLDEN if abs(g - value) < THREE_DECIMALS_DEG), value) for value in values
        ]

    def _n_uniform(self) -> int:
        n_lines = self.header.limit("kspace_encoding_step_1") + 1
        return n_lines if 4 < n_lines <= MAX_UNIFORM_SPOKES else 0

    def _uniform(self) -> list[float]:
        return [180 / count, 360 / count] if (count := self._n_uniform()) else []

    def _settle(self, last: bool) -> None:
        patience = BLOCK if self._given is not None else max(BLOCK, self._n_uniform())
        final = last or self._count >= patience or self._n_offered > LAST_REFUSAL_SPOKES + patience
        if self._takes_turns and not final and self._awaits_second_turn():
            return
        if self._given is not None:
            self._adopt(AngleStep(self._given, self._wraps[0], self._numberings[0]))
            if self.step and self._count >= MIN_SPOKES:
                self._review(self.step)
            return
        if self._count >= MIN_SPOKES and (final or self._count >= self._check_at):
            self._check_at = self._count + 1 if self._count < SEARCH_SPOKES else int(CHECK_GROWTH * self._count)
            self._choose(*self._held(), final)
        if final and not self.step:
            raise ValueError(
                f"the spokes carry no trajectory, and neither header nor data give the angle step; {_REMEDY}"
            )

    def _awaits_second_turn(self) -> bool:
        """Within one turn, a count that runs on through the other planes would only turn the image."""
        if not self._first:
            return True
        indices = np.array([each for _, each in self._first])[:, [NUMBERINGS.index(n) for n in self._numberings[:3]]]
        offsets = indices - indices[:, :1]
        return bool(offsets.any() and not np.ptp(offsets, axis=0).any())

    def _adopt(self, step: AngleStep) -> None:
        self.step, self._newest = step, deque(self._newest, maxlen=BLOCK)

    def _choose(self, ring: Array, indices: Array, final: bool) -> None:
        usual = self._forms(self._told() + _GOLDEN + self._uniform(), indices)
        self._telling = ring.size >= MIN_VALUES  # ten spokes of one coil fit several tiny angles about equally well
        if self._telling and (step := self._clear_best(ring, indices, usual, False)):
            self._adopt(step)
            return
        golden = AngleStep(GOLDEN_ANGLE_DEG, self._wraps[0], self._numberings[0])
        if self.header.trajectory == "goldenangle":
            least = self._least(ring, indices, golden)
            if _errors(ring, indices, [golden])[0] <= min(_bound(least), least + 0.25):
                self._telling = False
                self._adopt(golden)  # the header's word, which the data do not contradict
                return
        if ring.shape[1] > 1 and self._telling and (final or self._count >= SEARCH_SPOKES):
            self._search(ring, indices, usual, final)

    def _search(self, ring: Array, indices: Array, usual: list[AngleStep], final: bool) -> None:
        """Among all steps that take the spokes through a full turn. One channel cannot tell so many apart."""
        early_ring, early = self._held(SEARCH_SPOKES)
        # Uniform angles with every second spoke reversed.
        found = self._forms([180 - step for step in self._uniform()], indices)
        for form in self._forms([0], indices):
            numbers = form.numbers(early)
            span, grid = np.ptp(numbers), _any_steps(numbers)
            rough = grid[misfit(early_ring, np.outer(grid, numbers) % form.wrap_deg, smooth=True).argmin()]
            # Folded, a step and its supplement are mirror images but for the first spoke.
            guesses = [rough, 180 - rough] if form.wrap_deg == 180 else [rough]
            for increment in guesses if rough * span >= 360 else []:
                step = form._replace(increment_deg=increment)
                increment += step_error(channel_pattern(ring), step.angles(indices), step.numbers(indices))[0]
                found.append(form._replace(increment_deg=self._rounded(increment, np.ptp(form.numbers(indices)))))
        if best := self._clear_best(ring, indices, usual + found, final):
            self._adopt(best)
            if best not in usual:
                self.notices.append(
                    f"the data show an angle step of {best.increment_deg:.6g} degrees. They cannot tell it from "
                    f"{360 - best.increment_deg:.6g}, which mirrors the image; to be sure, {_REMEDY}"
                )

    def _rounded(self, increment_deg: float, span: float) -> float:
        """The likeliest value that would turn the image no more than a measurement does, over `span` spokes."""
        tolerance = NOISE_DEG / max(1, span)
        known = min(self._told() + _GOLDEN + _RARE_GOLDEN + self._uniform(), key=lambda k: abs(k - increment_deg))
        rounded = (round(float(increment_deg), digits) for digits in range(12))
        return next(value for value in (known, *rounded, increment_deg) if abs(value - increment_deg) <= tolerance)

    def _least(self, ring: Array, indices: Array, step: AngleStep, smooth: bool = False) -> float:
        """The misfit that the best of all steps would leave."""
        numbers = step.numbers(indices)
        free = step.increment_deg + np.linspace(-1, 1, 41) * 90 / max(1, np.ptp(numbers))
        if len(numbers) <= BLOCK:
            free = np.concatenate([free, _any_steps(numbers)])
        angles = np.concatenate([np.outer(free, numbers) % wrap for wrap in {step.wrap_deg, self._wraps[0]}])
        return float(misfit(ring, angles, smooth).min())

    def _clear_best(self, ring: Array, indices: Array, steps: list[AngleStep], final: bool) -> AngleStep | None:
        errors = _errors(ring, indices, steps, smooth=True)
        best = steps[int(np.flatnonzero(errors <= errors.min() * 1.1 + 1e-3)[0])]
        close = (step for step, error in zip(steps, errors, strict=True) if error <= MARGIN * errors.min())
        if errors.min() > GOOD_FIT or not all(_alike(step.angles(indices), best.angles(indices)) for step in close):
            return None
        if best.increment_deg * np.ptp(best.numbers(indices)) < MIN_ARC_DEG:
            return None
        # A few spokes fit many steps nearly as well, and more of them cost only a wait.
        least = self._least(ring, indices, best, smooth=True)
        return best if errors.min() <= (MARGIN if final else EARLY_MARGIN) * least + 0.002 else None

    def _review(self, step: AngleStep) -> None:
        ring, indices = self._held()
        forms = [step, *self._forms([step.increment_deg], indices)]
        errors = _errors(ring, indices, forms)
        if errors.min() < GOOD_FIT and ring.size >= MIN_VALUES:
            self._narrow(forms, errors, indices)
            if errors[0] > _beaten(errors.min()):
                self._change(step, forms[int(errors.argmin())], indices)
                return
        if self._count >= 2 * MIN_SPOKES and abs(step.increment_deg) * min(self._count, BLOCK) >= 2 * MIN_ARC_DEG:
            self._watch_drift(step, ring, indices)

    def _narrow(self, forms: list[AngleStep], errors: Array, indices: Array) -> None:
        """Give up the ways of counting and folding that the data have refuted."""
        alive = [form for form, error in zip(forms, errors, strict=True) if error <= _beaten(errors.min())]
        self._wraps = [wrap for wrap in self._wraps if any(form.wrap_deg == wrap for form in alive)]
        counts = {form.numbers(indices).tobytes() for form in alive}
        self._numberings = [n for n in self._numberings if AngleStep(0, 0, n).numbers(indices).tobytes() in counts]

    def _watch_drift(self, step: AngleStep, ring: Array, indices: Array) -> None:
        """A step that is slightly wrong turns the newest spokes against the first."""
        angles, numbers = step.angles(indices), step.numbers(indices)
        error_deg, left = step_error(channel_pattern(ring), angles, numbers)
        corrected, by_spoke = angles + error_deg * numbers, ring.reshape(2, len(angles), -1)
        parts = np.array_split(np.arange(len(angles)), max(2, len(angles) // (2 * MIN_SPOKES)))
        both = np.array([corrected, angles])
        alone = [misfit(by_spoke[:, part].reshape(2 * len(part), -1), both[:, part]).min() for part in parts]
        together, uncorrected = misfit(ring, both)
        is_changed = together > 2 * np.median(alone) + 0.05
        if (is_changed or together > GOOD_FIT) and self._given is None and self._n_offered <= LAST_REFUSAL_SPOKES:
            self._refuse_if_wrong(step, by_spoke, indices, parts[-2:], min(alone[-2:]))
        if is_changed:  # the anatomy, as with a plane that was not announced
            self.forget()
            return
        span, measured = max(1, np.ptp(numbers)), step.increment_deg + error_deg
        suspected, self._suspected = self._suspected, measured
        noise_deg = NOISE_DEG * max(1, MIN_STEADY_CHANNELS / ring.shape[1])
        # Movement turns an image once; a wrong step goes on turning it.
        is_steady = suspected is not None and abs(suspected - measured) < abs(error_deg) / 3
        if left < GOOD_FIT and (uncorrected > _bound(together) or (is_steady and abs(error_deg) * span > noise_deg)):
            increment = self._rounded(measured, 2 * span)
            if increment != step.increment_deg and self._may_become(increment, abs(error_deg) * span / noise_deg):
                self._change(step, step._replace(increment_deg=increment), indices)

    def _may_become(self, increment_deg: float, turn_over_noise: float) -> bool:
        is_golden = increment_deg in _GOLDEN + _RARE_GOLDEN
        if self._given is not None:  # the operator's word stands, unless it is a rounded golden angle
            return is_golden and abs(increment_deg - self._given) < ROUNDING_DEG
        return is_golden or increment_deg in self._told() + _ROUNDED_GOLDEN or turn_over_noise > CLEAR_TURN

    def _refuse_if_wrong(
        self, step: AngleStep, by_spoke: Array, indices: Array, parts: list[Array], left: float
    ) -> None:
        """A change of plane spoils at most one of the newest `parts`, the better of which has the misfit `left`."""
        rings = [by_spoke[:, part].reshape(2 * len(part), -1) for part in parts]
        least = min(self._least(ring, indices[part], step) for ring, part in zip(rings, parts, strict=True))
        if left > _bound(least) or (left > NO_FIT and self._telling):
            raise ValueError(f"later spokes do not fit the angle step of {step.increment_deg:.3f} degrees; {_REMEDY}")

    def _change(self, old: AngleStep, new: AngleStep, indices: Array) -> None:
        self.step, self._suspected = new, None
        used = indices[: max(0, len(indices) - self._n_unused)]
        off_deg = np.abs((new.angles(used) - old.angles(used) + 180) % 360 - 180).max(initial=0)
        self.has_jumped = bool(off_deg > NOTICED_DEG)
        if old.increment_deg != new.increment_deg and self.has_jumped:
            fact, remedy = f"an angle step of {new.increment_deg:.6g} degrees, not {old.increment_deg:.6g}", _REMEDY
        elif self.has_jumped:
            fact = "another way of counting or folding the angles"
            remedy = f"set Trajectory.spoke_index={new.numbering} and Trajectory.wrap_deg={new.wrap_deg:g}"
        else:
            return
        self.notices.append(
            f"the data show {fact}, so earlier images have spokes up to {off_deg:.0f} degrees off; {remedy}"
        )


def _bound(least: float) -> float:
    """The most misfit that the true step may leave, where the best of all leaves `least`."""
    return 2 * least + 0.02


def _beaten(least: float) -> float:
    return MARGIN * least + 0.01
