"""The words for the shape of a fitted curve, and the changes along it whose size is worth quoting."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from countfit.effects.axes import value_text
from countfit.effects.shapes import Shape
from countfit.errors import joined

# With more turns than this, only the highest and the lowest point are told.
MOST_TURNS = 2
# A step of this share of the curve's whole change is rounding error.
FLAT = 1e-10
VERBS = {1: "rises", -1: "falls"}
YEAR = (365, 366)
WEEK = 7


class QuotedChange(NamedTuple):
    """A change whose size is quoted: from one position on the curve to another, and the `subject` of its clause."""

    start: int
    end: int
    subject: str


class CurveDescription(NamedTuple):
    """What a curve does, as the words that follow "the curve", and the changes to quote with them."""

    predicate: str
    changes: list[QuotedChange]


def describe_shape(shape: Shape, name: str, labels: Sequence[Any], scale: str, is_assumed: bool) -> CurveDescription:
    """The description of a curve along `name`, whose points have these labels. `scale` is as in "log"; empty for none.

    A shape `is_assumed` if the formula fixes it, as log1p(x) does, and the data give only its size and sign.
    """
    at = [value_text(label) for label in labels]
    last = len(at) - 1

    def rise(start: int, end: int) -> QuotedChange:
        return QuotedChange(start, end, f"a rise in {name} from {at[start]} to {at[end]}")

    directions = shape.directions
    if not directions:
        # Among so many comparisons, one that stands out on its own may be chance, and isn't quoted.
        changes = [rise(0, last)] if shape.spans_zero(0, last) else []
        return CurveDescription(f"shows no clear change between {at[0]} and {at[last]}", changes)
    if len(shape.turns) > MOST_TURNS:
        return _extremes(shape, name, at, "rises and falls several times")
    if shape.turns:
        steps = [
            f"{VERBS[direction]} to a {'peak' if direction > 0 else 'low'} near {at[turn]}"
            for direction, turn in zip(directions, shape.turns, strict=False)
        ]
        ending = ": a U shape" if directions == [-1, 1] else ""
        predicate = joined([*steps, f"then {VERBS[directions[-1]]}{' again' if len(steps) > 1 else ''}"]) + ending
        first, *later = shape.stretches
        return CurveDescription(
            predicate, [rise(*first), *(QuotedChange(a, b, f"one from {at[a]} to {at[b]}") for a, b in later)]
        )
    verb = VERBS[directions[0]]
    if shape.is_straight:
        return CurveDescription(
            f"{verb}, and is fitted as a straight line{scale and f' on the {scale} scale'}", [rise(0, last)]
        )
    # A logarithm flattens whatever the data do, and never stops rising. Only a cap, as in pmin(), is level.
    if is_assumed and np.abs(np.diff(shape.heights)).min() > FLAT * np.ptp(shape.heights):
        return CurveDescription(f"{verb} throughout, in the shape that the formula assumes", [rise(0, last)])
    until = shape.level_until()
    beyond = shape.level_from()
    if until and beyond and until < beyond:
        return CurveDescription(
            f"{verb} between about {at[until]} and {at[beyond]}, and is nearly level on either side",
            [rise(until, beyond)],
        )
    if beyond:
        return CurveDescription(f"{verb} until about {at[beyond]}, and then levels off", [rise(0, beyond)])
    if until:
        return CurveDescription(f"is nearly level until about {at[until]}, and then {verb}", [rise(until, last)])
    opposite = "fall" if directions[0] > 0 else "rise"
    ((start, end),) = shape.stretches
    return CurveDescription(
        f"{verb} between {at[start]} and {at[end]}, with no clear {opposite} anywhere", [rise(start, end)]
    )


def describe_cycle(shape: Shape, name: str, labels: Sequence[Any], period: float) -> CurveDescription:
    """The description of one cycle of a periodic curve."""
    is_date = isinstance(labels[0], np.datetime64)
    at = [value_text(label) for label in labels]
    cycle = f"cycle of {period:.6g}{' days' if is_date else ''}"
    if is_date and YEAR[0] <= period <= YEAR[1]:
        at = [f"{day.day} {day.month_name()}" for day in map(pd.Timestamp, labels)]
        cycle = "yearly cycle"
    elif is_date and period == WEEK:
        at = [pd.Timestamp(label).day_name() for label in labels]
        cycle = "weekly cycle"
    elif is_date and period == 1:
        at = [pd.Timestamp(label).round("min").strftime("%H:%M") for label in labels]
        cycle = "daily cycle"
    if not shape.directions:
        return CurveDescription(f"shows no clear {cycle}", [])
    return _extremes(shape, name, at, f"has a {cycle}")


def _extremes(shape: Shape, name: str, at: Sequence[str], lead: str) -> CurveDescription:
    """The description of a curve by its highest and its lowest point."""
    peak = int(shape.heights.argmax())
    trough = int(shape.heights.argmin())
    predicate = f"{lead}, with its peak near {at[peak]} and its trough near {at[trough]}"
    return CurveDescription(
        predicate, [QuotedChange(trough, peak, f"having {name} at the peak rather than the trough")]
    )
