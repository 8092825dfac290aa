"""The fit of a model with smooths. The usual solver finds starts and limits, and the search chooses the smoothness."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from countfit.design.design import Design
from countfit.design.rows import Rows
from countfit.design.smooths.terms import smooth_terms
from countfit.errors import ConvergenceError, DataError
from countfit.families import Family
from countfit.numerics import linear
from countfit.numerics.types import Array, PerRow
from countfit.solver import starts
from countfit.solver.accumulate import Sums
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton import StepScaling
from countfit.solver.newton_run import Optimum
from countfit.solver.objective import PenaltyTerms
from countfit.solver.penalties.smooth.freedom import Smoothing
from countfit.solver.penalties.smooth.passes import Passes, expected_differs
from countfit.solver.penalties.smooth.restarts import lowest_minimum
from countfit.solver.penalties.smooth.scale import EstimatedScale, KnownScale
from countfit.solver.penalties.smooth.search import FIRST_RADIUS, Search, SearchStart, Selection
from countfit.solver.penalties.smooth.setup import CriterionSetup
from countfit.solver.problem import Problem
from countfit.solver.subspace import Subspace

# The criterion may have other minima if a row's predictor has a larger variance than this. They are sought where
# the rows times the squared coefficients are at most so many.
VAGUE_PREDICTOR = 0.3
MOST_RESTARTED_WORK = 3e7
# How often the search is run again from a limit, or from a higher maximum, that its own result leads to.
MOST_RESTARTS = 3
# Another maximum must be higher by this much, in units of the scale.
HIGHER = 1e-3
# A dispersion in which the criterion has less curvature than this may be at its limit.
VANISHED_CURVATURE = 1e-4
# REML moves the logarithm of a dispersion by less than this from its maximum likelihood.
DISPERSION_SHIFT = 1.0


def penalties_of(design: Design, family: Family) -> Array:
    """(J, P): what each penalty multiplies the squared coefficients by."""
    rows = []
    for term in smooth_terms(design, family):
        rows.append(np.zeros((len(term.basis.penalties), design.size)))
        rows[-1][:, term.positions] = term.basis.penalties
    return np.vstack(rows)


def diagonal_terms(precisions: Array, slopes: PerRow = 0.0, centre: PerRow = 0.0) -> PenaltyTerms:
    """The penalty with this diagonal (P,), and with these `slopes` at `centre`."""
    return PenaltyTerms(partial(_diagonal_at, precisions, slopes, centre), precisions > 0)


def without_columns(subspace: Subspace, columns: Sequence[int], point: Array) -> Subspace:
    """The subspace in which any of these coefficients that are free are held at their values in `point`."""
    is_held = np.isin(subspace.columns, columns)
    if not is_held.any():
        return subspace
    origin = subspace.origin.copy()
    origin[subspace.columns[is_held]] = point[subspace.columns[is_held]]
    return subspace.select(~is_held).moved_to(origin)


@dataclass(frozen=True, eq=False)
class SmoothProblem:
    """A `problem` with the `penalties` (J, P) of its smooths. `scale` is the option of that name."""

    problem: Problem
    penalties: Array
    scale: str | float | None

    @classmethod
    def prepare(cls, rows: Rows, family: Family, penalties: Array, scale: str | float | None) -> "SmoothProblem":
        problem = Problem.prepare(rows, family, diagonal_terms(penalties.sum(axis=0)))
        if len(problem.aliased):
            sizes = problem.subspace.direction(problem.sensitivity)
            for term in smooth_terms(rows.design, family):
                if not sizes[term.positions].any():
                    raise DataError(f"{term.label} is zero in every row, as its by= is. Take it out.")
        return cls(problem, penalties, scale)

    def solve(self, is_rough: bool = False) -> tuple[Passes, Selection]:
        """The chosen smoothness, with the passes of the likelihood that it belongs to. A start may be rough."""
        passes, selection = self._from_samples() or self._from_constants(is_rough)
        for _ in range(MOST_RESTARTS):
            if (other := self._other_maximum(passes, selection)) is None:
                break
            optimum, held = other
            if (found := self._from_optimum(optimum, selection.next_start, held)) is None:
                break
            passes, selection = found
        return passes, selection

    def smoothing(self, passes: Passes, selection: Selection, expected: bool) -> Smoothing:
        """The degrees of freedom and the information. Large data spare a pass if the last one gives that."""
        x = selection.best.x
        if self.takes_expected(passes, selection, expected):
            return Smoothing.at(selection, passes.expected_information(x))
        return Smoothing.at(selection, passes.sums(x).information if len(self.problem.subsamples) == 1 else None)

    def takes_expected(self, passes: Passes, selection: Selection, is_asked: bool) -> bool:
        """Whether errors need an expected information. As in mgcv they have it, but with a zero part only if asked."""
        free = selection.best.x[: len(passes.likelihood.subspace)]
        is_wanted = is_asked or not self.problem.family.has_zero_part
        return is_wanted and expected_differs(self.problem.subsamples[0], passes.likelihood, free)

    def search(
        self,
        passes: Passes,
        free: Array,
        start: SearchStart,
        log_det_slopes: Array | None = None,
        is_rough: bool = False,
    ) -> Selection | None:
        """The search from these free coefficients."""
        setup = self.setup(passes.likelihood.subspace, self._scale(passes, free))
        return Search(passes, setup, self.scaling(passes.likelihood), start).run(free, log_det_slopes, is_rough)

    # The coordinates

    def setup(self, subspace: Subspace, scale: KnownScale) -> CriterionSetup:
        is_dispersion = np.isin(subspace.columns, self._dispersions)
        penalties = np.where(subspace.columns >= 0, self.penalties[:, subspace.columns], 0.0)
        return CriterionSetup(
            np.flatnonzero(~is_dispersion), np.flatnonzero(is_dispersion), penalties[:, ~is_dispersion], scale
        )

    def scaling(self, likelihood: Likelihood) -> StepScaling:
        """The step scaling from the smallest sample, in which a smooth of a rare level may have no rows."""
        scales = replace(self.problem.scales, scaling_sample=self.problem.subsamples[0])
        scaling = scales.scaling(likelihood)
        is_unseen = scaling.cap_units == 0
        return replace(scaling, sensitivity=scaling.sensitivity + is_unseen, cap_units=scaling.cap_units + is_unseen)

    def with_own_axes(self, likelihood: Likelihood, freed: Sequence[int] = ()) -> Likelihood:
        """The likelihood in coordinates that the search can use, with the `freed` dispersions among them."""
        subspace = self.problem.subspace
        if likelihood.limit:
            subspace = _with_own_axes(likelihood.subspace, self._is_penalized, freed, self._dispersions)
        return replace(likelihood, subspace=subspace)

    @property
    def _is_penalized(self) -> Array:
        return np.asarray(self.penalties.any(axis=0))

    @property
    def _dispersions(self) -> list[int]:
        return self.problem.subspace.design.constant_positions

    def _scale(self, passes: Passes, free: Array) -> KnownScale:
        """The scale in the criterion. A family with a dispersion of its own has no use for an estimated one."""
        family = self.problem.family
        if isinstance(self.scale, int | float):
            return KnownScale(float(self.scale))
        if not (self.scale or family.quasi or family.free_scale) or family.extra or not family.has_deviance:
            return KnownScale()
        return EstimatedScale.of(passes.rows, passes.likelihood, free, self.problem.scales.loglik_scale)

    # Starts

    def _from_samples(self) -> tuple[Passes, Selection] | None:
        """The selection on large data, each sample starting from the last; None unless all of them are ordinary."""
        first, *larger = self.problem.subsamples
        if not larger:
            return None
        scales = replace(self.problem.scales, scaling_sample=first)
        small = replace(self, problem=replace(self.problem, subsamples=[first], scales=scales))
        try:
            passes, found = small._from_constants(is_rough=True)
        except ConvergenceError:
            return None
        if passes.likelihood.has_limit:
            return None
        selection: Selection | None = found
        for rows in larger:
            if selection is None:
                return None
            passes = Passes(rows, passes.likelihood)
            start = selection.next_start._replace(radius=FIRST_RADIUS, is_floored=False)
            selection = self.search(
                passes, selection.best.x, start, selection.criterion.log_det_slopes, rows is not larger[-1]
            )
        return None if selection is None else (passes, selection)

    def _from_constants(self, is_rough: bool = False) -> tuple[Passes, Selection]:
        """The selection from strengths that leave about half of each smooth's degrees of freedom."""
        problem = self.problem
        sample = problem.subsamples[0]
        likelihood = problem.likelihood_on(problem.subspace)
        free = self._constant_start(likelihood)
        curvatures = likelihood.evaluate(sample, free).information.diagonal() * (problem.rows.count / sample.count)
        middle = self.setup(problem.subspace, KnownScale()).middle(np.nan_to_num(curvatures, posinf=0.0, neginf=0.0))
        failures: list[ConvergenceError] = []
        # Once one start has shown the estimates to be finite, no other needs the usual solver to look for a limit.
        is_finite: list[bool] = []

        def attempt(start: SearchStart) -> tuple[Passes, Selection] | None:
            if not (problem.family.multimodal or likelihood.bounds):
                passes = Passes(problem.rows, likelihood)
                selection = self.search(passes, free, start, None, is_rough)
                if selection is not None:
                    is_finite.append(True)
                    return passes, selection
            if any(is_finite):
                return None
            try:
                for optimum, held in self._starting_maxima(start.strengths, problem.subspace.point(free)):
                    if found := self._from_optimum(optimum, start, held, is_rough):
                        return found
            except ConvergenceError as error:
                failures.append(error)
            return None

        if found := lowest_minimum(attempt, middle, lambda *found: not is_rough and self.is_doubtful(*found)):
            return found
        raise failures[0] if failures else _no_smoothness(problem.family)

    def is_doubtful(self, passes: Passes, selection: Selection) -> bool:
        """Whether some row's predictor is so vague that the likelihood is far from quadratic, in small data."""
        size = len(passes.likelihood.subspace)
        if self.problem.family.is_continuous or passes.rows.count * size**2 > MOST_RESTARTED_WORK:
            return False
        setup = selection.criterion.setup
        covariance = np.zeros((size, size))
        covariance[setup.coefficients[:, None], setup.coefficients] = linear.inverse(selection.best.factor)
        return passes.largest_variance(covariance * setup.scale_at(selection.best.parameters)) > VAGUE_PREDICTOR

    def _constant_start(self, likelihood: Likelihood) -> Array:
        """The start with constant predictors, at which every smooth is flat."""
        problem = self.problem
        subspace = problem.subspace
        intercepts = subspace.design.intercepts
        point = np.zeros(subspace.design.size)
        if all(j in subspace.columns for j in intercepts):
            point[np.array(intercepts)] = problem.levels
        else:
            others = subspace.split(self._is_penalized)[1]
            point = others.point(
                starts.constant_start(problem.subsamples[0], problem.likelihood_on(others), problem.levels)
            )
        return starts.inside_domain(problem.rows, likelihood, subspace.coordinates(point), problem.scales)

    # Limits and other maxima

    def _maximum(self, strengths: Array, point: Array, held: Sequence[int]) -> Optimum:
        """The usual solver's maximum at these log strengths, from this point and with these coefficients held there."""
        problem = replace(self.problem, penalty=diagonal_terms(np.exp(strengths) @ self.penalties))
        subspace = without_columns(problem.subspace, held, point)
        return problem.solve(subspace, subspace.coordinates(point))

    def _starting_maxima(self, strengths: Array, point: Array) -> Iterator[tuple[Optimum, Sequence[int]]]:
        """Maxima from which to search, each with the dispersions that it held.

        The search can't take a limit, and whether zero inflation vanishes depends on the dispersion, which REML moves.
        So a family with both is also started from the dispersion's own maximum, and from either side of that.
        """
        held = self._dispersions
        yield self._maximum(strengths, point, held), held
        if not (held and self.problem.family.has_zero_part):
            return
        optimum = self._maximum(strengths, point, ())
        yield optimum, ()
        for shift in (-DISPERSION_SHIFT, DISPERSION_SHIFT):
            moved = point.copy()
            moved[held] = optimum.point[held] + shift
            yield self._maximum(strengths, moved, held), held

    def _from_optimum(
        self, optimum: Optimum, start: SearchStart, held: Sequence[int] = (), is_rough: bool = False
    ) -> tuple[Passes, Selection] | None:
        """The selection from the usual solver's maximum, at any limit that it took. It frees the `held` ones."""
        likelihood = optimum.likelihood
        if likelihood.active_tolerance:
            return None
        passes = Passes(self.problem.rows, self.with_own_axes(likelihood, held))
        selection = self.search(passes, passes.likelihood.subspace.coordinates(optimum.point), start, None, is_rough)
        return None if selection is None else (passes, selection)

    def _other_maximum(self, passes: Passes, selection: Selection) -> tuple[Optimum, list[int]] | None:
        """A maximum at the chosen smoothness that the search can't reach, with the dispersions that it held.

        It is at a dispersion's limit, or on another peak.
        """
        criterion, best, *_ = selection
        setup = criterion.setup
        subspace = passes.likelihood.subspace
        strengths = best.parameters[: len(self.penalties)]
        point = subspace.point(best.x[: len(subspace)])
        free = subspace.columns[setup.dispersions]
        curvatures = np.abs(criterion.sums.information.diagonal()[setup.dispersions]) / self.problem.scales.weight
        with suppress(ConvergenceError):
            if (curvatures < VANISHED_CURVATURE).any():
                held = free[curvatures >= VANISHED_CURVATURE].tolist()
                optimum = self._maximum(strengths, point, held)
                if not np.isin(free[curvatures < VANISHED_CURVATURE], optimum.likelihood.subspace.columns).all():
                    return optimum, held
            if self.problem.family.multimodal and len(self.problem.subsamples) == 1 and len(best.x) == len(subspace):
                optimum = self._maximum(strengths, point, free.tolist())
                if optimum.value > setup.scale.constant - best.half_deviance + HIGHER * setup.scale_at(best.parameters):
                    return optimum, free.tolist()
        return None


def _diagonal_at(precisions: Array, slopes: PerRow, centre: PerRow, point: Array) -> Sums:
    pull = precisions * point
    # The slope levels off, or it would outweigh a likelihood that does so on the way to a dispersion's limit.
    distance = np.tanh(point - centre)
    slope = slopes * (1 - distance**2)
    value = float(pull @ point / 2 + np.sum(slopes * distance))
    return Sums(-value, -pull - slope, np.diag(precisions - 2 * slope * distance))


def _with_own_axes(
    subspace: Subspace, is_penalized: Array, freed: Sequence[int], dispersions: Sequence[int]
) -> Subspace:
    """The subspace with the `freed` coefficients added, in which those that are penalized are axes of their own."""
    directions = subspace.direction(np.eye(len(subspace)))
    is_axis = is_penalized.copy()
    is_axis[[*freed, *(j for j in dispersions if j in subspace.columns)]] = True
    is_mixed = directions[:, is_axis].any(axis=1)
    others = directions[~is_mixed]
    if directions[is_mixed][:, ~is_axis].any():
        rest = directions * ~is_axis
        others = linear.row_and_null_space(rest / (np.abs(rest).max(axis=1, keepdims=True) + linear.LEAST_NORM))[0]
        others[:, is_axis] = 0.0
    axes = np.eye(len(is_axis))[is_axis]
    return Subspace.spanning(subspace.design, subspace.origin * ~is_axis, np.vstack([others, axes]))


def _no_smoothness(family: Family) -> ConvergenceError:
    if family.parts[0].bounded:
        return ConvergenceError(
            f"Under the {family.link.name} link the mean reaches the edge of its range, where smoothness can't be "
            f"chosen. Use the {family.links[0]} link, or ns() in place of the smooths."
        )
    return ConvergenceError(
        "The data say too little to choose the smoothness. Use plain terms in place of smooths, or a simpler family."
    )
