"""The changes that repair a model, and the fitting of the user's model with any set of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from countfit.analysis.candidates import Candidate
from countfit.checking.dependence import DependenceTest, dependence_tests
from countfit.checking.specification import MeanTest, mean_tests
from countfit.checking.unweighted import unweighted
from countfit.data.table import Table
from countfit.errors import CountfitError
from countfit.formula.rewriting import WrittenFormula
from countfit.formula.syntax import Node
from countfit.model.fitted import FittedModel
from countfit.model.fitting import fit_model
from countfit.model.options import Options
from countfit.warning import collected_warnings

AnyTest = MeanTest | DependenceTest


@dataclass(frozen=True, eq=False)
class Revision:
    """The answer to a failed `test`: a `term`, which may take the place of `replaced` variables, or other `options`.

    `words` name it, as in "a random effect of 'site'", and `label` does so briefly.
    """

    test: AnyTest
    words: str
    label: str
    term: str | None = None
    replaced: tuple[Node, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_of_mean(self) -> bool:
        return isinstance(self.test, MeanTest)


def changed(formula: WrittenFormula, options: Options, changes: Sequence[Revision]) -> tuple[str, Options]:
    """The formula and the options with these changes. Starting values would no longer suit them."""
    for change in changes:
        if change.term is not None:
            formula = formula.replacing(change.replaced, change.term) if change.replaced else formula.plus(change.term)
        options = options.changed({"start": None, **change.options})
    return str(formula), options


@dataclass(frozen=True, eq=False)
class Refitter:
    """The user's model under one family, fitted with any changes. Each set of them is fitted once."""

    formula: WrittenFormula
    source: Table
    options: Options
    candidate: Candidate
    fits: dict[tuple[Revision, ...], FittedModel | None] = field(default_factory=dict)

    def fit(self, changes: Sequence[Revision]) -> FittedModel | None:
        """The fit with these changes; None if there is none, as when an option rules one out."""
        key = tuple(changes)
        if key not in self.fits:
            try:
                with collected_warnings():
                    formula, options = changed(self.formula, self.options, changes)
                    self.fits[key] = fit_model(formula, self.source, self.candidate.options(options))
            except CountfitError:
                self.fits[key] = None
        return self.fits[key]

    def on(self, source: Table) -> "Refitter":
        return replace(self, source=source, fits={})


def tests_of_mean(estimate: FittedModel | None) -> tuple[MeanTest, ...]:
    """The tests of the fit's mean; none where there can't be any."""
    try:
        return () if estimate is None else mean_tests(unweighted(estimate))
    except CountfitError:
        return ()


def tests_of_dependence(estimate: FittedModel | None) -> tuple[DependenceTest, ...]:
    """The tests of the rows' independence; none where there can't be any."""
    try:
        return () if estimate is None else dependence_tests(unweighted(estimate))
    except CountfitError:
        return ()
