"""A maximum with absorbed effects, and how the effects follow the coefficients around it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from countfit.design.rows import Block
from countfit.engine.absorbed.effects import AbsorbedLikelihood
from countfit.engine.absorbed.levels import Factors, by_row
from countfit.engine.absorbed.panel import FINE, Eliminated, Panel
from countfit.engine.absorbed.system import System
from countfit.engine.accumulate import Sums
from countfit.engine.basis import Basis
from countfit.engine.climb import Optimum
from countfit.engine.following import Following
from countfit.engine.problem import Likelihood
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

Terms: TypeAlias = Callable[[Likelihood, Block, list[PerRow]], Jet]


class Projection(NamedTuple):
    """The effects' own equations. As z moves, the best effects move by `-z @ slopes`."""

    system: System
    slopes: Array

    @classmethod
    def of(cls, panel: Panel, basis: Basis, left: Eliminated) -> "Projection":
        if panel.shifts is None:
            return cls(left.system, np.ascontiguousarray(left.slopes))
        return cls(left.system, np.add(left.slopes, panel.shift(basis.direction(np.eye(len(basis)))), order="C"))


@dataclass(frozen=True, eq=False, kw_only=True)
class AbsorbedOptimum(Optimum):
    """`information` allows for the effects. `finite` are the rows that aren't at a limit of the mean, and
    `ordinary` is their likelihood apart from the effects.
    """

    likelihood: AbsorbedLikelihood
    projection: Projection
    finite: Panel
    ordinary: Likelihood

    def projected(self, terms: Terms) -> Projection:
        """Under other second derivatives than the observed ones."""
        if not self.finite.rows.count:
            return self.projection
        return Projection.of(
            self.finite, self.ordinary.basis, self._eliminated(self.finite, self.ordinary, self.z, terms)
        )

    def freed_sums(self, free: Basis, shifts: Array | None, terms: Terms) -> Sums:
        """Here, but along the directions of a wider basis, whose columns may need `shifts`."""
        if not self.finite.rows.count:
            return Sums(0.0, np.zeros(len(free)), np.zeros((len(free), len(free))))
        panel = self.finite if self.finite.shifts is not None else replace(self.finite, shifts=shifts)
        likelihood = replace(self.ordinary, basis=free.moved_to(self.point))
        return self._eliminated(panel, likelihood, np.zeros(len(free)), terms).sums

    @np.errstate(all="ignore")
    def _eliminated(self, panel: Panel, likelihood: Likelihood, z: Array, terms: Terms) -> Eliminated:
        effects = self.likelihood.effects.values + panel.shift(self.point)
        return panel.gather(likelihood.basis, z, effects, partial(terms, likelihood)).eliminated(FINE)


@dataclass(frozen=True, eq=False)
class Linearized(Likelihood):
    """The likelihood at one point, along directions in which the effects follow z.

    Its columns have the effects projected out, so the ordinary sums of scores and informations allow for them.
    """

    fitted: AbsorbedLikelihood = field(kw_only=True)
    z: Array = field(kw_only=True)

    @classmethod
    def at(cls, fitted: AbsorbedLikelihood, z: Array, slopes: Array) -> "Linearized":
        basis = Following.of(fitted.basis, partial(_motion, fitted.effects.factors, slopes))
        return cls(fitted.family, basis, fitted.limit, fitted.unit, fitted=fitted, z=z)

    def settle(self, block: Block, eta: list[PerRow]) -> list[PerRow]:
        return self.fitted.predictors(block, self.z)

    def drift(self, block: Block) -> list[PerRow]:
        return self.fitted.drift(block)


def _motion(factors: Factors, slopes: Array, block: Block) -> Array:
    by_coordinate = by_row(factors.codes(block.groups), slopes)
    return np.negative(by_coordinate, out=by_coordinate)
