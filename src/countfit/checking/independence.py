"""The check of independence along the time, and within the groupings, that the user names."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from countfit.arguments import require_whole
from countfit.checking.residual_tests import Correlation, ResidualTests, correlated_sentence, within_phrase
from countfit.checking.serial import ResidualSeries
from countfit.checking.verdict import ALPHA, Check, label_phrase
from countfit.errors import joined
from countfit.inference.calibration import require_refits
from countfit.model.fitted import FittedModel

SERIAL = "serial"
COLUMNS = ["statistic", "p_value", "method", "allowed_for"]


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
    tests = ResidualTests.of(estimate, "independence()", seed)
    time, ranks, groupings = tests.time_and_groupings(time, by)
    series = ResidualSeries.of(tests.labels, time, ranks, groupings)
    grouping_of_row = {f"by {name}" if name == SERIAL else name: name for name in groupings}
    statistics = {SERIAL: tests.serial(series)}
    statistics |= {row: tests.within(name, groupings[name], ranks) for row, name in grouping_of_row.items()}
    found = tests.run(statistics, tests.draws if draws is None else require_refits(require_whole("draws", draws, 19)))
    rows = {row: [np.nan, np.nan, "none", False] for row in statistics}
    rows |= {row: [getattr(each, column) for column in COLUMNS] for row, each in found.items()}
    tested = {row: each for row, each in found.items() if not np.isnan(each.p_value)}
    sentences = _findings(estimate, tested, grouping_of_row, time)
    if SERIAL not in tested:
        reason = tests.obstacle(series) or "the model fits the series exactly"
        sentences.append(f"There is no test {series.words}: {reason}.")
    if where := [within_phrase(name) for row, name in grouping_of_row.items() if row not in tested]:
        sentences.append(
            f"There is no test {joined(where)}: no groups can be compared, or the model fits their totals."
        )
    return Check.of(pd.DataFrame.from_dict(rows, "index", columns=COLUMNS), " ".join(sentences))


def _findings(
    estimate: FittedModel, tested: dict[str, Correlation], grouping_of_row: dict[str, str], time: str | None
) -> list[str]:
    """The sentences on the tests. Those that could find something new share the level (Bonferroni)."""
    allowed = [each for each in tested.values() if each.allowed_for]
    others = [row for row, each in tested.items() if not each.allowed_for]
    level = ALPHA / max(len(others), 1)
    sentences = []
    if failed := sorted((row for row in others if tested[row].p_value <= level), key=lambda row: tested[row].p_value):
        grouping = next((grouping_of_row[row] for row in failed if row != SERIAL), None)
        sentences += [correlated_sentence(tested[row] for row in failed), _remedy(estimate, grouping, time)]
    elif others:
        sentences.append(f"No sign of correlation {joined([tested[row].place for row in others])}.")
    if places := [each.place for each in allowed if each.p_value <= level]:
        sentences.append(f"The errors allow for the correlation {joined(places)}.")
    elif allowed:
        sentences.append(f"The errors allow for any correlation {joined([each.place for each in allowed])}.")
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
