"""The allow-list: every operator and function that a formula may use, row by row.

A function signals bad arguments with ValueError or TypeError; the evaluator names the call.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from countfit.data.columns import Factor, as_factor, as_numbers, level_key, missing_mask, tidy
from countfit.errors import listing
from countfit.formula.bases import Columns
from countfit.numerics.types import Array

CONSTANTS = {"pi": np.pi, "Inf": np.inf, "NA": np.nan, "TRUE": True, "True": True, "T": True}
CONSTANTS |= {"FALSE": False, "False": False, "F": False}


class TextAsNumber(TypeError):
    def __init__(self, factor: Factor) -> None:
        self.factor = factor


@dataclass(frozen=True)
class Treatment:
    reference: Any = None


def numbers(value: Any) -> Any:
    if isinstance(value, Factor):
        raise TextAsNumber(value)
    if isinstance(value, np.ndarray):
        return as_numbers(value)
    if not isinstance(value, int | float | np.number | np.bool_):
        raise TypeError("it needs a number or one numeric column")
    return np.float64(value)


def factor(x: Any, levels: Any = None, ref: Any = None, labels: Any = None) -> Factor:
    """`levels` orders the levels, `labels` renames them in that order, and `ref` is put first."""
    if not isinstance(x, Factor | np.ndarray):
        raise TypeError("it needs one column")
    result = as_factor(x)
    if isinstance(levels, Treatment):
        levels, ref = None, levels.reference
    if levels is not None:
        given = [_literal(level) for level in _as_tuple(levels)]
        names = given if labels is None else [_literal(label) for label in _as_tuple(labels)]
        if len(names) != len(given) or len(set(map(level_key, names))) != len(names):
            raise ValueError("it needs distinct levels, and one label for each")
        position = {level_key(level): j for j, level in enumerate(given)}
        result = result.relevelled([position.get(key, -1) for key in result.keys], names)
    elif labels is not None:
        raise ValueError("labels= needs levels=, to say which value gets which label")
    return result if ref is None else _with_reference(result, _literal(ref))


def cut(x: Any, breaks: Any, labels: Any = None, right: bool = True, include_lowest: bool = False) -> Factor:
    x, edges = numbers(x), np.unique([numbers(edge) for edge in _as_tuple(breaks)])
    if len(edges) < 2 or not np.ndim(x):
        raise ValueError("it needs a column and the break points, as in cut(x, c(0, 10, Inf))")
    codes = np.searchsorted(edges, x, "left" if right else "right") - 1
    marks = [["(", "]"] if right else ["[", ")"] for _ in edges[1:]]
    if include_lowest:
        end = 0 if right else -1
        codes[x == edges[end]] = end % len(marks)
        marks[end] = ["[", "]"]
    names = [f"{a}{low:.15g},{high:.15g}{b}" for (a, b), (low, high) in zip(marks, pairwise(edges), strict=True)]
    codes[(codes >= len(names)) | np.isnan(x)] = -1
    return factor(Factor(codes, tuple(names)), tuple(names), labels=labels)


def interaction(*columns: Any) -> Factor:
    def crossed(a: Factor, b: Factor) -> Factor:
        cells = np.where((a.codes < 0) | (b.codes < 0), np.nan, a.codes + len(a.levels) * b.codes.astype(float))
        found, size = as_factor(cells), len(a.levels)
        first, second = ([level_key(v) if isinstance(v, float) else v for v in x.levels] for x in (a, b))
        return Factor(found.codes, tuple(f"{first[c % size]}.{second[c // size]}" for c in found.levels), True)

    return reduce(crossed, map(factor, columns))


def logarithm(x: Any, base: Any = None) -> Any:
    natural = np.log(numbers(x))
    return natural if base is None else natural / np.log(numbers(base))


def cbind(*columns: Any, **named: Any) -> Columns:
    values = np.array(np.broadcast_arrays(*map(numbers, (*columns, *named.values()))))
    if values.ndim != 2:
        raise ValueError("it needs columns")
    return Columns.numbered(values)


def ifelse(test: Any, yes: Any, no: Any) -> Any:
    test = numbers(test)
    if isinstance(yes, str) and isinstance(no, str) and np.ndim(test):
        levels = sorted({yes, no})
        return Factor(np.where(np.isnan(test), -1, np.where(test, levels.index(yes), levels.index(no))), tuple(levels))
    return np.where(np.isnan(test), np.nan, np.where(test, numbers(yes), numbers(no)))[()]


def is_in(x: Any, values: Any) -> Array:
    x, wanted = factor(x), {level_key(_literal(value)) for value in _as_tuple(values)}
    return np.array([*(float(key in wanted) for key in x.keys), np.nan])[x.codes]


def as_numeric(x: Any) -> Any:
    """The numbers that a factor's levels spell, never its codes."""
    if not isinstance(x, Factor):
        return numbers(x)
    try:
        return np.array([*map(float, x.levels), np.nan])[x.codes]
    except ValueError:
        raise TextAsNumber(x) from None


def combine(*values: Any) -> tuple[Any, ...]:
    if any(isinstance(value, Factor | Columns | np.ndarray) for value in values):
        raise TypeError("it takes numbers or quoted text, not columns")
    return tuple(item for value in values for item in _as_tuple(value))


def sequence(start: Any, stop: Any) -> tuple[float, ...]:
    if np.ndim(numbers(start)) or np.ndim(numbers(stop)) or not 0 <= stop - start <= 10_000:
        raise ValueError("inside a call, a:b counts up from a to b, by at most 10,000; for a product, write a*b")
    return tuple(np.arange(start, stop + 1e-9).tolist())


def _with_reference(x: Factor, reference: Any) -> Factor:
    """A reference that doesn't occur is kept as an empty level, as new data may lack it."""
    key = level_key(reference)
    others = [j for j, other in enumerate(x.keys) if other != key]
    positions = np.zeros(len(x.levels), dtype=int)
    positions[others] = np.arange(1, len(others) + 1)
    first = x.levels[x.keys.index(key)] if key in x.keys else reference
    moved = x.relevelled(positions, [first, *(x.levels[j] for j in others)])
    return Factor(moved.codes, moved.levels, declared=True, chosen_reference=True)


def _literal(value: Any) -> Any:
    if isinstance(value, str):
        return tidy(value)
    if not isinstance(value, int | float):
        raise TypeError('a level is a number or quoted text, as in ref = "b"')
    return value if isinstance(value, bool) or not float(value).is_integer() else int(value)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _numeric(function: Callable[..., Any], arity: int | None = 1) -> Callable[..., Any]:
    def call(*values: Any) -> Any:
        if arity is None:
            return reduce(function, map(numbers, values))
        if len(values) != arity:
            raise TypeError(f"it takes {arity} argument{'s' * (arity > 1)}")
        return function(*map(numbers, values))

    return call


def _logical(function: Callable[..., Any]) -> Callable[..., Any]:
    """True and false are 1 and 0, and anything about a missing value is missing."""

    def call(left: Any, right: Any) -> Any:
        if isinstance(left, Factor | str) or isinstance(right, Factor | str):
            return _compare_text(function, left, right)
        left, right = numbers(left), numbers(right)
        return np.where(np.isnan(left) | np.isnan(right), np.nan, function(left, right))[()]

    return call


def _compare_text(function: Callable[..., Any], left: Any, right: Any) -> Any:
    if isinstance(left, np.ndarray) and left.dtype.kind == "M" and isinstance(right, str):
        try:
            moment = np.array([right], dtype="datetime64[s]")
        except ValueError:
            raise ValueError("a date must be written as '2024-01-31'") from None
        return _logical(function)(left, moment)
    column, value = (right, left) if isinstance(right, Factor) else (left, right)
    if function not in (operator.eq, operator.ne) or isinstance(value, Factor | np.ndarray):
        raise (TextAsNumber(column) if isinstance(column, Factor) else TypeError("it compares numbers with text"))
    same = is_in(column, value)
    return same if function is operator.eq else 1 - same


def unknown_levels(value: Any, wanted: Any) -> str:
    """Those of `wanted` that the factor doesn't have, for a message."""
    keys = set(value.keys)
    return listing(repr(item) for item in _as_tuple(wanted) if level_key(_literal(item)) not in keys)


_ARITHMETIC = {"*": np.multiply, "/": np.divide, "^": np.power, "%%": np.mod, "%/%": np.floor_divide}
_COMPARISONS: dict[str, Any] = {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge}
_COMPARISONS |= {"==": operator.eq, "!=": operator.ne}
_COMPARISONS |= dict.fromkeys(("&", "&&"), np.logical_and) | dict.fromkeys(("|", "||"), np.logical_or)
OPERATORS: dict[str, Callable[..., Any]] = {
    **{symbol: _numeric(function, 2) for symbol, function in _ARITHMETIC.items()},
    **{symbol: _logical(function) for symbol, function in _COMPARISONS.items()},
    "!": lambda x: 1 - np.abs(np.sign(numbers(x))),
    "-": _numeric(np.negative),
    "+": numbers,
    "%in%": is_in,
    ":": sequence,
}

_ELEMENTWISE = "log2 log10 log1p exp expm1 sqrt abs sin cos tan tanh asin acos atan asinh floor trunc sign"
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _numeric(getattr(np, name)) for name in _ELEMENTWISE.split()},
    **dict.fromkeys(("factor", "as.factor", "C"), factor),
    "I": lambda x: x,
    "log": logarithm,
    "ceiling": _numeric(np.ceil),
    "round": lambda x, digits=0: np.round(numbers(x), min(max(int(digits), -300), 300)),
    "pmin": _numeric(np.minimum, None),
    "pmax": _numeric(np.maximum, None),
    "ifelse": ifelse,
    "is.na": lambda x: 1.0 * missing_mask(x if isinstance(x, Factor) else numbers(x)),
    "as.numeric": as_numeric,
    "relevel": lambda x, ref: factor(x, ref=ref),
    "Treatment": Treatment,
    "cut": cut,
    "interaction": interaction,
    "cbind": cbind,
    "c": combine,
}
