"""The `incidental` correction."""

from countfit.model.fitted import FittedModel


def incidental(estimate: FittedModel) -> FittedModel:
    return estimate
