"""A fitted model. Every test, check and plot is a function of one of these."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from countfit.design.rows import Block, Rows, blas_held
from countfit.errors import OptionError
from countfit.families import Eta, Family
from countfit.model.covariance import blanked, covariance_of
from countfit.model.fitted import Training
from countfit.model.measured import Measured
from countfit.numerics.types import Array, PerRow
from countfit.solver.constrained import score_sums, start_under
from countfit.solver.leverage import Leverage, variance_by_row
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum
from countfit.solver.solve import Solver
from countfit.solver.subspace import Subspace


class FittedModel(Measured):
    """`Fitted` has its state and `Measured` its statistics. This adds refits, draws and uncertainty."""

    # Refits, which reuse the design and start warm

    def restricted(
        self, contrast_matrix: Array, targets: Array, near: "FittedModel | None" = None, explore: bool = True
    ) -> "FittedModel":
        """The fit on which independent functions (q, P) of the user's coefficients equal `targets`.

        It starts from `near`, or from this fit. `explore` is as in `Solver.solve`.
        """
        solver = self.trained.solver
        inner = self.design.from_user(contrast_matrix)
        with np.errstate(all="ignore"), blas_held(solver.rows):
            subspace = solver.subspace.restricted(inner, targets, solver.reach)
            start = start_under((near or self).trained.optimum, inner, targets)
            optimum = (near or self)._solved(
                solver, subspace, None if start is None else subspace.coordinates(start), explore
            )
        return self._at(solver, optimum)

    def refitted(self, rows: Rows, family: Family | None = None, explore: bool = True) -> "FittedModel":
        """The same model on other rows of the same design, such as a resample."""
        with blas_held(rows):
            solver = type(self.trained.solver).prepare(rows, family or self.family)
        return self._again(solver, explore)

    def _again(self, solver: Solver, explore: bool) -> Self:
        """The fit by another solver of the same design, starting from this one where that is a guide."""
        with blas_held(solver.rows):
            is_warm = self.is_interior and np.array_equal(solver.aliased, self.aliased)
            start = solver.subspace.coordinates(self.likelihood.subspace.point(self.free)) if is_warm else None
            optimum = self._solved(solver, solver.subspace, start, explore)
        return replace(self._at(solver, optimum), aliased=solver.aliased, aliases=solver.aliases)

    def draw(self, rows: Rows, rng: np.random.Generator, n: int = 1) -> Array:
        """(n, rows): responses drawn from the fitted model, as the family sees them."""
        family = self.family
        scale = self.scale
        entropy = int(rng.integers(2**62))

        def of_block(block: Block, eta: Eta) -> Array:
            own = np.random.default_rng([entropy, block.start])
            return np.array([family.sample(block.outcome, eta, own, scale) for _ in range(n)])

        return self.collect(of_block, rows)

    def with_drawn_effects(self, rng: np.random.Generator) -> "FittedModel":
        """With any random effects drawn given the rows, and not at their modes, which follow the rows too closely."""
        return self

    def _solved(self, solver: Solver, subspace: Subspace, start: Array | None, explore: bool) -> Optimum:
        return solver.solve(subspace, start, explore=explore)

    def _at(self, solver: Solver, optimum: Optimum) -> Self:
        assert self.training is not None
        training = Training(self.training.data, solver, optimum)
        return replace(
            self,
            likelihood=optimum.likelihood,
            free=optimum.free,
            iterations=optimum.iterations,
            notes=(),
            training=training,
        )

    # What tests between fits need

    @property
    def minus_twice_loglik(self) -> float:
        """Its rise from one fit to another, over the scale, is the (penalized) likelihood-ratio statistic."""
        loglik = None if self.family.free_scale else self.loglik
        total = self.deviance if loglik is None else -2 * loglik
        assert total is not None
        return total - 2 * self.trained.optimum.penalty

    def score_at(self, null: "FittedModel") -> tuple[Array, Array]:
        """The gradient and information at a `restricted` fit, in the solver's basis, allowing for all else."""
        if self.has_latent_effects:
            raise OptionError('This kind of model has no score test. Use method="lr" or "wald".')
        return score_sums(self.rows, null.trained.optimum, self.trained.solver.subspace)[1:]

    def comparable_with(self, others: Sequence["FittedModel"]) -> "FittedModel":
        """This fit under an approximation of the likelihood that all of these can share."""
        return self

    @property
    def variance_components(self) -> frozenset[str]:
        """Keys of the random effects' variances and covariances; those of variances start with "var"."""
        return frozenset()

    # Uncertainty

    @cached_property
    def covariance(self) -> Array:
        """(F, F), of z."""
        assert self.training is not None
        with blas_held(self.training.solver.rows):
            return covariance_of(self)

    @cached_property
    def errors(self) -> Array:
        """(P,)"""
        with np.errstate(invalid="ignore"):  # a sandwich's variance of zero can round to less
            errors = np.sqrt(self._unscaled_vcov.diagonal())
        return errors / self.design.scales if self.design.units else errors

    @cached_property
    def vcov(self) -> Array:
        """(P, P), of the user's coefficients."""
        with np.errstate(all="ignore"):
            return self._unscaled_vcov / self.design.scales / self.design.scales[:, None]

    def combination(self, contrast_matrix: Array) -> tuple[Array, Array]:
        """The estimates and covariance of linear functions (q, P) of the user's coefficients.

        A function that diverges is infinite, and one that the data leave open is NaN; neither has a variance.
        """
        subspace = self.likelihood.subspace
        inner = self.design.from_user(contrast_matrix)
        values = inner @ subspace.point(self.free)
        slopes = subspace.to_free(inner)
        signs = self.likelihood.limit.signs(self.design, contrast_matrix) + self.aliases.signs(
            self.design, contrast_matrix
        )
        values[signs != 0] = signs[signs != 0] * np.inf
        return values, blanked(slopes @ self.covariance @ slopes.T, signs != 0)

    @property
    def linearized(self) -> Likelihood:
        """The likelihood for scores and informations at z. Any effects outside z follow it in `subspace.extend`."""
        return self.likelihood

    def variance_by_row(self, block: Block, slopes: Mapping[int, PerRow]) -> Array:
        """The delta-method variance of a per-row quantity with these derivatives in the predictors."""
        return variance_by_row(self.linearized.subspace.extend(block), self._slot_covariance, slopes)

    @cached_property
    def leverage(self) -> Leverage:
        """`collect(leverage)` gives each row's hat value."""
        return Leverage.at(self.rows, self.likelihood, self.free)

    @cached_property
    def parameters(self) -> dict[str, tuple[float, float]]:
        """Constant dispersion parameters, such as theta and alpha, each with its standard error."""
        if len(self.constants) < len(self.family.extra):
            return {}
        values = self.coefficients[self.constants]
        errors = self.errors[self.constants].tolist() or [np.nan]
        described = self.family.parameters(values.tolist())
        # Either each parameter has a predictor of its own, or all are forms of the same one.
        errors = errors if len(errors) == len(described) else errors[:1] * len(described)
        return {
            name: (float(value), float(abs(slope)) * error)
            for (name, (value, slope)), error in zip(described.items(), errors, strict=True)
        }

    @cached_property
    def _unscaled_vcov(self) -> Array:
        """Before `design.scales` divide it, which might overflow."""
        matrix = self.covariance
        subspace = self.likelihood.subspace
        for _ in range(2):
            matrix = self.design.to_user(subspace.direction(matrix), rescale=False).T
        if subspace.plain:
            return matrix
        undefined = ~np.isfinite(self.coefficients)
        if self.likelihood.active_tolerance:
            # A coefficient that the boundary holds still has no Wald error.
            undefined |= (
                np.abs(matrix.diagonal()) * self.likelihood.limit.sizes**2
                < (100 * self.likelihood.active_tolerance) ** 2
            )
        return blanked(matrix, undefined)

    @cached_property
    def _slot_covariance(self) -> dict[tuple[int, int], Array]:
        return self.linearized.subspace.spread(self.covariance)
