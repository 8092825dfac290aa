"""Some of a fit's rows to average over: those that meet a condition, or those with each value of a column."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from countfit.data.columns import Factor, as_factor
from countfit.data.table import Table
from countfit.design.design import Design
from countfit.design.rows import Block, MemoryRows, Rows, summed
from countfit.effects.variants import Variants
from countfit.errors import OptionError, listing
from countfit.formula.conditions import evaluate_condition, parse_condition, truth_values, unmet
from countfit.formula.evaluate import Evaluator
from countfit.formula.levels import learns
from countfit.formula.syntax import Node
from countfit.numerics.types import Array

Result = TypeVar("Result")
# Marks the rows of a table that are kept.
RowFilter = Callable[[Table], Array]

# Each group is averaged on its own, which takes some milliseconds however few its rows.
MOST_GROUPS = 1_000


@dataclass(frozen=True, eq=False)
class FilteredRows(Rows):
    """The streamed rows that `keep` marks, picked from each block as it passes."""

    design: Design
    count: int
    source: Rows
    keep: RowFilter

    def fold(self, function: Callable[[Block], Result], combine: Callable[[Result, Result], Result] = summed) -> Result:
        found = self.source.fold(partial(_of_kept, self.design, self.keep, function), partial(_combined, combine))
        return found[0]

    def sample(self, size: int) -> MemoryRows:
        rows = self.source.sample(size * self.source.count // self.count)
        return rows.take(np.flatnonzero(self.keep(rows.used_table())))


def filtered(rows: Rows, keep: RowFilter) -> Rows:
    """The rows that `keep` marks, of which there may be none."""
    if isinstance(rows, MemoryRows):
        return rows.take(np.flatnonzero(keep(rows.used_table())))
    count = rows.fold(lambda block: int(np.count_nonzero(keep(block.table()))))
    return FilteredRows(rows.design, count, rows, keep)


def chosen_rows(rows: Rows, where: str | None, by: Sequence[str] = ()) -> Rows:
    """The rows for which the condition is true; all of them without one. They carry the columns `by` too."""
    if where is None:
        return rows.reading(by)
    condition = parse_condition(where, "where=")
    if isinstance(rows, MemoryRows):
        freq = rows.outcome().freq if "freq" in rows.design.spec.inputs else None
        return rows.take(np.flatnonzero(evaluate_condition(rows.used_table(), where, "where=", freq) == 1))
    if learned := next(filter(learns, condition.walk()), None):
        raise OptionError(f"where= can't compute {learned.label} on rows that are streamed. Write its value instead.")
    kept = filtered(rows.reading([*condition.names, *by]), partial(_meets, condition))
    if not kept.count:
        raise unmet(condition, "where=")
    return kept


def grouped(rows: Rows, by: Sequence[str]) -> dict[tuple[Any, ...], Rows]:
    """The rows with each combination of these columns' values, in order. A row with a missing value is in none."""
    if len(set(by)) < len(by):
        raise OptionError("by= names a column twice.")
    if isinstance(rows, MemoryRows):
        factors = _factors(rows.used_table(), by)
        positions = _positions_by_cell(factors)
        groups: dict[tuple[Any, ...], Rows] = {}
        _check_groups(len(positions), by)
        for cell, own in positions.items():
            groups[cell] = rows.take(own)
    else:
        ranks = rows.fold(partial(_cells_in_block, by), operator.or_)
        _check_groups(len(ranks), by)
        groups = {cell: filtered(rows, partial(_is_in_cell, by, cell)) for cell in sorted(ranks, key=ranks.__getitem__)}
    return groups


def _check_groups(count: int, by: Sequence[str]) -> None:
    if not 1 <= count <= MOST_GROUPS:
        raise OptionError(
            f"by= takes from 1 to {MOST_GROUPS:,} groups, and the values of {listing(by)} make {count:,}. "
            "Group by a column with fewer values, or choose rows with where=."
        )


def _factors(table: Table, names: Sequence[str]) -> list[Factor]:
    return [column if isinstance(column, Factor) else as_factor(column) for column in map(table.__getitem__, names)]


def _positions_by_cell(factors: Sequence[Factor]) -> dict[tuple[Any, ...], Array]:
    """The positions of the rows with each combination of levels, in the order of the levels."""
    codes = pd.DataFrame({j: factor.codes for j, factor in enumerate(factors)})
    cells = {}
    for positions in codes.groupby(list(codes.columns)).indices.values():
        if min(own := tuple(int(factor.codes[positions[0]]) for factor in factors)) >= 0:
            cells[own] = np.asarray(positions)
    return {tuple(f.levels[code] for f, code in zip(factors, own, strict=True)): cells[own] for own in sorted(cells)}


def _cells_in_block(by: Sequence[str], block: Block) -> dict[tuple[Any, ...], tuple[Any, ...]]:
    """The combinations of values in a block, each with what it is sorted by: a declared level's place, or the value."""
    table = block.table()
    is_ordered = [isinstance(column, Factor) and column.declared for column in map(table.__getitem__, by)]
    factors = _factors(table, by)
    return {
        cell: tuple(f.codes[own[0]] if o else value for f, o, value in zip(factors, is_ordered, cell, strict=True))
        for cell, own in _positions_by_cell(factors).items()
    }


def _is_in_cell(by: Sequence[str], cell: tuple[Any, ...], table: Table) -> Array:
    marks = [
        np.array([*(level == value for level in factor.levels), False])[factor.codes]
        for factor, value in zip(_factors(table, by), cell, strict=True)
    ]
    return np.asarray(np.all(marks, axis=0))


def _meets(condition: Node, table: Table) -> Array:
    return np.asarray(truth_values(Evaluator(table, {}), condition, "where=") == 1)


def _of_kept(design: Design, keep: RowFilter, function: Callable[[Block], Result], block: Block) -> list[Result]:
    """A list of the function's value on the block's kept rows, which is empty if it has none."""
    table = block.table()
    kept = np.flatnonzero(keep(table))
    if not len(kept):
        return []
    built = Variants(design, table.take(kept))({}).block
    groups = {key: codes[kept] for key, codes in block.groups.items()}
    return [function(replace(built, outcome=block.outcome.take(kept), groups=groups))]


def _combined(combine: Callable[[Result, Result], Result], first: list[Result], second: list[Result]) -> list[Result]:
    return [combine(first[0], second[0])] if first and second else first + second
