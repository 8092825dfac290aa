"""The setup that all fits with absorbed effects to the same rows share: aliased columns and separated levels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from countfit.families import Family
from countfit.latent.absorbed.grouped_rows import GroupedRows
from countfit.latent.absorbed.levels import Levels
from countfit.latent.absorbed.redundancy import Rank, rank_of
from countfit.latent.absorbed.separation import bridging_rows, limit_sides, peel
from countfit.latent.absorbed.starts import sampled_rows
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
    continue the null directions of the aliased columns. `starting_sample` has rows enough for a start.
    """

    coefficients: Problem
    every: Levels
    kept: Identified
    sides: Array
    separated: Array
    alias_effects: Array
    starting_sample: GroupedRows | None

    @classmethod
    @np.errstate(all="ignore")
    def prepare(cls, whole: GroupedRows, family: Family, subspace: Subspace) -> "AbsorbedProblem":
        """Find the separated levels, the columns that are aliased with the effects, and the typical sizes."""
        rows = whole.rows
        design = subspace.design
        sides = rows.collect(lambda block: limit_sides(family, block.outcome))
        staying, separated = peel(whole.levels, sides)
        grouped = whole
        if staying is not None:
            grouped = whole.take(staying)
            sides = sides[staying]
        starting_sample = _starting_sample(grouped, sides, subspace)
        kept = identify_within(grouped, subspace) if starting_sample is None else Identified.whole(grouped, subspace)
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
        return cls(problem, whole.levels, kept, sides, separated, alias_effects, starting_sample)

    @cached_property
    def bridging(self) -> Array:
        """The mask of the rows that two factors separate together, in a large and sparse design; otherwise empty.

        Newton's divergence would show these rows too, but only after a dozen more passes.
        """
        levels = self.kept.grouped.levels
        is_sparse = levels.count > THREADED_ROWS and levels.count < SPARSE_ROWS * levels.remainder and self.sides.any()
        return bridging_rows(levels, self.sides) if is_sparse else np.zeros(0, dtype=bool)

    @cached_property
    def rank(self) -> Rank:
        return rank_of(self.every)


def _starting_sample(grouped: GroupedRows, sides: Array, subspace: Subspace) -> GroupedRows | None:
    """Some of the rows, if they can tell all columns apart; the rest then need no pass to show it."""
    if (chosen := sampled_rows(grouped)) is None:
        return None
    staying = peel(grouped.levels.take(chosen), sides[chosen])[0]
    starting_sample = grouped.take(chosen if staying is None else chosen[staying])
    return (
        starting_sample
        if starting_sample.rows.count and is_well_conditioned_within(starting_sample, subspace)
        else None
    )
