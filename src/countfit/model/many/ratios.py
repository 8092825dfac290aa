"""Likelihood-ratio tests and profile bounds, for all the models of a batch at once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from countfit.design.design import Design
from countfit.families import Family
from countfit.model.many.batch import starting_points
from countfit.model.many.models import Batch
from countfit.numerics.linear import pivot_columns
from countfit.numerics.threads import ordered_map
from countfit.numerics.types import Array
from countfit.solver.batched import FinalPoints, Stack, StepScalings, supremum

# A bound is found when the log of the likelihood-ratio statistic is this near its target.
BOUND_TOLERANCE = 1e-7
# A statistic below this is mostly the error of convergence, and doesn't show how far away the bound is.
FAINT_RATIO = 1e-6
# The first step towards a bound moves no predictor by more than this. The limit doubles with each further step.
FIRST_BOUND_STEP = 2.0
MOST_BOUND_STEPS = 30


@dataclass(frozen=True)
class Profiles:
    """The likelihoods of a stack of models, with their `start` (B, P) and their highest values `peak` (B,)."""

    design: Design
    family: Family
    stack: Stack
    start: Array
    scalings: StepScalings
    peak: Array

    @classmethod
    def of(cls, design: Design, family: Family, stack: Stack) -> "Profiles":
        start, scalings = starting_points(design, family, stack)
        maxima = supremum(family, stack, start, scalings)
        return cls(design, family, stack, start, scalings, np.where(maxima.settled, maxima.value, np.nan))

    def take(self, models: Array) -> "Profiles":
        """The profiles of the `models` at these increasing positions."""
        stack = self.stack.take(models)
        scalings = self.scalings.take(models)
        return replace(self, stack=stack, start=self.start[models], scalings=scalings, peak=self.peak[models])

    def ratios(self, j: int) -> Array:
        """Twice the fall in each log-likelihood when coefficient j is zero; NaN where no maximum was reached."""
        return self._held(j, np.zeros(len(self.peak)), self.start)[0]

    def bounds(self, j: int, signs: Array, targets: Array) -> Array:
        """The values of coefficient j, which is infinite with these `signs`, at which the ratio is `targets`.

        The ratio falls to zero like an exponential, so Newton's method is applied to its logarithm.
        """
        count = len(signs)
        found = np.full(count, np.nan)
        values = np.zeros(count)
        longest = FIRST_BOUND_STEP / (self.scalings.sensitivity[:, j] * self.design.scales[j])
        free = self.start.copy()
        active = np.arange(count)
        for _ in range(MOST_BOUND_STEPS):
            ratios, points = self.take(active)._held(j, values[active], free[active])
            free[active] = points.free
            gaps = np.log(targets[active] / ratios)
            slopes = -2 * points.gradient[:, j] * self.design.scales[j] / ratios
            steps = np.where(ratios < FAINT_RATIO, -signs[active] * np.inf, gaps / slopes)
            values[active] += np.clip(steps, -longest[active], longest[active])
            longest *= 2
            is_found = np.abs(gaps) < BOUND_TOLERANCE
            found[active[is_found]] = values[active[is_found]]
            active = active[~is_found & ~np.isnan(steps)]
            if not len(active):
                break
        return found

    def under(self, contrasts: Array, targets: Array, near: Array) -> tuple[Array, FinalPoints]:
        """The likelihood ratios, and the best points, with functions (q, P) of the user's coefficients at `targets`."""
        inner = self.design.from_user(contrasts)
        # These of the solver's coefficients follow the others, so as to keep the functions where they are.
        following = pivot_columns(contrasts)
        moves = np.linalg.inv(inner[:, following])
        start = near.copy()
        start[:, following] += (targets - near @ inner.T) @ moves.T
        directions = np.eye(self.design.size)
        directions[following] -= moves @ inner
        points = supremum(self.family, self.stack, start, self.scalings, np.delete(directions, following, axis=1))
        return np.where(points.settled, np.maximum(2 * (self.peak - points.value), 0.0), np.nan), points

    def _held(self, j: int, values: Array, near: Array) -> tuple[Array, FinalPoints]:
        """The same, with the user's coefficient j held at `values`."""
        return self.under(np.eye(self.design.size)[[j]], values[:, None], near)


def profile_all(batches: Iterable[Batch], tested: Array, signs: Array, targets: Array) -> tuple[Array, Array]:
    """The likelihood ratios of the `tested` coefficients, and the bounds of those whose `signs` aren't zero.

    All are (models, coefficients shown), and a bound is where the ratio reaches `targets`. The rest is NaN.
    """
    ratios = np.full(tested.shape, np.nan)
    bounds = np.full(tested.shape, np.nan)

    def fill(numbers: Array, profiles: Profiles, positions: Array) -> None:
        for column, j in enumerate(positions.tolist()):
            if len(some := np.flatnonzero(tested[numbers, column])):
                ratios[numbers[some], column] = profiles.take(some).ratios(j)
            if len(some := np.flatnonzero(signs[numbers, column])):
                place = (numbers[some], column)
                bounds[place] = profiles.take(some).bounds(j, signs[place], targets[place])

    _for_each(batches, np.asarray(tested.any(axis=1)), fill)
    return ratios, bounds


def hypothesis_ratios(batches: Iterable[Batch], tested: Array, contrasts: Array, targets: Array) -> Array:
    """Each `tested` model's likelihood ratio for functions (q, shown) of its coefficients. The rest is NaN."""
    ratios = np.full(len(tested), np.nan)

    def fill(numbers: Array, profiles: Profiles, positions: Array) -> None:
        in_full = np.zeros((len(targets), profiles.design.size))
        in_full[:, positions] = contrasts
        ratios[numbers] = profiles.under(in_full, targets, profiles.start)[0]

    _for_each(batches, tested, fill)
    return ratios


def _for_each(batches: Iterable[Batch], wanted: Array, fill: Callable[[Array, Profiles, Array], None]) -> None:
    """Call `fill` with the numbers and profiles of each batch's `wanted` models, and the positions that they show."""

    @np.errstate(all="ignore")
    def of_batch(batch: Batch) -> None:
        numbers, stack = batch.stack()
        if not len(chosen := np.flatnonzero(wanted[numbers])):
            return
        design = batch.rows.design
        constants = design.constant_positions
        positions = np.delete(np.arange(design.size), constants)
        if batch.shown is not None:
            positions = positions[batch.shown]
        fill(numbers[chosen], Profiles.of(design, batch.family, stack.take(chosen)), positions)

    # Each batch writes to rows of its own.
    list(ordered_map(of_batch, list(batches)))
