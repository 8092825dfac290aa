"""The design-based covariance of a survey, by linearization (Binder 1983)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from countfit.design.design import Design
from countfit.design.rows import Block, MemoryRows, Rows
from countfit.design.strata import Strata
from countfit.errors import DataError, counted
from countfit.latent.state import FitState
from countfit.model.covariance.base import Covariance
from countfit.model.covariance.cluster_information import Leverages
from countfit.model.covariance.jackknife import adjusted_totals
from countfit.model.covariance.sandwich import Sandwich, cluster_counts
from countfit.notes import Note
from countfit.numerics.types import Array
from countfit.solver.score_totals import OfRows, score_totals, weighted_products


@dataclass(frozen=True, eq=False)
class SurveyDesign(Sandwich):
    """The sandwich of the PSUs' total scores about their stratum's mean. Without `keys`, each row is a PSU.

    A sampled PSU with no row in the fit has a total of zero, which makes the fit's rows a domain. `stratum_of` gives
    the stratum of each of the others, where they are clusters. With the PSUs' `leverages`, their totals are the
    jackknife's (CR3).
    """

    is_from_rows = True
    is_centred = True
    assumption = "the rows were sampled as the design says"
    keys: tuple[str, ...] = field()
    strata: Strata | None = None
    stratum_of: Array | None = None
    leverages: Leverages | None = None

    def on(self, rows: Rows) -> Self:
        strata = Strata.of(rows)
        if _psu_count(rows.design, self.keys, rows.count) < 2:
            raise DataError("All the rows used are in one PSU, so nothing shows how PSUs vary. Use a wider domain.")
        if not self.keys:
            return replace(self, strata=strata)
        stratum_of = np.zeros(cluster_counts(rows.design, self.keys)[0], dtype=np.intp)
        if rows.design.spec.strata is not None:
            of_block = partial(
                _strata_of_psus, _strata_key(rows.design), partial(_codes, self.keys[0]), len(stratum_of)
            )
            stratum_of = rows.fold(of_block, np.maximum)
        return replace(self, strata=strata, stratum_of=stratum_of)

    def meat(self, fit: FitState) -> Array:
        assert self.strata is not None
        factors = self.strata.factors
        if self.stratum_of is None:
            key = _strata_key(fit.design)
            products = weighted_products(fit.scores, partial(_by_stratum, factors, key))
            by_stratum = score_totals(fit.scores, partial(_codes, key), len(factors))
        else:
            by_psu = score_totals(fit.scores, partial(_codes, self.keys[0]), len(self.stratum_of))
            products = by_psu.T @ (by_psu * factors[self.stratum_of, None])
            by_stratum = np.zeros((len(factors), by_psu.shape[1]))
            np.add.at(by_stratum, self.stratum_of, by_psu)
        if self.leverages is not None and len(self.leverages.clusters):
            totals, strata = self._with_leverage(fit, np.unique(self.leverages.clusters))
            adjusted = adjusted_totals(self.leverages, totals, "CR3")
            products = products + (adjusted.T * factors[strata]) @ adjusted - (totals.T * factors[strata]) @ totals
            np.add.at(by_stratum, strata, adjusted - totals)
        meat = products - by_stratum.T @ (by_stratum * (factors / self.strata.sampled)[:, None])
        return np.asarray(meat if self.leverages is None else meat * self._jackknife_factor(fit))

    def jackknifed(self, fit: FitState, leverages: Sequence[Leverages]) -> tuple[Covariance, float]:
        return replace(self, leverages=leverages[0]), self._jackknife_factor(fit)

    def _jackknife_factor(self, fit: FitState) -> float:
        """The strata's factors already allow for the leverage of a mean, which this takes out of CR3."""
        return (1 - 1 / self.psu_count(fit)) ** 2

    def psu_count(self, fit: FitState) -> int:
        """The number of PSUs with a row in the fit."""
        return _psu_count(fit.design, self.keys, round(fit.nobs))

    def _with_leverage(self, fit: FitState, psus: Array) -> tuple[Array, Array]:
        """The total score and the stratum of each of these PSUs, which are in order."""
        places = partial(_places, self.keys, psus)
        of_block = partial(_strata_of_psus, _strata_key(fit.design), places, len(psus) + 1)
        strata: Array = fit.rows.fold(of_block, np.maximum)
        return score_totals(fit.scores, places, len(psus) + 1)[:-1], strata[:-1]

    def units(self, rows: MemoryRows) -> tuple[Array, Array]:
        """The PSU of each row, and the stratum of each PSU."""
        if self.stratum_of is None:
            return np.arange(rows.count), rows.collect(partial(_codes, _strata_key(rows.design)))
        return rows.group_codes()[self.keys[0]], self.stratum_of

    def df(self, fit: FitState) -> float | None:
        """The PSUs less the strata, among those with a row in the fit (Korn and Graubard 1999)."""
        assert self.strata is not None
        return max(self.psu_count(fit) - len(self.strata.sampled), 1)

    def in_words(self) -> str:
        assert self.strata is not None
        units = counted(self.strata.total_psus, "PSU" if self.keys else "sampled row")
        strata = f" in {self.strata.total_strata:,} strata" if self.strata.total_strata > 1 else ""
        fpc = ", with a finite population correction" if self.strata.fraction.any() else ""
        return f"design-based, from {units}{strata}{fpc}"

    def notes(self, fit: FitState) -> list[Note]:
        # Few PSUs, or strata that were sampled whole, leave directions without variance even if no fit is exact.
        return []


def _psu_count(design: Design, keys: tuple[str, ...], rows: int) -> int:
    return cluster_counts(design, keys)[0] if keys else rows


def _strata_key(design: Design) -> str | None:
    return None if design.spec.strata is None else design.spec.strata.key


def _codes(key: str | None, block: Block) -> Array:
    return np.zeros(len(block), dtype=np.intp) if key is None else block.groups[key].astype(np.intp)


def _by_stratum(values: Array, key: str | None, block: Block) -> Array:
    return np.asarray(values[_codes(key, block)])


def _places(keys: tuple[str, ...], psus: Array, block: Block) -> Array:
    """The position of each row's PSU among these, or their number if it isn't one of them."""
    own = _codes(keys[0], block) if keys else block.start + np.arange(len(block))
    return np.where(np.isin(own, psus), np.searchsorted(psus, own), len(psus))


def _strata_of_psus(strata: str | None, psus_of: OfRows, count: int, block: Block) -> Array:
    """The stratum of each PSU in a block, and zero for the others."""
    found = np.zeros(count, dtype=np.intp)
    found[psus_of(block)] = _codes(strata, block)
    return found
