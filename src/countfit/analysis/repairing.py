"""The order of the work: the mean, then dependence, then the distribution.

Each can pass for the others. So the first two are tested under the family that leads so far, the families are
compared again after any change, and a change stays only if its test fails without it, given all the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from countfit.analysis.candidates import MODELLED, Candidate
from countfit.analysis.changes import AnyTest, Refitter, Revision, changed, tests_of_dependence, tests_of_mean
from countfit.analysis.dependence_repairs import best_change, dependence_changes
from countfit.analysis.mean_repairs import mean_changes
from countfit.analysis.shortlist import Shortlist
from countfit.api.keywords import FamilyLike
from countfit.checking.dependence import GROUPING
from countfit.data.table import Table
from countfit.errors import CountfitError
from countfit.families import make_family
from countfit.formula.rewriting import WrittenFormula
from countfit.formula.syntax import parse
from countfit.formula.terms import split
from countfit.model.options import Options

# The families are compared again at most so many times.
MOST_ROUNDS = 3
# Serial correlation that a curve has taken away is still its rival if it keeps a p-value below this.
REMAINING_CORRELATION = 0.2


@dataclass(frozen=True, eq=False)
class Study:
    """The user's `formula`, data, `options` and any `families`."""

    formula: WrittenFormula
    source: Table
    options: Options
    families: Sequence[FamilyLike]

    def repaired(self, shortlist: Shortlist) -> tuple[list[Revision], Shortlist]:
        """The changes that the model needs, the mean's first, and the families fitted with them."""
        changes: list[Revision] = []
        previous = None
        for _ in range(MOST_ROUNDS):
            name = shortlist.leader
            estimate = shortlist.estimates[name]
            tests: list[AnyTest] = [*tests_of_mean(estimate), *tests_of_dependence(estimate)]
            if name == previous and not any(test.failed for test in tests):
                break
            previous = name
            refitter = self.refitter(shortlist.candidates[name])
            refitter.fits[tuple(changes)] = estimate
            revised = _revised(refitter, changes, self._takes_effects(shortlist))
            is_same = [change.words for change in revised] == [change.words for change in changes]
            if not is_same:
                formula, options = changed(self.formula, self.options, revised)
                try:
                    shortlist = Shortlist.of(formula, self.source, options, self.families)
                except CountfitError:
                    break
            changes = [replace(each, test=_failure_without(refitter, each, revised) or each.test) for each in revised]
            if is_same:
                break
        return changes, shortlist

    def refitter(self, candidate: Candidate) -> Refitter:
        """The user's model in the candidate's family. A hurdle's zero part follows its count part, as in `cf.fit`."""
        own = split(parse(candidate.formula))[2]
        zero = None if own is None else own.spelling
        if make_family(candidate.family).repeats_terms and candidate.name.endswith(MODELLED):
            zero = self.formula.zero
        return Refitter(replace(self.formula, zero=zero), self.source, self.options, candidate)

    def _takes_effects(self, shortlist: Shortlist) -> bool:
        """Whether the families that are in question all have a likelihood that random effects could enter."""
        if self.options.absorbed or any(make_family(family).quasi for family in self.families):
            return False
        leading = shortlist.estimates[shortlist.leader].family
        return not leading.quasi and not (shortlist.response.kind == "amount" and leading.support == "counts")


def _revised(refitter: Refitter, made: Sequence[Revision], takes_effects: bool) -> list[Revision]:
    """The changes that one family calls for, starting from those that were `made`."""
    start = _needed(refitter, made)
    of_the_mean = mean_changes(refitter, start)
    changes = dependence_changes(refitter, of_the_mean, takes_effects)
    if len(changes) == len(of_the_mean) > len(start):
        changes = _with_rival(refitter, start, changes, takes_effects)
    if changes != of_the_mean:
        changes = _needed(refitter, mean_changes(refitter, _needed(refitter, changes)))
    elif len(changes) > len(start) + 1:
        changes = _needed(refitter, changes)
    return sorted(changes, key=lambda change: not change.is_of_mean)


def _with_rival(
    refitter: Refitter, before: list[Revision], after: list[Revision], takes_effects: bool
) -> list[Revision]:
    """The changes `after` a curve took away serial correlation; or a model of that, if it leaves no need for the curve.

    A smooth in time follows the wandering of a correlated series, and its errors are then too small.
    """
    lingering = {test.name for test in tests_of_dependence(refitter.fit(after)) if test.p_value < REMAINING_CORRELATION}
    failed = [test for test in tests_of_dependence(refitter.fit(before)) if test.failed and test.kind != GROUPING]
    change = best_change(refitter, before, [test for test in failed if test.name in lingering], takes_effects)
    if change is None:
        return after
    rival = _needed(refitter, [*after, change])
    return rival if change in rival else after


def _needed(refitter: Refitter, changes: Sequence[Revision]) -> list[Revision]:
    """The changes whose test fails without them. Those of the mean are judged first."""
    kept = list(changes)
    for change in sorted(changes, key=lambda change: not change.is_of_mean):
        if _failure_without(refitter, change, kept) is None:
            kept.remove(change)
    return kept


def _failure_without(refitter: Refitter, change: Revision, changes: Sequence[Revision]) -> AnyTest | None:
    """The change's test in the model with only the other changes, if it fails there or can't be made."""
    # Errors that were added on top of a random effect are no reason to drop it.
    is_effect = change.term is not None and not change.is_of_mean
    others = [each for each in changes if each is not change and not (is_effect and each.options)]
    estimate = None if _is_built_on(change, changes) else refitter.fit(others)
    if estimate is None:
        return change.test
    tests = tests_of_mean(estimate) if change.is_of_mean else tests_of_dependence(estimate)
    return next((test for test in tests if test.failed and test.name == change.test.name), None)


def _is_built_on(change: Revision, changes: Sequence[Revision]) -> bool:
    """Whether a later change replaces this one's term, as a smooth may replace a logarithm."""
    return any(node.spelling == change.term for each in changes for node in each.replaced)
