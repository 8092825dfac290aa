"""Predictions for rows whose group is known, is new, or is averaged over."""

import itertools
import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd

from countfit.choices import GroupKind
from countfit.design.rows import Block
from countfit.errors import OptionError, require_choice
from countfit.families import Eta, Outcome
from countfit.families.outcome import product
from countfit.model import distribution, predict
from countfit.model.extra_spread import extra_spread
from countfit.model.fitted import FittedModel
from countfit.model.smooths.values import term_values
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# Of rows times counts times nodes, for a table of probabilities.
MOST_TERMS = 3_000_000_000
# A rule has about this many nodes for each unit of a deviation.
NODES_PER_UNIT = 30
# A rule reaches this many standard deviations either way, in steps of at most the second.
RULE_REACH = 7.5
LONGEST_STEP = 0.6
# A wider deviation gets no finer rule, and a predictor is held below the second so that its exponential is finite.
WIDEST_DEVIATION = 30.0
LARGEST_PREDICTOR = 600.0


def for_group(estimate: FittedModel, group: str) -> FittedModel:
    """The fit as it sees such rows. A row's distribution is the same for "new" and "average"."""
    require_choice("group", group, get_args(GroupKind))
    if group == "known":
        return estimate
    latent, likelihood = estimate.latent.for_group(estimate, group, estimate.estimator.new_group_root)
    return estimate.viewed(latent=latent, likelihood=likelihood)


def predictions(
    estimate: FittedModel,
    data: Any,
    kind: str,
    level: float | None,
    given: Mapping[str, Any],
    per: float | None,
    group: str,
    unseen: str = "error",
) -> pd.DataFrame:
    """The table of `Fit.predict`."""
    view = for_group(estimate, group)
    if kind == "terms" and per is None:
        return term_values(view, data, dict(given))
    family = view.family
    zero = len(family.parts) - 1
    if group != "average" or kind == "link" or (kind == "zero" and "zero" not in view.design.spec.random_roles):
        return predict.predict(view, data, kind, level, given, per, unseen=unseen)

    def mean(obs: Outcome, eta: Eta) -> Jet:
        if kind == "zero":
            return jets.of_one(family.parts[zero].link.inverse(eta[zero], 1), zero)
        return dict.fromkeys([(), (0,)], family.mu(obs, eta)) if kind == "count" else family.mean(obs, eta)

    def of_block(fit: FittedModel, block: Block, obs: Outcome, eta: Eta, critical: PerRow) -> Array:
        total: Jet = {}
        deviation = np.sqrt(fit.latent.unseen_variance(block))
        in_deviation = np.zeros_like(deviation)
        for node, weight, moved in _normal_nodes(fit, block, eta, deviation, 1.0):
            jet = jets.scaled(mean(obs, moved), weight)
            total = jets.added(total, jet)
            for k, slope in jets.slopes(jet).items():
                in_deviation[k] += node[k] * slope
        in_variance = np.where(deviation > 0, in_deviation / (2 * deviation), 0.0)
        error = np.sqrt(fit.variance_by_row(block, jets.slopes(total), in_variance))
        value = predict.at_limits(fit, np.broadcast_to(total[()], len(block)))
        if kind == "count":
            return predict.from_link_scale(family.parts[0], np.log(value), error / value, critical)
        if kind == "zero":
            part = family.parts[zero]
            centre = part.link(value)
            return predict.from_link_scale(part, centre, error / part.link.inverse(centre, 1)[1], critical)
        return predict.from_response_scale(family, value, error, critical)

    return predict.predict(view, data, kind, level, given, per, of_block, unseen)


def probabilities(
    estimate: FittedModel, data: Any, up_to: int | None, given: Mapping[str, Any], group: str
) -> pd.DataFrame:
    """The table of `Fit.probabilities`."""
    view = for_group(estimate, group)
    if (spread := extra_spread(estimate, "probabilities()")) is not None:
        return distribution.probabilities(view, data, up_to, given, partial(spread.probabilities, view.family))
    # A known series may be asked about at a new time.
    if group == "known" and not estimate.latent.rhos:
        return distribution.probabilities(view, data, up_to, given)

    def of_block(block: Block, eta: Eta, size: int) -> Array:
        deviation = np.sqrt(view.latent.unseen_variance(block))
        total = np.zeros((size, len(block)))
        sharpness = np.sqrt(max(size, np.max(product(block.outcome.trials, 1.0), initial=1.0)))
        nodes = NODES_PER_UNIT * sharpness * deviation[0].max(initial=0.0)
        if deviation[1:].any():
            nodes *= NODES_PER_UNIT
        if total.size * nodes > MOST_TERMS:
            raise OptionError(
                f"Averaging {size:,} probabilities a row over new groups is too much. Give a smaller up_to."
            )
        for _, weight, moved in _normal_nodes(view, block, eta, deviation, sharpness):
            for row, each in zip(
                total, itertools.islice(view.family.probabilities(block.outcome, moved), size), strict=True
            ):
                row += weight * each
        return total

    return distribution.probabilities(view, data, up_to, given, of_block)


def over_new_groups(estimate: FittedModel, block: Block, eta: Eta, sharpness: float) -> Iterator[tuple[float, Eta]]:
    """Weights and predictors that average over the effects of groups that the fit never saw; else just `eta`."""
    if not estimate.design.spec.random:
        yield 1.0, eta
        return
    deviation = np.sqrt(estimate.latent.unseen_variance(block))
    for _, weight, moved in _normal_nodes(estimate, block, eta, deviation, sharpness):
        yield weight, moved


def _normal_nodes(
    estimate: FittedModel, block: Block, eta: Eta, deviation: Array, sharpness: float
) -> Iterator[tuple[tuple[float, ...], float, Eta]]:
    """Nodes and weights of independent standard normals, one for each predictor, with the predictors there.

    A row at its limit stays. The function that is averaged changes over 1 / `sharpness` of the first predictor.
    """
    rates = estimate.likelihood.divergence_rate(block)
    deviations = [np.where(rate == 0, own, 0.0) for rate, own in zip(rates, deviation, strict=True)]
    rules = [_even_rule(own, 1.0 if k else sharpness) for k, own in enumerate(deviations)]
    for combination in itertools.product(*rules):
        nodes, weights = zip(*combination, strict=True)
        moved = [
            np.minimum(value + node * own, LARGEST_PREDICTOR) if len(rule) > 1 else value
            for value, node, own, rule in zip(eta, nodes, deviations, rules, strict=True)
        ]
        yield nodes, math.prod(weights), moved


def _even_rule(deviation: Array, sharpness: float) -> list[tuple[float, float]]:
    """Nodes and weights of the standard normal. Even steps, unlike Gauss's, can follow a sharp function."""
    widest = min(float(deviation.max(initial=0.0)), WIDEST_DEVIATION)
    if not widest:
        return [(0.0, 1.0)]
    # exp(eta) has its mass that many deviations up.
    nodes = np.arange(-RULE_REACH, RULE_REACH + widest, LONGEST_STEP / max(widest * sharpness, 1.0))
    weights = np.exp(-nodes * nodes / 2)
    return list(zip(nodes, weights / weights.sum(), strict=True))
