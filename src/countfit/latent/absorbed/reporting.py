"""The effects as users see them: in their units, against reference levels, and infinite where they are."""

import numpy as np
import pandas as pd

from countfit.design.design import Design
from countfit.latent.absorbed.levels import Factors, Levels
from countfit.latent.absorbed.optimum import AbsorbedOptimum
from countfit.latent.absorbed.tolerances import NEGLIGIBLE_EFFECT_RATE
from countfit.numerics.types import Array


def reported_effects(design: Design, optimum: AbsorbedOptimum, levels: Levels) -> Array:
    """The effects (L,) against their reference levels. `levels` are those of the rows outside the separated levels."""
    effects = optimum.effects
    factors = levels.factors
    first = factors.keys.index(design.spec.absorbed[0].key)
    table = np.vstack([effects.values, effects.directions])
    if design.centres is not None:
        coefficients = np.vstack([optimum.point, optimum.likelihood.limit.directions])[: len(table), design.spans[0]]
        table[:, factors.spans[first]] -= (coefficients @ design.centres[design.spans[0]])[:, None]
    for k, span in enumerate(factors.spans):
        if k != first:
            sets = levels.linked(first, k)
            reference = np.full(factors.size, factors.size)
            np.minimum.at(reference, sets[span], np.arange(span.start, span.stop))
            shifts = np.pad(table, ((0, 0), (0, 1)))[:, reference[sets]]
            table[:, span] -= shifts[:, span]
            table[:, factors.spans[first]] += shifts[:, factors.spans[first]]
    values = table[0]
    up = (table[1:] > NEGLIGIBLE_EFFECT_RATE).any(axis=0)
    down = (table[1:] < -NEGLIGIBLE_EFFECT_RATE).any(axis=0)
    values[optimum.finite.levels.totals() == 0] = np.nan
    values[up] = np.inf
    values[down] = -np.inf
    # Three factors can cancel in ways that no reference level fixes, so a direction's sign means nothing.
    values[up | down if len(factors.keys) > 2 else up & down] = np.nan
    values[effects.separated > 0] = np.inf
    values[effects.separated < 0] = -np.inf
    return np.asarray(values)


def by_factor(design: Design, values: Array) -> dict[str, pd.Series]:
    """The values (L,) as a labelled series for each factor."""
    factors = Factors.of(design)
    spans = dict(zip(factors.keys, factors.spans, strict=True))
    return {
        node.label: pd.Series(
            values[spans[node.key]], pd.Index(design.groups[node.key].levels, name=node.label), name="estimate"
        )
        for node in design.spec.absorbed
    }
