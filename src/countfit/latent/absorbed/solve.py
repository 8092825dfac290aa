"""Fit a family with absorbed effects: set aside what is aliased or separated, and climb on the rest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from countfit.design.memory import MemoryRows
from countfit.design.rows import Rows
from countfit.families import Family
from countfit.latent.absorbed.grouped_rows import GroupedRows
from countfit.latent.absorbed.levels import Factors, Levels
from countfit.latent.absorbed.optimum import AbsorbedOptimum
from countfit.latent.absorbed.redundancy import Rank, rank_of
from countfit.latent.absorbed.search import search
from countfit.latent.absorbed.separation import Separation, bridging_rows, peel, running_sides, separate
from countfit.latent.absorbed.starts import pilot_rows, piloted, starting_effects
from countfit.latent.absorbed.system import THREADED_ROWS
from countfit.latent.absorbed.within import Identified, identify_within, is_well_conditioned_within
from countfit.numerics.types import Array
from countfit.solver import starts
from countfit.solver.accumulate import reach
from countfit.solver.newton_run import Scales
from countfit.solver.recession import RecessionCone
from countfit.solver.separation import column_sizes
from countfit.solver.solve import Solver
from countfit.solver.subspace import Subspace

# With more rows than this for each level of the smaller factors, those hardly ever separate any.
SPARSE_ROWS = 500


@dataclass(frozen=True, eq=False)
class AbsorbedSolver(Solver):
    """`kept` is the problem without the levels that are `separated`, and `sides` are for its rows.

    `alias_effects` continue the flat directions of `aliases`. `pilot` are rows enough for a start.
    """

    every: Levels
    kept: Identified
    sides: Array
    separated: Array
    alias_effects: Array
    pilot: GroupedRows | None

    @classmethod
    @np.errstate(all="ignore")
    def prepare(cls, rows: Rows, family: Family) -> "AbsorbedSolver":
        assert isinstance(rows, MemoryRows)
        return cls.on(GroupedRows.of(rows), family, Subspace.whole(rows.design))

    @classmethod
    def on(cls, whole: GroupedRows, family: Family, subspace: Subspace) -> "AbsorbedSolver":
        rows = whole.rows
        design = subspace.design
        sides = rows.collect(lambda block: running_sides(family, block.outcome))
        staying, separated = peel(whole.levels, sides)
        grouped, sides = (whole, sides) if staying is None else (whole.take(staying), sides[staying])
        pilot = _pilot(grouped, sides, subspace)
        kept = identify_within(grouped, subspace) if pilot is None else Identified.whole(grouped, subspace)
        every = identify_within(whole, subspace) if len(kept.null) and staying is not None else kept
        aliases = RecessionCone.none(design.size)
        alias_effects = np.zeros((0, len(separated)))
        if len(every.null):
            aliases = aliases.extended(null_directions=every.null, sizes=column_sizes(rows, design))
            alias_effects = -every.grouped.shift(aliases.null_directions)
        if every is not kept:
            kept = identify_within(grouped, every.subspace)
        elif len(kept.null):
            kept = Identified.whole(kept.grouped, kept.subspace)
        scaling_sample = rows.sample(starts.SMALLEST_SAMPLE)
        obs = starts.pooled_outcome(scaling_sample)[0]
        shows_all = reach(scaling_sample, subspace).max(axis=0).all()
        scales = Scales.of(scaling_sample if shows_all else rows, family, obs)
        unit = starts.typical_size(family, obs)
        ordinary = family, every.subspace, every.dropped, aliases, scales, family.start(obs), unit
        return cls([rows], *ordinary, whole.levels, kept, sides, separated, alias_effects, pilot)

    @np.errstate(all="ignore")
    def solve(
        self,
        subspace: Subspace | None = None,
        start: Array | None = None,
        scoring: bool = False,
        explore: bool = True,
        last: AbsorbedOptimum | None = None,
    ) -> AbsorbedOptimum:
        """`last` is a maximum nearby, whose effects are the start."""
        subspace = self.subspace if subspace is None else subspace
        rest = self.kept
        if subspace is not self.subspace:
            rest = (
                identify_within(rest.grouped, subspace) if len(rest.null) else Identified.whole(rest.grouped, subspace)
            )
        separation = Separation(np.zeros(len(self.sides), dtype=bool), rest)
        if self.bridging.any():
            nowhere = np.zeros((0, subspace.design.size)), np.zeros((0, len(self.separated)))
            separation = separate(rest.grouped, subspace, self.sides, separation, self.bridging, nowhere) or separation
        return search(self, subspace, separation, *self._start(separation.rest.grouped, subspace, start, last))

    @cached_property
    def bridging(self) -> Array:
        """Newton's drift would show these rows too, but only after a dozen more passes."""
        levels = self.kept.grouped.levels
        is_sparse = levels.count > THREADED_ROWS and levels.count < SPARSE_ROWS * levels.remainder and self.sides.any()
        return bridging_rows(levels, self.sides) if is_sparse else np.zeros(0, dtype=bool)

    @cached_property
    def rank(self) -> Rank:
        return rank_of(self.every)

    @np.errstate(all="ignore")
    def common_effect(self, subspace: Subspace) -> float:
        """The best effect for all rows alike, at the origin of this basis without directions."""
        assert isinstance(self.rows, MemoryRows)
        levels = Levels(Factors(("",), (1,)), (np.zeros(self.rows.count, dtype=np.uint32),))
        effects = self.on(GroupedRows(self.rows, levels), self.family, subspace).solve().likelihood.effects
        return (
            float(self.family.link.far[int(effects.separated[0] > 0)] or 0.0)
            if effects.any_separated
            else effects.values[0]
        )

    def _start(
        self, grouped: GroupedRows, subspace: Subspace, free: Array | None, last: AbsorbedOptimum | None
    ) -> tuple[Array, Array]:
        """The coefficients, and the effects that go with the columns as they are."""
        likelihood = self.likelihood_on(subspace)
        warm = None
        if not grouped.rows.count:
            return subspace.origin, np.zeros(len(self.separated))
        if last is not None and last.finite.rows.count and not last.likelihood.effects.directions.any():
            free = subspace.coordinates(last.point) if free is None else free
            moved = last.likelihood.subspace.coordinates(subspace.point(free)) - last.free
            warm = last.likelihood.effects.values - moved @ last.projection.slopes + grouped.shift(subspace.point(free))
        elif free is None:
            free = (
                starts.flat_start(self.scales.scaling_sample, likelihood, [0.0, *self.levels[1:]])
                if self.family.extra
                else np.zeros(len(subspace))
            )
            if self.pilot is not None and len(free):
                free = piloted(self.pilot, likelihood, free, self.levels[0], self.scales)
        point = subspace.point(free)
        return point, starting_effects(grouped, likelihood, free, self.levels[0], warm) - grouped.shift(point)


def _pilot(grouped: GroupedRows, sides: Array, subspace: Subspace) -> GroupedRows | None:
    """Some of the rows, if they can tell all columns apart; the rest then need no pass to show it."""
    if (chosen := pilot_rows(grouped)) is None:
        return None
    staying = peel(grouped.levels.take(chosen), sides[chosen])[0]
    pilot = grouped.take(chosen if staying is None else chosen[staying])
    return pilot if pilot.rows.count and is_well_conditioned_within(pilot, subspace) else None
