"""The estimating equations, and their solution by Fisher's scoring in turn with the working correlation.

With r the Pearson residuals and Z the slopes of the means over their standard deviations, they are Z' inverse(R) r = 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from countfit.design.matrix import Matrix
from countfit.design.rows import Block
from countfit.design.totals import totals_by_group
from countfit.errors import ConvergenceError
from countfit.latent.gee.clusters import Clusters, SortedRows
from countfit.latent.gee.correlations import Independence, WorkingCorrelation
from countfit.numerics import linear
from countfit.numerics.threads import ordered_map
from countfit.numerics.types import Array
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import Visit
from countfit.solver.subspace import linear_predictors

Result = TypeVar("Result")

# A part's columns are made dense, and at this many numbers they stay in cache.
PART_CELLS = 200_000
LEAST_PART_ROWS = 2_000
# The solution is reached when a step moves no function of the coefficients by this share of its standard error.
CONVERGED = 1e-6
# An information is kept for the next step as long as each is below this share of the one before.
QUICK_CONTRACTION = 0.1
MOST_ITERATIONS = 300
MOST_HALVINGS = 30
# Residuals with a mean square below this share of the responses' are rounding, and show no correlation.
EXACT_FIT = 1e-24


class WholeClusters(NamedTuple):
    """Some whole clusters: their rows' `span` among the sorted ones, and the columns of the mean."""

    span: slice
    clusters: Clusters
    block: Block
    matrices: list[Matrix]


class StandardizedRows(NamedTuple):
    """Each row's Pearson residual, and the slope of its mean in the predictor over its standard deviation."""

    residuals: Array
    slopes: Array


class GeeRoot(NamedTuple):
    """A solution of the equations. The `information` is Z' inverse(R) Z, in all the free coefficients.

    `independent` is the inverse of the model-based covariance at the start, with its scale, as QIC needs it.
    """

    free: Array
    correlation: WorkingCorrelation
    scale: float
    rows: StandardizedRows
    information: Array
    independent: Array
    visits: tuple[Visit, ...]


@dataclass(frozen=True, eq=False)
class Equations:
    """The equations in the free coefficients of `likelihood`. `axes` (F, width) places those in the mean's columns."""

    rows: SortedRows
    likelihood: Likelihood
    parts: list[WholeClusters]
    axes: Array

    @classmethod
    def of(cls, rows: SortedRows, likelihood: Likelihood) -> "Equations":
        subspace = likelihood.subspace
        axes = subspace.to_slots(np.eye(len(subspace)), from_origin=False)[0]
        edges = rows.clusters.edges
        size = max(PART_CELLS // max(axes.shape[1], 1), LEAST_PART_ROWS)
        cuts = np.unique(np.searchsorted(edges, [*range(0, edges[-1], size), edges[-1]])).tolist()

        def part(first: int) -> WholeClusters:
            span = slice(int(edges[cuts[first]]), int(edges[cuts[first + 1]]))
            block = rows.rows.block(span)
            clusters = rows.clusters.between(cuts[first], cuts[first + 1])
            return WholeClusters(span, clusters, block, list(subspace.extend(block)))

        return cls(rows, likelihood, list(ordered_map(part, range(len(cuts) - 1))), axes)

    def solve(self, kind: type[WorkingCorrelation], free: Array) -> GeeRoot:
        """The solution from the independence estimates `free`. A dispersion parameter keeps its value."""
        is_moved = self.axes.any(axis=1)
        among_moved = np.ix_(is_moved, is_moved)
        at = self.standardized(free)
        scale = self._scale(at)
        if self.rows.clusters.sizes.max() == 1 or not scale > EXACT_FIT * self._response_scale():
            kind = Independence
        independent = self.information(Independence(), at) / scale
        correlation = None
        factor = None
        visits = []
        damping = 1.0
        last_length = np.inf
        for _ in range(MOST_ITERATIONS):
            correlation = kind.estimated(self.rows, at.residuals / np.sqrt(scale), correlation)
            visits.append(Visit(self.likelihood.subspace, free, np.nan, "fisher"))
            if factor is None:
                factor = linear.cholesky(self.information(correlation, at)[among_moved])
            if factor is None:
                break
            gradient = self.gradient(correlation, at)[is_moved]
            step = np.zeros(len(free))
            step[is_moved] = linear.solve(factor, gradient)
            length = float(np.sqrt(abs(gradient @ step[is_moved]) / scale))
            if length < CONVERGED or (kind is Independence and not self.likelihood.family.extra):
                information = self.information(correlation, at)
                return GeeRoot(free, correlation, scale, at, information, independent, tuple(visits))
            if length > QUICK_CONTRACTION * last_length:
                factor = None
            # The coefficients and the correlation can chase each other round, where clusters are few or unequal.
            damping = damping / 2 if length > last_length else min(1.0, damping * 1.2)
            last_length = length
            free, at = self._moved(free, damping * step)
            scale = self._scale(at)
        raise _no_solution()

    def standardized(self, free: Array) -> StandardizedRows:
        """The rows at these coefficients. They are NaN where a mean isn't valid."""
        likelihood = self.likelihood
        family = likelihood.family
        placed = likelihood.subspace.to_slots(free)
        found = StandardizedRows(np.empty(self.rows.rows.count), np.empty(self.rows.rows.count))

        def fill(part: WholeClusters) -> None:
            obs = part.block.outcome
            eta = likelihood.settle(part.block, linear_predictors(part.matrices, placed, part.block))
            mean = family.mean(obs, eta)
            variance = family.variance(obs, eta)
            deviation = np.sqrt(variance if obs.precision is None else variance / obs.precision)
            np.divide(obs.y - mean[()], deviation, out=found.residuals[part.span])
            np.divide(mean[(0,)], deviation, out=found.slopes[part.span])

        self._each(fill)
        return found

    def gradient(self, correlation: WorkingCorrelation, at: StandardizedRows) -> Array:
        """The value of the equations."""

        def of_part(part: WholeClusters) -> Array:
            weights = part.clusters.counted(self._row_scores(correlation, at, part))
            return part.matrices[0].transposed_times(weights)

        return np.asarray(self.axes @ sum(ordered_map(of_part, self.parts)))

    def information(self, correlation: WorkingCorrelation, at: StandardizedRows) -> Array:
        def of_part(part: WholeClusters) -> Array:
            return correlation.product(part.clusters, part.matrices[0].all_columns() * at.slopes[part.span])

        return np.asarray(self.axes @ sum(ordered_map(of_part, self.parts)) @ self.axes.T)

    def cluster_scores(self, correlation: WorkingCorrelation, at: StandardizedRows) -> Array:
        """(G, F): each cluster's term in the equations."""

        def of_part(part: WholeClusters) -> Array:
            weights = self._row_scores(correlation, at, part)
            matrix = part.matrices[0]
            if matrix.coded is None:
                return part.clusters.totals(matrix.dense * weights)
            count = len(part.clusters)
            return totals_by_group(matrix, weights, np.repeat(np.arange(count), part.clusters.sizes), count)

        return np.asarray((self.axes @ np.hstack(self._each(of_part))).T)

    def squared_shares(self, correlation: WorkingCorrelation, at: StandardizedRows, directions: Array) -> Array:
        """For each of the directions (q, F), the sum of the squares of the clusters' informations along it."""
        placed = directions @ self.axes

        def of_part(part: WholeClusters) -> Array:
            columns = part.matrices[0].times(placed) * at.slopes[part.span]
            return np.asarray(correlation.shares(part.clusters, columns) ** 2 @ part.clusters.copies)

        return np.asarray(sum(ordered_map(of_part, self.parts)))

    def decorrelated_columns(self, correlation: WorkingCorrelation, at: StandardizedRows) -> Array:
        """(F, rows): the columns whose product with the design's, with the usual weights, is the information."""
        return np.hstack(self._each(partial(self._decorrelated, correlation, at)))

    def _decorrelated(self, correlation: WorkingCorrelation, at: StandardizedRows, part: WholeClusters) -> Array:
        slopes = at.slopes[part.span]
        solved = correlation.solve(part.clusters, part.matrices[0].times(self.axes) * slopes)
        return np.where(slopes != 0, solved / slopes, 0.0)

    def _row_scores(self, correlation: WorkingCorrelation, at: StandardizedRows, part: WholeClusters) -> Array:
        return np.asarray(correlation.solve(part.clusters, at.residuals[part.span]) * at.slopes[part.span])

    def _moved(self, free: Array, step: Array) -> tuple[Array, StandardizedRows]:
        """The coefficients after as much of this step as leaves every mean valid, and the rows there."""
        for _ in range(MOST_HALVINGS):
            at = self.standardized(free + step)
            if np.isfinite(at.residuals @ at.residuals + at.slopes @ at.slopes):
                return free + step, at
            step = step / 2
        raise _no_solution()

    def _scale(self, at: StandardizedRows) -> float:
        """The mean squared Pearson residual."""
        clusters = self.rows.clusters
        return float(clusters.counted(at.residuals) @ at.residuals / (clusters.copies @ clusters.sizes))

    def _response_scale(self) -> float:
        """The mean square of the responses, where the residuals have their units."""
        obs = self.parts[0].block.outcome
        return obs.average(obs.y**2) if self.likelihood.family.support == "real" else 1.0

    def _each(self, function: Callable[[WholeClusters], Result]) -> list[Result]:
        return list(ordered_map(function, self.parts))


def _no_solution() -> ConvergenceError:
    return ConvergenceError(
        'The estimating equations found no solution under this working correlation. Use correlation="independence": '
        "its errors hold under any correlation."
    )
