"""The fitter of a model with absorbed effects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, cast

from countfit.design.design import Design
from countfit.design.rows import MemoryRows, Rows
from countfit.entries import Entry
from countfit.errors import DataError, counted
from countfit.families import Family
from countfit.latent.absorbed.fitted import Absorbed
from countfit.latent.absorbed.grouped_rows import GroupedRows
from countfit.latent.absorbed.levels import Factors
from countfit.latent.absorbed.modification import Modification, can_modify
from countfit.latent.absorbed.optimum import AbsorbedOptimum
from countfit.latent.absorbed.problem import AbsorbedProblem
from countfit.latent.absorbed.pseudo_events import with_pseudo_events
from countfit.latent.absorbed.saving import read_absorbed
from countfit.latent.absorbed.solve import solve_absorbed, with_coefficients_of
from countfit.latent.fitter import Fitter, Saved, Settings, Solution
from countfit.numerics.types import Array
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum
from countfit.solver.objective import PenaltyTerms
from countfit.solver.recession import RecessionCone
from countfit.solver.subspace import Subspace

# The solver holds about eight tables of levels by coefficients.
MOST_CELLS = 60_000_000


@dataclass(frozen=True, eq=False)
class AbsorbedFitter(Fitter):
    """Maximizes over the coefficients and the effects together. A refit starts from the effects of `near`.

    With a `modified_scale`, which is as in `Modification.at`, it maximizes the modified profile likelihood. The first
    fit to some rows sets the `modification`, and refits under a hypothesis keep it.
    """

    absorbed: AbsorbedProblem
    near: AbsorbedOptimum | None = None
    modified_scale: float | None = None
    modification: Modification | None = None

    @classmethod
    def prepare(cls, rows: Rows, family: Family, settings: Settings) -> Self:
        _check_factors(rows.design)
        absorbed = _problem(rows, family)
        return cls(absorbed.coefficients, settings, absorbed)

    def on(self, rows: Rows, family: Family) -> Self:
        absorbed = _problem(rows, family)
        near = self.near if rows.design.size == self.problem.rows.design.size else None
        return replace(self, problem=absorbed.coefficients, absorbed=absorbed, near=near, modification=None)

    def solve(
        self, subspace: Subspace | None = None, start: Array | None = None, scoring: bool = False, explore: bool = True
    ) -> Solution:
        optimum = solve_absorbed(self.absorbed, subspace, start, self.near, self.modification)
        solution = self._solution(optimum, self.modification)
        if self.modified_scale is None or self.modification is not None:
            return solution
        if not can_modify(self.problem.family) or not optimum.finite.rows.count:
            return solution
        return self._modified(optimum, self.modified_scale)

    def without_bias(self, scale: float) -> Solution:
        assert self.near is not None
        return self._modified(self.near, scale)

    def kept_finite(self, optimum: Optimum, prior: Callable[[], PenaltyTerms], scale: float) -> Solution:
        """The effects can take no `prior`, so pseudo-events keep them finite, and the coefficients too.

        If the mean's coefficients are finite, all stay as they are, since evenly spread events would shrink them.
        """
        optimum = cast(AbsorbedOptimum, optimum)
        fitter = replace(self.on(with_pseudo_events(self.absorbed, optimum, scale), self.problem.family), near=None)
        if optimum.likelihood.limit.directions[:, self.problem.rows.design.spans[0]].any():
            return fitter.solve()
        return fitter._solution(with_coefficients_of(optimum, fitter.absorbed), None)

    def _modified(self, maximum: AbsorbedOptimum, scale: float) -> Solution:
        """The maximum of the modified profile likelihood, given that of the likelihood."""
        modification = Modification.at(maximum, scale)
        optimum = solve_absorbed(self.absorbed, near=maximum, modification=modification)
        # The term is measured from its value here, so that this fit's value is its log-likelihood.
        modification = replace(modification, constant=-optimum.penalty)
        visits = (*maximum.visits, optimum.visits[-1])
        optimum = replace(optimum, value=optimum.value - optimum.penalty, penalty=0.0, visits=visits)
        return replace(self, modified_scale=scale)._solution(optimum, modification)

    def _solution(self, optimum: AbsorbedOptimum, modification: Modification | None) -> Solution:
        latent = Absorbed(optimum.effects, (self.absorbed, optimum), self.settings.expected, modification=modification)
        return Solution(replace(self, near=optimum, modification=modification), optimum, latent)

    @staticmethod
    def read(entry: Entry, likelihood: Likelihood, aliases: RecessionCone) -> Saved:
        likelihood, effects, known = read_absorbed(entry, likelihood, aliases)
        return Saved(likelihood, Absorbed(effects, known=known), {})


def _problem(rows: Rows, family: Family) -> AbsorbedProblem:
    assert isinstance(rows, MemoryRows)
    return AbsorbedProblem.prepare(GroupedRows.of(rows), family, Subspace.whole(rows.design))


def _check_factors(design: Design) -> None:
    factors = Factors.of(design)
    for key, size in zip(factors.keys, factors.sizes, strict=True):
        if size < 2:
            raise DataError(
                f"{design.groups[key].label!r} has one level in the rows used, so there is nothing to absorb. "
                "Take it out of absorb=."
            )
    if factors.size * (design.size + 2) > MOST_CELLS:
        raise DataError(
            f"The model is too large: {factors.size:,} absorbed levels with {counted(design.size, 'coefficient')}. The "
            f"limit is {MOST_CELLS:,} for levels x (coefficients + 2). Absorb the formula's factors too, or drop terms."
        )
