"""Choose among the fitted candidates: the simplest that BIC supports and the checks don't reject."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from countfit.analysis.adequacy import faults
from countfit.analysis.response import Response
from countfit.checking.simulation import is_biased
from countfit.checking.terms import counts_of
from countfit.errors import ConvergenceError, OptionError
from countfit.model.fitted import FittedModel

# Differences in BIC up to TIED are no evidence. Past OUTCLASSED, passing the checks shows only their lack of power.
TIED = 2.0
OUTCLASSED = 10.0
# Log-likelihoods this close are those of one fit, reached in two families.
SAME_LOGLIK = 0.01
# Notes that bar a fit from being recommended, and why.
BARRING = {
    "incidental": "has biased estimates, with so few rows for each absorbed level",
    "improper": "has probabilities that don't add to one at these estimates",
}


@dataclass(frozen=True)
class Choice:
    """The model that is recommended, with the grounds, each by the model's name.

    `scores` are the BIC, with any handicap, of those that could be chosen. `faults` has all that were checked, and
    `barred` says why each of those can't be recommended.
    """

    name: str
    is_adequate: bool
    scores: dict[str, float]
    faults: dict[str, dict[str, str]]
    barred: dict[str, str]


def choose(estimates: Mapping[str, FittedModel], handicaps: Mapping[str, float], response: Response) -> Choice:
    """The choice among fitted candidates, the first of which is the baseline."""
    baseline = next(iter(estimates))
    scores, corrected, barred = _scored(estimates, handicaps, response)
    preferred = _preferred(estimates, scores)
    found = {} if baseline in barred else {baseline: _faults(estimates[baseline], baseline not in preferred)}
    for name in preferred:
        if name not in found:
            # On its boundary a family is a simpler one, and mustn't pass just because it has fewer checks.
            simpler = next((other for other in found if _reduces_to(estimates[name], estimates[other])), None)
            found[name] = {"boundary": f"reduces to {simpler}"} if simpler else _faults(estimates[name])
        if not found[name]:
            return Choice(name, True, scores, found, barred)
    corrected = [name for name in corrected if name not in barred]
    if not preferred:
        return Choice([*corrected, baseline][0], bool(corrected), scores, found, barred)
    closest = min(preferred, key=scores.__getitem__)
    is_overdispersed = estimates[closest].family.is_mean_only and "dispersion" in found[closest]
    if corrected and (is_overdispersed or response.kind == "amount"):
        # Where no other distribution could be used, a right mean and right errors are all that can be asked.
        return Choice(corrected[0], len(scores) == 1, scores, found, barred)
    return Choice(closest, False, scores, found, barred)


def leader(estimates: Mapping[str, FittedModel], handicaps: Mapping[str, float], response: Response) -> str:
    """The model that `choose` would check first."""
    scores, corrected, _ = _scored(estimates, handicaps, response)
    return [*_preferred(estimates, scores), *corrected, *estimates][0]


def _scored(
    estimates: Mapping[str, FittedModel], handicaps: Mapping[str, float], response: Response
) -> tuple[dict[str, float], list[str], dict[str, str]]:
    """The `scores` of a `Choice`, the models that only correct the baseline's errors, and those that are `barred`."""
    baseline = next(iter(estimates))
    barred = {name: BARRING[n.code] for name, each in estimates.items() for n in each.notes if n.code in BARRING}
    for name, each in estimates.items():
        if each.family.extra and any(note.code == "incidental" for note in each.adjustments) and is_biased(each):
            barred.setdefault(name, "can't be checked or compared, with so few rows for each absorbed level")
    if response.kind == "amount":
        fractional = [name for name, each in estimates.items() if not each.family.quasi and _has_fractions(each)]
        barred |= dict.fromkeys(fractional, "needs whole counts for its variance to hold")
    corrected = [name for name in estimates if _only_corrects_errors(estimates[name], estimates[baseline])]
    scores = {
        name: bic + handicaps.get(name, 0.0)
        for name, each in estimates.items()
        if (bic := each.bic) is not None and not np.isnan(bic) and name not in barred and name not in corrected
    }
    return scores, corrected, barred


def _preferred(estimates: Mapping[str, FittedModel], scores: Mapping[str, float]) -> list[str]:
    """The models that could be recommended, in order of preference.

    One that BIC outclasses is still among them if its likelihood is higher, by AIC's measure.
    """
    ranked = sorted(scores, key=scores.__getitem__)
    if not ranked:
        return []
    lowest = scores[ranked[0]]
    aic = estimates[ranked[0]].aic or 0.0
    tied = [name for name in scores if scores[name] <= lowest + TIED]
    tied.sort(key=lambda name: (estimates[name].parameter_count, scores[name]))
    rest = [name for name in ranked if scores[name] <= lowest + OUTCLASSED or (estimates[name].aic or 0.0) < aic]
    return list(dict.fromkeys(tied + rest))


def _reduces_to(estimate: FittedModel, simpler: FittedModel) -> bool:
    """Whether the fit is on a boundary of its family, where it is the `simpler` one."""
    if estimate.loglik is None or simpler.loglik is None or not estimate.has_note("boundary"):
        return False
    return simpler.parameter_count < estimate.parameter_count and abs(estimate.loglik - simpler.loglik) < SAME_LOGLIK


def _only_corrects_errors(estimate: FittedModel, baseline: FittedModel) -> bool:
    options = estimate.options
    return estimate.family.quasi or bool(options.correlation) or options.is_robust != baseline.options.is_robust


def _has_fractions(estimate: FittedModel) -> bool:
    return estimate.family.support == "counts" and counts_of(estimate).has_fractions


def _faults(estimate: FittedModel, is_outclassed: bool = False) -> dict[str, str]:
    """The fit's faults. It counts as one if it can't be checked."""
    try:
        return faults(estimate, is_outclassed)
    except (ConvergenceError, OptionError) as error:
        return {"checking": f"couldn't be checked ({str(error).rstrip('.')})"}
