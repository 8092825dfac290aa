"""The recommendation in words."""

from collections.abc import Iterator, Mapping, Sequence

from countfit.analysis.adequacy import LEVEL, applicable, dispersion_phrase
from countfit.analysis.choice import TIED, Choice
from countfit.checking.completed import completed
from countfit.errors import joined
from countfit.model.fitted import FittedModel
from countfit.numerals import size_phrase

CHECKED = {
    "dispersion": "the variance",
    "zeros": "the zeros",
    "frequencies": "how often each count occurs",
    "shape": "the shape of the amounts",
}
VARIANTS = {"modelled zeros": " with a modelled zero part", "clustered": " with clustered errors"}


def conclusion(
    choice: Choice, estimates: Mapping[str, FittedModel], faults: Sequence[str], changes: Sequence[str]
) -> str:
    """The sentences that say which model to use, given the `faults` of its mean and independence, and its repairs."""
    best = estimates[choice.name]
    model = _title(choice.name, best)
    if faults:
        model += f", with {joined(changes, last_comma=True)}" if changes else ""
        return f"No model is adequate: {joined(faults, last_comma=True)}. The closest is {model}."
    if choice.is_adequate:
        verdict = f"Use {model}."
    elif choice.name in choice.barred:
        verdict = f"No model is adequate: {model} {choice.barred[choice.name]}."
    elif choice.name not in choice.scores:
        verdict = f"No distribution is adequate. For effects on the mean, use {model}, which needs none."
    else:
        verdict = f"No model is adequate. The closest is {model}."
    return f"{verdict} It is repaired with {joined(changes, last_comma=True)}." if changes else verdict


def reasons(choice: Choice, estimates: Mapping[str, FittedModel], passes_other_checks: bool) -> list[str]:
    """The sentences on the family: each model's faults, the ranking, and advice.

    `passes_other_checks` says that the checks of the mean and of independence found nothing.
    """
    best = estimates[choice.name]
    found = [
        f"{name} {joined(list(faults.values()), last_comma=True)}." for name, faults in choice.faults.items() if faults
    ]
    found += [f"{name} {why}." for name, why in choice.barred.items() if name != choice.name]
    if choice.name in choice.scores:
        found += _ranking(choice, estimates)
        if choice.is_adequate:
            found.append(_passed(choice.name, best))
    elif best.options.correlation:
        found.append(f"A GEE assumes no distribution, and its standard errors are {best.estimator.in_words()}.")
    elif choice.name not in choice.barred:
        how = (
            f"multiplies their standard errors by {size_phrase(best.scale**0.5)}"
            if best.scale_is_estimated and not best.is_robust
            else f"has standard errors that are {best.estimator.in_words()}"
        )
        found.append(f"{choice.name} assumes no distribution: it keeps the plain model's estimates, and {how}.")
    return found + list(_advice(choice, best, passes_other_checks))


def robust_option(estimate: FittedModel) -> str:
    """How to ask for sandwich errors for this fit. A mixed model takes them only by its outermost grouping."""
    spec = estimate.design.spec
    if not spec.random:
        return 'cov="HC3"'
    is_single = len(spec.random_groups) == 1 and all(term.group.variables for term in spec.random)
    return f'cluster="{spec.random_groups[0].label}"' if is_single else ""


def _title(name: str, estimate: FittedModel) -> str:
    """A model's name in a sentence, such as "negative binomial regression"."""
    family = estimate.family
    title = f"{family.full_name} regression"
    variant = name.removeprefix(family.name).strip(" ()")
    return title + (" by GEE" if estimate.options.correlation else VARIANTS.get(variant, ""))


def _ranking(choice: Choice, estimates: Mapping[str, FittedModel]) -> Iterator[str]:
    """Sentences on how the chosen model stands against its nearest rival by BIC, and against AIC's favourite."""
    name = choice.name
    best = estimates[choice.name]
    gaps = {other: (estimates[other].bic or 0.0) - (best.bic or 0.0) for other in choice.scores if other != name}
    if not gaps:
        return
    rival = min(gaps, key=gaps.__getitem__)
    if gaps[rival] >= 0:
        close = ", which is too close to tell them apart" if gaps[rival] <= TIED else ""
        yield f"{name} has the lowest BIC, {gaps[rival]:,.1f} below that of {rival}{close}."
    elif choice.faults.get(rival):
        yield f"{name} is the next in line, with a BIC {-gaps[rival]:,.1f} above that of {rival}."
    else:
        kind = "a larger" if estimates[rival].parameter_count - best.parameter_count > 0.5 else "a less usual"
        lead = f"a BIC only {-gaps[rival]:,.1f} lower" if gaps[rival] < -0.05 else "the same BIC"
        yield f"{rival} has {lead}, which is no reason to prefer {kind} model."
    richer = min(gaps, key=lambda other: estimates[other].aic or 0.0)
    if (gain := (best.aic or 0.0) - (estimates[richer].aic or 0.0)) > TIED and richer != rival:
        yield f"AIC, which aims at prediction and not at simplicity, prefers {richer} by {gain:,.1f}."


def _passed(name: str, best: FittedModel) -> str:
    """The sentence on the checks that the chosen model passed."""
    if not (checks := applicable(best)):
        return "This response leaves no variance or distribution to check, so judge the fit by its mean and residuals."
    subjects = joined([CHECKED[check] for check in checks], last_comma=True)
    noun = "checks" if len(checks) > 1 else "check"
    return f"{name} passes the {noun} of {subjects}, at the {LEVEL:.0%} level ({dispersion_phrase(completed(best))})."


def _advice(choice: Choice, best: FittedModel, passes_other_checks: bool) -> Iterator[str]:
    """Sentences on what to try next, and on what the data can't decide."""
    if not passes_other_checks:
        if not best.family.is_mean_only and not best.family.is_continuous:
            yield "A wrong mean or correlation can pass for overdispersion. Mend it, and compare the families again."
    elif not choice.is_adequate and choice.name in choice.scores:
        advice = "Look for outliers, rounded counts, or a mixture of different populations."
        if best.family.support == "counts" and not best.options.is_robust and (option := robust_option(best)):
            advice += (
                f' The mean and independence showed no fault, and if those hold, family="poisson" with {option} gives '
                "valid effects on the mean, whatever the distribution."
            )
        yield advice
    if best.family.smallest_count:
        yield "A truncated family is right only if a zero couldn't have been recorded, which the data can't show."
    if best.family.has_zero_part:
        yield (
            "Counts seldom tell a hurdle from zero inflation. Choose a hurdle if all zeros have one cause, and "
            "zero inflation if only some rows could never have a count."
        )
