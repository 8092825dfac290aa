"""The `small_sample` correction."""

from countfit.model.covariance import Covariance
from countfit.model.fitted import FittedModel
from countfit.notes import Note


def small_sample(estimate: FittedModel, estimator: Covariance) -> tuple[Covariance, Note] | None:
    return None
