"""The repairs of dependence: a random effect or an `ar1` where the model can take one, and otherwise other errors."""

from collections.abc import Iterator, Sequence

import numpy as np

from countfit.analysis.changes import Refitter, Revision, tests_of_dependence
from countfit.checking.dependence import GROUPING, TIME, DependenceTest
from countfit.checking.row_labels import RowLabels
from countfit.checking.time_columns import row_counter, time_column
from countfit.checking.verdict import label_phrase
from countfit.data.columns import is_nested
from countfit.formula.syntax import quoted
from countfit.model.fitted import FittedModel
from countfit.numerics.types import Array

# Past so many rows, random effects in every family take minutes, and sandwich errors are precise.
MOST_MIXED_ROWS = 20_000
MOST_CHANGES = 3
# So many of the groupings that fail are fitted, to see which is the source.
MOST_RIVALS = 4
# What a series within groups must gain in BIC over the groups' plain effects, which are easier to explain.
PANEL_HANDICAP = 4.0
# A repair must keep this share of the rows, where its column has missing values.
LEAST_KEPT = 0.95
# The series along times that no column holds as numbers or dates.
TIME_NUMBER = "time_number="
NUMBERED_SERIES = f"ar1({quoted(TIME_NUMBER)})"


def dependence_changes(refitter: Refitter, made: Sequence[Revision], takes_effects: bool) -> list[Revision]:
    """The changes that were `made`, and those that the failed tests of independence call for, one at a time."""
    changes = list(made)
    while sum(not change.is_of_mean for change in changes) < MOST_CHANGES:
        failed = [test for test in tests_of_dependence(refitter.fit(changes)) if test.failed]
        if (change := best_change(refitter, changes, failed, takes_effects)) is None:
            break
        changes.append(change)
    return changes


def best_change(
    refitter: Refitter, made: Sequence[Revision], failed: Sequence[DependenceTest], takes_effects: bool
) -> Revision | None:
    """The change that best explains these failures. One source, such as a grouping, often shows in several tests."""
    estimate = refitter.fit(made)
    answered = {change.test.name for change in made}
    # What an `ar1` leaves along time is a missing trend or season, which a second one wouldn't mend.
    has_series = estimate is not None and bool(estimate.design.spec.series_terms)
    failed = [test for test in failed if test.name not in answered and (test.kind == GROUPING or not has_series)]
    if estimate is None or not failed:
        return None
    # Rows that come group by group look like a series too, so the groupings go first.
    failed.sort(key=lambda test: (test.kind != GROUPING, -test.statistic))
    groupings = [test for test in failed if test.kind == GROUPING]
    failed = [test for test in failed if test not in groupings[MOST_RIVALS:]]
    labels = RowLabels.of(estimate, "An analysis")
    is_mixed = bool(estimate.design.spec.random)
    if is_mixed or (takes_effects and not estimate.options.is_robust and estimate.rows.count <= MOST_MIXED_ROWS):
        rivals = {change: _score(refitter, made, change, labels) for change in _effects(labels, failed)}
        for change in sorted(rivals, key=rivals.__getitem__):
            if not rivals[change] < _criterion(estimate) + np.log(estimate.nobs):
                break
            if change.term != NUMBERED_SERIES:
                return change
            if not is_mixed:
                # Predictions would need a column that the data lack, so the series only showed what the source is.
                failed.sort(key=lambda test: test is not change.test)
                break
    left = {}
    for change in _errors(labels, failed):
        if (trial := refitter.fit([*made, change])) is not None and trial.nobs >= LEAST_KEPT * estimate.nobs:
            names = [test.name for test in tests_of_dependence(trial) if test.failed]
            if not names:
                return change
            if change.test.name not in names:
                left[change] = len(names)
    return min(left, key=left.__getitem__, default=None)


def _effects(labels: RowLabels, failed: Sequence[DependenceTest]) -> Iterator[Revision]:
    """A random term for each failure."""
    for test in failed:
        if test.kind == GROUPING:
            assert test.column is not None
            term = f"(1 | {quoted(test.column)})"
            yield Revision(test, f"the random effect {label_phrase(term)}", label_phrase(term), term)
            continue
        time = _times(labels, test)
        if not isinstance(time, str):
            if test.units is None:
                yield Revision(test, "", "", NUMBERED_SERIES)
            continue
        term = f"ar1({quoted(time)})" if test.units is None else f"ar1({quoted(time)} | {quoted(test.units)})"
        words = f"the autoregressive effect {label_phrase(term)}" + ("" if test.column else " along the rows")
        yield Revision(test, words, label_phrase(term), term)


def _score(refitter: Refitter, made: Sequence[Revision], change: Revision, labels: RowLabels) -> float:
    """The criterion with this random term. Rows that lack its column are left out, so it is scaled to all of them."""
    test = change.test
    assert isinstance(test, DependenceTest)
    if change.term == NUMBERED_SERIES:
        refitter = refitter.on(refitter.source.with_array(TIME_NUMBER, _times(labels, test)))
    trial = refitter.fit([*made, change])
    if trial is None or (kept := trial.nobs / labels.estimate.nobs) < LEAST_KEPT:
        return np.inf
    return _criterion(trial) / kept + (PANEL_HANDICAP if test.units else 0.0)


def _criterion(estimate: FittedModel) -> float:
    """BIC. Beside a smooth the likelihood is conditional on the effects, and only AIC allows for that rightly."""
    value = estimate.aic if estimate.design.smooths else estimate.bic
    return np.inf if value is None or np.isnan(value) else value


def _errors(labels: RowLabels, failed: Sequence[DependenceTest]) -> Iterator[Revision]:
    """Clustered or HAC errors for each failure."""
    estimate = labels.estimate
    for test in failed:
        if (column := test.column if test.kind == GROUPING else test.units) is not None:
            yield _clustered(labels, test, column)
        elif estimate.design.spec.random:
            for node in estimate.design.spec.random_groups:
                yield _clustered(labels, test, node.label)
        else:
            along = f"along {label_phrase(repr(test.column))}" if test.column else "along the order of the rows"
            options = {"cov": "HAC", "time": _times(labels, test)}
            yield Revision(test, f"HAC errors {along}", "HAC errors", options=options)


def _clustered(labels: RowLabels, test: DependenceTest, column: str) -> Revision:
    """Errors clustered by this column, and by any of the fit's clusterings that don't lie within it."""
    estimate = labels.estimate
    codes = labels.grouping(column)
    pairs = zip(estimate.options.clusters.values(), estimate.design.spec.clusters, strict=False)
    kept = [given for given, key in pairs if not is_nested(labels.own[key], codes)]
    name = label_phrase(repr(column))
    options = {"cluster": [*kept, column] if kept else column, "cov": None}
    if estimate.requested.is_along_time:
        # Its errors would be lost.
        del options["cov"]
    return Revision(test, f"errors clustered by {name}", f"clusters of {label_phrase(column)}", options=options)


def _times(labels: RowLabels, test: DependenceTest) -> str | Array:
    """The `time=` of HAC errors: a column's name, or else a number for each row of the data."""
    rows = labels.rows
    length = rows.frame.table.length
    time = time_column(labels) if test.kind == TIME else None
    if time is None:
        return row_counter(labels) or np.arange(length)
    if not time.is_text:
        return time.name
    ranks = np.zeros(length)
    positions = np.arange(length) if rows.positions is None else rows.positions
    ranks[labels.repeated(positions)] = time.ranks
    return ranks
