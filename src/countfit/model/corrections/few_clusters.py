"""The `jackknife` correction: CR3 and Satterthwaite's t, where few clusters or rows carry a coefficient."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from countfit.model.corrections.coefficient_df import df_note, free_contrasts, is_representative, judging_sample
from countfit.model.corrections.threshold import matters
from countfit.model.covariance import Covariance
from countfit.model.covariance.base import Computed
from countfit.model.covariance.sandwich import cluster_counts
from countfit.model.fitted import FittedModel
from countfit.notes import Note
from countfit.numerics.types import Array

if TYPE_CHECKING:
    from countfit.model.covariance.cluster_information import ClusterInformation

# With this many effective clusters for every coefficient, and this many rows for each, no interval widens by 10%.
ENOUGH_CLUSTERS = 40
ENOUGH_ROWS = 30


@np.errstate(all="ignore")
def few_clusters(estimate: FittedModel, estimator: Covariance) -> tuple[Covariance, Note] | None:
    """Each coefficient's own degrees of freedom, and CR3 unless `cov` names another, if the design calls for them."""
    if not estimator.is_robust or estimator.is_along_time:
        return None
    from countfit.model.covariance.jackknife import cluster_information, leverages_of, moments

    positions, contrasts = free_contrasts(estimate)
    informations = [cluster_information(estimate, key) for key in estimator.keys or [None]]
    if not len(positions) or all(_is_plainly_enough(estimate, each, contrasts) for each in informations):
        return None

    leverages = [leverages_of(estimate, each.key) for each in informations]
    found = [moments(each, contrasts, "CR2" if estimate.options.cov == "CR2" else "CR3") for each in leverages]
    usual = estimator.df(estimate)
    df = np.minimum(np.min([each.df for each in found], axis=0), np.inf if usual is None else usual)
    inflation = np.ones(len(positions))
    jackknifed = estimator.jackknifed(estimate, leverages) if estimate.options.cov is None else None
    if jackknifed:
        estimator, factor = jackknifed
        inflation = factor * np.max([each.jackknife / each.plain for each in found], axis=0)
    if not matters(inflation, df, usual).any():
        return None
    if usual is None and estimator.keys:
        usual = min(cluster_counts(estimate.design, estimator.keys)) - 1
    coefficient_df = np.full(estimate.design.size, np.inf if usual is None else float(usual))
    coefficient_df[positions] = np.minimum(df, coefficient_df[positions])
    corrected = replace(Computed.of(estimate, estimator), usual_df=usual, coefficient_df=coefficient_df)
    change = "are the jackknife's (CR3)" if jackknifed else None
    return corrected, df_note(estimate, coefficient_df, "cluster" if estimator.keys else "row", change)


def _is_plainly_enough(estimate: FittedModel, information: "ClusterInformation", contrasts: Array) -> bool:
    """Whether every coefficient has many effective clusters, which is much quicker to find than the leverages."""
    size = len(estimate.free)
    is_few = information.key and estimate.design.groups[information.key].level_count < ENOUGH_CLUSTERS
    if is_few or estimate.nobs < ENOUGH_ROWS * size:
        return False
    if (known := estimate.latent.effective_clusters(estimate, contrasts)) is not None:
        return bool((known >= ENOUGH_CLUSTERS).all())
    # A mixed model's columns give a cluster's information only from all of its rows.
    sample = None if estimate.latent.groupings else judging_sample(estimate)
    variances, effective = information.effective_clusters(estimate.rows if sample is None else sample, contrasts)
    if sample is not None and not is_representative(estimate, sample, contrasts, variances):
        return False
    return bool((effective >= ENOUGH_CLUSTERS).all())
