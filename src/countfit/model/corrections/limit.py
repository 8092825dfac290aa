"""The `limit` correction: tests and intervals at an infinite estimate, or in a zero part that is nearly a step."""

from dataclasses import replace

import numpy as np

from countfit.design.rows import Block
from countfit.errors import listing
from countfit.families.outcome import product
from countfit.model.column_moments import column_moments
from countfit.model.fitted import FittedModel
from countfit.model.limits import LimitCorrection
from countfit.model.weak_prior import PRIOR_SD
from countfit.notes import Note
from countfit.numerics.types import Array

# A zero part is nearly a step if one typical step of a column moves it by more than the prior's standard deviation,
# with a standard error above this. The likelihood is then far from quadratic.
VAGUE_ERROR = 1.0
# A profile takes about a dozen refits, and each finds the other infinite estimates again. So there are profiles only
# for this many coefficients, and only if their number squared, times a refit's cells, is below the second limit.
MOST_PROFILES = 20
MOST_PROFILED_CELLS = 20_000_000
# Each quadrature node has a cost of its own, however few the rows.
MOST_PROFILED_NODES = 64
# With fewer rows for each parameter, or fewer events than parameters, a mixed model's refits fail one start after
# another, for minutes.
LEAST_MIXED_ROWS = 5
# A log-likelihood within this of zero is that of a perfect fit, but for rounding.
PERFECT_FIT = 1e-9


def limit(estimate: FittedModel) -> FittedModel:
    """The fit, set to look for this correction on first use if it could need it."""
    could_apply = len(estimate.likelihood.limit.directions) or estimate.family.has_zero_part
    return (
        replace(estimate, find_limit=_found)
        if could_apply and not (estimate.penalty or estimate.latent.working_variance)
        else estimate
    )


def _found(estimate: FittedModel) -> LimitCorrection | None:
    """The correction, without any of its refits; None if Wald's tests and intervals hold."""
    design = estimate.design
    roles = design.coefficient_roles
    # A dispersion at its limit leaves the mean's intervals sound, and its own profiles can take seconds.
    shown = np.setdiff1d(np.flatnonzero(roles != "dispersion"), estimate.aliased)
    values = estimate.coefficients[shown]
    in_zero_part = roles == "zero"
    steep = _steep(estimate, shown[in_zero_part[shown] & np.isfinite(values)])
    infinite = shown[np.isinf(values)]
    positions = np.union1d(infinite, steep)
    # Under separation by several columns, each coefficient may be left open, with no sign.
    is_separated = len(estimate.likelihood.limit.directions) and not np.isfinite(values).all()
    nodes = abs(estimate.latent.points) ** estimate.latent.integrated_columns if estimate.latent.is_refined else 1
    cells = estimate.rows.count * design.size * nodes + design.size**3
    is_profiled = 0 < len(positions) <= min(MOST_PROFILES, np.sqrt(MOST_PROFILED_CELLS / cells))
    is_profiled = is_profiled and nodes <= MOST_PROFILED_NODES
    # Each refit of a mixture under a bounded link tries several starts along its bounds, and takes about a second.
    is_profiled = is_profiled and not (estimate.family.multimodal and estimate.likelihood.bounds)
    if is_profiled and estimate.latent.groupings and _is_too_sparse(estimate):
        is_profiled = False
    is_penalized = len(steep) or is_separated or estimate.latent.has_infinite_effects
    if not (is_profiled or is_penalized):
        return None
    names = np.array(estimate.names, dtype=object)
    causes = []
    if len(infinite):
        causes.append(f"the estimate is infinite for {listing(names[infinite])}")
    if len(steep):
        causes.append(f"the zero part is nearly a step in {listing(names[steep])}")
    if estimate.latent.has_infinite_effects:
        causes.append("some absorbed effects are infinite")
    remedies = []
    is_complete = is_profiled and _is_completely_separated(estimate)
    if is_profiled:
        widened = " (widened, as the fit is perfect)" if is_complete else ""
        remedies.append(f"such a coefficient has the likelihood-ratio p-value and the profile interval{widened}")
    if is_penalized:
        served = "predictions and effects"
        if not len(positions) and estimate.latent.has_infinite_effects:
            served = "predictions for those levels"
        elif not is_profiled:
            served = "such coefficients, predictions and effects"
        prior = "a pseudo-event in each empty level" if design.spec.absorbed else "a weak normal prior"
        remedies.append(f"{served} take intervals from a fit with {prior}")
    cause = " and ".join(causes) or "some estimates have no finite value"
    message = f"Wald's method fails, as {cause}. So {', and '.join(remedies)}; correct=False gives Wald's."
    # Where only its intercept is infinite, the zero part has vanished, and the count model's intervals hold.
    is_step = len(steep) or any(in_zero_part[j] and j not in design.intercepts for j in infinite.tolist())
    # A sandwich's intervals allow for more than the penalized fit's can, so they stay wherever they exist.
    covers_all = bool(is_step) and not estimate.is_robust
    return LimitCorrection(positions, is_profiled, covers_all, (Note("limit", message),), is_complete)


def _is_too_sparse(estimate: FittedModel) -> bool:
    """Whether there are too few rows or events for a mixed model's profiles."""

    def of_block(block: Block) -> Array:
        obs = block.outcome
        sizes = product(obs.copies, obs.trials)
        return np.array([sizes @ np.minimum(np.abs(obs.y), 1), sizes.sum()])

    events, total = estimate.rows.fold(of_block)
    rarer = min(events, total - events) if estimate.family.support == "trials" else events
    return bool(min(estimate.nobs / LEAST_MIXED_ROWS, rarer) < estimate.parameter_count)


def _is_completely_separated(estimate: FittedModel) -> bool:
    """Whether the fit gives the responses a probability of one."""
    return not estimate.family.is_continuous and estimate.loglik is not None and abs(estimate.loglik) < PERFECT_FIT


def _steep(estimate: FittedModel, positions: Array) -> Array:
    """The finite coefficients of the zero part, among these, that are both large and vague."""
    if not len(positions):
        return positions
    design = estimate.design
    problem = estimate.problem
    # An intercept is judged at the centre of the data, where the solver has it.
    sizes = np.abs(estimate.likelihood.subspace.point(estimate.free))[positions]
    slopes = estimate.likelihood.subspace.to_free(np.eye(design.size)[positions])
    errors = np.sqrt(np.abs(np.einsum("qf,qf->q", slopes @ estimate.covariance, slopes)))

    def is_steep(steps: Array) -> Array:
        return (sizes * steps[positions] > PRIOR_SD) & (errors * steps[positions] > VAGUE_ERROR)

    # No step is longer than the column's range, which spares most fits a pass over the rows.
    if not is_steep(2 * problem.subspace.direction(problem.sensitivity)).any():
        return positions[:0]
    return positions[is_steep(column_moments(estimate).steps)]
