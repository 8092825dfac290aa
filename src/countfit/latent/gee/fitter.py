"""The fitter of a GEE: the independence fit, and from there the estimating equations."""

from dataclasses import dataclass, replace

import numpy as np

from countfit.design.rows import Block, MemoryRows
from countfit.entries import Entry
from countfit.errors import DataError
from countfit.latent.fitter import Fitter, Saved, Solution
from countfit.latent.gee.clusters import SortedRows
from countfit.latent.gee.equations import Equations
from countfit.latent.gee.exchangeable import Exchangeable, ExchangeableOrZero
from countfit.latent.gee.fitted import Gee
from countfit.latent.gee.kinds import CORRELATIONS
from countfit.latent.gee.saving import read_gee
from countfit.latent.gee.scores import SolvedEquations
from countfit.numerics.types import Array
from countfit.solver.likelihood import Likelihood
from countfit.solver.recession import RecessionCone
from countfit.solver.subspace import Subspace

# Past this share of the clusters, the correction for the noise of a correlation no longer holds the level.
MOST_NOISE = 0.3


@dataclass(frozen=True, eq=False)
class GeeFitter(Fitter):
    """A GEE on some rows. The independence fit finds aliasing, separation and any dispersion parameter."""

    @np.errstate(all="ignore")
    def solve(
        self, subspace: Subspace | None = None, start: Array | None = None, scoring: bool = False, explore: bool = True
    ) -> Solution:
        rows = self.problem.rows
        assert isinstance(rows, MemoryRows)
        assert rows.design.spec.correlation is not None
        independent = self.problem.solve(subspace, start, scoring, explore)
        likelihood = independent.likelihood
        if likelihood.active_tolerance:
            raise DataError(
                f"Some means are on the edge of what the {likelihood.family.link.name} link allows, where the "
                f"estimating equations have no solution. Use the {likelihood.family.links[0]} link, or cluster= "
                "without correlation=."
            )
        equations = Equations.of(SortedRows.of(rows, _varying(rows, likelihood)), likelihood)
        kind = CORRELATIONS[rows.design.spec.correlation]
        if kind is Exchangeable and self.settings.correct:
            kind = ExchangeableOrZero
        root = equations.solve(kind, independent.free)
        if self.settings.correct and root.correlation.noise > MOST_NOISE:
            raise DataError(
                f"{len(equations.rows.clusters):,} clusters are too few for an unstructured correlation of so "
                "many times: its noise would make the tests reject too often. "
                'Use correlation="exchangeable" or "ar1"; correct=False gives the textbook\'s fit.'
            )
        solved = SolvedEquations(rows, equations, root, independent)
        optimum = replace(independent, free=root.free, value=np.nan, information=solved.information, visits=root.visits)
        return Solution(self, optimum, Gee.of(solved))

    @staticmethod
    def read(entry: Entry, likelihood: Likelihood, aliases: RecessionCone) -> Saved:
        working, qic = read_gee(entry, likelihood.subspace.design)
        return Saved(likelihood, Gee(working, saved_qic=qic), {})


def _varying(rows: MemoryRows, likelihood: Likelihood) -> Array | None:
    """The mask of the rows that no infinite estimate fits exactly; None for all. Only those have a correlation."""

    def of_block(block: Block) -> Array:
        return np.broadcast_to(likelihood.divergence_rate(block)[0] == 0, len(block))

    if not len(likelihood.limit.directions):
        return None
    is_varying = rows.collect(of_block)
    if not is_varying.any():
        raise DataError(
            "The model fits every row exactly, with infinite estimates, so there is no correlation to estimate. "
            "Use cluster= without correlation=."
        )
    return None if is_varying.all() else is_varying
