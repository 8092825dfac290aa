"""A score test of whether a candidate would gain anything over a model on its boundary, as Poisson is on negbin's.

One pass over the rows can tell, where the fit would take twenty to creep up to that boundary.
"""

from itertools import combinations_with_replacement

import numpy as np

from countfit.design.rows import Block, summed
from countfit.design.sums import sum_jet
from countfit.families import Eta, Family
from countfit.families.nesting import reduction
from countfit.families.outcome import product
from countfit.model.fitted import FittedModel
from countfit.model.options import Options
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array

# What AIC asks of one more parameter. On the many rows for which this is used, BIC asks five times as much.
LEAST_GAIN = 2.0
# An alpha, or a share of extra zeros, that stands for none.
NEGLIGIBLE = 1e-15
# Where one row has more of the information than this, the score understates the likelihood ratio.
MOST_SHARE = 0.1


def gains_nothing(formula: str, options: Options, smaller: FittedModel) -> bool:
    """Whether this model is `smaller` with one more constant, and a score test shows no use for that."""
    larger = options.checked_family()
    added = reduction(larger, smaller.family) or {}
    if len(added) != 1 or options.dispersion or smaller.penalty or smaller.has_latent_effects:
        return False
    ((role, value),) = added.items()
    same_terms = f"{smaller.formula} | 1" if role == "zero" else smaller.formula
    if not (np.isinf(value) and smaller.is_interior and formula == same_terms):
        return False
    k = [part.role for part in larger.parts].index(role)
    return bool(boundary_score(larger, k, int(np.sign(value)), smaller) < np.sqrt(LEAST_GAIN))


@np.errstate(all="ignore")
def boundary_score(larger: Family, k: int, side: int, smaller: FittedModel) -> float:
    """The z for bringing predictor k in from infinity, by the scores' outer products; NaN if one row rules those."""
    subspace = smaller.likelihood.subspace
    far = np.float64(larger.parts[k].link(NEGLIGIBLE**-side))

    def of_block(block: Block, eta: Eta) -> tuple[tuple[Array | float | None, ...], float]:
        jet = larger.derivatives(block.outcome, [*eta[:k], far, *eta[k:]], 1)
        weights = block.outcome.multiplier
        others = [jet[(j,)] for j in range(len(larger.parts))]
        own = -side * others.pop(k)
        products: Jet = {(a, b): others[a] * others[b] for a, b in combinations_with_replacement(range(len(others)), 2)}
        products |= {(a,): own * other for a, other in enumerate(others)} | {(): own}
        sums = sum_jet(products, subspace.extend(block), subspace.slot_spans, weights, 2)
        return (*sums, product(own * own, weights).sum()), float(np.max(own * own))

    sums, largest = smaller.fold(of_block, lambda a, b: (summed(a[0], b[0]), max(a[1], b[1])))
    score, cross, outer, variance = map(np.asarray, sums)
    cross = subspace.gather(cross)
    left = variance - cross @ linear.generalized_inverse(subspace.gather(outer)) @ cross
    return float(score / np.sqrt(left)) if largest < MOST_SHARE * left else np.nan
