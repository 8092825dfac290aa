"""Newton's method on the modified profile likelihood, in which the effects are at their best for the coefficients."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from countfit.errors import ConvergenceError
from countfit.latent.absorbed.grouped_rows import GroupedRows, SchurComplement
from countfit.latent.absorbed.modification import Modification, ModificationAt
from countfit.latent.absorbed.newton_run import AbsorbedNewtonRun
from countfit.latent.absorbed.optimum import Projection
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
    """A point with its best effects. `sums` are of the modified likelihood, and `penalty` is the term in those."""

    free: Array
    effects: Array
    complement: SchurComplement
    sums: Sums
    penalty: float


class ModifiedRun:
    """The search for the maximum of a modified profile likelihood. Effects go with the columns of `grouped.blocks`."""

    def __init__(
        self, modification: Modification, grouped: GroupedRows, likelihood: Likelihood, scales: Scales, effects: Array
    ) -> None:
        self._modification = modification
        self._effects_run = AbsorbedNewtonRun(grouped, likelihood, scales, holds_coefficients=True)
        self._first_effects = effects
        self._last: Profiled | None = None

    def maximum(self, start: Array) -> tuple[Profiled, bool]:
        """The maximum, and whether it is only a point on the way to a limit."""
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
        run = self._effects_run
        effects = self._first_effects
        if self._last is not None:
            effects = self._last.effects - (free - self._last.free) @ self._last.complement.slopes
        iterates = islice(run.iterates(free, effects), MOST_STEPS)
        best = next((each for each in iterates if each.converged or each.size < PROFILED_STEP), None)
        if best is None:
            return Sums(-np.inf, np.zeros(len(free)), np.eye(len(free)))
        effects = run.split(best.free + best.step)[1]
        complement = run.refined()
        projection = Projection(complement.system, complement.slopes)
        term = ModificationAt(self._modification, run.grouped, run.likelihood, free, effects, projection)
        value, gradient, information = complement.sums
        sums = Sums(value + best.decrement / 2 + term.value, gradient + term.gradient, information + term.information)
        self._last = Profiled(free, effects, complement, sums, term.value)
        return sums
