"""The steps that a fit took, in the user's coefficients."""

from typing import Any

import numpy as np
import pandas as pd

from countfit.model.fitted import FittedModel


def trace(estimate: FittedModel) -> pd.DataFrame:
    """A table with a row for each iteration: the coefficients, log-likelihood and deviance, and the step from there.

    The solver sums the log-likelihood without its constants, so each value is the fit's own less what was left to gain.
    """
    optimum = estimate.optimum
    visits = optimum.visits
    points = np.array([visit.subspace.point(visit.free) for visit in visits]).reshape(-1, estimate.design.size)
    values = estimate.design.to_user(points)
    values[:, estimate.aliased] = np.nan
    table = pd.DataFrame(values[:, estimate.shown], columns=[estimate.names[j] for j in estimate.shown])
    to_gain = optimum.value - np.array([visit.value for visit in visits])
    added: dict[str, Any] = {}
    if estimate.loglik is not None and not estimate.family.free_scale:
        added["penalized_loglik" if estimate.penalty else "loglik"] = estimate.loglik + optimum.penalty - to_gain
    # A deviance follows the log-likelihood only where nothing else is estimated beside the means.
    if estimate.deviance is not None and not (estimate.family.extra or estimate.penalty or estimate.latent.points):
        added["deviance"] = estimate.deviance + 2 * to_gain
    added["step"] = [visit.method for visit in visits]
    return pd.concat([table, pd.DataFrame(added)], axis=1).rename_axis("iteration")
