"""The `robust` correction: sandwich errors where the model's own rest on a variance that nobody stated."""

import numpy as np

from countfit.design.rows import Block
from countfit.families.totals import is_poisson
from countfit.model.covariance import Covariance
from countfit.model.covariance.sandwich import FEW_CLUSTERS, Sandwich
from countfit.model.fitted import FittedModel
from countfit.model.overdispersion import dispersion_ratio, poisson_overdispersion, range_overdispersion
from countfit.notes import Note
from countfit.numerals import size_phrase

# A product within this share of a whole number is one, but for rounding.
WHOLE = 1e-9


def robust(estimate: FittedModel, estimator: Covariance) -> tuple[Covariance, Note] | None:
    """A sandwich, if the Poisson variance was only the default and fails, or if the weights are no precisions."""
    options = estimate.options
    if estimator.is_robust or options.scale is not None or estimate.latent.groupings:
        return None
    if options.family is None:
        cause = poisson_failure(estimate)
        textbook = 'family="poisson"'
    else:
        cause = _weights_failure(estimate)
        textbook = "correct=False"
    if cause is None or estimate.df_resid <= 0:
        return None
    sandwich = default_sandwich(estimate)
    message = f"{cause}, so the standard errors are {sandwich.in_words()}. {textbook} gives the model's own."
    return sandwich, Note("robust", message)


def default_sandwich(estimate: FittedModel) -> Sandwich:
    """The sandwich that this correction gives a fit, if it gives one."""
    # Rows of an absorbed level are seldom independent, and the effect doesn't take up all that they share.
    keys = [key for key, size in estimate.latent.resampled_levels().items() if size >= FEW_CLUSTERS]
    if not keys:
        return Sandwich("HC3")
    from countfit.model.covariance.clustered import Clustered

    return Clustered("HC0", (estimate.design.groups[keys[-1]].label,), (keys[-1],))


def poisson_failure(estimate: FittedModel) -> str | None:
    """Why the Poisson variance doesn't hold in this Poisson fit; None if it does."""
    if estimate.family.has_ranges:
        return None if range_overdispersion(estimate) is None else "The counts vary more than a Poisson's"
    if estimate.has_note("noninteger") and estimate.rows.fold(_is_fractional, max):
        return "The response isn't a count, and has no Poisson variance"
    # An infinite X2 comes from a mean that is absurd, which no errors can mend.
    if poisson_overdispersion(estimate) is None or not np.isfinite(dispersion_ratio(estimate)):
        return None
    return f"The counts vary more than a Poisson's (X2/df is {size_phrase(dispersion_ratio(estimate))})"


def _weights_failure(estimate: FittedModel) -> str | None:
    family = estimate.family
    if estimate.options.weights is None or family.support != "counts" or is_poisson(family):
        return None
    return f"In the {family.name} family a weight is no precision (give counts of rows as freq=)"


def _is_fractional(block: Block) -> bool:
    """Whether some response isn't whole. A rate whose weight is its exposure stands for a count."""
    obs = block.outcome
    if (obs.y == obs.y.round()).all():
        return False
    if obs.weight is None:
        return True
    totals = obs.y * obs.weight
    return bool((abs(totals - totals.round()) > WHOLE * (1 + totals)).any())
