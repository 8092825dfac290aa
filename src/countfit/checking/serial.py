"""The series along which residuals may be correlated: the rows in order, a panel's units, or the totals by time."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from countfit.checking.row_labels import RowLabels
from countfit.numerics.types import Array


@dataclass(frozen=True, eq=False)
class ResidualSeries:
    """Residuals in sequence, as `words` says.

    They are the rows in `order`, where None is as they come; or, with `totals`, the sums of the rows with each of
    those codes. A panel has the `units` of the rows in that order, which are the levels of its `grouping`, and no
    pair of rows spans two.
    """

    words: str
    length: int
    order: Array | None = None
    totals: Array | None = None
    units: Array | None = None
    grouping: str | None = None
    # Whether the series runs along a time, and not merely down the rows.
    has_times: bool = False

    @classmethod
    def of(
        cls, labels: RowLabels, time: str | None, ranks: Array | None, others: Mapping[str, Array]
    ) -> "ResidualSeries":
        """The series along the `ranks` of the time. The fit's groupings, and then `others`, may be a panel's units."""
        groups = labels.estimate.design.groups
        if ranks is None:
            for key in labels.estimate.design.spec.clusters:
                units = labels.own[key]
                # Rows that come cluster by cluster are a panel.
                if 2 * np.count_nonzero(np.diff(units)) <= len(units):
                    name = groups[key].label
                    return cls(f"in the order of the rows within {name!r}", len(units), units=units, grouping=name)
            return cls("in the order of the rows", labels.count)
        timed = np.flatnonzero(ranks >= 0)
        times = int(ranks.max()) + 1
        along = f"along {time!r}"
        if times == len(timed):
            order = np.empty(times, np.intp)
            order[ranks[timed]] = timed
            return cls(along, times, order, has_times=True)
        for name, units in ({groups[key].label: codes for key, codes in labels.own.items()} | dict(others)).items():
            may_be_units = len(timed) / times <= int(units.max()) + 1 < len(timed)
            if may_be_units and (panel := cls.within(name, units, time, ranks)):
                return panel
        totals = np.where(ranks < 0, times, ranks)
        return cls(f"{along}, in the totals of each time", times, totals=totals, has_times=True)

    @classmethod
    def within(cls, name: str, units: Array, time: str | None, ranks: Array | None) -> "ResidualSeries | None":
        """The series of each unit, along the time or else down the rows; None if a unit has two rows at one time."""
        if ranks is None:
            order = np.argsort(units, kind="stable")
            return cls(
                f"in the order of the rows within {name!r}", len(order), order, units=units[order], grouping=name
            )
        timed = np.flatnonzero(ranks >= 0)
        places = units[timed] * np.int64(ranks.max() + 1) + ranks[timed]
        by_place = np.argsort(places, kind="stable")
        if not np.diff(places[by_place]).all():
            return None
        order = timed[by_place]
        return cls(
            f"along {time!r} within {name!r}", len(order), order, units=units[order], grouping=name, has_times=True
        )

    def pairs(self, lag: int) -> int:
        """How many pairs are this far apart."""
        return max(self.length - lag, 0) if self.units is None else int(self._is_pair(lag).sum())

    def autocorrelations(self, residuals: Array, lags: int = 1) -> Array:
        """(B, lags): for residuals (B, C, n), the mean product at each lag over the mean square."""
        values = residuals if self.order is None else residuals.take(self.order, axis=-1)
        if self.totals is not None:
            values = totals_by_code(residuals, self.totals, self.length + 1)[..., :-1]
        found = []
        for lag in range(1, lags + 1):
            later = values[..., lag:] if self.units is None else values[..., lag:] * self._is_pair(lag)
            # As in R's acf, a single series has its length as the divisor at every lag.
            divisor = self.length if self.units is None else self.pairs(lag)
            found.append(np.einsum("bcn,bcn->b", later, values[..., :-lag]) / divisor)
        return np.asarray((np.array(found) / sum_of_squares(values) * self.length).T)

    def _is_pair(self, lag: int) -> Array:
        assert self.units is not None
        return self._neighbours if lag == 1 else np.asarray(self.units[lag:] == self.units[:-lag])

    @cached_property
    def _neighbours(self) -> Array:
        assert self.units is not None
        return np.asarray(self.units[1:] == self.units[:-1])


def totals_by_code(values: Array, codes: Array, count: int) -> Array:
    """The sums of values (B, C, n) by their code, as (B, C, count)."""
    sets = values.shape[0] * values.shape[1]
    places = codes if sets == 1 else (codes + count * np.arange(sets)[:, None]).ravel()
    return np.bincount(places, values.ravel(), sets * count).reshape(*values.shape[:2], count)


def sum_of_squares(values: Array) -> Array:
    """(B,), for values (B, C, n)."""
    return np.asarray(np.einsum("bcn,bcn->b", values, values))
