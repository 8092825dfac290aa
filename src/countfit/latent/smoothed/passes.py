"""The sums behind the REML criterion, with the random effects at their modes.

The coordinates x are the free coefficients, followed by those of the covariance factor. The log-determinant of the
joint information is that of the effects' own, H, plus that of the coefficients' with the effects profiled out. So the
effects keep their sparse algebra, and the search sees only the coefficients and a few variance parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from countfit.design.matrix import Matrix
from countfit.families.outcome import product
from countfit.latent.random.covariance_factors import CovarianceFactors
from countfit.latent.random.laplace import Laplace, UnitMove, along, in_parameters, mode_motion, score_change
from countfit.latent.random.modes import GroupedBlock, Integrand, Mode
from countfit.latent.random.working_model import WorkingModel
from countfit.numerics import jets, linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver.accumulate import Sums
from countfit.solver.penalties.smooth.passes import Passes, determinant_slopes


@dataclass(eq=False)
class LatestMode:
    """The mode that was found last, at `x`. The next search starts from its `u`."""

    u: Array
    x: Array = field(default_factory=lambda: np.zeros(0))
    mode: Mode | None = None
    model: WorkingModel | None = None


@dataclass(frozen=True, eq=False)
class MixedPasses(Passes):
    """The passes of a mixed model. `dispersions` are the positions of the constant ones among the free coefficients."""

    grouped: GroupedBlock
    factors: CovarianceFactors
    dispersions: Array
    latest: LatestMode

    def sums(self, x: Array) -> Sums:
        """The joint log-density of the rows and the effects at its mode, with its derivatives in the coefficients."""
        count = len(self.likelihood.subspace)
        gradient = np.zeros(len(x))
        information = np.eye(len(x))
        if (mode := self.mode(x)) is None:
            return Sums(-np.inf, gradient, information)
        gradient[:count] = self._gradient(mode)
        information[:count, :count] = self._model(x).information
        return Sums(mode.value + float(mode.slope @ mode.step) / 2, gradient, information)

    def completed(self, x: Array, sums: Sums) -> Sums:
        """The sums with log|H|, and with the derivatives in the dispersions and the covariance factor."""
        mode = self._existing(x)
        count = len(self.likelihood.subspace)
        outer = np.concatenate([self.dispersions, np.arange(count, len(x))])
        laplace = Laplace(self._in_dispersions(mode), self.factors.directions)
        gradient = sums.gradient.copy()
        information = sums.information.copy()
        for v, moves in enumerate(self.variance_moves(mode), count):
            information[v, :count] = information[:count, v] = -self.crossed(mode, mode.jet, moves)
        gradient[outer] = laplace.gradient
        information[outer[:, None], outer] = laplace.curvature()[0]
        strength, centre = self.factors.ridge
        gradient[count:] -= strength * (x[count:] - centre)
        information[count:, count:] += np.diag(strength)
        return Sums(mode.value + laplace.gain - strength @ (x[count:] - centre) ** 2 / 2, gradient, information)

    def log_det_slopes(self, x: Array, inverse: Array) -> Array:
        """The gradient of both log-determinants, apart from what `completed` has."""
        mode = self._existing(x)
        integrand = mode.integrand
        z_matrix = self.grouped.z_matrix
        structure = z_matrix.structure
        count = len(integrand.free)
        series = integrand.prior.autoregressions
        spread: Jet = {}
        in_root = np.zeros_like(integrand.root)
        in_angles = np.zeros(len(series))
        values, vectors = linear.scaled_spectrum(inverse[:count, :count], inverse.diagonal()[:count])
        for move in (vectors * inverse.diagonal()[:count] * np.sqrt(np.abs(values))[:, None])[values > 0]:
            du = move @ self._model(x).mode_motion
            moves = self._moves(mode, move, structure.apply(integrand.root, du))
            spread = jets.added(spread, jets.outer(moves, 1.0))
            in_root -= 2 * structure.outer(score_change(z_matrix, mode.jet, moves), du)
            in_angles += [each.times(each.slopes, du) @ du[each.place] for each in series]
        block = self.grouped.block
        by_row = determinant_slopes(self.likelihood, block, mode.eta, spread)
        slopes = {k: product(slope, block.outcome.multiplier) for (k,), slope in by_row.items()}
        # One solution with H allows for the motion of the modes.
        adjoint = mode.factor.solve(structure.apply(integrand.root.T, z_matrix.transposed_times(slopes)))
        shift = z_matrix.times(structure.apply(integrand.root, adjoint))
        slopes = {k: slope + along(mode.jet, k, shift) for k, slope in slopes.items()}
        in_root += structure.outer(z_matrix.transposed_times(slopes), mode.u) + structure.outer(mode.scores, adjoint)
        in_angles -= [each.times(each.slopes, mode.u) @ adjoint[each.place] for each in series]
        log_det_slopes = in_parameters(
            mode, self.factors.directions, list(slopes.values()), in_root, in_angles.tolist()
        )
        of_effects = 2 * (self._gradient(mode) - Laplace(mode, self.factors.directions).gradient[:count])
        of_effects[self.dispersions] = 0.0
        log_det_slopes[:count] += of_effects
        return log_det_slopes

    def mode(self, x: Array) -> Mode | None:
        latest = self.latest
        if not np.array_equal(x, latest.x):
            count = len(self.likelihood.subspace)
            root = self.factors.at(x[count:])
            prior = self.factors.prior_at(x[count:])
            integrand = Integrand(self.grouped, self.likelihood, self._matrices, x[:count], root, prior)
            latest.x = x.copy()
            latest.model = None
            latest.mode = integrand.mode(latest.u) or integrand.mode(np.zeros(len(latest.u)))
            latest.u = latest.u if latest.mode is None else latest.mode.u + latest.mode.step
        return latest.mode

    def working_model(self, x: Array, expected: bool) -> WorkingModel:
        """The linear mixed model with the rows' observed or `expected` curvatures at the mode."""
        mode = self._existing(x)
        jet = self.likelihood.terms(self.grouped.block, mode.eta, expected=expected)
        curvatures: Jet = {key: value for key, value in jet.items() if len(key) == 2}
        return WorkingModel(
            self.grouped, self.likelihood.subspace, curvatures, mode.integrand.root, mode.integrand.prior
        )

    def variance_moves(self, mode: Mode) -> list[dict[int, PerRow]]:
        """How the predictors move with each coordinate of the covariance factor, as the modes follow it."""
        structure = self.grouped.structure
        series = mode.integrand.prior.autoregressions
        turned = [None] * (len(self.factors) - len(series)) + series
        found: list[dict[int, PerRow]] = []
        for d_root, own in zip(self.factors.directions, turned, strict=True):
            du = mode_motion(mode, UnitMove({}, d_root, own))
            effects = structure.apply(mode.integrand.root, du) + structure.apply(d_root, mode.u)
            found.append(dict(self.grouped.z_matrix.times(effects)))
        return found

    def crossed(self, mode: Mode, jet: Jet, moves: dict[int, PerRow]) -> Array:
        """(F,): how the coefficients' scores change with these moves, in rows with this jet."""
        return self._in_coefficients(mode, [along(jet, k, moves) for k in range(len(self._matrices))])

    def _existing(self, x: Array) -> Mode:
        mode = self.mode(x)
        assert mode is not None
        return mode

    def _model(self, x: Array) -> WorkingModel:
        self.mode(x)
        self.latest.model = self.latest.model or self.working_model(x, expected=False)
        return self.latest.model

    def _gradient(self, mode: Mode) -> Array:
        """The gradient of the joint log-density in the coefficients, after the last step to the mode."""
        rest = self.grouped.z_matrix.times(self.grouped.structure.apply(mode.integrand.root, mode.step))
        slopes = [mode.jet[(k,)] + along(mode.jet, k, rest) for k in range(len(self._matrices))]
        return self._in_coefficients(mode, slopes)

    def _in_coefficients(self, mode: Mode, slopes: list[Array]) -> Array:
        gradient = in_parameters(mode, self.factors.directions, slopes, np.zeros_like(mode.integrand.root))
        return gradient[: len(mode.integrand.free)]

    def _moves(self, mode: Mode, free: Array, effects: Array) -> dict[int, PerRow]:
        """The change in each predictor, from these changes in the coefficients and the effects."""
        placed = self.likelihood.subspace.to_slots(free, from_origin=False)
        of_effects = self.grouped.z_matrix.times(effects)
        return {k: matrix.times(placed[k]) + of_effects.get(k, 0.0) for k, matrix in enumerate(self._matrices)}

    def _in_dispersions(self, mode: Mode) -> Mode:
        """The same mode, with derivatives in no coefficient but the dispersions."""
        integrand = mode.integrand
        subspace = self.likelihood.subspace.select(np.isin(np.arange(len(integrand.free)), self.dispersions))
        likelihood = replace(self.likelihood, subspace=subspace)
        free = integrand.free[self.dispersions]
        return replace(
            mode, integrand=replace(integrand, likelihood=likelihood, matrices=self.grouped.block.matrices, free=free)
        )

    @cached_property
    def _matrices(self) -> Sequence[Matrix]:
        return self.likelihood.subspace.extend(self.grouped.block)
