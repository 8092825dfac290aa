"""The exchangeable working correlation, whose inverse has a closed form."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from countfit.latent.gee.clusters import Clusters, SortedRows
from countfit.latent.gee.correlations import LEAST_EIGENVALUE, WorkingCorrelation, not_positive_definite
from countfit.numerics.types import Array

# Among independent rows, an exchangeable correlation lies within this many of its standard errors of zero.
BY_CHANCE = 3.0


@dataclass(frozen=True)
class Exchangeable(WorkingCorrelation):
    """One correlation for every pair of rows."""

    name = "exchangeable"
    rho: float

    @classmethod
    def estimated(cls, rows: SortedRows, residuals: Array, last: Self | None) -> Self:
        clusters = rows.clusters
        sizes = clusters.sizes
        totals = clusters.totals(residuals)
        products = clusters.copies @ totals**2 - clusters.counted(residuals) @ residuals
        pairs = float(clusters.copies @ (sizes * (sizes - 1.0))) / 2
        rho = float(products / (2 * pairs))
        largest = int(sizes.argmax())
        least = -1 / (sizes[largest] - 1)
        if min(1 - rho, 1 - rho / least) < LEAST_EIGENVALUE:
            if (instead := cls._in_place_of(rho, pairs)) is not None:
                return instead
            cause = f"The exchangeable correlation comes to {rho:.3g}, and must lie between {least:.3g} and 1"
            raise not_positive_definite(rows, largest, cause, "independence")
        return cls(rho)

    @classmethod
    def _in_place_of(cls, rho: float, pairs: float) -> Self | None:
        """What to use for an estimate from so many pairs that isn't positive definite; None to refuse it."""
        return None

    def solve(self, clusters: Clusters, values: Array) -> Array:
        shared = clusters.totals(values) * self._pooling(clusters)
        return np.asarray((values - np.repeat(shared, clusters.sizes, axis=-1)) / (1 - self.rho))

    def product(self, clusters: Clusters, columns: Array) -> Array:
        totals = clusters.totals(columns)
        shared = (totals * (self._pooling(clusters) * clusters.copies)) @ totals.T
        return np.asarray((clusters.counted(columns).dot(columns.T) - shared) / (1 - self.rho))

    def shares(self, clusters: Clusters, columns: Array) -> Array:
        shared = clusters.totals(columns) ** 2 * self._pooling(clusters)
        return np.asarray((clusters.totals(columns**2) - shared) / (1 - self.rho))

    @property
    def value(self) -> float:
        return self.rho

    def _pooling(self, clusters: Clusters) -> Array:
        """For each cluster, the c for which the inverse of R is (I - c 11') / (1 - rho)."""
        return np.asarray(self.rho / (1 + (clusters.sizes - 1) * self.rho))


@dataclass(frozen=True)
class ExchangeableOrZero(Exchangeable):
    """The same, but zero once an estimate falls below its bound by chance.

    The bound is -1 / (size - 1), so where one cluster is much the largest, independent rows often fall below it.
    """

    estimate: float | None = None

    @classmethod
    def estimated(cls, rows: SortedRows, residuals: Array, last: Self | None) -> Self:
        return last if last is not None and last.estimate is not None else super().estimated(rows, residuals, last)

    @classmethod
    def _in_place_of(cls, rho: float, pairs: float) -> Self | None:
        return cls(0.0, rho) if -BY_CHANCE / np.sqrt(pairs) < rho < 0 else None

    @property
    def rejected(self) -> float | None:
        return self.estimate
