"""What the functions of a formula take as numbers and as levels."""

from typing import Any

import numpy as np

from countfit.data.columns import Factor, as_numbers, is_amount, level_key, tidy, type_of


class TextAsNumber(TypeError):
    """A text column was given where numbers are needed. The evaluator words the message."""

    def __init__(self, factor: Factor) -> None:
        self.factor = factor


def numbers(value: Any) -> Any:
    """A number or a column as float64. Anything else is a TypeError."""
    if isinstance(value, Factor) and not is_amount(value):
        raise TextAsNumber(value)
    if isinstance(value, np.ndarray | Factor):
        return as_numbers(value)
    if not isinstance(value, int | float | np.number | np.bool_):
        raise TypeError("it needs a number or one numeric column")
    return np.float64(value)


def as_level(value: Any, column: Any = None) -> Any:
    """A level that the formula spells out. Of a labelled `column`, it may be given by its code or by its label."""
    if isinstance(value, str):
        level: Any = tidy(value)
    elif isinstance(value, int | float):
        level = value if isinstance(value, int) or not value.is_integer() else int(value)
    else:
        raise TypeError('a level is a number or quoted text, as in ref = "b"')
    if not isinstance(column, Factor | np.ndarray):
        return level
    column_type = type_of(column)
    if column_type.kind != "labelled":
        return column_type.code_of.get(level, level)
    return level if level in column_type.code_of else column_type.label_of.get(level, level)


def level_among(value: Any, factor: Factor) -> bool:
    """Whether a level that the formula spells out is one of the factor's."""
    return level_key(as_level(value, factor)) in factor.keys


def as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)
