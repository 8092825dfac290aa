"""The groupings of a mixed model: which rows share a level, and what the levels are called."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit.data.time_steps import TimeSteps
from countfit.design.design import Design
from countfit.errors import DataError, FormulaError, listing
from countfit.formula.terms import RandomTerm
from countfit.numerics.types import Array


@dataclass(frozen=True, eq=False)
class Grouping:
    """A variable, or a product of them, with the random `terms` (by position in the formula) that vary over it.

    For each variable after the first, `cells` lists the combinations that occur, as the number of the
    combination so far times that variable's number of levels, plus its code.
    """

    design: Design
    terms: tuple[int, ...]
    cells: tuple[Array, ...]

    @property
    def term(self) -> RandomTerm:
        return self.design.spec.random[self.terms[0]]

    @cached_property
    def label(self) -> str:
        return self.term.group.label

    @cached_property
    def keys(self) -> list[str]:
        return [node.key for node in self.term.group.variables]

    @cached_property
    def names(self) -> list[str]:
        return [name for term in self.terms for name in self.design.random[term].names]

    @cached_property
    def predictors(self) -> list[int]:
        """The predictor that each column's effects enter."""
        design = self.design
        roles = design.spec.random_roles
        return [design.roles.index(roles[term]) for term in self.terms for _ in design.random[term].names]

    @cached_property
    def part_labels(self) -> list[str]:
        """For each column, the grouping's label in its part of the model, such as "site" or "zero:site"."""
        return [f"{self.design.roles[k]}:{self.label}" if k else self.label for k in self.predictors]

    @cached_property
    def column_labels(self) -> list[str]:
        """The columns as `random_sd` names them."""
        return [f"{label}:{name}" for label, name in zip(self.part_labels, self.names, strict=True)]

    @cached_property
    def count(self) -> int:
        if not self.keys:
            return 1
        return len(self.cells[-1]) if self.cells else self.design.groups[self.keys[0]].level_count

    def codes(self, groups: Mapping[str, Array], rows: int) -> Array:
        """Each row's level; -1 for one that the fit never saw, or where the rows don't say."""
        if not groups.keys() >= set(self.keys):
            return np.full(rows, -1)
        if not self.keys:
            return np.zeros(rows, np.intp)
        codes = groups[self.keys[0]].astype(np.intp)
        for key, known in zip(self.keys[1:], self.cells, strict=True):
            cell = codes * self.design.groups[key].level_count + groups[key]
            found = np.minimum(np.searchsorted(known, cell), len(known) - 1)
            codes = np.where((known[found] == cell) & (codes >= 0) & (groups[key] >= 0), found, -1)
        return codes

    @property
    def groups(self) -> "Grouping":
        """The grouping into the sets of rows whose effects are independent of each other."""
        return self

    def index(self) -> pd.Index:
        """The levels, as the data's own values."""
        codes = []
        rest = np.arange(self.count)
        for key, known in zip(self.keys[:0:-1], self.cells[::-1], strict=True):
            rest, own = np.divmod(known[rest], self.design.groups[key].level_count)
            codes.append(own)
        variables = [self.design.groups[key] for key in self.keys]
        if not codes:
            return pd.Index(variables[0].levels, name=self.label)
        return pd.MultiIndex([v.levels for v in variables], [rest, *codes[::-1]], names=[v.label for v in variables])


class Neighbour(NamedTuple):
    """For each row, a `level` of its series and the `gap` to that level's time. The gap is -1 if there is none."""

    level: Array
    gap: Array


@dataclass(frozen=True, eq=False)
class SeriesGrouping(Grouping):
    """The grouping of an `ar1` term, with a level for each time in each series.

    The levels are in order of their series, `owners`, and then of their times, `steps`.
    """

    owners: Array
    steps: Array

    @cached_property
    def groups(self) -> Grouping:
        return Grouping(self.design, self.terms, self.cells)

    @cached_property
    def label(self) -> str:
        return self.term.label

    @cached_property
    def column_labels(self) -> list[str]:
        return self.part_labels

    @cached_property
    def count(self) -> int:
        return len(self.steps)

    @property
    def grid(self) -> TimeSteps:
        return self.design.series_steps[self.term.time_key]

    @cached_property
    def gaps(self) -> Array:
        """The steps from each level to the next, and 0 where that begins another series."""
        return np.where(np.diff(self.owners) == 0, np.diff(self.steps), 0)

    @cached_property
    def distinct_gaps(self) -> tuple[Array, Array]:
        """The different `gaps`, and the place of each gap among those."""
        places, distinct = pd.factorize(self.gaps)
        return distinct, places

    def by_link(self, by_gap: Array) -> Array:
        """The value for each of the `gaps`, from those for the distinct ones. With equal gaps it takes no memory."""
        places = self.distinct_gaps[1]
        return np.broadcast_to(by_gap, len(places)) if len(by_gap) == 1 else by_gap.take(places)

    @cached_property
    def usual_gap(self) -> float:
        return float(np.median(self.gaps[self.gaps > 0]))

    def codes(self, groups: Mapping[str, Array], rows: int) -> Array:
        before = self.neighbours(groups, rows)[0]
        return np.where(before.gap == 0, before.level, -1)

    def neighbours(self, groups: Mapping[str, Array], rows: int) -> tuple[Neighbour, Neighbour]:
        """The last level of each row's series that isn't after the row's time, and the first that is."""
        if (steps := groups.get(self.term.time_key)) is None:
            none = Neighbour(np.zeros(rows, np.intp), np.full(rows, -1))
            return none, none
        owners = self.groups.codes(groups, rows)
        times, known = self._sorted_cells
        following = np.searchsorted(known, owners * len(times) + np.searchsorted(times, steps, "right"))

        def at(level: Array) -> Neighbour:
            inside = np.clip(level, 0, self.count - 1)
            is_own = (inside == level) & (self.owners[inside] == owners)
            return Neighbour(inside, np.where(is_own, np.abs(self.steps[inside] - steps), -1))

        return at(following - 1), at(following)

    def index(self) -> pd.Index:
        times = self.grid.times_at(self.steps)
        if not self.keys:
            return times
        series = self.groups.index()[self.owners]
        return pd.MultiIndex.from_arrays([*map(series.get_level_values, range(series.nlevels)), times])

    @cached_property
    def _sorted_cells(self) -> tuple[Array, Array]:
        """The different times, and each level as its series times their number, plus its place among them."""
        times, places = np.unique(self.steps, return_inverse=True)
        return times, self.owners * len(times) + places


def terms_by_grouping(design: Design) -> list[tuple[int, ...]]:
    """The positions of the random terms, collected by the grouping that they vary over. An `ar1` stands alone."""
    by_group: dict[frozenset[str] | int, list[int]] = {}
    for j, term in enumerate(design.spec.random):
        by_group.setdefault(j if term.time else term.group.keys, []).append(j)
    return [tuple(terms) for terms in by_group.values()]


def learn_grouping(design: Design, terms: tuple[int, ...], groups: Mapping[str, Array]) -> Grouping:
    """The grouping of these terms, with the combinations of levels that occur."""
    keys = [node.key for node in design.spec.random[terms[0]].group.variables]
    codes = groups[keys[0]] if keys else np.zeros(0)
    cells = []
    for key in keys[1:]:
        known, codes = np.unique(
            codes.astype(np.intp) * design.groups[key].level_count + groups[key], return_inverse=True
        )
        cells.append(known)
    grouping = Grouping(design, terms, tuple(cells))
    if grouping.term.time:
        return _learn_series(grouping, groups)
    if grouping.count < 2:
        raise DataError(
            f"{grouping.label!r} has only one level in the rows used, so there is no variance between groups to "
            "estimate. Take out its random effect."
        )
    labels = grouping.column_labels
    if repeated := sorted(
        {name for name, label in zip(grouping.names, labels, strict=True) if labels.count(label) > 1}
    ):
        raise FormulaError(
            f"{listing(repeated)} varies over {grouping.label!r} in two random terms. Give it once; "
            f"(1 | {grouping.label}) + (0 + x | {grouping.label}) has an independent intercept and slope."
        )
    return grouping


def _learn_series(series: Grouping, groups: Mapping[str, Array]) -> SeriesGrouping:
    """The grouping by the times that occur in each of these series."""
    term = series.term
    assert term.time is not None
    times, places = np.unique(groups[term.time_key], return_inverse=True)
    # Sorting is ten times as quick as the hashing of `np.unique`, where most rows have a cell of their own.
    cells = np.sort(series.codes(groups, len(places)) * len(times) + places)
    owners, places = np.divmod(cells[np.diff(cells, prepend=-1) > 0], len(times))
    if len(owners) == series.count:
        where = f"in each level of {series.label!r}" if series.keys else "in the rows used"
        raise DataError(
            f"{term.time.label!r} has only one time {where}, so {term.label} has no correlation to estimate. "
            "Take out that term."
        )
    return SeriesGrouping(series.design, series.terms, series.cells, owners, times[places])
