"""Tests of correlation among the residuals, along a series or within groups. Random signs give their reference."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit.arguments import generator
from countfit.checking import simulation
from countfit.checking.reference import DRAWS, MODEST, require_variation
from countfit.checking.row_labels import RowLabels
from countfit.checking.serial import ResidualSeries, sum_of_squares, totals_by_code
from countfit.checking.verdict import label_phrase
from countfit.data.columns import is_nested
from countfit.errors import OptionError, joined
from countfit.model.fitted import FittedModel
from countfit.model.sign_flips import SignFlips
from countfit.numerals import p_phrase
from countfit.numerics.types import Array

# In more than `MODEST` rows the statistics are nearly normal, and a few draws give their mean and spread.
FEW_DRAWS = ((100_000, 39), (np.inf, 19))
# A statistic whose draws vary by less than this is fixed by the model.
NO_SPREAD = 1e-6
# So are the totals of a factor in the model, whose draws have a mean variance ratio below this.
LEAST_RATIO = 0.1
LEAST_PAIRS = 3


class Statistic(NamedTuple):
    """A function `of` residuals (B, C, n) that measures their correlation in a `place`, such as "within 'site'".

    The levels of the grouping with the key `unit` are independent under its test; None is for single rows.
    `is_allowed_for` says that the fit's errors hold whatever the test finds.
    """

    of: Callable[[Array], Array]
    place: str
    unit: str | None
    is_allowed_for: bool
    is_ratio: bool = False


@dataclass(frozen=True)
class Correlation:
    """The result of testing a `Statistic`, which is a variance ratio or else an autocorrelation."""

    place: str
    is_ratio: bool
    statistic: float
    p_value: float
    method: str
    allowed_for: bool

    @property
    def evidence(self) -> str:
        measure = "variance ratio" if self.is_ratio else "autocorrelation"
        return f"{self.place} ({measure} {self.statistic:.2f}, {p_phrase(self.p_value)})"


def within_phrase(grouping: str) -> str:
    return f"within {label_phrase(repr(grouping))}"


def correlated_sentence(found: Iterable[Correlation]) -> str:
    where = joined([each.evidence for each in found])
    return f"The residuals are correlated {where}, so the standard errors may be too small."


@dataclass(frozen=True, eq=False)
class ResidualTests:
    """The tests of correlation among the residuals of the fit with these `labels`."""

    labels: RowLabels
    rng: np.random.Generator

    @classmethod
    def of(cls, estimate: FittedModel, purpose: str, seed: int | None) -> "ResidualTests":
        require_variation(estimate)
        return cls(RowLabels.of(estimate, purpose), generator(seed))

    @property
    def draws(self) -> int:
        count = self.labels.count
        return DRAWS if count <= MODEST else next(draws for rows, draws in FEW_DRAWS if count <= rows)

    def time_and_groupings(
        self, time: str | None, by: str | Sequence[str] | None
    ) -> tuple[str | None, Array | None, dict[str, Array]]:
        """The name and ranks of the user's time, and the codes of their groupings; by default, any labels."""
        labels = self.labels
        time, ranks = labels.times(time)
        names = labels.label_columns(time) if by is None else [by] if isinstance(by, str) else by
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
            raise OptionError('by takes the names of columns, as in by=["patient", "clinic"].')
        return time, ranks, {name: labels.grouping(name) for name in names}

    def obstacle(self, series: ResidualSeries) -> str | None:
        """Why this series has no test, if it has none."""
        if series.pairs(1) < LEAST_PAIRS:
            return "the rows form too few pairs"
        if not series.has_times and self.labels.owners is not None:
            return "rows with frequencies have no order; if they have times, name those in time="
        if not series.has_times and self.labels.is_sorted_by_response:
            return "they are sorted by the response; if they have times, name those in time="
        return None

    def serial(self, series: ResidualSeries) -> Statistic | None:
        """The first autocorrelation of this series."""
        if self.obstacle(series):
            return None

        def first(residuals: Array) -> Array:
            return series.autocorrelations(residuals)[:, 0]

        is_hac = self.labels.estimate.requested.is_along_time
        if series.units is None:
            unit = self._clusters[0] if self._clusters and series.totals is not None else None
            return Statistic(first, series.words, unit, is_hac)
        order = slice(None) if series.order is None else series.order
        is_within = any(is_nested(series.units, self.labels.own[key][order]) for key in self._clusters)
        return Statistic(first, series.words, None, is_hac or is_within)

    def within(self, name: str, codes: Array, ranks: Array | None) -> Statistic | None:
        """The ratio by which the totals of these groups vary more than their independent parts imply.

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
        ratio = partial(_variance_ratio, None, codes, count)
        if unit is not None:
            parts, cells = pd.factorize(own[unit] * np.int64(count) + codes)
            ratio = partial(_variance_ratio, parts, cells % count, count)
        return Statistic(ratio, within_phrase(name), unit, is_allowed_for, is_ratio=True)

    def run(self, wanted: Mapping[str, Statistic | None], draws: int) -> dict[str, Correlation]:
        """The test of each of these statistics that exists."""
        statistics = {name: each for name, each in wanted.items() if each is not None}
        values = self.observed_and_drawn(statistics, draws)
        found = {}
        for name, each in statistics.items():
            p_value, method = _p_value(values[name], each.is_ratio)
            found[name] = Correlation(
                each.place, each.is_ratio, float(values[name][0]), p_value, method, each.is_allowed_for
            )
        return found

    def observed_and_drawn(self, statistics: dict[str, Statistic], draws: int) -> dict[str, Array]:
        """Each statistic's observed value, followed by its draws."""
        found: dict[str, Array] = {}
        for unit in dict.fromkeys(statistic.unit for statistic in statistics.values()):
            alike = {name: statistic for name, statistic in statistics.items() if statistic.unit == unit}
            flips = self._at_modes if unit in self._random else self._by_row
            values = {name: [statistic.of(flips.observed)] for name, statistic in alike.items()}
            for residuals in flips.draws(draws, None if unit is None else self.labels.own[unit], self.rng):
                for name, statistic in alike.items():
                    values[name].append(statistic.of(residuals))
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


def _p_value(values: Array, is_ratio: bool) -> tuple[float, str]:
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
