"""The checks of the mean: curvature in each number, proportion to the exposure, and strong missing interactions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from countfit.checking import budget
from countfit.checking.added_columns import AddedColumns, WorkingRegression, wald_test
from countfit.checking.departures import Departure, departures
from countfit.checking.reference import require_variation
from countfit.checking.verdict import MOST_NAMED, Check, label_phrase
from countfit.design.rows import MemoryRows
from countfit.errors import OptionError, counted, joined, listing
from countfit.model.fitted import FittedModel
from countfit.model.remembered import remembered
from countfit.numerals import p_phrase

COLUMNS = ["kind", "statistic", "df", "p_value", "method", "misfit", "failed"]
# Of more rows, a sample of this many shows any departure that is large enough to matter.
MOST_ROWS = 200_000
# So many failed tests, at most, are confirmed by a refit each.
MOST_REFITS = 12


@dataclass(frozen=True)
class MeanTest:
    """The test of one departure from the model's mean. The other fields are the columns of `specification`.

    `slope` is the coefficient of a single column. One that `is_slight` is significant, but too small to matter.
    """

    kind: str
    label: str
    statistic: float
    df: int
    p_value: float
    method: str
    misfit: float
    failed: bool
    slope: float
    is_slight: bool = False

    @property
    def name(self) -> str:
        return {"curvature": f"curvature in {self.label}", "exposure": f"exposure {self.label}"}.get(
            self.kind, f"interaction {self.label}"
        )

    @property
    def finding(self) -> str:
        """What a failure shows, as a sentence without its full stop."""
        name = label_phrase(self.label)
        p = p_phrase(self.p_value)
        if self.kind == "curvature":
            return f"The effect of {name} is curved ({p})"
        if self.kind == "exposure":
            return f"The mean isn't proportional to {name}, but goes as about its power {1 + self.slope:.2f} ({p})"
        return f"The interaction {name} is strong ({p}), and the model lacks it"


def specification(estimate: FittedModel) -> Check:
    """A row for each test of the mean."""
    tests = mean_tests(estimate)
    rows = {test.name: [getattr(test, column) for column in COLUMNS] for test in tests}
    table = pd.DataFrame.from_dict(rows, "index", columns=COLUMNS)
    table = table.astype(dict.fromkeys(("statistic", "df", "p_value", "misfit"), float) | {"failed": bool})
    return Check.of(table, _verdict(tests))


def tested_rows(estimate: FittedModel) -> MemoryRows:
    """The rows that the tests use: all of them, or a sample where that will do."""
    return estimate.rows.in_memory("A check") if estimate.has_latent_effects else estimate.rows.sample(MOST_ROWS)


@remembered
@np.errstate(all="ignore")
def mean_tests(estimate: FittedModel) -> tuple[MeanTest, ...]:
    """The tests of the mean. One fault can mimic another, so each failure allows for the stronger ones."""
    require_variation(estimate)
    if estimate.family.categories:
        raise OptionError("A multinomial has a mean for each level. To check one, fit it against the rest as binomial.")
    rows = tested_rows(estimate)
    regression = WorkingRegression.of(estimate, rows)
    possible = departures(estimate, rows)
    # The directions take much memory, so they are found again for the few tests that fail.
    scores = {each: _without_directions(regression.test(each.columns(rows))) for each in possible}
    counts = Counter(each.kind for each, score in scores.items() if score is not None)
    levels = {kind: budget.SHARES[kind] / count for kind, count in counts.items()}
    tests = {each: _judged(each, score, levels[each.kind]) for each, score in scores.items() if score is not None}
    suspects = [each for each in tests if tests[each].failed]
    refits = MOST_REFITS if _has_dependent_rows(estimate) else 0
    while suspects:
        first = min(suspects, key=lambda each: (tests[each].p_value, -tests[each].statistic * tests[each].df))
        suspects.remove(first)
        if refits:
            refits -= 1
            tests[first] = _confirmed(estimate, rows, first, tests[first], levels[first.kind])
        if suspects and tests[first].failed and (score := regression.test(first.columns(rows))):
            regression = regression.after(score)
            for each in suspects:
                again = regression.test(each.columns(rows))
                lost = replace(tests[each], statistic=np.nan, p_value=np.nan, method="none", failed=False)
                tests[each] = lost if again is None else _judged(each, again, levels[each.kind])
            suspects = [each for each in suspects if tests[each].failed]
    return tuple(tests.values())


def _without_directions(score: AddedColumns | None) -> AddedColumns | None:
    return None if score is None else score._replace(directions=np.zeros(0))


def _judged(departure: Departure, score: AddedColumns, level: float) -> MeanTest:
    kind = departure.kind
    matters = score.misfit >= budget.LEAST_MISFIT[kind] or score.explained >= budget.LEAST_EXPLAINED
    is_significant = score.p_value <= level
    return MeanTest(
        kind,
        departure.label,
        score.statistic,
        score.df,
        score.p_value,
        "score",
        score.misfit,
        failed=is_significant and matters,
        slope=score.slope,
        is_slight=is_significant and not matters,
    )


def _has_dependent_rows(estimate: FittedModel) -> bool:
    return bool(estimate.options.dependence or estimate.design.spec.random)


def _confirmed(estimate: FittedModel, rows: MemoryRows, departure: Departure, test: MeanTest, level: float) -> MeanTest:
    """A failed score test, or Wald's where that is weaker. Only its errors allow for clusters, time and few groups."""
    if isinstance(estimate.rows, MemoryRows) and rows.count < estimate.rows.count:
        rows = estimate.rows
    statistic, p_value = wald_test(estimate, rows, departure.columns(rows))
    if p_value <= test.p_value:
        return test
    method = "none" if np.isnan(p_value) else "wald"
    return replace(test, statistic=statistic, p_value=p_value, method=method, failed=p_value <= level)


def _verdict(tests: Sequence[MeanTest]) -> str:
    failed = sorted((test for test in tests if test.failed), key=lambda test: test.p_value)
    sentences = [f"{test.finding}." for test in failed[:MOST_NAMED]]
    if len(failed) > MOST_NAMED:
        sentences.append(f"The table has {counted(len(failed) - MOST_NAMED, 'more fault')}.")
    sentences += dict.fromkeys(REMEDIES[test.kind] for test in failed)
    if slight := [label_phrase(test.name) for test in tests if test.is_slight]:
        sentences.append(f"Significant, but too small to matter: {listing(slight, MOST_NAMED)}.")
    others = [test for test in tests if not test.is_slight and test.kind not in {each.kind for each in failed}]
    if passed := passed_phrases(others):
        sentences.append(f"The mean shows no clear {none_of(passed)}.")
    return " ".join(sentences) or "The mean has no slope, exposure or pair of terms that could be tested."


REMEDIES = {
    "curvature": "Try a logarithm, or a smooth such as s(x).",
    "exposure": "Add the exposure's logarithm as a term.",
    "interaction": "Without it, each effect is an average over the other variable.",
}


def passed_phrases(tests: Sequence[MeanTest]) -> list[str]:
    """A phrase for what each kind of these tests looks for, such as "curvature in age and dose"."""
    labels: dict[str, list[str]] = {}
    for test in tests:
        if not np.isnan(test.p_value):
            labels.setdefault(test.kind, []).append(label_phrase(test.label))
    phrases = []
    if names := labels.get("curvature"):
        phrases.append(f"curvature in {joined(names) if len(names) <= MOST_NAMED else listing(names, MOST_NAMED)}")
    if names := labels.get("exposure"):
        phrases.append(f"departure from proportion to {names[0]}")
    if names := labels.get("interaction"):
        phrases.append(
            f"strong interaction (in {counted(len(names), 'pair')})"
            if len(names) > 1
            else f"strong interaction ({names[0]})"
        )
    return phrases


def none_of(phrases: Sequence[str]) -> str:
    """The phrases, to follow "no"."""
    return phrases[0] if len(phrases) == 1 else f"{', no '.join(phrases[:-1])}, and no {phrases[-1]}"
