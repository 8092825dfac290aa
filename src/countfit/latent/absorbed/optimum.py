"""A maximum with absorbed effects, and how the effects follow the coefficients around it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from countfit.design.rows import Block
from countfit.latent.absorbed.effects import AbsorbedLikelihood
from countfit.latent.absorbed.grouped_rows import FINE, GroupedRows, SchurComplement
from countfit.latent.absorbed.levels import Factors, by_row
from countfit.latent.absorbed.system import System
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver.accumulate import Sums
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum
from countfit.solver.profiled import ProfiledColumns
from countfit.solver.subspace import Subspace

Terms: TypeAlias = Callable[[Likelihood, Block, list[PerRow]], Jet]


class Projection(NamedTuple):
    """The effects' own equations. As z moves, the best effects move by `-free @ slopes`."""

    system: System
    slopes: Array

    @classmethod
    def of(cls, grouped: GroupedRows, subspace: Subspace, left: SchurComplement) -> "Projection":
        if grouped.shifts is None:
            return cls(left.system, np.ascontiguousarray(left.slopes))
        return cls(
            left.system, np.add(left.slopes, grouped.shift(subspace.direction(np.eye(len(subspace)))), order="C")
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class AbsorbedOptimum(Optimum):
    """`information` allows for the effects. `finite` are the rows that aren't at a limit of the mean, and
    `ordinary` is their likelihood apart from the effects.
    """

    likelihood: AbsorbedLikelihood
    projection: Projection
    finite: GroupedRows
    ordinary: Likelihood

    def projected(self, terms: Terms) -> Projection:
        """Under other second derivatives than the observed ones."""
        if not self.finite.rows.count:
            return self.projection
        return Projection.of(
            self.finite, self.ordinary.subspace, self._eliminated(self.finite, self.ordinary, self.free, terms)
        )

    def freed_sums(self, unrestricted: Subspace, shifts: Array | None, terms: Terms) -> Sums:
        """Here, but along the directions of a wider basis, whose columns may need `shifts`."""
        if not self.finite.rows.count:
            return Sums(0.0, np.zeros(len(unrestricted)), np.zeros((len(unrestricted), len(unrestricted))))
        grouped = self.finite if self.finite.shifts is not None else replace(self.finite, shifts=shifts)
        likelihood = replace(self.ordinary, subspace=unrestricted.moved_to(self.point))
        return self._eliminated(grouped, likelihood, np.zeros(len(unrestricted)), terms).sums

    @np.errstate(all="ignore")
    def _eliminated(self, grouped: GroupedRows, likelihood: Likelihood, free: Array, terms: Terms) -> SchurComplement:
        effects = self.likelihood.effects.values + grouped.shift(self.point)
        return grouped.gather(likelihood.subspace, free, effects, partial(terms, likelihood)).eliminated(FINE)


@dataclass(frozen=True, eq=False)
class Linearized(Likelihood):
    """The likelihood at one point, along directions in which the effects follow z.

    Its columns have the effects projected out, so the ordinary sums of scores and informations allow for them.
    """

    fitted: AbsorbedLikelihood = field(kw_only=True)
    free: Array = field(kw_only=True)

    @classmethod
    def at(cls, fitted: AbsorbedLikelihood, free: Array, slopes: Array) -> "Linearized":
        subspace = ProfiledColumns.of(fitted.subspace, partial(_motion, fitted.effects.factors, slopes))
        return cls(fitted.family, subspace, fitted.limit, fitted.unit, fitted=fitted, free=free)

    def settle(self, block: Block, eta: list[PerRow]) -> list[PerRow]:
        return self.fitted.predictors(block, self.free)

    def divergence_rate(self, block: Block) -> list[PerRow]:
        return self.fitted.divergence_rate(block)


def _motion(factors: Factors, slopes: Array, block: Block) -> Array:
    by_coordinate = by_row(factors.codes(block.groups), slopes)
    return np.negative(by_coordinate, out=by_coordinate)
