"""The `jackknife` correction of the default HAC errors, where few stretches of time carry a coefficient."""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from countfit.model.corrections.coefficient_df import df_note, free_contrasts, is_representative, judging_sample
from countfit.model.corrections.threshold import matters
from countfit.model.covariance import Covariance
from countfit.model.covariance.base import Computed
from countfit.model.fitted import FittedModel
from countfit.notes import Note
from countfit.numerics import linear
from countfit.numerics.types import Array

if TYPE_CHECKING:
    from countfit.model.covariance.cluster_information import ClusterInformation
    from countfit.model.covariance.hac import Cosines


@np.errstate(all="ignore")
def few_times(estimate: FittedModel, estimator: Covariance) -> tuple[Covariance, Note] | None:
    """Errors without the bias of fitting, and each coefficient's own df, if the design calls for them."""
    if not estimator.is_along_time or estimate.options.lags is not None:
        return None
    from countfit.model.covariance.cosine_leverage import UnbiasedCosines, cosine_moments, stretch_count
    from countfit.model.covariance.jackknife import cluster_information

    estimator = cast("Cosines", estimator)
    positions, contrasts = free_contrasts(estimate)
    if not len(positions) or stretch_count(estimator, len(estimate.free)) <= estimator.count:
        return None
    information = cluster_information(estimate, None)
    if _is_plainly_enough(estimate, estimator, information, contrasts):
        return None
    keeps, df, gain = cosine_moments(estimator, information, estimate.rows, contrasts)
    if not matters(1 / keeps, df, estimator.count).any():
        return None
    coefficient_df = np.full(estimate.design.size, float(estimator.count))
    coefficient_df[positions] = df
    unbiased = UnbiasedCosines(estimator.kind, gain, times=estimator.times)
    corrected = replace(Computed.of(estimate, unbiased), coefficient_df=coefficient_df)
    return corrected, df_note(estimate, coefficient_df, "period", "allow for what the fit takes from the residuals")


def _is_plainly_enough(
    estimate: FittedModel, cosines: "Cosines", information: "ClusterInformation", contrasts: Array
) -> bool:
    """Whether a sample of large data stands for all the rows, and shows that nothing needs correcting."""
    from countfit.model.covariance.cosine_leverage import cosine_moments

    if (sample := judging_sample(estimate)) is None:
        return False
    inverse = linear.generalized_inverse(information.total(sample))
    if not is_representative(estimate, sample, contrasts, np.einsum("qf,qf->q", contrasts @ inverse, contrasts)):
        return False
    keeps, df, _ = cosine_moments(cosines, information, sample, contrasts)
    return not matters(1 / keeps, df, cosines.count).any()
