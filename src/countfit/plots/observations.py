"""The rows of a fit as plots need them: the response, the fitted mean and any column, side by side."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from countfit.data.columns import Column, Factor, as_factor, as_numbers
from countfit.design.memory import MemoryRows
from countfit.design.rows import Block
from countfit.errors import OptionError, suggestion
from countfit.families import Eta
from countfit.families.outcome import product
from countfit.formula.syntax import Node
from countfit.model.estimate import FittedModel
from countfit.model.predict import mean_of, readable_unit
from countfit.model.specify import argument_column
from countfit.numerics.types import Array
from countfit.plots.style import short

# Beyond this, and where the rows aren't in memory, plots of single rows show a sample.
MOST_ROWS = 2_000_000
SAMPLED_ROWS = 200_000


@dataclass(frozen=True)
class Variable:
    """Numbers to place on an axis; NaN where missing. With `levels`, they are the levels' positions."""

    name: str
    values: Array
    levels: tuple[object, ...] | None = None
    is_date: bool = False

    def take(self, rows: Array) -> "Variable":
        return replace(self, values=self.values[rows])


class Observations:
    """Arrays have a value per row; a multinomial's `y` and `mean` have such an array per level."""

    def __init__(self, estimate: FittedModel, chosen: MemoryRows | None = None) -> None:
        rows = estimate.rows if chosen is None else chosen
        self.estimate = estimate
        self.family = estimate.family
        self.spec = estimate.design.spec
        self.rows = rows if isinstance(rows, MemoryRows) and rows.count <= MOST_ROWS else rows.sample(SAMPLED_ROWS)
        self.outcome = self.rows.outcome()

    @cached_property
    def one_by_one(self) -> "Observations":
        """With each row as often as its frequency says, so that each copy can have its own random residual."""
        if self.outcome.freq is None:
            return self
        if self.freq.sum() <= MOST_ROWS:
            return Observations(self.estimate, self.rows.repeated())
        rows = self.rows.take(in_proportion(self.freq, SAMPLED_ROWS))
        return Observations(self.estimate, rows.with_outcome(replace(rows.outcome(), freq=None)))

    def note(self, *sentences: str) -> str:
        sample = f"A sample of {self.rows.count:,} rows." * bool(self.freq.sum() < self.estimate.nobs - 0.5)
        return " ".join(filter(None, [*sentences, sample]))

    @cached_property
    def y(self) -> Array:
        return self.family.observed(self.outcome)

    @cached_property
    def mean(self) -> Array:
        return self.estimate.collect(lambda block, eta: mean_of(self.estimate, block.outcome, eta), self.rows)

    @cached_property
    def variance(self) -> Array:
        """At the fit's scale, and a weight of one."""

        def of_block(block: Block, eta: Eta) -> Array:
            return np.full(len(block), self.family.variance(block.outcome, eta))

        return self.estimate.scale * self.estimate.collect(of_block, self.rows)

    @cached_property
    def freq(self) -> Array:
        """How many observations each row stands for."""
        return self.outcome.copies.astype(float)

    @cached_property
    def rates(self) -> Array:
        """The response for each `unit` of `size`."""
        return np.asarray(self.unit * self.y / self.size)

    @cached_property
    def weight(self) -> Array:
        """What each row counts for in an average: frequency, prior weight and trials."""
        return np.asarray(product(self.outcome.multiplier, np.ones(self.rows.count)))

    @cached_property
    def size(self) -> Array:
        """What divides the response to give a rate."""
        return self.estimate.collect(self.size_of, self.rows)

    def size_of(self, block: Block, eta: Eta) -> Array:
        offset = np.exp(block.offsets[0]) if self.offset_is_exposure else None  # type: ignore[arg-type]
        return np.asarray(product(product(block.outcome.exposure, offset), np.ones(len(block))))

    @cached_property
    def unit(self) -> float:
        """How many units of exposure a rate is shown for."""
        if "exposure" not in self.spec.inputs and not self.offset_is_exposure:
            return 1.0
        return readable_unit(float(self.weight @ self.y / (self.weight @ self.size)))

    @property
    def response(self) -> str:
        node = self.spec.response
        levels = self.estimate.design.response_levels
        assert node is not None
        if node.is_call("cbind"):
            return f"Proportion of {short(node.arguments[0].label)}"
        if levels is not None:
            return f"Share of {short(node.label, 40)}" + ("" if self.family.categories else f" = {short(levels[1])}")
        return short(node.label, 40)

    @property
    def rate(self) -> str:
        """The name of the response over `size`."""
        exposure = self.spec.inputs.get("exposure")
        offsets = self.spec.offsets["mean"] * self.offset_is_exposure
        units = [exposure.label.removesuffix("=")] if exposure else []
        units += [node.arguments[0].label if _is_plain_log(node) else "exp(offset)" for node in offsets]
        per = "unit" if self.unit == 1 else f"{self.unit:,.0f} units"
        return f"{self.response} per {per} of {short(' x '.join(units))}" if units else self.response

    def predictors(self, role: str | None = None) -> list[str]:
        """The columns that the terms of one part use, or those of all parts."""
        sides = self.spec.sides.values() if role is None else [self.spec.sides[role]]
        names = (name for side in sides for node in side.variables.values() for name in node.names)
        return [name for name in dict.fromkeys(names) if name in self.rows.frame.table and self._is_column(name)]

    def has_others(self, *names: str | None) -> bool:
        """Whether the fitted mean depends on more than these columns."""
        return bool(set(self.predictors()) - set(names) or self.spec.absorbed or self.spec.random)

    def predictor(self, name: str | None, but: str | None = None) -> Variable:
        """The named column; by default the first predictor, preferring one that is continuous."""
        if name is not None:
            return self.variable(name)
        names = [name for name in self.predictors("mean") or self.predictors() if name != but]
        if not names:
            raise OptionError("The model has no predictor column to plot against. Name a column, or use response().")
        return max(map(self.variable, names[:20]), key=_continuity)

    def variable(self, name: str, as_levels: bool = False) -> Variable:
        """Any column of the data. One that the model takes as a factor, or with two values, has levels."""
        column = self.column(name)
        if not (as_levels or isinstance(column, Factor) or self._acts_as_factor(name, column)):
            assert isinstance(column, np.ndarray)
            values = as_numbers(column)
            return Variable(name, np.where(np.isfinite(values), values, np.nan), None, column.dtype.kind == "M")
        factor = as_factor(column)
        present = np.flatnonzero(np.bincount(factor.codes[factor.codes >= 0]))
        positions = np.full(len(factor.levels) + 1, np.nan)
        positions[present] = np.arange(len(present))
        return Variable(name, positions[factor.codes], tuple(factor.levels[j] for j in present))

    def column(self, name: str) -> Column:
        table = self.rows.frame.table
        if not isinstance(name, str) or name not in table:
            columns = [column for column in table.names if column != argument_column(column[:-1])]
            raise OptionError(f"There is no column {name!r} in the fit's data. {suggestion(str(name), columns)}")
        if not self._is_column(name):
            raise OptionError("A sparse matrix has no single columns to plot against. Use residuals() or forest().")
        return table[name] if self.rows.positions is None else table[name][self.rows.positions]

    def _acts_as_factor(self, name: str, column: Array) -> bool:
        variables = self.estimate.design.variables
        sizes = [len(variables[key].levels or ()) for key, node in self.spec.variables.items() if name in node.names]
        most = max([2, *sizes])
        return len(pd.unique(column[:1000])) <= most and len(pd.unique(column)) <= most

    def _is_column(self, name: str) -> bool:
        return isinstance(self.rows.frame.table[name], np.ndarray | Factor)

    @property
    def offset_is_exposure(self) -> bool:
        return bool(self.spec.offsets["mean"]) and self.family.link.multiplies


def in_proportion(weights: Array, size: int) -> Array:
    """`size` rows, evenly spaced along the running total of the weights."""
    totals = weights.cumsum()
    return np.searchsorted(totals, (np.arange(size) + 0.5) * (totals[-1] / size))


def _continuity(variable: Variable) -> int:
    return 0 if variable.levels is not None else 1 + (len(pd.unique(variable.values[:10_000])) > 10)


def _is_plain_log(node: Node) -> bool:
    return node.is_call("log") and len(node.children) == 1
