"""What a fit says about overdispersion without being asked, and the remedies to suggest."""

from dataclasses import replace

import numpy as np

from countfit.checking.verdict import ALPHA
from countfit.design.rows import Block
from countfit.families import Eta, Family, negbin_form
from countfit.families.outcome import product
from countfit.families.residuals import pearson_residuals
from countfit.families.totals import as_totals, is_poisson, total
from countfit.model.fitted import FittedModel
from countfit.model.overdispersion import NOTICEABLE, dispersion_ratio, poisson_overdispersion, range_overdispersion
from countfit.model.remembered import remembered
from countfit.notes import Note
from countfit.numerals import p_phrase, size_phrase
from countfit.numerics.reference import upper_tail
from countfit.numerics.types import Array


def allows_for_dispersion(estimate: FittedModel) -> bool:
    """Whether the standard errors already stand without the family's variance."""
    return estimate.options.scale is not None or estimate.scale_is_estimated or estimate.is_robust


@remembered
def overdispersion_notes(estimate: FittedModel) -> list[Note]:
    """A note if the family has no dispersion of its own and the standard errors are too small.

    It takes at most one pass over the rows beyond X2's.
    """
    if estimate.family.has_ranges:
        return _range_notes(estimate)
    wider = wider_form(estimate.family)
    if not wider or estimate.df_resid <= 0:
        return []
    if np.isinf(ratio := dispersion_ratio(estimate)):
        return [Note("overdispersion", impossible_counts(estimate))]
    if not ratio > NOTICEABLE or allows_for_dispersion(estimate):
        return []
    if not is_poisson(estimate.family):
        message = (
            f"The counts are overdispersed (X2/df is {size_phrase(ratio)}), so the standard errors are too small. "
            f"Use {remedy_for(estimate, wider)}; cf.analyze compares the choices."
        )
        return [Note("overdispersion", message)] if _is_plainly_overdispersed(estimate) else []
    if (p := poisson_overdispersion(estimate)) is None:
        return []
    remedy = 'family="negbin"' if estimate.design.spec.random else 'family="negbin" or "quasipoisson", or cov="HC3"'
    if estimate.has_note("noninteger"):
        remedy = (
            "the outermost grouping as cluster="
            if estimate.design.spec.random
            else 'family="quasipoisson" or cov="HC3"'
        )
    message = (
        f"The counts are overdispersed (X2/df is {size_phrase(ratio)}, {p_phrase(p)}), so the standard errors "
        f"are too small: they should be {about(estimate)} {size_phrase(np.sqrt(ratio))} times as large. "
        f"Use {_absorbed_remedy(estimate) or remedy}; cf.analyze compares the choices."
    )
    return [Note("overdispersion", message)]


def _range_notes(estimate: FittedModel) -> list[Note]:
    """The note on overdispersed ranges. It stands with robust errors too, since the estimates need the distribution."""
    if (p := range_overdispersion(estimate)) is None:
        return []
    message = (
        f"The counts are overdispersed ({p_phrase(p)}). With ranges, that biases the Poisson's estimates as well as "
        'its standard errors. Use family="negbin".'
    )
    return [Note("overdispersion", message)]


def impossible_counts(estimate: FittedModel) -> str:
    """The sentences for an infinite X2, which shows a wrong mean that no other variance would mend."""
    found = "The fit gives no chance to some of the responses that occurred, so no estimate or error can be trusted."
    if estimate.design.spec.offsets["mean"] and estimate.family.link.multiplies:
        return f"{found} The offset is added to the log of the mean: if it is an amount, give it as exposure=."
    return f"{found} Look for an extreme value of a predictor or an offset."


def _is_plainly_overdispersed(estimate: FittedModel) -> bool:
    """Whether the squared Pearson residuals average over one, by their own spread. That errs towards no."""
    family = estimate.family

    def of_block(block: Block, eta: Eta) -> Array:
        obs = as_totals(family, block.outcome)
        excess = pearson_residuals(family, replace(obs, weight=None), eta) ** 2 - 1
        # Responses that are all or nothing say nothing of their dispersion.
        informative = (obs.y > 0) & (obs.y < 1) if family.support == "trials" else obs.y > 1
        return total(np.array([excess, product(excess * excess, obs.weight), 1.0 * informative]), obs)

    excess, squares, informative = estimate.fold(of_block)
    return bool(informative and upper_tail(excess / np.sqrt(squares), None) <= ALPHA)


def wider_form(family: Family) -> str | None:
    """The name of the family that adds a dispersion to this one, if there is one."""
    return negbin_form(family) or ("quasibinomial" if family.support == "trials" else None)


def remedy_for(estimate: FittedModel, other: str | None) -> str:
    """The options to suggest for an overdispersed fit. `other` is the family that would allow for it."""
    if estimate.design.spec.random:
        return f'family="{negbin}"' if (negbin := negbin_form(estimate.family)) else "a random effect for each row"
    usual = f'family="{other}" or cov="HC3"' if other else 'cov="HC3", or look for a missing term'
    return _absorbed_remedy(estimate) or usual


def _absorbed_remedy(estimate: FittedModel) -> str | None:
    """The remedy beside absorbed effects, which bias a negative binomial."""
    return next((f'cluster="{name}"' for name in estimate.options.absorbed), None)


def about(estimate: FittedModel) -> str:
    """The word before the factor by which standard errors are too small.

    It is "up to" beside random effects, which already take up the extra variance between groups.
    """
    return "up to" if estimate.design.spec.random else "about"
