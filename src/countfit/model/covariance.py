"""The covariance of the estimates, in the solver's coordinates: from the information, or as a sandwich."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from countfit.design.design import Design
from countfit.design.matrix import Matrix
from countfit.design.rows import Block, Rows
from countfit.design.totals import KeyedTotals, totals_by_group
from countfit.errors import DataError, OptionError, listing
from countfit.families.outcome import product
from countfit.notes import Note
from countfit.numerics import jets, linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver.accumulate import sum_jet
from countfit.solver.leverage import Leverage
from countfit.solver.likelihood import Likelihood
from countfit.solver.subspace import Subspace, linear_predictors
from countfit.warning import warn

if TYPE_CHECKING:
    from countfit.model.estimate import FittedModel

# The power of 1 - leverage that divides a row's squared score.
LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}
# The scores of more clusters than fit in this many numbers are summed in several passes.
MOST_TOTALS = 20_000_000
FEW_CLUSTERS = 20


class RowScores(NamedTuple):
    """Of one copy of each row: the score is `slopes[k]` times that row of `matrices[k]`.

    `spread` is the row's term of the meat, where that is more than the square of its score.
    """

    matrices: Sequence[Matrix]
    slopes: dict[int, PerRow]
    spread: Jet | None = None


def covariance_of(estimate: "FittedModel") -> Array:
    bread = inverse_information(estimate)
    if not estimate.options.is_robust:
        return estimate.scale * bread
    power = LEVERAGE_POWERS.get(estimate.options.cov or "", 0)
    scores = _Scores(estimate.linearized, estimate.free)
    if power:
        scores = _DiscountedScores(estimate.linearized, estimate.free, estimate.leverage, power)
    return sandwich(estimate, bread, scores)


def inverse_information(estimate: "FittedModel") -> Array:
    """At a scale of one, observed or expected as the fit's options say."""
    assert estimate.training is not None
    information = estimate.training.optimum.information
    if estimate.options.information == "expected" and not estimate.options.penalty:
        with np.errstate(all="ignore"):
            information = estimate.linearized.evaluate(estimate.rows, estimate.free, expected=True).information
    if (factor := linear.cholesky(information)) is None or not np.isfinite(factor.diagonal().sum()):
        raise OptionError('The expected information is singular at these estimates. Use information="observed".')
    return linear.inverse(factor)


@np.errstate(all="ignore")
def sandwich(estimate: "FittedModel", bread: Array, scores: Callable[[Block], RowScores]) -> Array:
    """The robust or clustered covariance. `scores` has the slots of the estimate's basis."""
    rows = estimate.rows
    subspace = estimate.linearized.subspace
    clusters = estimate.design.spec.clusters
    if not clusters:
        meat = subspace.gather(rows.fold(partial(_squared_scores, scores, subspace.slot_spans)))
    else:
        meat = np.sum([_cluster_meat(rows, subspace, scores, [key]) for key in clusters], axis=0)
        meat -= _cluster_meat(rows, subspace, scores, clusters) if len(clusters) == 2 else 0.0
    if estimate.options.cov == "HC1":
        left = estimate.nobs - np.count_nonzero(~np.isin(estimate.shown, estimate.aliased))
        meat *= (estimate.nobs - bool(clusters)) / left if left > 0 else np.nan
    covariance = bread @ meat @ bread
    covariance = (covariance + covariance.T) / 2
    return _without_negative_variances(covariance, bread, subspace) if len(clusters) == 2 else covariance


def cluster_counts(design: Design) -> list[int]:
    return [len(design.groups[key].levels or ()) for key in design.spec.clusters]


def cluster_notes(design: Design) -> list[Note]:
    notes = []
    for key, count in zip(design.spec.clusters, cluster_counts(design), strict=True):
        label = design.groups[key].label
        if count < 2:
            raise DataError(f"{label!r} has one value in the rows used, and cluster= needs at least two clusters.")
        if count < FEW_CLUSTERS:
            message = f"{label!r} has only {count} clusters, so the standard errors are rough, and likely too small."
            notes.append(Note("few_clusters", message))
    return notes


def sandwich_notes(estimate: "FittedModel") -> list[Note]:
    """Names the coefficients with a share in a direction that no score moves, where a sandwich finds no variance."""
    if not estimate.options.is_robust or estimate.has_latent_effects or not len(estimate.free):
        return []
    root = linear.cholesky(estimate.trained.optimum.information)
    counts = cluster_counts(estimate.design)
    # Fewer clusters than coefficients always leave such directions, and two clusterings leave negative ones.
    if root is None or len(counts) > 1 or any(count <= len(root) for count in counts):
        return []
    if not np.isfinite(relative := root.T @ estimate.covariance @ root).all():
        return []
    values, vectors = np.linalg.eigh(relative)
    subspace = estimate.likelihood.subspace
    parts = subspace.design.to_user(subspace.direction(vectors.T @ linear.inverse_factor(root)), rescale=False) ** 2
    is_understated = parts[values < 1e-9 * values.max()].sum(axis=0) > 0.01 * parts.sum(axis=0)
    names = [estimate.names[j] for j in estimate.shown if is_understated[j] and np.isfinite(estimate.coefficients[j])]
    unit = "cluster" if counts else "row"
    message = (
        f"The robust errors of {listing(names)} are too small: the fit matches some {unit} exactly, as it does a level "
        f"with one {unit}, and that adds no variance. Merge rare levels, or take these errors from an ordinary fit."
    )
    return [Note("exact_fit", message)] * bool(names)


@dataclass(frozen=True, eq=False)
class _Scores:
    likelihood: Likelihood
    free: Array

    def __call__(self, block: Block) -> RowScores:
        return self._with_predictors(block)[0]

    def _with_predictors(self, block: Block) -> tuple[RowScores, list[PerRow]]:
        subspace = self.likelihood.subspace
        matrices = subspace.extend(block)
        eta = linear_predictors(matrices, subspace.to_slots(self.free), block)
        slopes = jets.slopes(self.likelihood.terms(block, eta, order=1))
        return RowScores(matrices, {k: product(slope, block.outcome.precision) for k, slope in slopes.items()}), eta


@dataclass(frozen=True, eq=False)
class _DiscountedScores(_Scores):
    leverage: Leverage
    power: int

    def __call__(self, block: Block) -> RowScores:
        scores, eta = self._with_predictors(block)
        rest = 1 - self.leverage(block, self.likelihood.settle(block, eta))
        # A row that a coefficient fits exactly has a residual of 0 / 0, and adds nothing, as under HC0.
        return scores._replace(spread=jets.outer(scores.slopes, np.where(rest > 1e-9, rest**-self.power, 0.0)))


def _squared_scores(scores: Callable[[Block], RowScores], spans: Sequence[slice], block: Block) -> Array:
    matrices, slopes, spread = scores(block)
    meat = sum_jet(spread or jets.outer(slopes, 1.0), matrices, spans, block.outcome.freq, 2)[2]
    assert meat is not None
    return meat


def _cluster_meat(rows: Rows, subspace: Subspace, scores: Callable[[Block], RowScores], keys: Sequence[str]) -> Array:
    """Over the combinations of these columns that occur, times G / (G - 1)."""
    sizes = [len(rows.design.groups[key].levels or ()) for key in keys]
    width = subspace.slot_spans[-1].stop
    passes = 1 + min(prod(sizes), rows.count) * width // MOST_TOTALS

    def of_block(share: int, block: Block) -> KeyedTotals:
        cells = np.ravel_multi_index([block.groups[key] for key in keys], sizes)
        # A large odd multiplier spreads any pattern of cells over the passes.
        chosen = np.flatnonzero((cells * 2654435761 >> 16) % passes == share) if passes > 1 else slice(None)
        codes, found = pd.factorize(cells[chosen])
        matrices, slopes, _ = scores(block)
        totals = []
        for k, matrix in enumerate(matrices):
            weights = np.broadcast_to(product(slopes.get(k, 0.0), block.outcome.freq), len(block))[chosen]
            own = matrix if isinstance(chosen, slice) else matrix.take(chosen)
            totals.append(totals_by_group(own, weights, codes, len(found)))
        return KeyedTotals([(found, np.vstack(totals))])

    meat = np.zeros((width, width))
    count = 0
    for share in range(passes):
        found, totals = rows.fold(partial(of_block, share)).merged()
        meat = meat + totals @ totals.T
        count = count + len(found)
    return subspace.gather(meat) * (count / (count - 1))


def _without_negative_variances(covariance: Array, bread: Array, subspace: Subspace) -> Array:
    """Two-way clustering subtracts a term. Eigenvalues are taken against the bread, so that units don't matter."""
    slopes = subspace.design.to_user(subspace.direction(np.eye(len(subspace))), rescale=False)
    if (np.einsum("fp,fp->p", covariance @ slopes, slopes) >= 0).all():
        return covariance
    warn(
        "Two-way clustering gave a negative variance, so the covariance's negative eigenvalues were set to zero. "
        "There are too few clusters for it; cluster on one column."
    )
    root = np.linalg.cholesky(bread)
    inverse = linear.inverse_factor(root)
    values, vectors = np.linalg.eigh(inverse @ covariance @ inverse.T)
    kept = root @ vectors * np.sqrt(np.maximum(values, 0.0))
    return kept @ kept.T


def blanked(matrix: Array, undefined: Array) -> Array:
    """With NaN in the rows and columns of the `undefined` estimates."""
    return np.where(undefined | undefined[:, None], np.nan, matrix)
