"""The ways to compare two means, and the table that a comparison becomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from countfit.effects.averages import Averages
from countfit.effects.axes import Axis
from countfit.effects.grid import Linear
from countfit.effects.variables import Variables
from countfit.errors import OptionError, listing, require_choice
from countfit.inference.coefficients import coefficient_columns
from countfit.model.fitted import FittedModel
from countfit.model.predict import rate_unit
from countfit.model.wald import as_table, exponentiated, wald_columns
from countfit.numerics.reference import Df
from countfit.numerics.types import Array
from countfit.warning import warn

HEADINGS = {"ratio": "ratio", "difference": "difference", "odds": "odds ratio"}
TYPICAL_GROUP = "These figures are for a typical group, whose random effects are zero."
OWN_GROUPS = "Each row keeps its group's random effects, which are taken as known."
AT_LIMIT = (
    "What rests on a mean at its limit, as in a level of only zeros, has no standard error: the delta method would "
    'take that mean as exactly known, however few its rows. Use test(method="lr"), or fit with penalty="firth".'
)
PENALIZED = (
    "Where Wald's method fails, tests and intervals are from a fit with a weak prior, and can be more cautious "
    "than the likelihood ratio and the profile bound in table(); see the fit's corrections."
)
ONE_CLUSTER = "What a single cluster or row decides has no standard error; see the fit's corrections."
# A name, and the label of each position along one axis of a result.
Labels: TypeAlias = tuple[str | None, list[Any]]


@dataclass(frozen=True)
class Comparison:
    """A set of differences of means, of their logarithms or of their log odds, with an axis for each of `labels`."""

    measure: str
    labels: list[Labels]
    values: Array
    errors: Array
    df: Df
    # Whether it compares average predictions, as it differs from row to row.
    is_averaged: bool = False
    # The same as functions of the coefficients, where they are linear in those.
    linear: Linear | None = None
    # For each comparison, the levels that its rows have, as in "law = 1"; empty where it is over all the rows.
    rows: Sequence[str] = ()
    # The sentences that say why some are not over all the rows.
    reasons: Sequence[str] = ()

    def columns(self, level: float) -> Array:
        """The `wald_columns` of the differences."""
        return wald_columns(self.values.ravel(), self.errors.ravel(), self.df, level)


def with_coefficient_rows(estimate: FittedModel, linear: Linear, unit: float, columns: Array, level: float) -> Array:
    """The `columns` of `unit` times these functions, made to agree with `table()` at an infinite estimate.

    A function that is a multiple of one such coefficient takes its likelihood-ratio test and profile interval.
    """
    limit = estimate.limit_correction
    if limit is None or not limit.is_profiled:
        return columns
    weights = linear.weights.reshape(linear.offsets.size, -1)
    is_coefficient = (np.count_nonzero(weights, axis=1) == 1) & (linear.offsets.ravel() == 0) & np.isinf(columns[0])
    positions = np.abs(weights).argmax(axis=1)
    rows = np.flatnonzero(is_coefficient & np.isin(positions, limit.positions))
    if not len(rows):
        return columns
    multiples = unit * weights[rows, positions[rows]]
    statistic, p, *ends = coefficient_columns(estimate, positions[rows], level)[2:]
    replaced = columns.copy()
    replaced[2:, rows] = [np.sign(multiples) * statistic, p, *np.sort(multiples * np.array(ends), axis=0)]
    return replaced


def comparison_table(columns: Array, labels: Sequence[Labels], measure: str) -> pd.DataFrame:
    """The table of these `wald_columns`, in which differences of logarithms are shown as ratios."""
    return as_table(columns if measure == "difference" else exponentiated(columns), index_of(labels))


def check_measure(estimate: FittedModel, measure: str, per: float | None) -> float:
    """The unit of exposure that multiplies a difference. It raises if the measure or `per` has no meaning here."""
    require_choice("measure", measure, HEADINGS)
    if measure == "odds" and estimate.family.support not in ("trials", "nominal"):
        raise OptionError(f'Odds are of probabilities, and the {estimate.family.name} family has none. Use "ratio".')
    if per is not None and measure != "difference":
        raise OptionError('A ratio is the same per any unit. Leave out per=, or add measure="difference".')
    return rate_unit(per)


def link_measure(variables: Variables) -> str | None:
    """The measure that a difference between predictors gives directly."""
    family = variables.estimate.family
    if variables.is_proportional:
        return "ratio"
    return family.link.measure if family.mean_is_linked or family.categories else None


def on_scale(estimate: FittedModel, averages: Averages, measure: str) -> Averages:
    """The averages on the scale where the measure is a difference. A multinomial's odds are against its first level."""
    averages = averages.at_limits(estimate)
    if measure == "difference":
        return averages
    values = averages.values
    gradient = averages.gradient
    logs = Averages(np.log(values), gradient / values[..., None])
    if measure == "ratio":
        return logs
    if estimate.family.categories:
        return Averages(
            logs.values[..., 1:] - logs.values[..., :1], logs.gradient[..., 1:, :] - logs.gradient[..., :1, :]
        )
    return Averages(logs.values - np.log1p(-values), logs.gradient / (1 - values[..., None]))


def outcome_labels(estimate: FittedModel, measure: str | None = None) -> list[Labels]:
    """The last axis of a multinomial's results."""
    levels = list(estimate.family.categories)
    return [("level", levels[1:] if measure == "odds" else levels)] if levels else []


def pair_label(first: Any, second: Any, measure: str) -> str:
    """A label such as "b / a" or "b - a", with brackets around a level that holds the sign itself."""
    sign = "-" if measure == "difference" else "/"
    return f" {sign} ".join(f"({label})" if sign in str(label) else str(label) for label in (first, second))


def index_of(labels: Sequence[Labels]) -> pd.Index:
    """The index of every combination of these labels, the last varying fastest."""
    if len(labels) == 1:
        return pd.Index(labels[0][1], name=labels[0][0])
    return pd.MultiIndex.from_product([values for _, values in labels], names=[name for name, _ in labels])


def index_of_means(estimate: FittedModel, axes: Sequence[Axis]) -> pd.Index:
    """The index of a table of means at every combination of these axes' values."""
    labels: list[Labels] = [(axis.name, axis.labels) for axis in axes]
    return index_of(labels + outcome_labels(estimate) or [(None, ["overall"])])


def described(
    estimate: FittedModel, table: pd.DataFrame, heading: str, note: str, own_groups: bool = False
) -> pd.DataFrame:
    """The table with what it shows: a heading that prints in its corner, and a sentence in `attrs["note"]`."""
    table.columns = table.columns.rename(heading)
    at_limit = len(estimate.likelihood.limit.directions) and table["std_error"].isna().any()
    sentences = [note]
    if estimate.design.spec.random:
        sentences.append(OWN_GROUPS if own_groups else TYPICAL_GROUP)
    if (
        (limit := estimate.limit_correction) is not None
        and limit.penalized is not None
        and (at_limit or limit.covers_all)
    ):
        sentences.append(PENALIZED)
    elif at_limit:
        sentences.append(AT_LIMIT)
    if np.isnan(estimate.df.each).any() and table["std_error"].isna().any():
        sentences.append(ONE_CLUSTER)
    table.attrs["note"] = " ".join(sentences)
    if (unknown := table["estimate"].isna().to_numpy()).any():
        likelihood = estimate.likelihood
        causes = []
        if likelihood.limit or estimate.aliases:
            causes.append("it depends on estimates that are infinite or not estimable (see the fit's notes)")
        if likelihood.bounds:
            causes.append(f"the {estimate.family.link.name} link gives no valid mean at those values")
        reason = ", or ".join(causes) or "the model has no value, no slope or no positive mean there"
        warn(f"The result is NaN for {listing(table.index[unknown])}: {reason}.")
    return table
