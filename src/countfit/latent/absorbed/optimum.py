"""A maximum with absorbed effects, and how the effects follow the coefficients around it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from countfit.design.rows import Block
from countfit.latent.absorbed.effects import AbsorbedEffects
from countfit.latent.absorbed.grouped_rows import GroupedRows, SchurComplement
from countfit.latent.absorbed.levels import Factors, by_row
from countfit.latent.absorbed.redundancy import rank_of
from countfit.latent.absorbed.system import System
from countfit.latent.absorbed.tolerances import COVARIANCE_ACCURACY
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver.accumulate import Sums
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum
from countfit.solver.subspace import ProfiledColumns, Subspace, linear_predictors

Terms: TypeAlias = Callable[[Likelihood, Block, list[PerRow]], Jet]


class Projection(NamedTuple):
    """The effects' own equations. As the free coefficients move, the best effects move by `-free @ slopes`."""

    system: System
    slopes: Array

    @classmethod
    def of(cls, grouped: GroupedRows, subspace: Subspace, complement: SchurComplement) -> "Projection":
        """The projection of these equations, with slopes for the columns as they were before any shift."""
        if grouped.shifts is None:
            return cls(complement.system, np.ascontiguousarray(complement.slopes))
        return cls(
            complement.system,
            np.add(complement.slopes, grouped.shift(subspace.direction(np.eye(len(subspace)))), order="C"),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class AbsorbedOptimum(Optimum):
    """A maximum with absorbed effects, whose `information` allows for them.

    `finite` are the rows that aren't at a limit of the mean, and `ordinary` is their likelihood apart from the
    effects.
    """

    effects: AbsorbedEffects
    projection: Projection
    finite: GroupedRows
    ordinary: Likelihood

    @cached_property
    def finite_rank(self) -> int:
        """The number of free effects in the `finite` rows."""
        return rank_of(self.finite.levels).value if self.finite.rows.count else 0

    def effects_at(self, point: Array) -> Array:
        """The best effects at these coefficients (P,), to first order."""
        moved = self.likelihood.subspace.coordinates(point) - self.free
        return np.asarray(self.effects.values - moved @ self.projection.slopes)

    def projected(self, terms: Terms) -> Projection:
        """The projection under other second derivatives than the observed ones."""
        if not self.finite.rows.count:
            return self.projection
        return Projection.of(
            self.finite, self.ordinary.subspace, self.complement(self.finite, self.ordinary, self.free, terms)
        )

    def information_on(self, grouped: GroupedRows, terms: Terms) -> Array:
        """The information that some of the `finite` rows give, allowing for the effects."""
        return self.complement(grouped, self.ordinary, self.free, terms).sums.information

    def freed_sums(self, unrestricted: Subspace, shifts: Array | None, terms: Terms) -> Sums:
        """The sums at this point along the directions of a wider subspace, whose columns may need `shifts`."""
        if not self.finite.rows.count:
            return Sums(0.0, np.zeros(len(unrestricted)), np.zeros((len(unrestricted), len(unrestricted))))
        return self.complement(*self.freed(unrestricted, shifts), terms).sums

    def freed(self, unrestricted: Subspace, shifts: Array | None) -> tuple[GroupedRows, Likelihood, Array]:
        """The `finite` rows, their likelihood over a wider subspace, and this point in that."""
        grouped = self.finite if self.finite.shifts is not None else replace(self.finite, shifts=shifts)
        return grouped, replace(self.ordinary, subspace=unrestricted.moved_to(self.point)), np.zeros(len(unrestricted))

    @np.errstate(all="ignore")
    def complement(self, grouped: GroupedRows, likelihood: Likelihood, free: Array, terms: Terms) -> SchurComplement:
        """The equations of these rows at this point, which is `free` in the likelihood's subspace."""
        effects = self.effects.values + grouped.shift(self.point)
        return grouped.level_sums(likelihood.subspace, free, effects, partial(terms, likelihood)).schur_complement(
            COVARIANCE_ACCURACY
        )


def linearized_at(fitted: Likelihood, effects: AbsorbedEffects, free: Array, slopes: Array) -> Likelihood:
    """The likelihood at one point, along directions in which the effects follow the free coefficients.

    Its columns have the effects projected out, so the ordinary sums of scores and informations allow for them.
    """
    subspace = ProfiledColumns.of(fitted.subspace, partial(_motion, effects.factors, slopes))
    return replace(fitted, subspace=subspace, effects=_AtEstimates(effects, fitted.subspace, free))


@dataclass(frozen=True, eq=False)
class _AtEstimates:
    """The `RowEffects` that put every row at its fitted predictors, which the projected columns no longer give."""

    effects: AbsorbedEffects
    subspace: Subspace
    free: Array

    def added_to(self, block: Block, eta: list[PerRow]) -> list[PerRow]:
        fitted = linear_predictors(self.subspace.extend(block), self.subspace.to_slots(self.free), block)
        return self.effects.added_to(block, fitted)

    def divergence_rate(self, block: Block, rate: PerRow) -> PerRow:
        return self.effects.divergence_rate(block, rate)

    def gradient(self, block: Block, slope: Array) -> Array:
        return self.effects.gradient(block, slope)


def _motion(factors: Factors, slopes: Array, block: Block) -> Array:
    by_coordinate = by_row(factors.codes(block.groups), slopes)
    return np.negative(by_coordinate, out=by_coordinate)
