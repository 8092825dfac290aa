"""The estimates of those models in a stack that have an ordinary maximum, or one at no overdispersion."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from countfit.design.design import Design
from countfit.families import Eta, Family
from countfit.families.links import FAR
from countfit.families.outcome import fractional, product
from countfit.families.residuals import pearson_residuals
from countfit.model.covariance import covariance_for
from countfit.model.fitted import FittedModel
from countfit.model.options import INPUTS, Options
from countfit.notes import Note
from countfit.numerics.types import Array
from countfit.solver import starts
from countfit.solver.batched import FinalPoints, Stack, StepScalings, maximize_all
from countfit.solver.extra_starts import vanishing_dispersion
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import RELATIVE_STRICTNESS, Optimum
from countfit.solver.recession import RecessionCone
from countfit.solver.subspace import Subspace
from countfit.solver.tolerances import VAGUE_DISPERSION

BATCHED_OPTIONS = (
    "family",
    "link",
    "zero_link",
    *INPUTS,
    "scale",
    "theta",
    "power",
    "dispersion",
    "information",
    "method",
    "encoding",
    "correct",
)


class Settled(NamedTuple):
    """A fit that a batch has settled, and its maximum. It has no rows, only the sums for a table."""

    estimate: FittedModel
    optimum: Optimum


def can_batch(options: Options, family: Family) -> bool:
    """Whether a fit is usually one run of Newton's method on the plain likelihood, from the usual start."""
    if any(name not in BATCHED_OPTIONS for name in options.given):
        return False
    has_local_maxima = family.multimodal or not (family.concave or family.support == "counts")
    return not (has_local_maxima or family.support == "nominal" or family.has_caveats or family.parts[0].bounded)


@np.errstate(all="ignore")
def settle(formula: str, options: Options, design: Design, family: Family, stack: Stack) -> dict[int, Settled]:
    """The fits that the batch settles, by position in the stack."""
    whole = Likelihood(family, Subspace.whole(design), RecessionCone.none(design.size))
    start, scalings = starting_points(design, family, stack)
    k = vanishing_dispersion(design, family)
    watched = None if k is None else design.spans[k].start
    first = maximize_all(family, stack, start, scalings, watched)
    if k is not None:
        _unsettle_if_beaten(family, stack, scalings, first, k)
    found = dict(_estimates(formula, options, whole, stack, np.arange(len(start)), first))
    if k is None or watched is None or not first.rising.any():
        return found

    rising = np.flatnonzero(first.rising)
    at_limit = replace(stack.take(rising), held=((k, FAR),))
    last = maximize_all(family, at_limit, first.free[rising], scalings.take(rising))
    # The likelihood must still rise at the limit, by about as much as an exponential's tail had left to gain.
    gain = last.value - first.value[rising]
    last.settled &= (last.gradient[:, watched] > 0) & (gain > 0.5 * first.gradient[rising, watched])
    axis = np.arange(design.size) == watched
    limit = replace(whole, subspace=whole.subspace.select(~axis), limit=whole.limit.extended(1.0 * axis[None]))
    found |= _estimates(formula, options, limit, at_limit, rising, last, Note("boundary", family.boundary(k, 1) or ""))
    if len(rest := rising[~last.settled]):
        resumed = maximize_all(family, stack.take(rest), first.free[rest], scalings.take(rest))
        _unsettle_if_beaten(family, stack.take(rest), scalings.take(rest), resumed, k)
        found |= _estimates(formula, options, whole, stack.take(rest), rest, resumed)
    return found


def _unsettle_if_beaten(family: Family, stack: Stack, scalings: StepScalings, at: FinalPoints, k: int) -> None:
    """Leave to the ordinary solver the vague maxima that are lower than the one without overdispersion."""
    j = stack.spans[k].start
    if len(vague := np.flatnonzero(at.settled & (at.information[:, j, j] < VAGUE_DISPERSION * scalings.loglik_scale))):
        rival = maximize_all(family, replace(stack.take(vague), held=((k, FAR),)), at.free[vague], scalings.take(vague))
        at.settled[vague] = rival.settled & (rival.value <= at.value[vague])


def starting_points(design: Design, family: Family, stack: Stack) -> tuple[Array, StepScalings]:
    """Each model's usual start (B, P), and the scales by which its steps are judged."""
    offsets = stack.offsets[: len(family.parts)]
    count, length = stack.used.shape
    levels = np.empty((count, len(design.roles)))
    loglik_scales = np.empty(count)
    units = np.ones(count)
    for model, used in enumerate(stack.used):
        own = model * length + used.nonzero()[0]
        obs = stack.outcome.take(own)
        levels[model] = starts.constants(family, obs, [None if each is None else each[own] for each in offsets])
        loglik_scales[model] = family.typical_information(obs) * (
            1.0 if obs.multiplier is None else obs.multiplier.mean()
        )
        units[model] = starts.typical_size(family, obs)
    free = np.zeros((count, design.size))
    for level, intercept in zip(levels.T, design.intercepts, strict=True):
        if intercept is not None:
            free[:, intercept] = level
    sensitivity = np.hstack([np.broadcast_to(np.abs(m).max(axis=2), (count, m.shape[1])) for m in stack.matrices])
    cap_units = sensitivity.copy()
    if family.link.has_units:
        sensitivity[:, design.spans[0]] *= RELATIVE_STRICTNESS / units[:, None]
        cap_units[:, design.spans[0]] = 0.0
    return free, StepScalings(sensitivity, cap_units, loglik_scales)


def _estimates(
    formula: str, options: Options, likelihood: Likelihood, stack: Stack, models: Array, at: FinalPoints, *notes: Note
) -> Iterator[tuple[int, Settled]]:
    """The fits of the settled models, each with its number in `models`, which has those of `stack` and `at`."""
    if not len(settled := np.flatnonzero(at.settled)):
        return
    family = likelihood.family
    unrestricted = likelihood.subspace.columns
    stack = stack.take(settled)
    obs = stack.outcome
    eta = stack.predictors(at.free[settled])
    information = at.information[settled]
    observed = information[:, unrestricted][:, :, unrestricted]
    if options.information == "expected":
        information = stack.sums(family.expected(obs, eta))[2]
    inverses = np.linalg.inv(information[:, unrestricted][:, :, unrestricted])
    nobs = stack.totals(product(1.0, obs.freq))
    sums = fit_statistics(family, stack, eta)
    if options.scale_rule(family) == "pearson" or options.family is None:
        sums["pearson_chi2"] = pearson_chi2(family, stack, eta)
    usable = np.isfinite([inverses.sum(axis=(1, 2)), *sums.values()]).all(axis=0) & (nobs > len(unrestricted))
    design = likelihood.subspace.design
    estimator = covariance_for(options, design.spec)
    aliased = np.zeros(0, dtype=np.intp)
    aliases = RecessionCone.none(design.size)
    shared: dict[str, object] = {}
    for j, free in zip(np.flatnonzero(usable), at.free[settled[usable]][:, unrestricted], strict=True):
        known = shared | {name: float(values[j]) for name, values in sums.items()} | {"bread": inverses[j]}
        estimate = FittedModel(
            formula, options, estimator, likelihood, free, aliased, aliases, round(nobs[j]), 0, notes, None, known=known
        )
        shared = shared or {name: getattr(estimate, name) for name in ("names", "constants", "shown")}
        yield (
            int(models[settled[j]]),
            Settled(estimate, Optimum(likelihood, free, at.value[settled[j]], observed[j], ())),
        )


def pearson_chi2(family: Family, stack: Stack, eta: Eta) -> Array:
    """Each model's Pearson statistic at these predictors."""
    return stack.totals(product(pearson_residuals(family, stack.outcome, eta) ** 2, stack.outcome.freq))


def fit_statistics(family: Family, stack: Stack, eta: Eta) -> dict[str, Array]:
    """Each model's deviance and log-likelihood at these predictors, where the family has them."""
    obs = stack.outcome
    sums = {}
    if family.has_deviance:
        sums["deviance"] = stack.totals(product(family.deviance(obs, eta), obs.multiplier))
    if not family.quasi:
        scale = 1.0
        if family.free_scale:
            nobs = stack.totals(product(1.0, obs.freq))
            weight = stack.totals(product(1.0, obs.multiplier))
            each = map(family.likelihood_scale, sums["deviance"], nobs, weight)
            scale = np.repeat(list(each), stack.used.shape[1])  # type: ignore[assignment]
        sums["loglik"] = stack.totals(product(family.row_loglik(obs, eta, scale), obs.freq))
    return sums


def has_fractions(family: Family, stack: Stack) -> Array:
    """Which models have a count, or a number of successes, that isn't whole."""
    if not family.takes_fractions or family.quasi:
        return np.zeros(len(stack.used), dtype=bool)
    counts = product(stack.outcome.y, stack.outcome.trials)
    return stack.totals(fractional(counts, as_given=family.support == "counts")) > 0
