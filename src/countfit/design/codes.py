"""Labelled codes that a model would take for amounts, though they aren't."""

from collections.abc import Iterator

import numpy as np

from countfit.data.columns import Factor, as_numbers, type_of
from countfit.data.types import NUMBER, Code, ColumnType
from countfit.data.value_labels import spells_its_code
from countfit.design.frame import Frame
from countfit.errors import DataError, listing
from countfit.families import Family
from countfit.formula.evaluate import COLUMN_TYPES, MATCHING
from countfit.formula.functions import LEVELLING
from countfit.formula.syntax import Node, column_node, quoted


def refuse_two_categories(node: Node, response: Factor, family: Family) -> None:
    """Refuse a labelled response with two answers: yes and no, coded 1 and 2, are no count of anything."""
    labels = type_of(response).labels
    answers = [(code, label) for code, label in labels if label in response.levels]
    if len(answers) != 2 or len(labels) - len(type_of(response).missing_codes) > 2:
        return
    if {code for code, _ in answers} != {0, 1} and not any(spells_its_code(*answer) for answer in answers):
        coding = " and ".join(f"{code:g} ({label!r})" for code, label in answers)  # type: ignore[str-format]
        raise DataError(
            f'The response {node.label!r} is coded {coding}, which are not amounts. Use family="binomial"; or for '
            f"the {family.name} family, write I({node.spelling} == {answers[0][0]:g})."  # type: ignore[str-format]
        )


def refuse_missing_codes(frame: Frame) -> None:
    """Refuse codes for a missing answer in a column that is used as an amount.

    99 for "Refused" would be fitted as 99 events, or as an age of 99.
    """
    table = frame.table
    fitted = frame.states.get(COLUMN_TYPES, {})
    for name in frame.spec.columns:
        if name not in table or not (fitted.get(name, NUMBER).missing_codes or type_of(table[name]).missing_codes):
            continue
        column = frame.as_read(column_node(name))
        column_type = type_of(column)
        if not column_type.missing_codes or not _is_used_as_amount(frame, name):
            continue
        values = as_numbers(column)
        rows = frame.among_used(np.isin(values, _not_dealt_with(frame, name, column_type)))
        if rows.any():
            codes = np.unique(values[rows]).tolist()
            found = listing(f"{code:g} (labelled {column_type.label_of[code]!r})" for code in codes)
            spelled = quoted(name)
            is_code = f"{spelled} %in% c({', '.join(f'{code:.15g}' for code in codes)})"
            raise DataError(
                f"{name!r} is {found} in {table.where(rows)}, which looks like a code for a missing value. To leave "
                f"those rows out, write ifelse({is_code}, NA, {spelled}) for it; if the amount is real, "
                f"as.numeric({spelled})."
            )


def _is_used_as_amount(frame: Frame, name: str) -> bool:
    """Whether any expression of the model computes with this column."""
    spec = frame.spec
    amounts = [*spec.inputs.values(), *spec.offset_nodes]
    for node in (spec.response, *spec.variables.values()):
        if node is not None and not (node.kind == "name" and isinstance(frame.values.get(node.key), Factor)):
            amounts.append(node)
    return any(name in _amounts_in(node) for node in amounts)


def _amounts_in(node: Node) -> Iterator[str]:
    """The columns that an expression computes with or orders, as opposed to telling their values apart."""
    if node.kind == "name":
        yield node.value
    tells_apart = node.is_operator(*MATCHING) or node.function in (*LEVELLING, "is.na", "as.numeric")
    for child in node.children:
        if not (tells_apart and child.kind == "name"):
            yield from _amounts_in(child)


def _not_dealt_with(frame: Frame, name: str, column_type: ColumnType) -> list[Code]:
    """The column's codes for a missing answer, but for those that the formula singles out, as `I(x == 99)` does."""
    spelled = {
        each.value if each.kind == "text" else float(each.value)
        for outer in frame.spec.nodes
        for test in outer.walk()
        if test.is_operator(*MATCHING) and name in test.names
        for each in test.walk()
        if each.kind in ("number", "text")
    }
    codes = [code for code in column_type.missing_codes if not isinstance(code, str)]
    return [code for code in codes if abs(code) not in spelled and column_type.label_of[code] not in spelled]
