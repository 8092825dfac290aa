"""What the checks of the mean and of independence say of the recommended model, in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from countfit.analysis.adequacy import LEVEL
from countfit.analysis.repairs import Repair
from countfit.checking import budget
from countfit.checking.autocorrelation import Season
from countfit.checking.dependence import GROUPING, DependenceTest, places_phrase
from countfit.checking.specification import MOST_NAMED, MeanTest, none_of, passed_phrases
from countfit.checking.verdict import Check, label_phrase
from countfit.errors import counted, joined
from countfit.numerals import p_phrase

MEAN_ADVICE = {
    "curvature": "Try a logarithm or a smooth.",
    "exposure": "Add its logarithm as a term.",
    "interaction": "Add it if it makes sense; without it, each of the two effects is an average over the other.",
}


@dataclass(frozen=True)
class Diagnosis:
    """The recommended model's tests, and the `repairs` that it has.

    `was_repairing` is false where none was tried. `season` is any that shows before serial correlation is modelled.
    """

    of_mean: Sequence[MeanTest]
    of_dependence: Sequence[DependenceTest]
    repairs: Sequence[Repair]
    was_repairing: bool
    has_series: bool
    season: Season | None = None

    def faults(self, binned: Check | None) -> list[str]:
        """What is still wrong, as clauses. `binned` is the check of the totals in bins of the fitted mean."""
        clauses = {
            "curvature": "the effect of {} is curved",
            "exposure": "the mean isn't proportional to {}",
            "interaction": "the interaction {} is missing",
        }
        found = [clauses[test.kind].format(label_phrase(test.label)) for test in self._failed_means[:MOST_NAMED]]
        if not found and _has_binned_misfit(binned):
            found.append("the fitted means stray from the observed ones")
        if failed := self._failed_dependence:
            found.append(f"the residuals are {'still ' if self.has_series else ''}correlated {failed[0].place}")
        return found

    def mean_reasons(self, binned: Check | None) -> Iterator[str]:
        """The sentences on the mean: its repairs, what is still wrong, and what was tested in vain."""
        yield from (str(repair) for repair in self.repairs if repair.is_of_mean)
        failed = self._failed_means
        yield from (f"{test.finding}. {MEAN_ADVICE[test.kind]}" for test in failed[:MOST_NAMED])
        if len(failed) > MOST_NAMED:
            yield f'analysis.checks["specification"] has {counted(len(failed) - MOST_NAMED, "more fault")}.'
        if not failed and binned is not None and _has_binned_misfit(binned):
            p = min(binned.for_printing()["p_value"].dropna())
            yield (
                f"In bins of the fitted mean, the totals stray from those fitted ({p_phrase(p)})."
                " Try another link, or look for an interaction."
            )
        kinds = {test.kind for test in failed}
        if passed := passed_phrases([test for test in self.of_mean if test.kind not in kinds]):
            yield f"The mean shows no clear {none_of(passed)}."

    def dependence_reasons(self) -> Iterator[str]:
        """The same for independence."""
        repairs = [repair for repair in self.repairs if not repair.is_of_mean]
        yield from map(str, repairs)
        if failed := self._failed_dependence:
            where = joined([test.evidence for test in failed[:MOST_NAMED]])
            yield (
                f"The residuals are {'still ' if repairs else ''}correlated {where}, so the standard errors may be "
                f"too small. {self._remedy(failed)}"
            )
        elif places := places_phrase(test for test in self.of_dependence if not test.allowed_for):
            yield f"The residuals show no {'further ' if repairs else ''}correlation {places}."
        elif not self.of_dependence and not repairs:
            yield "The data show no time, order or grouping along which independence could be tested."
        if self.season is not None:
            yield (
                f"The autocorrelation peaks again at lag {self.season.lag} ({self.season.autocorrelation:.2f}), which "
                f"points to a season that the model lacks. Add it, as a factor or as harmonic(time, {self.season.lag})."
            )

    def _remedy(self, failed: Sequence[DependenceTest]) -> str:
        grouping = next((test for test in failed if test.kind == GROUPING), None)
        if grouping is None and self.has_series:
            return "The ar1 term doesn't take it all up: check that the trend and any season are in the model."
        if self.was_repairing:
            return "No repair that these options allow takes that up."
        if grouping is not None:
            return f"Give {label_phrase(repr(grouping.column))} a random effect, or cluster the errors by it."
        return 'Add an ar1 term, or use cov="HAC" with time=.'

    @property
    def _failed_means(self) -> list[MeanTest]:
        return sorted((test for test in self.of_mean if test.failed), key=lambda test: test.p_value)

    @property
    def _failed_dependence(self) -> list[DependenceTest]:
        return sorted((test for test in self.of_dependence if test.failed), key=lambda test: test.p_value)


def _has_binned_misfit(binned: Check | None) -> bool:
    """Whether the totals in bins of the fitted mean are off beyond chance, and by enough to matter."""
    if binned is None or binned.table is None or not binned["p_value"].min() <= LEVEL:
        return False
    observed, fitted = (binned.table[column] for column in ("observed", "fitted"))
    return bool((observed - fitted).abs().sum() > budget.LEAST_MISFIT["curvature"] * fitted.abs().sum())
