"""What a working correlation must give. Each is the least-squares fit to the residuals' products within clusters."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from countfit.errors import DataError
from countfit.latent.gee.clusters import Clusters, SortedRows
from countfit.numerics.types import Array

# A correlation matrix with an eigenvalue below this is singular, but for rounding.
LEAST_EIGENVALUE = 1e-8


class WorkingCorrelation(ABC):
    """The correlation R that a GEE supposes among the rows of a cluster."""

    name: ClassVar[str]
    needs_times: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def estimated(cls, rows: SortedRows, residuals: Array, last: Self | None) -> Self:
        """The fit to Pearson residuals with a mean square of one. `last` is the estimate of the iteration before."""

    @abstractmethod
    def solve(self, clusters: Clusters, values: Array) -> Array:
        """The inverse of R times the values, along their last axis."""

    def product(self, clusters: Clusters, columns: Array) -> Array:
        """The sum over the clusters of Z' inverse(R) Z, for the columns Z (F, m)."""
        return np.asarray(clusters.counted(columns) @ self.solve(clusters, columns).T)

    def shares(self, clusters: Clusters, columns: Array) -> Array:
        """(F, G): the diagonal of each cluster's term in that sum."""
        return clusters.totals(columns * self.solve(clusters, columns))

    @property
    @abstractmethod
    def value(self) -> float | Array:
        """The estimate: a number, or a matrix by time."""

    @property
    def steps(self) -> Array | None:
        """The times of a matrix's rows."""
        return None

    @property
    def noise(self) -> float:
        """The share of the clusters that the estimate takes up; zero for a single correlation, which all pairs give."""
        return 0.0

    @property
    def rejected(self) -> float | None:
        """An estimate that wasn't positive definite, and was replaced by zero."""
        return None


@dataclass(frozen=True)
class Independence(WorkingCorrelation):
    """No correlation, which gives the ordinary estimates."""

    name = "independence"

    @classmethod
    def estimated(cls, rows: SortedRows, residuals: Array, last: Self | None) -> Self:
        return cls()

    def solve(self, clusters: Clusters, values: Array) -> Array:
        return values

    @property
    def value(self) -> float:
        return 0.0


def not_positive_definite(rows: SortedRows, cluster: int, cause: str, simpler: str) -> DataError:
    return DataError(
        f'{cause}, so it isn\'t positive definite for {rows.describe(cluster)}. Use correlation="{simpler}": the '
        "errors hold under any working correlation."
    )
