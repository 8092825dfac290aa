"""What `cf.analyze` returns."""

import os
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from countfit.analysis import reasons
from countfit.analysis.adequacy import LEVEL
from countfit.analysis.cautions import CAUTION_RULES, cautions
from countfit.analysis.choice import Choice
from countfit.analysis.comparison import comparison
from countfit.analysis.diagnosis import Diagnosis
from countfit.analysis.family_effects import effects_across, no_effects
from countfit.analysis.printing import AnalysisSummary, by_cause, comparison_rows, effect_rows, effects_verdict
from countfit.analysis.repair_effects import effects_by_step, measure_of
from countfit.analysis.repairs import Repair
from countfit.analysis.response import Response
from countfit.api.fit import Fit
from countfit.checking.battery import usual_checks
from countfit.checking.verdict import Check
from countfit.model.fitted import FittedModel
from countfit.report.recommendation import Recommendation, Step, model_text


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """A model's checks and repairs, several families fitted to it, and a recommendation. Print it for a summary.

    Attributes
    ----------
    formula : str
        The formula that `cf.analyze` was given. That of `best` has the repairs.
    options : dict
        The other arguments that it was given.
    response : Response
        The response's size, mean, variance and zeros; `str` makes them a sentence.
    original : Fit
        The model as it was given, as `cf.fit` fits it.
    fits : dict of Fit
        The repaired model in each family, by the family's name, with "(modelled zeros)" for a zero part with terms.
    failures : dict of str
        Why each model that failed couldn't be fitted.
    skipped : dict of str
        Why each other group of families wasn't tried.
    """

    formula: str
    options: Mapping[str, Any]
    response: Response
    original: Fit
    fits: dict[str, Fit]
    failures: dict[str, str]
    skipped: dict[str, str]
    _choice: Choice
    _diagnosis: Diagnosis
    _remarks: tuple[str, ...] = ()

    @property
    def recommended(self) -> str:
        """The name of `best` among `fits`."""
        return self._choice.name

    @property
    def best(self) -> Fit:
        """The repaired fit in the simplest adequate family; or the closest, if `adequate` is false."""
        return self.fits[self.recommended]

    @property
    def adequate(self) -> bool:
        """Whether `best` passes the checks of the mean, of independence and of the distribution."""
        return self._choice.is_adequate and not self._faults

    @property
    def repairs(self) -> tuple[Repair, ...]:
        """What was changed in the model, the mean first: each with its `kind`, `evidence`, `change` and `fit`."""
        return tuple(self._diagnosis.repairs)

    @property
    def conclusion(self) -> str:
        """The recommendation, in a sentence or two."""
        changes = [repair.change for repair in self.repairs]
        return reasons.conclusion(self._choice, self._estimates, self._faults, changes)

    @property
    def reasons(self) -> list[str]:
        """The reasons for the recommendation, as sentences: on the mean, on independence, and on the distribution."""
        return [sentence for sentences in self._reasons.values() for sentence in sentences]

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """A row for each fit. `dispersion` is X2/df, and `status` says how the model fared."""
        return comparison(self.fits, self._choice, self.adequate)

    @cached_property
    def repair_effects(self) -> Check:
        """Each variable's ratio of means in `original`, after each repair, and in `best`, by effect and model.

        Under a link with units, such as the identity, it is the difference.
        """
        return effects_by_step({label: fit._estimate for label, fit in self._steps.items() if fit is not None})

    @cached_property
    def effects(self) -> Check:
        """Each average marginal effect under each family, indexed by effect and model."""
        return effects_across(self.fits, self._choice)

    @cached_property
    def checks(self) -> dict[str, Check]:
        """The checks that apply to `best`, by name.

        They are "specification", "independence", "gof", "mean", "overdispersion", "zero_inflation", "influence", "vif".
        """
        return self._checks()

    @property
    def cautions(self) -> list[str]:
        """The notes of `best`, and what its checks found that no other family would cure."""
        return [*self._remarks, *cautions(self.best, self._cautionary_checks)]

    def report(self, path: str | os.PathLike[str], title: str | None = None) -> None:
        """Write it all as one HTML file: the conclusion, repairs, effects, comparison, checks, methods and code.

        Parameters
        ----------
        path : str or path
            The file to write.
        title : str, optional
            The page's title.

        Examples
        --------
        >>> import countfit as cf
        >>> analysis = cf.analyze("deaths ~ log(quarter)", cf.datasets.load("aids"), ["poisson", "quasipoisson"])
        >>> analysis.report("aids.html")
        """
        # This loads Matplotlib.
        from countfit.report.document import report_analysis

        moved = self._moved
        found = Recommendation(
            formula=self.formula,
            options=self.options,
            response=str(self.response),
            estimates=self._estimates,
            name=self.recommended,
            conclusion=self.conclusion,
            reasons=self._reasons,
            original=self.original._estimate,
            steps=self._described_steps(),
            measure=measure_of(self.original._estimate),
            step_tables=effect_rows(moved, across=3),
            steps_verdict=effects_verdict(moved, "repair_effects"),
            is_adequate=self.adequate,
            cautions=self.cautions,
            notes=self.best.notes,
            checks=self.checks,
            comparison=comparison_rows(self.comparison),
            statuses=list(self.comparison["status"]),
            effects=self.effects,
            effect_tables=effect_rows(self.effects, across=5),
            effects_verdict=effects_verdict(self.effects, "effects"),
            failures=by_cause(self.failures),
            skipped=by_cause(self.skipped),
        )
        report_analysis(path, found, title)

    def _summary(self) -> AnalysisSummary:
        return AnalysisSummary(
            formula=self.formula,
            response=str(self.response),
            conclusion=self.conclusion,
            reasons=self._reasons,
            repaired=self.best.formula if self.best.formula != self.original.formula and self.repairs else "",
            moved=self._moved,
            measure=measure_of(self.original._estimate),
            cautions=self.cautions,
            comparison=self.comparison,
            effects=self.effects,
            failures=self.failures,
            skipped=self.skipped,
        )

    @property
    def _binned(self) -> Check | None:
        """The check of the totals in bins of the fitted mean, unless it can't tell of the mean.

        It rests on the family's variance, and on independent rows.
        """
        is_valid = self._choice.is_adequate and not self.best._estimate.options.dependence
        return self._cautionary_checks.get("mean") if is_valid else None

    @property
    def _faults(self) -> list[str]:
        return self._diagnosis.faults(self._binned)

    @property
    def _reasons(self) -> dict[str, list[str]]:
        return {
            "The mean": list(self._diagnosis.mean_reasons(self._binned)),
            "Independence": list(self._diagnosis.dependence_reasons()),
            "The distribution": reasons.reasons(self._choice, self._estimates, not self._faults),
        }

    @property
    def _steps(self) -> dict[str, Fit | None]:
        """The model as given, after each repair, and in the recommended family, by their labels."""
        steps = {"as given": self.original} | {repair.label: repair.fit for repair in self.repairs}
        if self.repairs and self.best.family == self.original.family:
            return steps | {self.repairs[-1].label: self.best}
        return steps | {f"as {self.recommended}": self.best}

    @property
    def _moved(self) -> Check:
        return self.repair_effects if self.repairs else no_effects()

    def _described_steps(self) -> list[Step]:
        """The ends of `_steps` and each repair, for the report; none if there is no repair."""
        if not self.repairs:
            return []
        first, *_, last = self._steps
        between = [
            Step(repair.label, "", repair.change, repair.evidence, repair.kind, repair.column)
            for repair in self.repairs
        ]
        return [Step(first, model_text(self.original._estimate)), *between, Step(last, model_text(self.best._estimate))]

    @cached_property
    def _cautionary_checks(self) -> dict[str, Check]:
        """The checks behind `cautions`. The others may take hundreds of refits, and the summary doesn't show them."""
        return vars(self).get("checks") or self._checks(CAUTION_RULES, LEVEL)

    def _checks(self, only: Container[str] | None = None, level: float | None = None) -> dict[str, Check]:
        return usual_checks(self.best._estimate, next(iter(self._estimates.values())), only, level)

    @property
    def _estimates(self) -> dict[str, FittedModel]:
        return {name: fit._estimate for name, fit in self.fits.items()}

    def __repr__(self) -> str:
        return (
            f"{self._summary().text()}\n\nprint(analysis.best) shows the estimates, and analysis.checks their checks."
        )
