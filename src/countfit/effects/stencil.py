"""Two values of a column, close around each row's own, between which the design is nearly straight."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from countfit.data.columns import as_numbers
from countfit.data.table import Table
from countfit.effects.axes import RawVariable
from countfit.formula.bases import Columns, State
from countfit.formula.evaluate import Evaluator
from countfit.formula.syntax import Node
from countfit.numerics.types import Array

# The step, as a share of the column's spread. Errors of truncation and of rounding are then both near 1e-9.
STEP = 1e-4
# Each try is a multiple of the step, and how many steps away the centre is. One to the side avoids a jump or a kink.
TRIES = [(1.0, 0), (0.1, 0), (0.01, 0), (0.01, 1), (0.01, -1), *((10.0**-power, 0) for power in range(3, 16))]
# The spread is taken as at least this share of the mean, so that the step isn't lost in the values' rounding.
LEAST_SPREAD = 1e-6
# An expression is straight if its second difference is at most this share of its first.
BEND_TO_RISE = 1e-3
# At a turning point there is no rise, and the second difference need only be this share of the expression's spread.
BEND_TO_SPREAD = 1e-6


def stencil(raw: RawVariable, nodes: Sequence[Node], table: Table, states: dict[str, State]) -> tuple[Array, Array]:
    """The values below and above each row's own. They are equal where there is no slope, as for sqrt(x) at zero."""
    x = as_numbers(np.asarray(table[raw.name]))
    step = STEP * max(raw.seen.spread, LEAST_SPREAD * abs(raw.seen.mean)) or STEP
    curved = [node for node in nodes if node.kind != "name"]
    if not curved:
        return x - step, x + step
    below = x.copy()
    above = x.copy()
    rough = np.arange(len(x))
    for attempt, (multiple, side) in enumerate(TRIES):
        points = [x[rough] + (side + j) * multiple * step for j in (-1, 0, 1)]
        rows = table.take(rough)
        evaluators = [Evaluator(rows.with_columns({raw.name: raw.column(point)}), states) for point in points]
        straight = points[0] < points[2]
        for node in curved:
            straight &= _is_straight([each.column(node) for each in evaluators], lenient=not attempt)
        below[rough[straight]] = points[0][straight]
        above[rough[straight]] = points[2][straight]
        if not len(rough := rough[~straight]):
            break
    return below, above


def _is_straight(values: list[Any], lenient: bool) -> Array:
    """Whether an expression is nearly straight in each row, from its values at three evenly spaced points."""
    low, middle, high = (value.values if isinstance(value, Columns) else as_numbers(value)[None] for value in values)
    bend = np.abs(low - 2 * middle + high).sum(axis=0)
    rise = np.abs(high - low).sum(axis=0)
    allowance = BEND_TO_SPREAD * middle.std(axis=1).sum() if lenient else 0.0
    return np.isfinite(bend) & (bend <= BEND_TO_RISE * rise + np.nan_to_num(allowance))
