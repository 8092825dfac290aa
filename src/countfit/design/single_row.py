"""One new row from a dict of plain numbers and texts, as a service sends it.

Converting and checking whole columns takes several times as long as predicting one row. This way skips what can't
apply to such values, and declines any other row, which then takes the usual way and gets its messages.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from countfit.data.columns import Column, Factor, level_key
from countfit.data.table import Table
from countfit.data.types import NUMBER
from countfit.design.coding import Variable
from countfit.design.design import Design
from countfit.design.frame import Frame, as_predictor, surely_finite
from countfit.design.new_data import warn_beyond_knots
from countfit.design.rows import MemoryRows
from countfit.design.spec import Spec
from countfit.errors import CountfitError
from countfit.formula.evaluate import Evaluator
from countfit.formula.functions import CONSTANTS, FACTORS
from countfit.formula.syntax import Node

NUMBER_TYPES = frozenset([float, int, np.float64, np.int64])
# A larger integer may be an ID, which a float wouldn't hold.
LARGEST_PLAIN = 1e15


class SingleRow:
    """The reader of single rows for one design and `spec` of new data."""

    def __init__(self, design: Design, spec: Spec) -> None:
        # A series, or a combination of groupings, may be new though all its values are known.
        self._is_plain = all(term.time is None and len(term.group.variables) == 1 for term in spec.random)
        self._design = design
        self._spec = spec = spec.with_random_groups()
        types = {name: design.types.get(name) for name in spec.columns if name in design.types or name not in CONSTANTS}
        self._numbers = [name for name, fitted in types.items() if fitted == NUMBER]
        self._texts = [name for name, fitted in types.items() if fitted and fitted.kind in ("text", "category")]
        self._is_plain &= len(self._numbers) + len(self._texts) == len(types)
        self._is_plain &= all(node.kind == "name" for node in spec.groups)
        self._nodes = replace(spec, groups=(), absorbed=()).nodes
        factors = [node for key, node in spec.variables.items() if design.variables[key].levels]
        self._level_columns = {node.key: _level_column(node) for node in factors}

    def read(self, row: dict[Any, Any]) -> MemoryRows | None:
        """The row under the design; None unless every value is plain, known and finite."""
        if not self._is_plain or not self._suits(row):
            return None
        design = self._design
        table = Table([*self._numbers, *self._texts], 1, lambda name: _column(row[name]))
        frame = Frame(self._spec, table, design.states)
        evaluator = Evaluator(table, design.states)
        for node in self._nodes:
            if (name := self._level_columns.get(node.key)) is not None:
                value = _at_level(design.variables[node.key], row[name])
            elif node.kind == "name" and node.value in self._numbers:
                value = _column(row[node.value])
            else:
                value = _evaluated(evaluator, node)
            if value is None:
                return None
            frame.values[node.key] = value
        for node in self._spec.groups:
            if (group := _at_level(design.groups[node.key], row[node.value])) is None:
                return None
            frame.groups[node.key] = group
        exposure = self._spec.inputs.get("exposure")
        if exposure is not None and not frame.numbers(exposure)[0] > 0:
            return None
        # Without a spline or another learned transform, the only state is the columns' types.
        if len(design.states) > 1:
            warn_beyond_knots(design, frame)
        return MemoryRows(design, frame, None)

    def _suits(self, row: dict[Any, Any]) -> bool:
        """Whether every value is a single one, and those that the model reads are of their columns' types."""
        for value in row.values():
            if type(value) not in NUMBER_TYPES and not (value is None or isinstance(value, str | bool)):
                return False
        for name in self._numbers:
            value = row.get(name, "")
            if type(value) not in NUMBER_TYPES or not abs(value) < LARGEST_PLAIN:
                return False
        return all(
            type(text := row.get(name)) is str and text.isascii() and text and text == text.strip()
            for name in self._texts
        )


def _level_column(node: Node) -> str | None:
    """The column whose values are a factor's levels as they stand; None if the formula makes others of them."""
    if node.function in (*FACTORS, "relevel") and "labels" not in dict(node.keywords) and 0 < len(node.arguments) < 4:
        node = node.arguments[0]
    return node.value if node.kind == "name" else None


def _at_level(variable: Variable, value: Any) -> Any:
    """One row of a factor with the variable's levels; None if the value is none of them."""
    code = variable.positions.get(level_key(value))
    return None if code is None else Factor(np.array([code]), variable.levels or ())


def _column(value: Any) -> Column:
    return Factor(np.zeros(1, np.int8), (value,)) if type(value) is str else np.array([value], dtype=np.float64)


def _evaluated(evaluator: Evaluator, node: Node) -> Any:
    """An expression's value; None if it has no finite one."""
    try:
        value = as_predictor(evaluator.column(node))
    except CountfitError:
        return None
    return value if surely_finite(value) else None
