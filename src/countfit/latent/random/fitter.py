"""The fitter of a model with random effects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, cast

from countfit.design.rows import MemoryRows, Rows
from countfit.entries import Entry
from countfit.errors import DataError
from countfit.families import Family
from countfit.families.scale_parameter import is_linear_normal
from countfit.latent.base import PROPAGATION
from countfit.latent.fitter import Fitter, Refinement, Saved, Settings, Solution
from countfit.latent.random.covariance_factors import CovarianceFactors
from countfit.latent.random.effects import RandomEffects
from countfit.latent.random.fitted import Random
from countfit.latent.random.identifiability import check_identified
from countfit.latent.random.modes import GroupedBlock
from countfit.latent.random.newton_run import MixedOptimum
from countfit.latent.random.notes import doubt_note, refinement_note
from countfit.latent.random.problem import MixedProblem
from countfit.latent.random.quadrature_rules import points_for
from countfit.latent.random.refinement import refined
from countfit.latent.random.saving import read_random
from countfit.latent.random.scores import clusters_of_levels
from countfit.latent.random.structure import Structure
from countfit.latent.random.units import predictor_unit
from countfit.numerics.types import Array
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum
from countfit.solver.objective import PenaltyTerms
from countfit.solver.problem import Problem
from countfit.solver.recession import RecessionCone
from countfit.solver.subspace import Subspace

# Of the one block that holds all the rows, and of the effects' derivatives.
MOST_CELLS = 400_000_000


@dataclass(frozen=True, eq=False)
class RandomFitter(Fitter):
    """Maximizes the marginal likelihood. A refit starts from the effects `near`."""

    mixed: MixedProblem
    near: RandomEffects | None = None

    @classmethod
    def prepare(cls, rows: Rows, family: Family, settings: Settings) -> Self:
        if not isinstance(rows, MemoryRows):
            raise DataError("Random effects need the rows in memory. Read them with cf.read, and fit that table.")
        width = 40 + sum(layout.dense_size + layout.entries for layout in (*rows.design.layouts, *rows.design.random))
        _check_cells(rows.count * width, f"{rows.count:,} rows")
        block = rows.whole_block()
        structure = Structure.learn(rows.design, block)
        unit = predictor_unit(rows, family)
        structure = replace(structure, whitening=structure.whitening * unit)
        parameters = rows.design.size + len(structure.names) ** 2
        _check_cells(3 * structure.size * parameters, f"{structure.size:,} random effects")
        grouped = GroupedBlock.of(structure, block)
        # The integrand of a linear model with normal errors is normal, so Laplace's approximation is exact.
        points = 1 if is_linear_normal(family) else points_for(grouped, settings.quadrature)
        check_identified(grouped, family)
        for key in rows.design.spec.clusters:
            clusters_of_levels(grouped, key)
        may_switch = settings.quadrature is None and points == 1
        mixed = replace(
            _in_unit(MixedProblem.prepare(cls.fixed_problem(rows, family), grouped, points), unit),
            may_switch=may_switch,
        )
        return cls(mixed.fixed, settings, mixed)

    @staticmethod
    def fixed_problem(rows: Rows, family: Family) -> Problem:
        """The problem of the coefficients alone."""
        return Problem.prepare(rows, family)

    def on(self, rows: Rows, family: Family) -> Self:
        assert isinstance(rows, MemoryRows)
        own = self.problem.rows
        grouped = self.mixed.grouped
        if isinstance(own, MemoryRows) and rows.frame is own.frame and rows.positions is own.positions:
            grouped = replace(grouped, block=replace(grouped.block, outcome=rows.outcome()))
        else:
            grouped = replace(GroupedBlock.of(grouped.structure, rows.whole_block()), integrated=grouped.integrated)
        mixed = _in_unit(
            MixedProblem.prepare(self.fixed_problem(rows, family), grouped, self.mixed.points), self.problem.unit
        )
        return replace(self, problem=mixed.fixed, mixed=replace(mixed, is_refined=self.mixed.is_refined))

    def solve(
        self, subspace: Subspace | None = None, start: Array | None = None, scoring: bool = False, explore: bool = True
    ) -> Solution:
        return self._solution(self.mixed.solve(subspace, start, explore, self.near))

    def refined(self, optimum: Optimum) -> Refinement:
        optimum = cast(MixedOptimum, optimum)
        if is_linear_normal(self.problem.family):
            return Refinement()
        with self.mixed.holding_memory():
            mixed, finer, doubtful = refined(self.mixed, optimum)
        cautions = (doubt_note(doubtful),) if doubtful else ()
        if finer is optimum:
            return Refinement(cautions=cautions)
        note = refinement_note(mixed.grouped, optimum.points, finer.points)
        return Refinement(replace(self, mixed=mixed)._solution(finer), (note,), cautions)

    def kept_finite(self, optimum: Optimum, prior: Callable[[], PenaltyTerms], scale: float) -> Solution:
        mixed = replace(self.mixed, fixed=replace(self.mixed.fixed, penalty=prior()))
        return replace(self, mixed=mixed).solve(explore=False)

    def _solution(self, optimum: MixedOptimum) -> Solution:
        # Refits keep to the approximation that this fit ended with.
        mixed = replace(self.mixed, points=optimum.points, may_switch=False)
        by_default = self.settings.quadrature is None and not mixed.is_refined
        is_switched = optimum.points > 1 and len(optimum.effects.structure.names) > 1
        is_rescued = by_default and (is_switched or optimum.points == PROPAGATION)
        latent = Random(optimum.effects, optimum.points, (mixed, optimum), is_rescued)
        return Solution(replace(self, mixed=mixed, near=optimum.effects), optimum, latent)

    def with_points(self, points: int) -> Self:
        return replace(self, mixed=replace(self.mixed, points=points))

    def holding_deviation(self, column: int, deviation: float) -> Self:
        held = CovarianceFactors.holding(self.mixed.grouped.structure, column, deviation)
        return replace(self, mixed=replace(self.mixed, covariance_factors=held))

    @staticmethod
    def read(entry: Entry, likelihood: Likelihood, aliases: RecessionCone) -> Saved:
        likelihood, effects, points, covariance = read_random(entry, likelihood)
        return Saved(likelihood, Random(effects, points), {"joint_covariance": covariance})


def _in_unit(mixed: MixedProblem, unit: float) -> MixedProblem:
    return replace(mixed, fixed=replace(mixed.fixed, unit=unit))


def _check_cells(cells: int, cause: str) -> None:
    if cells > MOST_CELLS:
        raise DataError(
            f"With {cause}, this mixed model needs about {8 * cells / 1e9:.1f} GB of memory; the limit is "
            f"{8 * MOST_CELLS / 1e9:.1f} GB. Use fewer terms or a sample of the groups, or cluster= in its place."
        )
