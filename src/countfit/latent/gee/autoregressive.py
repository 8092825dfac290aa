"""The AR(1) working correlation. No cluster's matrix is formed, so the work is linear in the rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from countfit.latent.gee.clusters import Clusters, SortedRows
from countfit.latent.gee.correlations import LEAST_EIGENVALUE, WorkingCorrelation, not_positive_definite
from countfit.numerics.recurrence import recurrence
from countfit.numerics.types import Array

# The AR(1) search starts at the best of these correlations at a typical gap. Of two that tie, the first is taken.
STARTS = (0.05, 0.3, 0.6, 0.9, -0.3, -0.8)
# Its first stride from there; and from an earlier estimate, which is close.
FIRST_STRIDE = 0.1
WARM_STRIDE = 0.003
# Far below what moves an estimate by a millionth of its error.
ROOT_TOLERANCE = 1e-11


@dataclass(frozen=True)
class Autoregressive(WorkingCorrelation):
    """AR(1): rho to the power of the steps between two rows."""

    name = "ar1"
    needs_times = True
    rho: float

    @classmethod
    def estimated(cls, rows: SortedRows, residuals: Array, last: Self | None) -> Self:
        squares = _LagSquares(rows.clusters, residuals)
        if last is None:
            root = squares.minimum_from(min(STARTS, key=squares.value), FIRST_STRIDE)
        else:
            root = squares.minimum_from(np.copysign(abs(last.rho) ** squares.typical_gap, last.rho), WARM_STRIDE)
        if 1 - abs(root) < 2 * LEAST_EIGENVALUE:
            cause = f"The ar1 correlation reaches {root:.0f}"
            raise not_positive_definite(rows, int(rows.clusters.sizes.argmax()), cause, "independence")
        return cls(squares.rho_at(root))

    def solve(self, clusters: Clusters, values: Array) -> Array:
        # Each row less its regression on the one before is independent of the others.
        lagged = _powers(self.rho, clusters.gaps)[1:]
        innovations = values.copy()
        innovations[..., 1:] -= lagged * values[..., :-1]
        innovations[..., 1:] /= 1 - lagged**2
        innovations[..., :-1] -= lagged * innovations[..., 1:]
        return innovations

    @property
    def value(self) -> float:
        return self.rho


class _LagSquares:
    """The sum over pairs of (r_i r_j - rho^gap)^2, less a constant.

    It is a function of the correlation at the typical gap, as that at one step may be within rounding of 1.
    """

    def __init__(self, clusters: Clusters, residuals: Array) -> None:
        self.clusters = clusters
        self.residuals = residuals
        self.ones = np.ones(len(residuals))
        self.typical_gap = float(np.median(clusters.gaps[clusters.gaps > 0]))
        self._slopes: dict[float, float] = {}

    def rho_at(self, typical: float) -> float:
        return float(np.copysign(abs(typical) ** (1 / self.typical_gap), typical))

    def value(self, typical: float) -> float:
        rho = self.rho_at(typical)
        return self._pair_sum(self.ones, rho**2, False) - 2 * self._pair_sum(self.residuals, rho, False)

    def slope(self, typical: float) -> float:
        """Half the derivative in rho."""
        if typical not in self._slopes:
            rho = self.rho_at(typical)
            expected = rho * self._pair_sum(self.ones, rho**2, True)
            self._slopes[typical] = expected - self._pair_sum(self.residuals, rho, True)
        return self._slopes[typical]

    def minimum_from(self, start: float, stride: float) -> float:
        """The nearest minimum downhill, or the end of the range."""
        from scipy.optimize import brentq

        side = -np.sign(self.slope(start))
        end = 1 - LEAST_EIGENVALUE
        while side and side * start < end:
            further = float(np.clip(start + side * stride, -end, end))
            if side * self.slope(further) >= 0:
                return float(brentq(self.slope, start, further, xtol=ROOT_TOLERANCE))
            start = further
            stride *= 2
        return start

    def _pair_sum(self, values: Array, rho: float, is_differentiated: bool) -> float:
        """The sum over pairs of v_i v_j rho^gap, or its derivative in rho.

        Each row's sum over itself and earlier rows follows from that of the row before.
        """
        gaps = self.clusters.gaps
        lagged = _powers(rho, gaps)[1:]
        running = recurrence(lagged, values)
        if not is_differentiated:
            return float(self.clusters.counted(values) @ (running - values))
        changes = np.zeros(len(values))
        changes[1:] = (gaps * np.where(gaps == 1, 1.0, _powers(rho, gaps - 1)))[1:] * running[:-1]
        return float(self.clusters.counted(values) @ recurrence(lagged, changes))


def _powers(rho: float, gaps: Array) -> Array:
    """Rho to the power of each gap; zero where that isn't positive, as in the first row of a cluster."""
    longest = int(gaps.max())
    if longest > len(gaps):
        return np.where(gaps > 0, rho ** np.maximum(gaps, 0), 0.0)
    table = rho ** np.arange(max(longest, 0) + 1)
    table[0] = 0.0
    return np.asarray(table.take(gaps, mode="clip"))
