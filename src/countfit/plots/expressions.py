"""Columns and expressions, such as "log(wage)", as values to place on an axis."""

from dataclasses import dataclass, replace

import numpy as np

from countfit.data.columns import Column, Factor, as_factor, as_numbers
from countfit.data.table import Table
from countfit.design.rows import MemoryRows
from countfit.errors import FormulaError, OptionError, suggestion
from countfit.formula.bases import Columns, Sample
from countfit.formula.evaluate import Evaluator
from countfit.formula.functions import CONSTANTS
from countfit.formula.syntax import Node, column_node, parse
from countfit.model.specify import argument_column
from countfit.numerics.types import Array


@dataclass(frozen=True)
class AxisVariable:
    """A named variable as numbers to place on an axis, with NaN where it is missing or infinite.

    With `levels`, the numbers are the levels' positions. `kind` is NumPy's letter for the type that they stand for:
    "M" for dates and "m" for durations, which are both counted in days.
    """

    name: str
    values: Array
    levels: tuple[object, ...] | None = None
    kind: str = "f"

    @classmethod
    def of_numbers(cls, name: str, column: Array) -> "AxisVariable":
        values = as_numbers(column)
        return cls(name, np.where(np.isfinite(values), values, np.nan), None, column.dtype.kind)

    @classmethod
    def of_levels(cls, name: str, column: Column) -> "AxisVariable":
        """The variable whose levels are the values that occur in the column."""
        factor = as_factor(column)
        present = np.flatnonzero(np.bincount(factor.codes[factor.codes >= 0]))
        positions = np.full(len(factor.levels) + 1, np.nan)
        positions[present] = np.arange(len(present))
        return cls(name, positions[factor.codes], tuple(factor.levels[j] for j in present))

    @property
    def is_date(self) -> bool:
        return self.kind == "M"

    def take(self, rows: Array) -> "AxisVariable":
        return replace(self, values=self.values[rows])


class ExpressionReader:
    """The reader of columns and expressions in some rows. It allows the functions that a formula allows."""

    def __init__(self, rows: MemoryRows) -> None:
        self._rows = rows
        self._table = rows.used_table()
        # A copy, since a transform such as scale(x) adds what it learns, and that must not change the fit.
        self._states = dict(rows.design.states)

    def is_column(self, name: str) -> bool:
        """Whether the data have a single column of this name, as opposed to none or a sparse matrix."""
        table = self._rows.frame.table
        return name in table and isinstance(table[name], np.ndarray | Factor)

    def parsed(self, text: str) -> Node:
        """The column of this name; or failing that, the expression that the text spells."""
        if not isinstance(text, str):
            raise self._no_column(text)
        try:
            node = column_node(text) if text in self._table else parse(text)
        except FormulaError:
            if "(" in text:
                raise
            raise self._no_column(text) from None
        names = [name for name in node.names if name in self._table or name not in CONSTANTS]
        if not names:
            raise self._no_column(text)
        for name in names:
            if name not in self._table:
                raise self._no_column(name)
            if not self.is_column(name):
                raise OptionError("A sparse matrix has no single columns to plot against. Use residuals() or forest().")
        return node

    def values(self, node: Node, table: Table | None = None) -> Column:
        """The expression's value in each of the rows, or in each row of another `table`."""
        table = self._table if table is None else table
        if node.kind == "name":
            return table[node.value]
        value = Evaluator(table, self._states, self._training_values).column(node)
        if not isinstance(value, Columns):
            return value
        if len(value.values) > 1:
            raise OptionError(
                f"{node.label[:60]} makes {len(value.values)} columns, and an axis has room for one. "
                f"Plot against {node.names[0]!r} itself."
            )
        return np.asarray(value.values[0])

    def _training_values(self, node: Node, values: Array) -> Sample:
        return Sample(values, self._rows.outcome().freq)

    def _no_column(self, name: object) -> OptionError:
        columns = [column for column in self._table.names if column != argument_column(column[:-1])]
        return OptionError(f"There is no column {name!r} in the fit's data. {suggestion(str(name), columns)}")
