"""The sandwich estimator, bread times meat times bread, with the meat of independent rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from countfit.design.design import Design
from countfit.errors import listing
from countfit.latent.state import FitState
from countfit.model.covariance.base import Covariance
from countfit.notes import Note
from countfit.numerics import linear
from countfit.numerics.types import Array

# The power of 1 - leverage that divides a row's squared score.
LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}
FEW_CLUSTERS = 20
# Against the bread, an eigenvalue below this share of the largest is zero but for rounding.
NO_VARIANCE = 1e-9
# A coefficient is named in a note if this share of its model-based variance lies in such directions.
UNDERSTATED_SHARE = 0.01


@dataclass(frozen=True)
class Sandwich(Covariance):
    """The heteroskedasticity-consistent estimator of this `kind`, "HC0" to "HC3" (MacKinnon and White 1985).

    HC1 counts this many `absorbed` effects among the coefficients.
    """

    is_robust = True
    kind: str
    absorbed: int = field(default=0, kw_only=True)

    @np.errstate(all="ignore")
    def matrix(self, fit: FitState) -> Array:
        covariance = fit.bread @ self.meat(fit) @ fit.bread
        return (covariance + covariance.T) / 2

    def meat(self, fit: FitState) -> Array:
        """The estimated covariance of the total score."""
        scores = fit.scores
        if power := LEVERAGE_POWERS.get(self.kind):
            return scores.row_products(fit.leverage, power)
        return scores.row_products() * self._df_factor(fit, fit.nobs)

    def in_words(self) -> str:
        return f"robust ({self.kind})"

    def notes(self, fit: FitState) -> list[Note]:
        return exact_fit_notes(fit, "row")

    def restricted_meat(self, fit: FitState, null: FitState) -> Array:
        if not self.keys and (power := LEVERAGE_POWERS.get(self.kind)):
            # Only the coefficients that were fitted shrink the residuals.
            return fit.scores.row_products(null.leverage, power)
        return self.meat(fit)

    def counting(self, absorbed: int) -> Covariance:
        return replace(self, absorbed=absorbed)

    def _df_factor(self, fit: FitState, count: float) -> float:
        """HC1's factor: `count` over the observations less the coefficients."""
        if self.kind != "HC1":
            return 1.0
        left = fit.nobs - fit.coefficient_count - self.absorbed
        return count / left if left > 0 else np.nan


def cluster_counts(design: Design, keys: Sequence[str]) -> list[int]:
    return [design.groups[key].level_count for key in keys]


def exact_fit_notes(fit: FitState, unit: str) -> list[Note]:
    """A note on the coefficients with a share in a direction that no score moves, which gets no variance."""
    if (fit.has_latent_effects and not fit.design.spec.correlation) or not len(fit.free):
        return []
    root = linear.cholesky(fit.optimum.information)
    if root is None or not np.isfinite(relative := root.T @ fit.joint_covariance @ root).all():
        return []
    values, vectors = np.linalg.eigh(relative)
    directions = fit.likelihood.subspace.direction(vectors.T @ linear.inverse_factor(root))
    parts = fit.design.to_user(directions, rescale=False) ** 2
    is_understated = parts[values < NO_VARIANCE * values.max()].sum(axis=0) > UNDERSTATED_SHARE * parts.sum(axis=0)
    names = [fit.names[j] for j in fit.shown if is_understated[j] and np.isfinite(fit.coefficients[j])]
    if not names:
        return []
    message = (
        f"The robust errors of {listing(names)} are too small: the fit matches some {unit} exactly, as it does a level "
        f"with one {unit}, and that adds no variance. Merge rare levels, or take these errors from an ordinary fit."
    )
    return [Note("exact_fit", message)]
