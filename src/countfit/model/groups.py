"""Predictions for rows whose group is known, is new, or is averaged over."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from countfit.design.rows import Block
from countfit.errors import OptionError, require_choice
from countfit.families import Eta, Outcome
from countfit.families.outcome import product
from countfit.model import distribution, predict
from countfit.model.extra_spread import extra_spread
from countfit.model.fitted import FittedModel
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

GROUPS = ("known", "new", "either", "average")
# Of rows times counts times nodes, for a table of probabilities.
MOST_TERMS = 3_000_000_000


def for_group(estimate: FittedModel, group: str) -> FittedModel:
    """The fit as it sees such rows. A row's distribution is the same for "new" and "average"."""
    require_choice("group", group, GROUPS)
    if group == "known":
        return estimate
    latent, likelihood = estimate.latent.for_group(estimate, group, estimate.estimator.new_group_root)
    return estimate.viewed(latent=latent, likelihood=likelihood)


def predictions(
    estimate: FittedModel, data: Any, kind: str, level: float, given: Mapping[str, Any], per: float | None, group: str
) -> pd.DataFrame:
    view = for_group(estimate, group)
    if group != "average" or kind in ("link", "zero"):
        return predict.predict(view, data, kind, level, given, per)
    family = view.family

    def mean(obs: Outcome, eta: Eta) -> Jet:
        return dict.fromkeys([(), (0,)], family.mu(obs, eta)) if kind == "count" else family.mean(obs, eta)

    def of_block(block: Block, obs: Outcome, eta: Eta, critical: PerRow) -> Array:
        total: Jet = {}
        deviation = np.sqrt(view.latent.unseen_variance(block))
        in_deviation = 0.0
        for node, weight, moved in _spread(view, block, eta, deviation, 1.0):
            jet = jets.scaled(mean(obs, moved), weight)
            total = jets.added(total, jet)
            in_deviation = in_deviation + node * jet[(0,)]
        in_variance = np.where(deviation > 0, in_deviation / (2 * deviation), 0.0)
        error = np.sqrt(view.variance_by_row(block, jets.slopes(total), in_variance))
        value = predict.at_limits(view, np.broadcast_to(total[()], len(block)))
        if kind == "count":
            return predict.from_link_scale(family.parts[0], np.log(value), error / value, critical)
        return predict.from_response_scale(family, value, error, critical)

    return predict.predict(view, data, kind, level, given, per, of_block)


def probabilities(
    estimate: FittedModel, data: Any, up_to: int | None, given: Mapping[str, Any], group: str
) -> pd.DataFrame:
    view = for_group(estimate, group)
    if (spread := extra_spread(estimate, "probabilities()")) is not None:
        return distribution.probabilities(view, data, up_to, given, partial(spread.probabilities, view.family))
    if group == "known":
        return distribution.probabilities(view, data, up_to, given)

    def of_block(block: Block, eta: Eta, size: int) -> Array:
        deviation = np.sqrt(view.latent.unseen_variance(block))
        total = np.zeros((size, len(block)))
        sharpness = np.sqrt(max(size, np.max(product(block.outcome.trials, 1.0), initial=1.0)))
        if total.size * 30 * sharpness * deviation.max(initial=0.0) > MOST_TERMS:
            raise OptionError(
                f"Averaging {size:,} probabilities a row over new groups is too much. Give a smaller up_to."
            )
        for _, weight, moved in _spread(view, block, eta, deviation, sharpness):
            for row, each in zip(total, islice(view.family.probabilities(block.outcome, moved), size), strict=True):
                row += weight * each
        return total

    return distribution.probabilities(view, data, up_to, given, of_block)


def _spread(
    estimate: FittedModel, block: Block, eta: Eta, deviation: Array, sharpness: float
) -> Iterator[tuple[float, float, Eta]]:
    """Nodes and weights of the standard normal, with the predictors there. A row at its limit stays.

    Even steps, unlike Gauss's, can follow a function that changes over 1 / `sharpness` of the predictor.
    """
    deviation = np.where(estimate.likelihood.divergence_rate(block)[0] == 0, deviation, 0.0)
    widest = min(float(deviation.max(initial=0.0)), 30.0)
    # exp(eta) has its mass that many deviations up.
    nodes = np.arange(-7.5, 7.5 + widest, 0.6 / max(widest * sharpness, 1.0))
    weights = np.exp(-nodes * nodes / 2)
    for node, weight in zip(nodes, weights / weights.sum(), strict=True):
        yield node, weight, [np.minimum(eta[0] + node * deviation, 600.0), *eta[1:]]
