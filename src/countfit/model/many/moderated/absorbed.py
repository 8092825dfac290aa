"""Absorbed effects as the columns of factors, in which form a batch of responses can fit them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from countfit.model.many.responses import Responses
from countfit.numerics.types import Array

# Each level becomes a dense column. Beyond this many, a response has rows enough for a dispersion of its own.
MOST_LEVELS = 100


class Unabsorbed(NamedTuple):
    """The `models` with a factor for each absorbed effect. The coefficients at `shown` are the original models'."""

    models: Responses
    shown: Array | slice


def unabsorbed(models: Responses) -> Unabsorbed | None:
    """The same models without `absorb=`; None if there are too many levels, or if the models have no batch."""
    if not models.options.absorbed:
        return Unabsorbed(models, slice(None))
    family = models.options.checked_family()
    if (own := next(models.batches(family, any_size=True), None)) is None:
        return None
    design = own.rows.design
    if sum(design.groups[node.key].level_count for node in design.spec.absorbed) > MOST_LEVELS:
        return None
    factors = " + ".join(f"factor({node.key})" for node in design.spec.absorbed)
    formula = f"{models.formula} + 1 + {factors}"
    plain = replace(models, formula=formula, options=replace(models.options, absorb=None))
    if (batch := next(plain.batches(family, any_size=True), None)) is None:
        return None
    positions = {name: j for j, name in enumerate(batch.rows.design.names(family))}
    names = design.names(family)
    if not positions.keys() >= set(names):
        return None
    return Unabsorbed(plain, np.array([positions[name] for name in names], dtype=np.intp))
