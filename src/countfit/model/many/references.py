"""One reference level for all the models, so that a term means the same in each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from countfit.data.columns import as_factor, level_key, level_keys
from countfit.data.table import Table
from countfit.design.coding import Piece, code_terms
from countfit.design.design import Design
from countfit.errors import CountfitError
from countfit.families import Family
from countfit.formula.bases import Columns
from countfit.formula.evaluate import Evaluator


def shared_references(designs: Sequence[Design], table: Table) -> dict[str, Any]:
    """The reference of each factor on which the designs differ: of their own, the first in the order of the table."""
    found: dict[str, dict[str, Any]] = {}
    for design in designs:
        for key, levels in _levels(design).items():
            found.setdefault(key, {})[level_key(levels[0])] = levels[0]
    references = {}
    for key, firsts in found.items():
        if len(firsts) > 1:
            in_order = [firsts[each] for each in _order(key, designs[0], table) if each in firsts]
            references[key] = (in_order or list(firsts.values()))[0]
    return references


def against(references: Mapping[str, Any], design: Design, family: Family) -> dict[str, bool] | None:
    """The coefficients that the model would have with these references, and whether its own fit gives each.

    None if it has those references already.
    """
    lacking = {
        key
        for key, levels in _levels(design).items()
        if key in references and level_key(references[key]) not in level_keys(levels)
    }
    if not lacking:
        return None
    variables = {
        key: replace(variable, levels=(references[key], *(variable.levels or ()))) if key in lacking else variable
        for key, variable in design.variables.items()
    }
    lacks_response = not lacking <= variables.keys()
    given: dict[str, bool] = {}
    for k, (part, role) in enumerate(zip(family.parts, design.roles, strict=True)):
        if k in design.constant_dispersions:
            continue
        pieces = code_terms(design.spec.sides[role].terms, variables)
        # A contrast is measured from what the lower terms give at the reference level, so those change with it.
        shifted = {each - {key} for piece in pieces for each in _spanned(piece) for key in lacking & _contrasted(piece)}
        for piece in pieces[design.layouts[k].absorbed :]:
            depends = lacks_response or lacking & _contrasted(piece) or shifted.intersection(_spanned(piece))
            given |= {part.prefix + name: not depends for name in piece.names()}
    return given


def _levels(design: Design) -> dict[str, tuple[Any, ...]]:
    """The levels of each factor, and of a response that has them."""
    levels = {key: variable.levels for key, variable in design.variables.items() if variable.levels}
    if design.spec.response is not None and design.response_levels:
        levels[design.spec.response.key] = design.response_levels
    return levels


def _order(key: str, design: Design, table: Table) -> list[str]:
    """The keys of a factor's levels in the whole table, in their order."""
    node = next(node for node in design.spec.nodes if node.key == key)
    try:
        column = Evaluator(table, design.states).column(node)
    except CountfitError:  # a fault in the rows of a model that failed
        return []
    assert not isinstance(column, Columns)
    return as_factor(column).keys


def _contrasted(piece: Piece) -> set[str]:
    """The factors of a piece that are measured from their reference level."""
    return {variable.key for variable, full in zip(piece.variables, piece.full, strict=True) if not full}


def _spanned(piece: Piece) -> list[frozenset[str]]:
    """The products whose contrasts a piece stands for: a factor with a column for every level may be in or out."""
    pairs = zip(piece.variables, piece.full, strict=True)
    optional = [variable.key for variable, full in pairs if full and variable.levels is not None]
    keys = frozenset(variable.key for variable in piece.variables)
    return [keys - set(subset) for size in range(len(optional) + 1) for subset in combinations(optional, size)]
