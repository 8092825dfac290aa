"""A normal prior on some of the coefficients, as a penalty."""

from dataclasses import dataclass

from countfit.design.design import Design
from countfit.numerics.types import Array
from countfit.solver.accumulate import Sums
from countfit.solver.objective import PenaltyTerms
from countfit.solver.penalties.base import Penalty


@dataclass(frozen=True, eq=False)
class NormalPrior(Penalty):
    """The log-density of independent standard normal priors on `functions @ (coefficients - centre)`.

    The `functions` (q, P) and the `centre` (P,) are in the solver's coefficients, of which the prior keeps the
    `penalized` (P,) finite.
    """

    label = "a normal prior"
    functions: Array
    centre: Array
    penalized: Array

    def terms(self, design: Design) -> PenaltyTerms:
        return PenaltyTerms(self._at, self.penalized)

    def _at(self, point: Array) -> Sums:
        deviates = self.functions @ (point - self.centre)
        return Sums(-0.5 * float(deviates @ deviates), -deviates @ self.functions, self.functions.T @ self.functions)
