"""Sandwiches of the clusters' total scores: the plain one, CR2 and CR3."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from countfit.design.design import Design
from countfit.design.spec import intersection
from countfit.errors import DataError, joined
from countfit.latent.state import FitState
from countfit.model.covariance.base import Covariance
from countfit.model.covariance.cluster_information import Leverages
from countfit.model.covariance.jackknife import adjusted_totals, leverages_of
from countfit.model.covariance.sandwich import FEW_CLUSTERS, Sandwich, cluster_counts, exact_fit_notes
from countfit.notes import Note
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver.subspace import Subspace
from countfit.warning import warn


@dataclass(frozen=True)
class Clustered(Sandwich):
    """The sandwich of the clusters' total scores.

    Several clusterings combine by inclusion and exclusion (Cameron, Gelbach and Miller 2011). If it `is_asymptotic`,
    as a GEE's is, it has no factor G / (G - 1), and its tests use the normal distribution.
    """

    assumption = "different clusters are independent"
    names: tuple[str, ...]
    keys: tuple[str, ...] = field()
    is_asymptotic: bool = field(default=False, kw_only=True)

    def matrix(self, fit: FitState) -> Array:
        covariance = super().matrix(fit)
        if len(self.names) == 1:
            return covariance
        return _without_negative_variances(covariance, fit.bread, fit.likelihood.subspace)

    def meat(self, fit: FitState) -> Array:
        sets = [keys for size in range(len(self.keys)) for keys in combinations(self.keys, size + 1)]
        meat = np.sum([(1 if len(keys) % 2 else -1) * self.meat_of(fit, keys) for keys in sets], axis=0)
        return np.asarray(meat * self._df_factor(fit, fit.nobs - 1))

    def meat_of(self, fit: FitState, keys: tuple[str, ...]) -> Array:
        """The term of the G combinations of these groupings, with its factor G / (G - 1)."""
        products, count, _ = fit.scores.cluster_products(keys, np.zeros(0, np.intp))
        return products * self.factor(count)

    def factor(self, count: int) -> float:
        """What multiplies the products of the scores of so many clusters."""
        return 1.0 if self.is_asymptotic else count / (count - 1)

    def jackknifed(self, fit: FitState, leverages: Sequence[Leverages]) -> tuple[Covariance, float]:
        labels = tuple(fit.design.groups[key].label for key in self.keys)
        jackknife = Jackknife("CR3", labels, self.keys, dict(zip(self.keys, leverages, strict=True)))
        return jackknife, 1 / self.factor(min(cluster_counts(fit.design, self.keys)))

    def in_words(self) -> str:
        words = f"clustered by {joined(self.names)}"
        return f"{words} (HC1)" if self.kind == "HC1" else words

    def df(self, fit: FitState) -> float | None:
        return None if self.is_asymptotic else min(cluster_counts(fit.design, self.keys)) - 1

    def check(self, design: Design) -> None:
        for key, count in zip(self.keys, cluster_counts(design, self.keys), strict=True):
            if count < 2:
                label = design.groups[key].label
                raise DataError(f"{label!r} has one value in the rows used, and cluster= needs at least two clusters.")

    def cautions(self, design: Design) -> list[Note]:
        rough = "clusters, so the standard errors are rough, and likely too small."
        return [
            Note("few_clusters", f"{design.groups[key].label!r} has only {count} {rough}")
            for key, count in zip(self.keys, cluster_counts(design, self.keys), strict=True)
            if count < FEW_CLUSTERS
        ]

    def notes(self, fit: FitState) -> list[Note]:
        counts = cluster_counts(fit.design, self.keys)
        # Fewer clusters than coefficients always leave directions without variance, and two clusterings negative ones.
        if len(counts) > 1 or counts[0] <= len(fit.free):
            return []
        return exact_fit_notes(fit, "cluster")


@dataclass(frozen=True)
class Jackknife(Clustered):
    """CR3 or CR2, as `kind` says. It uses any `leverages` of a clustering that are at hand, and finds the others.

    An intersection of clusterings is adjusted if the design has it as a grouping, and otherwise keeps its plain term.
    """

    leverages: Mapping[str, Leverages] = field(default_factory=dict)

    def meat_of(self, fit: FitState, keys: tuple[str, ...]) -> Array:
        key = keys[0] if len(keys) == 1 else intersection([fit.design.spec.group(key) for key in keys]).key
        if key not in fit.design.groups:
            return super().meat_of(fit, keys)
        leverages = self.leverages[key] if key in self.leverages else leverages_of(fit, key, of_all=True)
        wanted = np.unique(leverages.clusters)
        products, _, totals = fit.scores.cluster_products((key,), wanted)
        if not len(wanted):
            return products
        adjusted = adjusted_totals(leverages, totals, self.kind)
        return np.asarray(products + adjusted.T @ adjusted - totals.T @ totals)

    def restricted_meat(self, fit: FitState, null: FitState) -> Array:
        # The leverages of the coefficients that a hypothesis holds have shrunk no residual.
        return Clustered("HC0", self.names, self.keys, is_asymptotic=self.is_asymptotic).meat(fit)

    def in_words(self) -> str:
        return f"{super().in_words()} ({self.kind})"


def _without_negative_variances(covariance: Array, bread: Array, subspace: Subspace) -> Array:
    """The covariance, with its negative eigenvalues set to zero if a variance is negative.

    Clustering in several ways subtracts terms. Eigenvalues are taken against the bread, so that units don't matter.
    """
    slopes = subspace.design.to_user(subspace.direction(np.eye(len(subspace))), rescale=False)
    if (np.einsum("fp,fp->p", covariance @ slopes, slopes) >= 0).all():
        return covariance
    warn(
        "Multi-way clustering gave a negative variance, so the covariance's negative eigenvalues were set to zero. "
        "There are too few clusters for it; cluster on one column."
    )
    root = np.linalg.cholesky(bread)
    inverse = linear.inverse_factor(root)
    kept = root @ linear.semidefinite_root(inverse @ covariance @ inverse.T)
    return kept @ kept.T
