"""Tests of whether a model's mean lacks some further columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from countfit.design.rows import MemoryRows
from countfit.errors import CountfitError
from countfit.families.outcome import product
from countfit.families.residuals import pearson_residuals
from countfit.formula.rewriting import WrittenFormula, side_text
from countfit.formula.syntax import quoted
from countfit.inference.joint import denominator_df
from countfit.model.fitted import FittedModel
from countfit.model.fitting import fit_model
from countfit.model.sign_flips import GREATEST_LEVERAGE, SlopeColumns, projection_diagonal
from countfit.model.specify import by_column
from countfit.numerics import jets, linear
from countfit.numerics.reference import chi_square_tail
from countfit.numerics.types import Array
from countfit.warning import collected_warnings

# A direction that keeps less than this share of its square beside the model's columns is one of them.
SPANNED = 1e-7
# Fewer residuals than this can't show how the variance changes from row to row.
LEAST_FOR_SANDWICH = 30
# A test needs so many degrees of freedom for the scale.
LEAST_DF_LEFT = 2
# A mean square of Pearson residuals below this is rounding.
EXACT_FIT = 1e-16


class AddedColumns(NamedTuple):
    """A test of added columns. `directions` (df, n) are what they add to the model's, weighted and orthonormal.

    Fitting them would change the linear predictor by `misfit` (a root mean square), and take the share `explained`
    from Pearson's X2. `slope` is the coefficient of a single column.
    """

    statistic: float
    df: int
    p_value: float
    misfit: float
    explained: float
    slope: float
    directions: Array


@dataclass(frozen=True, eq=False)
class WorkingRegression:
    """The weighted regression that a fit is to first order, in which score tests of added columns are F tests.

    `residuals` and `weights` are Pearson's residuals and the roots of the working weights, both times the root of
    each row's `copies`. `effects` gives the fit of any random or absorbed effects to weighted values. `taken` are
    further directions that count as fitted.
    """

    residuals: Array
    weights: Array
    copies: Array | float
    columns: SlopeColumns
    inverse: Array
    effects: Callable[[Array], Array] | None
    df_left: float
    has_fixed_scale: bool
    has_units: bool
    taken: Array

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, estimate: FittedModel, rows: MemoryRows) -> "WorkingRegression":
        """For the fit's rows, or a sample of them if it has no random or absorbed effects."""
        block = rows.whole_block()
        family = estimate.family
        obs = block.outcome
        eta = estimate.likelihood.predictors(block, estimate.free)
        slope = jets.slopes(family.mean(obs, eta))[0]
        precision = product(1 / family.variance(obs, eta), obs.precision)
        weights = _finite(np.broadcast_to(slope * np.sqrt(precision * obs.copies), len(block)))
        residuals = _finite(pearson_residuals(family, obs, eta) * np.sqrt(obs.copies))
        subspace = estimate.likelihood.subspace
        columns = SlopeColumns(subspace, subspace.extend(block), {0: weights[None]})
        spec = estimate.design.spec
        effects = None
        if spec.absorbed or spec.sides["mean"].random:
            fitted_to = estimate.latent.effects_fitted_to(weights**2)

            def effects(values: Array) -> Array:
                return np.asarray(fitted_to(values * weights) * weights)

        information = columns.cross(columns)
        if effects is not None and len(subspace):
            axes = np.eye(len(subspace))[:, None]
            lost = np.vstack([columns.transposed_times(effects(columns.times(axis)[:, 0])[:, None]) for axis in axes])
            information = information - (lost + lost.T) / 2
        df_left = estimate.df_left - estimate.nobs + float(np.broadcast_to(obs.copies, len(block)).sum())
        is_binary = family.support == "trials" and estimate.largest_count <= 1
        inverse = linear.generalized_inverse(information)
        none = np.zeros((0, len(block)))
        return cls(
            residuals, weights, obs.copies, columns, inverse, effects, df_left, is_binary, family.link.has_units, none
        )

    def after(self, test: AddedColumns) -> "WorkingRegression":
        """The regression in which the columns of this test are fitted too."""
        directions = test.directions
        residuals = self.residuals - (directions @ self.residuals) @ self._within(directions)
        taken = np.vstack([self.taken, directions])
        return replace(self, residuals=residuals, df_left=self.df_left - test.df, taken=taken)

    @np.errstate(all="ignore")
    def test(self, added: Array) -> AddedColumns | None:
        """The score test of these columns (q, n); None if the model spans them, or leaves too little to judge by.

        The scale is estimated, so overdispersion doesn't pass for a wrong mean. A variance that changes from row to
        row would, so the p-value is the larger of that of this F test and that of a sandwich (HC3).
        """
        centred = added - (added @ self._squared_weights / self._squared_weights.sum())[:, None]
        weighted = (centred if self._has_constant else added) * self.weights
        sizes = np.sqrt(np.einsum("qn,qn->q", weighted, weighted))
        if not np.isfinite(sizes).all() or not sizes.any():
            return None
        beside = self.beside_model(weighted[sizes > 0] / sizes[sizes > 0, None])
        within = self._within(beside)
        values, vectors = np.linalg.eigh(beside @ within.T)
        whitening = (vectors[:, values > SPANNED] / np.sqrt(values[values > SPANNED])).T
        df = len(whitening)
        left = self.df_left - df
        if not df or left < LEAST_DF_LEFT:
            return None
        directions = whitening @ beside
        within = directions if self.effects is None else whitening @ within
        scores = directions @ self.residuals
        remaining = self.residuals - scores @ within
        squares = float(self.residuals @ self.residuals)
        if squares < EXACT_FIT * self.df_left:
            return None
        scale = 1.0 if self.has_fixed_scale else max(float(remaining @ remaining) / left, EXACT_FIT)
        statistic = float(scores @ scores) / scale
        if left >= LEAST_FOR_SANDWICH:
            statistic = min(statistic, self._by_sandwich(scores, within, remaining, scale))
        change = scores @ directions
        unit = squares if self.has_units else float(self._squared_weights.sum())
        return AddedColumns(
            statistic / df,
            df,
            float(chi_square_tail(statistic, df, left)),
            float(np.sqrt(change @ change / unit)),
            1 - float(remaining @ remaining) / squares,
            float((scores @ whitening)[0] / sizes[sizes > 0][0]),
            directions,
        )

    def _by_sandwich(self, scores: Array, within: Array, remaining: Array, scale: float) -> float:
        leverages = (self._leverages + np.einsum("qn,qn->n", within, within)) / self.copies
        errors = remaining / (1 - np.minimum(leverages, GREATEST_LEVERAGE))
        terms = within * (errors / np.sqrt(self.copies))
        # What the rows leave of the scores' variance is that of the random effects.
        of_effects = np.eye(len(scores)) - within @ within.T
        return float(scores @ linear.generalized_inverse(terms @ terms.T + scale * of_effects) @ scores)

    def _within(self, values: Array) -> Array:
        return values if self.effects is None else values - self.effects(values)

    def beside_model(self, values: Array) -> Array:
        """The values less their generalized least-squares fit by the model's columns and the `taken` directions."""
        within = self._within(values)
        fitted = self.columns.times(self.columns.transposed_times(within[:, None]) @ self.inverse)[:, 0]
        return np.asarray(
            values - fitted - (within @ self.taken.T) @ self.taken if len(self.taken) else values - fitted
        )

    @cached_property
    def _squared_weights(self) -> Array:
        return self.weights**2

    @property
    def _has_constant(self) -> bool:
        return self.columns.subspace.design.intercepts[0] is not None

    @cached_property
    def _leverages(self) -> Array:
        """The rows' leverages by the model's columns. With effects, their mean stands for each row's."""
        if self.effects is not None:
            count = float(np.broadcast_to(self.copies, len(self.weights)).sum())
            return np.asarray(self.copies * (1 - self.df_left / count))
        return np.asarray(projection_diagonal(self.columns, self.inverse)[0])


def wald_test(estimate: FittedModel, rows: MemoryRows, added: Array) -> tuple[float, float]:
    """F and its p-value in a refit with these columns (q, n), by the fit's own errors; NaN if that gives no test."""
    table = rows.frame.table
    columns = {}
    for j, values in enumerate(added):
        column = columns[f"added={j}"] = np.zeros(table.length)
        column[slice(None) if rows.positions is None else rows.positions] = values
    sides = estimate.design.spec.sides
    formula = WrittenFormula.of(estimate.formula, sides["mean"]).plus(*map(quoted, columns))
    formula = replace(formula, zero=side_text(sides["zero"]) if "zero" in sides else None)
    try:
        with collected_warnings():
            refit = fit_model(str(formula), table.with_columns(columns), by_column(estimate.options))
            positions = [j for j, name in enumerate(refit.names) if name in columns and j not in refit.aliased]
            contrasts = np.eye(refit.design.size)[positions]
            values, covariance = refit.combination(contrasts)
            if not positions or not np.isfinite(covariance).all():
                return np.nan, np.nan
            df = denominator_df(refit, contrasts)
    except CountfitError:
        return np.nan, np.nan
    statistic = float(values @ linear.generalized_inverse(covariance) @ values)
    return statistic / len(values), float(chi_square_tail(statistic, len(values), df))


def _finite(values: Array) -> Array:
    return np.nan_to_num(values, posinf=0.0, neginf=0.0)
