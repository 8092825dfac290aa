"""Fit a family to some rows: set the aliased columns aside, find starts, and climb from each."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import islice
from typing import TypeVar

import numpy as np

from countfit.design.design import Design
from countfit.design.memory import MemoryRows
from countfit.design.rows import Block, Rows
from countfit.engine import accumulate, newton, starts
from countfit.engine.aliasing import identify, is_sound
from countfit.engine.basis import Basis
from countfit.engine.boundary import climb_within
from countfit.engine.climb import Optimum, Scales
from countfit.engine.limits import Limit
from countfit.engine.problem import Likelihood
from countfit.engine.separation import column_sizes
from countfit.errors import ConvergenceError
from countfit.families import Family
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

Found = TypeVar("Found", bound=Optimum)

# An information on log(theta) below this leaves room for a higher maximum; none was seen above half of it.
VAGUE = 5.0
# The information is that of the last step but one. At this step, it no longer shows which sample led there.
SAMPLED_TOLERANCE = 1e-8
NEARLY_POISSON = 25.0


@dataclass(frozen=True, eq=False)
class Solver:
    """What every fit of one family to the same rows shares, so that refits start cheaply.

    `basis` spans the coefficients that aren't aliased. `aliased` are the others' positions, and the flat
    directions of `aliases` are those that change no row.
    """

    chain: list[Rows]
    family: Family
    basis: Basis
    aliased: Array
    aliases: Limit
    scales: Scales
    levels: list[float]
    unit: float

    @classmethod
    @np.errstate(all="ignore")
    def prepare(cls, rows: Rows, family: Family) -> "Solver":
        chain = starts.samples(rows)
        weights = partial(_mattering, family)
        basis = Basis.whole(rows.design)
        aliases = Limit.none(rows.design.size)
        aliased = np.zeros(0, np.intp)
        # Columns that a sample can tell apart need no pass over all the rows.
        for level in range(len(chain)):
            matrix = accumulate.gram(glance := chain[level], basis, weights)
            if is_sound(glance, basis, matrix):
                break
            if level == 0 and len(chain) > 1 and isinstance(rows, MemoryRows):
                chain = starts.with_rare_rows(chain, rows, identify(glance, basis, weights, matrix)[1])
                if is_sound(glance := chain[0], basis, accumulate.gram(glance, basis, weights)):
                    break
        else:
            basis, null, aliased = identify(rows, basis, weights, matrix)
            aliases = aliases.extended(flat=null, sizes=column_sizes(rows, rows.design)) if len(null) else aliases
        obs, offsets = starts.pooled_outcome(chain[0])
        scales = Scales.of(glance, family, obs)
        if len(chain) > 1:
            scales = replace(scales, tolerance=SAMPLED_TOLERANCE)
        unit = starts.typical_size(family, obs)
        return cls(chain, family, basis, aliased, aliases, scales, starts.constants(family, obs, offsets), unit)

    @property
    def rows(self) -> Rows:
        return self.chain[-1]

    @cached_property
    def plain(self) -> "Solver":
        """Without the penalty or the random effects that a subclass adds."""
        return Solver(**{field.name: getattr(self, field.name) for field in fields(Solver)})

    @property
    def unpenalized(self) -> "Solver":
        return self

    @cached_property
    def reach(self) -> Array:
        """How far a unit change in each coordinate of `basis` can move a predictor."""
        return np.asarray(accumulate.reach(self.scales.glance, self.basis).max(axis=0))

    @np.errstate(all="ignore")
    def solve(
        self, basis: Basis | None = None, start: Array | None = None, scoring: bool = False, explore: bool = True
    ) -> Optimum:
        """The supremum over `basis`, a subspace of this one's. A warm `start` is a z in it.

        A family with local maxima tries its own starts as well, unless `explore` is off. With `scoring`,
        Fisher's steps lead the way, and Newton's only settle the last digits.
        """
        basis = self.basis if basis is None else basis
        likelihood = self.likelihood_on(basis)
        found: list[Optimum] = []
        if start is not None:
            with suppress(ConvergenceError):
                start = starts.inside_domain(self.rows, likelihood, start, self.scales)
                found.append(self._climb(likelihood, start, scoring))
            if found and not (explore and self.family.pilots()):
                return found[0]
        flat = self.flat_start(likelihood)
        points = starts.candidates(self.chain, likelihood, flat, self.scales)
        for z in points if points[-1] is flat else [*points, flat]:
            if z is flat and z is not points[-1] and found:
                break
            try:
                found.append(self._climb(likelihood, z, scoring))
            except ConvergenceError:
                if z is flat and not found:
                    raise
        for z in self._second_thoughts(basis, max(found, key=lambda optimum: optimum.value)):
            with suppress(ConvergenceError):
                found.append(self._climb(likelihood, z, scoring))
        return self._highest(found)

    def likelihood_on(self, basis: Basis) -> Likelihood:
        """Before any limit is taken."""
        return Likelihood(self.family, basis, Limit.none(basis.design.size), self.unit)

    def flat_start(self, likelihood: Likelihood) -> Array:
        """Constant predictors, or a valid point near them."""
        flat = starts.flat_start(self.scales.glance, likelihood, self.levels)
        return starts.inside_domain(self.rows, likelihood, flat, self.scales)

    def _highest(self, found: list[Found]) -> Found:
        """Of maxima that differ only by rounding, the first."""
        highest = max(optimum.value for optimum in found)
        return next(optimum for optimum in found if optimum.value >= highest - 1e-7 * self.scales.tick)

    def _second_thoughts(self, basis: Basis, best: Optimum) -> Iterator[Array]:
        """Starts near the other maxima that an ordinary one is known to hide."""
        design = basis.design
        family = self.family
        reached = best.likelihood.basis
        if best.likelihood.has_limit:
            return
        is_mixture = family.has_zero_part and family.pilots()
        if basis is self.basis and len(self.chain) == 1 and is_mixture and not design.layouts[-1].constant:
            # In few rows, a mixture often has another maximum at which its zero part rises more sharply.
            point = best.point.copy()
            point[design.spans[-1]] *= 3
            yield basis.coordinates(point)
        if (k := vanishing_dispersion(design, family)) is None or reached is not basis:
            return
        # A few huge counts can hold up a peak at no overdispersion, beyond a valley from a vague one.
        axis = basis.columns == design.spans[k].start
        if best.information.diagonal()[axis].min(initial=np.inf) < VAGUE * self.scales.weight:
            held = basis.select(~axis).moved_to(basis.point(np.where(axis, NEARLY_POISSON, 0.0)))
            with suppress(ConvergenceError):
                rival = self._climb(replace(best.likelihood, basis=held), best.z[~axis], False)
                if rival.value > best.value:
                    yield basis.coordinates(rival.point)

    def _climb(self, likelihood: Likelihood, z: Array, scoring: bool) -> Optimum:
        steps = 0
        if scoring:
            objective = partial(likelihood.evaluate, self.rows, expected=True)
            for now in islice(newton.iterates(objective, start := z, self.scales.gauge(likelihood)), 25):
                if now.blocked or now.converged or now.persisted >= 3:
                    break
                z = now.z
                steps = steps + 1
            # One step takes a level of zeros right onto the edge of a bounded link, where no climb can start.
            z = starts.inside_domain(self.rows, likelihood, z, self.scales, start)
        optimum = climb_within(self.rows, likelihood, z, self.scales)
        return replace(optimum, iterations=optimum.iterations + steps) if steps else optimum


def vanishing_dispersion(design: Design, family: Family) -> int | None:
    """The constant predictor, if there is one, whose upper limit is a simpler family."""
    return next((k for k in design.constant_dispersions if design.size > 1 and family.boundary(k, 1)), None)


def _mattering(family: Family, block: Block, eta: list[PerRow]) -> Jet:
    return {(k, k): 1.0 * margin.matters for k, margin in enumerate(family.margins(block.outcome))}
