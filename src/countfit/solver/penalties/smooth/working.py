"""The REML criterion near one fit, from the sums of one pass. It is minimized without going back to the rows.

Its parameters are the logarithm of each penalty's strength, any constant dispersions, and any log(scale). The
log-likelihood is taken as quadratic, and the log-determinant of the information as linear, in the coefficients. So the
value and the gradient are exact at the fit itself, and a minimum that stays there is one of the exact criterion.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver.accumulate import Sums
from countfit.solver.penalties.smooth.scan import StrengthScan
from countfit.solver.penalties.smooth.setup import NEGLIGIBLE_DF, CriterionSetup, WorkingPoint

# The longest Newton step in a parameter, and the step that ends the search.
LONGEST_STEP = 4.0
SHORTEST_STEP = 1e-4
MOST_STEPS = 60
MOST_HALVINGS = 12
# Down the tail towards an infinite strength Newton's steps are all of length one, so one this long calls for a scan.
TAIL_STEP = 0.8
# The criterion is flat to rounding where its slope or its curvature is below these.
FLAT_SLOPE = 1e-10
LEAST_CURVATURE = 1e-9
# The rounding error of a strength's slope is below this share of its coefficients' summed variance inflations.
SLOPE_ROUNDING = 1e-10
# A scan of one strength over its whole range has this many points, and is followed if it gains this much.
SCAN_POINTS = 48
SCAN_GAIN = 1e-5
# A scan takes an eigendecomposition, which is too slow for a penalty on more coefficients.
MOST_SCANNED = 400


class Derivatives(NamedTuple):
    """The criterion's gradient and Hessian, the inverse penalized information, and how the coefficients move."""

    gradient: Array
    hessian: Array
    inverse: Array
    motion: Array


class WorkingCriterion:
    """The criterion around the coordinates `x`, where the log-likelihood has these `sums`.

    `log_det_slopes` is the gradient there of the log-determinant of the penalized information.
    """

    def __init__(self, setup: CriterionSetup, x: Array, sums: Sums, log_det_slopes: Array) -> None:
        self.setup = setup
        self.x = x
        self.sums = sums
        self.log_det_slopes = log_det_slopes
        own = setup.coefficients
        of_coefficients = sums.information[own]
        self.information = of_coefficients[:, own]
        self.crossed = of_coefficients[:, setup.dispersions]
        self._right = sums.gradient[own] + of_coefficients @ x
        self._unpenalized = len(own) - np.count_nonzero(setup.is_penalized)

    def at(self, parameters: Array) -> WorkingPoint | None:
        """The criterion at these parameters; None if the penalized information isn't positive definite there."""
        setup = self.setup
        precisions = setup.precisions(parameters)
        penalized = self.information.copy()
        penalized.flat[:: len(precisions) + 1] += precisions
        if (factor := linear.cholesky(penalized)) is None:
            return None
        dispersions = parameters[setup.of_dispersions]
        x = np.empty(len(self.x))
        x[setup.dispersions] = dispersions
        x[setup.coefficients] = coefficients = linear.solve(factor, self._right - self.crossed @ dispersions)
        step = x - self.x
        loglik = self.sums.value + step @ (self.sums.gradient - self.sums.information @ step / 2)
        half_deviance = setup.scale.constant - loglik + precisions @ coefficients**2 / 2
        scale = setup.scale_at(parameters)
        value = half_deviance / scale + np.log(factor.diagonal()).sum()
        value += (self.log_det_slopes @ step - np.log(precisions[setup.is_penalized]).sum()) / 2
        if setup.scale.count:
            value += setup.scale.saturated(parameters[-1])[0] - self._unpenalized * parameters[-1] / 2
        return WorkingPoint(parameters, float(value), x, factor, half_deviance) if np.isfinite(value) else None

    def derivatives(self, point: WorkingPoint) -> Derivatives:
        setup = self.setup
        count = len(setup.penalties)
        scale = setup.scale_at(point.parameters)
        inverse = linear.inverse(point.factor)
        coefficients = point.x[setup.coefficients]
        each = np.exp(point.parameters[:count, None]) * setup.penalties
        shares = each / np.where(setup.is_penalized, each.sum(axis=0), 1.0)
        pulls = np.vstack([each * coefficients, self.crossed.T])
        motion = -pulls @ inverse
        penalties = pulls[:count] @ coefficients / (2 * scale)
        own = slice(0, len(pulls))
        dispersions = setup.dispersions
        gradient = np.zeros(len(point.parameters))
        hessian = np.zeros((len(gradient), len(gradient)))
        gradient[own] = motion @ self.log_det_slopes[setup.coefficients] / 2
        gradient[:count] += penalties + (each @ inverse.diagonal() - shares.sum(axis=1)) / 2
        hessian[own, own] = motion @ pulls.T / scale
        via_fit = -(each * (inverse @ self.log_det_slopes[setup.coefficients])) @ motion[:count].T
        hessian[:count, :count] += (shares @ shares.T - each @ (inverse * inverse) @ each.T + via_fit + via_fit.T) / 2
        hessian[:count, :count] += np.diag(gradient[:count])
        if len(dispersions):
            rows = self.sums.information[dispersions]
            slopes = rows @ (point.x - self.x) - self.sums.gradient[dispersions]
            gradient[setup.of_dispersions] += slopes / scale + self.log_det_slopes[dispersions] / 2
            hessian[setup.of_dispersions, setup.of_dispersions] += rows[:, dispersions] / scale
        if setup.scale.count:
            _, slope, curvature = setup.scale.saturated(point.parameters[-1])
            gradient[-1] = slope - point.half_deviance / scale - self._unpenalized / 2
            hessian[-1, -1] = curvature + point.half_deviance / scale
            hessian[-1, :count] = hessian[:count, -1] = -penalties
        return Derivatives(gradient, hessian, inverse, motion)

    def log_det_effect(self, point: WorkingPoint) -> float:
        """About how far `log_det_slopes` move a parameter, in its standard errors."""
        derivatives = self.derivatives(point)
        slopes = derivatives.motion @ self.log_det_slopes[self.setup.coefficients] / 2
        slopes[self.setup.of_dispersions] += self.log_det_slopes[self.setup.dispersions] / 2
        return float(np.max(np.abs(slopes) / np.sqrt(np.maximum(derivatives.hessian.diagonal()[: len(slopes)], 1.0))))

    @cached_property
    def limits(self) -> Array:
        """(2, J): the log strengths beyond which a penalty is as good as absent, and as good as infinite."""
        reach = -np.log(NEGLIGIBLE_DF)
        balances = self.setup.balances(self.sums.information.diagonal())
        return np.array([[each.min() - 2 * reach, each.max() + reach] for each in balances]).T

    def minimum(self, point: WorkingPoint, low: Array, high: Array) -> WorkingPoint:
        """The minimum within these bounds, by Newton's method from `point`.

        The criterion levels off at great strengths and may have several minima, so each strength is also scanned.
        """
        is_scanned = False
        for _ in range(MOST_STEPS):
            derivatives = self.derivatives(point)
            lowest = np.where(self._is_slope_rounding(derivatives), point.parameters, low)
            step = _bounded_step(derivatives, point.parameters, lowest, high)
            length = np.abs(step).max()
            found = None
            if not is_scanned and (length < SHORTEST_STEP or length > TAIL_STEP):
                found = self._scanned(point, derivatives.inverse, low, high)
                is_scanned = found is None
            if found is None and length >= SHORTEST_STEP:
                found = self._along(point, step, low, high)
            if found is None:
                break
            point = found
        return point

    def _is_slope_rounding(self, derivatives: Derivatives) -> Array:
        """The mask of the parameters that are strengths with a slope within its rounding error.

        Where no row bears on a smooth's bends, as in a level with two values of x, the criterion is flat. The error
        grows as the strength falls, so a search that followed it down would end at a minimum made by rounding.
        """
        inflations = np.abs(self.information.diagonal()) * derivatives.inverse.diagonal()
        errors = np.zeros(len(derivatives.gradient))
        errors[: len(self.setup.penalties)] = SLOPE_ROUNDING * ((self.setup.penalties > 0) @ inflations)
        return np.asarray(np.abs(derivatives.gradient) < errors)

    def _along(self, point: WorkingPoint, step: Array, low: Array, high: Array) -> WorkingPoint | None:
        """The first point that gains, as the step is halved."""
        for _ in range(MOST_HALVINGS):
            found = self.at(np.clip(point.parameters + step, low, high))
            if found is not None and found.value < point.value:
                return found
            step = step / 2
            if np.abs(step).max() < SHORTEST_STEP:
                break
        return None

    def _scanned(self, point: WorkingPoint, inverse: Array, low: Array, high: Array) -> WorkingPoint | None:
        """A better point that is far off in some strengths; None if the scans show none."""
        moves = np.zeros(len(point.parameters))
        gains = np.zeros(len(moves))
        for j, support in enumerate(self.setup.supports):
            if len(support) <= MOST_SCANNED:
                trials = low[j] - point.parameters[j] + (high[j] - low[j]) * np.arange(SCAN_POINTS) / (SCAN_POINTS - 1)
                changes = StrengthScan(self.setup, point, inverse, j).changes(trials, self.log_det_slopes)
                best = changes.argmin()
                if abs(trials[best]) > 1 and -changes[best] > SCAN_GAIN:
                    moves[j] = trials[best]
                    gains[j] = -changes[best]
        if not gains.any():
            return None
        for chosen in (gains > 0, gains == gains.max()):
            found = self.at(point.parameters + moves * chosen)
            if found is not None and found.value < point.value - gains.max() / 2:
                return found
        return None


def _bounded_step(derivatives: Derivatives, parameters: Array, low: Array, high: Array) -> Array:
    """Newton's step in the parameters that no bound holds, downhill along every eigenvector."""
    gradient = derivatives.gradient
    is_free = np.where(gradient > 0, parameters > low, parameters < high) & (np.abs(gradient) > FLAT_SLOPE)
    step = np.zeros(len(gradient))
    if is_free.any():
        values, vectors = np.linalg.eigh(derivatives.hessian[is_free][:, is_free])
        along = (gradient[is_free] @ vectors) / np.maximum(np.abs(values), LEAST_CURVATURE)
        step[is_free] = -vectors @ np.clip(along, -LONGEST_STEP, LONGEST_STEP)
    return step
