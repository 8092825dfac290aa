"""Fit a family with absorbed effects: set aside what is aliased or separated, and climb on the rest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from countfit.design.memory import MemoryRows
from countfit.design.rows import Rows
from countfit.engine import starts
from countfit.engine.absorbed.levels import Factors, Levels
from countfit.engine.absorbed.optimum import AbsorbedOptimum
from countfit.engine.absorbed.panel import Panel
from countfit.engine.absorbed.redundancy import Rank, rank_of
from countfit.engine.absorbed.search import search
from countfit.engine.absorbed.separation import Separation, bridging_rows, peel, running_sides, separate
from countfit.engine.absorbed.starts import pilot_rows, piloted, starting_effects
from countfit.engine.absorbed.system import THREADED_ROWS
from countfit.engine.absorbed.within import Identified, identify_within, is_sound_within
from countfit.engine.accumulate import reach
from countfit.engine.basis import Basis
from countfit.engine.climb import Scales
from countfit.engine.limits import Limit
from countfit.engine.separation import column_sizes
from countfit.engine.solve import Solver
from countfit.families import Family
from countfit.numerics.types import Array

# With more rows than this for each level of the smaller factors, those hardly ever separate any.
SPARSE_ROWS = 500


@dataclass(frozen=True, eq=False)
class AbsorbedSolver(Solver):
    """`kept` is the problem without the levels that are `gone`, and `sides` are for its rows.

    `alias_effects` continue the flat directions of `aliases`. `pilot` are rows enough for a start.
    """

    every: Levels
    kept: Identified
    sides: Array
    gone: Array
    alias_effects: Array
    pilot: Panel | None

    @classmethod
    @np.errstate(all="ignore")
    def prepare(cls, rows: Rows, family: Family) -> "AbsorbedSolver":
        assert isinstance(rows, MemoryRows)
        return cls.on(Panel.of(rows), family, Basis.whole(rows.design))

    @classmethod
    def on(cls, whole: Panel, family: Family, basis: Basis) -> "AbsorbedSolver":
        rows = whole.rows
        design = basis.design
        sides = rows.collect(lambda block: running_sides(family, block.outcome))
        staying, gone = peel(whole.levels, sides)
        panel, sides = (whole, sides) if staying is None else (whole.take(staying), sides[staying])
        pilot = _pilot(panel, sides, basis)
        kept = identify_within(panel, basis) if pilot is None else Identified.whole(panel, basis)
        every = identify_within(whole, basis) if len(kept.null) and staying is not None else kept
        aliases = Limit.none(design.size)
        alias_effects = np.zeros((0, len(gone)))
        if len(every.null):
            aliases = aliases.extended(flat=every.null, sizes=column_sizes(rows, design))
            alias_effects = -every.panel.shift(aliases.flat)
        if every is not kept:
            kept = identify_within(panel, every.basis)
        elif len(kept.null):
            kept = Identified.whole(kept.panel, kept.basis)
        glance = rows.sample(starts.SMALLEST_SAMPLE)
        obs = starts.pooled_outcome(glance)[0]
        shows_all = reach(glance, basis).max(axis=0).all()
        scales = Scales.of(glance if shows_all else rows, family, obs)
        unit = starts.typical_size(family, obs)
        ordinary = family, every.basis, every.dropped, aliases, scales, family.start(obs), unit
        return cls([rows], *ordinary, whole.levels, kept, sides, gone, alias_effects, pilot)

    @np.errstate(all="ignore")
    def solve(
        self,
        basis: Basis | None = None,
        start: Array | None = None,
        scoring: bool = False,
        explore: bool = True,
        last: AbsorbedOptimum | None = None,
    ) -> AbsorbedOptimum:
        """`last` is a maximum nearby, whose effects are the start."""
        basis = self.basis if basis is None else basis
        rest = self.kept
        if basis is not self.basis:
            rest = identify_within(rest.panel, basis) if len(rest.null) else Identified.whole(rest.panel, basis)
        separation = Separation(np.zeros(len(self.sides), dtype=bool), rest)
        if self.bridging.any():
            nowhere = np.zeros((0, basis.design.size)), np.zeros((0, len(self.gone)))
            separation = separate(rest.panel, basis, self.sides, separation, self.bridging, nowhere) or separation
        return search(self, basis, separation, *self._start(separation.rest.panel, basis, start, last))

    @cached_property
    def bridging(self) -> Array:
        """Newton's drift would show these rows too, but only after a dozen more passes."""
        levels = self.kept.panel.levels
        is_sparse = levels.count > THREADED_ROWS and levels.count < SPARSE_ROWS * levels.remainder and self.sides.any()
        return bridging_rows(levels, self.sides) if is_sparse else np.zeros(0, dtype=bool)

    @cached_property
    def rank(self) -> Rank:
        return rank_of(self.every)

    @np.errstate(all="ignore")
    def common_effect(self, basis: Basis) -> float:
        """The best effect for all rows alike, at the origin of this basis without directions."""
        assert isinstance(self.rows, MemoryRows)
        levels = Levels(Factors(("",), (1,)), (np.zeros(self.rows.count, dtype=np.uint32),))
        effects = self.on(Panel(self.rows, levels), self.family, basis).solve().likelihood.effects
        return float(self.family.link.far[int(effects.gone[0] > 0)] or 0.0) if effects.any_gone else effects.values[0]

    def _start(self, panel: Panel, basis: Basis, z: Array | None, last: AbsorbedOptimum | None) -> tuple[Array, Array]:
        """The coefficients, and the effects that go with the columns as they are."""
        likelihood = self.likelihood_on(basis)
        warm = None
        if not panel.rows.count:
            return basis.origin, np.zeros(len(self.gone))
        if last is not None and last.finite.rows.count and not last.likelihood.effects.directions.any():
            z = basis.coordinates(last.point) if z is None else z
            moved = last.likelihood.basis.coordinates(basis.point(z)) - last.z
            warm = last.likelihood.effects.values - moved @ last.projection.slopes + panel.shift(basis.point(z))
        elif z is None:
            z = (
                starts.flat_start(self.scales.glance, likelihood, [0.0, *self.levels[1:]])
                if self.family.extra
                else np.zeros(len(basis))
            )
            if self.pilot is not None and len(z):
                z = piloted(self.pilot, likelihood, z, self.levels[0], self.scales)
        point = basis.point(z)
        return point, starting_effects(panel, likelihood, z, self.levels[0], warm) - panel.shift(point)


def _pilot(panel: Panel, sides: Array, basis: Basis) -> Panel | None:
    """Some of the rows, if they can tell all columns apart; the rest then need no pass to show it."""
    if (chosen := pilot_rows(panel)) is None:
        return None
    staying = peel(panel.levels.take(chosen), sides[chosen])[0]
    pilot = panel.take(chosen if staying is None else chosen[staying])
    return pilot if pilot.rows.count and is_sound_within(pilot, basis) else None
