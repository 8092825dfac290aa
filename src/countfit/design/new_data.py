"""What new data must be like to be read as the rows of the fit were."""

import numpy as np

from countfit.data.columns import Column, Factor, from_numbers, is_blank, level_key, type_of
from countfit.data.table import Table
from countfit.data.times import spelled
from countfit.data.types import KINDS, ColumnType
from countfit.design.design import Design
from countfit.design.frame import Frame
from countfit.design.spec import Spec
from countfit.errors import DataError
from countfit.formula.bases import Columns
from countfit.formula.evaluate import MATCHING
from countfit.formula.smooths import smooth_label
from countfit.formula.syntax import Node
from countfit.formula.values import numbers
from countfit.numerics.types import Array
from countfit.warning import warn

# A share of a spline's range. It exceeds float32's rounding, in case the same values come back in another precision.
_BOUNDARY_TOLERANCE = 1e-6

_REMEDIES = {
    "number": "Give it as numbers, in the units of the fit",
    "date": "Give it as dates, as with pandas.to_datetime",
    "duration": "Give it as durations, as with pandas.to_timedelta",
    "text": "Give it as text, spelled as in the fit",
}
# The kinds that would be computed with as if they were the fit's. Levels that the fit never saw are refused later.
_MISTAKEN_FOR = {
    "number": ("date", "duration"),
    "date": ("number", "duration", "labelled"),
    "duration": ("number", "date", "labelled"),
}


def check_types(design: Design, spec: Spec, table: Table) -> None:
    """Refuse a column of new data whose type would be mistaken for the one that it had in the fit."""
    for name in spec.columns:
        fitted = design.types.get(name)
        if fitted is None or name not in table or (own := type_of(table[name])) is fitted:
            continue
        if own.period and fitted.period and own.period != fitted.period:
            raise DataError(
                f"{name!r} has periods of {own.period!r} in the new data, but had {fitted.period!r} in the fit. "
                f"Convert it, as with pandas' asfreq({fitted.period!r})."
            )
        if _is_mistaken(spec, name, table[name], fitted):
            raise DataError(
                f"{name!r} is {KINDS[own.kind]} in the new data, but was {KINDS[fitted.kind]} in the fit. "
                f"{_REMEDIES[fitted.kind]}."
            )


def warn_beyond_knots(design: Design, frame: Frame) -> None:
    """Warn of values beyond the range of any spline or smooth."""
    _warn_beyond_splines(frame)
    _warn_beyond_smooths(design, frame)


def _warn_beyond_splines(frame: Frame) -> None:
    """Warn of values beyond the boundary knots of a `bs()` term.

    A natural spline is meant to go on straight, but a B-spline says nothing about what lies beyond its knots.
    """
    for node in (each for outer in frame.spec.nodes if outer.kind != "name" for each in outer.walk()):
        if node.function != "bs":
            continue
        state = frame.states[node.key]
        x = numbers(frame.as_read(node.arguments[0]))
        low, high = state["boundary"]
        if (beyond := _beyond(frame, x, low, high)).any():
            way = "a straight line" if state["linear_tails"] else "its last polynomial"
            first, last = _as_texts(frame, node.arguments[0], low, high)
            warn(
                f"{node.arguments[0].label!r} is beyond the boundary knots of {node.label[:60]} ({first} and "
                f"{last}) in {frame.table.where(beyond)}. The curve is continued there as {way}."
            )


def _warn_beyond_smooths(design: Design, frame: Frame) -> None:
    """Warn of values beyond those that a smooth was fitted to. A cyclic smooth covers all values."""
    warned = set()
    for key, basis in design.smooths.items():
        smooth = design.spec.smooths[key]
        covariates = frame.value(smooth, slice(None))
        assert isinstance(covariates, Columns)
        for node, x, (low, high), is_cyclic in zip(
            smooth.arguments, covariates.values, basis.limits, basis.cycles, strict=True
        ):
            if is_cyclic or node.key in warned:
                continue
            if (beyond := _beyond(frame, x, low, high)).any():
                warned.add(node.key)
                first, last = _as_texts(frame, node, low, high)
                warn(
                    f"{node.label!r} is beyond the range of the fit ({first} to {last}) in "
                    f"{frame.table.where(beyond)}. {smooth_label(smooth)} is extrapolated there, as a straight line."
                )


def _beyond(frame: Frame, x: Array, low: float, high: float) -> Array:
    """The mask of the used rows whose value is outside this range by more than rounding."""
    slack = _BOUNDARY_TOLERANCE * (high - low)
    return frame.among_used((x < low - slack) | (x > high + slack))


def _as_texts(frame: Frame, node: Node, *limits: float) -> list[str]:
    """Limits of an expression as the user knows them. Those of a date are held as days."""
    column = frame.as_read(node)
    if isinstance(column, Factor) or column.dtype.kind not in "Mm":
        return [f"{limit:g}" for limit in limits]
    times = from_numbers(np.array(limits), column.dtype.kind)
    return spelled(times.astype(f"{column.dtype.kind}8[s]"), None)


def _is_mistaken(spec: Spec, name: str, column: Column, fitted: ColumnType) -> bool:
    """Whether a column of another kind than the fit's would silently be computed with."""
    own = type_of(column)
    if is_blank(column):
        return False
    # A file in which "1", "2" and "3+" happen to lack the last is read as numbers, and those still match as levels.
    if fitted.kind == "text" and own.kind == "number":
        return not all(map(_spells_a_number, _texts_compared_with(spec, name)))
    return own.kind in _MISTAKEN_FOR.get(fitted.kind, ())


def _texts_compared_with(spec: Spec, name: str) -> list[str]:
    """The quoted texts in the model's comparisons with this column."""
    tests = (each for node in spec.nodes for each in node.walk() if each.is_operator(*MATCHING) and name in each.names)
    return [each.value for test in tests for each in test.walk() if each.kind == "text"]


def _spells_a_number(text: str) -> bool:
    """Whether the text is just how a number is spelled as a level: "7" is, and "007" isn't."""
    try:
        return bool(np.isfinite(float(text))) and level_key(float(text)) == text
    except ValueError:
        return False
