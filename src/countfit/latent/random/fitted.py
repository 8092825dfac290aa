"""The random effects of a fitted model. Its likelihood is the marginal one, and per-row results are at the modes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.table import Table
from countfit.design.design import Design
from countfit.design.rows import Block, MemoryRows, Rows
from countfit.design.spec import Spec
from countfit.errors import DataError, listing
from countfit.families.outcome import product
from countfit.families.residuals import flushed
from countfit.latent.base import PROPAGATION, Latent, RowVariance, VarianceSample, draws_by_block
from countfit.latent.random.components import components, level_effects
from countfit.latent.random.covariance_factors import CovarianceFactors
from countfit.latent.random.effects import GivenEffects, RandomEffects, with_effects
from countfit.latent.random.laplace import Adjoint
from countfit.latent.random.leverage import MixedLeverage
from countfit.latent.random.newton_run import MixedOptimum
from countfit.latent.random.notes import random_notes, switch_note
from countfit.latent.random.problem import RESCUE_POINTS, MixedProblem
from countfit.latent.random.quadrature_rules import finest, is_affordable
from countfit.latent.random.reml import MixedLikelihood
from countfit.latent.random.row_variance import MixedRowVariance, unseen_variance
from countfit.latent.random.saving import write_random
from countfit.latent.random.scores import MarginalScores
from countfit.latent.random.structure import Structure
from countfit.latent.random.vanishing_scale import least_log_scale, vanished_scale_notes
from countfit.latent.random.variance_samples import variance_samples
from countfit.latent.random.z_matrix import ZMatrix
from countfit.latent.state import FitState
from countfit.notes import Note
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver.constrained import freed
from countfit.solver.cox_reid import DETERMINANT_STEP, JointLikelihood, ProfilePoint
from countfit.solver.leverage import Leverage
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum
from countfit.solver.profile_bound import AboutMaximum
from countfit.solver.scores import Scores
from countfit.solver.subspace import Subspace, linear_predictors

OTHER_GROUPS = 'Use group="new" for a new group, or group="average" for the mean over all groups'


@dataclass(frozen=True, eq=False)
class Random(Latent):
    """Normal effects that were integrated out with this many `quadrature_points`.

    A fit has the problem that it `solved`, with the maximum, and a loaded model doesn't. One that `is_rescued` uses
    quadrature because Laplace's approximation had no maximum. `group` says which effects a new row gets, as
    `predict` documents it, and a `new_root` replaces the fitted root for the effects of new levels.
    """

    section = "random_effects"
    qualifier = "with random effects"

    effects: RandomEffects
    quadrature_points: int
    solved: tuple[MixedProblem, MixedOptimum] | None = None
    is_rescued: bool = False
    group: str = "known"
    new_root: Array | None = None

    @property
    def structure(self) -> Structure:
        return self.effects.structure

    @property
    def unseen_root(self) -> Array:
        """A root of the covariance of a new level's effects."""
        return self.effects.root if self.new_root is None else self.new_root

    @property
    def problem(self) -> MixedProblem:
        assert self.solved is not None
        return self.solved[0]

    @property
    def optimum(self) -> MixedOptimum:
        assert self.solved is not None
        return self.solved[1]

    # The fit as a whole

    @property
    def parameter_count(self) -> int:
        return len(CovarianceFactors.whole(self.structure))

    def df_left(self, fit: FitState) -> float:
        """An effect takes the share of a degree of freedom by which the rows have narrowed its prior."""
        effective = self.effects.prior.effective_levels(self.effects.factor.inverse)
        return max(fit.df_resid - float(effective.sum()), 1.0)

    @np.errstate(all="ignore")
    def loglik(self, fit: FitState) -> float:
        obs = self.problem.grouped.block.outcome
        rows = product(fit.family.row_loglik(obs, self.optimum.eta, 1.0), obs.freq).sum()
        return float(flushed(rows + self.optimum.gain))

    def null_deviance(self, fit: FitState) -> None:
        return None

    def notes(self, fit: FitState) -> list[Note]:
        notes = random_notes(fit.family, self.effects, self.points)
        notes += vanished_scale_notes(fit.family, self.effects, fit.nobs)
        return [switch_note(self.points), *notes] if self.is_rescued else notes

    def write(self, fit: FitState) -> dict[str, Any]:
        return write_random(fit.design, self.effects, self.points, fit.joint_covariance)

    # Uncertainty

    def information(self, optimum: Optimum) -> Array:
        return self.optimum.joint

    def scores(self, fit: FitState) -> Scores:
        return MarginalScores(self.problem.integral(self.optimum), fit.design)

    def information_columns(self, fit: FitState) -> tuple[Likelihood, Subspace]:
        return fit.likelihood, fit.leverage.likelihood.subspace

    def joint_likelihood(self, fit: FitState, likelihood: Likelihood, free: Array) -> JointLikelihood:
        return MixedLikelihood(self.problem, self.optimum, likelihood, free)

    def serial_df(self, fit: FitState, contrasts: Array) -> Array:
        count = len(fit.free)
        joint = self.joint_likelihood(fit, fit.likelihood.without_effects, fit.free)
        x = self.optimum.x
        joint(x)
        moves = DETERMINANT_STEP * np.eye(len(x))[count:]
        changes = [joint.coefficient_information(x + move) - joint.coefficient_information(x - move) for move in moves]
        precision = joint.coefficient_information(x) + self.penalty_precisions(fit)
        of_variances = linear.generalized_inverse(linear.generalized_inverse(self.optimum.joint)[count:, count:])
        point = ProfilePoint(x, moves, np.nan, of_variances, precision, np.array(changes) / (2 * DETERMINANT_STEP))
        return point.satterthwaite_df(contrasts)

    def penalty_precisions(self, fit: FitState) -> Array | float:
        """(F, F): what the penalty of any smooths adds to the coefficients' information."""
        return 0.0

    @np.errstate(all="ignore")
    def variance_samples(self, fit: FitState) -> list[VarianceSample]:
        return variance_samples(self.problem.grouped, fit.likelihood.subspace)

    @np.errstate(all="ignore")
    def unrestricted_score(self, fit: FitState) -> tuple[Array, Array]:
        """The information is the observed one, as the marginal likelihood has no other."""
        subspace = fit.problem.subspace
        count = len(subspace)
        whole = replace(self.optimum, likelihood=freed(self.optimum, subspace), free=np.zeros(count))
        integral = self.problem.integral(whole)
        # The variances are held: in expectation they are nearly orthogonal to the coefficients.
        information = integral.curvature()[0][:count, :count]
        if fit.family.has_scale_parameter:
            # A scale is exactly so. Its observed terms with them would inflate the statistic.
            is_scale = subspace.direction(np.eye(count))[:, fit.design.spans[-1]].any(axis=1)
            information = np.where(np.equal.outer(is_scale, is_scale), information, 0.0)
        return integral.gradient[:count], information

    def about_maximum(self, fit: FitState) -> AboutMaximum | None:
        """The gradient in a parameter on its boundary is always zero, so it wouldn't show a maximum leaving that."""
        effects = self.effects
        is_singular = np.linalg.matrix_rank(effects.root) < len(effects.root)
        if is_singular or any(each.is_on_boundary for each in effects.prior.autoregressions):
            return None
        return self.problem.about(self.optimum) if self.is_interior(fit) else None

    def leverage(self, fit: FitState) -> Leverage:
        precisions = self.penalty_precisions(fit)
        return MixedLeverage.of(self.problem.grouped, fit.likelihood, fit.free, self.effects, precisions)

    def effects_fitted_to(self, weights: Array) -> Callable[[Array], Array]:
        """The fit is shrunk by the effects' distribution, and is that of the first predictor's effects."""
        grouped = self.problem.grouped
        z_matrix = grouped.z_matrix
        root = self.effects.root
        structure = self.structure
        factor = grouped.pattern.factor(grouped.curvature(z_matrix.gram({(0, 0): weights}), root, self.effects.prior))
        assert factor is not None
        others = dict.fromkeys(structure.predictors, np.zeros(len(weights)))

        def fitted(weighted: Array) -> Array:
            totals = structure.apply(root.T, z_matrix.transposed_times(others | {0: weighted}))
            return z_matrix.times(structure.apply(root, factor.solve(totals)))[0]

        return lambda weighted: np.array([fitted(each) for each in weighted])

    def row_variance(self, fit: FitState) -> RowVariance:
        return MixedRowVariance(
            self.effects, self.group, self.unseen_root, fit.likelihood.subspace, fit.joint_covariance
        )

    # New rows

    def new_rows(self, design: Design, spec: Spec, table: Table) -> MemoryRows:
        if self.group in ("new", "average"):
            return super().new_rows(design, spec, table)
        if lacking := [name for node in spec.random_groups for name in node.names if name not in table]:
            raise DataError(f"The new data lack {listing(map(repr, lacking))}, which groups the rows. {OTHER_GROUPS}.")
        for term in spec.series_terms:
            if term.time and (
                lacking := [name for name in term.time.names if name in design.types and name not in table]
            ):
                raise DataError(
                    f"The new data lack {listing(map(repr, lacking))}, the time of {term.label}. {OTHER_GROUPS}."
                )
        rows = super().new_rows(design, spec.with_random_groups(), table)
        if self.group == "either":
            return rows
        for grouping in (each.groups for each in self.structure.groupings):
            if len(unseen := np.flatnonzero(grouping.codes(rows.group_codes(), rows.count) < 0)):
                raise DataError(
                    f"{grouping.label!r} has a level that the fit never saw in {rows.describe(unseen, len(unseen))}. "
                    f'{OTHER_GROUPS}; group="either" keeps the effects of the levels that it knows.'
                )
        return rows

    def for_typical_group(self, fit: FitState) -> Likelihood:
        """The likelihood without the effects, since the coefficients too compare rows of one group."""
        return fit.likelihood.without_effects

    def for_group(self, fit: FitState, group: str, root: Array | None) -> tuple[Latent, Likelihood]:
        values = self.effects.values if group == "either" else np.zeros(self.structure.size)
        likelihood = replace(fit.likelihood, effects=GivenEffects(self.effects.prior, values))
        return replace(self, group=group, new_root=root), likelihood

    def unseen_variance(self, block: Block) -> Array:
        return unseen_variance(self.effects, self.group, self.unseen_root, block)

    # Simulation

    def simulate(self, fit: FitState, rows: Rows, rng: np.random.Generator, n: int) -> Array:
        """Each draw has new effects for all the groups."""
        likelihood = fit.likelihood.without_effects
        subspace = likelihood.subspace
        structure = self.structure
        free = fit.free
        effects = [structure.apply(self.effects.root, self.effects.prior.draw(rng)) for _ in range(n)]

        def draw(block: Block, own: np.random.Generator) -> list[Array]:
            z_matrix = ZMatrix.of(structure, block)
            fixed = linear_predictors(subspace.extend(block), subspace.to_slots(free), block)
            predictors = (likelihood.settle(block, with_effects(fixed, z_matrix.times(each))) for each in effects)
            return [likelihood.family.sample(block.outcome, eta, own) for eta in predictors]

        return draws_by_block(rows, rng, draw)

    def with_drawn_effects(self, fit: FitState, rng: np.random.Generator) -> Likelihood:
        effects = self.effects
        with np.errstate(all="ignore"):
            mode = replace(self.problem, points=1).integral(self.optimum).mode
            # The adjoint is also how far a skewed posterior's mean lies from its mode, to first order.
            skew = Adjoint(mode, mode.slope, mode.factor.inverse).solution
        u = effects.modes + np.clip(skew, -1, 1) + effects.factor.correlated(rng.standard_normal(len(skew)))
        return replace(fit.likelihood, effects=GivenEffects(self.effects.prior, self.structure.apply(effects.root, u)))

    # The effects' distribution

    @property
    def deviations(self) -> dict[str, float]:
        return dict(zip(self.structure.names, self.effects.deviations.tolist(), strict=True))

    @property
    def correlations(self) -> pd.DataFrame:
        return pd.DataFrame(self.effects.correlations, self.structure.names, self.structure.names, copy=True)

    @property
    def groupings(self) -> dict[str, int]:
        return {label: grouping.count for grouping in self.structure.groupings for label in grouping.part_labels}

    @property
    def rhos(self) -> dict[str, float]:
        return self.effects.rhos

    @property
    def points(self) -> int:
        return self.quadrature_points

    @property
    def takes_quadrature(self) -> bool:
        return self.structure.takes_quadrature

    @cached_property
    def variance_components(self) -> frozenset[str]:
        """A grouping is known by how it divides the rows, so that `a:b` and a `b` with labels of its own agree."""
        structure = self.structure
        codes = self.problem.grouped.z_matrix.codes
        divisions = [sha256(pd.factorize(own)[0].tobytes()).hexdigest() for own in codes]
        columns = [
            f"{key} {role} {name}"
            for key, own in zip(divisions, structure.groupings, strict=True)
            for role, name in zip((own.design.roles[k] for k in own.predictors), own.names, strict=True)
        ]
        # Without its variance an `ar1` has no rho, so no mixture of chi-squares holds. It counts as two variances.
        for f, series in structure.series.items():
            columns[structure.spans[f].start] += f" {series.label}"
            columns.append(f"{columns[structure.spans[f].start]} rho")
        pairs = (pair for cluster in structure.clusters for pair in combinations(sorted(columns[cluster]), 2))
        return frozenset([*(f"var {column}" for column in columns), *(f"cov {pair}" for pair in pairs)])

    @property
    def is_refined(self) -> bool:
        return self.problem.is_refined

    @property
    def integrated_columns(self) -> int:
        return self.problem.grouped.integrated_columns

    def affords(self, points: int) -> bool:
        return self.problem.takes_propagation if points == PROPAGATION else is_affordable(self.problem.grouped, points)

    def shared_points(self, others: Sequence[Latent]) -> int:
        """The fewest points of any; but a rescued fit keeps its own, if all can be refitted with those.

        Beside a fit that needed a finer approximation, it is the most points of any with as many columns to integrate.
        """
        mixed = [each for each in (self, *others) if each.points]
        is_refined = any(each.is_refined or each.points == PROPAGATION for each in mixed)
        if is_refined and all(each.affords(finest(each, mixed)) for each in mixed):
            return finest(self, mixed)
        rescued = [each for each in mixed if each.is_rescued]
        can_all = all(each.takes_quadrature and len(each.deviations) <= len(RESCUE_POINTS) for each in mixed)
        return max(min(each.points for each in (rescued if rescued and can_all else mixed)), 1)

    def component_table(self, fit: FitState, critical: float) -> dict[str, list[float]]:
        count = len(fit.free)
        return components(self.effects, fit.joint_covariance[count:, count:], critical)

    def least_log_scale(self, fit: FitState) -> float | None:
        return least_log_scale(self.problem.grouped, fit.family)

    def deviation_step(self, column: int) -> float:
        return float(0.25 * np.hypot.reduce(self.structure.to_user[column], initial=0.0))

    def moved_deviation(self, column: int, move: Array) -> tuple[float, Array]:
        optimum = self.optimum
        factors = optimum.covariance_factors
        count = len(optimum.free)
        to_user = self.structure.to_user[column]
        row = to_user @ factors.at(optimum.coordinates + move[count:])
        deviation = float(np.linalg.norm(row))
        return deviation, np.concatenate([np.zeros(count), to_user @ factors.directions @ row / deviation])

    def level_effects(self, kind: str) -> dict[str, pd.DataFrame]:
        return level_effects(self.effects, kind)
