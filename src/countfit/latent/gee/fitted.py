"""A fitted GEE: its working correlation, its notes and its QIC."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from countfit.design.rows import Block, Rows
from countfit.errors import counted
from countfit.families.outcome import product
from countfit.latent.base import Latent
from countfit.latent.gee.correlations import Independence
from countfit.latent.gee.saving import write_gee
from countfit.latent.gee.scores import SolvedEquations
from countfit.latent.state import FitState
from countfit.latent.working_variance import WorkingVariance
from countfit.notes import Note
from countfit.numerics.types import Array
from countfit.solver.constrained import freed
from countfit.solver.likelihood import Likelihood
from countfit.solver.scores import Scores
from countfit.solver.subspace import ProfiledColumns, Subspace


@dataclass(frozen=True, eq=False)
class Gee(Latent):
    """The `working` model of a GEE. A model from a file has no `solved` equations, and has its `saved_qic`."""

    section = "gee"
    qualifier = "by GEE"

    working: WorkingVariance
    solved: SolvedEquations | None = None
    saved_qic: float | None = None

    @classmethod
    def of(cls, solved: SolvedEquations) -> "Gee":
        fitted = solved.root.correlation
        name = solved.rows.design.spec.correlation
        assert name is not None
        value: Any = fitted.value if fitted.name == name else np.nan
        if fitted.steps is not None:
            times = solved.equations.rows.times_at(fitted.steps)
            value = pd.DataFrame(value, times, times)
        grid = solved.equations.rows.grid
        step = grid.in_words() if grid is not None and name == "ar1" else None
        design = solved.rows.design
        clusters = design.groups[design.spec.clusters[0]].level_count
        return cls(WorkingVariance(name, value, solved.root.scale, clusters, step, fitted.noise), solved)

    @property
    def working_variance(self) -> WorkingVariance:
        return self.working

    @np.errstate(all="ignore")
    def qic(self, fit: FitState) -> float | None:
        if self.solved is None:
            return self.saved_qic
        if fit.deviance is None:
            return None
        sandwich = fit.bread @ self.solved.meat @ fit.bread
        saturated = fit.rows.fold(lambda block: _saturated(fit.family.support, block))
        return float(fit.deviance - 2 * saturated + 2 * np.trace(self.solved.root.independent @ sandwich))

    def notes(self, fit: FitState) -> list[Note]:
        solved = self._solved
        notes = []
        if isinstance(solved.root.correlation, Independence) and self.working.name != Independence.name:
            is_single = solved.equations.rows.clusters.sizes.max() == 1
            cause = "Every cluster has one row" if is_single else "The fit is exact"
            notes.append(Note("no_correlation", f"{cause}, so there is no correlation to estimate, and none is used."))
        if (rejected := solved.root.correlation.rejected) is not None:
            message = (
                f"The exchangeable correlation came to {rejected:.3g}, which the largest cluster can't have and chance "
                "explains, so it is taken as zero. The errors hold either way."
            )
            notes.append(Note("zero_correlation", message))
        if exact := solved.rows.count - solved.equations.rows.rows.count:
            message = (
                f"The correlation and the scale leave out {counted(exact, 'row')} fitted exactly at a limit. A GEE has "
                "no test of an infinite estimate; for one, use update(correlation=None)."
            )
            notes.append(Note("exact_rows", message))
        return notes

    # Uncertainty

    def scores(self, fit: FitState) -> Scores:
        return self._solved.along(fit.likelihood)

    def information_columns(self, fit: FitState) -> tuple[Likelihood, Subspace]:
        solved = self._solved
        subspace = fit.likelihood.subspace

        def motion(block: Block) -> Array:
            own = subspace.extend(block)[0].times(solved.equations.axes)
            return np.asarray(solved.decorrelated[:, block.start : block.start + len(block)] - own)

        return fit.likelihood, ProfiledColumns.of(subspace, motion)

    def effective_clusters(self, fit: FitState, contrasts: Array) -> Array:
        root = self._solved.root
        directions = contrasts @ fit.bread
        squares = self._solved.equations.squared_shares(root.correlation, root.rows, directions)
        return np.asarray(np.einsum("qf,qf->q", directions, contrasts) ** 2 / squares)

    @np.errstate(all="ignore")
    def unrestricted_score(self, fit: FitState) -> tuple[Array, Array]:
        solved = self._solved.along(freed(fit.optimum, fit.problem.subspace))
        return solved.equations.gradient(solved.root.correlation, solved.root.rows), solved.information

    def about_maximum(self, fit: FitState) -> None:
        return None

    def simulate(self, fit: FitState, rows: Rows, rng: np.random.Generator, n: int) -> Array:
        raise self.working.lacks("a simulation needs a distribution")

    def write(self, fit: FitState) -> dict[str, Any]:
        return write_gee(self.working, self.qic(fit))

    @property
    def _solved(self) -> SolvedEquations:
        assert self.solved is not None
        return self.solved


def _saturated(support: str, block: Block) -> float:
    """The quasi-likelihood at means equal to the responses, with the constants of McCullagh and Nelder's table."""
    y = block.outcome.y
    if support == "counts":
        each = xlogy(y, y) - y
    elif support == "trials":
        each = xlogy(y, y) + xlogy(1 - y, 1 - y)
    elif support == "positive":
        each = -1 - np.log(y)
    else:
        return 0.0
    return float(product(each, block.outcome.multiplier).sum())
