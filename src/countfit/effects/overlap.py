"""Where the data are: the levels of a variable at which a number that it interacts with has disjoint ranges.

A law and time are the usual case. The model has a value for the law in the years before it was passed, and the data
say nothing of that. So a comparison is made over the rows of one level, for which the other is the counterfactual.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from countfit.data.columns import Column, as_numbers
from countfit.data.table import Table
from countfit.design.rows import Block
from countfit.effects.axes import Axis, LevelFinder, RawVariable, value_text
from countfit.effects.selection import filtered
from countfit.effects.variables import Variables
from countfit.errors import listing
from countfit.families.outcome import product
from countfit.numerics.types import Array


@dataclass(frozen=True)
class Ranges:
    """The least and the greatest value, the weighted total and the weight of some numbers, each (numbers, levels)."""

    low: Array
    high: Array
    total: Array
    weight: Array

    @classmethod
    def of(cls, numbers: Iterable[Array], levels: Array, count: int, weights: Array | None = None) -> "Ranges":
        """The ranges over the rows of each of `count` levels. A row of level -1 is in none."""
        found = []
        for values in numbers:
            known = np.isfinite(values) & (levels >= 0)
            own = levels[known]
            low = np.full(count, np.inf)
            high = np.full(count, -np.inf)
            np.minimum.at(low, own, values[known])
            np.maximum.at(high, own, values[known])
            total = np.bincount(own, product(values, weights)[known], count)
            found.append([low, high, total, np.bincount(own, None if weights is None else weights[known], count)])
        return cls(*np.array(found, dtype=float).transpose(1, 0, 2))

    def __add__(self, other: "Ranges") -> "Ranges":
        low = np.minimum(self.low, other.low)
        return Ranges(low, np.maximum(self.high, other.high), self.total + other.total, self.weight + other.weight)

    @property
    def is_disjoint(self) -> Array:
        """(numbers,): whether the ranges at any two levels are disjoint."""
        return np.asarray(self.low.max(axis=1, where=self.weight > 0, initial=-np.inf) > self._lowest_high)

    @property
    def is_apart(self) -> Array:
        """(numbers, levels): whether a level's range is disjoint from that of some other level."""
        highest_low = self.low.max(axis=1, where=self.weight > 0, initial=-np.inf, keepdims=True)
        return np.asarray((self.weight > 0) & ((self.high < highest_low) | (self.low > self._lowest_high[:, None])))

    @property
    def _lowest_high(self) -> Array:
        return np.asarray(self.high.min(axis=1, where=self.weight > 0, initial=np.inf))


@dataclass(frozen=True)
class Gap:
    """A variable with levels, and the `ranges` of its numeric `partners` that are disjoint at some two of them."""

    raw: RawVariable
    partners: list[str]
    ranges: Ranges
    find: LevelFinder

    @cached_property
    def means(self) -> Array:
        """(partners, levels): each partner's mean over the rows of each level."""
        return np.asarray(self.ranges.total / self.ranges.weight)

    @cached_property
    def is_apart(self) -> Array:
        """(levels,): whether a level's range of some partner is disjoint from that of another level."""
        return np.asarray(self.ranges.is_apart.any(axis=0))

    def compared_over(self, level: int, reference: int) -> int | None:
        """The level over whose rows these two are compared; None where their ranges overlap, and all rows serve.

        That is the higher number, such as 1 for a law in force. The order of names says nothing, as "after" comes
        first in the alphabet, so of two names it is the one that lies further along the partner.
        """
        if min(level, reference) < 0:
            return None
        low = self.ranges.low
        high = self.ranges.high
        is_above = low[:, level] > high[:, reference]
        disjoint = np.flatnonzero(is_above | (high[:, level] < low[:, reference]))
        if not len(disjoint):
            return None
        if not self.raw.seen.is_text:
            values = as_numbers(np.asarray(self.find.axis.values))
            return level if values[level] > values[reference] else reference
        return level if is_above[disjoint[0]] else reference

    def own_rows(self, level: int) -> int | None:
        """The level itself, if other variables are to be compared only over its rows; otherwise None."""
        return level if level >= 0 and self.is_apart[level] else None

    def shown_over(self, levels: Array) -> list[int | None]:
        """For each of these levels, the level over whose rows its mean is taken; None for all rows.

        Two levels share their rows, so that their means can be compared. More have none in common.
        """
        if len(levels) == 2:
            return [self.compared_over(levels[1], levels[0])] * 2
        return [self.own_rows(level) for level in levels]

    def levels_of(self, values: Column) -> Array:
        """The level of each of these values of the variable, or -1."""
        return self.find(Table.of_column(self.raw.name, values))

    def label(self, level: int) -> str:
        return f"{self.raw.name} = {value_text(self.find.axis.labels[level])}"

    def restricted(self, variables: Variables, level: int | None) -> Variables:
        """The variables over those of their rows that have this level; over all of them for None."""
        if level is None:
            return variables
        return variables.over(filtered(variables.rows, partial(_has_level, self.find, level)))

    @property
    def finding(self) -> str:
        """The clause that says what never occurs together."""
        partners = listing(self.partners)
        if len(self.find.axis) == 2:
            return f"{self.label(0)} and {self.label(1)} occur in separate ranges of {partners}"
        return f"some levels of {self.raw.name} occur in separate ranges of {partners}"

    def note(self, subject: str, levels: Iterable[int | None]) -> str:
        """The sentence that says that the `subject` is over the rows of these levels, and why; empty if none."""
        used = sorted({level for level in levels if level is not None})
        if not used:
            return ""
        rows = f"the rows with {listing(map(self.label, used))}{', each in turn' if len(used) > 1 else ''}"
        return f"As {self.finding}, {subject} over {rows}."


def gap_of(variables: Variables, raw: RawVariable, fixed: Collection[str] = ()) -> Gap | None:
    """The gap between a variable's levels, in its partners other than those that are `fixed`; None without one.

    It takes a pass over the rows, but only for a variable with levels that interacts with a number.
    """
    if raw.axis is None:
        return None
    names = [other.name for other in variables.partners(raw.name) if other.axis is None and other.name not in fixed]
    return gap_in(variables, raw, names)


def gap_in(variables: Variables, raw: RawVariable, names: list[str]) -> Gap | None:
    """The gap between a variable's levels in any of these numbers; None without one."""
    if raw.axis is None or not names:
        return None
    find = variables.level_finder(raw.axis)
    key = (raw.name, *names)
    if key not in variables.ranges:
        variables.ranges[key] = variables.estimate.rows.fold(partial(_ranges_in_block, find, names))
    ranges: Ranges = variables.ranges[key]
    kept = np.flatnonzero(ranges.is_disjoint)
    if not len(kept):
        return None
    ranges = Ranges(ranges.low[kept], ranges.high[kept], ranges.total[kept], ranges.weight[kept])
    return Gap(raw, [names[j] for j in kept], ranges, find)


def gaps_of(variables: Variables, axes: Iterable[Axis], fixed: Collection[str] = ()) -> dict[str, Gap]:
    """The `gap_of` each of these axes' variables that has one."""
    return {axis.name: gap for axis in axes if (gap := gap_of(variables, variables[axis.name], fixed))}


def at_levels(variables: Variables, levels: Iterable[tuple[Gap, int | None]]) -> Variables:
    """The variables over the rows with all of these levels. A level that would leave no row is passed over."""
    for gap, level in levels:
        if (narrower := gap.restricted(variables, level)).rows.count:
            variables = narrower
    return variables


def sharing_rows(levels: Iterable[Sequence[int | None]]) -> dict[tuple[int | None, ...], list[int]]:
    """The positions of the results that are over the same rows, by their level of each gap."""
    members: dict[tuple[int | None, ...], list[int]] = {}
    for j, own in enumerate(levels):
        members.setdefault(tuple(own), []).append(j)
    return members


def _ranges_in_block(find: LevelFinder, names: list[str], block: Block) -> Ranges:
    table = block.table()
    numbers = (as_numbers(np.asarray(table[name])) for name in names)
    return Ranges.of(numbers, find(table), len(find.axis), block.outcome.multiplier)


def _has_level(find: LevelFinder, level: int, table: Table) -> Array:
    return np.asarray(find(table) == level)
