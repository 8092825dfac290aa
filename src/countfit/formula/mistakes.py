"""Expressions that could be computed, but not to mean what they seem to."""

from typing import Any

import numpy as np

from countfit.data.columns import Factor, is_blank, type_of
from countfit.data.types import KINDS
from countfit.errors import DataError, FormulaError, listing, suggestion
from countfit.formula.bases import LEARNED, ONE_NUMBER_SUMMARIES
from countfit.formula.functions import CONSTANTS, FUNCTIONS
from countfit.formula.levels import learns
from countfit.formula.logic import COMPARISONS
from countfit.formula.syntax import Node
from countfit.formula.values import as_tuple, level_among

# What each kind of column may be compared with. A duration counts days.
_COMPARABLE = {
    "number": {"number", "duration", "labelled", "category"},
    "date": {"date", "quoted"},
    "duration": {"duration", "number", "quoted"},
    "text": {"text", "quoted", "category", "labelled"},
    "category": {"number", "text", "quoted", "category", "labelled"},
    "labelled": {"number", "text", "quoted", "category", "labelled"},
}
_REMEDIES = {
    "number": "Write a number without quotes, or compare it with another numeric column",
    "date": "Write a date in quotes, as in '2024-01-31'",
    "duration": "Write a number of days, or a duration in quotes, as in '36 hours'",
}

_TRUTH_VALUES = {name for name, value in CONSTANTS.items() if isinstance(value, bool)}
_AS_A_COLUMN = "Compute it as a column of the data, and use that"
_IN_ORDER = "It depends on the order of the rows. Compute it as a column first, as with pandas' {}"
_SPLINE = "For a smooth curve, write s(x) or ns(x, df = 4); for a surface, te(x, z)"
# Functions that R's formulas have and ours don't, each with what to do instead.
_LACKING = {
    **dict.fromkeys(("lag", "lead", "Lag", "shift"), _IN_ORDER.format("shift")),
    **{name: _IN_ORDER.format(name) for name in ("diff", "cumsum", "cumprod", "cummax", "cummin")},
    **dict.fromkeys(("ti", "t2", "lo", "rcs", "pspline", "cr", "cs", "pb", "nsk", "lsp"), _SPLINE),
    "sinh": "Write I((exp(x) - exp(-x)) / 2)",
    "cosh": "Write I((exp(x) + exp(-x)) / 2)",
    "acosh": "Write log(x + sqrt(x^2 - 1))",
    "atanh": "Write I(log((1 + x) / (1 - x)) / 2)",
    **dict.fromkeys(("logit", "qlogis"), "Write log(x / (1 - x))"),
    **dict.fromkeys(("plogis", "expit"), "Write I(1 / (1 + exp(-x)))"),
    **dict.fromkeys(("sinpi", "cospi", "tanpi"), "Multiply by pi yourself, as in sin(pi * x)"),
    **dict.fromkeys(("ln", "logb"), "Write log(x), or log(x, base)"),
    **dict.fromkeys(("ordered", "as.ordered", "as.character", "droplevels", "strata"), "Write factor(x)"),
    **dict.fromkeys(("as.integer", "as.double"), "Write as.numeric(x), or trunc(x)"),
    **dict.fromkeys(("paste", "paste0"), "For the combinations of two factors, write interaction(a, b)"),
    **dict.fromkeys(("if_else", "fifelse", "where"), "Write ifelse(test, yes, no)"),
    "var": "Write sd(x)^2",
    "cluster": "Give the column as cluster=",
    **dict.fromkeys(("polym", "pol"), "Write poly(x, 2) for each variable"),
    **dict.fromkeys(("atan2", "signif", "gamma", "lgamma", "is.nan", "is.finite", "as.logical"), _AS_A_COLUMN),
    **dict.fromkeys(("rank", "sum", "prod", "sort", "rev", "range", "ave", "mad", "rbind"), _AS_A_COLUMN),
    **dict.fromkeys(("reorder", "levels", "year", "month", "as.Date", "seq", "rep", "substr", "grepl"), _AS_A_COLUMN),
}


def unknown_function(call: Node) -> FormulaError:
    """The error for a function that isn't on the allow-list, with what to do instead."""
    refusal = f"The function {call.value!r} can't be used in a formula"
    if remedy := _LACKING.get(call.function):
        return FormulaError(f"{refusal}. {remedy}.")
    known = suggestion(call.function, [*LEARNED, *FUNCTIONS, "lump"], most=60)
    return FormulaError(f"{refusal}; compute that column first. {known}")


def refuse_misread_call(node: Node) -> None:
    """Refuse a call of a known function with arguments that it would pass over, or that belong to another function."""
    label = node.label[:60]
    function = node.function
    if learns(node) and not node.arguments:
        raise FormulaError(f"{label} takes its column first, and without a name, as in {function}(x, ...).")
    if function == "between" and len(node.arguments) == 3:
        raise FormulaError(f"{label} is no condition: between() is a response. Write I(x >= low & x <= high).")
    # The second argument of a summary is na.rm, which is true or false.
    if function in ONE_NUMBER_SUMMARIES and not all(each.label in _TRUTH_VALUES for each in node.arguments[1:]):
        remedy = f"For each row's own, write p{function}(...)" if function in ("min", "max") else _AS_A_COLUMN
        raise FormulaError(f"{label} has too many arguments: {function}() summarizes one whole column. {remedy}.")


def refuse_chain(node: Node) -> None:
    """Refuse a chained comparison: `1 < x < 5` would compare the first result, 0 or 1, with 5."""
    first, last = node.arguments
    if node.is_operator(*COMPARISONS) and first.is_operator(*COMPARISONS):
        separate = f"{first.label} & {first.arguments[1].label} {node.value} {last.label}"
        raise FormulaError(f"{node.label[:60]} chains two comparisons. Write {separate[:120]}.")


def refuse_other_type(node: Node, sides: list[Any], counts_days: list[bool]) -> None:
    """Refuse a comparison across types, which would be false in every row, or true by accident.

    `counts_days` says of each side whether it was computed from dates, as `start + 30` is.
    """
    for j in (0, 1):
        column = sides[j]
        other = sides[1 - j]
        if not isinstance(column, Factor | np.ndarray) or is_blank(column):
            continue
        column_type = type_of(column)
        allowed = _COMPARABLE[column_type.kind]
        if column_type.labels:
            allowed = allowed | {"quoted"}
        if column_type.kind == "date" and counts_days[1 - j]:
            allowed = allowed | {"number"}
        if column_type.kind == "number" and counts_days[j]:
            allowed = allowed | {"date"}
        for kind in sorted(_kinds(other) - allowed):
            remedy = _REMEDIES.get(column_type.kind)
            if isinstance(column, Factor):
                remedy = f"Compare it with one of its levels, in quotes: {listing(map(repr, column.levels), 8)}"
            raise DataError(
                f"{node.label[:60]} compares {node.arguments[j].label[:60]!r}, which is {KINDS[column_type.kind]}, "
                f"with {KINDS.get(kind, 'text')}. {remedy}."
            )


def refuse_unknown_levels(node: Node, sides: list[Any]) -> None:
    """Refuse a comparison with a level that the data lack. A misspelt one would give a column of zeros."""
    for column, wanted in (sides, sides[::-1]):
        if not isinstance(column, Factor) or type_of(column).has_numeric_codes or not isinstance(wanted, str | tuple):
            continue
        if unknown := [repr(item) for item in as_tuple(wanted) if item == item and not level_among(item, column)]:
            raise DataError(
                f"In {node.label[:60]}, the data have no level {listing(unknown)}. "
                f"They have {listing(column.levels, 12)}."
            )


def _kinds(value: Any) -> set[str]:
    """The kinds of value in a column, or in what the formula spells out.

    NA, and a column of nothing else, have none, and so go with any.
    """
    if isinstance(value, Factor | np.ndarray):
        return set() if is_blank(value) else {type_of(value).kind}
    return {"quoted" if isinstance(item, str) else "number" for item in as_tuple(value) if item == item}
