"""A fitted mixed model. Its likelihood is the marginal one, and its per-row results are at the groups' modes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from countfit.data.table import Table
from countfit.design.memory import MemoryRows
from countfit.design.rows import Block, Rows, blas_held
from countfit.design.spec import Spec
from countfit.errors import DataError, listing
from countfit.families import Family
from countfit.families.outcome import product
from countfit.latent.random.ascent import MixedOptimum
from countfit.latent.random.covariance_factors import CovarianceFactors
from countfit.latent.random.effects import Conditional, RandomEffects
from countfit.latent.random.laplace import Adjoint
from countfit.latent.random.modes import Grouped
from countfit.latent.random.scores import cluster_scores
from countfit.latent.random.solve import RESCUE_POINTS, MixedSolver
from countfit.latent.random.structure import Structure
from countfit.latent.random.z_matrix import ZMatrix
from countfit.model.covariance import cluster_counts
from countfit.model.estimate import FittedModel
from countfit.model.mixed.leverage import MixedLeverage
from countfit.numerics import linear
from countfit.numerics.types import Array, PerRow
from countfit.solver.constrained import freed
from countfit.solver.leverage import Leverage
from countfit.solver.newton_run import Optimum
from countfit.solver.solve import Solver
from countfit.solver.statistics import flushed
from countfit.solver.subspace import Subspace, linear_predictors

OTHER_GROUPS = 'Use group="new" for a new group, or group="average" for the mean over all groups'


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedEstimate(FittedModel):
    """`likelihood` is `Conditional` on the modes. `points` is the number of quadrature points, 1 being Laplace.

    `group` says which effects a row gets, as `predict` documents it.
    """

    effects: RandomEffects
    points: int
    group: str = "known"

    @property
    def structure(self) -> Structure:
        return self.effects.structure

    @property
    def solver(self) -> MixedSolver:
        solver = self.trained.solver
        assert isinstance(solver, MixedSolver)
        return solver

    @property
    def optimum(self) -> MixedOptimum:
        optimum = self.trained.optimum
        assert isinstance(optimum, MixedOptimum)
        return optimum

    def rows_of(self, spec: Spec, table: Table) -> MemoryRows:
        if self.group in ("new", "average"):
            return super().rows_of(spec, table)
        if lacking := [name for node in spec.random_groups for name in node.names if name not in table]:
            raise DataError(f"The new data lack {listing(map(repr, lacking))}, which groups the rows. {OTHER_GROUPS}.")
        rows = super().rows_of(replace(spec, groups=spec.random_groups), table)
        for grouping in self.structure.groupings * (self.group == "known"):
            if len(unseen := np.flatnonzero(grouping.codes(rows.group_codes(), rows.count) < 0)):
                raise DataError(
                    f"{grouping.label!r} has a level that the fit never saw in {rows.describe(unseen, len(unseen))}. "
                    f'{OTHER_GROUPS}; group="either" keeps the effects of the levels that it knows.'
                )
        return rows

    def with_drawn_effects(self, rng: np.random.Generator) -> "MixedEstimate":
        assert isinstance(self.likelihood, Conditional)
        effects = self.effects
        with np.errstate(all="ignore"):
            mode = replace(self.solver, points=1).integral(self.optimum).mode
            # The adjoint is also how far a skewed posterior's mean lies from its mode, to first order.
            skew = Adjoint(mode, mode.slope, mode.factor.inverse).solution
        u = effects.modes + np.clip(skew, -1, 1) + effects.factor.correlated(rng.standard_normal(len(skew)))
        return replace(self, likelihood=replace(self.likelihood, values=self.structure.apply(effects.root, u)))

    # Refits

    def refitted(self, rows: Rows, family: Family | None = None, explore: bool = True) -> "MixedEstimate":
        assert isinstance(rows, MemoryRows)
        own = self.rows
        grouped = self.solver.grouped
        if isinstance(own, MemoryRows) and rows.frame is own.frame and rows.positions is own.positions:
            grouped = replace(grouped, block=replace(grouped.block, outcome=rows.outcome()))
        else:
            grouped = Grouped.of(self.structure, rows.whole_block())
        with blas_held(rows):
            solver = MixedSolver.on(rows, family or self.family, grouped, self.points)
        return self._again(solver, explore)

    def with_points(self, points: int) -> "MixedEstimate":
        """The same model under another approximation."""
        if points == self.points:
            return self
        return replace(self._again(replace(self.solver, points=points), False), notes=self.notes)

    def with_deviation(self, column: int, value: float) -> "MixedEstimate":
        """The fit on which one random column's standard deviation is held."""
        return self._again(
            replace(self.solver, covariance_factors=CovarianceFactors.holding(self.structure, column, value)), False
        )

    def draw(self, rows: Rows, rng: np.random.Generator, n: int = 1) -> Array:
        """Each draw has new effects for all the groups."""
        assert isinstance(self.likelihood, Conditional)
        likelihood = self.likelihood.without_effects
        structure = self.structure
        free = self.free
        effects = [structure.apply(self.effects.root, rng.standard_normal(structure.size)) for _ in range(n)]
        entropy = int(rng.integers(2**62))

        def of_block(block: Block) -> Array:
            own = np.random.default_rng([entropy, block.start])
            z_matrix = ZMatrix.of(structure, block)
            first, *rest = linear_predictors(
                likelihood.subspace.extend(block), likelihood.subspace.to_slots(free), block
            )
            predictors = (likelihood.settle(block, [first + z_matrix.times(each), *rest]) for each in effects)
            return np.array([likelihood.family.sample(block.outcome, eta, own) for eta in predictors])

        return rows.collect(of_block)

    def _solved(self, solver: Solver, subspace: Subspace, start: Array | None, explore: bool) -> Optimum:
        assert isinstance(solver, MixedSolver)
        return replace(solver, near=self.effects).solve(subspace, start, explore=explore)

    def _at(self, solver: Solver, optimum: Optimum) -> Self:
        estimate = super()._at(solver, optimum)
        assert isinstance(solver, MixedSolver)
        assert isinstance(optimum, MixedOptimum)
        return replace(estimate, effects=optimum.effects, points=solver.points)

    # What tests between fits need

    def comparable_with(self, others: Sequence[FittedModel]) -> "MixedEstimate":
        """The fewest points of any; but a fit that Laplace's approximation has failed keeps its own, if all can."""
        mixed = [other for other in (self, *others) if isinstance(other, MixedEstimate)]
        rescued = [e for e in mixed if e.options.quadrature is None and e.points > 1 and len(e.structure.names) > 1]
        is_open = all(len(e.structure.groupings) == 1 and len(e.structure.names) <= len(RESCUE_POINTS) for e in mixed)
        return self.with_points(min(other.points for other in (rescued if rescued and is_open else mixed)))

    @cached_property
    def variance_components(self) -> frozenset[str]:
        """A grouping is known by how it divides the rows, so that `a:b` and a `b` with labels of its own agree."""
        structure = self.structure
        codes = self.solver.grouped.z_matrix.codes
        divisions = [sha256(pd.factorize(own)[0].tobytes()).hexdigest() for own in codes]
        columns = [
            f"{key} {name}" for key, own in zip(divisions, structure.groupings, strict=True) for name in own.names
        ]
        pairs = (pair for cluster in structure.clusters for pair in combinations(sorted(columns[cluster]), 2))
        return frozenset([*(f"var {column}" for column in columns), *(f"cov {pair}" for pair in pairs)])

    @np.errstate(all="ignore")
    def score_at(self, null: FittedModel) -> tuple[Array, Array]:
        """With the observed information, as the marginal likelihood has no other."""
        assert isinstance(null, MixedEstimate)
        optimum = null.optimum
        count = len(self.solver.subspace)
        whole = replace(optimum, likelihood=freed(optimum, self.solver.subspace), free=np.zeros(count))
        integral = self.solver.integral(whole)
        # The variances are held: in expectation they are nearly orthogonal to the coefficients.
        return integral.gradient[:count], integral.curvature()[0][:count, :count]

    # Uncertainty

    @cached_property
    def joint_covariance(self) -> Array:
        """(F + V, F + V), of z and the root's coordinates."""
        factor = linear.cholesky(self.optimum.joint)
        assert factor is not None
        bread = linear.inverse(factor)
        if not (clusters := self.design.spec.clusters):
            return bread
        (count,) = cluster_counts(self.design)
        with np.errstate(all="ignore"):
            moves = bread @ cluster_scores(self.solver.integral(self.optimum), clusters[0], count)
        small_sample = (self.nobs - 1) / self.df_resid if self.options.cov == "HC1" else 1.0
        return np.asarray(moves @ moves.T * (small_sample * count / (count - 1)))

    @cached_property
    def covariance(self) -> Array:
        return self.joint_covariance[: len(self.free), : len(self.free)]

    def variance_by_row(self, block: Block, slopes: Mapping[int, PerRow]) -> Array:
        """It allows for the error of a known level's mode, and for the whole variance of a new level's effect."""
        total = self.variance_from_parameters(block, slopes)
        if 0 in slopes and self.group != "average":
            total += slopes[0] ** 2 * (self.effects.variance_by_row(self._known(block)) + self.unseen_variance(block))
        return total

    def variance_from_parameters(
        self, block: Block, slopes: Mapping[int, PerRow], in_variance: Array | None = None
    ) -> Array:
        """The modes move with the parameters. `in_variance` is the quantity's slope in `unseen_variance`."""
        known = self._known(block)
        subspace = self.likelihood.subspace
        count = len(self.free)
        matrices = subspace.extend(block)
        total = np.zeros(len(block))
        covariance_factors = CovarianceFactors.whole(self.structure)
        unseen = self.structure.columns(block) - known.dense
        for move, shift in zip(*self._independent_moves, strict=True):
            placed = subspace.to_slots(move[:count], from_origin=False)
            change = sum(slope * matrices[k].times(placed[k]) for k, slope in slopes.items())
            if in_variance is not None:
                change += (
                    2
                    * in_variance
                    * (unseen * (covariance_factors.at(move[count:]) @ self.effects.root.T @ unseen)).sum(0)
                )
            total += (change + slopes.get(0, 0.0) * known.times(shift)) ** 2
        return total

    def unseen_variance(self, block: Block) -> Array:
        """What the effects of new levels add to the first predictor."""
        unseen = self.structure.columns(block) - self._known(block).dense
        return np.asarray(((self.effects.root.T @ unseen) ** 2).sum(axis=0))

    @cached_property
    def leverage(self) -> Leverage:
        assert isinstance(self.likelihood, Conditional)
        return MixedLeverage.of(self.solver.grouped, self.likelihood, self.free, self.effects)

    def _known(self, block: Block) -> ZMatrix:
        return ZMatrix.of(self.structure, block if self.group in ("known", "either") else replace(block, groups={}))

    @cached_property
    def _independent_moves(self) -> tuple[Array, Array]:
        """Changes in the parameters whose outer products add up to their covariance, and those in the effects."""
        diagonal = self.joint_covariance.diagonal()
        values, vectors = linear.scaled_spectrum(self.joint_covariance, diagonal)
        moves = vectors * diagonal * np.sqrt(np.maximum(values, 0.0))[:, None]
        return moves, moves @ self.effects.motion

    # The random effects' distribution

    @cached_property
    def deviations(self) -> Array:
        """(R,), in the user's units."""
        return np.asarray(np.hypot.reduce(self.structure.to_user @ self.effects.root, axis=1, initial=0.0))

    @cached_property
    def correlations(self) -> Array:
        """(R, R). One with an effect that has no variance is NaN, unless the model makes them independent."""
        with np.errstate(invalid="ignore"):
            rows = self.structure.to_user @ self.effects.root / self.deviations[:, None]
        correlations = np.eye(len(rows))
        for cluster in self.structure.clusters:
            correlations[cluster, cluster] = np.clip(rows[cluster] @ rows[cluster].T, -1, 1)
        np.fill_diagonal(correlations, 1.0)
        return correlations

    # The fit as a whole

    @property
    def parameter_count(self) -> int:
        return super().parameter_count + len(CovarianceFactors.whole(self.structure))

    @cached_property
    def df_left(self) -> float:
        """An effect takes the share of a degree of freedom by which the rows have narrowed its prior."""
        own = self.effects.factor.inverse[: len(self.structure.groupings)]
        return max(self.df_resid - sum(float((1 - cells.diagonal()).sum()) for cells in own), 1.0)

    @cached_property
    def loglik(self) -> float:
        obs = self.solver.grouped.block.outcome
        with np.errstate(all="ignore"):
            rows = product(self.family.row_loglik(obs, self.optimum.eta, 1.0), obs.freq).sum()
        return float(flushed(rows + self.optimum.gain))

    @cached_property
    def null_deviance(self) -> None:
        return None
