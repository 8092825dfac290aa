"""One column, and one type, from those of several pieces."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from countfit.data.columns import Column, Factor, as_numbers, is_amount, is_blank, type_of
from countfit.data.conversion import as_column
from countfit.data.integers import integer_column, integers_of, is_long
from countfit.data.types import KINDS, ColumnType, TypedArray, exact_values, type_of_dtype
from countfit.data.value_labels import labelled
from countfit.errors import DataError
from countfit.numerics.types import Array


def joined_column(parts: Sequence[Column], name: str) -> Column:
    """One column from its pieces, as if it had been read whole.

    A piece with no value at all doesn't show what the column holds.
    """
    filled = [part for part in parts if not is_blank(part)] or parts[:1]
    types = set(map(type_of, filled))
    column_type = reduce(partial(common_type, name), types)
    if len(types) > 1 and column_type.has_numeric_codes:
        return labelled(np.concatenate([as_numbers(part) for part in parts]), column_type.label_of)
    if all(isinstance(part, Factor) for part in filled):
        return _joined_factors(parts, column_type)
    return _joined_arrays([_as_array(part, filled[0]) for part in parts], name, column_type)


def common_type(name: str, first: ColumnType, second: ColumnType) -> ColumnType:
    """The type of a column that has these types in two pieces."""
    if first == second:
        return first
    kinds = {first.kind, second.kind}
    if len(kinds) > 1 and not (kinds == {"number", "labelled"} or kinds <= {"text", "category", "labelled"}):
        found = " in some rows and ".join(KINDS[kind] for kind in sorted(kinds, reverse=True))
        raise DataError(f"The column {name!r} is {found} in others. Give it one type.")
    if first.period != second.period or (first.zone and second.zone and first.zone != second.zone):
        raise DataError(f"The dates of {name!r} differ in their time zone or period between files. Give them one.")
    labels = first.label_of | second.label_of
    # Files that give a code different labels, or a label different codes, share only what the rows show.
    agree = "text" not in kinds and first.label_of.items() <= labels.items() and len({*labels.values()}) == len(labels)
    if "number" in kinds:
        kind = "number"
    elif len(kinds) == 1 and agree:
        kind = first.kind
    else:
        kind = "text"
    return ColumnType(
        kind,
        first.precision or second.precision,
        first.zone if first.zone == second.zone else None,
        first.period,
        tuple(labels.items()) if agree else (),
        tuple(sorted({*first.missing_codes, *second.missing_codes})) if agree else (),
    )


def _joined_factors(parts: Sequence[Column], column_type: ColumnType) -> Factor:
    """One factor from its pieces.

    Text is sorted, and labels by code. So are categories that each piece has sorted; others stay as they come.
    """
    factors = [part for part in parts if isinstance(part, Factor)]
    declared = all(factor.declared for factor in factors if factor.levels)
    levels = list(dict.fromkeys(level for factor in factors for level in factor.levels))
    if not declared:
        levels.sort(key=str)
    elif column_type.kind == "labelled":
        levels.sort(key=column_type.code_of.__getitem__)
    elif _each_is_sorted(factors, levels):
        levels.sort()
    position = {level: j for j, level in enumerate(levels)}
    kind = np.min_scalar_type(-len(levels) - 1)
    codes = [
        np.array([*(position[level] for level in part.levels), -1], dtype=kind)[part.codes]
        if isinstance(part, Factor)
        else np.full(len(part), -1, dtype=kind)
        for part in parts
    ]
    return Factor(np.concatenate(codes), tuple(levels), declared, type=column_type if column_type.labels else None)


def _each_is_sorted(factors: Sequence[Factor], levels: Sequence[object]) -> bool:
    """Whether the levels can be sorted, and each factor has its own in that order."""
    kinds = set(map(type, levels))
    can_be_sorted = len(kinds) == 1 or kinds <= {int, float}
    try:
        return can_be_sorted and all(list(factor.levels) == sorted(factor.levels) for factor in factors)
    except TypeError:  # categories may be any objects
        return False


def _as_array(part: Column, example: Column) -> Array:
    """A piece as an array that can be joined to `example`. One without values takes the example's type."""
    if is_blank(part) and not isinstance(example, Factor) and example.dtype.kind in "Mm":
        return np.full(len(part), "NaT", example.dtype)
    if isinstance(part, Factor):
        return as_numbers(part) if is_amount(part) else np.full(len(part), np.nan)
    return part


def _joined_arrays(parts: list[Array], name: str, column_type: ColumnType) -> Column:
    """One array from its pieces, with long integers and moments in UTC kept exact."""
    values = np.concatenate([np.asarray(part) for part in parts])
    exact = [exact_values(part) for part in parts]
    has_exact = any(each is not None for each in exact)
    if values.dtype.kind == "f" and (has_exact or any(part.dtype.kind in "iu" and is_long(part) for part in parts)):
        integers = [each.astype(object) for each in map(integers_of, parts) if each is not None]
        if len(integers) == len(parts):
            return integer_column(np.concatenate(integers), np.isnan(values))
    if values.dtype.kind == "M" and has_exact:
        moments = [np.asarray(part) if each is None else each for part, each in zip(parts, exact, strict=True)]
        return TypedArray.of(values, column_type, np.concatenate(moments))
    column = as_column(values, name)
    return column if column_type == type_of_dtype(values.dtype) else TypedArray.of(np.asarray(column), column_type)
