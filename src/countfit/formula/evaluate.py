"""The value of an expression on a table."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from countfit.data.columns import Column, Factor
from countfit.data.dirt import how_to_make_numeric
from countfit.data.table import Table
from countfit.errors import CountfitError, DataError, FormulaError, listing, suggestion
from countfit.formula.bases import LEARNED, Columns, Sample, State
from countfit.formula.functions import CONSTANTS, FUNCTIONS, OPERATORS, TextAsNumber, numbers, unknown_levels
from countfit.formula.syntax import Node

Value: TypeAlias = Column | Columns
# Gives the training values of an expression, from which a transform learns.
Teacher: TypeAlias = Callable[[Node, Any], Sample]
MATCHING = ("==", "!=", "%in%")
# R's and patsy's names for other codings of a factor.
CONTRASTS = re.compile(r"contr\.|(sum|helmert|poly|diff)\b", re.IGNORECASE)


class Evaluator:
    """`states` holds what transforms have learned. With a `teacher`, a missing state is learned and added."""

    sees_all_levels = True

    def __init__(self, table: Table, states: dict[str, State], teacher: Teacher | None = None) -> None:
        self.table, self.states, self.teacher = table, states, teacher

    def column(self, node: Node) -> Value:
        """The expression's value in every row."""
        if node.kind == "name" and node.value not in CONSTANTS:
            return self.table[node.value]
        with np.errstate(all="ignore"):
            value = self._value(node)
        if isinstance(value, int | float | np.number):
            if node.kind == "name":
                self.table.require([node.value])
            return np.full(self.table.length, float(value))
        if not isinstance(value, np.ndarray | Factor | Columns):
            raise FormulaError(f"{node.label[:60]} doesn't give a value for each row. Use a column in it.")
        return value

    def _value(self, node: Node) -> Any:
        if node.kind == "name":
            known = node.value in CONSTANTS and node.value not in self.table
            return CONSTANTS[node.value] if known else self.table[node.value]
        if node.kind == "number":
            return float(node.value)
        if node.kind == "text":
            return node.value
        if node.kind == "group":
            return self._value(node.arguments[0])
        function = self._function(node)
        if node.is_call("C") and any(CONTRASTS.match(each.label) for each in node.arguments[1:]):
            raise FormulaError(
                f"{node.label[:60]} asks for other contrasts, but factors are coded against a reference level. "
                "For results that don't depend on it, use anova(type=3), means() and contrasts()."
            )
        arguments = [self._value(argument) for argument in node.arguments]
        keywords = {name.replace(".", "_"): self._setting(value) for name, value in node.keywords}
        try:
            if self.teacher and self.sees_all_levels and node.is_operator(*MATCHING):
                _check_levels_exist(node, *arguments)
            return function(*arguments, **keywords)
        except CountfitError:
            raise
        except TextAsNumber as error:
            culprit = next((n for n, v in zip(node.arguments, arguments, strict=True) if v is error.factor), node)
            raise DataError(
                f"{node.label[:60]} needs numbers, but {culprit.label!r} is text. "
                + how_to_make_numeric(error.factor, self.table)
            ) from None
        except (TypeError, ValueError, OverflowError) as error:
            reason = re.sub(r"^\S+\(\) ", "it ", str(error))
            for name, _ in node.keywords:
                reason = reason.replace(repr(name.replace(".", "_")), repr(name))
            raise FormulaError(f"{node.label[:60]} can't be computed: {reason}.") from None

    def _setting(self, node: Node) -> Any:
        """In `raw = T`, T is true even if the data have such a column."""
        return CONSTANTS[node.value] if node.kind == "name" and node.value in ("T", "F") else self._value(node)

    def _function(self, node: Node) -> Callable[..., Any]:
        if node.kind == "sum":
            signs = [1.0 if sign == "+" else -1.0 for sign in node.value]
            return lambda *items: sum(sign * numbers(item) for sign, item in zip(signs, items, strict=True))
        if node.kind == "operator":
            if node.value not in OPERATORS:
                raise FormulaError(f"{node.value} can't be used inside {node.label[:60]!r}.")
            return OPERATORS[node.value]
        name = node.function
        if name in LEARNED:
            return lambda x, *arguments, **keywords: self._transform(node, name, x, arguments, keywords)
        if name not in FUNCTIONS:
            raise FormulaError(
                f"The function {node.value!r} can't be used in a formula; compute that column first. "
                + suggestion(name, [*LEARNED, *FUNCTIONS], most=60)
            )
        return FUNCTIONS[name]

    def _transform(self, node: Node, name: str, x: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        learn, apply = LEARNED[name]
        x = numbers(x)
        settings = (*arguments, *keywords.values())
        if not np.ndim(x) or not node.arguments or any(isinstance(s, np.ndarray | Factor) for s in settings):
            raise TypeError("it takes one column, and then its settings")
        if node.key not in self.states:
            assert self.teacher is not None, "states are learned when the model is fitted"
            self.states[node.key] = learn(self.teacher(node.arguments[0], x), *arguments, **keywords)
        return apply(x, self.states[node.key])


def _check_levels_exist(node: Node, column: Any, wanted: Any) -> None:
    """A misspelt level would give a column of zeros."""
    if isinstance(column, Factor) and isinstance(wanted, str | tuple) and (unknown := unknown_levels(column, wanted)):
        raise DataError(
            f"In {node.label[:60]}, the data have no level {unknown}. They have {listing(column.levels, 12)}."
        )
