"""Proximal Newton steps for one fit, written so that several fits can share each pass over the rows.

A fit is a generator: it yields a point, and is sent the `Evaluation` there. `run_together` drives any number of them.
"""

from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from countfit.design.rows import UNTHREADED_CELLS
from countfit.errors import ConvergenceError
from countfit.families import Family
from countfit.numerics.threads import ordered_map
from countfit.numerics.types import Array
from countfit.solver import starts
from countfit.solver.likelihood import Likelihood
from countfit.solver.penalties.elastic_net import kernels, tolerances
from countfit.solver.penalties.elastic_net.dense_ridge import DenseRidge
from countfit.solver.penalties.elastic_net.dual import DualRidge
from countfit.solver.penalties.elastic_net.information import Information, InformationForm
from countfit.solver.penalties.elastic_net.passes import Evaluation, FoldedRows
from countfit.solver.penalties.elastic_net.standardization import Standardization
from countfit.solver.problem import Problem
from countfit.solver.subspace import Subspace

Result = TypeVar("Result")
Steps: TypeAlias = Generator[Array, Evaluation, Result]

# A step takes in at most this many new coefficients, or as many as it has. From a cold start, most would leave again.
NEW_COEFFICIENTS = 100
# A coefficient whose slope is within this share of its threshold may pass it during the step.
NEAR_THRESHOLD = 0.9


def likelihood_of(folded: FoldedRows, problem: Problem) -> Likelihood:
    """The likelihood in all the coefficients, with the first barrier if the link is bounded."""
    likelihood = problem.likelihood_on(Subspace.whole(folded.design))
    barrier = tolerances.BARRIERS[0] * problem.scales.row_loglik_scale
    return replace(likelihood, barrier=barrier) if likelihood.bounds else likelihood


class Descent:
    """One fit on its way to the optimum for a strength, from that for the last one.

    It leaves out the rows of `fold`. `anchor` is as in `tolerances.FOLD_ANCHOR`. A `dense_ridge` solves its steps.
    """

    def __init__(
        self,
        form: InformationForm,
        likelihood: Likelihood,
        fold: int,
        columns: Standardization,
        l1_ratio: float,
        anchor: float,
        dense_ridge: DenseRidge | None = None,
    ) -> None:
        self.form = form
        self.likelihood = likelihood
        self.fold = fold
        self.columns = columns
        self.l1_ratio = l1_ratio
        self.is_penalized = columns.factors > 0
        self.can_move = ~columns.is_idle & (columns.squares > 0)
        self.start, self.unit, self._value_size = _start(form.folded, likelihood.family, fold, columns)
        self.point = self.start
        # Whether the last call of `converge` gave up.
        self.has_failed = False
        self._dual = None if l1_ratio else DualRidge.of(form, columns.factors**2, self.can_move)
        self._dense_ridge = dense_ridge
        self._anchor = anchor
        self._information: Information | None = None
        self._extra_steps = 0
        self._last_move = np.zeros(len(self.start))

    def begin(self, problem: Problem) -> Steps[None]:
        """Evaluate the starting point. Nothing else can be asked for before this."""
        yield from self.evaluate_again()
        if not np.isfinite(self.here.value) and self.form.folded.design is problem.rows.design:
            # Under a bounded link, an offset can make the constant start invalid.
            self.start = problem.subspace.point(problem.constant_start(problem.likelihood_on(problem.subspace)))
            self.point = self.start
            yield from self.evaluate_again()
        if not np.isfinite(self.here.value):
            raise ConvergenceError(
                "The penalized fit has no valid start, as some mean is impossible where the coefficients are zero. "
                "Keep the intercept, or use the default link."
            )
        self.information()
        self._anchors = np.where(self.is_penalized, 0.0, self._anchor / self.columns.nobs * self.sizes)

    def evaluate_again(self) -> Steps[None]:
        self.here = yield self.point

    def information(self) -> Information:
        """The information at this point, or at a recent one if that still serves."""
        if self._information is None:
            folded = self.form.folded
            self._information = self.form.at(folded.curvatures(self.likelihood, self.point, self.fold))
            self._extra_steps = 0
            totals = np.repeat(self._information.totals, [layout.size for layout in folded.design.layouts])
            # Roughly each coefficient's information.
            self.sizes = np.maximum(totals * self.columns.spreads, np.finfo(float).tiny ** 0.5)
        return self._information

    def forget_information(self) -> None:
        self._information = None

    def set_strength(self, strength: float) -> None:
        """Take the penalty of this strength. Under an infinite one, only the free coefficients move."""
        factors = self.columns.factors
        self.total = total = 0.0 if strength == np.inf else strength * self.columns.weight
        self.l1 = total * self.l1_ratio * factors
        self.l2 = total * (1 - self.l1_ratio) * factors * factors + self._anchors
        self._is_open = self.can_move & ~self.is_penalized if strength == np.inf else self.can_move

    @property
    def dual(self) -> DualRidge | None:
        """What solves a step's equations in the rows, for a ridge on more columns than rows."""
        return self._dual if self.total else None

    def largest_threshold(self) -> float:
        """From the null fit, the least strength at which a lasso leaves every penalized coefficient at zero."""
        own = self.is_penalized & self.can_move
        return float(
            np.max(np.abs(self.here.gradient[own]) / self.columns.factors[own], initial=0) / self.columns.weight
        )

    def penalty(self, point: Array) -> float:
        gap = point - self.start
        return float(self.l1 @ np.abs(point) + self.l2 @ (gap * gap) / 2)

    def converge(self, tolerance: float, share: float, most_steps: int) -> Steps[float]:
        """Step until the violation is below `tolerance`, or this share of the first. Return what is left of it.

        Nearly collinear columns can hide a large gain behind a small violation. So with a share, `tolerance` stops
        it only if the next step would gain no more than that.
        """
        origin = self.point
        slope, violation = self._conditions()
        enough = tolerance * self.unit
        target = max(share * violation, tolerances.LEAST_SHARE * enough) if share else enough
        guess = self._last_move if share else None
        of_target = tolerances.INNER_SHARE_OF_TARGET if self.form.is_costly else tolerances.ROUGH_SHARE_OF_TARGET
        least = violation
        stalled = 0
        for step in range(most_steps):
            if violation <= target or stalled >= tolerances.STALLED_STEPS:
                break
            inner = max(of_target * target, tolerances.INNER_SHARE_OF_PRESENT * violation)
            was_fresh = self._information is None
            objective = self.here.value - self.penalty(self.point)
            proposal = self._proposal(slope, inner, None if step else guess)
            if violation <= enough and self._twice_gain(slope, proposal) <= enough:
                break
            halvings = yield from self._search(proposal, objective)
            before = violation
            slope, violation = self._conditions()
            has_gained = self.here.value - self.penalty(self.point) > objective + self._rounding
            stalled = 0 if has_gained or violation < tolerances.PROGRESS * least else stalled + was_fresh
            least = min(least, violation)
            self._extra_steps += violation > max(target, enough) or not self.form.is_costly
            is_slow = violation > max(target, enough, tolerances.SLOW_CONTRACTION * before)
            if halvings or is_slow or self._extra_steps >= tolerances.EXTRA_STEPS:
                self._information = None
        self._last_move = self.point - origin
        self.has_failed = not violation <= max(target, enough)
        return violation / max(self.unit, self._rounding)

    @property
    def _rounding(self) -> float:
        return tolerances.VALUE_ROUNDING * (abs(self.here.value) + self._value_size * self.columns.nobs)

    def _conditions(self) -> tuple[Array, float]:
        """The slope of the objective without its L1 part, and the violation."""
        point = self.point
        slope = self.here.gradient - self.l2 * (point - self.start)
        left = np.where(point == 0, np.maximum(np.abs(slope) - self.l1, 0.0), slope - np.copysign(self.l1, point))
        return slope, float((left * self._is_open) @ (left / self.sizes))

    def _twice_gain(self, slope: Array, proposal: Array) -> float:
        """Twice what the local quadratic gains at its optimum, which is the gain to first order."""
        return float(slope @ (proposal - self.point) - self.l1 @ (np.abs(proposal) - np.abs(self.point)))

    def _proposal(self, slope: Array, tolerance: float, guess: Array | None) -> Array:
        """The optimum of the local quadratic, over the coefficients that aren't zero or are about to leave it."""
        point = self.point
        if self._dense_ridge is not None and self.total:
            sizes = np.where(self._is_open, self.sizes, np.inf)
            return point + self._dense_ridge.solved(self.information().weights, self.l2, slope, sizes, guess, tolerance)
        if self.dual is not None:
            return point + self.dual.solved(self.information().weights, self.total, self.l2, slope)
        is_active = self._is_open & ((point != 0) | (self.l1 == 0))
        working = np.flatnonzero(is_active)
        near = np.flatnonzero(self._is_open & ~is_active & (np.abs(slope) > NEAR_THRESHOLD * self.l1))
        if len(near) > (most := max(NEW_COEFFICIENTS, len(working))) and not self.form.is_costly:
            near = near[np.argpartition(self.l1[near] / np.abs(slope[near]), most)[:most]]
        working = np.concatenate([working, near])
        origin = point[working]
        moved = origin.copy()
        if guess is not None:
            # Along a path, each move is much like the last.
            moved += guess[working]
            moved[moved * origin <= 0] = 0.0
        matrix = self.information().matrix
        terms = self.l1[working], self.l2[working], self.sizes[working]
        kernels.descend(matrix, working, slope[working], origin, moved, *terms, tolerance)
        proposal = point.copy()
        proposal[working] = moved
        return proposal

    def _search(self, proposal: Array, objective: float) -> Steps[int]:
        """Move to the proposal, or to the first point on halving the step that is no worse. Return the halvings."""
        for halvings in range(tolerances.MOST_HALVINGS):
            there = yield proposal
            is_no_worse = there.value - self.penalty(proposal) >= objective - self._rounding
            if is_no_worse and np.isfinite(there.gradient.sum()):
                self.point = proposal
                self.here = there
                return halvings
            # A step of absurd length, as from an information of nearly zero, is cut faster.
            proposal = self.point + (proposal - self.point) * (0.5 if halvings < 4 else 0.1)
        return tolerances.MOST_HALVINGS


def run_together(descents: Sequence[Descent], runs: Sequence[Steps[Result]]) -> list[Result]:
    """The results of one run for each of these fits to the same rows. Each pass serves all that haven't ended."""
    folded = descents[0].form.folded
    is_large = folded.rows.count * folded.design.cells_per_row > UNTHREADED_CELLS
    results: dict[int, Result] = {}

    def advanced(sent: dict[int, Any], f: int) -> Array | None:
        try:
            return runs[f].send(sent[f])
        except StopIteration as stop:
            results[f] = stop.value
            return None

    sent: dict[int, Any] = dict.fromkeys(range(len(runs)))
    while True:
        mapper = ordered_map if is_large else map
        proposals = zip(sent, mapper(partial(advanced, sent), list(sent)), strict=True)
        if not (points := {f: point for f, point in proposals if point is not None}):
            return [results[f] for f in range(len(runs))]
        likelihood = descents[next(iter(points))].likelihood
        found = folded.evaluate(likelihood, np.array(list(points.values())), [descents[f].fold for f in points])
        sent = dict(zip(points, found, strict=True))


def _start(folded: FoldedRows, family: Family, fold: int, columns: Standardization) -> tuple[Array, float, float]:
    """The point with only the intercepts, from the fit's own rows, and two sizes of a row's log-likelihood there.

    The first is what a gain is judged against, and the second what its rounding is a share of.
    """
    obs, offsets = folded.sample_outcome(fold)
    point = np.zeros(folded.design.size)
    levels = starts.constants(family, obs, offsets)
    for k, (j, value) in columns.intercepts.items():
        point[j] = levels[k] / value
    weight = 1.0 if obs.precision is None else float(np.median(obs.precision))
    unit = typical = family.typical_information(obs)
    if family.free_scale:
        # A response may vary little for its size, as a year does.
        eta = [level if offset is None else level + offset for level, offset in zip(levels, offsets, strict=True)]
        spread = obs.average(family.deviance(obs, eta))
        unit = spread if tolerances.LEAST_SPREAD * typical < spread < typical else typical
    return point, unit * weight, float(np.sqrt(unit * typical)) * weight
