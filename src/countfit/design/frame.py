"""A table's rows, evaluated for one model: which of them can be used, and with what values."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from countfit.data.columns import Column, Factor, as_factor, as_numbers, is_amount, missing_mask
from countfit.data.sparse import SparseColumns
from countfit.data.suspect_factors import how_to_make_numeric
from countfit.data.table import Table
from countfit.design.spec import Spec
from countfit.errors import DataError, FormulaError
from countfit.formula.bases import Columns, Sample, State
from countfit.formula.conditions import truth_values, unmet
from countfit.formula.evaluate import Evaluator, Value
from countfit.formula.levels import totals_by_level
from countfit.formula.syntax import Node
from countfit.numerics.threads import ordered_map
from countfit.numerics.types import Array, PerRow

# Transformed columns are kept up to this size; further ones are computed again for each block.
KEPT_BYTES = 64_000_000
# From this many rows, columns are checked in several threads; from the second, by `einsum`.
THREADED_ROWS = 300_000
LONG_COLUMN = 1_000


@dataclass
class Frame:
    """A model's expressions evaluated on a table, with the rows that can't be used.

    `values` are by expression, over all rows of the table. `left_out` counts rows by the reason.
    """

    spec: Spec
    table: Table
    states: dict[str, State]
    values: dict[str, Any] = field(default_factory=dict)
    suffixes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    groups: dict[str, Factor] = field(default_factory=dict)
    excluded: Array | None = None
    left_out: Counter[str] = field(default_factory=Counter)
    missing_in: Counter[str] = field(default_factory=Counter)
    # Expressions that aren't finite throughout, with the rows where they have no value.
    doubtful: list[tuple[Node, Array]] = field(default_factory=list)

    def value(self, node: Node, rows: Array | slice) -> Value:
        """An expression's value at these rows, computed again if it wasn't kept."""
        if (kept := self.values.get(node.key)) is not None:
            return kept[rows]
        return as_predictor(Evaluator(self.table.take(rows), self.states).column(node))

    def as_read(self, node: Node) -> Column:
        """An expression's column in its own type, where `values` has dates as days and long integers rounded."""
        column = Evaluator(self.table, self.states).column(node)
        assert not isinstance(column, Columns)
        return column

    def rows_named(self, mask: Array) -> str:
        """A phrase for the rows that a mask over the usable ones picks."""
        index = self.table.index if self.excluded is None else self.table.index[~self.excluded]
        return self.table.describe(index[mask], int(mask.sum()))

    def as_times(self, node: Node) -> Column:
        """The column of an expression that gives each row a time."""
        if isinstance(self.values[node.key], Columns):
            raise FormulaError(f"{node.label[:60]} makes several columns, so it can't give times.")
        return self.as_read(node)

    def numbers(self, node: Node) -> Array:
        """The values of an expression that must be one numeric column."""
        value = self.values[node.key]
        if isinstance(value, Factor) and is_amount(value):
            return as_numbers(value)
        if isinstance(value, Factor):
            raise DataError(f"{node.label!r} must be numeric, but it is text. {how_to_make_numeric(value, self.table)}")
        if not isinstance(value, np.ndarray):
            raise FormulaError(f"{node.label[:60]} must be one column here, but it makes several.")
        return value

    def used(self) -> Array | None:
        """The positions of the usable rows; None for all."""
        return None if self.excluded is None else np.flatnonzero(~self.excluded)

    def among_used(self, mask: Array) -> Array:
        return mask if self.excluded is None else mask & ~self.excluded

    def exclude(self, mask: Array, reason: str) -> None:
        """Leave out the rows of `mask`, and count under this reason those that were still in use."""
        if count := np.count_nonzero(self.among_used(mask)):
            self.left_out[reason] += int(count)
            self.excluded = mask if self.excluded is None else self.excluded | mask

    def refuse(self, mask: PerRow, node: Node, problem: str, remedy: str) -> None:
        """Raise if `mask` has a used row, with a message that names the expression, the rows and the remedy."""
        if np.count_nonzero(bad := self.among_used(mask)):
            value = self.values.get(node.key)
            example = f" ({value[bad.argmax()]:.15g})" if isinstance(value, np.ndarray) else ""
            raise DataError(f"{node.label!r} {problem} in {self.table.where(bad)}{example}. {remedy}")


@np.errstate(all="ignore")
def evaluate_frame(spec: Spec, table: Table, states: dict[str, State], learn: bool = False) -> Frame:
    """The frame of a model's expressions on a table.

    Rows with a missing value are excluded. With `learn`, transforms add what they learn to `states`.
    """
    frame = Frame(spec, table, states)

    def training_values(node: Node, values: Array) -> Sample:
        return Sample(values, frequencies(spec.repeats, table, states))

    def training_totals(node: Node, factor: Factor, by_exposure: bool) -> Counter[str]:
        return totals_by_level(factor, frequencies(spec.sizes if by_exposure else spec.repeats, table, states))

    if spec.subset is not None:
        _exclude_outside(frame, spec.subset, learn)
    evaluator = Evaluator(table, states, training_values if learn else None, training_totals)
    budget = KEPT_BYTES
    doubtful = []
    plain = []
    for node in spec.nodes:
        raw = evaluator.column(node)
        value = as_predictor(raw)
        frame.values[node.key] = value
        if spec.groups and any(node.key == group.key for group in spec.groups):
            if isinstance(raw, Columns):
                raise FormulaError(f"{node.label[:60]} makes several columns, so it can't label groups.")
            frame.groups[node.key] = as_factor(raw)
        if isinstance(value, Columns | SparseColumns):
            frame.suffixes[node.key] = value.suffixes
        if node.kind == "name" or isinstance(value, Factor):
            plain.append(node)
        elif not surely_finite(value):
            doubtful.append(node)
        elif node.key in spec.variables and not _has_other_role(spec, node):
            budget -= (value.values if isinstance(value, Columns) else value).nbytes
            if budget < 0:
                del frame.values[node.key]
    unchecked = [node for node in plain if node.label not in table.known_finite]
    mapper = ordered_map if table.length > THREADED_ROWS else map
    finite = mapper(surely_finite, [frame.values[node.key] for node in unchecked])
    doubtful += [node for node, fine in zip(unchecked, finite, strict=True) if not fine]
    if doubtful:
        _exclude_missing(frame, doubtful)
    return frame


def _exclude_outside(frame: Frame, subset: Node, learn: bool) -> None:
    """Leave out the rows that don't meet the condition, or for which it is missing. It learns from all the rows."""

    def training_values(node: Node, values: Array) -> Sample:
        return Sample(values, frequencies(frame.spec.inputs.get("freq"), frame.table, frame.states))

    met = truth_values(Evaluator(frame.table, frame.states, training_values if learn else None), subset, "subset=")
    if learn and not (met == 1).any():
        raise unmet(subset, "subset=")
    frame.exclude(met == 0, "subset")
    if (is_unknown := np.isnan(met)).any():
        frame.exclude(is_unknown, "missing")
        frame.missing_in["the subset's condition"] = int(np.count_nonzero(is_unknown))


def frequencies(freq: Node | None, table: Table, states: dict[str, State]) -> Array | None:
    """The frequency of each row; None if there are none, or they aren't numbers."""
    repeats = None if freq is None else Evaluator(table, states).column(freq)
    is_numeric = isinstance(repeats, np.ndarray) or (isinstance(repeats, Factor) and is_amount(repeats))
    return as_numbers(repeats) if is_numeric else None  # type: ignore[arg-type]


def _has_other_role(spec: Spec, node: Node) -> bool:
    """Whether an expression is also an offset, an exposure or a weight."""
    others = [*spec.inputs.values(), *spec.offset_nodes]
    return any(other.key == node.key for other in others)


def as_predictor(value: Value) -> Value:
    """The value as a model computes with it: dates and durations as days."""
    if not isinstance(value, np.ndarray):
        return value
    return as_numbers(value) if value.dtype.kind in "Mm" else np.asarray(value)


def surely_finite(value: Value | SparseColumns) -> bool:
    """Whether a quick check shows that no value is missing or infinite. False only means that one may be."""
    if isinstance(value, SparseColumns):
        return True
    if isinstance(value, Factor):
        return not np.count_nonzero(value.codes < 0)
    if isinstance(value, Columns):
        value = value.values
    if value.dtype.kind != "f":
        return True
    # One quick pass: a sum is finite only if every term is. On a long column, `einsum` keeps pace with the memory.
    if value.ndim == 1:
        return math.isfinite(np.einsum("i->", value) if len(value) > LONG_COLUMN else np.vdot(value, value))
    return math.isfinite(np.add.reduce(value, None))


def _exclude_missing(frame: Frame, nodes: list[Node]) -> None:
    """Leave out the rows in which one of these expressions is missing.

    A value is missing if a column that it is made from is, or the expression says NA. Otherwise it is a fault.
    """
    table = frame.table
    in_subset = frame.among_used(np.ones(table.length, dtype=bool))
    for node in nodes:
        value = frame.values[node.key]
        absent: PerRow = np.isnan(value.values).any(axis=0) if isinstance(value, Columns) else missing_mask(value)
        blank = np.zeros(table.length, dtype=bool)
        says_missing = "NA" in node.names and "NA" not in table
        for name in filter(table.__contains__, node.names):
            here = missing_mask(table[name]) & absent
            if says_missing and not blank.any():
                here = here | absent
            if count := np.count_nonzero(here & in_subset):
                frame.missing_in[name] = int(count)
            blank |= here
        frame.exclude(blank, "missing")
        frame.doubtful.append((node, absent))


def check_defined(frame: Frame) -> None:
    """Refuse the undefined and infinite values in rows that are to be used. An offset may be -inf.

    So may the logarithm of the exposure in a zero part.
    """
    offsets = {node.key for node in frame.spec.offsets["mean"]} - frame.spec.variables.keys()
    for node, absent in frame.doubtful:
        value = frame.values[node.key]
        if isinstance(value, Factor):
            lowest = " To take in the lowest break itself, add include.lowest = TRUE." if node.is_call("cut") else ""
            frame.refuse(absent, node, "has no level", f"Make the levels or the breaks cover every value.{lowest}")
            continue
        frame.refuse(absent, node, "is undefined", "Change the expression, or drop those rows.")
        infinite = np.isinf(value.values).any(axis=0) if isinstance(value, Columns) else np.isinf(value)
        if node.is_call("between"):
            infinite = np.isinf(value.values[0])
        if (node.key in offsets or node.kind == "exposure") and isinstance(value, np.ndarray):
            infinite &= value > 0
        remedy = "Correct those values, or make them NaN." if node.kind == "name" else "Change it, or drop those rows."
        frame.refuse(infinite, node, "is infinite", remedy)
