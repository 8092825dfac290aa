"""Which families are special cases of which."""

from math import inf, log

from countfit.families.base import Family
from countfit.families.compoisson import ConwayMaxwellPoisson
from countfit.families.genpoisson import GeneralizedPoisson
from countfit.families.negbin import NegativeBinomial
from countfit.families.poisson import Poisson
from countfit.families.truncated import Wrapper
from countfit.families.two_part import Inflated


def reduction(larger: Family, smaller: Family) -> dict[str, float] | None:
    """For each role that only `larger` has, the constant predictor at which it becomes `smaller`.

    That is infinite where `smaller` lies on a boundary. None if it isn't a special case. Links aren't looked at.
    """
    if isinstance(larger, Wrapper) and type(smaller) is type(larger):
        assert isinstance(smaller, Wrapper)
        return reduction(larger.base, smaller.base)
    if isinstance(larger, Inflated):
        counts = reduction(larger.base, smaller)
        return None if counts is None else counts | {"zero": -inf}
    if type(smaller) is Poisson and larger.extra:
        if isinstance(larger, NegativeBinomial):
            return {"dispersion": inf}
        if isinstance(larger, GeneralizedPoisson | ConwayMaxwellPoisson):
            return {"dispersion": 0.0}
    if type(smaller) is not type(larger):
        return None
    if isinstance(larger, NegativeBinomial) and isinstance(smaller, NegativeBinomial):
        if larger.theta is None and smaller.theta is not None:
            return {"dispersion": log(smaller.theta) if smaller.theta < 1e100 else inf}
        return {} if larger.theta == smaller.theta else None
    return {} if _settings(larger) == _settings(smaller) else None


def _settings(family: Family) -> dict[str, object]:
    """What a user's family may have been given, such as a fixed parameter."""
    return {name: value for name, value in vars(family).items() if isinstance(value, int | float) and name != "concave"}
