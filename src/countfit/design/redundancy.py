"""What the search for aliased columns must know of a design: how exact each column is, and which to drop first."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from countfit.data.types import ColumnType
from countfit.design.coding import Piece
from countfit.design.layout import Layout
from countfit.design.spec import Spec
from countfit.formula.functions import names_reference
from countfit.numerics.types import Array


def column_rounding(spec: Spec, layouts: Sequence[Layout], types: Mapping[str, ColumnType]) -> Array | None:
    """The relative rounding error that each column has from float32 data; None if no column has any.

    It isn't counted for data that enter in several forms, as in x + I(x^2). Those forms are all computed from the
    same rounded values, so even a slight difference between them is real.
    """
    errors = {name: float(np.finfo(each.precision).eps) for name, each in types.items() if each.precision}
    if not errors:
        return None
    pieces = [piece for layout in layouts for piece in layout.pieces]
    forms: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for piece in pieces:
        numeric = [variable for variable in piece.variables if variable.levels is None]
        for name in _amounts_in(spec, piece):
            forms[name] |= {(variable.key, suffix) for variable in numeric for suffix in variable.suffixes}
    each = [
        max((errors.get(name, 0.0) for name in _amounts_in(spec, piece) if len(forms[name]) == 1), default=0.0)
        for piece in pieces
    ]
    return np.repeat(each, [piece.size for piece in pieces]) if any(each) else None


def order_of_keeping(spec: Spec, layouts: Sequence[Layout]) -> Array:
    """The columns in the order in which they are kept, since of collinear ones the last is dropped.

    That is their own order, except that those of a reference level which the formula names come last in their term.
    """
    order = [np.zeros(0, dtype=np.intp)]
    start = 0
    for piece in (piece for layout in layouts for piece in layout.pieces):
        positions = np.unravel_index(np.arange(piece.size), piece.sizes or [1], order="F")
        at_reference = np.zeros(piece.size, dtype=int)
        for variable, full, position in zip(piece.variables, piece.full, positions, strict=False):
            if full and names_reference(spec.variables[variable.key]):
                at_reference += position == 0
        order.append(start + np.argsort(at_reference, kind="stable"))
        start += piece.size
    return np.concatenate(order)


def _amounts_in(spec: Spec, piece: Piece) -> list[str]:
    """The data's columns in a piece's numeric variables."""
    numeric = (variable for variable in piece.variables if variable.levels is None)
    return [name for variable in numeric for name in spec.variables[variable.key].names]
