"""The `small_sample` correction: errors from the REML estimate of a variance that few rows or groups give, with t."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from countfit.errors import ConvergenceError
from countfit.latent.base import VarianceSample
from countfit.model.corrections.variance_samples import (
    LEAST_SERIAL_DF,
    coefficient_df,
    group_samples,
    is_small,
    row_sample,
    sizes_in_words,
    within_serial_df,
)
from countfit.model.covariance import Covariance
from countfit.model.covariance.base import Computed
from countfit.model.fitted import FittedModel
from countfit.notes import Note
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver.cox_reid import cox_reid_estimate
from countfit.solver.extra_starts import vanishing_dispersion
from countfit.solver.likelihood import Likelihood
from countfit.solver.subspace import Subspace

# Degrees of freedom within this of each other are one number in the note.
SAME_DF = 0.05


def small_sample(estimate: FittedModel, estimator: Covariance) -> tuple[Covariance, Note] | None:
    """The covariance at the REML variances, and each coefficient's degrees of freedom, if the design calls for them."""
    latent = estimate.latent
    has_variances = latent.groupings if latent else estimate.family.extra
    if not has_variances or estimator.is_robust or estimate.has_scale or estimate.penalty:
        return None
    samples = []
    # Part of large data may be enough, which spares a pass over them all.
    if estimate.family.extra and all(is_small(row_sample(estimate, rows)) for rows in estimate.problem.subsamples):
        samples.append(row_sample(estimate, estimate.rows))
    # At worst, every coefficient is told only between the levels.
    if latent.rhos or any(
        is_small(VarianceSample(count, len(estimate.free), "")) for count in latent.groupings.values()
    ):
        samples += group_samples(estimate)
    if not (small := list(filter(is_small, samples))):
        return None
    of_rows = row_sample(estimate, estimate.rows)
    return _corrected(estimate, estimator, small, of_rows.df) if of_rows.coefficients else None


@np.errstate(all="ignore")
def _corrected(
    estimate: FittedModel, estimator: Covariance, small: list[VarianceSample], most_df: float
) -> tuple[Covariance, Note]:
    """The corrected estimator with its note. Where REML has no estimate, only the degrees of freedom change."""
    design = estimate.design
    roles = design.coefficient_roles
    likelihood, free = _with_finite_dispersion(estimate)
    uncorrected = Computed.of(estimate, estimator)
    has_zero_effects = "zero" in design.spec.random_roles
    # Where adjusting for the zero part's coefficients leaves no maximum, they are held.
    for adjusts_zero_part in (True, False) if has_zero_effects else (False,):
        joint = estimate.latent.joint_likelihood(estimate, likelihood, free)
        x = joint.start
        covariance = None
        point = None
        is_coefficient, is_variance = _kinds_of_parameters(likelihood.subspace, roles, len(x), adjusts_zero_part)
        if any(sample.is_exhausted for sample in small):
            break
        with suppress(ConvergenceError):
            if is_coefficient.any() and is_variance.any():
                point = cox_reid_estimate(joint, is_coefficient, is_variance)
                x = point.x
            information = joint.information(x, estimate.options.information == "expected")
            covariance = _with_information(uncorrected.values, information, np.flatnonzero(is_coefficient))
            break

    # The zero part of a hurdle has a likelihood of its own, with no variance to estimate but its effects'.
    is_separate = estimate.family.zeros_skip_counts and not has_zero_effects
    is_affected = roles == "mean" if is_separate else roles != "dispersion"
    contrasts = likelihood.subspace.from_user(np.eye(design.size)[is_affected])
    own = coefficient_df(joint, x, contrasts, small)
    if joint.is_serial and point is None and estimate.latent.is_propagated and free is estimate.free:
        # Sparse rows lose REML's maximum however long the series is.
        own = within_serial_df(own, estimate.latent.serial_df(estimate, contrasts))
    elif joint.is_serial and point is None:
        own = np.minimum(own, LEAST_SERIAL_DF)
    elif joint.is_serial and point is not None:
        own = within_serial_df(own, point.satterthwaite_df(contrasts[:, is_coefficient[: len(free)]]))
    own = np.minimum(own, most_df)
    df = np.full(design.size, np.inf)
    df[is_affected] = own

    note = _note(small, own, covariance is not None)
    if covariance is None:
        return replace(uncorrected, coefficient_df=df), note
    words = f"{uncorrected.words}, at the REML estimate of the variance"
    return Computed(covariance, words, None, coefficient_df=df, new_group_root=joint.effects_root(x)), note


def _note(small: list[VarianceSample], df: Array, has_estimate: bool) -> Note:
    source = sizes_in_words(small)
    reference = f"t on {df.min():.3g} df" if df.max() - df.min() < SAME_DF else f"t on {df.min():.3g} df or more"
    if has_estimate:
        rest = (
            f"so the standard errors come from its REML estimate, and tests and intervals use {reference}. "
            "correct=False gives the textbook's."
        )
    else:
        rest = (
            "and REML has no estimate of it, so the standard errors may be too small. "
            f"Tests and intervals use {reference}; correct=False uses z."
        )
    if any(sample.is_serial for sample in small):
        return Note("small_sample", f"The serial covariance is estimated from {source}, {rest}")
    return Note("small_sample", f"A variance is estimated from only {source}, {rest}")


def _kinds_of_parameters(subspace: Subspace, roles: Array, size: int, adjusts_zero_part: bool) -> tuple[Array, Array]:
    """The masks of the mean's coefficients and of the variance parameters, among the `size` of the joint likelihood.

    A zero part that isn't adjusted for is in neither, and is held. Its information vanishes where a larger dispersion
    explains the zeros, which would leave the adjusted likelihood without a maximum.
    """
    moved = subspace.direction(np.eye(len(subspace))) != 0
    is_held = moved[:, roles == "zero"].any(axis=1) & (not adjusts_zero_part)
    is_dispersion = moved[:, roles == "dispersion"].any(axis=1) & ~is_held
    of_effects = np.ones(size - len(subspace), dtype=bool)
    return np.concatenate([~is_dispersion & ~is_held, ~of_effects]), np.concatenate([is_dispersion, of_effects])


def _with_information(uncorrected: Array, information: Array, own: Array) -> Array | None:
    """The joint covariance in which the parameters at `own` have this information; None if that is singular.

    Only their covariance given the other parameters is replaced. What the error of those others adds to it stays that
    of maximum likelihood, as do their own errors, since their estimates are those of maximum likelihood too.
    """
    if (factor := linear.cholesky(information[np.ix_(own, own)])) is None:
        return None
    covariance = uncorrected.copy()
    covariance[np.ix_(own, own)] = linear.inverse(factor)
    if len(others := np.setdiff1d(np.arange(len(uncorrected)), own)):
        across = uncorrected[np.ix_(own, others)]
        of_others = linear.generalized_inverse(uncorrected[np.ix_(others, others)])
        covariance[np.ix_(own, own)] += across @ of_others @ across.T
    return covariance if np.isfinite(covariance).all() else None


def _with_finite_dispersion(estimate: FittedModel) -> tuple[Likelihood, Array]:
    """The fit's likelihood and free coefficients, followed by its dispersion if that has vanished, as at alpha = 0."""
    likelihood = estimate.likelihood.without_effects
    design = estimate.design
    limit = likelihood.limit
    k = vanishing_dispersion(design, estimate.family)
    if k is None or not len(limit.directions) or limit.directions[0, design.spans[k].start] <= 0:
        return likelihood, estimate.free
    axis = np.arange(design.size) == design.spans[k].start
    subspace = likelihood.subspace.moved_to(np.where(axis, 0.0, likelihood.subspace.origin)).joined(1.0 * axis[None])
    limit = replace(limit, directions=np.where(axis, 0.0, limit.directions))
    return replace(likelihood, subspace=subspace, limit=limit), np.append(estimate.free, estimate.problem.levels[k])
