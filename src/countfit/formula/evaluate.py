"""The value of an expression on a table."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from countfit.data.columns import Column, Factor, as_numbers, is_amount, missing_mask, type_of
from countfit.data.matching import as_fitted
from countfit.data.suspect_factors import how_to_make_numeric
from countfit.data.table import Table
from countfit.data.types import EXACT_IN_A_FLOAT, UNRECORDED, ColumnType, TypedArray
from countfit.errors import CountfitError, DataError, FormulaError
from countfit.formula import levels, mistakes
from countfit.formula.bases import LEARNED, Columns, Sample, State
from countfit.formula.functions import CONSTANTS, FUNCTIONS, LEVELLING, OPERATORS, added
from countfit.formula.logic import COMPARISONS, LOGIC
from countfit.formula.smooths import CURVE_K, Covariates, is_smooth, misplaced, several_columns
from countfit.formula.syntax import Node
from countfit.formula.values import TextAsNumber, numbers

Value: TypeAlias = Column | Columns
# A function that gives the training values of an expression, from which a transform learns.
TrainingValues: TypeAlias = Callable[[Node, Any], Sample]
# One that gives the rows of each level of an expression, or if its last argument is true, their exposure.
TrainingTotals: TypeAlias = Callable[[Node, Factor, bool], Counter[str]]
MATCHING = ("==", "!=", "%in%")
COMPARING = (*COMPARISONS, "%in%")
_TELLING_APART = (*LEVELLING, "cut")
# The state that has the type of each column in the training rows, by its name.
COLUMN_TYPES = "column types"
# R's and patsy's names for other codings of a factor.
CONTRASTS = re.compile(r"contr\.|(sum|helmert|poly|diff)\b", re.IGNORECASE)


class Evaluator:
    """The evaluation of expressions on one table.

    `states` holds what transforms have learned. If `training_values` is given, a missing state is learned and added.
    `training_totals` then counts the levels; by default each row of the table counts once.
    """

    sees_all_levels = True

    def __init__(
        self,
        table: Table,
        states: dict[str, State],
        training_values: TrainingValues | None = None,
        training_totals: TrainingTotals = lambda node, factor, by_exposure: levels.totals_by_level(factor, None),
    ) -> None:
        self.training_totals = training_totals
        self.table = table
        self.states = states
        self.training_values = training_values
        self.types: dict[str, ColumnType] = states.get(COLUMN_TYPES, {})

    def column(self, node: Node) -> Value:
        """The expression's value in every row."""
        if node.kind == "name" and node.value not in CONSTANTS:
            return self._read(node.value)
        if is_smooth(node):
            return self.covariates(node)
        with np.errstate(all="ignore"):
            value = self._value(node)
        if isinstance(value, int | float | np.number):
            if node.kind == "name":
                self.table.require([node.value])
            return np.full(self.table.length, float(value))
        if not isinstance(value, np.ndarray | Factor | Columns):
            raise FormulaError(f"{node.label[:60]} doesn't give a value for each row. Use a column in it.")
        return value

    def covariates(self, smooth: Node) -> Covariates:
        """The variables of a call of `s()` or `te()`, as numbers."""
        columns = []
        for node in smooth.arguments:
            value = self.column(node)
            if isinstance(value, Columns):
                raise misplaced(node) if is_smooth(node) else several_columns(smooth, node)
            if isinstance(value, Factor) and not is_amount(value):
                remedy = "Enter it as a plain term, as a random effect (1 | g), or as by= of another smooth."
                if len(value.levels) > CURVE_K and not value.declared:
                    remedy = how_to_make_numeric(value, self.table)
                raise DataError(f"{smooth.label[:60]} needs numbers, but {node.label!r} is a factor. {remedy}")
            columns.append(as_numbers(value))
        values = columns[0][None] if len(columns) == 1 else np.array(columns)
        return Covariates(values, Columns.numbered(values).suffixes)

    def _read(self, name: str) -> Column:
        """A column of the table, read by the type that it had in the fit."""
        column = self.table[name]
        return as_fitted(column, self.types[name]) if name in self.types else column

    def _value(self, node: Node) -> Any:
        """The value of an expression: a column, or a number, text or list that the formula spells out."""
        if node.kind == "name":
            known = node.value in CONSTANTS and node.value not in self.table
            return CONSTANTS[node.value] if known else self._read(node.value)
        if node.kind == "number":
            return _number(node.value)
        if node.kind == "text":
            return node.value
        if node.kind in ("group", "exposure"):
            return self._value(node.arguments[0])
        function = self._function(node)
        if node.is_call("C") and any(CONTRASTS.match(each.label) for each in node.arguments[1:]):
            raise FormulaError(
                f"{node.label[:60]} asks for other contrasts, but factors are coded against a reference level. "
                "For results that don't depend on it, use anova(type=3), means() and contrasts()."
            )
        arguments = [self._value(argument) for argument in node.arguments]
        keywords = {name.replace(".", "_"): self.setting(value) for name, value in node.keywords}
        is_comparison = node.kind == "operator" and node.value in COMPARING
        if is_comparison or node.function in _TELLING_APART:
            arguments = list(map(self._at_own_precision, node.arguments, arguments))
        try:
            if self.types and node.is_operator(*LOGIC) and UNRECORDED in map(self.types.get, node.names):
                return _as_in_format_1(function, arguments)
            if is_comparison:
                self._check_comparison(node, arguments)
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

    def _types_in(self, node: Node) -> list[ColumnType]:
        return [type_of(self._read(name)) for name in node.names if name in self.table]

    def _at_own_precision(self, node: Node, value: Any) -> Any:
        """An expression's value, marked with the precision of its columns if they all have a lower one.

        What is computed from float32 columns alone has no more digits than they have.
        """
        if node.kind == "name" or type(value) is not np.ndarray or value.dtype != np.float64:
            return value
        precisions = {each.precision for each in self._types_in(node)}
        if len(precisions) != 1 or None in precisions:
            return value
        return TypedArray.of(value, ColumnType("number", precisions.pop()))

    def _check_comparison(self, node: Node, sides: list[Any]) -> None:
        """Refuse a chained comparison, one across types, and in training one with a level that doesn't exist."""
        mistakes.refuse_chain(node)
        if all(map(_is_plain_number, sides)):
            return
        counts_days = [any(each.kind == "date" for each in self._types_in(side)) for side in node.arguments]
        mistakes.refuse_other_type(node, sides, counts_days)
        if self.training_values and self.sees_all_levels and node.is_operator(*MATCHING):
            mistakes.refuse_unknown_levels(node, sides)

    def setting(self, node: Node) -> Any:
        """The value of a keyword argument. In `raw = T`, T is true even if the data have such a column."""
        return CONSTANTS[node.value] if node.kind == "name" and node.value in ("T", "F") else self._value(node)

    def _function(self, node: Node) -> Callable[..., Any]:
        """The function that computes a call or an operator. One that isn't on the allow-list is an error."""
        if node.kind == "sum":
            return partial(added, node.value)
        if node.kind == "operator":
            if node.value not in OPERATORS:
                raise FormulaError(f"{node.value} can't be used inside {node.label[:60]!r}.")
            return OPERATORS[node.value]
        if is_smooth(node):
            raise misplaced(node)
        if node.key not in self.states:  # one with a state was accepted when its model was fitted
            mistakes.refuse_misread_call(node)
        name = node.function
        if name in LEARNED:
            return lambda x, *arguments, **keywords: self._transform(node, name, x, arguments, keywords)
        if name == "lump":
            return partial(self._lumped, node)
        if levels.counts_bands(node):
            return partial(self._banded, node)
        if levels.asks_for_largest(node):
            return partial(self._with_largest, node)
        if name not in FUNCTIONS:
            raise mistakes.unknown_function(node)
        return FUNCTIONS[name]

    def _transform(self, node: Node, name: str, x: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """The value of a transform such as `poly(x, 2)`, whose state is learned first if it is missing."""
        learn, apply = LEARNED[name]
        x = numbers(x)
        settings = (*arguments, *keywords.values())
        if not np.ndim(x) or any(isinstance(s, np.ndarray | Factor) for s in settings):
            raise TypeError("it takes one column, and then its settings")
        return apply(x, self._state(node, lambda: learn(self._sample(node, x), *arguments, **keywords)))

    def _lumped(self, node: Node, x: Any, *arguments: Any, **keywords: Any) -> Factor:
        column = FUNCTIONS["factor"](x)

        def learn() -> State:
            return levels.learn_lump(self.training_totals(node.arguments[0], column, False), *arguments, **keywords)

        return levels.apply_lump(column, self._state(node, learn))

    def _banded(self, node: Node, x: Any, breaks: float, *arguments: Any, **keywords: Any) -> Factor:
        state = self._state(node, lambda: levels.learn_bands(self._sample(node, numbers(x)), breaks))
        return FUNCTIONS["cut"](x, levels.band_breaks(state), *arguments, **keywords)

    def _with_largest(self, node: Node, x: Any, *arguments: Any, **keywords: Any) -> Factor:
        if node.function == "relevel":
            arguments = ()
        if arguments or keywords.keys() - {"ref"}:
            raise ValueError(
                'ref = "largest" goes without levels and labels; for both, write relevel(factor(...), "largest")'
            )
        column = FUNCTIONS["factor"](x)
        state = self._state(node, lambda: levels.learn_largest(self.training_totals(node.arguments[0], column, True)))
        return FUNCTIONS["factor"](column, ref=state["reference"])

    def _state(self, node: Node, learn: Callable[[], State]) -> State:
        if node.key not in self.states:
            assert self.training_values is not None, "states are learned when the model is fitted"
            self.states[node.key] = learn()
        return self.states[node.key]

    def _sample(self, node: Node, x: Any) -> Sample:
        """The training values of a call's first argument."""
        assert self.training_values is not None
        return self.training_values(node.arguments[0], x)


def _as_in_format_1(function: Callable[..., Any], sides: list[Any]) -> Any:
    """A logical operator's result as a model that was saved in format 1 computes it.

    A model in that format was fitted without checks of types, and without the rows in which a side is missing.
    """
    result = function(*sides)
    for side in sides:
        if isinstance(side, np.ndarray | Factor):
            result = np.where(missing_mask(side), np.nan, result)
    return result


def _is_plain_number(value: Any) -> bool:
    return type(value) is float or (type(value) is np.ndarray and value.dtype.kind in "fiu")


def _number(text: str) -> float:
    """The value of a numeric literal. A long integer stays one, since it may be an ID."""
    value = float(text)
    return int(text) if EXACT_IN_A_FLOAT <= value < np.inf and text.isdigit() else value
