"""The values of a variable that are compared, and the change in the predictors between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from countfit.data.columns import Column, as_numbers
from countfit.effects.axes import Axis, RawVariable
from countfit.effects.grid import Linear, linear_grid
from countfit.effects.variables import Variables
from countfit.numerics.types import Array


@dataclass(frozen=True)
class Rise:
    """A change in a number, which becomes `number * times + by`."""

    by: float = 0.0
    times: float = 1.0

    def applied(self, raw: RawVariable, column: Any) -> Column:
        return raw.column(as_numbers(column) * self.times + self.by)

    def label(self, name: str) -> str:
        """The change in words, such as "x + 10" or "x * 2"."""
        return (
            f"{name} * {self.times:.12g}"
            if self.times != 1
            else f"{name} {'+' if self.by >= 0 else '-'} {abs(self.by):.12g}"
        )


@dataclass(frozen=True)
class Plan:
    """The values that a variable takes, and which of them are compared. Without `values`, each row's own."""

    raw: RawVariable
    values: Axis | None
    after: Array
    before: Array
    rise: Rise | None = None


def linear_change(variables: Variables, plan: Plan, axes: Sequence[Axis] = ()) -> Linear:
    """The change in the predictors, of shape (*axes, comparisons, predictors), where it is the same in every row."""
    own = plan.values or plan_from(plan, Axis(plan.raw.name, plan.raw.example, [""])).values
    assert own is not None
    examples = {name: other.example for name, other in variables.all.items()}
    grid = linear_grid(variables, variables.terms_with(plan.raw.name), [*axes, own], [], examples)
    leading = (slice(None),) * len(axes)
    return grid[(*leading, plan.after)] - grid[(*leading, plan.before)]


def plan_of_levels(raw: RawVariable, levels: Axis) -> Plan:
    return Plan(raw, levels, np.arange(1, len(levels)), np.zeros(len(levels) - 1, dtype=np.intp))


def plan_of_rise(raw: RawVariable, rise: Rise) -> Plan:
    return Plan(raw, None, np.array([1]), np.array([0]), rise)


def plan_from(plan: Plan, starts: Axis) -> Plan:
    """The same rise, from each of these values."""
    assert plan.rise is not None
    raw = plan.raw
    count = len(starts)
    ends = [Rise().applied(raw, starts.values), plan.rise.applied(raw, starts.values)]
    values = Axis(raw.name, np.concatenate([np.asarray(end) for end in ends]), starts.labels * 2)
    return replace(plan, values=values, after=count + np.arange(count), before=np.arange(count))
