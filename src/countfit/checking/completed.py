"""The rows of a fit to ranges, with a count drawn from the fit within each range.

Under a true model these are a sample of exact counts, so any check or plot of counts holds for them.
"""

from dataclasses import replace

import numpy as np

from countfit.design.rows import Block, MemoryRows
from countfit.errors import OptionError
from countfit.families import CountFamily, Eta
from countfit.families.base import at_rows
from countfit.families.range_sums import draw_within
from countfit.inference.calibration import single_rows
from countfit.model.fitted import FittedModel
from countfit.model.refits import refitted
from countfit.model.remembered import remembered
from countfit.numerics.types import Array

DRAWN = "Counts in ranges are drawn from the fit."
# A draw past this comes from an infinite mean.
LARGEST_DRAW = 1e15


def with_drawn_counts(estimate: FittedModel, rows: MemoryRows) -> MemoryRows:
    """These rows of the fit without ranges, the same each time. An open range with an infinite mean gives its end."""
    obs = rows.outcome()
    if obs.low is None:
        return rows
    drawn = _drawn(estimate, rows)
    return rows.with_outcome(obs.with_y(np.where(drawn < LARGEST_DRAW, drawn, obs.low)))


def completed(estimate: FittedModel) -> FittedModel:
    """The same model, fitted to counts drawn within any ranges."""
    return _refitted(estimate) if estimate.family.has_ranges else estimate


@remembered
def _refitted(estimate: FittedModel) -> FittedModel:
    rows = single_rows(estimate)
    if not np.all((drawn := _drawn(estimate, rows)) < LARGEST_DRAW):
        raise OptionError(
            "Some rows have an infinite mean, since all those like them are in an open range, so their counts can't "
            "be drawn for a check. Check the model without those rows."
        )
    rows = rows.with_outcome(rows.outcome().with_y(drawn))
    return replace(refitted(estimate, rows, estimate.family.of_counts), correct=estimate.correct)


def _drawn(estimate: FittedModel, rows: MemoryRows) -> Array:
    """A count for each row. Random effects are drawn too, as their modes follow the rows too closely."""
    family = estimate.family.of_counts
    assert isinstance(family, CountFamily)
    # Not the stream of a user's seed, which may have made the data or will make a reference.
    rng = np.random.default_rng(np.random.SeedSequence(0, spawn_key=(rows.count,)))
    uniform = rng.random(rows.count)

    def of_block(block: Block, eta: Eta) -> Array:
        obs = block.outcome
        assert obs.low is not None
        assert obs.high is not None
        y = obs.y.copy()
        if len(own := np.flatnonzero(obs.low < obs.high)):
            shares = uniform[block.start - rows.first + own]
            y[own] = draw_within(family, *at_rows(obs.exact(), eta, own), obs.low[own], obs.high[own], shares)
        return y

    return estimate.with_drawn_effects(rng).collect(of_block, rows)
