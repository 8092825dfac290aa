"""Checks that refuse a mixed model whose variances the rows can't identify, before the work starts."""

import numpy as np

from countfit.errors import DataError, listing
from countfit.families import Family
from countfit.families.outcome import product
from countfit.families.scale_parameter import is_linear_normal
from countfit.latent.random.covariance_factors import CovarianceFactors
from countfit.latent.random.groupings import Grouping, SeriesGrouping
from countfit.latent.random.modes import GroupedBlock
from countfit.latent.random.tolerances import DISTINCT_VARIANCES, LEAST_TRACE
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array


def check_identified(grouped: GroupedBlock, family: Family) -> None:
    """Refuse the model unless every variance and correlation changes the rows' distribution in its own way."""
    z_matrix = grouped.z_matrix
    structure = grouped.structure
    unrestricted = CovarianceFactors.whole(structure).is_free
    ones: Jet = {(k, k): np.ones(z_matrix.rows) for k in structure.predictors}
    grams = z_matrix.gram(ones) if len(unrestricted) > len(structure.groupings) else None
    for j, pair in enumerate(z_matrix.pairs):
        first = structure.groupings[pair.first]
        second = structure.groupings[pair.second]
        span = structure.spans[pair.first]
        if pair.first in structure.series or pair.second in structure.series:
            continue
        if first is not second:
            if len(pair.left) == first.count == second.count and _columns(first) & _columns(second):
                raise DataError(
                    f"{first.label!r} and {second.label!r} divide the rows into the same groups, so their "
                    "variances can't be told apart. Keep one of the two random effects."
                )
        elif grams is not None and not _are_distinct(grams[j], unrestricted[span, span]):
            raise DataError(
                f"The variances and correlations of {listing(first.names)} over {first.label!r} can't be told "
                f"apart, as a slope's variable doesn't vary enough within the groups. Use (1 | {first.label}), or "
                f"(0 + f || {first.label}) for a variance at each level of a factor f."
            )
    for series in structure.series.values():
        _check_lags(series, grouped)
    if family.support == "trials":
        _check_trials(grouped)
    if is_linear_normal(family):
        _check_replicates(grouped)


def _columns(grouping: Grouping) -> set[tuple[int, str]]:
    return set(zip(grouping.predictors, grouping.names, strict=True))


def _check_lags(series: SeriesGrouping, grouped: GroupedBlock) -> None:
    """Refuse an `ar1` beside an intercept for each series, where only one lag shows how the correlation falls."""
    gaps = series.gaps
    if len(set(series.distinct_gaps[0].tolist()) - {0}) > 1 or (gaps[1:] * gaps[:-1]).any():
        return
    for other in grouped.structure.groupings:
        is_intercept = other.term.time is None and _columns(series) <= _columns(other)
        if is_intercept and set(other.keys) == set(series.keys):
            raise DataError(
                f"No series of {series.label} has more than two times, so its correlation can't be told apart from "
                f"the variance between the levels of {other.label!r}. Keep one of the two random effects."
            )


def _are_distinct(gram: Array, unrestricted: Array) -> bool:
    """Whether the matrices Z E Z' are independent, where E is the unit change in each entry of the covariance."""
    scaled = (gram / np.maximum(gram.trace(), LEAST_TRACE)).reshape(unrestricted.size, -1)
    products = np.dot(scaled, scaled.T).reshape(unrestricted.shape * 2)
    a, b = np.nonzero(unrestricted)
    inner = products[a[:, None], a, b[:, None], b] + products[a[:, None], b, b[:, None], a]
    norms = np.sqrt(inner.diagonal())
    return bool(norms.all() and np.linalg.eigvalsh(inner / norms / norms[:, None])[0] > DISTINCT_VARIANCES)


def _check_replicates(grouped: GroupedBlock) -> None:
    """Refuse a random intercept for each row of a linear model, which adds to its variance as the errors do."""
    obs = grouped.block.outcome
    if obs.copies.max() > 1 or (obs.weight is not None and np.ptp(obs.weight) > 0):
        return
    for grouping in grouped.structure.groupings:
        if grouping.count == len(obs.y) and "Intercept" in grouping.names and grouping.term.time is None:
            raise DataError(
                f"Each level of {grouping.label!r} has one row, so its variance can't be told apart from that of the "
                "errors. Take out that random effect."
            )


def _check_trials(grouped: GroupedBlock) -> None:
    """Refuse a random intercept for proportions if no level has both a success and a failure."""
    obs = grouped.block.outcome
    weights = product(np.ones(len(obs.y)), obs.multiplier)
    for grouping, codes in zip(grouped.structure.groupings, grouped.z_matrix.codes, strict=True):
        both = (np.bincount(codes, weights * obs.y) > 0) & (np.bincount(codes, weights * (1 - obs.y)) > 0)
        if "Intercept" in grouping.names and grouping.term.time is None and not both.any() and np.ptp(obs.y) > 0:
            raise DataError(
                f"No level of {grouping.label!r} has both a success and a failure, so the variance between them has "
                "no finite estimate. Take out that random effect, and fit one row for each level."
            )
