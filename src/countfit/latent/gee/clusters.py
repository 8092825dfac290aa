"""The rows of a GEE in the order of their clusters and times, so that each cluster's rows are consecutive."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from countfit.data.time_steps import TimeSteps
from countfit.design.rows import MemoryRows
from countfit.errors import DataError, OptionError
from countfit.numerics.types import Array


@dataclass(frozen=True, eq=False)
class Clusters:
    """G clusters of consecutive rows. Cluster g has the rows from `edges[g]` up to `edges[g + 1]`.

    `copies` is how often a resample holds each cluster. If the rows have times, `steps` are those in whole steps.
    """

    edges: Array
    copies: Array
    steps: Array | None

    def __len__(self) -> int:
        return len(self.copies)

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.edges)

    @cached_property
    def row_copies(self) -> Array | None:
        """The `copies` of each row's cluster; None if all are one."""
        return None if (self.copies == 1).all() else np.repeat(self.copies, self.sizes)

    @cached_property
    def gaps(self) -> Array:
        """Each row's steps since the row before it; zero in the first row of a cluster."""
        assert self.steps is not None
        gaps = np.diff(self.steps, prepend=0)
        gaps[self.edges[:-1]] = 0
        return gaps

    def totals(self, values: Array) -> Array:
        """Each cluster's sum, along the last axis."""
        return np.add.reduceat(values, self.edges[:-1], axis=-1)

    def counted(self, values: Array) -> Array:
        """The values of each row, times the copies of its cluster."""
        return values if self.row_copies is None else values * self.row_copies

    def between(self, first: int, stop: int) -> "Clusters":
        """The clusters from `first` up to `stop`, with their rows numbered from zero."""
        edges = self.edges[first : stop + 1]
        steps = None if self.steps is None else self.steps[edges[0] : edges[-1]]
        return Clusters(edges - edges[0], self.copies[first:stop], steps)


@dataclass(frozen=True, eq=False)
class SortedRows:
    """The `rows` in order, which are those at `positions` among the fit's. `codes` are the clusters' own."""

    rows: MemoryRows
    positions: Array
    clusters: Clusters
    codes: Array
    grid: TimeSteps | None

    @classmethod
    def of(cls, rows: MemoryRows, is_used: Array | None = None) -> "SortedRows":
        """Sort these rows, or those of a mask. Two rows of a cluster at one time are refused."""
        codes = rows.group_codes()[rows.design.spec.clusters[0]]
        grid, steps = _times(rows)
        positions = np.arange(rows.count)
        if not _is_sorted(codes, steps):
            positions = np.argsort(codes, kind="stable") if steps is None else np.lexsort((steps, codes))
        elif is_used is None:
            return cls._in_order(rows, positions, codes, steps, grid)
        if is_used is not None:
            positions = positions[is_used[positions]]
        steps = None if steps is None else steps[positions]
        return cls._in_order(rows.take(positions), positions, codes[positions], steps, grid)

    @classmethod
    def _in_order(
        cls, rows: MemoryRows, positions: Array, codes: Array, steps: Array | None, grid: TimeSteps | None
    ) -> "SortedRows":
        is_continued = codes[1:] == codes[:-1]
        edges = np.concatenate([[0], np.flatnonzero(~is_continued) + 1, [len(codes)]])
        copies = np.ones(len(edges) - 1)
        if (freq := rows.outcome().freq) is not None:
            if (is_continued & (freq[1:] != freq[:-1])).any():
                raise OptionError('A GEE can be resampled only by its own clusters. Use bootstrap(kind="cluster").')
            copies = freq[edges[:-1]]
        found = cls(rows, positions, Clusters(edges, copies, steps), codes[edges[:-1]].astype(np.intp), grid)
        if steps is not None and (is_repeat := is_continued & (steps[1:] == steps[:-1])).any():
            raise found._repeated_time(np.flatnonzero(is_repeat))
        return found

    def times_at(self, steps: Array) -> pd.Index:
        assert self.grid is not None
        return self.grid.times_at(steps)

    def describe(self, cluster: int) -> str:
        """A phrase such as "'id' 7 (rows 25, 26, 27)"."""
        rows = np.arange(*self.clusters.edges[cluster : cluster + 2])
        return f"{self._name(cluster)} ({self.rows.describe(rows, len(rows))})"

    def _name(self, cluster: int) -> str:
        design = self.rows.design
        group = design.groups[design.spec.clusters[0]]
        assert group.levels is not None
        return f"{group.label!r} {str(group.levels[self.codes[cluster]])[:60]}"

    def _repeated_time(self, repeats: Array) -> DataError:
        """The error for the rows at `repeats`, each of which has the time of the next."""
        steps = self.clusters.steps
        assert steps is not None
        assert self.grid is not None
        first = repeats[0]
        cluster = int(np.searchsorted(self.clusters.edges, first, "right")) - 1
        own = np.arange(*self.clusters.edges[cluster : cluster + 2])
        alike = own[steps[own] == steps[first]]
        others = len(repeats) - len(alike) + 1
        more = f" Another {others:,} of the rows repeat a time." if others else ""
        return DataError(
            f"{self._name(cluster)} has {self.grid.name!r} {self.times_at(steps[[first]]).astype(str)[0]} more than "
            f"once, in {self.rows.describe(alike, len(alike))}.{more} A cluster needs one row for each time: merge or "
            'drop the repeats, or use correlation="exchangeable" without time=.'
        )


def _times(rows: MemoryRows) -> tuple[TimeSteps | None, Array | None]:
    """The grid of the rows' times, and each row's step on it."""
    if (node := rows.design.spec.inputs.get("time")) is None:
        return None, None
    column = rows.frame.as_read(node)
    # A resample keeps the fit's own step, though it may lack some times.
    used = rows.frame.used()
    grid = TimeSteps.of(column if used is None else column[used], node.label)
    return grid, grid.place(column if rows.positions is None else column[rows.positions])


def _is_sorted(codes: Array, steps: Array | None) -> bool:
    if (codes[1:] < codes[:-1]).any():
        return False
    return steps is None or not ((codes[1:] == codes[:-1]) & (steps[1:] < steps[:-1])).any()
