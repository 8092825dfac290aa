"""The `scale` correction."""

from countfit.model.covariance import Covariance
from countfit.model.fitted import FittedModel
from countfit.notes import Note


def exact_rows(estimate: FittedModel) -> FittedModel:
    return estimate


def counted_levels(estimate: FittedModel, estimator: Covariance) -> tuple[Covariance, Note] | None:
    return None
