"""The successive fits of one batch of responses: for their dispersions, and then for their results."""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from countfit.errors import CountfitError
from countfit.families import Eta, Family
from countfit.families.outcome import product
from countfit.model.covariance import covariance_for
from countfit.model.covariance.base import Computed
from countfit.model.fitted import FittedModel, known_errors
from countfit.model.many.batch import fit_statistics, has_fractions, pearson_chi2, starting_points
from countfit.model.many.models import Batch
from countfit.model.many.moderated.deviances import chi_square_equivalents
from countfit.model.many.moderated.dispersions import AT_LIMIT, Moderation
from countfit.model.many.moderated.given_shapes import at_alpha
from countfit.model.many.responses import Responses
from countfit.model.many.results import STATISTICS, Result, listed_codes
from countfit.notes import Note
from countfit.numerics.types import Array
from countfit.solver.batched import FinalPoints, Stack, StepScalings, supremum
from countfit.solver.likelihood import Likelihood
from countfit.solver.recession import RecessionCone
from countfit.solver.subspace import Subspace

# A direction is undetermined if some rows hold less than this share of what all the rows hold of it.
UNDETERMINED = 1e-10
# Continuous responses whose scale is below this share of their mean square are constant, but for rounding.
CONSTANT = 1e-24
LIMIT = Note(
    "limit", "An estimate is infinite, so its row has the likelihood-ratio p-value and the profile-likelihood bound."
)


class RawScales(NamedTuple):
    """What the fit of each response says about its dispersion.

    `sensitivity` is the rise in the expected `scale` for a unit rise in alpha, `covariate` is what the trend is in, and
    `leverage` is the rows' average.
    """

    scale: Array
    df: Array
    covariate: Array
    sensitivity: Array
    leverage: Array
    is_fractional: Array

    def alpha_at(self, scale: Array) -> Array:
        """The alpha at which counts vary as much as they do with this Pearson `scale` on a Poisson's variance.

        A large count raises its own fitted variance, which makes Pearson's statistic too small by the factor
        1 + alpha * leverage. That is exact for a group of equal means.
        """
        rough = np.maximum((scale - 1) / self.sensitivity, 0.0)
        return (scale * (1 + rough * self.leverage) - 1) / self.sensitivity


class InfiniteEstimates:
    """The infinite and undetermined estimates of the responses that have rows at a limit.

    They depend only on which rows those are, so one ordinary fit serves every response with the same rows.
    """

    def __init__(self, models: Responses) -> None:
        self._models = models
        self._found: dict[bytes, FittedModel | None] = {}

    def of(self, model: int, pattern: Array) -> FittedModel | None:
        """The fit of a response whose rows have the same `pattern` as this one's; None if that fit fails."""
        key = pattern.tobytes()
        if key not in self._found:
            try:
                self._found[key] = self._models.fit(model, replace(self._models.options, correct=False))
            except CountfitError:
                self._found[key] = None
        return self._found[key]


class BatchMaxima(NamedTuple):
    """A batch at its maxima. `limit_signs` (B, n) is -1 or 1 in the rows whose predictor is infinite on that side."""

    numbers: Array
    family: Family
    stack: Stack
    points: FinalPoints
    eta: Eta
    limit_signs: Array


class SuccessiveFits:
    """The successive fits of one batch. Each starts where the last one ended, and the rows aren't kept between them."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._start: tuple[Array, StepScalings] | None = None

    @np.errstate(all="ignore")
    def raw_scales(self, alpha: Array | None, rule: str) -> tuple[Array, RawScales]:
        """The numbers of the responses, and their unshrunk scales: at these alphas, or else by the `rule`."""
        numbers, family, stack, points, eta, limit_signs = self._fit(alpha)
        obs = stack.outcome
        copies = product(1.0, obs.freq)
        nobs = stack.totals(copies)
        # Rows at a limit are fitted exactly, and say nothing of the dispersion.
        varying = stack.totals(copies * (limit_signs == 0).ravel())
        df = varying - self._whitening.shape[1] + self._undetermined(stack.used & (limit_signs == 0))[0]
        total = pearson_chi2(family, stack, eta) if rule == "pearson" else fit_statistics(family, stack, eta)[rule]
        scale = np.where(points.settled & (df > 0), total / df, np.nan)
        covariate = stack.totals(copies * obs.y) / nobs
        mu = family.mu(obs, eta)
        variance = family.variance(obs, eta)
        if family.is_continuous:
            scale[total <= CONSTANT * stack.totals(product(mu * mu / variance, obs.multiplier))] = np.nan
        if family.support in ("counts", "positive", "semicontinuous"):
            covariate = np.log(covariate)
        # The Poisson fits give only the trend, which is in the mean of all the rows, and so counts those at a limit.
        sensitivity = stack.totals(copies * mu * mu / variance) / (nobs if alpha is None else np.maximum(varying, 1))
        # A response of zeros has no estimate for an alpha to bear on, and is left at the Poisson.
        sensitivity[varying == 0] = np.inf
        leverage = (varying - df) / np.maximum(varying, 1)
        if alpha is not None:
            # Each estimate hides some large dispersions: Pearson's has a bound that few rows set low, and the
            # deviance of small counts hardly grows with alpha. So the larger is taken.
            factors, units = chi_square_equivalents(np.asarray(mu), np.repeat(alpha[numbers], stack.used.shape[1]))
            df = stack.totals(copies * units * (limit_signs == 0).ravel()) * (1 - leverage)
            total = stack.totals(copies * factors * family.deviance(obs, eta))
            scale = np.maximum(scale * (1 + alpha[numbers] * leverage), total / df)
        return numbers, RawScales(scale, df, covariate, sensitivity, leverage, has_fractions(family, stack))

    @np.errstate(all="ignore")
    def results(self, moderation: Moderation, limits: InfiniteEstimates) -> dict[int, Result]:
        """The results by model, but for those with aliased coefficients or without a maximum."""
        fitted = self._fit(moderation.alpha)
        numbers, family, stack, points, _, limit_signs = fitted
        design = self._batch.rows.design
        names = design.names(family)
        shown = moderation.shown
        shown_names = np.array(names, dtype=object)[shown].tolist()
        estimates = design.to_user(points.free)
        roots = self._covariance_roots(fitted, moderation)
        slopes = design.from_user(np.eye(design.size)) @ roots
        errors = np.sqrt((slopes**2).sum(axis=2))
        covariances = slopes[:, shown] @ slopes[:, shown].mT
        # Absorbed effects are columns of the batch, but not of a response's own fit.
        common = None if moderation.working.options.absorbed else self._common_fit(moderation)
        df = np.repeat(moderation.df[numbers, None], design.size, axis=1)
        statistics = self._statistics(fitted, moderation)
        rows = np.array(list(statistics.values())).T.tolist()
        is_fractional = has_fractions(family, stack).tolist()
        has_limit = np.count_nonzero(limit_signs, axis=1).tolist()
        usable = points.settled & np.isfinite(errors).all(axis=1)
        usable &= self._whitening.shape[1] - self._undetermined(stack.used)[0] == design.size
        results = {}
        for j in np.flatnonzero(usable).tolist():
            notes = ["noninteger"] if is_fractional[j] else []
            corrections: tuple[Note, ...] = (moderation.note,)
            if has_limit[j]:
                like = limits.of(numbers[j], np.where(stack.used[j], limit_signs[j], 2))
                if like is None or like.names != names:
                    continue
                is_not_finite = ~np.isfinite(like.coefficients)
                estimates[j, is_not_finite] = like.coefficients[is_not_finite]
                errors[j, is_not_finite] = np.nan
                notes += filter(None, [listed_codes([note for note in like.notes if note.code != "noninteger"])])
                if is_not_finite[shown].any():
                    corrections = (LIMIT, moderation.note)
            own = dict(zip(statistics, rows[j], strict=True))
            columns = (estimates[j, shown], errors[j, shown], df[j, shown])
            kept = None
            if common and not has_limit[j]:
                kept = partial(_at_estimates, common, points.free[j], roots[j], float(df[j, 0]), own["scale"])
            results[int(numbers[j])] = Result(
                shown_names,
                *columns,
                own,
                ", ".join(notes),
                corrections,
                is_stacked=True,
                covariance=covariances[j],
                without_rows=kept,
            )
        return results

    def _common_fit(self, moderation: Moderation) -> FittedModel:
        """What the batch's fits have in common. A dispersion has no part in their predicted means."""
        rows = self._batch.rows
        options = moderation.working.options
        size = rows.design.size
        none = RecessionCone.none(size)
        return FittedModel(
            formula=moderation.working.formula,
            options=options,
            requested=covariance_for(options, rows.design.spec),
            likelihood=Likelihood(self._batch.family, Subspace.whole(rows.design), none),
            free=np.zeros(size),
            aliased=np.zeros(0, np.intp),
            aliases=none,
            nobs=rows.count,
            iterations=0,
            notes=(),
            training=None,
        )

    def _fit(self, alpha: Array | None) -> BatchMaxima:
        """The batch at its maxima under these alphas."""
        batch = at_alpha(self._batch, alpha)
        family = batch.family
        numbers, stack = batch.stack()
        start, scalings = self._start or starting_points(batch.rows.design, family, stack)
        points = supremum(family, stack, start, scalings)
        self._start = (np.where(points.settled[:, None], points.free, start), scalings)
        eta = stack.predictors(points.free)
        obs = stack.outcome
        limit_signs = np.zeros(len(obs.y), dtype=np.int8)
        if not family.is_continuous:
            mu = family.mu(obs, eta)
            # The solver's tolerance is relative to the size of a row's log-likelihood.
            near = np.repeat(AT_LIMIT * scalings.loglik_scale, stack.used.shape[1]) / product(1.0, obs.multiplier)
            limit_signs[(obs.y == 0) & (mu < near)] = -1
            if family.support == "trials":
                limit_signs[(obs.y == 1) & (1 - mu < near)] = 1
        return BatchMaxima(numbers, family, stack, points, eta, limit_signs.reshape(stack.used.shape) * stack.used)

    def _covariance_roots(self, fitted: BatchMaxima, moderation: Moderation) -> Array:
        """Square roots (B, P, rank) of the covariances of the solver's coefficients.

        They mean nothing for coefficients that the rows off a limit don't determine.
        """
        numbers, family, stack, points, eta, limit_signs = fitted
        information = points.information
        if moderation.working.options.information == "expected":
            information = stack.sums(family.expected(stack.outcome, eta))[2]
        information = self._whitening.T @ information @ self._whitening
        # Filling the undetermined directions makes the matrix invertible, and changes no other variance.
        size = np.maximum(information.trace(axis1=1, axis2=2), 1.0)[:, None, None]
        information = information + size * self._undetermined(stack.used & (limit_signs == 0))[1]
        values, vectors = np.linalg.eigh(np.where(points.settled[:, None, None], information, 0.0))
        return np.asarray(self._whitening @ vectors * np.sqrt(moderation.scale[numbers, None] / values)[:, None, :])

    def _statistics(self, fitted: BatchMaxima, moderation: Moderation) -> dict[str, Array]:
        """The columns of `Fits.statistics`."""
        numbers, family, stack, _, eta, _ = fitted
        size = self._batch.rows.design.size
        nobs = stack.totals(product(1.0, stack.outcome.freq))
        columns = dict.fromkeys(STATISTICS, np.full(len(numbers), np.nan)) | fit_statistics(family, stack, eta)
        parameters = size + family.free_scale
        columns |= {
            "nobs": nobs,
            "df_resid": nobs - size,
            "aic": 2 * parameters - 2 * columns["loglik"],
            "bic": np.log(nobs) * parameters - 2 * columns["loglik"],
            "scale": moderation.scale[numbers],
        }
        if moderation.alpha is None:
            return columns | {name: np.full(len(nobs), value) for name, (value, _) in family.parameters([]).items()}
        alpha = moderation.alpha[numbers]
        return columns | {"theta": 1 / alpha, "alpha": alpha}

    @cached_property
    def _matrix(self) -> Array:
        """The design matrix (P, n)."""
        return self._batch.rows.whole_block().matrices[0].dense

    @cached_property
    def _whitening(self) -> Array:
        """The combinations (P, rank) of the coefficients whose columns are orthonormal."""
        lengths = np.linalg.norm(self._matrix, axis=1)
        lengths[lengths == 0] = 1.0
        scaled = self._matrix / lengths[:, None]
        values, vectors = np.linalg.eigh(scaled @ scaled.T)
        kept = values > UNDETERMINED
        return vectors[:, kept] / np.sqrt(values[kept]) / lengths[:, None]

    def _undetermined(self, rows: Array) -> tuple[Array, Array]:
        """How many whitened directions each response's `rows` (B, n) don't determine, and the projections on them."""
        rank = self._whitening.shape[1]
        counts = np.zeros(len(rows))
        projections = np.zeros((len(rows), rank, rank))
        if len(some := np.flatnonzero(~rows.all(axis=1))):
            columns = self._whitening.T @ self._matrix
            values, vectors = np.linalg.eigh((columns * rows[some, None, :]) @ columns.T)
            is_null = values < UNDETERMINED
            counts[some] = is_null.sum(axis=1)
            projections[some] = (vectors * is_null[:, None, :]) @ vectors.mT
        return counts, projections


def _at_estimates(common: FittedModel, free: Array, root: Array, df: float, scale: float) -> FittedModel:
    """One response's fit without its rows, from its estimates and a square root of their covariance."""
    return replace(common, free=free, known=known_errors(Computed(root @ root.T, "moderated", df), scale))
