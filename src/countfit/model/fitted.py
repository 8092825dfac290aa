"""The fitted model. Every test, check and plot is a function of one of these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar, cast, final

import numpy as np
import pandas as pd

from countfit.caching import cached_property, known_or_computed
from countfit.data.table import Table
from countfit.design.design import Design
from countfit.design.rows import Block, MemoryRows, Rows, blas_held, summed
from countfit.design.spec import Spec
from countfit.errors import DataError, OptionError
from countfit.families import Eta, Family
from countfit.latent.base import NO_LATENT, Latent, RowVariance
from countfit.latent.fitter import Fitter, Solution
from countfit.model.covariance import Covariance
from countfit.model.covariance.base import Computed
from countfit.model.covariance.withheld import needs_no_shrinkage
from countfit.model.degrees_of_freedom import DegreesOfFreedom
from countfit.model.limits import LimitCorrection
from countfit.model.options import Options
from countfit.notes import Note
from countfit.numerics import linear
from countfit.numerics.reference import Df, critical_value
from countfit.numerics.types import Array, PerRow
from countfit.solver import statistics
from countfit.solver.leverage import Leverage
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum
from countfit.solver.penalties import Penalty
from countfit.solver.penalties.elastic_net.results import Shrinkage, ShrunkOptimum
from countfit.solver.problem import Problem
from countfit.solver.recession import RecessionCone
from countfit.solver.scores import Scores

Result = TypeVar("Result")

ESTIMATE_COLUMNS = ["estimate", "std_error", "conf_low", "conf_high"]
# A standard error below this many times the tolerance of an active bound is rounding.
HELD_ERROR = 100


class Training(NamedTuple):
    """What only a fit with its rows has. `data` is what a later `update` fits to."""

    data: Any
    fitter: Fitter
    optimum: Optimum


class Uncertainty(NamedTuple):
    """The estimator of the covariance that a fit uses, with the notes on how it was corrected."""

    estimator: Covariance
    corrections: tuple[Note, ...] = ()


@final
@dataclass(frozen=True, eq=False)
class FittedModel:
    """A family, latent effects, a penalty and an estimator of the covariance, at the maximum of the likelihood.

    The finite part of the estimates is `free` in `likelihood.subspace`, and `likelihood.limit` has any directions of
    divergence. Arrays over the P coefficients include constant dispersion parameters; `shown` picks those of `coef`.
    Everything is computed on first use, unless it is `known`, as from a model file.

    `requested` is the estimator that the options ask for, and `correct` may replace it. `adjustments` are the
    corrections that were made in fitting. `unused_df` are the residual degrees of freedom that say nothing of a scale.
    `find_limit` gives the `limit_correction`, in a fit that may need one. `smoothness_covariance` is what the doubt
    about the smoothness adds to the `joint_covariance`.
    """

    formula: str
    options: Options
    requested: Covariance
    likelihood: Likelihood
    free: Array
    aliased: Array
    aliases: RecessionCone
    nobs: float
    iterations: int
    notes: tuple[Note, ...]
    training: Training | None
    latent: Latent = NO_LATENT
    known: Mapping[str, Any] = field(default_factory=dict)
    adjustments: tuple[Note, ...] = ()
    unused_df: float = 0.0
    correct: Callable[["FittedModel"], Uncertainty] | None = None
    find_limit: Callable[["FittedModel"], LimitCorrection | None] | None = None
    smoothness_covariance: Array | None = None

    @classmethod
    def at(
        cls,
        solution: Solution,
        formula: str,
        options: Options,
        requested: Covariance,
        data: Any,
        nobs: float,
        notes: tuple[Note, ...] = (),
    ) -> "FittedModel":
        """The model at a fitter's solution."""
        fitter, optimum, latent = solution
        return cls(
            formula,
            options,
            requested,
            optimum.likelihood,
            optimum.free,
            fitter.problem.aliased,
            fitter.problem.aliases,
            nobs,
            len(optimum.visits),
            notes,
            Training(data, fitter, optimum),
            latent,
        )

    @property
    def family(self) -> Family:
        return self.likelihood.family

    @property
    def design(self) -> Design:
        return self.likelihood.subspace.design

    @property
    def penalty(self) -> Penalty:
        """The penalty, with whatever it learned from the rows if the fit has those."""
        settings = self.training.fitter.settings if self.training else self.options.settings_for(self.design.spec)
        return settings.penalty

    @known_or_computed
    def shrinkage(self) -> Shrinkage | None:
        """The strength and the effective size of a ridge, lasso or elastic net; None for any other fit."""
        if not self.penalty.shrinks:
            return None
        assert self.training is not None
        return cast(ShrunkOptimum, self.training.optimum).shrinkage

    def require_errors(self, what: str) -> None:
        """Refuse a result that rests on the estimates' sampling distribution, if a penalty has shrunk them."""
        if self.shrinkage is not None:
            raise needs_no_shrinkage(what)

    @property
    def is_robust(self) -> bool:
        """Whether the errors hold where the family's variance doesn't."""
        return self.estimator.is_robust

    @property
    def is_interior(self) -> bool:
        """Whether the maximum is an ordinary one: finite, unique and off every boundary."""
        return self.latent.is_interior(self)

    @property
    def has_latent_effects(self) -> bool:
        """Whether there are random or absorbed effects, so that the log-likelihood is no plain sum over the rows."""
        return bool(self.latent)

    def viewed(self, **changes: Any) -> "FittedModel":
        """The same fit with some fields changed, as for other rows or groups. Its uncertainty stays this one's."""
        known = {**self.known, "uncertainty": self.uncertainty, "joint_covariance": self.joint_covariance}
        known["limit_correction"] = self.limit_correction
        return replace(self, known=known, **changes)

    def moved_to(self, solution: Solution, notes: tuple[Note, ...] = ()) -> "FittedModel":
        """The same model of the same data at another solution, without corrections."""
        assert self.training is not None
        return self.at(solution, self.formula, self.options, self.requested, self.training.data, self.nobs, notes)

    def has_note(self, code: str) -> bool:
        return any(note.code == code for note in self.notes)

    # The rows

    @property
    def trained(self) -> Training:
        """The `training`, after checking that there is one and that its data haven't changed."""
        if self.training is None:
            raise DataError(
                "This needs the rows of the fit, which a model file doesn't hold. Supply them with "
                "cf.load(path, data=...); to predict for new rows, pass those."
            )
        self.training.fitter.problem.rows.verify()
        return self.training

    @property
    def problem(self) -> Problem:
        return self.trained.fitter.problem

    @property
    def optimum(self) -> Optimum:
        return self.trained.optimum

    @property
    def rows(self) -> Rows:
        return self.problem.rows

    def reading(self, columns: list[str]) -> "FittedModel":
        """The same fit, whose blocks' `source` has these further columns of the data."""
        training = self.trained
        own = training.fitter.problem.rows
        if (rows := own.reading(columns)) is own:
            return self
        return self.viewed(training=training._replace(fitter=training.fitter.reading(rows)))

    def rows_of(self, spec: Spec, table: Table) -> MemoryRows:
        """New data under this fit's design."""
        return self.latent.new_rows(self.design, spec, table)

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
        likelihood = self.likelihood
        free = self.free
        return lambda block: function(block, likelihood.predictors(block, free))

    # The coefficients

    @known_or_computed
    def names(self) -> list[str]:
        return self.design.names(self.family)

    @known_or_computed
    def constants(self) -> list[int]:
        """The positions of the dispersion parameters that are constant, and so not among the coefficients."""
        return self.design.constant_positions

    @known_or_computed
    def shown(self) -> Array:
        """The positions of the coefficients that a table lists: all but the constants and those of smooths."""
        plain = np.flatnonzero(~self.design.in_smooths).tolist() if self.design.smooths else range(self.design.size)
        return np.array([j for j in plain if j not in self.constants], dtype=np.intp)

    @cached_property
    def coefficients(self) -> Array:
        """(P,), in the user's units: infinite where they diverge, and NaN where the data don't determine them."""
        values = self.design.to_user(self.likelihood.subspace.point(self.free))
        if self.likelihood.active_tolerance:
            values[np.abs(values) < self.negligible] = 0.0
        if self.likelihood.limit:
            signs = self.likelihood.limit.signs(self.design)
            values[signs != 0] = signs[signs != 0] * np.inf
        values[self.aliased] = np.nan
        return values

    @property
    @np.errstate(all="ignore")
    def negligible(self) -> Array:
        """(P,): where rows are held on the edge of a link's domain, a coefficient below this is rounding."""
        return np.nan_to_num(
            self.likelihood.active_tolerance / (self.likelihood.limit.sizes * self.design.scales), posinf=0.0
        )

    @property
    def coefficient_count(self) -> float:
        """How many coefficients aren't aliased or constants. A smooth counts its effective degrees of freedom."""
        aliased = sum(j not in self.constants for j in self.aliased.tolist())
        return self.design.size - len(self.constants) - aliased - self.df_saved

    @known_or_computed
    def df_saved(self) -> float:
        return self.penalty.df_saved

    @known_or_computed
    def df_added(self) -> float:
        return self.penalty.df_added

    def undetermined(self, block: Block) -> Array:
        """(K, m): the new rows whose predictor depends on estimates that the data don't determine."""
        return self.latent.non_estimable(self, block)

    def with_aliased_at_zero(self) -> "FittedModel":
        """The same fit, taking aliased coefficients for zero, so that every new row has a prediction."""
        return self.viewed(aliases=RecessionCone.none(self.design.size)) if self.aliases else self

    @cached_property
    def parameters(self) -> dict[str, tuple[float, float]]:
        """Constant dispersion parameters, such as theta and alpha, each with its standard error."""
        if self.family.extra and not self.constants:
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
    def _shrunk_away(self) -> float:
        """By how much a ridge, lasso or elastic net makes the effective number of coefficients less than theirs."""
        return 0 if self.shrinkage is None else self.coefficient_count - self.shrinkage.edf

    @property
    def parameter_count(self) -> float:
        return (
            self.design.size
            - len(self.aliased)
            - self._shrunk_away
            - self.df_saved
            + self.df_added
            + self.family.free_scale
            + self.latent.parameter_count
        )

    @property
    def df_resid(self) -> float:
        return self.nobs - self.coefficient_count + self._shrunk_away - self.latent.df_taken

    @property
    def df_scale(self) -> float:
        """The degrees of freedom of an estimated scale."""
        return self.df_resid - self.unused_df

    @cached_property
    def df_left(self) -> float:
        """What a sum of squared residuals should come to: `df_resid`, less what latent effects take besides."""
        return self.latent.df_left(self)

    @property
    def free_share(self) -> float:
        """What the fit leaves of the variance of a row that can vary."""
        return self.df_left / self.latent.varying_nobs(self)

    @property
    def scale_is_estimated(self) -> bool:
        return isinstance(self.options.scale_rule(self.family), str)

    @property
    def has_scale(self) -> bool:
        """Whether an estimated or a given scale multiplies the family's variance."""
        return self.scale_is_estimated or self.scale != 1

    @known_or_computed
    def scale(self) -> float:
        if working := self.latent.working_variance:
            return working.scale
        rule = self.options.scale_rule(self.family)
        if not isinstance(rule, str):
            return rule
        total = self.pearson_chi2 if rule == "pearson" else self.deviance
        return total / self.df_scale if total is not None and self.df_scale > 0 else np.nan

    @known_or_computed
    def deviance(self) -> float | None:
        return statistics.deviance(self.rows, self.likelihood, self.free) if self.family.has_deviance else None

    @known_or_computed
    def null_deviance(self) -> float | None:
        return self.latent.null_deviance(self) if self.family.has_deviance else None

    @known_or_computed
    def pearson_chi2(self) -> float | None:
        return statistics.pearson_chi2(self.rows, self.likelihood, self.free)

    @known_or_computed
    def largest_count(self) -> int:
        """The largest count, or number of trials, among the rows."""

        def of_block(block: Block) -> float:
            obs = block.outcome
            return float(obs.y.max() if of_counts else 1 if obs.trials is None else obs.trials.max())

        of_counts = self.family.support == "counts"
        largest: float = self.rows.fold(of_block, max)
        return round(largest)

    @property
    def likelihood_scale(self) -> float:
        """The scale at which `loglik` is taken: one, unless the family has a free scale."""
        return statistics.likelihood_scale(self.rows, self.family, self.deviance if self.family.free_scale else None)

    @known_or_computed
    def loglik(self) -> float | None:
        return None if self.family.quasi or self.latent.working_variance else self.latent.loglik(self)

    @property
    def aic(self) -> float | None:
        return None if self.loglik is None else 2 * self.parameter_count - 2 * self.loglik

    @property
    def bic(self) -> float | None:
        return None if self.loglik is None else float(np.log(self.nobs)) * self.parameter_count - 2 * self.loglik

    @property
    def minus_twice_loglik(self) -> float:
        """Minus twice the (penalized) log-likelihood, whose rise over the scale is the likelihood-ratio statistic."""
        if working := self.latent.working_variance:
            raise working.lacks("so no likelihood to test or profile", 'Use method="wald", or "score" in a test')
        loglik = None if self.family.free_scale else self.loglik
        total = self.deviance if loglik is None else -2 * loglik
        assert total is not None
        return total - 2 * self.optimum.penalty

    # Uncertainty

    @known_or_computed
    def uncertainty(self) -> Uncertainty:
        if self.correct is None or self.shrinkage is not None:
            return Uncertainty(self.requested)
        with blas_held(self.rows):
            return self.correct(self)

    @property
    def estimator(self) -> Covariance:
        return self.uncertainty.estimator

    @property
    def corrections(self) -> tuple[Note, ...]:
        """What was done to the textbook's numbers."""
        of_limit = () if self.limit_correction is None else self.limit_correction.notes
        return (*self.adjustments, *self.uncertainty.corrections, *of_limit)

    @known_or_computed
    def limit_correction(self) -> LimitCorrection | None:
        """What replaces Wald's tests and intervals at an infinite estimate, or in a zero part that is nearly a step."""
        return None if self.find_limit is None else self.find_limit(self)

    @cached_property
    def df(self) -> DegreesOfFreedom:
        """The degrees of freedom of the t distribution in tests and intervals."""
        estimator = self.estimator
        return DegreesOfFreedom(self.design, estimator.df(self), estimator.coefficient_df)

    @known_or_computed
    def bread(self) -> Array:
        """The inverse information at a scale of one, observed or expected as the options say."""
        self.require_errors("The inverse information")
        assert self.training is not None
        if self.options.information == "expected" and not (self.penalty or self.latent.working_variance):
            with np.errstate(all="ignore"):
                information = self.linearized.evaluate(self.rows, self.free, expected=True).information
        else:
            information = self.latent.information(self.training.optimum)
        if (factor := linear.cholesky(information)) is None or not np.isfinite(factor.diagonal().sum()):
            raise OptionError('The expected information is singular at these estimates. Use information="observed".')
        return linear.inverse(factor)

    @property
    def scores(self) -> Scores:
        return self.latent.scores(self)

    @known_or_computed
    def joint_covariance(self) -> Array:
        """(F + V, F + V): the covariance of the free coefficients and any variance parameters of random effects."""
        if self.training is None:
            return self.estimator.matrix(self)
        with blas_held(self.training.fitter.problem.rows):
            matrix = self.estimator.matrix(self)
            if self.penalty and self.is_robust:
                matrix = self.penalty.with_bias(matrix, self.bread)
        return matrix if self.smoothness_covariance is None else matrix + self.smoothness_covariance

    @property
    def covariance(self) -> Array:
        """(F, F): the covariance of the free coefficients."""
        return self.joint_covariance[: len(self.free), : len(self.free)]

    @cached_property
    def errors(self) -> Array:
        """(P,)"""
        if self.shrinkage is not None:
            return np.full(self.design.size, np.nan)
        with np.errstate(invalid="ignore"):  # a sandwich's variance of zero can round to less
            errors = np.sqrt(self._unscaled_vcov.diagonal())
        return errors / self.design.scales if self.design.units else errors

    @cached_property
    def vcov(self) -> Array:
        """(P, P), of the user's coefficients."""
        self.require_errors("A covariance matrix")
        with np.errstate(all="ignore"):
            return self._unscaled_vcov / self.design.scales / self.design.scales[:, None]

    def combination(self, contrast_matrix: Array) -> tuple[Array, Array]:
        """The estimates and covariance of linear functions (q, P) of the user's coefficients.

        A function that diverges is infinite, and one that the data don't determine is NaN; neither has a variance.
        """
        subspace = self.likelihood.subspace
        inner = self.design.from_user(contrast_matrix)
        values = inner @ subspace.point(self.free)
        slopes = subspace.to_free(inner)
        signs = self.likelihood.limit.signs(self.design, contrast_matrix) + self.aliases.signs(
            self.design, contrast_matrix
        )
        values[signs != 0] = signs[signs != 0] * np.inf
        undefined = (signs != 0) | self.df.lacking(contrast_matrix) | (self.shrinkage is not None)
        return values, blanked(slopes @ self.covariance @ slopes.T, undefined)

    def variances(self, gradients: Array) -> Array:
        """The delta-method variances of quantities with these finite gradients, one in each row.

        A gradient is in the solver's P coefficients, followed by `latent.gradient_size` effects.
        """
        if self.shrinkage is not None:
            return np.full(len(gradients), np.nan)
        in_free = self.likelihood.subspace.to_free(gradients[:, : self.design.size])
        variances = np.maximum(self.latent.variances(self, in_free, gradients[:, self.design.size :]), 0.0)
        if self.df.own is None:
            return variances
        return np.where(np.isnan(np.asarray(self.df_of_gradients(gradients))), np.nan, variances)

    def df_of_gradients(self, gradients: Array) -> Df:
        """The degrees of freedom of quantities with these gradients, as `variances` takes them."""
        if self.df.own is None:
            return self.df.usual
        # The covariance of all the coefficients, also of those that have no standard error.
        slopes = self.likelihood.subspace.from_user(np.eye(self.design.size))
        return self.df.of_gradients(gradients[:, : self.design.size], slopes @ self.covariance @ slopes.T)

    def variance_by_row(self, block: Block, slopes: Mapping[int, PerRow], in_variance: Array | None = None) -> Array:
        """The delta-method variance of a per-row quantity with these derivatives, as in `RowVariance`."""
        if self.shrinkage is not None:
            return np.full(np.broadcast_shapes(len(block), *map(np.shape, slopes.values())), np.nan)
        variances = self._row_variance(block, slopes, in_variance)
        if self.df.own is None:
            return variances
        return np.where(np.isnan(np.asarray(self.df.by_row(block, slopes))), np.nan, variances)

    @cached_property
    def linearized(self) -> Likelihood:
        """The likelihood for scores and informations. Any effects follow the coefficients in `subspace.extend`."""
        return self.latent.linearized(self)

    @cached_property
    def leverage(self) -> Leverage:
        """The function with which `collect` gives each row's hat value."""
        self.require_errors("A row's leverage")
        self.rows.verify()
        return self.latent.leverage(self)

    def random_table(self, level: float) -> pd.DataFrame:
        """The standard deviations and correlations of any random effects, with their errors and intervals."""
        rows = self.latent.component_table(self, critical_value(level, self.df.usual))
        return pd.DataFrame.from_dict(rows, "index", float, ESTIMATE_COLUMNS)

    @cached_property
    def _unscaled_vcov(self) -> Array:
        """The covariance before `design.scales` divide it, which might overflow."""
        matrix = self.covariance
        subspace = self.likelihood.subspace
        for _ in range(2):
            matrix = self.design.to_user(subspace.direction(matrix), rescale=False).T
        if subspace.plain and self.df.own is None:
            return matrix
        undefined = ~np.isfinite(self.coefficients) | np.isnan(self.df.each)
        if self.likelihood.active_tolerance:
            # A coefficient that the boundary holds still has no Wald error.
            undefined |= (
                np.abs(matrix.diagonal()) * self.likelihood.limit.sizes**2
                < (HELD_ERROR * self.likelihood.active_tolerance) ** 2
            )
        return blanked(matrix, undefined)

    @cached_property
    def _row_variance(self) -> RowVariance:
        return self.latent.row_variance(self)

    # Simulation

    def draw(self, rows: Rows, rng: np.random.Generator, n: int = 1) -> Array:
        """(n, rows): responses drawn from the fitted model, as the family sees them."""
        return self.latent.simulate(self, rows, rng, n)

    def with_drawn_effects(self, rng: np.random.Generator) -> "FittedModel":
        """The fit with any random effects drawn given the rows. Their modes follow the rows too closely."""
        if not self.latent:
            return self
        self.rows.verify()
        likelihood = self.latent.with_drawn_effects(self, rng)
        return self if likelihood is self.likelihood else self.viewed(likelihood=likelihood)


def known_errors(errors: Computed, scale: float) -> dict[str, Any]:
    """The `known` results of a fit whose covariance and scale are at hand."""
    return {"uncertainty": Uncertainty(errors), "joint_covariance": errors.values, "scale": scale}


def blanked(matrix: Array, undefined: Array) -> Array:
    """The covariance, with NaN in the rows and columns of the `undefined` estimates."""
    return np.where(undefined | undefined[:, None], np.nan, matrix)
