"""A fitted GEE: its working correlation, and the bread and scores of its sandwich."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from countfit.design.design import Design
from countfit.design.rows import Block, MemoryRows, Rows
from countfit.entries import Entry
from countfit.errors import counted
from countfit.families.outcome import product
from countfit.latent.base import Latent
from countfit.latent.gee.correlations import CORRELATIONS, MOST_TIMES, Independence
from countfit.latent.gee.equations import Equations, GeeRoot
from countfit.latent.state import FitState
from countfit.latent.working_variance import WorkingVariance
from countfit.notes import Note
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver.constrained import freed
from countfit.solver.leverage import Leverage
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum
from countfit.solver.scores import ClusterProducts, RowScores, Scores
from countfit.solver.subspace import ProfiledColumns, Subspace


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
            totals = totals / self.equations.rows.stretches.copies[:, None]
            scores[:, held] = totals @ self._independent_bread[:, held] @ self.information[np.ix_(held, held)]
        return scores

    @cached_property
    def meat(self) -> Array:
        return np.asarray((self.cluster_scores.T * self.equations.rows.stretches.copies) @ self.cluster_scores)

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
            is_single = solved.equations.rows.stretches.sizes.max() == 1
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

    # The model file

    def write(self, fit: FitState) -> dict[str, Any]:
        value = self.working.correlation
        written: dict[str, Any] = {"correlation": value, "step": self.working.step, "qic": self.qic(fit)}
        if isinstance(value, pd.DataFrame):
            times = value.index
            kind = "number" if times.dtype.kind in "if" else "date" if times.dtype.kind == "M" else "duration"
            values = times.to_numpy() if kind == "number" else times.to_numpy().astype(np.int64)
            written |= {"correlation": value.to_numpy(), "times": values, "time_kind": kind}
        return written | {"scale": self.working.scale, "clusters": self.working.clusters}

    @classmethod
    def read(cls, entry: Entry, design: Design) -> tuple["Gee", dict[str, Any]]:
        name = design.spec.correlation
        assert name in CORRELATIONS
        value: Any
        if entry["times"]:
            times = _read_times(entry, design)
            value = pd.DataFrame(entry["correlation"].array(len(times), len(times), finite=False), times, times)
        else:
            value = entry["correlation"].number()
        step = entry["step"].text() if entry["step"] else None
        working = WorkingVariance(name, value, entry["scale"].number(), entry["clusters"].whole(), step)
        return cls(working, None, entry["qic"].number() if entry["qic"] else None), {}

    @property
    def _solved(self) -> SolvedEquations:
        assert self.solved is not None
        return self.solved


def _read_times(entry: Entry, design: Design) -> pd.Index:
    """The labels of an unstructured correlation. Dates and durations are saved in microseconds."""
    values = entry["times"].array(None)
    types = {"number": None, "date": "M8[us]", "duration": "m8[us]"}
    if "time" not in design.spec.inputs or len(values) > MOST_TIMES or entry["time_kind"].text() not in types:
        raise entry["times"].damaged("are not those of an unstructured correlation")
    dtype = types[entry["time_kind"].text()]
    if (values == np.rint(values)).all() and (np.abs(values) < 2.0**63).all():
        values = values.astype(np.int64)
    return pd.Index(
        values if dtype is None else values.astype(np.int64).astype(dtype), name=design.spec.inputs["time"].label
    )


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
