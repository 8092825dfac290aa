"""The `small_sample` correction of a fit with smooths. Its variances are REML's already, so it only needs t."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from countfit.model.corrections.threshold import matters
from countfit.model.corrections.variance_samples import (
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


@np.errstate(all="ignore")
def small_smoothed(estimate: FittedModel, estimator: Covariance) -> tuple[Covariance, Note] | None:
    """Each coefficient's degrees of freedom, if a variance rests on few rows or groups.

    They are those of the model with the curves held. A smooth takes those of its straight line.
    """
    has_variances = estimate.latent.groupings or estimate.family.extra
    if not (estimate.design.smooths and has_variances) or estimator.is_robust or estimate.has_scale:
        return None
    design = estimate.design
    held = _with_curves_held(estimate)
    of_rows = row_sample(held, estimate.problem.subsamples[0])
    bends = len(estimate.free) - len(held.free) - estimate.df_saved
    of_rows = of_rows._replace(coefficients=of_rows.coefficients + round(bends))
    samples = [of_rows] if estimate.family.extra and len(estimate.problem.subsamples) == 1 else []
    samples += group_samples(held)
    if not (small := list(filter(is_small, samples))):
        return None
    from countfit.design.smooths.terms import smooth_terms

    likelihood = held.likelihood.without_effects
    contrasts = likelihood.subspace.from_user(np.eye(design.size))
    is_affected = contrasts.any(axis=1) & (design.coefficient_roles != "dispersion")
    joint = held.latent.joint_likelihood(held, likelihood, held.free)
    df = np.full(design.size, np.inf)
    df[is_affected] = coefficient_df(joint, joint.start, contrasts[is_affected], small)
    if any(sample.is_serial for sample in small):
        in_free = estimate.likelihood.subspace.from_user(np.eye(design.size)[is_affected])
        with suppress(np.linalg.LinAlgError):
            df[is_affected] = within_serial_df(df[is_affected], estimate.latent.serial_df(estimate, in_free))
    if of_rows in small:
        df = np.where(design.coefficient_roles == "dispersion", df, np.minimum(df, of_rows.df))
    for term in smooth_terms(design, estimate.family):
        df[term.positions] = df[term.positions].min()
    if not matters(np.ones(design.size), df, None).any():
        return None
    source = sizes_in_words(small)
    message = f"A variance is estimated from only {source}, so tests and intervals use t on {df.min():.3g} df or more."
    return replace(Computed.of(estimate, estimator), coefficient_df=df), Note("small_sample", message)


def _with_curves_held(estimate: FittedModel) -> FittedModel:
    """The same fit, in which only the coefficients without a penalty are free."""
    from countfit.model.smooths.freedom import smoothing_of

    subspace = estimate.likelihood.subspace
    is_free = smoothing_of(estimate).precisions[: len(subspace)] == 0
    held = subspace.select(is_free).moved_to(subspace.point(estimate.free * ~is_free))
    return replace(estimate, likelihood=replace(estimate.likelihood, subspace=held), free=estimate.free[is_free])
