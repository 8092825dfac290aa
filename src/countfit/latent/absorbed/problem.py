"""What all fits with absorbed effects to the same rows share: the aliased columns and the separated levels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from countfit.families import Family
from countfit.latent.absorbed.grouped_rows import GroupedRows
from countfit.latent.absorbed.levels import Levels
from countfit.latent.absorbed.redundancy import Rank, rank_of
from countfit.latent.absorbed.separation import bridging_rows, peel, running_sides
from countfit.latent.absorbed.starts import pilot_rows
from countfit.latent.absorbed.system import THREADED_ROWS
from countfit.latent.absorbed.within import Identified, identify_within, is_well_conditioned_within
from countfit.numerics.types import Array
from countfit.solver import starts
from countfit.solver.accumulate import largest_column_values
from countfit.solver.newton_run import Scales
from countfit.solver.problem import Problem
from countfit.solver.recession import RecessionCone
from countfit.solver.separation import column_sizes
from countfit.solver.subspace import Subspace

# With more rows than this for each level of the smaller factors, those hardly ever separate any.
SPARSE_ROWS = 500


@dataclass(frozen=True, eq=False)
class AbsorbedProblem:
    """A `Problem` for the `coefficients`, with the levels of the absorbed factors in `every` row.

    `kept` are the rows outside the levels that are `separated`, and `sides` are for those rows. `alias_effects`
    continue the null directions of the aliased columns. `pilot` are rows enough for a start.
    """

    coefficients: Problem
    every: Levels
    kept: Identified
    sides: Array
    separated: Array
    alias_effects: Array
    pilot: GroupedRows | None

    @classmethod
    @np.errstate(all="ignore")
    def prepare(cls, whole: GroupedRows, family: Family, subspace: Subspace) -> "AbsorbedProblem":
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
        shows_all = largest_column_values(scaling_sample, subspace).max(axis=0).all()
        scales = Scales.of(scaling_sample if shows_all else rows, family, obs)
        unit = starts.typical_size(family, obs)
        problem = Problem([rows], family, every.subspace, every.dropped, aliases, scales, family.start(obs), unit)
        return cls(problem, whole.levels, kept, sides, separated, alias_effects, pilot)

    @cached_property
    def bridging(self) -> Array:
        """Newton's drift would show these rows too, but only after a dozen more passes."""
        levels = self.kept.grouped.levels
        is_sparse = levels.count > THREADED_ROWS and levels.count < SPARSE_ROWS * levels.remainder and self.sides.any()
        return bridging_rows(levels, self.sides) if is_sparse else np.zeros(0, dtype=bool)

    @cached_property
    def rank(self) -> Rank:
        return rank_of(self.every)


def _pilot(grouped: GroupedRows, sides: Array, subspace: Subspace) -> GroupedRows | None:
    """Some of the rows, if they can tell all columns apart; the rest then need no pass to show it."""
    if (chosen := pilot_rows(grouped)) is None:
        return None
    staying = peel(grouped.levels.take(chosen), sides[chosen])[0]
    pilot = grouped.take(chosen if staying is None else chosen[staying])
    return pilot if pilot.rows.count and is_well_conditioned_within(pilot, subspace) else None
