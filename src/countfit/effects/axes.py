"""A column of the data as a variable of the model, and the values that it can be set to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd

from countfit.data.columns import Column, Factor, as_factor, as_numbers, from_numbers, level_key
from countfit.data.conversion import as_column
from countfit.data.table import Table
from countfit.effects.typical_values import ColumnSummary
from countfit.errors import OptionError, suggestion
from countfit.formula.bases import State
from countfit.formula.evaluate import Evaluator
from countfit.formula.syntax import Node, column_node
from countfit.numerics.types import Array


@dataclass(frozen=True)
class Axis:
    """Values that a variable is set to, as a column, and what results call each.

    `companions` are the values that other variables take along with them.
    """

    name: str
    values: Column
    labels: list[Any]
    companions: Mapping[str, Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, positions: Sequence[int]) -> "Axis":
        """The values at these positions, without companions."""
        return Axis(self.name, self.values[np.array(positions)], [self.labels[j] for j in positions])

    def positions_of(self, levels: Sequence[Any]) -> list[int]:
        """The positions of levels that the user gave, each by its label or by its value in the data."""
        factor = as_factor(self.values)
        position = {factor.keys[code]: j for j, code in enumerate(factor.codes)}
        position |= {level_key(label): j for j, label in enumerate(self.labels)}
        for level in levels:
            if level_key(level) not in position:
                known = suggestion(str(level), map(str, self.labels))
                raise OptionError(f"{self.name!r} has no level {level!r}. {known}")
        return [position[level_key(level)] for level in levels]

    def columns(self, positions: Array | slice) -> dict[str, Column]:
        """The values at these positions, of the variable and its companions."""
        return {name: values[positions] for name, values in {self.name: self.values, **self.companions}.items()}


@dataclass(frozen=True)
class LevelFinder:
    """The function that gives each row's place among an axis's values, or -1. `markers` join values into steps."""

    axis: Axis
    markers: list[Node]
    states: dict[str, State]

    def __call__(self, table: Table) -> Array:
        own = self._marks(Table.of_column(self.axis.name, self.axis.values))
        first = np.flatnonzero(~own.duplicated())
        return np.asarray(np.append(first, -1)[own[first].get_indexer(self._marks(table))])

    def _marks(self, table: Table) -> pd.MultiIndex:
        nodes = self.markers or [column_node(self.axis.name)]
        factors = [as_factor(cast(Column, Evaluator(table, self.states).column(node))) for node in nodes]
        return pd.MultiIndex([factor.keys for factor in factors], [factor.codes for factor in factors])


@dataclass(frozen=True)
class RawVariable:
    """A column of the data, as a variable of the model.

    `kind` is "levels" for categories, "steps" for numbers that the formula only cuts up, or "numbers".

    `axis` lists the levels, the steps, or the values of a number that has only two. Where `lump` joins some levels,
    it has one for them all, and `with_rare` lists each of them too.
    """

    name: str
    kind: str
    axis: Axis | None
    seen: ColumnSummary
    with_rare: Axis | None = None

    def column(self, numbers: Any) -> Column:
        """These numbers as values of this variable. A date counts days."""
        return from_numbers(np.asarray(numbers, dtype=float), np.asarray(self.seen.example).dtype.kind)

    @property
    def example(self) -> Column:
        """A column that holds only the variable's value in the first row."""
        return column_of_values([self.seen.example], self.seen.is_text)

    @property
    def varies(self) -> bool:
        return len(self.axis) > 1 if self.axis else self.seen.low < self.seen.high

    @property
    def is_indicator(self) -> bool:
        """Whether it is a number whose only values are 0 and 1."""
        return self.kind == "numbers" and self.axis is not None and (self.seen.low, self.seen.high) == (0, 1)

    def at(self, given: Any) -> Axis:
        """The axis of the value, or values, that the user gave in at=."""
        values = list(given) if pd.api.types.is_list_like(given) else [given]
        if not values:
            raise OptionError(f"at= gives no value for {self.name!r}.")
        if self.kind == "levels" or (self.kind == "steps" and not all(isinstance(v, Real) for v in values)):
            levels = self.with_rare or self.axis
            assert levels is not None
            return levels.take(levels.positions_of(values))
        try:
            is_date = np.asarray(self.seen.example).dtype.kind == "M"
            column = as_column(pd.to_datetime(pd.Series(values)) if is_date else pd.Series(values), self.name)
        except (TypeError, ValueError):
            column = None
        if not isinstance(column, np.ndarray) or not np.isfinite(as_numbers(column)).all():
            raise OptionError(f"{self.name!r} is numeric, so at= must give it finite numbers, not {given!r}.")
        return Axis(self.name, column, values)


def value_text(value: Any) -> str:
    """A variable's value as a sentence shows it."""
    if isinstance(value, np.datetime64):
        return str(pd.Timestamp(value).round("s")).removesuffix(" 00:00:00")
    if isinstance(value, np.timedelta64):
        return str(pd.Timedelta(value).round("s")).removesuffix(" 00:00:00")
    return f"{value:.12g}" if isinstance(value, float | np.floating) else str(value)


def column_of_values(values: Iterable[Any], is_text: bool) -> Column:
    """These values as a column, which for text is a factor with the levels in this order."""
    values = tuple(values)
    return Factor(np.arange(len(values)), values, declared=True) if is_text else np.array(values)
