"""The parameters by the names that users know, such as alpha, and the coefficients behind them."""

from collections.abc import Sequence

import numpy as np

from countfit.inference.names import Lexicon
from countfit.model.estimate import FittedModel
from countfit.numerics.types import Array


@np.errstate(all="ignore")
def as_shown(estimate: FittedModel, name: str, j: int, values: Sequence[float] | Array) -> Array:
    """Values of coefficient j as those of the parameter `name`, if it is a constant dispersion predictor."""
    if j not in estimate.constants:
        return np.array(values, dtype=float)
    constants = [
        np.where(np.equal(estimate.constants, j), v, estimate.coefficients[estimate.constants]) for v in values
    ]
    return np.array([estimate.family.parameters(list(each))[name][0] for each in constants], dtype=float)


def dispersion_positions(estimate: FittedModel) -> dict[str, int]:
    """The constant predictor behind each of theta, alpha and the like."""
    names = list(estimate.parameters)
    constants = estimate.constants
    if not constants:
        return {}
    names = [name for name in names if name in estimate.family.parameters([0.0] * len(constants))]
    return dict(zip(names, constants if len(constants) == len(names) else constants[:1] * len(names), strict=True))


def named_parameters(estimate: FittedModel) -> Lexicon[tuple[str, int]]:
    positions = {estimate.names[j]: j for j in estimate.shown.tolist()}
    meanings = {name: (name, j) for name, j in positions.items()}
    for name, j in dispersion_positions(estimate).items():
        meanings.setdefault(name, (name, j))
    for j, name in enumerate(estimate.latent.deviations, estimate.design.size):
        meanings.setdefault(f"sd({name})", (f"sd({name})", j))
    return Lexicon(meanings)


def is_reversed(estimate: FittedModel, name: str, j: int) -> bool:
    at_zero, at_one = as_shown(estimate, name, j, [0.0, 1.0])
    return bool(at_one < at_zero)
