"""The distribution of new counts, for a fit that named no family and whose Poisson variance failed."""

from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from countfit.design.rows import Block
from countfit.errors import OptionError
from countfit.families import Eta, Family, make_family
from countfit.families.censored import censored
from countfit.families.outcome import fractional, product
from countfit.model.fitted import FittedModel
from countfit.model.overdispersion import has_default_variance, poisson_overdispersion, range_overdispersion
from countfit.model.remembered import remembered
from countfit.numerics.types import Array

SPREAD_FAMILIES = ("negbin", "negbin1")
# The most likely alpha is sought between these, to this relative error. That of NB1 grows with the counts.
ALPHA_RANGE = (1e-8, 1e8)
ALPHA_TOLERANCE = 1e-3


class ExtraSpread(NamedTuple):
    """A negative binomial around the fit's own means: its family's name and its alpha.

    A response with fractions has no distribution of counts, and no name.
    """

    name: str | None
    alpha: float = np.nan

    def distribution(self, poisson: Family, eta: Eta) -> tuple[Family, Eta]:
        """The family and its predictors, from those of the Poisson fit."""
        assert self.name is not None
        family = make_family(self.name, poisson.link.name)
        return censored(family) if poisson.has_ranges else family, [eta[0], -float(np.log(self.alpha))]

    def probabilities(self, poisson: Family, block: Block, eta: Eta, size: int) -> Array:
        """(size, rows): the probabilities of the first so many counts."""
        family, eta = self.distribution(poisson, eta)
        return np.array(list(islice(family.probabilities(block.outcome, eta), size)))


def extra_spread(estimate: FittedModel, what: str) -> ExtraSpread | None:
    """The `spread_of` a fit, for a result that needs a distribution. It raises if there is none."""
    spread = spread_of(estimate)
    if spread is not None and spread.name is None:
        raise OptionError(
            f"The response isn't a count, so the fit gives only its mean, and {what} needs a distribution. "
            'Name a family, such as "gamma" for positive amounts; for a rate, fit the count with exposure=.'
        )
    return spread


def spread_of(estimate: FittedModel) -> ExtraSpread | None:
    """The distribution of a fit's new counts, which is found once. It is None if the fit's own family stands."""
    if estimate.training is None:
        saved: ExtraSpread | None = estimate.known.get("extra_spread")
        return saved
    return _estimated(estimate)


@remembered
@np.errstate(all="ignore")
def _estimated(estimate: FittedModel) -> ExtraSpread | None:
    """The more likely of NB2 and NB1, if the default Poisson variance fails."""
    if not has_default_variance(estimate):
        return None
    if estimate.family.has_ranges:
        candidates = _by_likelihood(estimate) if range_overdispersion(estimate) is not None else []
    elif estimate.rows.fold(_has_fractions, max):
        return ExtraSpread(None)
    else:
        candidates = _by_moments(estimate) if poisson_overdispersion(estimate) is not None else []
    return max(candidates, key=partial(_loglik, estimate), default=None)


def _by_moments(estimate: FittedModel) -> list[ExtraSpread]:
    """NB2 and NB1 at the alphas that give Pearson's X2; neither, if that is no more than a Poisson's."""

    def totals(block: Block, eta: Eta) -> Array:
        obs = block.outcome
        weights = product(obs.weight, obs.copies)
        return np.array([weights.sum(), weights @ obs.y, obs.copies.sum()])

    weight, count, rows = estimate.fold(totals)
    # X2 is a weighted sum, and the spread of one count doesn't depend on the weights' unit.
    excess = float((estimate.pearson_chi2 or 0.0) / estimate.df_left * rows / weight - 1)
    if not excess > 0:
        return []
    return [ExtraSpread("negbin", float(excess * weight / count)), ExtraSpread("negbin1", excess)]


def _by_likelihood(estimate: FittedModel) -> list[ExtraSpread]:
    """NB2 and NB1 at their most likely alphas, for ranges, which have no X2."""
    from scipy.optimize import minimize_scalar

    def most_likely(name: str) -> ExtraSpread:
        found = minimize_scalar(
            lambda log_alpha: -_loglik(estimate, ExtraSpread(name, np.exp(log_alpha))),
            bounds=np.log(ALPHA_RANGE),
            options={"xatol": ALPHA_TOLERANCE},
        )
        return ExtraSpread(name, float(np.exp(found.x)))

    return [most_likely(name) for name in SPREAD_FAMILIES]


def _loglik(estimate: FittedModel, spread: ExtraSpread) -> float:
    """The log-likelihood of the fit's rows under this distribution."""

    def of_block(block: Block, eta: Eta) -> float:
        family, eta = spread.distribution(estimate.family, eta)
        return float(np.nansum(product(family.loglik(block.outcome, eta), block.outcome.multiplier)))

    return estimate.fold(of_block)


def _has_fractions(block: Block) -> bool:
    return bool(fractional(block.outcome.y, as_given=True).any())
