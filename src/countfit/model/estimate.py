"""A fitted model. Every test, check and plot is a function of one of these."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from countfit.data.table import Table
from countfit.design.design import Design
from countfit.design.prepare import new_rows
from countfit.design.rows import Block, MemoryRows, Rows, blas_held, summed
from countfit.design.spec import Spec
from countfit.engine.basis import Basis
from countfit.engine.climb import Optimum
from countfit.engine.limits import Limit
from countfit.engine.problem import Likelihood
from countfit.engine.solve import Solver
from countfit.errors import DataError, OptionError
from countfit.families import Eta, Family
from countfit.model import statistics
from countfit.model.constrained import score_sums, start_under
from countfit.model.covariance import blanked, cluster_counts, covariance_of
from countfit.model.leverage import Leverage, variance_by_row
from countfit.model.options import Options
from countfit.notes import Note
from countfit.numerics.types import Array, PerRow

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Training:
    """What only a fit with its rows has."""

    data: Any
    solver: Solver
    optimum: Optimum


@dataclass(frozen=True, eq=False)
class Estimate:
    """The finite part is z in `likelihood.basis`, and `likelihood.limit` has any directions of divergence.

    Arrays over the P coefficients include constant dispersion parameters; `shown` picks those of `coef`.
    Everything is computed on first use.
    """

    formula: str
    options: Options
    likelihood: Likelihood
    z: Array
    aliased: Array
    aliases: Limit
    nobs: float
    iterations: int
    notes: tuple[Note, ...]
    training: Training | None

    @property
    def family(self) -> Family:
        return self.likelihood.family

    @property
    def design(self) -> Design:
        return self.likelihood.basis.design

    def has_note(self, code: str) -> bool:
        return any(note.code == code for note in self.notes)

    # The rows

    @property
    def trained(self) -> Training:
        if self.training is None:
            raise DataError(
                "This needs the rows of the fit, which a model file doesn't hold. Supply them with "
                "cf.load(path, data=...); to predict for new rows, pass those."
            )
        self.training.solver.rows.verify()
        return self.training

    @property
    def rows(self) -> Rows:
        return self.trained.solver.rows

    def reading(self, columns: list[str]) -> "Estimate":
        """The same fit, whose blocks' `source` has these further columns of the data."""
        solver = self.trained.solver
        if (rows := solver.rows.reading(columns)) is solver.rows:
            return self
        return replace(self, training=replace(self.trained, solver=replace(solver, chain=[*solver.chain[:-1], rows])))

    def rows_of(self, spec: Spec, table: Table) -> MemoryRows:
        """New data under this fit's design."""
        return new_rows(self.design, spec, table)

    def with_drawn_effects(self, rng: np.random.Generator) -> "Estimate":
        """With any random effects drawn given the rows, and not at their modes, which follow the rows too closely."""
        return self

    def fold(
        self,
        function: Callable[[Block, Eta], Result],
        combine: Callable[[Result, Result], Result] = summed,
        rows: Rows | None = None,
    ) -> Result:
        """Combine `function(block, eta)` over the training rows."""
        return (self.rows if rows is None else rows).fold(self._at_estimates(function), combine)

    def collect(self, function: Callable[[Block, Eta], Array], rows: Rows | None = None) -> Array:
        """`function(block, eta)` for every row, along the last axis."""
        return (self.rows if rows is None else rows).collect(self._at_estimates(function))

    def _at_estimates(self, function: Callable[[Block, Eta], Result]) -> Callable[[Block], Result]:
        likelihood, z = self.likelihood, self.z
        return lambda block: function(block, likelihood.predictors(block, z))

    # Refits, which reuse the design and start warm

    def restricted(
        self, functionals: Array, targets: Array, near: "Estimate | None" = None, explore: bool = True
    ) -> "Estimate":
        """The fit on which independent functions (q, P) of the user's coefficients equal `targets`.

        It starts from `near`, or from this fit. `explore` is as in `Solver.solve`.
        """
        solver, inner = self.trained.solver, self.design.from_user(functionals)
        with np.errstate(all="ignore"), blas_held(solver.rows):
            basis = solver.basis.restricted(inner, targets, solver.reach)
            start = start_under((near or self).trained.optimum, inner, targets)
            optimum = (near or self)._solved(
                solver, basis, None if start is None else basis.coordinates(start), explore
            )
        return self._at(solver, optimum)

    def refitted(self, rows: Rows, family: Family | None = None, explore: bool = True) -> "Estimate":
        """The same model on other rows of the same design, such as a resample."""
        with blas_held(rows):
            solver = type(self.trained.solver).prepare(rows, family or self.family)
        return self._again(solver, explore)

    def _again(self, solver: Solver, explore: bool) -> Self:
        """The fit by another solver of the same design, starting from this one where that is a guide."""
        with blas_held(solver.rows):
            is_warm = self.is_interior and np.array_equal(solver.aliased, self.aliased)
            start = solver.basis.coordinates(self.likelihood.basis.point(self.z)) if is_warm else None
            optimum = self._solved(solver, solver.basis, start, explore)
        return replace(self._at(solver, optimum), aliased=solver.aliased, aliases=solver.aliases)

    def draw(self, rows: Rows, rng: np.random.Generator, n: int = 1) -> Array:
        """(n, rows): responses drawn from the fitted model, as the family sees them."""
        family, scale, entropy = self.family, self.scale, int(rng.integers(2**62))

        def of_block(block: Block, eta: Eta) -> Array:
            own = np.random.default_rng([entropy, block.start])
            return np.array([family.sample(block.outcome, eta, own, scale) for _ in range(n)])

        return self.collect(of_block, rows)

    @property
    def is_interior(self) -> bool:
        """Whether the maximum is an ordinary one: finite, unique and off every boundary."""
        return not self.likelihood.has_limit

    def _solved(self, solver: Solver, basis: Basis, start: Array | None, explore: bool) -> Optimum:
        return solver.solve(basis, start, explore=explore)

    def _at(self, solver: Solver, optimum: Optimum) -> Self:
        assert self.training is not None
        training = Training(self.training.data, solver, optimum)
        return replace(
            self, likelihood=optimum.likelihood, z=optimum.z, iterations=optimum.iterations, notes=(), training=training
        )

    # What tests between fits need

    @property
    def misfit(self) -> float:
        """Its rise from one fit to another, over the scale, is the (penalized) likelihood-ratio statistic."""
        loglik = None if self.family.free_scale else self.loglik
        total = self.deviance if loglik is None else -2 * loglik
        assert total is not None
        return total - 2 * self.trained.optimum.penalty

    @property
    def has_latent_effects(self) -> bool:
        """Whether there are random or absorbed effects, so that the log-likelihood is no plain sum over the rows."""
        return type(self.likelihood) is not Likelihood

    def score_at(self, null: "Estimate") -> tuple[Array, Array]:
        """The gradient and information at a `restricted` fit, in the solver's basis, allowing for all else."""
        if self.has_latent_effects:
            raise OptionError('This kind of model has no score test. Use method="lr" or "wald".')
        return score_sums(self.rows, null.trained.optimum, self.trained.solver.basis)[1:]

    def comparable_with(self, others: Sequence["Estimate"]) -> "Estimate":
        """This fit under an approximation of the likelihood that all of these can share."""
        return self

    @property
    def variance_components(self) -> frozenset[str]:
        """Keys of the random effects' variances and covariances; those of variances start with "var"."""
        return frozenset()

    # The coefficients

    @cached_property
    def names(self) -> list[str]:
        return self.design.names(self.family)

    @cached_property
    def constants(self) -> list[int]:
        """The positions of the dispersion parameters that are constant, and so not among the coefficients."""
        return [self.design.spans[k].start for k in self.design.constant_dispersions]

    @cached_property
    def shown(self) -> Array:
        return np.array([j for j in range(self.design.size) if j not in self.constants], dtype=np.intp)

    @cached_property
    def coefficients(self) -> Array:
        """(P,), in the user's units: infinite where they diverge, and NaN where the data leave them open."""
        values = self.design.to_user(self.likelihood.basis.point(self.z))
        if self.likelihood.snap:
            values[np.abs(values) * self.likelihood.limit.sizes * self.design.scales < self.likelihood.snap] = 0.0
        if self.likelihood.limit:
            signs = self.likelihood.limit.signs(self.design)
            values[signs != 0] = signs[signs != 0] * np.inf
        values[self.aliased] = np.nan
        return values

    @cached_property
    def covariance(self) -> Array:
        """(F, F), of z."""
        assert self.training is not None
        with blas_held(self.training.solver.rows):
            return covariance_of(self)

    @cached_property
    def errors(self) -> Array:
        """(P,)"""
        errors = np.sqrt(self._unscaled_vcov.diagonal())
        return errors / self.design.scales if self.design.units else errors

    @cached_property
    def vcov(self) -> Array:
        """(P, P), of the user's coefficients."""
        with np.errstate(all="ignore"):
            return self._unscaled_vcov / self.design.scales / self.design.scales[:, None]

    def combination(self, functionals: Array) -> tuple[Array, Array]:
        """The estimates and covariance of linear functions (q, P) of the user's coefficients.

        A function that diverges is infinite, and one that the data leave open is NaN; neither has a variance.
        """
        basis, inner = self.likelihood.basis, self.design.from_user(functionals)
        values, slopes = inner @ basis.point(self.z), basis.pull(inner)
        signs = self.likelihood.limit.signs(self.design, functionals) + self.aliases.signs(self.design, functionals)
        values[signs != 0] = signs[signs != 0] * np.inf
        return values, blanked(slopes @ self.covariance @ slopes.T, signs != 0)

    def undetermined(self, block: Block) -> Array:
        """(K, m): the new rows whose predictor depends on estimates that the data leave open."""
        found = np.zeros((len(block.matrices), len(block)), dtype=bool)
        for limit in filter(None, (self.likelihood.limit, self.aliases)):
            found |= limit.undetermined(self.design, block)
        return found

    @property
    def linearized(self) -> Likelihood:
        """The likelihood for scores and informations at z. Any effects outside z follow it in `basis.extend`."""
        return self.likelihood

    def variance_by_row(self, block: Block, slopes: Mapping[int, PerRow]) -> Array:
        """The delta-method variance of a per-row quantity with these derivatives in the predictors."""
        return variance_by_row(self.linearized.basis.extend(block), self._slot_covariance, slopes)

    @cached_property
    def leverage(self) -> Leverage:
        """`collect(leverage)` gives each row's hat value."""
        return Leverage.at(self.rows, self.likelihood, self.z)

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

    # The fit as a whole

    @property
    def parameter_count(self) -> int:
        return self.design.size - len(self.aliased) + self.family.free_scale

    @property
    def df_resid(self) -> float:
        return self.nobs - len(self.shown) + sum(j not in self.constants for j in self.aliased.tolist())

    @property
    def df_left(self) -> float:
        """What a sum of squared residuals should come to: `df_resid`, less what any random effects take."""
        return self.df_resid

    @property
    def scale_is_estimated(self) -> bool:
        return isinstance(self.options.scale_rule(self.family), str)

    @property
    def has_scale(self) -> bool:
        """Whether an estimated or a given scale multiplies the family's variance."""
        return self.scale_is_estimated or self.scale != 1

    @property
    def df(self) -> float | None:
        """Of the t distribution in tests and intervals; None for the normal."""
        if clusters := cluster_counts(self.design):
            return min(clusters) - 1
        return self.df_resid if self.scale_is_estimated else None

    @cached_property
    def scale(self) -> float:
        rule = self.options.scale_rule(self.family)
        if not isinstance(rule, str):
            return rule
        total = self.pearson_chi2 if rule == "pearson" else self.deviance
        return total / self.df_resid if total is not None and self.df_resid > 0 else np.nan

    @cached_property
    def deviance(self) -> float | None:
        return statistics.deviance(self.rows, self.likelihood, self.z) if self.family.has_deviance else None

    @cached_property
    def null_deviance(self) -> float | None:
        return (
            statistics.null_deviance(self.trained.solver, self.likelihood, self.z) if self.family.has_deviance else None
        )

    @cached_property
    def pearson_chi2(self) -> float | None:
        return statistics.pearson_chi2(self.rows, self.likelihood, self.z)

    @cached_property
    def largest_count(self) -> int:
        """The largest count, or number of trials, among the rows."""

        def of_block(block: Block) -> float:
            obs = block.outcome
            return float(obs.y.max() if of_counts else 1 if obs.trials is None else obs.trials.max())

        of_counts = self.family.response == "count"
        largest: float = self.rows.fold(of_block, max)
        return round(largest)

    @cached_property
    def loglik(self) -> float | None:
        if self.family.quasi:
            return None
        return statistics.loglik(self.rows, self.likelihood, self.z, self.deviance if self.family.free_scale else None)

    @property
    def aic(self) -> float | None:
        return None if self.loglik is None else 2 * self.parameter_count - 2 * self.loglik

    @property
    def bic(self) -> float | None:
        return None if self.loglik is None else float(np.log(self.nobs)) * self.parameter_count - 2 * self.loglik

    @cached_property
    def _unscaled_vcov(self) -> Array:
        """Before `design.scales` divide it, which might overflow."""
        matrix, basis = self.covariance, self.likelihood.basis
        for _ in range(2):
            matrix = self.design.to_user(basis.direction(matrix), rescale=False).T
        if basis.plain:
            return matrix
        undefined = ~np.isfinite(self.coefficients)
        if self.likelihood.snap:
            # A coefficient that the boundary holds still has no Wald error.
            undefined |= np.abs(matrix.diagonal()) * self.likelihood.limit.sizes**2 < (100 * self.likelihood.snap) ** 2
        return blanked(matrix, undefined)

    @cached_property
    def _slot_covariance(self) -> dict[tuple[int, int], Array]:
        return self.linearized.basis.spread(self.covariance)
