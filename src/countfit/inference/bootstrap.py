"""Refits to resampled rows or clusters, or to simulated responses."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from countfit.arguments import generator
from countfit.choices import BootstrapKind
from countfit.design.rows import MemoryRows
from countfit.errors import DataError, OptionError, counted, listing, require_choice
from countfit.inference.calibration import (
    refit_each,
    require_refits,
    responses,
    rows_in_memory,
    single_rows,
    with_response,
)
from countfit.inference.draws import Draws, as_parameters
from countfit.inference.hypothesis import as_fitted
from countfit.inference.survey_bootstrap import replicate_weights
from countfit.model.covariance.sandwich import FEW_CLUSTERS, cluster_counts
from countfit.model.fitted import FittedModel
from countfit.model.fitting import fit_model
from countfit.model.refits import refitted
from countfit.model.shortcuts import LikelihoodSurface
from countfit.numerics.types import Array

TITLES = {"case": "Bootstrap by case", "cluster": "Bootstrap by cluster", "parametric": "Parametric bootstrap"}
MOST_COPIES = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Draws):
    """The estimates from many refits of a model, as `Fit.bootstrap` returns them.

    Attributes
    ----------
    draws : DataFrame
        A row for each refit that converged. The columns are the coefficients, and then parameters such as theta and
        alpha. A draw is NaN where a resample can't estimate the coefficient, as when it lacks the level.
    coefficients : int
        How many of those columns are coefficients.
    estimates : ndarray
        The fit's own estimate for each column.
    kind : {"case", "cluster", "parametric"}
        How the samples were made.
    failed : int
        The number of refits that failed, and are left out.
    without_error : tuple of str
        The coefficients that a single row or cluster decides. Every resample that has it reuses its noise, so the
        table gives them no error, test or interval.

    Examples
    --------
    >>> import countfit as cf
    >>> refits = cf.fit("art ~ kid5", cf.datasets.load("articles")).bootstrap(50)
    >>> refits.draws.shape, refits.kind, refits.failed
    ((50, 2), 'case', 0)
    """

    estimates: Array
    kind: str
    failed: int
    without_error: tuple[str, ...] = ()

    def table(self, level: float = 0.95, exp: bool = False, dispersion: bool = False) -> pd.DataFrame:
        """A table of the fit's estimates, with the refits' standard deviations, percentile intervals and p-values.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level of the intervals.
        exp : bool, default False
            Show the coefficients as ratios.
        dispersion : bool, default False
            Add rows for parameters such as theta and alpha, and for random effects' standard deviations.

        Returns
        -------
        DataFrame
            The columns of `Fit.table`. `p_value` is twice the share of refits on the rarer side of zero.

        Examples
        --------
        >>> import countfit as cf
        >>> refits = cf.fit("art ~ ment", cf.datasets.load("articles")).bootstrap(99)
        >>> refits.table(exp=True).loc["ment", ["conf_low", "conf_high"]].round(2).tolist()
        [1.02, 1.04]
        """
        table = self._table(self.estimates, level, exp, dispersion)
        table.loc[table.index.isin(self.without_error), "std_error":] = np.nan
        return table

    def __repr__(self) -> str:
        lines = [f"{TITLES[self.kind]}, {len(self.draws):,} refits", self._text(self.table(dispersion=True))]
        if self.failed:
            lines.append(f"{self.failed:,} more refits failed.")
        if self.without_error:
            lines.append(
                f"No resample shows how {listing(self.without_error)} would vary: one row or cluster decides it."
            )
        if np.isinf(self.draws.to_numpy()).any():
            lines.append("Where some refits are infinite there is no standard error, but the interval holds.")
        return "\n".join(lines)


def bootstrap(estimate: FittedModel, n: int = 1000, kind: str | None = None, seed: int | None = 0) -> Bootstrap:
    """The bootstrap of a fit, from n refits to samples of this kind."""
    n = require_refits(n)
    kind = _checked_kind(estimate, kind)
    surface = LikelihoodSurface.of(estimate)

    def refit(rows: MemoryRows) -> Array:
        quick = surface.maximum(rows) if surface else None
        return _refitted(estimate, rows) if quick is None else quick

    found = refit_each(refit, _samples(estimate, n, kind, seed), n, "Bootstrap")
    values = np.array([_values(estimate), *found])
    size = estimate.design.size
    values[:, estimate.aliased] = np.nan
    table = as_parameters(estimate, values[:, :size])
    if deviations := estimate.latent.deviations:
        table[[f"sd({name})" for name in deviations]] = values[:, size:]
    draws = table.iloc[1:].reset_index(drop=True)
    without_error: tuple[str, ...] = ()
    if kind != "parametric":
        without_error = tuple(estimate.names[j] for j in np.flatnonzero(np.isnan(estimate.df.each)))
    return Bootstrap(draws, len(estimate.shown), table.to_numpy()[0], kind, n - len(found), without_error)


def with_clusters(estimate: FittedModel, cluster: Any) -> FittedModel:
    """The same model on the same rows, fitted again with these clusters."""
    options = estimate.options.changed({"cluster": cluster, "cov": None})
    clustered = fit_model(estimate.formula, estimate.trained.data, options)
    if lost := estimate.nobs - clustered.nobs:
        raise DataError(f"The cluster is missing in {counted(lost, 'row')} of the fit. Fill it in, or drop those rows.")
    return clustered


def _checked_kind(estimate: FittedModel, kind: str | None) -> str:
    """The kind of bootstrap that was asked for, or the default for this fit. It raises if that has no meaning."""
    clustered = bool(_clusterings(estimate))
    mixed = bool(estimate.latent.variance_components)
    if mixed and clustered and kind is None:
        raise OptionError(
            'A mixed model\'s bootstrap simulates from the model, and would ignore cluster=. Ask for kind="parametric".'
        )
    if kind is None and estimate.requested.is_along_time:
        raise OptionError(
            "Resampling rows would ignore their correlation along time. Use confint(), or give long stretches of "
            'time as clusters, as in bootstrap(cluster="year").'
        )
    if kind == "case" and clustered and estimate.options.is_survey:
        raise OptionError("A survey's bootstrap draws whole PSUs within strata. Leave out kind=.")
    if kind is None and mixed:
        kind = "parametric"
    elif kind is None:
        kind = "cluster" if clustered else "case"
    require_choice("kind", kind, get_args(BootstrapKind))
    if mixed and kind != "parametric":
        raise OptionError('Resampling would break up a mixed model\'s groups. Use kind="parametric".')
    if kind == "cluster" and not clustered:
        raise OptionError('A cluster bootstrap needs the clusters, as in bootstrap(cluster="site").')
    return kind


def _clusterings(estimate: FittedModel) -> dict[str, int]:
    """The size of each clustering to resample, by its key: those given, or else one that the latent effects need."""
    design = estimate.design
    if design.spec.clusters or estimate.options.is_survey:
        return dict(zip(design.spec.clusters, cluster_counts(design, design.spec.clusters), strict=True))
    return {key: size for key, size in estimate.latent.resampled_levels().items() if size >= FEW_CLUSTERS}


def _samples(estimate: FittedModel, n: int, kind: str, seed: int | None) -> Iterator[MemoryRows]:
    """The n samples of this kind.

    A resample is the fit's own rows with new frequencies, some of them zero, so that its blocks are reused.
    """
    if kind == "parametric":
        single = single_rows(estimate)
        yield from (with_response(single, y) for y in responses(estimate, estimate.family, n, seed))
        return
    rows = rows_in_memory(estimate)
    rng = generator(seed)
    obs = rows.outcome()
    freq = obs.copies
    if estimate.options.is_survey:
        counts = replicate_weights(estimate, rows, rng)
    elif kind == "case":
        counts = _case_counts(freq, rng)
    else:
        codes = rows.group_codes()
        counts = _cluster_counts(freq, [(codes[key], size) for key, size in _clusterings(estimate).items()], rng)
    yield from (rows.with_outcome(replace(obs, freq=next(counts).astype(float))) for _ in range(n))


def _case_counts(freq: Array, rng: np.random.Generator) -> Iterator[Array]:
    """An endless series of resamples by case, each as the number of times that every row is drawn."""
    total = int(freq.sum())
    if total > max(MOST_COPIES, len(freq)):
        while True:
            yield rng.multinomial(total, freq / total)
    # Drawing among the copies gives the very resamples that repeating the rows would.
    owners = np.repeat(np.arange(len(freq)), freq.astype(np.intp))
    while True:
        yield np.bincount(owners[rng.integers(total, size=total)], minlength=len(freq))


def _cluster_counts(freq: Array, clusterings: list[tuple[Array, int]], rng: np.random.Generator) -> Iterator[Array]:
    """An endless series of resamples by cluster, each as the number of times that every row is drawn.

    With two clusterings each is resampled by itself, as in Owen's pigeonhole bootstrap.
    """
    while True:
        counts = freq
        for codes, size in clusterings:
            counts = counts * np.bincount(rng.integers(size, size=size), minlength=size)[codes]
        yield counts


def _refitted(estimate: FittedModel, rows: MemoryRows) -> Array:
    """The `_values` of a full refit to a sample. They are NaN where the sample can't estimate the same thing."""
    if (freq := rows.outcome().freq) is not None:
        if not freq.any():
            raise DataError("The resample has no rows.")
        rows = rows.take(np.flatnonzero(freq))
    refit = refitted(estimate, rows)
    values = _values(refit).copy()
    if not np.array_equal(refit.aliased, estimate.aliased):
        # Without its reference level, say, a resample estimates other contrasts under the same names.
        signs = refit.aliases.signs(refit.design, as_fitted(estimate, np.eye(estimate.design.size)))
        values[np.flatnonzero(np.isnan(signs))] = np.nan
    return values


def _values(estimate: FittedModel) -> Array:
    """The P coefficients, and then any random effects' standard deviations."""
    return np.concatenate([estimate.coefficients, list(estimate.latent.deviations.values())])
