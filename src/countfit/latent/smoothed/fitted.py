"""The random effects of a model with smooths. As for a smooth, the likelihood is that at their modes."""

from dataclasses import dataclass
from typing import Any

from countfit.latent.random.fitted import Random
from countfit.latent.state import FitState
from countfit.numerics.types import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothedRandom(Random):
    """Random effects that count as penalized coefficients, and have `edf` effective degrees of freedom."""

    edf: float

    @property
    def parameter_count(self) -> float:  # type: ignore[override]
        return self.edf

    @property
    def df_taken(self) -> float:
        return self.edf

    @property
    def takes_quadrature(self) -> bool:
        return False

    def affords(self, points: int) -> bool:
        return points == 1

    def df_left(self, fit: FitState) -> float:
        return max(fit.df_resid, 1.0)

    def penalty_precisions(self, fit: FitState) -> Array | float:
        return fit.penalty.precisions(fit.likelihood.subspace)

    def write(self, fit: FitState) -> dict[str, Any]:
        return super().write(fit) | {"edf": self.edf}
