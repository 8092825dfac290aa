"""A test of whether the model gives each count about as often as it is seen, which is what a rootogram shows."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from countfit.checking.clustered_terms import design_effects
from countfit.design.rows import Block
from countfit.families import Eta
from countfit.families.totals import total
from countfit.model.fitted import FittedModel
from countfit.numerics.tails import chi_square
from countfit.numerics.types import Array

SAMPLED_ROWS = 20_000
MOST_CELLS = 30
LEAST_EXPECTED = 5.0
# Up to this count, adding the probabilities is quicker than a distribution function at each cut.
MOST_SUMMED = 500
# Few clusters may show too little of their correlation. The design effect allows for a shortfall of this z.
SHORTFALL = -2.0


class Frequencies(NamedTuple):
    """The result of `frequency_test`.

    `misplaced` is the share of rows that would have to move, and `worst` the cell that is furthest off.
    """

    p_value: float
    misplaced: float
    worst: str


def frequency_test(estimate: FittedModel) -> Frequencies:
    """Pearson's test on ranges of counts. No df is given up for the estimates, so it errs on the safe side."""
    family = estimate.family
    sample = estimate.rows.sample(SAMPLED_ROWS)
    outcome = sample.outcome()
    cuts = np.unique(outcome.y)
    if cuts[-1] < MOST_CELLS:
        cuts = np.arange(cuts[-1])
    else:
        shares = np.linspace(0, 1, MOST_CELLS // 2, endpoint=False)
        cuts = np.quantile(outcome.y, shares, weights=outcome.freq, method="inverted_cdf")
        # A count that fills a quantile may be a heap, and so gets a cell of its own.
        cuts = np.unique(np.maximum([cuts - 1, cuts], 0))

    def of_block(block: Block, eta: Eta) -> Array:
        obs = block.outcome
        last = int(cuts.max(initial=0))
        if last > MOST_SUMMED:
            return np.array([total(family.tail(obs.with_y(cut), eta), obs) for cut in cuts])
        each = [total(probability, obs) for probability in islice(family.probabilities(obs, eta), last + 1)]
        return np.cumsum(each)[cuts.astype(np.intp)]

    rows = float(total(1.0, outcome))
    expected = estimate.fold(of_block, rows=sample)
    kept = _kept_cuts(expected, rows)
    if not kept:
        return Frequencies(1.0, 0.0, "")
    cuts = cuts[kept]
    observed = np.diff(total(1.0 * (outcome.y <= cuts[:, None]), outcome), prepend=0.0, append=rows)
    expected = np.diff(expected[kept], prepend=0.0, append=rows)
    terms = (observed - expected) ** 2 / expected
    at = int(terms.argmax())
    worst = (
        f"{_range_phrase(cuts, at)} in {observed[at] / rows:.1%} of rows, against {expected[at] / rows:.1%} expected"
    )
    # In a sample, a row with a frequency is still only one draw.
    worth = 1.0 if sample.count == estimate.rows.count else sample.count / rows
    # With clusters, the largest design effect of the other checks stands for that of the cells (Rao and Scott 1981).
    design_effect = max(each.at(SHORTFALL) for each in design_effects(estimate, 0))
    p = chi_square(float(terms.sum()) * worth / design_effect, len(cuts)).upper
    return Frequencies(p, float(np.abs(observed - expected).sum() / (2 * rows)), worst)


def _kept_cuts(cumulative: Array, rows: float) -> list[int]:
    """The cuts that leave enough expected in every cell."""
    kept = []
    reached = 0.0
    for j, value in enumerate(cumulative):
        if min(value - reached, rows - value) >= LEAST_EXPECTED:
            kept.append(j)
            reached = value
    return kept


def _range_phrase(cuts: Array, cell: int) -> str:
    """The counts of one cell, in words."""
    if cell == len(cuts):
        return f"counts over {cuts[-1]:,.0f}"
    low = cuts[cell - 1] + 1 if cell else 0
    return f"a count of {low:,.0f}" if low == cuts[cell] else f"counts from {low:,.0f} to {cuts[cell]:,.0f}"
