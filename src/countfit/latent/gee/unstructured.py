"""The unstructured working correlation. Clusters that have the same times share one inverse."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from countfit.errors import DataError
from countfit.latent.gee.clusters import Clusters, SortedRows
from countfit.latent.gee.correlations import LEAST_EIGENVALUE, WorkingCorrelation, not_positive_definite
from countfit.numerics.types import Array

# An unstructured correlation may have this many times, so that a cluster's times fit in the bits of one integer.
MOST_TIMES = 60


@dataclass(frozen=True, eq=False)
class Unstructured(WorkingCorrelation):
    """A correlation for each pair of the `times`. It is NaN for a pair that no cluster has.

    `counts` are the clusters that have each pair.
    """

    name = "unstructured"
    needs_times = True
    times: Array
    matrix: Array
    counts: Array

    @classmethod
    def estimated(cls, rows: SortedRows, residuals: Array, last: Self | None) -> Self:
        clusters = rows.clusters
        assert clusters.steps is not None
        times = np.unique(clusters.steps) if last is None else last.times
        if len(times) > MOST_TIMES:
            raise DataError(
                f"An unstructured correlation takes up to {MOST_TIMES} different times, and these rows have "
                f'{len(times):,}. Give the number of the visit as time=, or use correlation="ar1".'
            )
        sums = np.zeros((len(times), len(times)))
        counts = np.zeros_like(sums)
        patterns = list(_patterns(clusters, times))
        for members, positions, own in patterns:
            values = residuals[positions]
            sums[np.ix_(own, own)] += (values.T * clusters.copies[members]) @ values
            counts[np.ix_(own, own)] += clusters.copies[members].sum()
        matrix = sums / counts
        np.fill_diagonal(matrix, 1.0)
        for members, _, own in patterns:
            if not np.linalg.eigvalsh(matrix[np.ix_(own, own)])[0] >= LEAST_EIGENVALUE:
                cause = f"The unstructured correlation of {len(times)} times is no valid matrix"
                raise not_positive_definite(rows, int(members[0]), cause, "exchangeable")
        return cls(times, matrix, counts)

    def solve(self, clusters: Clusters, values: Array) -> Array:
        solved = np.empty_like(values)
        for _, positions, own in _patterns(clusters, self.times):
            solved[..., positions] = values[..., positions] @ np.linalg.inv(self.matrix[np.ix_(own, own)])
        return solved

    @property
    def value(self) -> Array:
        return self.matrix

    @property
    def noise(self) -> float:
        """The mean over the rows of the sum, over a row's fellows, of one over the clusters that have that pair."""
        return float((np.count_nonzero(self.counts) - len(self.times)) / self.counts.trace())

    @property
    def steps(self) -> Array:
        return self.times


def _patterns(clusters: Clusters, times: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For each set of times that occurs: its g clusters, their rows (g, size), and its places among all `times`."""
    assert clusters.steps is not None
    places = np.searchsorted(times, clusters.steps)
    sets = clusters.totals(np.left_shift(1, places, dtype=np.int64))
    order = np.argsort(sets, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(sets[order])) + 1):
        positions = clusters.edges[members, None] + np.arange(clusters.sizes[members[0]])
        yield members, positions, places[positions[0]]
