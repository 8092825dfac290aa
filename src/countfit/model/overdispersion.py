"""The quick test of a Poisson fit's dispersion, by Pearson's X2. It decides whether the model's errors stand."""

import numpy as np

from countfit.design.rows import Block
from countfit.families import Eta
from countfit.families.outcome import product
from countfit.families.totals import as_totals, is_poisson, total
from countfit.model.fitted import FittedModel
from countfit.numerics.reference import upper_tail
from countfit.numerics.tails import Cumulants, Tails
from countfit.numerics.types import Array

SIGNIFICANT = 0.05
# Below this X2/df, standard errors are right to 2.5%, and however significant that is, it isn't worth a note.
NOTICEABLE = 1.05
# Far more than the last step of a converged fit can change X2/df.
LAST_STEP = 0.001
# The chance, over all rows, of counts so unlikely that they are left out of the variance. One such row can
# have a variance of millions, by an outcome that never occurs.
IGNORED_CHANCE = 0.005


def has_default_variance(estimate: FittedModel) -> bool:
    """Whether the Poisson variance is only the default, which a correction may give up if it fails."""
    options = estimate.options
    return options.correct and options.family is None and options.scale is None and not estimate.latent.groupings


def poisson_overdispersion(estimate: FittedModel) -> float | None:
    """The p-value of X2 if the counts are noticeably and significantly overdispersed, and otherwise None."""
    if estimate.df_resid <= 0 or _is_plainly_poisson(estimate) or not dispersion_ratio(estimate) > NOTICEABLE:
        return None
    p = poisson_pearson(estimate).upper
    return p if p <= SIGNIFICANT else None


def range_overdispersion(estimate: FittedModel) -> float | None:
    """The p-value of a Poisson fit to ranges, if those are noticeably and significantly overdispersed.

    Under the model, a row's squared score has the mean of its information (White 1982). Of an exact count, their
    difference is (y - mu)^2 - mu. The rows' own spread gives its variance, which errs towards no.
    """
    family = estimate.family
    if not (family.has_ranges and is_poisson(family.of_counts)) or estimate.has_latent_effects:
        return None

    excess, squares, information = _range_sums(estimate)
    if not (squares > 0 and excess > (NOTICEABLE - 1) * information):
        return None
    p = float(upper_tail(excess / np.sqrt(squares), None))
    return p if p <= SIGNIFICANT else None


def range_dispersion_ratio(estimate: FittedModel) -> float:
    """What stands for X2/df in a Poisson fit to ranges: the squared scores over their information."""
    excess, _, information = _range_sums(estimate)
    return float((1 + excess / information) * estimate.nobs / estimate.df_resid)


def _range_sums(estimate: FittedModel) -> Array:
    """The totals of the squared scores' excess over the information, of its square, and of the information."""
    family = estimate.family

    def of_block(block: Block, eta: Eta) -> Array:
        obs = block.outcome
        jet = family.derivatives(obs, eta, 2)
        # In log(mu), whatever the link.
        _, slope, bend = family.link.log_inverse(eta[0], 2)
        score = jet[(0,)] / slope
        information = (score * bend - jet[0, 0]) / slope**2
        excess = score * score - score - information
        return np.array([product(each, obs.freq).sum() for each in (excess, excess * excess, information)])

    return estimate.fold(of_block)


def _is_plainly_poisson(estimate: FittedModel) -> bool:
    """Whether the X2 of the solver's last pass rules out a noticeable overdispersion."""
    if estimate.training is None or estimate.has_latent_effects:
        return False
    return estimate.training.optimum.pearson < (NOTICEABLE - LAST_STEP) * estimate.df_left


def dispersion_ratio(estimate: FittedModel) -> float:
    return (estimate.pearson_chi2 or 0.0) / estimate.df_left


def poisson_pearson(estimate: FittedModel) -> Tails:
    """The tail probabilities of a Poisson fit's X2, given the total count.

    The cumulants are those that the checks find by summing over counts, here in closed form.
    """
    family = estimate.family
    least = IGNORED_CHANCE / estimate.nobs

    def of_block(block: Block, eta: Eta) -> Array:
        obs = as_totals(family, block.outcome)
        mu = np.broadcast_to(family.mu(obs, eta), obs.y.shape)
        inverse = np.where(mu > least, 1 / mu, 0.0)
        return np.array([total(each, obs) for each in (1.0 * (mu > least), mu, obs.y, inverse, inverse * inverse)])

    n, mean, observed, inverse, inverse_square = estimate.fold(of_block)
    a = n / mean
    free = estimate.free_share
    variance = 2 * n + inverse - a * n
    third = 8 * n + (22 - 3 * a) * inverse + inverse_square - 18 * a * n + 2 * a * a * n
    value = (estimate.pearson_chi2 or 0.0) - a * (observed - mean)
    return Cumulants(estimate.df_left, free * variance, free * third).tails(value)
