"""The rows of a fit as plots need them: the response, the fitted mean and any column, side by side."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from countfit.checking.completed import DRAWN, with_drawn_counts
from countfit.data.columns import Column, Factor
from countfit.design.rows import Block, MemoryRows
from countfit.errors import OptionError
from countfit.families import Eta
from countfit.families.outcome import product
from countfit.formula.syntax import Node
from countfit.model.exposure import Exposure
from countfit.model.fitted import FittedModel
from countfit.model.predict import mean_of, readable_unit
from countfit.numerics.types import Array
from countfit.plots.expressions import AxisVariable, ExpressionReader
from countfit.plots.style import short

# Beyond this, and where the rows aren't in memory, plots of single rows show a sample.
MOST_ROWS = 2_000_000
SAMPLED_ROWS = 200_000


class Observations:
    """The rows that a plot shows, which are all of a fit's or a sample, with their values as arrays.

    Arrays have a value per row; a multinomial's `y` and `mean` have such an array per level.
    """

    def __init__(self, estimate: FittedModel, chosen: MemoryRows | None = None) -> None:
        rows = estimate.rows if chosen is None else chosen
        self.estimate = estimate
        self.family = estimate.family
        self.spec = estimate.design.spec
        self.exposure = Exposure.of(estimate.design, estimate.family)
        shown = rows if isinstance(rows, MemoryRows) and rows.count <= MOST_ROWS else rows.sample(SAMPLED_ROWS)
        self.rows = with_drawn_counts(estimate, shown) if self.family.has_ranges else shown
        self.outcome = self.rows.outcome()

    @cached_property
    def one_by_one(self) -> "Observations":
        """The same rows, each as often as its frequency says, so that each copy can have its own random residual."""
        if self.outcome.freq is None:
            return self
        if self.freq.sum() <= MOST_ROWS:
            return Observations(self.estimate, self.rows.repeated())
        rows = self.rows.take(in_proportion(self.freq, SAMPLED_ROWS))
        return Observations(self.estimate, rows.with_outcome(replace(rows.outcome(), freq=None)))

    def note(self, *sentences: str, x: AxisVariable | None = None) -> str:
        """A plot's note: these sentences, then how many rows have no place along `x`, and whether it is a sample."""
        parts = [sentence for sentence in sentences if sentence]
        if x is not None and (missing := self.freq[np.isnan(x.values)].sum()):
            parts.append(f"Left out, with no finite {short(x.name)}: {missing:,.0f} of {self.freq.sum():,.0f}.")
        if self.freq.sum() < self.estimate.nobs - 0.5:
            parts.append(f"A sample of {self.rows.count:,} rows.")
        if self.family.has_ranges:
            parts.append(DRAWN)
        return " ".join(parts)

    @cached_property
    def y(self) -> Array:
        return self.family.observed(self.outcome)

    @cached_property
    def mean(self) -> Array:
        return self.estimate.collect(lambda block, eta: mean_of(self.estimate, block.outcome, eta), self.rows)

    @cached_property
    def linear_predictor(self) -> Array:
        """The first linear predictor, as `predict(kind="link")` gives it: with offsets, and without `exposure=`."""
        return self.estimate.collect(lambda block, eta: np.broadcast_to(eta[0], len(block)), self.rows)

    @cached_property
    def variance(self) -> Array:
        """The model's variance of each response, at the fit's scale and a weight of one."""

        def of_block(block: Block, eta: Eta) -> Array:
            return np.full(len(block), self.family.variance(block.outcome, eta))

        return self.estimate.scale * self.estimate.collect(of_block, self.rows)

    @cached_property
    def freq(self) -> Array:
        """The number of observations that each row stands for."""
        return self.outcome.copies.astype(float)

    @cached_property
    def rates(self) -> Array:
        """The response for each `unit` of `size`."""
        return np.asarray(self.unit * self.y / self.size)

    @cached_property
    def weight(self) -> Array:
        """Each row's weight in an average: the product of its frequency, prior weight and trials."""
        return np.asarray(product(self.outcome.multiplier, np.ones(self.rows.count)))

    @cached_property
    def size(self) -> Array:
        """Each row's exposure, which divides the response to give a rate. It is one where the model has none."""
        return self.rows.collect(self.exposure.in_block)

    @cached_property
    def unit(self) -> float:
        """The number of units of exposure that a rate is shown for."""
        if not self.exposure:
            return 1.0
        return readable_unit(float(self.weight @ self.y / (self.weight @ self.size)))

    @property
    def response(self) -> str:
        """The name of the response, for an axis."""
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
        """The name of the response over its exposure, for an axis."""
        if not self.exposure:
            return self.response
        return rate_name(self.response, self.exposure, self.unit)

    @property
    def linear_predictor_name(self) -> str:
        return "Count part's linear predictor" if "zero" in self.estimate.design.roles else "Linear predictor"

    def predictors(self, role: str | None = None) -> list[str]:
        """The columns that the terms of one part use, or those of all parts."""
        sides = self.spec.sides.values() if role is None else [self.spec.sides[role]]
        nodes = (node for side in sides for node in side.variables.values() if node.kind != "exposure")
        names = (name for node in nodes for name in node.names)
        return [name for name in dict.fromkeys(names) if self.reader.is_column(name)]

    def has_others(self, *names: str | None) -> bool:
        """Whether the fitted rate depends on more than these columns."""
        offsets = self.exposure.removed_from(self.spec).offset_nodes
        in_offsets = {name for node in offsets for name in node.names if self.reader.is_column(name)}
        others = {*self.predictors(), *in_offsets} - set(names)
        return bool(others or self.spec.absorbed or self.spec.random)

    def predictor(self, name: str | None, but: str | None = None) -> AxisVariable:
        """The named column or expression; by default the first predictor, preferring one that is continuous."""
        if name is not None:
            return self.variable(name)
        names = [name for name in self.predictors("mean") or self.predictors() if name != but]
        if not names:
            raise OptionError("The model has no predictor column to plot against. Name a column, or use response().")
        return max(map(self.variable, names[:20]), key=_continuity)

    def variable(self, name: str, as_levels: bool = False) -> AxisVariable:
        """Any column of the data, or an expression of columns.

        It has levels if it is text, if the model takes it as a factor, or if it has only two values.
        """
        node = self.reader.parsed(name)
        column = self.reader.values(node)
        if isinstance(column, Factor) or as_levels or self._acts_as_factor(node, column):
            variable = AxisVariable.of_levels(node.label, column)
        else:
            variable = AxisVariable.of_numbers(node.label, column)
        if np.isnan(variable.values).all():
            raise OptionError(f"{node.label!r} has no value in the rows of the fit. Plot another column or expression.")
        return variable

    def column(self, name: str) -> Column:
        """A column of the data, or an expression of columns, in its own type."""
        return self.reader.values(self.reader.parsed(name))

    @cached_property
    def reader(self) -> ExpressionReader:
        return ExpressionReader(self.rows)

    def _acts_as_factor(self, node: Node, column: Array) -> bool:
        """Whether it has no more distinct values than two, or than a factor that the model makes of the column."""
        most = 2
        if node.kind == "name":
            for key, variable in self.spec.variables.items():
                if node.value in variable.names:
                    most = max(most, self.estimate.design.variables[key].level_count)
        return len(pd.unique(column[:1000])) <= most and len(pd.unique(column)) <= most


def rate_name(response: str, exposure: Exposure, unit: float) -> str:
    """The name of the response for so many units of the exposure."""
    per = "unit" if unit == 1 else f"{unit:,.0f} units"
    return f"{response} per {per} of {short(exposure.label)}"


def in_proportion(weights: Array, size: int) -> Array:
    """The positions of `size` rows, evenly spaced along the running total of the weights."""
    totals = weights.cumsum()
    return np.searchsorted(totals, (np.arange(size) + 0.5) * (totals[-1] / size))


def _continuity(variable: AxisVariable) -> int:
    """A rank for choosing the default x: 0 for levels, 1 for up to ten distinct numbers, and 2 for more."""
    if variable.levels is not None:
        return 0
    return 2 if len(pd.unique(variable.values[:10_000])) > 10 else 1
