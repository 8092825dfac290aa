"""The search for dependence that nobody named: along a time column or the rows' order, and within any labels."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from countfit.checking import budget
from countfit.checking.residual_tests import Correlation, ResidualTests, correlated_sentence
from countfit.checking.row_labels import LEAST_LEVELS, RowLabels
from countfit.checking.serial import ResidualSeries
from countfit.checking.time_columns import TimeColumn, time_column
from countfit.checking.verdict import MOST_NAMED, Check, label_phrase
from countfit.data.columns import is_nested
from countfit.errors import joined, listing
from countfit.model.fitted import FittedModel
from countfit.model.remembered import remembered
from countfit.numerics.types import Array

COLUMNS = ["statistic", "p_value", "method", "allowed_for", "failed"]
TIME = "time"
ORDER = "order"
GROUPING = "grouping"
# Groups are stretches of time if they average so many times, in fewer than so many runs.
LEAST_STRETCH = 5
MOST_RUNS = 1.5


@dataclass(frozen=True)
class DependenceTest(Correlation):
    """A test that the search made. Its `kind` is `TIME`, `ORDER` or `GROUPING`.

    `column` is the time or the grouping, and `units` the grouping of a panel. One that `is_slight` is significant, but
    too small to matter.
    """

    kind: str
    column: str | None
    units: str | None
    failed: bool
    is_slight: bool

    @property
    def name(self) -> str:
        if self.kind == ORDER:
            return "row order"
        return f"along {self.column}" if self.kind == TIME else f"within {self.column}"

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
    tests = ResidualTests.of(estimate, "The check of independence", 0)
    labels = tests.labels
    time = time_column(labels)
    groupings = _groupings(labels, time)
    ranks = None if time is None else time.ranks
    statistics = {}
    subjects: dict[str, tuple[str, str | None, str | None]] = {}
    series = None
    if time is not None:
        others = {name: codes for name, codes in groupings.items() if name != time.name}
        series = ResidualSeries.of(labels, time.name, ranks, others)
        statistics[TIME] = tests.serial(series)
        subjects[TIME] = (TIME, time.name, series.grouping)
    # Where rows share a time, their order may still be a finer one.
    if series is None or series.totals is not None:
        statistics[ORDER] = tests.serial(ResidualSeries.of(labels, None, None, {}))
        subjects[ORDER] = (ORDER, None, None)
    for name, codes in groupings.items():
        statistics[f"by {name}"] = tests.within(name, codes, ranks)
        subjects[f"by {name}"] = (GROUPING, name, None)
    tested = {key: each for key, each in tests.run(statistics, tests.draws).items() if not np.isnan(each.p_value)}
    # A survey's errors rest on how its clusters were drawn, and hold whatever the rows share.
    is_designed = estimate.options.is_survey and bool(estimate.options.clusters or estimate.options.strata is not None)
    allowed = {key for key in tested if tested[key].allowed_for or is_designed}
    if estimate.requested.is_along_time and ranks is not None:
        allowed |= {f"by {name}" for name, codes in groupings.items() if _are_stretches(codes, ranks)} & set(tested)
    elif ranks is not None and any(_are_stretches(labels.own[key], ranks) for key in estimate.design.spec.clusters):
        allowed |= {TIME} & set(tested)
    level = budget.SHARES["independence"] / max(len(tested) - len(allowed), 1)
    return tuple(_judged(each, *subjects[key], key in allowed, level) for key, each in tested.items())


def _judged(
    found: Correlation, kind: str, column: str | None, units: str | None, allowed_for: bool, level: float
) -> DependenceTest:
    """The test, which fails if it is significant at this level and large enough to matter."""
    is_significant = not allowed_for and found.p_value <= level
    matters = found.statistic >= (budget.LEAST_VARIANCE_RATIO if found.is_ratio else budget.LEAST_AUTOCORRELATION)
    return DependenceTest(
        **asdict(replace(found, allowed_for=allowed_for)),
        kind=kind,
        column=column,
        units=units,
        failed=is_significant and matters,
        is_slight=is_significant and not matters,
    )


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
        sentences.append(correlated_sentence(failed[:MOST_NAMED]))
    elif places := places_phrase(test for test in tests if not (test.allowed_for or test.is_slight)):
        sentences.append(f"The residuals show no correlation {places}.")
    if slight := [test.evidence for test in tests if test.is_slight]:
        sentences.append(f"The correlation {joined(slight[:MOST_NAMED])} is too small to matter.")
    if places := places_phrase(test for test in tests if test.allowed_for):
        sentences.append(f"The errors allow for any correlation {places}.")
    return " ".join(sentences) or "The data show no time, order or grouping along which the rows could be compared."
