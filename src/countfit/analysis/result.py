"""What `cf.analyze` returns."""

import os
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from countfit.analysis import evidence, reasons
from countfit.analysis.adequacy import LEVEL
from countfit.analysis.choice import Choice
from countfit.analysis.printing import AnalysisSummary, by_cause, comparison_rows, effect_rows, effects_verdict
from countfit.analysis.response import Response
from countfit.api.fit import Fit
from countfit.checking.battery import usual_checks
from countfit.checking.verdict import Check
from countfit.model.fitted import FittedModel


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """Several families fitted to the same rows, and a recommendation. Print it for a summary.

    Attributes
    ----------
    formula : str
        The formula that `cf.analyze` was given.
    options : dict
        The other arguments that it was given.
    response : Response
        The response's size, mean, variance and zeros; `str` makes them a sentence.
    fits : dict of Fit
        The fits by the model's name, which is its family's, with "(modelled zeros)" for a zero part that has terms.
    failures : dict of str
        Why each model that failed couldn't be fitted.
    skipped : dict of str
        Why each other group of families wasn't tried.
    """

    formula: str
    options: Mapping[str, Any]
    response: Response
    fits: dict[str, Fit]
    failures: dict[str, str]
    skipped: dict[str, str]
    _choice: Choice
    _remarks: tuple[str, ...] = ()

    @property
    def recommended(self) -> str:
        """The name of `best` among `fits`."""
        return self._choice.name

    @property
    def best(self) -> Fit:
        """The simplest adequate fit; or the closest, if `adequate` is false."""
        return self.fits[self.recommended]

    @property
    def adequate(self) -> bool:
        """Whether `best` passes the checks."""
        return self._choice.is_adequate

    @property
    def conclusion(self) -> str:
        """The recommendation, as a sentence."""
        return reasons.conclusion(self._choice, self._estimates)

    @property
    def reasons(self) -> list[str]:
        """The reasons for the recommendation, as sentences."""
        return reasons.reasons(self._choice, self._estimates)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """A row for each fit. `dispersion` is X2/df, and `status` says how the model fared."""
        return evidence.comparison(self.fits, self._choice)

    @cached_property
    def effects(self) -> Check:
        """Each average marginal effect under each family, indexed by effect and model."""
        return evidence.effects_across(self.fits, self._choice)

    @cached_property
    def checks(self) -> dict[str, Check]:
        """The checks that apply to `best`: "gof", "mean", "overdispersion", "zero_inflation", "influence", "vif"."""
        return self._checks()

    @property
    def cautions(self) -> list[str]:
        """The notes of `best`, and what its checks found that no other family would cure."""
        return [*self._remarks, *evidence.cautions(self.best, self._cautionary_checks)]

    def report(self, path: str | os.PathLike[str], title: str | None = None) -> None:
        """Write it all as one HTML file: the conclusion, effects, comparison, checks, plots, methods and code.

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
        # These load Matplotlib.
        from countfit.report.comparison import Recommendation
        from countfit.report.document import report_analysis

        found = Recommendation(
            formula=self.formula,
            options=self.options,
            response=str(self.response),
            estimates=self._estimates,
            name=self.recommended,
            conclusion=self.conclusion,
            reasons=self.reasons,
            cautions=self.cautions,
            notes=self.best.notes,
            checks=self.checks,
            comparison=comparison_rows(self.comparison),
            statuses=list(self.comparison["status"]),
            effects=self.effects,
            effect_tables=effect_rows(self.effects, across=5),
            effects_verdict=effects_verdict(self.effects),
            failures=by_cause(self.failures),
            skipped=by_cause(self.skipped),
        )
        report_analysis(path, found, title)

    def _summary(self) -> AnalysisSummary:
        return AnalysisSummary(
            formula=self.formula,
            response=str(self.response),
            conclusion=self.conclusion,
            reasons=self.reasons,
            cautions=self.cautions,
            comparison=self.comparison,
            effects=self.effects,
            failures=self.failures,
            skipped=self.skipped,
        )

    @cached_property
    def _cautionary_checks(self) -> dict[str, Check]:
        """The checks behind `cautions`. The others may take hundreds of refits, and the summary doesn't show them."""
        return vars(self).get("checks") or self._checks(evidence.ALARMING, LEVEL)

    def _checks(self, only: Container[str] | None = None, level: float | None = None) -> dict[str, Check]:
        return usual_checks(self.best._estimate, next(iter(self._estimates.values())), only, level)

    @property
    def _estimates(self) -> dict[str, FittedModel]:
        return {name: fit._estimate for name, fit in self.fits.items()}

    def __repr__(self) -> str:
        return (
            f"{self._summary().text()}\n\nprint(analysis.best) shows the estimates, and analysis.checks their checks."
        )
