"""Columns of codes with labels, as Stata, SPSS and SAS files have them."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from countfit.data.columns import Column, Factor, as_factor, tidy, type_of
from countfit.data.types import Code, ColumnType, TypedArray

# The entry of `DataFrame.attrs` in which `cf.read` leaves the labels. It is JSON text, because pandas copies
# `attrs` deeply in every operation, and writes it to Parquet as JSON.
ATTRIBUTE = "countfit_value_labels"

_NO_ANSWER = re.compile(
    r"\W*(refus(ed|al)|(do not|don.?t) know|dk|missing|no (answer|response)|n/?a|(not |in)applicable"
    r"|not (answered|ascertained|asked|reported|stated))\b",
    re.IGNORECASE,
)
# Surveys fill the field with one digit, or count down from its nines: 77, 88, 97, 98, 99, 999.
_USUAL_MISSING_CODE = re.compile(r"9+[6-9]|77+|88+")


def labelled(column: Column, labels: Mapping[Code, str]) -> Column:
    """The column with these value labels.

    A factor in the order of the codes if every value has a label, and otherwise the codes with the labels.
    """
    codes = as_factor(column)
    names = _distinct_names(labels, codes.levels)
    missing_codes = _missing_codes(codes.levels, labels)
    column_type = replace(type_of(column), labels=tuple(names.items()), missing_codes=missing_codes)
    if codes.levels and all(code in names for code in codes.levels):
        levels = tuple(names[code] for code in codes.levels)
        return Factor(codes.codes, levels, declared=True, type=replace(column_type, kind="labelled"))
    return column if isinstance(column, Factor) else TypedArray.of(column, column_type)


def with_labels(column: Column, column_type: ColumnType) -> Column:
    """A frame's column with the type that its file gave it, unless it has been recoded since."""
    if isinstance(column, Factor):
        is_as_read = column_type.kind == "labelled" and column_type.code_of.keys() >= set(column.levels)
        return replace(column, type=column_type) if is_as_read else column
    if column_type.kind == type_of(column).kind == "number" and not isinstance(column, TypedArray):
        return TypedArray.of(column, replace(column_type, precision=type_of(column).precision))
    return column


def to_attribute(types: Mapping[str, ColumnType]) -> str:
    """The labels of these columns as JSON, for a DataFrame's `attrs`."""
    return json.dumps({name: [each.kind, each.labels, each.missing_codes] for name, each in types.items()})


def from_attribute(text: str) -> dict[str, ColumnType]:
    """The inverse of `to_attribute`."""
    return {
        name: ColumnType(kind, labels=tuple(map(tuple, labels)), missing_codes=tuple(missing_codes))
        for name, (kind, labels, missing_codes) in json.loads(text).items()
    }


def spells_its_code(code: Code, label: str) -> bool:
    """Whether the label shows that the code is an amount, as "3 children" and "90 or older" do."""
    return any(float(number) == code for number in re.findall(r"(?<!\d)-?\d+(?:\.\d+)?", label.replace(",", "")))


def _distinct_names(labels: Mapping[Code, str], occurring: Sequence[Code]) -> dict[Code, str]:
    """A distinct name for each labelled code.

    Two codes with one label are still two levels, so each is named with its code. A blank is no label.
    """
    names = {code: tidy(label) for code, label in labels.items() if tidy(label)}
    occurs = set(occurring)
    in_file = Counter(names.values())
    in_rows = Counter(name for code, name in names.items() if code in occurs)
    return {
        code: name if (in_rows if code in occurs else in_file)[name] == 1 else f"{name} ({code})"
        for code, name in names.items()
    }


def _missing_codes(occurring: Sequence[Code], labels: Mapping[Code, str]) -> tuple[Code, ...]:
    """The labelled codes that can't be amounts: by their label, or because they lie apart from the other values."""
    numbers = [value for value in occurring if not isinstance(value, str)]
    suspects = {
        code: label for code, label in labels.items() if not isinstance(code, str) and not spells_its_code(code, label)
    }
    # A zero labelled "not applicable" is as often a true zero.
    found = {code for code, label in suspects.items() if code != 0 and _NO_ANSWER.match(label)}
    conventional = {code for code in numbers if code in suspects and _USUAL_MISSING_CODE.fullmatch(f"{code:.15g}")}
    if others := [value for value in numbers if value not in conventional]:
        found |= {code for code in conventional if min(conventional) > max(others) + 1}
    if amounts := [value for value in numbers if value not in suspects]:
        # Labelled ends of a scale lie next to the values between them, and a missing code far from those.
        low = min(amounts)
        high = max(amounts)
        far = high + max(high - low, high, 1)
        found |= {code for code in numbers if code in suspects and (code > far or code < 0 <= low)}
    return tuple(sorted(found))
