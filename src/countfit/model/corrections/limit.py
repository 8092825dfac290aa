"""The `limit` correction."""

from countfit.model.fitted import FittedModel


def limit(estimate: FittedModel) -> FittedModel:
    return estimate
