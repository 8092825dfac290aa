"""Fit a mixed model to some rows: find starts, and climb from each."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace

import numpy as np

from countfit.design.memory import MemoryRows
from countfit.engine import starts
from countfit.engine.basis import Basis
from countfit.engine.problem import Likelihood
from countfit.engine.solve import Solver
from countfit.errors import ConvergenceError
from countfit.families import Family
from countfit.mixed.ascent import Ascent, FlatPeak, MixedOptimum, Position
from countfit.mixed.effects import Conditional, Effects
from countfit.mixed.laplace import Laplace
from countfit.mixed.modes import Grouped, Integrand
from countfit.mixed.quadrature import Quadrature
from countfit.mixed.roots import LEAST_START, Roots
from countfit.mixed.surface import Surface
from countfit.numerics.types import Array

FIRST_DEVIATION = 0.5
# The points, by the number of random columns, for a fit that Laplace's approximation has failed.
RESCUE_POINTS = (15, 9, 5)


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedSolver(Solver):
    """`points` is the number of quadrature points, 1 being Laplace. A warm start takes its effects from `near`.

    With `may_switch`, quadrature takes over where Laplace's approximation has no maximum.
    """

    grouped: Grouped
    points: int
    roots: Roots
    near: Effects | None = None
    may_switch: bool = False

    @classmethod
    def on(cls, rows: MemoryRows, family: Family, grouped: Grouped, points: int) -> "MixedSolver":
        fixed = Solver.prepare(rows, family)
        shared = {field.name: getattr(fixed, field.name) for field in fields(Solver)}
        return cls(**shared, grouped=grouped, points=points, roots=Roots.whole(grouped.structure))

    @np.errstate(all="ignore")
    def solve(
        self, basis: Basis | None = None, start: Array | None = None, scoring: bool = False, explore: bool = True
    ) -> MixedOptimum:
        basis = self.basis if basis is None else basis
        likelihood = self.likelihood_on(basis)
        ascent = Ascent(self.rows, self.grouped, self.scales, basis, self.roots)
        several = explore and bool(self.family.pilots())
        found: list[MixedOptimum] = []
        if start is not None and self.near is not None:
            with suppress(ConvergenceError):
                found.append(self._from(ascent, self._warm(likelihood, start, self.near)))
        failure = None
        begun = self._cold(likelihood)
        while (several or not found) and (position := next(begun, None)):
            try:
                found.append(self._from(ascent, position))
            except ConvergenceError as error:
                failure = failure or error
        if not found:
            assert failure is not None
            columns = len(self.grouped.structure.names)
            if isinstance(failure, FlatPeak) and self.may_switch and columns <= len(RESCUE_POINTS):
                return replace(self, points=RESCUE_POINTS[columns - 1], may_switch=False).solve(basis, explore=False)
            raise failure
        return self._highest(found)

    def integral(self, optimum: MixedOptimum) -> Laplace | Quadrature:
        assert isinstance(optimum.likelihood, Conditional)
        likelihood = optimum.likelihood.without_effects
        u = optimum.effects.modes
        surface = Surface(
            replace(self.grouped, unguided=optimum.unguided), likelihood, optimum.roots, self.points, np.zeros(0), u
        )
        found = surface.integral(np.concatenate([optimum.z, optimum.coordinates]))
        assert found is not None
        return found

    def _from(self, ascent: Ascent, position: Position) -> MixedOptimum:
        if self.points > 1:
            with suppress(ConvergenceError):
                position = ascent.near_maximum(position)
        return ascent.climb(position, self.points)

    def _warm(self, likelihood: Likelihood, z: Array, near: Effects) -> Position:
        coordinates = self.roots.start(near.root)
        inverse = np.linalg.pinv(self.roots.at(coordinates), 1e-6)
        return Position(likelihood, z, coordinates, np.clip(near.structure.apply(inverse, near.values), -8, 8))

    def _cold(self, likelihood: Likelihood) -> Iterator[Position]:
        """From the fit without random effects, and then from constant predictors."""
        with suppress(ConvergenceError):
            fixed = self.plain.solve(likelihood.basis)
            # Separation in one predictor holds whatever the effects. Other limits, such as alpha = 0, may not.
            if not fixed.likelihood.limit or len(self.family.parts) == 1:
                yield self._with_effects(fixed.likelihood, fixed.z)
        yield self._with_effects(likelihood, starts.flat_start(self.scales.glance, likelihood, self.levels))

    def _with_effects(self, likelihood: Likelihood, z: Array) -> Position:
        """Each variance from its modes' squares over their effective number, which is near the maximum at once."""
        structure = self.grouped.structure
        deviations = np.full(len(structure.names), FIRST_DEVIATION)
        u = np.zeros(structure.size)
        integrand = Integrand(self.grouped, likelihood, likelihood.basis.extend(self.grouped.block), z, np.zeros(0))
        for _ in range(2):
            if (mode := replace(integrand, root=np.diag(deviations)).mode(u, 0.2)) is None:
                break
            u = mode.u + mode.step
            own = mode.factor.inverse[: len(structure.groupings)]
            effective = np.concatenate([(1 - cells.diagonal()).sum(axis=0) for cells in own])
            better = deviations * np.sqrt(structure.outer(u, u).diagonal() / np.maximum(effective, 1e-100))
            better = np.clip(better, LEAST_START, 3.0)
            u = structure.apply(np.diag(deviations / better), u)
            deviations = better
        return Position(likelihood, z, self.roots.start(np.diag(deviations)), u)
