"""The families that are fitted to one formula."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from countfit.analysis.candidates import (
    Candidate,
    linear_variance_forms,
    named_candidates,
    one_part,
    plausible_candidates,
)
from countfit.analysis.choice import leader
from countfit.analysis.fitting import fit_candidates
from countfit.analysis.response import Response, describe
from countfit.analysis.screening import screened
from countfit.api.keywords import FamilyLike
from countfit.data.table import Table
from countfit.errors import CountfitError, DataError, FormulaError, OptionError
from countfit.families import make_family
from countfit.formula.syntax import parse
from countfit.formula.terms import split
from countfit.model.fitted import FittedModel
from countfit.model.fitting import fit_model
from countfit.model.options import Options
from countfit.model.refits import comparable_with


@dataclass(frozen=True)
class Shortlist:
    """The `candidates` for one formula, by name, with the `estimates` of those that could be fitted."""

    baseline: FittedModel
    response: Response
    candidates: dict[str, Candidate]
    estimates: dict[str, FittedModel]
    failures: dict[str, str]
    skipped: dict[str, str]

    @classmethod
    def of(cls, formula: str, source: Table, options: Options, families: Sequence[FamilyLike]) -> "Shortlist":
        """Fit these families, or else the plausible ones."""
        baseline = _baseline(formula, source, options, families)
        response = describe(baseline)
        if response.largest == 0 == response.smallest:
            raise DataError("The response is zero in every row, so there is no model to choose. Check the column.")
        skipped: dict[str, str] = {}
        if families:
            candidates = named_candidates(families, formula, baseline)
        else:
            candidates, implausible = plausible_candidates(formula, baseline, response)
            candidates, dropped = screened(candidates, baseline, options)
            skipped = implausible | dropped
        fits = fit_candidates(candidates, baseline, source, options)
        estimates = fits.estimates
        failures = fits.failures
        if not families:
            further = linear_variance_forms(candidates, estimates)
            more = fit_candidates(further, baseline, source, options)
            plainest = Candidate(baseline.family.name, baseline.family.name, one_part(formula))
            candidates = [plainest, *candidates, *further]
            estimates = {plainest.name: baseline} | estimates | more.estimates
            failures = failures | more.failures
        if not estimates:
            raise next(iter(failures.values()))
        estimates = {name: comparable_with(each, list(estimates.values())) for name, each in estimates.items()}
        causes = {name: str(error) for name, error in failures.items()}
        by_name = {candidate.name: candidate for candidate in candidates}
        return cls(baseline, response, by_name, estimates, causes, skipped | fits.skipped)

    @property
    def handicaps(self) -> dict[str, float]:
        return {name: candidate.handicap for name, candidate in self.candidates.items()}

    @property
    def leader(self) -> str:
        """The name of the model that would be chosen if it passed its checks."""
        return leader(self.estimates, self.handicaps, self.response)


def _baseline(formula: str, source: Table, options: Options, families: Sequence[FamilyLike]) -> FittedModel:
    """The plainest model of the response. It shows any fault in the formula or the data, once and for all."""

    def fitted(family: FamilyLike) -> FittedModel:
        return fit_model(one_part(formula), source, Candidate("", family, "").options(options))

    kinds = {"real" if each.is_continuous else each.support for each in map(make_family, families)}
    if len(kinds) > 1:
        raise OptionError("These families are for different kinds of response, so their likelihoods can't be compared.")
    if kinds - {"counts"}:
        return fitted(families[0])
    if families:
        return fitted("poisson")
    try:
        poisson = fitted("poisson")
    except (DataError, FormulaError, OptionError) as error:
        with suppress(CountfitError):
            return fitted("binomial")
        response = split(parse(formula))[0]
        if isinstance(error, DataError) and response is not None and str(error).startswith(repr(response.label)):
            hint = 'For measurements or categories, give analyze family="gaussian" or "multinomial".'
            raise DataError(f"{error} {hint}") from None
        raise
    response_is = describe(poisson)
    # With an exposure, zeros and ones are the counts of a rare event.
    if (response_is.kind, response_is.largest) == ("count", 1) and not (
        options.exposure is not None or poisson.design.spec.offsets["mean"]
    ):
        with suppress(CountfitError):
            return fitted("binomial")
    return poisson
