"""The repairs of a mean: a logarithm or a smooth for a curved effect, and a free power for the exposure."""

import re
from collections.abc import Sequence

from countfit.analysis.changes import Refitter, Revision, tests_of_mean
from countfit.analysis.choice import TIED
from countfit.checking import budget
from countfit.checking.departures import Departure, departures
from countfit.checking.specification import MeanTest
from countfit.checking.verdict import ALPHA, label_phrase
from countfit.formula.smooths import CURVE_K, LEAST_K
from countfit.formula.syntax import parse
from countfit.model.exposure import Exposure
from countfit.model.fitted import FittedModel

# The degrees of freedom of a natural spline, where a smooth can't be used.
SPLINE_DF = 4
# The rows that show a variable's range and its number of values.
SAMPLED_ROWS = 5_000


def mean_changes(refitter: Refitter, made: Sequence[Revision]) -> list[Revision]:
    """The changes that were `made`, and one for each failed test of the mean that has a repair."""
    changes = list(made)
    answered = {change.test.name for change in made}
    while (estimate := refitter.fit(changes)) is not None:
        failed = [test for test in tests_of_mean(estimate) if test.failed and test.kind != "interaction"]
        failed = [test for test in failed if test.name not in answered]
        if not failed:
            break
        test = min(failed, key=lambda test: test.p_value)
        answered.add(test.name)
        if test.kind == "exposure":
            change = _of_exposure(estimate, test)
        else:
            change = _of_curvature(refitter, changes, estimate, test)
        if refitter.fit([*changes, change]) is not None:
            changes.append(change)
    return changes


def _of_exposure(estimate: FittedModel, test: MeanTest) -> Revision:
    """The exposure stays, so that results are still rates, and its logarithm gets a coefficient too."""
    exposure = Exposure.of(estimate.design, estimate.family)
    logarithms = [node.spelling for node in exposure.offsets] or [f"log({exposure.amount.spelling})"]  # type: ignore[union-attr]
    term = logarithms[0] if len(logarithms) == 1 else f"I({' + '.join(logarithms)})"
    # An input that was given as values is a column such as `exposure=`.
    label = label_phrase(re.sub(r"`(exposure|offset)=`", r"\1", term))
    return Revision(test, f"{label} as a term beside the exposure", label, term)


def _of_curvature(refitter: Refitter, made: Sequence[Revision], estimate: FittedModel, test: MeanTest) -> Revision:
    """A logarithm, if that leaves no curvature and does about as well as a curve; or else the curve."""
    rows = estimate.rows.sample(SAMPLED_ROWS)
    found = next(each for each in departures(estimate, rows) if (each.kind, each.label) == (test.kind, test.label))
    assert found.along is not None
    x = found.along.spelling

    def change(term: str, kind: str = "") -> Revision:
        old = label_phrase(" + ".join(node.label for node in found.nodes))
        return Revision(test, f"{kind}{label_phrase(term)} in place of {old}", label_phrase(term), term, found.nodes)

    spline = change(f"ns({x}, df={min(SPLINE_DF, found.distinct - 1)})", "the spline ")
    if (term := _other_scale(found)) is not None:
        rescaled = change(term)
        straight = refitter.fit([*made, rescaled])
        # A spline stands for the smooth here, since its likelihood can be compared with any other.
        if (
            straight is not None
            and _is_straight(straight, rescaled)
            and _is_as_good(straight, refitter.fit([*made, spline]))
        ):
            return rescaled
    keys = {node.key for node in found.nodes}
    if any(len(term.keys) > 1 and term.keys & keys for term in estimate.design.spec.sides["mean"].terms):
        return spline
    most = min(found.distinct, max(int(estimate.df_resid) // 2 + 1, LEAST_K["tp"]))
    smooth = change(f"s({x})" if most >= CURVE_K else f"s({x}, k={most})", "the smooth ")
    return spline if refitter.fit([*made, smooth]) is None else smooth


def _is_as_good(straight: FittedModel, curved: FittedModel | None) -> bool:
    return curved is None or curved.bic is None or straight.bic is None or straight.bic <= curved.bic + TIED


def _other_scale(found: Departure) -> str | None:
    """The variable's logarithm, if it has one; or the variable itself, if the formula has its logarithm."""
    along = found.along
    assert along is not None
    if found.nodes != (along,):
        return None
    if along.function == "sqrt" and found.least > 0:
        return f"log({along.arguments[0].spelling})"
    if along.function in ("log", "log1p", "log2", "log10"):
        return along.arguments[0].spelling if along.arguments[0].kind == "name" else None
    if along.kind != "name" or found.least < 0:
        return None
    return f"{'log' if found.least > 0 else 'log1p'}({along.spelling})"


def _is_straight(estimate: FittedModel, change: Revision) -> bool:
    """Whether the new term leaves no hint of curvature. A smooth is the safer repair, so a hint is enough."""
    assert change.term is not None
    label = parse(change.term).label
    return any(
        test.p_value > ALPHA or (not test.failed and test.misfit < budget.LEAST_MISFIT["curvature"])
        for test in tests_of_mean(estimate)
        if (test.kind, test.label) == ("curvature", label)
    )
