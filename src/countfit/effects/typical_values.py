"""One pass over the rows, for the typical values and the levels of the data's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.columns import Column, Factor, as_numbers
from countfit.design.rows import Block
from countfit.families.outcome import product
from countfit.formula.bases import State
from countfit.formula.evaluate import Evaluator
from countfit.formula.syntax import Node
from countfit.model.exposure import Exposure
from countfit.numerics.types import Array

# A column that the formula cuts into more steps than this is treated as continuous.
MOST_STEPS = 5_000


@dataclass(frozen=True)
class ColumnSummary:
    """The moments, range and distinct values of one column. The summaries of two blocks can be added.

    `example` is the value in the first row. `distinct` has a value for each level or step, by what marks it; for
    text, it has each level's rank. It is None for a column of numbers with more than two values.
    """

    example: Any
    distinct: dict[Any, Any] | None
    is_text: bool = False
    count: float = 0.0
    mean: float = 0.0
    squares: float = 0.0
    low: float = np.inf
    high: float = -np.inf

    @property
    def spread(self) -> float:
        """The standard deviation."""
        return float(np.sqrt(self.squares / (self.count or 1.0)))

    def __add__(self, other: "ColumnSummary") -> "ColumnSummary":
        distinct = None if self.distinct is None or other.distinct is None else other.distinct | self.distinct
        count = self.count + other.count
        gap = other.mean - self.mean
        share = other.count / (count or 1.0)
        squares = self.squares + other.squares + gap * gap * self.count * share
        low = min(self.low, other.low)
        high = max(self.high, other.high)
        return ColumnSummary(self.example, distinct, self.is_text, count, self.mean + gap * share, squares, low, high)


@dataclass(frozen=True)
class RowsSummary:
    """The summary of each column over some rows, with their total `weight` and weighted total `exposure`."""

    columns: dict[str, ColumnSummary]
    weight: float
    exposure: float

    def __add__(self, other: "RowsSummary") -> "RowsSummary":
        columns = {name: own + other.columns[name] for name, own in self.columns.items()}
        return RowsSummary(columns, self.weight + other.weight, self.exposure + other.exposure)


def summarize_block(
    block: Block,
    names: Sequence[str],
    levelled: set[str],
    steps: Mapping[str, list[Node]],
    states: dict[str, State],
    exposure: Exposure,
) -> RowsSummary:
    """The summary of the named columns in one block.

    `levelled` columns have all their values listed; those in `steps`, one for each value of these expressions.
    """
    table = block.table()
    obs = block.outcome
    columns = {}
    for name in filter(table.__contains__, names):
        column = table[name]
        if isinstance(column, Factor):
            used = np.flatnonzero(np.bincount(column.codes + np.intp(1))[1:])
            ranks = {column.levels[code]: code if column.declared else column.levels[code] for code in used}
            columns[name] = ColumnSummary(column.levels[column.codes[0]], ranks, is_text=True)
        elif name in steps:
            marks = [Evaluator(table, states).column(node) for node in steps[name]]
            columns[name] = _of_numbers(column, obs.multiplier, _first_of_each(column, marks))
        else:
            columns[name] = _of_numbers(
                column, obs.multiplier, _values(column) if name in levelled else _values_if_binary(column)
            )
    return RowsSummary(columns, *weight_and_exposure(exposure, block))


def weight_and_exposure(exposure: Exposure, block: Block) -> tuple[float, float]:
    """The total weight of a block's rows, and their weighted total exposure."""
    weights = block.outcome.multiplier
    total = len(block) if weights is None else weights.sum()
    return float(total), float(np.sum(product(exposure.in_block(block), weights)))


def _of_numbers(column: Array, weights: Array | None, distinct: dict[Any, Any] | None) -> ColumnSummary:
    """The summary of a numeric column, whose moments and range are those of its finite values."""
    values = as_numbers(column)
    if not np.isfinite(values.sum()):
        known = np.isfinite(values)
        values = values[known]
        weights = None if weights is None else weights[known]
    if not len(values):
        return ColumnSummary(column[0], distinct)
    count = float(len(values) if weights is None else weights.sum())
    mean = float(product(values, weights).sum() / count)
    squares = float(np.dot(product(values - mean, weights), values - mean))
    return ColumnSummary(column[0], distinct, False, count, mean, squares, float(values.min()), float(values.max()))


def _values(column: Array) -> dict[Any, Any]:
    return {value: value for value in pd.unique(column) if not pd.isna(value)}


def _values_if_binary(column: Array) -> dict[Any, Any] | None:
    return _values(column) if len(pd.unique(column[:50])) <= 2 and len(pd.unique(column)) <= 2 else None


def _first_of_each(column: Array, marks: list[Any]) -> dict[Any, Any] | None:
    """The column's first value for each combination of the marks; None if there are too many combinations."""
    plain: list[Column] = [mark.codes if isinstance(mark, Factor) else mark for mark in marks]
    firsts = np.flatnonzero(~pd.DataFrame(dict(enumerate(plain))).duplicated())
    if len(firsts) > MOST_STEPS:
        return None
    return {
        tuple(mark.keys[mark.codes[row]] if isinstance(mark, Factor) else mark[row] for mark in marks): column[row]
        for row in firsts
    }
