"""New responses drawn from a fit, for its own rows or for new ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from countfit.arguments import generator, require_whole
from countfit.design.rows import Block, MemoryRows
from countfit.errors import DataError
from countfit.latent.base import draws_by_block
from countfit.model.distribution import check_size, require_spread
from countfit.model.extra_spread import extra_spread
from countfit.model.fitted import FittedModel
from countfit.model.groups import for_group
from countfit.model.predict import mean_of
from countfit.model.prediction_data import prediction_data, refuse_without_data
from countfit.numerics.types import Array


def simulate(estimate: FittedModel, n: int, seed: int | None, data: Any, given: Mapping[str, Any]) -> pd.DataFrame:
    """Responses in a column for each of n draws. A row of the fit is drawn as often as its frequency."""
    require_spread(estimate, "simulate()")
    n = require_whole("n", n, 1)
    rng = generator(seed)
    if data is None:
        check_size(estimate.nobs, n, "a smaller n")
        refuse_without_data(given)
        rows = estimate.rows.in_memory("simulate()").repeated()
        return _as_responses(estimate, rows, _drawn(estimate, rows, rng, n))
    rows = _predictable_rows(estimate, data, given)
    check_size(rows.count, n, "a smaller n")
    draws = _as_responses(estimate, rows, _drawn(estimate, rows, rng, n))
    table = rows.frame.table
    if rows.count < table.length:
        draws = draws.set_axis(rows.positions).reindex(range(table.length)).set_axis(table.index)
    return draws


def _predictable_rows(estimate: FittedModel, data: Any, given: Mapping[str, Any]) -> MemoryRows:
    """The new rows for which the fit has a distribution."""
    view = for_group(estimate, "either") if estimate.design.spec.random else estimate
    found = prediction_data(view, data, given, response=estimate.design.spec.has_trials)
    rows = found.rows
    is_new = rows.collect(lambda block: view.latent.unseen_variance(block).sum(axis=0)) > 0
    if is_new.any():
        where = rows.describe(np.flatnonzero(is_new), int(is_new.sum()))
        if estimate.latent.rhos:
            raise DataError(
                f"simulate() draws effects for the fit's own groups and times, and there is another in {where}. "
                "For a forecast, use predict_interval() or probabilities()."
            )
        raise DataError(
            f"simulate() draws effects for the fit's own groups, and there is another group in {where}. Give such "
            "rows the label of any known group, whose effect is drawn anew."
        )
    means = found.collect(lambda block, eta: np.atleast_2d(mean_of(view, block.outcome, eta))[0])
    return rows.take(np.flatnonzero(~np.isnan(means[found.in_table(np.ones(rows.count, dtype=bool))])))


def _drawn(estimate: FittedModel, rows: MemoryRows, rng: np.random.Generator, n: int) -> Array:
    """(n, rows), from the distribution that `probabilities` gives."""
    if (spread := extra_spread(estimate, "simulate()")) is None:
        return estimate.draw(rows, rng, n)

    def draw(block: Block, own: np.random.Generator) -> list[Array]:
        family, eta = spread.distribution(estimate.family, estimate.likelihood.predictors(block, estimate.free))
        return [family.sample(replace(block.outcome, weight=None), eta, own) for _ in range(n)]

    return draws_by_block(rows, rng, draw)


def _as_responses(estimate: FittedModel, rows: MemoryRows, draws: Array) -> pd.DataFrame:
    """The family's draws in the form of the response: counts, successes or levels."""
    draws = (np.rint(draws * rows.outcome().trials) if estimate.design.spec.is_paired else draws).T
    if (levels := estimate.design.response_levels) is not None:
        draws = np.array(levels)[draws.astype(np.intp)]
    elif not estimate.family.is_continuous and (draws == np.rint(draws)).all():
        draws = draws.astype(np.int64)
    return pd.DataFrame(draws, rows.index, copy=False)
