"""Newton's method on many small models at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from countfit.families import Family, Outcome
from countfit.families.outcome import product
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver.newton import FIRST_STEP_LIMIT, rounding
from countfit.solver.tolerances import LEAST_BATCHED_DIAGONAL, LEAST_CURVATURE, STEP_TOLERANCE

MOST_PASSES = 30
# On the way to a limit, each pass gains only a fixed share of what is left.
MOST_PASSES_TO_LIMIT = 100
# A supremum is reached when a step promises less than this, in units of one row's log-likelihood.
LEAST_GAIN = 1e-10
# An eigenvalue of the scaled information is known only to about this.
CURVATURE_ROUNDING = 1e-15
# Down the tail of an exponential, every Newton step is within this of one.
TAIL_STEP_GAP = 0.3


@dataclass(frozen=True)
class Stack:
    """A stack of B models of n rows each. A shorter one is padded with copies of its own rows, which are not `used`.

    Each predictor has a matrix (B, p, n), or (1, p, n) if all share it. The rest is flat, (B * n,), so that a family
    sees one ordinary block. `held` gives some predictors one value, whatever their coefficients.
    """

    matrices: Sequence[Array]
    offsets: Sequence[Array | None]
    outcome: Outcome
    used: Array
    held: tuple[tuple[int, float], ...] = ()

    def take(self, models: Array) -> "Stack":
        """The stack of the `models` at these increasing positions."""
        if len(models) == len(self.used):
            return self
        length = self.used.shape[1]
        cells = (models[:, None] * length + np.arange(length)).ravel()
        return Stack(
            [matrix if len(matrix) == 1 else matrix[models] for matrix in self.matrices],
            [None if offset is None else offset[cells] for offset in self.offsets],
            self.outcome.take(cells),
            self.used[models],
            self.held,
        )

    @cached_property
    def spans(self) -> list[slice]:
        ends = np.cumsum([matrix.shape[1] for matrix in self.matrices]).tolist()
        return [slice(end - matrix.shape[1], end) for end, matrix in zip(ends, self.matrices, strict=True)]

    def predictors(self, free: Array) -> list[PerRow]:
        """The linear predictors (B * n,) at the coefficients (B, P)."""
        eta: list[PerRow] = []
        for matrix, span, offset in zip(self.matrices, self.spans, self.offsets, strict=True):
            value = (free[:, span] @ matrix[0] if len(matrix) == 1 else free[:, None, span] @ matrix).ravel()
            eta.append(value if offset is None else value + offset)
        for k, level in self.held:
            eta[k] = np.float64(level)
        return eta

    def totals(self, values: PerRow) -> Array:
        """The sums (B,) over each model's rows."""
        return np.sum(self._by_model(values), axis=1)

    def sums(self, jet: Jet) -> tuple[Array, Array, Array]:
        """The value (B,), gradient (B, P) and information (B, P, P)."""
        count = len(self.used)
        size = self.spans[-1].stop
        value = np.zeros(count)
        gradient = np.zeros((count, size))
        information = np.zeros((count, size, size))
        for key, term in jet.items():
            term = self._by_model(product(term, self.outcome.multiplier))
            if not key:
                value = term.sum(axis=1)
            elif len(key) == 1:
                gradient[:, self.spans[key[0]]] = (self.matrices[key[0]] @ term[:, :, None])[:, :, 0]
            else:
                k, j = key
                part = -((self.matrices[j] * term[:, None, :]) @ self.matrices[k].mT)
                information[:, self.spans[j], self.spans[k]] = part
                information[:, self.spans[k], self.spans[j]] = part.mT
        return value, gradient, information

    def _by_model(self, values: PerRow) -> Array:
        shaped = np.broadcast_to(values, self.used.size).reshape(self.used.shape)
        return shaped if self._is_full else np.where(self.used, shaped, 0.0)

    @cached_property
    def _is_full(self) -> bool:
        return bool(self.used.all())


class StepScalings(NamedTuple):
    """A `StepScaling` for each model: `sensitivity` and `cap_units` (B, P), and `loglik_scale` (B,)."""

    sensitivity: Array
    cap_units: Array
    loglik_scale: Array

    def take(self, models: Array) -> "StepScalings":
        return StepScalings(*(each[models] for each in self))


@dataclass
class FinalPoints:
    """The points where the models stopped. Each is `settled` at a maximum, or was `rising` along the watched
    coordinate.
    """

    free: Array
    value: Array
    gradient: Array
    information: Array
    settled: Array
    rising: Array

    @classmethod
    def before(cls, free: Array) -> "FinalPoints":
        """The starting points `free` (B, P), not yet evaluated."""
        count, size = free.shape
        nothing = np.zeros(count, dtype=bool)
        information = np.zeros((count, size, size))
        return cls(free.copy(), np.full(count, -np.inf), np.zeros(free.shape), information, nothing, nothing.copy())


def maximize_all(
    family: Family, stack: Stack, free: Array, scalings: StepScalings, watched: int | None = None
) -> FinalPoints:
    """Run Newton's method on every model of the stack, from `free` (B, P).

    Steps are capped, and halved until they gain. Only well-conditioned, ordinary maxima are settled: a model that
    does anything unusual is dropped.
    """
    count, size = free.shape
    unrestricted = np.ones(size, dtype=bool)
    for k, _ in stack.held:
        unrestricted[stack.spans[k]] = False
    points = FinalPoints.before(free)
    active = np.arange(count)
    step = np.zeros((count, size))
    rises = np.zeros(count, dtype=int)
    for _ in range(MOST_PASSES):
        gained = _try_steps(family, stack, points, active, step, scalings)
        continuing = ~gained & np.isfinite(points.value[active])
        moved = active[gained]
        scaling = scalings.take(moved)
        newton, well_conditioned, concave = _steps(
            points.gradient[moved], points.information[moved], scaling, unrestricted
        )
        converged = (np.abs(newton) * scaling.sensitivity).max(axis=1) < STEP_TOLERANCE
        points.settled[moved] = converged & well_conditioned & concave
        points.free[moved[converged]] += newton[converged]
        step[moved] = _capped(newton, scaling)
        if watched is not None:
            rises[moved] = (rises[moved] + 1) * (concave & (np.abs(newton[:, watched] - 1) < TAIL_STEP_GAP))
            points.rising[moved] = rises[moved] >= 2
        continuing[gained] = well_conditioned & ~converged & ~points.rising[moved]
        if not continuing.any():
            break
        active = active[continuing]
        stack = stack.take(np.flatnonzero(continuing))
    return points


def supremum(
    family: Family, stack: Stack, free: Array, scalings: StepScalings, directions: Array | None = None
) -> FinalPoints:
    """Maximize from `free` (B, P), along the columns of any `directions`, until nothing is left to gain.

    A model is settled even if its likelihood is highest at infinity. Its value is then right, and so are the fitted
    means, but the coefficients that diverge are merely large.
    """
    count, size = free.shape
    directions = np.eye(size) if directions is None else directions
    points = FinalPoints.before(free)
    active = np.arange(count)
    step = np.zeros((count, size))
    for _ in range(MOST_PASSES_TO_LIMIT):
        gained = _try_steps(family, stack, points, active, step, scalings)
        moved = active[gained]
        scaling = scalings.take(moved)
        gradient = points.gradient[moved] @ directions
        information = directions.T @ points.information[moved] @ directions
        # A coefficient whose rows have all reached their limit has no information of its own to be scaled by.
        least = CURVATURE_ROUNDING * scaling.loglik_scale[:, None] * scaling.cap_units**2 @ directions**2
        diagonal = np.maximum(np.abs(information.diagonal(axis1=1, axis2=2)), least)
        newton = _solve(gradient, information, np.where(diagonal > 0, diagonal, 1.0), CURVATURE_ROUNDING)[0]
        points.settled[moved] = (newton * gradient).sum(axis=1) < LEAST_GAIN * scaling.loglik_scale
        step[moved] = _capped(newton @ directions.T, scaling)
        continuing = ~points.settled[active] & np.isfinite(points.value[active])
        if not continuing.any():
            break
        active = active[continuing]
        stack = stack.take(np.flatnonzero(continuing))
    points.free[points.settled] += step[points.settled]
    return points


def _try_steps(
    family: Family, stack: Stack, points: FinalPoints, active: Array, step: Array, scalings: StepScalings
) -> Array:
    """Move the `active` points by their steps where that gains, and halve the other steps. Return which gained."""
    trial = points.free[active] + step[active]
    value, gradient, information = stack.sums(family.derivatives(stack.outcome, stack.predictors(trial), 2))
    finite = np.isfinite(value + gradient.sum(axis=1) + information.sum(axis=(1, 2)))
    gained = finite & (value >= points.value[active] - rounding(value, scalings.loglik_scale[active]))
    step[active[~gained]] /= 2
    moved = active[gained]
    points.free[moved] = trial[gained]
    points.value[moved] = value[gained]
    points.gradient[moved] = gradient[gained]
    points.information[moved] = information[gained]
    return np.asarray(gained)


def _capped(steps: Array, scaling: StepScalings) -> Array:
    length = (np.abs(steps) * scaling.cap_units).max(axis=1, keepdims=True)
    return steps / np.maximum(length / FIRST_STEP_LIMIT, 1.0)


def _solve(gradient: Array, information: Array, diagonal: Array, least: float) -> tuple[Array, Array]:
    """The uphill Newton steps, and the eigenvalues of the information over `diagonal`. None counts as below `least`."""
    unit = 1 / np.sqrt(diagonal)
    values, vectors = np.linalg.eigh(information * unit[:, :, None] * unit[:, None, :])
    along = ((gradient * unit)[:, None, :] @ vectors)[:, 0] / np.maximum(np.abs(values), least)
    return (vectors @ along[:, :, None])[:, :, 0] * unit, values


def _steps(
    gradient: Array, information: Array, scaling: StepScalings, unrestricted: Array
) -> tuple[Array, Array, Array]:
    """Each model's step, as from `linear.ridge_solve`; and whether it is well-conditioned there, and concave."""
    information = information[:, unrestricted][:, :, unrestricted]
    diagonal = np.abs(information.diagonal(axis1=1, axis2=2))
    present = (
        diagonal > LEAST_BATCHED_DIAGONAL * scaling.loglik_scale[:, None] * scaling.cap_units[:, unrestricted] ** 2
    )
    steps = np.zeros(gradient.shape)
    diagonal = np.where(present, diagonal, 1.0)
    steps[:, unrestricted], values = _solve(gradient[:, unrestricted], information, diagonal, LEAST_CURVATURE)
    return steps, present.all(axis=1) & (np.abs(values).min(axis=1) > LEAST_CURVATURE), values[:, 0] > 0
