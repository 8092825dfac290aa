"""The residuals' autocorrelations at many lags, and any season that those show."""

from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.arguments import require_whole
from countfit.checking.dependence import GROUPING, TIME, dependence_tests
from countfit.checking.residual_tests import LEAST_PAIRS, ResidualTests
from countfit.checking.serial import ResidualSeries
from countfit.checking.time_columns import time_column
from countfit.checking.verdict import ALPHA
from countfit.errors import OptionError
from countfit.model.fitted import FittedModel
from countfit.numerics.types import Array

USUAL_LAGS = 30
MOST_LAGS = 1_000
# A season's peak is so many standard errors high. It is the first that nears the highest, which may be a multiple.
SEASON_Z = 3.5
NEARLY_HIGHEST = 0.7


class Autocorrelations(NamedTuple):
    """The residuals' autocorrelations from lag 1, the `draws` (B, lags) without any, and the series in `words`."""

    values: Array
    draws: Array
    words: str


class Season(NamedTuple):
    """A later peak of the residuals' autocorrelation."""

    lag: int
    autocorrelation: float


@np.errstate(all="ignore")
def autocorrelations(
    estimate: FittedModel, time: str | None, by: str | None, lags: int | None, seed: int | None
) -> Autocorrelations:
    """The autocorrelations within the units that `by` names, or else along the series that `independence` tests."""
    tests = ResidualTests.of(estimate, "plot.acf()", seed)
    time, ranks, groupings = tests.time_and_groupings(time, by)
    if by is None:
        return _along(tests, ResidualSeries.of(tests.labels, time, ranks, groupings), lags)
    if len(groupings) != 1:
        raise OptionError('by takes the one column that has the units of a panel, or a combination such as "a:b".')
    ((name, units),) = groupings.items()
    if (series := ResidualSeries.within(name, units, time, ranks)) is None:
        raise OptionError(
            f"Some level of {name!r} has two rows at one value of {time!r}, so its rows form no series. Name finer "
            'units, as in by="a:b", or leave out by=.'
        )
    return _along(tests, series, lags)


@np.errstate(all="ignore")
def searched_autocorrelations(estimate: FittedModel) -> Autocorrelations:
    """The autocorrelations of the series that `dependence_tests` finds most correlated."""
    tests = ResidualTests.of(estimate, "The check of independence", 0)
    labels = tests.labels
    strongest = min(
        (test for test in dependence_tests(estimate) if test.kind != GROUPING), key=lambda test: test.p_value
    )
    time = time_column(labels) if strongest.kind == TIME else None
    if time is None:
        return _along(tests, ResidualSeries.of(labels, None, None, {}), None)
    units = {} if strongest.units is None else {strongest.units: labels.grouping(strongest.units)}
    return _along(tests, ResidualSeries.of(labels, time.name, time.ranks, units), None)


def season(estimate: FittedModel) -> Season | None:
    """The highest later peak of a correlated series' autocorrelation, if it stands well above the dip before it."""
    if not any(test.kind != GROUPING and test.p_value <= ALPHA for test in dependence_tests(estimate)):
        return None
    values, draws, _ = searched_autocorrelations(estimate)
    # Correlation itself makes the later autocorrelations vary more (Bartlett 1946).
    spread = np.nanstd(draws, axis=0) * np.sqrt(1 + 2 * np.cumsum(values**2) - 2 * values**2)
    rises = values - np.minimum.accumulate(values)
    is_peak = (values > SEASON_Z * spread) & (rises > SEASON_Z * spread)
    is_peak &= np.append(values[:-1] >= values[1:], False)
    lags = np.flatnonzero(is_peak) + 1
    if not len(lags):
        return None
    lag = int(lags[np.argmax(values[lags - 1] >= NEARLY_HIGHEST * values[lags - 1].max())])
    return Season(lag, float(values[lag - 1]))


def _along(tests: ResidualTests, series: ResidualSeries, lags: int | None) -> Autocorrelations:
    """The autocorrelations of this series, at so many `lags` or a number that suits its length."""
    if (statistic := tests.serial(series)) is None:
        raise OptionError(f"The residuals form no series {series.words}: {tests.obstacle(series)}.")
    if lags is not None:
        require_whole("lags", lags, 1, MOST_LAGS)
    most = lags or min(USUAL_LAGS, int(10 * np.log10(series.length)))
    most = next((lag for lag in range(1, most) if series.pairs(lag + 1) < LEAST_PAIRS), most)
    statistic = statistic._replace(of=partial(series.autocorrelations, lags=most))
    values = tests.observed_and_drawn({"lags": statistic}, tests.draws)["lags"]
    return Autocorrelations(values[0], values[1:], series.words)
