"""The search for dependence that nobody named: along a time column or the rows' order, and within any labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit.checking import budget
from countfit.checking.independence import Autocorrelations, ResidualStudy, autocorrelations_along, drawn_p_value
from countfit.checking.row_labels import LEAST_LEVELS, RowLabels
from countfit.checking.serial import ResidualSeries
from countfit.checking.time_columns import TimeColumn, time_column
from countfit.checking.verdict import ALPHA, Check, label_phrase
from countfit.data.columns import is_nested
from countfit.errors import joined, listing
from countfit.model.fitted import FittedModel
from countfit.model.remembered import remembered
from countfit.numerals import p_phrase
from countfit.numerics.types import Array

COLUMNS = ["statistic", "p_value", "method", "allowed_for", "failed"]
TIME = "time"
ORDER = "order"
GROUPING = "grouping"
MOST_NAMED = 4
# Groups are stretches of time if they average so many times, in fewer than so many runs.
LEAST_STRETCH = 5
MOST_RUNS = 1.5
# A season's peak is so many standard errors high. It is the first that nears the highest, which may be a multiple.
SEASON_Z = 3.5
NEARLY_HIGHEST = 0.7


@dataclass(frozen=True)
class DependenceTest:
    """A test for correlation in some `place`, such as "within 'site'". Its `kind` is `TIME`, `ORDER` or `GROUPING`.

    `column` is the time or the grouping, and `units` the grouping of a panel. The other fields are the columns of
    `dependence`.
    """

    kind: str
    column: str | None
    units: str | None
    place: str
    statistic: float
    p_value: float
    method: str
    allowed_for: bool
    failed: bool

    @property
    def name(self) -> str:
        if self.kind == ORDER:
            return "row order"
        return f"along {self.column}" if self.kind == TIME else f"within {self.column}"

    @property
    def evidence(self) -> str:
        measure = "variance ratio" if self.kind == GROUPING else "autocorrelation"
        return f"{self.place} ({measure} {self.statistic:.2f}, {p_phrase(self.p_value)})"

    @property
    def finding(self) -> str:
        """What a failure shows, as a sentence without its full stop."""
        return f"The residuals are correlated {self.evidence}"


def dependence(estimate: FittedModel) -> Check:
    """A row for each test of `dependence_tests`."""
    tests = dependence_tests(estimate)
    rows = {test.name: [getattr(test, column) for column in COLUMNS] for test in tests}
    table = pd.DataFrame.from_dict(rows, "index", columns=COLUMNS)
    kinds = {"statistic": float, "p_value": float, "allowed_for": bool, "failed": bool}
    return Check.of(table.astype(kinds), _verdict(tests))


@remembered
@np.errstate(all="ignore")
def dependence_tests(estimate: FittedModel) -> tuple[DependenceTest, ...]:
    """The tests of `independence` for every time and grouping that the data suggest, at one shared level."""
    study = ResidualStudy.of(estimate, "The check of independence", 0)
    labels = study.labels
    time = time_column(labels)
    groupings = _groupings(labels, time)
    ranks = None if time is None else time.ranks
    questions = {}
    places: dict[str, tuple[str, str | None, str | None, str]] = {}
    series = None
    if time is not None:
        others = {name: codes for name, codes in groupings.items() if name != time.name}
        series = ResidualSeries.of(labels, time.name, ranks, others)
        questions[TIME] = study.serial(series, True)
        places[TIME] = (TIME, time.name, _units_of(labels, series, others), series.words)
    # Where rows share a time, their order may still be a finer one.
    if series is None or series.totals is not None:
        in_order = ResidualSeries.of(labels, None, None, {})
        questions[ORDER] = study.serial(in_order, False)
        places[ORDER] = (ORDER, None, None, in_order.words)
    for name, codes in groupings.items():
        questions[f"by {name}"] = study.within(codes, ranks)
        places[f"by {name}"] = (GROUPING, name, None, f"within {label_phrase(repr(name))}")
    asked = {key: question for key, question in questions.items() if question is not None}
    answers = study.answers(asked, study.draws)
    results = {key: drawn_p_value(values, places[key][0] == GROUPING) for key, values in answers.items()}
    tested = [key for key in asked if not np.isnan(results[key][0])]
    # A survey's errors rest on how its clusters were drawn, and hold whatever the rows share.
    is_designed = estimate.options.is_survey and bool(estimate.options.clusters or estimate.options.strata is not None)
    allowed = {key for key in tested if asked[key].is_allowed_for or is_designed}
    if estimate.requested.is_along_time and ranks is not None:
        allowed |= {f"by {name}" for name, codes in groupings.items() if _are_stretches(codes, ranks)} & set(tested)
    elif ranks is not None and any(_are_stretches(labels.own[key], ranks) for key in estimate.design.spec.clusters):
        allowed |= {TIME} & set(tested)
    level = budget.SHARES["independence"] / max(len(tested) - len(allowed), 1)
    found = []
    for key in tested:
        statistic = float(answers[key][0])
        least = budget.LEAST_VARIANCE_RATIO if places[key][0] == GROUPING else budget.LEAST_AUTOCORRELATION
        failed = key not in allowed and results[key][0] <= level and statistic >= least
        found.append(DependenceTest(*places[key], statistic, *results[key], key in allowed, failed))
    return tuple(found)


@np.errstate(all="ignore")
def searched_autocorrelations(estimate: FittedModel) -> Autocorrelations:
    """The autocorrelations of the series that `dependence_tests` finds most correlated."""
    study = ResidualStudy.of(estimate, "The check of independence", 0)
    labels = study.labels
    strongest = min(
        (test for test in dependence_tests(estimate) if test.kind != GROUPING), key=lambda test: test.p_value
    )
    time = time_column(labels) if strongest.kind == TIME else None
    if time is None:
        return autocorrelations_along(study, ResidualSeries.of(labels, None, None, {}), False, None)
    units = {} if strongest.units is None else {strongest.units: labels.grouping(strongest.units)}
    return autocorrelations_along(study, ResidualSeries.of(labels, time.name, time.ranks, units), True, None)


class Season(NamedTuple):
    """A later peak of the residuals' autocorrelation."""

    lag: int
    autocorrelation: float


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


def _groupings(labels: RowLabels, time: TimeColumn | None) -> dict[str, Array]:
    """The codes of the columns that look like labels, used or not, and of a time that rows share."""
    spec = labels.estimate.design.spec
    assert spec.response is not None
    # The model fits the totals of a factor, and those of the levels of its own effects.
    terms = [term.variables for term in spec.sides["mean"].terms if len(term.variables) == 1]
    factors = [node for (node,) in terms if labels.estimate.design.variables[node.key].levels is not None]
    factors = [node for node in factors if node.kind == "name" or node.function in ("factor", "C")]
    with_effects = [term.group.variables[0] for term in spec.random if len(term.group.variables) == 1 and not term.time]
    sizes = [node for name, node in spec.inputs.items() if name != "time"]
    fitted = (spec.response, *sizes, *spec.offset_nodes, *factors, *with_effects, *spec.absorbed)
    apart = {name for node in fitted for name in node.names}
    found = {name: labels.grouping(name) for name in labels.labels_among(apart)}
    is_shared = time is not None and LEAST_LEVELS <= time.count < labels.count / 2 and (time.ranks >= 0).all()
    if time is not None and is_shared and time.name not in apart and not spec.series_times:
        found[time.name] = time.ranks
    distinct: dict[str, Array] = {}
    for name, codes in found.items():
        if not _is_made_from_response(labels, codes) and not any(_is_same(codes, each) for each in distinct.values()):
            distinct[name] = codes
    return distinct


def _are_stretches(codes: Array, ranks: Array) -> bool:
    """Whether the groups are stretches of several times each. Clusters of them and HAC errors then do the same work."""
    in_order = codes[np.argsort(ranks, kind="stable")]
    count = int(codes.max()) + 1
    is_in_runs = np.count_nonzero(np.diff(in_order)) < MOST_RUNS * count
    return bool(is_in_runs and LEAST_LEVELS <= count <= (ranks.max() + 1) / LEAST_STRETCH)


def _is_same(first: Array, second: Array) -> bool:
    return first.max() == second.max() and is_nested(first, second)


def _is_made_from_response(labels: RowLabels, codes: Array) -> bool:
    """Whether the response decides each row's label, though many rows share each of its values."""
    for response in labels.responses:
        values = pd.factorize(labels.repeated(response))[0]
        if 2 * (values.max() + 1) <= len(values) and is_nested(values, codes):
            return True
    return False


def _units_of(labels: RowLabels, series: ResidualSeries, others: dict[str, Array]) -> str | None:
    """The name of the grouping within which a panel's series run."""
    if series.units is None:
        return None
    groups = labels.estimate.design.groups
    named = {groups[key].label: codes for key, codes in labels.own.items()} | others
    return next(name for name, codes in named.items() if np.array_equal(codes[series.order], series.units))


def places_phrase(tests: Iterable[DependenceTest]) -> str:
    """Where these tests look, as in "along 'week' and within 'site' and 'nest'"."""
    tests = list(tests)
    places = [test.place for test in tests if test.kind != GROUPING]
    if names := [label_phrase(repr(test.column)) for test in tests if test.kind == GROUPING]:
        places.append(f"within {joined(names) if len(names) <= MOST_NAMED else listing(names, MOST_NAMED)}")
    return ", or ".join(places)


def _verdict(tests: Sequence[DependenceTest]) -> str:
    sentences = []
    if failed := sorted((test for test in tests if test.failed), key=lambda test: test.p_value):
        where = joined([test.evidence for test in failed[:MOST_NAMED]])
        sentences.append(f"The residuals are correlated {where}, so the standard errors may be too small.")
    elif places := places_phrase(test for test in tests if not test.allowed_for):
        sentences.append(f"The residuals show no correlation {places}.")
    if places := places_phrase(test for test in tests if test.allowed_for):
        sentences.append(f"The errors allow for any correlation {places}.")
    return " ".join(sentences) or "The data show no time, order or grouping along which the rows could be compared."
