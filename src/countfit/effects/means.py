"""Estimated marginal means on a reference grid, as in emmeans."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from countfit.arguments import require_level
from countfit.effects.measures import described, index_of_means
from countfit.effects.reference_grid import Grid, valid_predictor
from countfit.effects.variables import Names, Variables, name_list
from countfit.families.residuals import flushed
from countfit.model.fitted import ESTIMATE_COLUMNS, FittedModel
from countfit.model.predict import from_link_scale, from_response_scale, rate_unit
from countfit.model.weak_prior import with_limit_intervals
from countfit.numerics.reference import critical_value
from countfit.numerics.types import Array


@np.errstate(all="ignore")
def means(
    estimate: FittedModel,
    by: Names = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    per: float | None = None,
) -> pd.DataFrame:
    """The table of estimated marginal means, with a row for each combination of the levels in `by`."""
    unit = rate_unit(per)
    require_level(level)
    grid = Grid.of(Variables(estimate, rates=per is not None), name_list(by), at, 1.0)
    columns = with_limit_intervals(estimate, lambda fit: _mean_columns(grid.under(fit), level))
    table = pd.DataFrame(unit * columns.T, index_of_means(estimate, grid.kept), ESTIMATE_COLUMNS)
    table = table[np.repeat(grid.occurs, len(table) // len(grid.occurs))] if grid.cells.nested else table
    heading = "mean" if per is None and not grid.variables.exposure else f"mean per {unit:,.15g}"
    return described(estimate, table, heading, f"Estimated marginal means.{grid.note()}")


def _mean_columns(grid: Grid, level: float) -> Array:
    """The grid's means with their errors and intervals. A mean has no value to be tested against."""
    estimate = grid.variables.estimate
    family = estimate.family
    if family.mean_is_linked and not grid.variables.absorbed:
        linear = grid.predictors()
        centre, error = (values.ravel() for values in linear.estimated(estimate))
        df = linear.df(estimate)
        columns = from_link_scale(family.parts[0], valid_predictor(estimate, centre), error, critical_value(level, df))
        columns[0] = np.where(np.isinf(centre) & (columns[0] > 1), np.inf, flushed(columns[0]))
        columns[1:, np.isnan(error)] = np.nan
    else:
        averages = grid.means().at_limits(estimate)
        # The interval is made for the count, which has the family's range.
        size = np.repeat(grid.exposures, averages.values.shape[1])
        counts = averages.values.ravel() * size
        errors = averages.errors(estimate).ravel() * size
        df = averages.df(estimate)
        columns = from_response_scale(family, counts, errors, critical_value(level, df)) / size
    return columns
