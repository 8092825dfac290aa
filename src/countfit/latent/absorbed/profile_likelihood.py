"""The profile likelihood of the coefficients, in which the effects are at their best, with any modification."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from countfit.errors import ConvergenceError
from countfit.latent.absorbed.grouped_rows import GroupedRows, SchurComplement
from countfit.latent.absorbed.modification import Modification, ModificationAt
from countfit.latent.absorbed.newton_run import AbsorbedNewtonRun
from countfit.latent.absorbed.optimum import AbsorbedOptimum, Projection
from countfit.latent.absorbed.tolerances import MODIFIED_GAIN, PROFILED_STEP
from countfit.numerics.types import Array
from countfit.solver import newton
from countfit.solver.accumulate import Sums
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Scales

MOST_STEPS = 100
# A step that gains nothing but moves a predictor by this much is on the way to a limit.
DIVERGING_STEP = 0.1


class Profiled(NamedTuple):
    """A point with its best effects. `sums` include any modification, whose value is the `penalty`."""

    free: Array
    effects: Array
    complement: SchurComplement
    sums: Sums
    penalty: float


class ProfileLikelihood:
    """The profile likelihood as a function of the free coefficients. Effects go with the columns of `grouped.blocks`.

    The search for the best effects starts from those at the last point, and at first from `start(free)`.
    """

    def __init__(
        self,
        modification: Modification | None,
        grouped: GroupedRows,
        likelihood: Likelihood,
        scales: Scales,
        start: Callable[[Array], Array],
    ) -> None:
        self._modification = modification
        self._effects_run = AbsorbedNewtonRun(grouped, likelihood, scales, holds_coefficients=True)
        self._start = start
        self._last: Profiled | None = None

    @classmethod
    def near(cls, optimum: AbsorbedOptimum, modification: Modification | None, scales: Scales) -> "ProfileLikelihood":
        """That of the rows that aren't at a limit, for use near their maximum."""
        grouped = optimum.finite

        def start(free: Array) -> Array:
            point = optimum.ordinary.subspace.point(free)
            return np.asarray(optimum.effects_at(point) + grouped.shift(point))

        return cls(modification, grouped, optimum.ordinary, scales, start)

    def at(self, free: Array, order: int = 2) -> Profiled | None:
        """The point, or None if it has no best effects. Of `order` 1, its information leaves out the modification's."""
        run = self._effects_run
        if self._last is None:
            effects = self._start(free)
        else:
            effects = self._last.effects - (free - self._last.free) @ self._last.complement.slopes
        iterates = islice(run.iterates(free, effects), MOST_STEPS)
        best = next((each for each in iterates if each.converged or each.size < PROFILED_STEP), None)
        if best is None:
            return None
        effects = run.split(best.free + best.step)[1]
        complement = run.refined()
        value, gradient, information = complement.sums
        penalty = 0.0
        if self._modification is not None:
            projection = Projection(complement.system, complement.slopes)
            term = ModificationAt(self._modification, run.grouped, run.likelihood, free, effects, projection, order)
            penalty = term.value
            gradient = gradient + term.gradient
            information = information + term.information if order == 2 else information
        sums = Sums(value + best.decrement / 2 + penalty, gradient, information)
        self._last = Profiled(free, effects, complement, sums, penalty)
        return self._last

    def maximum(self, start: Array) -> tuple[Profiled, bool]:
        """The maximum by Newton's method, and whether it is only a point on the way to a limit."""
        scaling = self._effects_run.scaling
        for current in islice(newton.iterates(self._objective, start, scaling), MOST_STEPS):
            if current.decrement < MODIFIED_GAIN * scaling.loglik_scale:
                assert self._last is not None
                return self._last, current.size > DIVERGING_STEP or current.factor is None
        raise ConvergenceError(
            "The correction for the bias from the absorbed effects didn't converge. The levels may have too few rows: "
            "use a random effect, as in (1 | g), or correct=False for the uncorrected estimates."
        )

    def _objective(self, free: Array) -> Sums:
        found = self.at(free)
        return Sums(-np.inf, np.zeros(len(free)), np.eye(len(free))) if found is None else found.sums
