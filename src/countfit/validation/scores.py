"""The scores of a fit's predictions, and its lift."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from countfit.arguments import require_whole
from countfit.errors import DataError, OptionError, counted, listing
from countfit.model.fitted import FittedModel
from countfit.model.prediction_data import PredictionData
from countfit.numerics.types import Array
from countfit.validation.outcomes import ScoredRows, constant_deviances, observed_rows, outcomes_of, warn_of_impossible
from countfit.warning import warn

# Predicted rates that differ by less than this share are tied. Dividing by the exposure leaves such rounding.
TIED_RATES = 1e-11
MOST_BINS = 10_000


@np.errstate(all="ignore")
def score(estimate: FittedModel, data: Any, given: Mapping[str, Any], unseen: str) -> pd.Series:
    """The scores that `Fit.score` documents."""
    rows, every = _scored(estimate, data, given, unseen)
    outcomes = every.take(every.is_scored)
    warn_of_impossible(outcomes)
    events = outcomes.mean(outcomes.events)
    deviance = outcomes.mean(outcomes.deviance)
    explained = gini = np.nan
    if not np.isnan(events):
        constant = constant_deviances(rows, events / outcomes.mean(outcomes.exposure))[every.is_scored]
        explained = 1 - np.divide(deviance, outcomes.mean(constant))
        exposure, observed, _ = _cumulative(outcomes)
        gini = 1 - 2 * np.trapezoid(observed / observed[-1], exposure / exposure[-1])
    scores = {
        "log_score": outcomes.mean(outcomes.log_probability),
        "deviance": deviance,
        "d2": explained if np.isfinite(explained) or np.isinf(deviance) else np.nan,
        "actual_expected": np.divide(events, outcomes.mean(outcomes.predicted)),
        "gini": gini,
        "rmse": np.sqrt(outcomes.mean((outcomes.events - outcomes.predicted) ** 2)),
    }
    return pd.Series(scores, dtype=float)


def lift(estimate: FittedModel, data: Any, bins: int, given: Mapping[str, Any], unseen: str) -> pd.DataFrame:
    """The observed and predicted rates in bins of equal exposure. Rows at an edge are split between its two bins."""
    require_whole("bins", bins, 1, MOST_BINS)
    if estimate.family.support == "nominal":
        raise OptionError(
            f"Lift orders the rows by one rate, and the {estimate.family.name} family has none. Use score()."
        )
    _, outcomes = _scored(estimate, data, given, unseen)
    outcomes = outcomes.take(outcomes.is_scored)
    if np.isnan(outcomes.events).any():
        raise DataError("Lift adds up the events, and some are known only to lie in a range. Use score()'s log_score.")
    exposure, *events = _cumulative(outcomes)
    width = exposure[-1] / bins
    edges = np.linspace(0.0, exposure[-1], bins + 1)
    with np.errstate(invalid="ignore"):
        observed, predicted = (np.diff(np.interp(edges, exposure, each)) / width for each in events)
    # Bins within one tie differ by rounding, which shouldn't show as a fall. Those after an infinite one are infinite.
    columns = {"exposure": width, "observed": observed, "predicted": np.fmax.accumulate(predicted)}
    return pd.DataFrame(columns, pd.RangeIndex(1, bins + 1, name="bin"))


def _scored(
    estimate: FittedModel, data: Any, given: Mapping[str, Any], unseen: str
) -> tuple[PredictionData, ScoredRows]:
    """The rows and their outcomes, with a warning for each kind of row that isn't scored as it stands."""
    rows = observed_rows(estimate, data, given, unseen)
    outcomes = outcomes_of(estimate, rows)
    if not outcomes.is_scored.any():
        raise DataError("No row can be scored: each has a missing value, no exposure, or no prediction.")
    if data is not None and (missing := rows.rows.frame.left_out["missing"]):
        warn(f"The scores leave out {counted(missing, 'row')} with a missing value.")
    if rows.unseen is not None:
        where = rows.rows.describe(np.flatnonzero(rows.unseen.mask), int(rows.unseen.mask.sum()))
        warn(
            f"{listing(map(repr, rows.unseen.labels))} has a level that the fit never saw in {where}. The prediction "
            "there is the average over the known levels."
        )
    return rows, outcomes


def _cumulative(outcomes: ScoredRows) -> Array:
    """(3, 1 + distinct rates): running totals of exposure, events and predicted events, by rising prediction."""
    rates = outcomes.predicted / outcomes.exposure
    order = np.argsort(rates)
    rates = rates[order]
    ends = np.append(np.flatnonzero(~np.isclose(rates[:-1], rates[1:], TIED_RATES, 0.0)), len(rates) - 1)
    totals = np.zeros((3, len(ends) + 1))
    for total, values in zip(totals, (outcomes.exposure, outcomes.events, outcomes.predicted), strict=True):
        total[1:] = np.cumsum((values * outcomes.copies)[order])[ends]
    return totals
