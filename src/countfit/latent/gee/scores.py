"""The estimating equations at their root, with the information and the scores of the sandwich."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from countfit.design.rows import MemoryRows
from countfit.latent.gee.equations import Equations, GeeRoot
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver.leverage import Leverage
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum
from countfit.solver.scores import ClusterProducts, RowScores


@dataclass(frozen=True, eq=False)
class SolvedEquations:
    """The equations of these `rows` at their `root`, as `Scores`. `independent` is the fit that they started from.

    A dispersion parameter is that fit's, so its information and scores are those of its profile likelihood there.
    """

    rows: MemoryRows
    equations: Equations
    root: GeeRoot
    independent: Optimum | None

    def along(self, likelihood: Likelihood) -> "SolvedEquations":
        """The equations at the same means in this likelihood's directions, such as those that a hypothesis holds."""
        if likelihood.subspace is self.equations.likelihood.subspace:
            return self
        equations = Equations.of(self.equations.rows, likelihood)
        information = equations.information(self.root.correlation, self.root.rows)
        return SolvedEquations(self.rows, equations, self.root._replace(information=information), None)

    @cached_property
    def information(self) -> Array:
        information = self.root.information.copy()
        if self.independent is not None and len(held := self._held):
            information[np.ix_(held, held)] = linear.generalized_inverse(self._independent_bread[np.ix_(held, held)])
        return information

    @cached_property
    def cluster_scores(self) -> Array:
        """(G, F), for the clusters in their sorted order."""
        scores = self.equations.cluster_scores(self.root.correlation, self.root.rows)
        if self.independent is not None and len(held := self._held):
            plain = RowScores(self.rows, self.independent.likelihood, self.independent.free)
            totals = plain.cluster_products(self.rows.design.spec.clusters, self.equations.rows.codes).totals
            totals = totals / self.equations.rows.clusters.copies[:, None]
            scores[:, held] = totals @ self._independent_bread[:, held] @ self.information[np.ix_(held, held)]
        return scores

    @cached_property
    def meat(self) -> Array:
        return np.asarray((self.cluster_scores.T * self.equations.rows.clusters.copies) @ self.cluster_scores)

    def row_products(self, leverage: Leverage | None = None, power: int = 0) -> Array:
        raise NotImplementedError("Only whole clusters have scores in a GEE.")

    def cluster_products(self, keys: Sequence[str], wanted: Array) -> ClusterProducts:
        codes = self.equations.rows.codes
        totals = np.zeros((len(wanted), len(self.meat)))
        totals[np.isin(wanted, codes)] = self.cluster_scores[np.isin(codes, wanted)]
        return ClusterProducts(self.meat.copy(), len(codes), totals)

    @cached_property
    def decorrelated(self) -> Array:
        """(F, rows), in the fit's order: the columns whose weighted product with the design's is the information."""
        columns = np.zeros((len(self.root.free), self.rows.count))
        columns[:, self.equations.rows.positions] = self.equations.decorrelated_columns(
            self.root.correlation, self.root.rows
        )
        return columns

    @cached_property
    def _held(self) -> Array:
        return np.flatnonzero(~self.equations.axes.any(axis=1))

    @cached_property
    def _independent_bread(self) -> Array:
        assert self.independent is not None
        return linear.generalized_inverse(self.independent.information)
