"""The coordinates and the parameters of the REML criterion."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from countfit.numerics.types import Array
from countfit.solver.penalties.smooth.scale import KnownScale

# At its greatest strength, a penalty leaves each coefficient at most this share of a degree of freedom. At its least,
# it takes at most this share.
NEGLIGIBLE_DF = 1e-7


@dataclass(frozen=True, eq=False)
class CriterionSetup:
    """The part that each coordinate of a fit plays in the criterion.

    The `coefficients` are integrated out, and the `dispersions` are parameters. `penalties` (J, coefficients) multiply
    the squared coefficients.
    """

    coefficients: Array
    dispersions: Array
    penalties: Array
    scale: KnownScale

    @cached_property
    def is_penalized(self) -> Array:
        return np.asarray(self.penalties.any(axis=0))

    @cached_property
    def supports(self) -> list[Array]:
        """The coefficients that each penalty acts on."""
        return [np.flatnonzero(penalty) for penalty in self.penalties]

    @cached_property
    def of_dispersions(self) -> slice:
        """Where the dispersions are among the parameters."""
        return slice(len(self.penalties), len(self.penalties) + len(self.dispersions))

    def precisions(self, parameters: Array) -> Array:
        """The diagonal of the total penalty."""
        return np.asarray(np.exp(parameters[: len(self.penalties)]) @ self.penalties)

    def scale_at(self, parameters: Array) -> float:
        return float(np.exp(parameters[-1])) if self.scale.count else self.scale.value

    def balances(self, curvatures: Array) -> list[Array]:
        """For each penalty, the log strengths at which it equals these curvatures (F,) of its coefficients."""
        own = np.abs(curvatures[self.coefficients])
        # A coefficient that no row bears on says nothing of the strength.
        own = np.maximum(own, NEGLIGIBLE_DF**2 * own.max(initial=0.0) or 1.0)
        return [
            np.log(own[support] / penalty[support])
            for penalty, support in zip(self.penalties, self.supports, strict=True)
        ]

    def middle(self, curvatures: Array) -> Array:
        """The log strengths that leave about half of each smooth's degrees of freedom, given these curvatures (F,)."""
        return np.array([np.sort(each)[len(each) * 2 // 3] for each in self.balances(curvatures)])


class WorkingPoint(NamedTuple):
    """The criterion at some parameters, the coordinates `x` of the best fit there, and its information's factor."""

    parameters: Array
    value: float
    x: Array
    factor: Array
    half_deviance: float
