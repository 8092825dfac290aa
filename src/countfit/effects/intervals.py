"""Prediction intervals: quantiles of a new response, with the uncertainty of its mean mixed in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from countfit.arguments import require_level
from countfit.design.rows import Block
from countfit.effects.root_search import least_root
from countfit.errors import OptionError
from countfit.families import Eta, Family, Outcome
from countfit.families.outcome import product
from countfit.model.distribution import require_spread
from countfit.model.extra_spread import ExtraSpread, extra_spread
from countfit.model.fitted import FittedModel
from countfit.model.prediction_data import PredictionData, for_each_row
from countfit.model.weak_prior import weakly_penalized
from countfit.numerics.reference import critical_value
from countfit.numerics.types import Array

# The nodes for the predictor, by the largest ratio of the mean's uncertainty to the response's noise that they
# serve. The first are Gauss-Hermite rules; the rest are evenly spaced, and closer than the noise is wide.
HERMITE_NODES = {0.02: 1, 0.2: 3, 0.5: 7}
EVEN_NODES = {1.0: 25, 2.0: 51, 6.0: 151, np.inf: 601}
CELLS = 200_000
LARGEST_COUNT = 2.0**52
# Keeps a predictor strictly above the lower end of its link's domain, where the mean would be zero.
DOMAIN_MARGIN = 1e-50
# A continuous quantile is found to this share of the distribution's standard deviation.
QUANTILE_TOLERANCE = 1e-10
# Adding so many probabilities costs less than a tail that is summed.
NEAR_COUNTS = 32


@dataclass(frozen=True)
class Mixture:
    """The distribution of each row's response, mixed over a normal first predictor."""

    family: Family
    obs: Outcome
    eta: Eta
    error: Array
    scale: float
    nodes: Array
    weights: Array

    def below(self, rows: Array, values: Array) -> Array:
        """P(Y <= value) in these rows. A binomial's values are successes."""
        obs, eta = self._at_nodes(rows)
        y = np.tile(values, len(self.nodes))
        obs = obs.with_y(y if obs.trials is None else y / obs.trials)
        # SciPy's upper tail of the negative binomial is many times quicker than its lower one.
        above = self.family.tail(obs, eta, upper=True, scale=self.scale)
        return 1 - self.weights @ above.reshape(-1, len(rows))

    def change(self, rows: Array, start: Array, end: Array) -> Array:
        """P(Y <= end) - P(Y <= start) in these rows, from the probability of each count between them."""
        log_probability = self.family.log_probability(*self._at_nodes(rows))
        low, gap = np.tile([np.minimum(start, end), np.abs(end - start)], len(self.nodes))
        total = np.zeros(len(gap))
        for step in range(1, int(gap.max()) + 1):
            own = np.flatnonzero(gap >= step)
            total[own] += np.exp(log_probability(own, low[own] + step))
        return np.sign(end - start) * (self.weights @ total.reshape(-1, len(rows)))

    def mass_at_zero(self, rows: Array) -> Array:
        """P(Y = 0) in these rows, where the family sets zeros apart or its tail is costly; otherwise 0."""
        family = self.family
        zeros = np.zeros(len(rows))
        if family.support == "semicontinuous":
            return self.below(rows, zeros)
        return self.change(rows, zeros - 1, zeros) if family.has_zero_part or family.has_summed_tail else zeros

    def _at_nodes(self, rows: Array) -> tuple[Outcome, Eta]:
        """These rows and their predictors, at each node in turn."""
        each = np.tile(rows, len(self.nodes))
        first, *others = (value[each] for value in self.eta)
        first = first + np.repeat(self.nodes, len(rows)) * self.error[each]
        low, high = self.family.parts[0].domain
        return self.obs.take(each), [np.clip(first, low + DOMAIN_MARGIN, np.nextafter(high, -np.inf)), *others]


def predict_interval(estimate: FittedModel, data: Any, level: float, given: Mapping[str, Any]) -> pd.DataFrame:
    """The prediction interval of a new response in each row of `data`, or of the fit."""
    family = estimate.family
    require_level(level)
    require_spread(estimate, "predict_interval()")
    if estimate.shrinkage is not None:
        raise OptionError(
            "A prediction interval allows for the error of the estimates, which a ridge, lasso or elastic net doesn't "
            "give. probabilities() has the distribution at the estimates; or use update(penalty=None)."
        )
    if family.categories:
        raise OptionError("Categories have no interval. For the chance of each, use probabilities().")
    spread = extra_spread(estimate, "predict_interval()")
    penalized = weakly_penalized(estimate)
    covers_all = estimate.limit_correction is not None and estimate.limit_correction.covers_all

    def of_block(block: Block, eta: Eta) -> Array:
        limits = _of_block(estimate, spread, block, eta, level)
        if penalized is None:
            return limits
        # A row at its limit has a distribution of one value, which would claim that its mean is known.
        at_limit = ((limits[0] == limits[1]) | covers_all) & ~np.isnan(limits[0])
        low, high = _of_block(penalized, spread, block, penalized.likelihood.predictors(block, penalized.free), level)
        return np.where(at_limit, [np.fmin(limits[0], low), np.fmax(limits[1], high)], limits)

    def of_rows(view: PredictionData) -> pd.DataFrame:
        limits = view.collect(of_block)
        return pd.DataFrame(limits.T, view.index, ["low", "high"])

    return for_each_row(estimate, of_rows, data, given, response=estimate.design.spec.has_trials)


def _of_block(estimate: FittedModel, extra: ExtraSpread | None, block: Block, eta: Eta, level: float) -> Array:
    """The lower and upper limits (2, rows) in one block."""
    family = estimate.family
    if extra is not None:
        family, eta = extra.distribution(family, eta)
    # An estimated scale widens the interval as t does the normal, which is exact for the gaussian family.
    deviate = critical_value(level, estimate.df.usual if family.free_scale else None)
    obs = block.outcome
    size = len(block)
    scale = estimate.scale if family.free_scale else 1.0
    error = np.broadcast_to(np.sqrt(estimate.variance_by_row(block, {0: 1.0})), size)
    if (df := estimate.df.by_row(block, [0])) is not None:
        # The normal predictor is stretched to reach as far as its t does.
        error = error * (critical_value(level, df) / deviate)
    error = np.where(estimate.likelihood.divergence_rate(block)[0] == 0, error, 0.0)
    eta = [np.broadcast_to(value, size) for value in eta]
    jet = family.mean(obs, eta)
    mean = product(jet[()], obs.trials)
    mean_error = np.abs(product(jet[(0,)], obs.trials)) * error
    noise = product(np.sqrt(scale * family.variance(obs, eta) / product(obs.precision, 1.0)), obs.trials)
    narrowest = noise
    if family.has_zero_part:
        counts = [np.broadcast_to(value, size) for value in family.without_extra_zeros(eta)]
        narrowest = np.sqrt(family.variance(obs, counts)) * mean / family.mean(obs, counts)[()]
    error_ratio = np.maximum(np.nan_to_num(mean_error / narrowest), 0.0 if family.link.has_units else error)
    rule = np.searchsorted([*HERMITE_NODES, *EVEN_NODES], error_ratio)
    limits = np.full((2, size), np.nan)
    spread = np.hypot(noise, mean_error)

    def guess(side: float, rows: Array) -> Array:
        """A first value for the search. Above zero it is a gamma quantile by Wilson and Hilferty's cube."""
        if family.support in ("real", "trials"):
            return mean[rows] + side * spread[rows]
        third = spread[rows] / mean[rows] / 3
        return np.nan_to_num(mean[rows] * (1 - third * third + side * third) ** 3)

    usable = np.isfinite(error) & ~np.isnan(mean)
    for number in np.unique(rule[usable]):
        mixture = Mixture(family, obs, eta, error, scale, *_rule(number))
        chosen = np.flatnonzero(usable & (rule == number))
        for rows in np.array_split(chosen, -(-len(chosen) * len(mixture.nodes) // CELLS)):
            at_zero = mixture.mass_at_zero(rows)
            for limit, side in zip(limits, (-deviate, deviate), strict=True):
                # A limit within the mass at zero needs no search, which would only creep up to it.
                limit[rows] = 0.0
                if len(rest := rows[~(at_zero >= special.ndtr(side))]):
                    limit[rest] = _quantile(mixture, rest, special.ndtr(side), guess(side, rest), spread[rest])
    return limits if obs.trials is None or estimate.design.spec.is_paired else limits / obs.trials


def _rule(number: int) -> tuple[Array, Array]:
    """The nodes and weights for a standard normal, by the rule's place in `HERMITE_NODES` and then `EVEN_NODES`."""
    size = [*HERMITE_NODES.values(), *EVEN_NODES.values()][number]
    if number < len(HERMITE_NODES):
        nodes, weights = np.polynomial.hermite_e.hermegauss(size)
    else:
        nodes = np.linspace(-6, 6, size)
        weights = np.exp(-nodes * nodes / 2)
    return nodes, weights / weights.sum()


def _quantile(mixture: Mixture, rows: Array, share: float, guess: Array, spread: Array) -> Array:
    """The least value with this share of the distribution at or below it."""
    family = mixture.family
    is_whole = not family.is_continuous
    floor = family.smallest_count if is_whole else family.mean_range[0]
    last_values, last_below = np.full((2, len(rows)), np.nan)

    def distribution(among: Array, values: Array) -> Array:
        """P(Y <= value). Where a tail is a long sum, it goes on from the row's last value if that is near."""
        is_near = (np.abs(values - last_values[among]) <= NEAR_COUNTS) & family.has_summed_tail
        if len(near := among[is_near]):
            last_below[near] += mixture.change(rows[near], last_values[near], values[is_near])
        if len(far := among[~is_near]):
            last_below[far] = mixture.below(rows[far], values[~is_near])
        last_values[among] = values
        return np.asarray(last_below[among])

    def excess(among: Array, values: Array) -> Array:
        """How far each value lies past the quantile, as it would in a normal distribution."""
        below = np.where(values < floor, 0.0, distribution(among, np.maximum(values, floor)))
        distance = np.abs(special.ndtri(np.clip(below, 0.0, 1.0)) - special.ndtri(share)) * spread[among]
        return np.copysign(distance, np.where(below < share, -1.0, 1.0))

    if not is_whole:
        return least_root(excess, np.maximum(guess, floor), spread, QUANTILE_TOLERANCE * spread, np.inf)
    start = np.rint(np.clip(guess, floor, LARGEST_COUNT))
    return least_root(excess, start, np.ceil(np.clip(np.nan_to_num(spread) / 8, 1, start + 1)), None, LARGEST_COUNT)
