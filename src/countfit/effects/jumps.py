"""Jumps in a curve: conditions on a number, such as `I(t >= 96)`, that are added to its other terms."""

from typing import NamedTuple, cast

import numpy as np

from countfit.data.columns import Column, as_numbers
from countfit.data.table import Table
from countfit.effects import forms
from countfit.effects.axes import RawVariable
from countfit.effects.variables import Variables
from countfit.formula.evaluate import Evaluator
from countfit.formula.logic import LOGIC
from countfit.formula.syntax import Node
from countfit.formula.terms import Term
from countfit.numerics.types import Array


class Jump(NamedTuple):
    """The `terms` of a `condition`, which is false at `start` and true at `start + rise`."""

    condition: str
    terms: list[tuple[int, Term]]
    start: float
    rise: float


def jumps_of(variables: Variables, raw: RawVariable, points: Array) -> list[Jump]:
    """The variable's jumps, found among these values of it.

    There are none unless each is a term by itself. In `t * I(t >= 96)`, the condition's own term is the jump at t = 0.
    """
    found = []
    for k, term in variables.terms_with(raw.name):
        nodes = (part for node in term.variables for part in node.walk())
        if not any(variables.is_step(node) and forms.depends(node, raw.name) for node in nodes):
            continue
        node, *others = term.variables
        if others or not forms.is_condition(node) or variables.names_in(term) != [raw.name]:
            return []
        holds = _holds(variables, raw, node, points)
        start = points[holds.argmin()]
        rise = points[holds.argmax()] - start
        if _holds(variables, raw, node, np.array([start, start + rise])).tolist() != [False, True]:
            return []
        while not node.is_operator(*LOGIC):
            node = node.arguments[0]
        found.append(Jump(node.label, [(k, term)], float(start), float(rise)))
    return found


def _holds(variables: Variables, raw: RawVariable, condition: Node, points: Array) -> Array:
    table = Table.of_column(raw.name, raw.column(points))
    marks = Evaluator(table, variables.estimate.design.states).column(condition)
    return np.asarray(as_numbers(cast(Column, marks)) != 0)
