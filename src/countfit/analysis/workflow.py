"""`cf.analyze`: read the data once, repair the mean and any dependence, and choose the family."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from countfit.analysis.candidates import Candidate, one_part
from countfit.analysis.changes import Refitter, Revision, tests_of_dependence, tests_of_mean
from countfit.analysis.choice import choose
from countfit.analysis.common_rows import common_rows
from countfit.analysis.diagnosis import Diagnosis
from countfit.analysis.repairing import Study
from countfit.analysis.repairs import recorded
from countfit.analysis.result import Analysis
from countfit.analysis.shortlist import Shortlist
from countfit.api.fit import Fit, fit
from countfit.api.keywords import FamilyLike, FitOptions, with_options_of
from countfit.checking.autocorrelation import Season, season
from countfit.checking.unweighted import unweighted
from countfit.choices import LinkName
from countfit.data.inputs import as_table
from countfit.errors import OptionError
from countfit.formula.rewriting import WrittenFormula
from countfit.model.fitted import FittedModel
from countfit.model.options import DEFAULT_FAMILY, Options
from countfit.model.specify import wanted_names


@with_options_of(fit)
def analyze(
    formula: str,
    data: Any,
    family: FamilyLike | Sequence[FamilyLike] | None = None,
    link: LinkName | None = None,
    *,
    repair: bool = True,
    **options: Unpack[FitOptions],
) -> Analysis:
    """Check a model's mean, the independence of its rows and its distribution, and repair what is wrong.

    A curved effect gets a logarithm or a smooth, and correlated rows get a random effect, an `ar1` term, or clustered
    or HAC errors. The simplest adequate family is then recommended. A response of two values, or
    `cbind(successes, failures)`, gets the binomial families.

    Parameters
    ----------
    formula : str
        As in `cf.fit`. Terms after a `|` are tried in the zero parts, in place of the count terms.
    data, link
        As in `cf.fit`.
    family : str, Family or list of those, optional
        The only families to try, named as in `cf.fit`. By default they are chosen to suit the response.
    repair : bool, default True
        Whether to change the formula and the errors. If not, the faults are only reported.
    **options
        The other options of `cf.fit`. Each goes to the families that can use it, and `start` to those without a
        zero part.

    Returns
    -------
    Analysis
        The repairs, the fits, their comparison and the recommendation. Print it for a summary.

    Examples
    --------
    >>> import countfit as cf
    >>> analysis = cf.analyze("t4 ~ hodgkin", cf.datasets.load("hodgkin"), ["poisson", "negbin"])
    >>> analysis.conclusion
    'Use negative binomial regression.'
    """
    if not isinstance(repair, bool | np.bool_):
        raise OptionError(f"repair must be True or False, not {repair!r}.")
    given = Options.of(link=link, **options)
    if given.settings.penalty.shrinks:
        raise OptionError(
            "cf.analyze chooses by tests of fit, which don't hold for a ridge, lasso or elastic net. Leave out "
            "penalty=; or fit each family with cf.fit, and compare their scores on held-out rows."
        )
    families = _family_list(family)
    table = as_table(data, lambda: wanted_names(formula, given), "cf.analyze")
    source, fitting, remarks = common_rows(formula, table, given)
    first = Shortlist.of(formula, source, fitting, families)
    study = Study(WrittenFormula.of(formula, first.baseline.design.spec.sides["mean"]), source, fitting, families)
    changes, shortlist = study.repaired(first) if repair else ([], first)
    choice = choose(shortlist.estimates, shortlist.handicaps, shortlist.response)
    best = shortlist.estimates[choice.name]
    fits = {name: Fit(estimate) for name, estimate in shortlist.estimates.items()}
    refitter = _plain_refitter(study, shortlist, choice.name)
    original = first.estimates.get(choice.name, first.baseline)
    if not families:
        fits[choice.name] = Fit(_with_default_errors(best, choice.name))
        refitter.fits[()] = _with_default_errors(first.baseline, first.baseline.family.name)
        refitter.fits[tuple(changes)] = _with_default_errors(shortlist.baseline, shortlist.baseline.family.name)
    repairs = recorded(changes, refitter)
    diagnosis = Diagnosis(
        tests_of_mean(best),
        tests_of_dependence(best),
        repairs,
        bool(repair),
        bool(best.design.spec.series_terms),
        _season(refitter, changes, best),
    )
    asked = {name: value for name, value in {"family": family, "link": link, **options}.items() if value is not None}
    return Analysis(
        formula,
        asked if repair else asked | {"repair": False},
        shortlist.response,
        Fit(refitter.fits.get(()) or original),
        fits,
        shortlist.failures,
        shortlist.skipped,
        choice,
        diagnosis,
        remarks,
    )


def _family_list(family: Any) -> list[Any]:
    """The families that the user named; empty if they are to be chosen."""
    if not isinstance(family, list | tuple):
        return [] if family is None else [family]
    if not family:
        raise OptionError("family is an empty list. Name some families, or leave it out to have them chosen.")
    return list(family)


def _plain_refitter(study: Study, shortlist: Shortlist, name: str) -> Refitter:
    """The user's model as `cf.fit` would fit it: in the plainest family, or else in the named one that was chosen."""
    if study.families:
        return study.refitter(shortlist.candidates[name])
    family = shortlist.baseline.family.name
    return study.refitter(Candidate(family, family, one_part(str(study.formula)), changes=_default_options(family)))


def _season(refitter: Refitter, changes: Sequence[Revision], best: FittedModel) -> Season | None:
    """Any season in the residuals, before an `ar1` that was added takes up some of it."""
    others = [change for change in changes if not (change.term or "").startswith("ar1(")]
    estimate = best if len(others) == len(changes) else refitter.fit(others)
    return season(unweighted(estimate)) if estimate is not None and tests_of_dependence(estimate) else None


def _default_options(family: str) -> dict[str, Any]:
    """Where nobody stated the Poisson variance, the errors are those that `cf.fit` gives by default."""
    return {"family": None} if family == DEFAULT_FAMILY else {}


def _with_default_errors(estimate: FittedModel, name: str) -> FittedModel:
    """The candidate of this name, as it would be if nobody had named its family."""
    options = _default_options(name)
    return replace(estimate, options=replace(estimate.options, **options)) if options else estimate
