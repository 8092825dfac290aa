"""Tests of correlation among the residuals: along time, and within groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit.arguments import generator, require_whole
from countfit.checking import simulation
from countfit.checking.reference import DRAWS, MODEST, require_variation
from countfit.checking.row_labels import RowLabels
from countfit.checking.serial import ResidualSeries, sum_of_squares, totals_by_code
from countfit.checking.verdict import ALPHA, Check, label_phrase
from countfit.data.columns import is_nested
from countfit.errors import OptionError, joined
from countfit.inference.calibration import require_refits
from countfit.model.fitted import FittedModel
from countfit.model.sign_flips import SignFlips
from countfit.numerals import p_phrase
from countfit.numerics.types import Array

SERIAL = "serial"
COLUMNS = ["statistic", "p_value", "method", "allowed_for"]
# In more than `MODEST` rows the statistics are nearly normal, and a few draws give their mean and spread.
FEW_DRAWS = ((100_000, 39), (np.inf, 19))
# A statistic whose draws vary by less than this is fixed by the model.
NO_SPREAD = 1e-6
# So are the totals of a factor in the model, whose draws have a mean variance ratio below this.
LEAST_RATIO = 0.1
LEAST_PAIRS = 3
USUAL_LAGS = 30
MOST_LAGS = 1_000


class Question(NamedTuple):
    """A `statistic` of residuals (B, C, n), and the key of the grouping whose levels are independent under its test.

    The key is None for single rows. `is_allowed_for` says that the fit's errors hold whatever the test finds.
    """

    statistic: Callable[[Array], Array]
    unit: str | None
    is_allowed_for: bool


class Autocorrelations(NamedTuple):
    """The residuals' autocorrelations from lag 1, the `draws` (B, lags) without any, and the series in `words`."""

    values: Array
    draws: Array
    words: str


@np.errstate(all="ignore")
def independence(
    estimate: FittedModel,
    time: str | None = None,
    by: str | Sequence[str] | None = None,
    draws: int | None = None,
    seed: int | None = 0,
) -> Check:
    """A row for serial correlation, and one for each grouping. Each test is for positive correlation.

    `allowed_for` marks the rows whose dependence the fit's errors allow for already.
    """
    study = ResidualStudy.of(estimate, "independence()", seed)
    time, ranks = study.labels.times(time)
    groupings = _groupings(study.labels, by, time)
    series = ResidualSeries.of(study.labels, time, ranks, groupings)
    questions = {SERIAL: study.serial(series, ranks is not None)}
    questions |= {_row_of(name): study.within(codes, ranks) for name, codes in groupings.items()}
    count = require_refits(require_whole("draws", draws, 19)) if draws is not None else study.draws
    rows = {name: [np.nan, np.nan, "none", False] for name in questions}
    asked = {name: question for name, question in questions.items() if question is not None}
    for name, values in study.answers(asked, count).items():
        rows[name] = [values[0], *drawn_p_value(values, is_ratio=name != SERIAL), asked[name].is_allowed_for]
    table = pd.DataFrame.from_dict(rows, "index", columns=COLUMNS)
    names = {_row_of(name): name for name in groupings}
    places = {SERIAL: series.words} | {row: f"within {label_phrase(repr(name))}" for row, name in names.items()}
    sentences = _findings(estimate, table, names, places, time)
    untested = table.index[table["p_value"].isna()]
    if SERIAL in untested:
        reason = study.obstacle(series, ranks is not None) or "the model fits the series exactly"
        sentences.append(f"There is no test {series.words}: {reason}.")
    if where := [places[row] for row in untested if row != SERIAL]:
        sentences.append(
            f"There is no test {joined(where)}: no groups can be compared, or the model fits their totals."
        )
    return Check.of(table, " ".join(sentences))


@np.errstate(all="ignore")
def autocorrelations(
    estimate: FittedModel, time: str | None, by: str | None, lags: int | None, seed: int | None
) -> Autocorrelations:
    """The autocorrelations along the series that `independence` tests. `by` names the units of a panel."""
    study = ResidualStudy.of(estimate, "plot.acf()", seed)
    time, ranks = study.labels.times(time)
    groupings = _groupings(study.labels, by, time)
    series = ResidualSeries.of(study.labels, time, ranks, groupings)
    return autocorrelations_along(study, series, ranks is not None, lags)


def autocorrelations_along(
    study: "ResidualStudy", series: ResidualSeries, has_times: bool, lags: int | None
) -> Autocorrelations:
    """The autocorrelations of this series, at so many `lags` or a number that suits its length."""
    if (question := study.serial(series, has_times)) is None:
        raise OptionError(f"The residuals form no series {series.words}: {study.obstacle(series, has_times)}.")
    if lags is not None:
        require_whole("lags", lags, 1, MOST_LAGS)
    most = lags or min(USUAL_LAGS, int(10 * np.log10(series.length)))
    most = next((lag for lag in range(1, most) if series.pairs(lag + 1) < LEAST_PAIRS), most)
    question = question._replace(statistic=partial(series.autocorrelations, lags=most))
    values = study.answers({SERIAL: question}, study.draws)[SERIAL]
    return Autocorrelations(values[0], values[1:], series.words)


@dataclass(frozen=True, eq=False)
class ResidualStudy:
    """The questions that can be put to the residuals of the fit with these `labels`, and their answers."""

    labels: RowLabels
    rng: np.random.Generator

    @classmethod
    def of(cls, estimate: FittedModel, purpose: str, seed: int | None) -> "ResidualStudy":
        require_variation(estimate)
        return cls(RowLabels.of(estimate, purpose), generator(seed))

    @property
    def draws(self) -> int:
        count = self.labels.count
        return DRAWS if count <= MODEST else next(draws for rows, draws in FEW_DRAWS if count <= rows)

    def obstacle(self, series: ResidualSeries, has_times: bool) -> str | None:
        """Why this series has no test, if it has none."""
        if series.pairs(1) < LEAST_PAIRS:
            return "the rows form too few pairs"
        if not has_times and self.labels.owners is not None:
            return "rows with frequencies have no order; if they have times, name those in time="
        if not has_times and self.labels.is_sorted_by_response:
            return "they are sorted by the response; if they have times, name those in time="
        return None

    def serial(self, series: ResidualSeries, has_times: bool) -> Question | None:
        """The question of the first autocorrelation."""
        if self.obstacle(series, has_times):
            return None

        def statistic(residuals: Array) -> Array:
            return series.autocorrelations(residuals)[:, 0]

        is_hac = self.labels.estimate.requested.is_along_time
        if series.units is None:
            return Question(
                statistic, self._clusters[0] if self._clusters and series.totals is not None else None, is_hac
            )
        order = slice(None) if series.order is None else series.order
        is_within = any(is_nested(series.units, self.labels.own[key][order]) for key in self._clusters)
        return Question(statistic, None, is_hac or is_within)

    def within(self, codes: Array, ranks: Array | None) -> Question | None:
        """The question whether the totals of these groups vary more than their independent parts imply.

        The parts are the rows; or the fit's own clusters or groups, where rows within those are known to be alike.
        """
        own = self.labels.own
        count = int(codes.max()) + 1
        if not 1 < count < len(codes):
            return None
        is_allowed_for = any(is_nested(codes, own[key]) for key in self._clusters)
        unit = None
        if self._random:
            unit = self._outermost_within(codes)
        elif self._clusters and not is_allowed_for:
            unit = self._clusters[0]
        if self.labels.estimate.requested.is_along_time and ranks is not None:
            is_allowed_for = is_nested(codes, ranks)
        if unit is None:
            return Question(partial(_variance_ratio, None, codes, count), None, is_allowed_for)
        parts, cells = pd.factorize(own[unit] * np.int64(count) + codes)
        return Question(partial(_variance_ratio, parts, cells % count, count), unit, is_allowed_for)

    def answers(self, questions: dict[str, Question], draws: int) -> dict[str, Array]:
        """Each question's observed statistic, followed by its draws."""
        found: dict[str, Array] = {}
        for unit in dict.fromkeys(question.unit for question in questions.values()):
            alike = {name: question for name, question in questions.items() if question.unit == unit}
            flips = self._at_modes if unit in self._random else self._by_row
            values = {name: [question.statistic(flips.observed)] for name, question in alike.items()}
            for residuals in flips.draws(draws, None if unit is None else self.labels.own[unit], self.rng):
                for name, question in alike.items():
                    values[name].append(question.statistic(residuals))
            found |= {name: np.concatenate(each) for name, each in values.items()}
        return found

    def _outermost_within(self, codes: Array) -> str | None:
        """The grouping that holds all the random effects, if its levels lie within these larger groups."""
        own = self.labels.own
        for key in self._random:
            is_outermost = all(is_nested(own[other], own[key]) for other in self._random)
            if is_outermost and is_nested(own[key], codes) and not is_nested(codes, own[key]):
                return key
        return None

    @cached_property
    def _clusters(self) -> tuple[str, ...]:
        return self.labels.estimate.design.spec.clusters

    @cached_property
    def _random(self) -> list[str]:
        return [node.key for node in self.labels.estimate.design.spec.random_groups]

    @cached_property
    def _by_row(self) -> SignFlips:
        """At random effects that are drawn given the rows, the residuals are independent; at the modes they aren't."""
        labels = self.labels
        return SignFlips.of(labels.estimate.with_drawn_effects(self.rng), labels.rows, labels.owners)

    @cached_property
    def _at_modes(self) -> SignFlips:
        return SignFlips.of(self.labels.estimate, self.labels.rows, self.labels.owners, at_modes=True)


def _variance_ratio(parts: Array | None, codes: Array, count: int, residuals: Array) -> Array:
    """The squared totals of the groups over those of their parts. `codes` are the parts' groups; None is by row."""
    values = residuals if parts is None else totals_by_code(residuals, parts, len(codes))
    return np.asarray(sum_of_squares(totals_by_code(values, codes, count)) / sum_of_squares(values))


def drawn_p_value(values: Array, is_ratio: bool) -> tuple[float, str]:
    """The p-value of the first of these values among the others, and the method."""
    observed = float(values[0])
    drawn = values[1:][np.isfinite(values[1:])]
    if not (np.isfinite(observed) and len(drawn) > 1 and drawn.std() > NO_SPREAD):
        return np.nan, "none"
    if is_ratio:
        if drawn.mean() < LEAST_RATIO:
            return np.nan, "none"
        # The cube root of a variance ratio is nearly normal (Wilson and Hilferty 1931).
        observed = float(np.cbrt(observed))
        drawn = np.cbrt(drawn)
    by_spread = simulation.by_spread(observed, drawn).upper
    if len(values) <= DRAWS:
        return by_spread, "moments"
    by_rank = float(simulation.by_rank(observed, drawn).upper)
    # Beyond all the draws, their spread says how far.
    return (min(by_rank, by_spread) if observed > drawn.max() else by_rank), "simulation"


def _groupings(labels: RowLabels, by: str | Sequence[str] | None, time: str | None) -> dict[str, Array]:
    """The codes of the groupings that `by` names; by default, of the columns that look like labels."""
    names = labels.label_columns(time) if by is None else [by] if isinstance(by, str) else by
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise OptionError('by takes the names of columns, as in by=["patient", "clinic"].')
    return {name: labels.grouping(name) for name in names}


def _row_of(name: str) -> str:
    return f"by {name}" if name == SERIAL else name


def _findings(
    estimate: FittedModel, table: pd.DataFrame, names: dict[str, str], places: dict[str, str], time: str | None
) -> list[str]:
    """The sentences on the tests. Those that could find something new share the level (Bonferroni)."""
    tested = table[table["p_value"].notna()]
    level = ALPHA / max(int((~tested["allowed_for"]).sum()), 1)
    found = tested[tested["p_value"] <= level]
    new = found[~found["allowed_for"]].sort_values("p_value")
    sentences = []
    if len(new):
        measures = [
            f"{places[row]} ({'autocorrelation' if row == SERIAL else 'variance ratio'} {value:.2f}, {p_phrase(p)})"
            for row, value, p in zip(new.index, new["statistic"], new["p_value"], strict=True)
        ]
        sentences.append(f"The residuals are correlated {joined(measures)}, so the standard errors may be too small.")
        groupings = [names[row] for row in new.index if row != SERIAL]
        sentences.append(_remedy(estimate, groupings[0] if groupings else None, time))
    elif len(open_ := tested[~tested["allowed_for"]]):
        sentences.append(f"No sign of correlation {joined([places[row] for row in open_.index])}.")
    if len(known := found[found["allowed_for"]]):
        sentences.append(f"The errors allow for the correlation {joined([places[row] for row in known.index])}.")
    elif len(known := tested[tested["allowed_for"]]):
        sentences.append(f"The errors allow for any correlation {joined([places[row] for row in known.index])}.")
    return sentences


def _remedy(estimate: FittedModel, grouping: str | None, time: str | None) -> str:
    if grouping is not None:
        effect = "a random effect" if estimate.design.spec.random else "cluster="
        return f"Give {label_phrase(repr(grouping))} as {effect}, or as a term if it has few levels."
    if time is None:
        return (
            "If that order is one of time or of groups, name the column in time= or by=; if not, a term may be missing."
        )
    if estimate.latent.rhos:
        return "The ar1 term doesn't take all of it up. Check that the trend and any season are in the model."
    return 'Check that the trend and any season are in the model; then add an ar1 term, or use cov="HAC" with time=.'
