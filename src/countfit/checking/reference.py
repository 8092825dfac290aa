"""The choice of the reference that a statistic is judged against: chi-square, a simulation, or its moments."""

from typing import get_args

import numpy as np

from countfit.arguments import generator, require_whole
from countfit.checking import moments, simulation
from countfit.checking.clustered_terms import DesignEffect, design_effects
from countfit.checking.clusters import clusterings
from countfit.checking.terms import DEVIANCE, PEARSON, ZEROS, counts_of, totals
from countfit.checking.tolerances import TINY
from countfit.choices import ReferenceMethod
from countfit.errors import OptionError, require_choice
from countfit.inference.calibration import rank_p_value, require_refits
from countfit.model.fitted import FittedModel
from countfit.model.remembered import remembered
from countfit.numerics.tails import Cumulants, Tails, chi_square
from countfit.numerics.types import Array

DRAWS = 199
# The draws after which a slow simulation stops if its p-value is plainly above the level.
FIRST_LOOK = 39
# Up to this many rows, the reference is always simulated; and up to the second, if its moments show it lopsided.
SMALL = 300
MODEST = 5_000
# Draws for the mean and variance of a reference that has no formula, by the most rows that get that many.
FEW_DRAWS = ((5_000, 39), (100_000, 19), (np.inf, 9))
# The moments are expansions in the estimates' errors, which need this many rows for each parameter.
ROWS_PER_PARAMETER = 10
# Fewer draws than this can't spare the degrees of freedom for a regression on their estimates.
LEAST_CONDITIONED = 30
# Chi-square holds if its mean is off by less than this many standard deviations, and small counts add less than
# this to the variance of X2 for each row, where it is 2.
MOST_SHIFT = 0.08
MOST_ADDED_VARIANCE = 0.2


class Reference:
    """The reference distribution of a check, as the user asked for it.

    With a `level`, all that matters is whether p is at most that, so a simulation may stop once it can't be.
    """

    def __init__(
        self, method: str = "auto", draws: int | None = None, seed: int | None = 0, level: float | None = None
    ) -> None:
        require_choice("method", method, get_args(ReferenceMethod))
        if draws is not None:
            require_refits(require_whole("draws", draws, 19))
        if seed is None:
            # Results are cached by seed, so fresh draws need a fresh number.
            seed = int(generator(None).integers(2**62))
        require_whole("seed", seed, 0)
        self.method = method
        self.draws = draws
        self.seed = seed
        self.level = level

    def tails(self, estimate: FittedModel, which: int, factor: float = 1.0) -> Tails:
        """The tail probabilities of the statistic `which` times `factor`, under the family at a scale of one."""
        tails = self._tails(estimate, which, factor)
        if estimate.design.spec.absorbed and clusterings(estimate) and self.method != "chi2":
            # An effect takes up what its level's rows share. Correlated rows so lie closer to the fit than independent
            # ones, by an amount that the residuals can't show, and the lower tail has no test.
            return tails._replace(lower=np.nan)
        return tails

    def _tails(self, estimate: FittedModel, which: int, factor: float) -> Tails:
        own = float(totals(estimate).statistics[which])
        observed = factor * own
        design_effect = self.design_effect(estimate, which)

        def simulated(draws: int) -> tuple[float, Array]:
            conditioned, replicates = self._simulated(estimate, which, draws)
            value = conditioned + (observed - own)
            mean = replicates.mean()
            if (effect := design_effect.at((value - mean) / np.sqrt(max(replicates.var(), TINY)))) > 1:
                replicates = mean + np.sqrt(effect) * (replicates - mean)
            return value, replicates

        if which != ZEROS and (self.method == "chi2" or (self.method == "auto" and chi_square_holds(estimate))):
            effect = design_effect.at((observed - estimate.df_resid) / np.sqrt(2 * estimate.df_resid))
            return chi_square(observed / effect, estimate.df_resid / effect)
        may_simulate = self.method != "moments" and simulation.can_simulate(estimate)
        if self.method == "simulation" or (may_simulate and (estimate.nobs <= SMALL or self.draws)):
            draws = self.draws or DRAWS
            # Refits with latent effects are slow, and are kept, so a first look at a few wastes none.
            if self.level and estimate.has_latent_effects and draws > FIRST_LOOK:
                first = simulation.by_rank(*simulated(FIRST_LOOK))
                # Twice the level, as further draws also shift what `conditioned` takes out.
                if min(first.upper, first.lower) * (FIRST_LOOK + 1) > 2 * self.level * (draws + 1):
                    return first
            return simulation.by_rank(*simulated(draws))
        has_many_parameters = estimate.nobs < ROWS_PER_PARAMETER * estimate.parameter_count
        has_many_parameters = has_many_parameters and simulation.can_simulate(estimate)
        if estimate.has_latent_effects or has_many_parameters:
            return simulation.by_spread(*simulated(self.draws or few_draws(estimate)))
        cumulants = self._cumulants(estimate, which)
        if may_simulate and which != ZEROS and estimate.nobs <= MODEST and abs(cumulants.skewness) > 1:
            return simulation.by_rank(*simulated(DRAWS))
        effect = design_effect.at((observed - cumulants.mean) / np.sqrt(max(cumulants.variance, TINY)))
        cumulants = Cumulants(cumulants.mean, cumulants.variance * effect, cumulants.third * effect**2)
        return cumulants.tails(observed, step=float(which == ZEROS))

    def design_effect(self, estimate: FittedModel, which: int) -> DesignEffect:
        """What any clusters add to the statistic's variance; nothing where chi-square was asked for."""
        return DesignEffect() if self.method == "chi2" else design_effects(estimate, self.seed)[which]

    def is_settled(self, observed: Array, simulated: list[Array]) -> bool:
        """Whether so many draws already exceed each statistic that no further ones could bring its p to `level`."""
        if self.level is None:
            return False
        least = min(map(rank_p_value, observed, np.transpose(simulated)))
        return round(least * (len(simulated) + 1)) > self.level * ((self.draws or DRAWS) + 1)

    def _simulated(self, estimate: FittedModel, which: int, draws: int) -> tuple[float, Array]:
        """The observed statistic and its simulated values, less what they owe to the estimates if draws allow."""
        fits = _with_replicates(estimate, draws, self.seed)
        values = fits[:, which]
        if which != ZEROS and draws >= LEAST_CONDITIONED:
            values = simulation.conditioned(values, fits[:, 3:])
        return float(values[0]), values[1:]

    def _cumulants(self, estimate: FittedModel, which: int) -> Cumulants:
        """The first three cumulants of the statistic under the fitted model."""
        bias, variance, third = moments.centred_cumulants(estimate, self.seed)[which]
        if which == DEVIANCE:
            mean, noise = moments.expected_deviance(estimate, self.seed)
            return Cumulants(mean + bias, variance + noise + 1, third)
        if which == PEARSON:
            # A dispersion parameter can leave almost no first-order variance; the second order's is about one.
            return Cumulants(moments.expected_pearson(estimate) + bias, variance + 1, third)
        return Cumulants(bias, variance, third)


def few_draws(estimate: FittedModel) -> int:
    """How many draws give the mean and variance of a reference that has no formula."""
    return next(draws for rows, draws in FEW_DRAWS if estimate.nobs <= rows)


def chi_square_holds(estimate: FittedModel, scale: float = 1.0) -> bool:
    """Whether the counts are large enough for chi-square to be the reference of the deviance and X2.

    Small counts add about smallness / 6 to the deviance's mean, and smallness to the variance of X2.

    Within these bounds, a test at 5% rejects a true model no more than about 6% of the time.
    """
    if not estimate.family.is_mean_only or estimate.has_latent_effects:
        return False
    smallness = scale * counts_of(estimate).smallness
    return is_centred(smallness / 6, estimate.df_resid) and smallness < MOST_ADDED_VARIANCE * estimate.nobs


def is_centred(shift: float, df: float) -> bool:
    """Whether chi-square on `df` will do for a statistic whose mean is off that by `shift`."""
    return bool(abs(shift) < MOST_SHIFT * np.sqrt(2 * df))


def require_variation(estimate: FittedModel) -> None:
    """Raise if the response is always zero, or if the model leaves no residual degrees of freedom."""
    if estimate.family.support == "counts" and not counts_of(estimate).largest:
        raise OptionError("The response is zero in every row, so there is nothing to check.")
    if estimate.df_resid <= 0:
        raise OptionError("The model has as many coefficients as rows, so nothing is left to check. Take out terms.")


@remembered
def _with_replicates(estimate: FittedModel, draws: int, seed: int) -> Array:
    """The statistics and position of the fit, and then of each refit."""

    def summary(fit: FittedModel) -> Array:
        return np.concatenate([totals(fit).statistics, totals(fit).position])

    return np.vstack([summary(simulation.as_refitted(estimate)), simulation.replicates(estimate, summary, draws, seed)])
