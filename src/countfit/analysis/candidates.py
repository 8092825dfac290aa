"""The models worth trying for a response, given how its plainest model fits."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from typing import Any

import numpy as np

from countfit.analysis.choice import TIED
from countfit.analysis.response import Response
from countfit.checking.completed import completed
from countfit.checking.reference import Reference
from countfit.checking.terms import PEARSON, counts_of, totals
from countfit.checking.verdict import ALPHA
from countfit.families import FAMILIES, Family, make_family
from countfit.families.registry import negbin1_form
from countfit.formula.rewriting import spelling_of
from countfit.formula.syntax import parse
from countfit.formula.terms import split
from countfit.model.corrections.zero_part import terms_that_tie_rows
from countfit.model.fitted import FittedModel
from countfit.model.options import DEFAULT_FAMILY, Options
from countfit.model.overdispersion import dispersion_ratio
from countfit.numerics.tails import chi_square

# What a model that is seldom the right one must gain in BIC, beyond the others: "strong" evidence, on Raftery's scale.
UNUSUAL = 6.0
# Above this X2/df, an under-dispersed family has nothing to explain.
UNDER_DISPERSED = 0.95
# The end of the name of a model whose zero part has terms.
MODELLED = " (modelled zeros)"


@dataclass(frozen=True)
class Candidate:
    """A model to try. Its `handicap` is added to its BIC, and its `changes` are to the user's options.

    One that `is_optional` is slow to fit where it isn't needed. One that `is_screened` has many rows, and must show
    some gain over any simpler form of itself to be fitted.
    """

    name: str
    family: str | Family | type[Family]
    formula: str
    handicap: float = 0.0
    changes: dict[str, Any] = field(default_factory=dict)
    is_optional: bool = False
    is_screened: bool = False

    def options(self, given: Options) -> Options:
        """The options to fit this candidate with.

        A scale would leave a full family without the variance that it is judged by, so only the others take it.
        Starting values are for the coefficients of a model without a zero part.
        """
        family = make_family(self.family)
        scale = given.scale if family.quasi or family.free_scale else None
        link = {} if isinstance(self.family, Family) else {"link": given.link}
        start = None if family.has_zero_part else given.start
        return given.changed({"family": self.family, "scale": scale, "start": start, **link, **self.changes})


def one_part(formula: str) -> str:
    """The formula without any zero part."""
    response, mean, zero = split(parse(formula))
    return formula if zero is None or response is None else f"{response.spelling} ~ {mean.spelling}"


def plausible_candidates(
    formula: str, baseline: FittedModel, response: Response
) -> tuple[list[Candidate], dict[str, str]]:
    """The candidates besides the baseline, simplest first; and why each other group of families isn't tried."""
    if baseline.options.correlation:
        return [], {"other families": "a GEE has no likelihood to choose by, and its errors hold for any variance"}
    first = baseline.family
    related = [family for family in map(make_family, FAMILIES) if family.support == first.support]
    found = _moment_models(
        one_part(formula), baseline, [] if first.has_ranges else [family for family in related if family.quasi]
    )
    if response.kind == "proportion":
        if counts_of(baseline).largest <= 1:
            return [], {}
        if baseline.df_resid > 0 and not baseline.options.absorbed and not baseline.has_note("noninteger"):
            found += [Candidate(each.name, each.name, one_part(formula)) for each in related if each.needs_trials]
        return found, {}
    if response.kind == "amount":
        if response.zeros:
            found.append(Candidate("tweedie", "tweedie", one_part(formula)))
        return found, {"count distributions": "the response has fractions"}
    if baseline.df_resid <= 0 or not response.largest:
        return [], {"other families": "Poisson fits every row exactly, so nothing could tell them apart"}
    families = sorted((each for each in related if not each.is_mean_only), key=_complexity)
    skipped: dict[str, str] = {}
    for has_trait, causes in _ruled_out(completed(baseline), response):
        families = list(filterfalse(has_trait, families))
        skipped = skipped | causes
    for family in families:
        handicap = UNUSUAL if family.is_unusual else 0.0
        found += [replace(each, handicap=handicap) for each in variants(family.name, formula, baseline)]
    return found, skipped


def linear_variance_forms(candidates: Sequence[Candidate], estimates: Mapping[str, FittedModel]) -> list[Candidate]:
    """The NB1 forms of the truncated and two-part negative binomials, where one of those or the plain NB1 leads."""
    bics = {name: bic for name, each in estimates.items() if (bic := each.bic) is not None and not np.isnan(bic)}
    if "negbin" not in bics:
        return []
    best_forms: dict[str, Candidate] = {}
    for candidate in sorted((each for each in candidates if each.name in bics), key=lambda each: bics[each.name]):
        estimate = estimates[candidate.name]
        # A zero part or a truncation that adds nothing to the negative binomial would add nothing to NB1.
        gains = (estimate.aic or 0.0) < (estimates["negbin"].aic or 0.0) - TIED and not estimate.has_note("boundary")
        if gains and (family := negbin1_form(estimate.family)) is not None:
            name = candidate.name.replace(estimate.family.name, family, 1)
            best_forms.setdefault(family, Candidate(name, family, candidate.formula, UNUSUAL))
    best = estimates[min(bics, key=bics.__getitem__)].family
    return list(best_forms.values()) if best.name == "negbin1" or negbin1_form(best) else []


def _ruled_out(baseline: FittedModel, response: Response) -> Iterator[tuple[Callable[[Family], bool], dict[str, str]]]:
    """Each trait that a count family mustn't have for these data, and what to tell the user."""
    if baseline.options.absorbed:
        yield lambda family: not family.can_absorb, {"other families": "they can't be fitted with absorb="}
        return
    if response.largest == 1 and response.zeros:
        cause = "no count is over 1, which would leave them a part that can't be estimated"
        yield lambda family: family.has_zero_part, {"zero-inflated and hurdle families": cause}
        yield lambda family: family.can_underdisperse, {"under-dispersed families": cause}
    elif baseline.design.spec.series_terms:
        cause = "the ar1 term follows single rows, so that small residuals show nothing"
        yield lambda family: family.can_underdisperse, {"under-dispersed families": cause}
    elif not _is_under_dispersed(baseline):
        cause = "the counts vary at least about as much as Poisson ones"
        yield lambda family: family.can_underdisperse, {"under-dispersed families": cause}
    if response.zeros:
        yield lambda family: family.smallest_count > 0, {}
        return
    yield lambda family: family.has_zero_part, {"zero-inflated and hurdle families": "there are no zeros"}
    if response.smallest > 2 and totals(baseline).expected_zeros < 0.5:
        cause = "the counts are too far from zero for truncation to matter"
        yield lambda family: family.smallest_count > 0, {"truncated families": cause}


def named_candidates(families: Sequence[Any], formula: str, baseline: FittedModel) -> list[Candidate]:
    """The candidates for the families that the user named, none of which may be skipped."""
    return [replace(each, is_optional=False) for family in families for each in variants(family, formula, baseline)]


def variants(family: Any, formula: str, baseline: FittedModel) -> list[Candidate]:
    """The candidates of one family.

    A zero part is tried as a constant, and with the user's terms for it or else the count terms.
    """
    made = make_family(family)
    plain = one_part(formula)
    spec = baseline.design.spec
    if not made.has_zero_part:
        return [Candidate(made.name, family, plain)]
    # Exposure doesn't enter a zero part by itself, and a hurdle has no other way to give long exposures fewer zeros.
    always = _exposure_terms(baseline) if made.repeats_terms else []
    own = split(parse(formula))[2]
    if made.repeats_terms and spec.random and own is None and baseline.options.correct:
        tied = terms_that_tie_rows(baseline.rows.in_memory("A model with random effects"))
        always += [spec.random[j].spelling for j in tied]
    terms = [spelling_of(term) for term in spec.sides["mean"].terms if term.variables]
    if own is not None:
        terms = [] if own.spelling == "1" else [own.spelling]
    constant = Candidate(made.name, family, f"{plain} | {' + '.join(always) or 1}")
    modelled = replace(constant, name=made.name + MODELLED, formula=f"{plain} | {' + '.join(terms + always)}")
    is_optional = own is None and (has_slow_fits(baseline) or not made.repeats_terms)
    modelled = replace(modelled, is_optional=is_optional)
    constant = replace(constant, is_optional=is_optional and made.repeats_terms)
    return [constant, modelled] if terms else [constant]


def has_slow_fits(baseline: FittedModel) -> bool:
    """Whether the model has random effects or smooths, with which a zero part that isn't needed takes seconds."""
    return bool(baseline.design.spec.random or baseline.design.smooths)


def _exposure_terms(baseline: FittedModel) -> list[str]:
    """The baseline's offsets and the log of its exposure, as terms of a formula."""
    spec = baseline.design.spec
    offsets = [node.spelling for node in spec.offsets["mean"]]
    if "exposure" in spec.inputs:
        offsets.append(f"log({spec.inputs['exposure'].spelling})")
    return [text if text.startswith("log(") else f"I({text})" for text in offsets]


def _complexity(family: Family) -> tuple[int, ...]:
    """The key that sorts families from the simplest."""
    return family.smallest_count, family.has_zero_part, family.can_underdisperse, family.is_unusual


def _is_under_dispersed(baseline: FittedModel) -> bool:
    """Whether the counts vary clearly less than the baseline expects."""
    if not dispersion_ratio(baseline) < UNDER_DISPERSED:
        return False
    # Many coefficients, or the modes of groups, make the likelihood favour a small variance in any case.
    if baseline.design.spec.random:
        return Reference("moments").tails(baseline, PEARSON).lower <= ALPHA
    return chi_square(dispersion_ratio(baseline) * baseline.df_resid, baseline.df_resid).lower <= ALPHA


def _moment_models(formula: str, baseline: FittedModel, quasi: Sequence[Family]) -> list[Candidate]:
    """The candidates that keep the baseline's estimates, and only correct its errors."""
    if baseline.design.spec.random:
        return []
    options = baseline.options
    found = [Candidate(family.name, family.name, formula) for family in quasi]
    if options.absorbed and not options.is_robust and baseline.family.support == "counts":
        changes = {"cluster": options.absorbed[0]}
        found.insert(
            0,
            Candidate(
                f"{baseline.family.name} (clustered)", options.family or DEFAULT_FAMILY, formula, changes=changes
            ),
        )
    return found
