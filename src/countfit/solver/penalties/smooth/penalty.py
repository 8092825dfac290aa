"""The `Penalty` of a model with smooths. It learns its strengths from the rows, and then holds them in any test."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from countfit.design.design import Design
from countfit.design.rows import Rows
from countfit.families import Family
from countfit.numerics.types import Array
from countfit.solver.maximize import Visit
from countfit.solver.newton_run import Optimum
from countfit.solver.objective import PenaltyTerms
from countfit.solver.penalties.base import Penalty
from countfit.solver.penalties.smooth.fitting import SmoothProblem, diagonal_terms, penalties_of, without_columns
from countfit.solver.penalties.smooth.freedom import Smoothing
from countfit.solver.problem import Problem
from countfit.solver.subspace import Subspace


@dataclass(frozen=True, eq=False)
class SmoothPenalty(Penalty):
    """The roughness of each smooth, times a strength that REML chooses.

    `scale` and `expected` are as the options say. Prepared on some rows, it has their `smoothing` and its `optimum`.
    """

    label = "a penalty on roughness that REML chooses"
    information = "the Bayesian covariance, which allows for the bias of smoothing"

    scale: str | float | None = None
    expected: bool = False
    smoothing: Smoothing | None = None
    optimum: Optimum | None = None

    @property
    def df_saved(self) -> float:
        assert self.smoothing is not None
        assert self.optimum is not None
        return float(self.smoothing.shrinkage[: len(self.optimum.free)].sum())

    @property
    def df_added(self) -> float:
        assert self.smoothing is not None
        return self.smoothing.added_df

    def precisions(self, subspace: Subspace) -> Array:
        directions = subspace.direction(np.eye(len(subspace)))
        return np.asarray((directions * self.diagonal) @ directions.T)

    def with_bias(self, sandwich: Array, bread: Array) -> Array:
        """The sandwich plus the part of the Bayesian covariance that is the mean squared bias of smoothing."""
        assert self.smoothing is not None
        if len(bread) != len(self.smoothing.precisions):
            return sandwich
        return np.asarray(sandwich + self.smoothing.scale * (bread * self.smoothing.precisions) @ bread)

    @property
    def diagonal(self) -> Array:
        """(P,): what the squared coefficients are multiplied by."""
        assert self.smoothing is not None
        assert self.optimum is not None
        return self.optimum.likelihood.subspace.direction(self.smoothing.precisions[: len(self.optimum.free)])

    def terms(self, design: Design) -> PenaltyTerms | None:
        """The penalty, with a slope in each dispersion that puts the maximum at its REML estimate."""
        if self.smoothing is None or self.optimum is None:
            return None
        slopes = self.optimum.likelihood.subspace.direction(self.smoothing.slopes[: len(self.optimum.free)])
        return diagonal_terms(self.diagonal, slopes, self.optimum.point)

    @np.errstate(all="ignore")
    def prepare(self, rows: Rows, family: Family) -> tuple[Problem, Self]:
        smooth = SmoothProblem.prepare(rows, family, penalties_of(rows.design, family), self.scale)
        passes, selection = smooth.solve()
        smoothing = smooth.smoothing(passes, selection, self.expected)
        x = selection.best.x
        subspace = passes.likelihood.subspace
        optimum = Optimum(
            passes.likelihood,
            x,
            selection.criterion.setup.scale.constant - selection.best.half_deviance,
            smoothing.penalized_information,
            tuple(Visit(subspace, free, value) for free, value in selection.path),
            -float(smoothing.precisions @ x**2) / 2,
        )
        learned = replace(self, smoothing=smoothing, optimum=optimum)
        return replace(smooth.problem, penalty=learned.terms(rows.design)), learned

    def solve(
        self, problem: Problem, subspace: Subspace | None, start: Array | None, scoring: bool, explore: bool
    ) -> Optimum:
        """The fit itself; or within a smaller subspace, the maximum at its smoothness and its dispersions."""
        assert self.optimum is not None
        if subspace is None or subspace is problem.subspace:
            return self.optimum
        return problem.solve(*self.held(subspace, start), scoring, explore)

    def held(self, subspace: Subspace, start: Array | None) -> tuple[Subspace, Array | None]:
        """The subspace and the start without the dispersions, which are held at their estimates if those are finite."""
        assert self.optimum is not None
        held = [j for j in subspace.design.constant_positions if j in self.optimum.likelihood.subspace.columns]
        smaller = without_columns(subspace, held, self.optimum.point)
        return smaller, None if start is None else start[~np.isin(subspace.columns, held)]
