"""Predictions of the overall mean, averaged over rows whose columns have been changed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np

from countfit.data.columns import Column
from countfit.data.table import Table
from countfit.design.rows import Block
from countfit.effects.uncertainty import gradient_of_rows, undetermined
from countfit.effects.variables import Variables
from countfit.effects.variants import Variant, Variants, repeated
from countfit.errors import OptionError
from countfit.families import Eta
from countfit.families.outcome import product
from countfit.families.residuals import flushed
from countfit.formula.syntax import Node
from countfit.model import Likelihood
from countfit.model.fitted import FittedModel
from countfit.numerics.reference import Df
from countfit.numerics.types import Array
from countfit.progress import tracked

# An infinite predictor is computed as a large finite one, so a mean above this is infinite.
BOUNDLESS = 1e60
# A scenario predicts every row.
MOST_SCENARIOS = 10_000
SCENARIOS_PER_PASS = 48
# A slope below this, in a predictor that diverges, is zero in the limit.
SLOPE_AT_LIMIT = 1e-12


@dataclass(frozen=True)
class Averages:
    """Totals or averages of the mean over rows, with their gradients for the delta method.

    `values` (..., L) have one entry, or one for each level of a multinomial response. `gradient` has one more axis,
    as `uncertainty` describes. It is NaN where a value has no standard error.
    """

    values: Array
    gradient: Array

    def __getitem__(self, index: Any) -> "Averages":
        return Averages(self.values[index], self.gradient[index])

    def __add__(self, other: "Averages") -> "Averages":
        return Averages(self.values + other.values, self.gradient + other.gradient)

    def __sub__(self, other: "Averages") -> "Averages":
        return Averages(self.values - other.values, self.gradient - other.gradient)

    def __mul__(self, factor: float) -> "Averages":
        return Averages(self.values * factor, self.gradient * factor)

    @classmethod
    def stacked(cls, items: Sequence["Averages"]) -> "Averages":
        return cls(np.array([item.values for item in items]), np.array([item.gradient for item in items]))

    @classmethod
    def joined(cls, items: Sequence["Averages"]) -> "Averages":
        """These averages, one after another along their first axis."""
        return cls(np.concatenate([item.values for item in items]), np.concatenate([item.gradient for item in items]))

    @classmethod
    def in_order(cls, items: Sequence["Averages"], positions: Iterable[Sequence[int]]) -> "Averages":
        """These averages joined, with the entries of each at its own `positions`."""
        return cls.joined(items)[np.argsort(np.concatenate(list(positions)))]

    def shaped(self, *shape: int) -> "Averages":
        """The same averages, with their leading axes in this shape."""
        size, width = self.gradient.shape[-2:]
        return Averages(self.values.reshape(*shape, size), self.gradient.reshape(*shape, size, width))

    def at_limits(self, estimate: FittedModel) -> "Averages":
        """The same averages, without a gradient for any that no coefficient moves.

        Such a mean is at a limit, where the delta method says nothing.
        """
        if not len(estimate.likelihood.limit.directions):
            return self
        return Averages(self.values, np.where(self.gradient.any(axis=-1, keepdims=True), self.gradient, np.nan))

    def errors(self, estimate: FittedModel) -> Array:
        """The standard errors, which are NaN where a value or its gradient isn't finite."""
        defined = np.isfinite(self.values) & np.isfinite(self.gradient).all(axis=-1)
        errors = np.full(defined.shape, np.nan)
        errors[defined] = np.sqrt(estimate.variances(self.gradient[defined]))
        return errors

    def df(self, estimate: FittedModel) -> Df:
        """The degrees of freedom of each value, in a flat array; or the fit's, if all its coefficients share them."""
        gradients = self.gradient.reshape(self.values.size, -1)
        return estimate.df_of_gradients(np.where(np.isfinite(gradients), gradients, 0.0))


@dataclass(frozen=True)
class Means:
    """The means (L, m) of the rows of a block.

    They come with their derivatives in each predictor, and the side to which each predictor diverges.
    """

    block: Block
    values: Array
    eta: Eta
    slopes: dict[int, Array]
    divergence_rate: list[Array]


@dataclass(frozen=True)
class MeanFunction:
    """The mean of any rows under a fit. It holds none of the fit's own rows, so it can be sent to a worker."""

    likelihood: Likelihood
    free: Array
    undetermined: Callable[[Block, Eta], Array] | None
    predictors: list[int]

    @classmethod
    def of(cls, variables: Variables) -> "MeanFunction":
        """The mean function of the fit that these variables are from."""
        estimate = variables.estimate
        likelihood = estimate.likelihood if variables.own_groups else estimate.latent.for_typical_group(estimate)
        return cls(likelihood, estimate.free, undetermined(estimate, variables.predictors), variables.predictors)

    def __call__(self, variant: Variant, eta: Eta | None = None) -> Means:
        block = variant.block
        likelihood = self.likelihood
        eta = likelihood.predictors(block, self.free) if eta is None else eta
        jet = likelihood.family.mean(block.outcome, eta)
        shape = (len(likelihood.family.categories) or 1, len(block))
        values = np.broadcast_to(jet[()], shape)
        means = Means(block, values, eta, {k: np.broadcast_to(jet[(k,)], shape) for k in self.predictors}, [])
        if likelihood.active_tolerance or self.undetermined:
            means = self._at_limits(means)
        for unseen in variant.unseen.values():
            means = replace(means, values=np.where(unseen, np.nan, means.values))
        return means

    def total(self, means: Means, weights: Array | None) -> Averages:
        """The weighted total of these means, with its gradient."""
        weighted = {k: product(slopes, weights) for k, slopes in means.slopes.items()}
        each = ({k: slopes[level] for k, slopes in weighted.items()} for level in range(len(means.values)))
        gradient = np.array([gradient_of_rows(self.likelihood, means.block, slopes) for slopes in each])
        return Averages(product(means.values, weights).sum(axis=1), gradient)

    def _at_limits(self, means: Means) -> Means:
        """The means at their exact limits where a predictor diverges, and NaN where they are not estimable."""
        block = means.block
        limit = self.likelihood.limit
        design = self.likelihood.subspace.design
        divergence_rate = [
            np.broadcast_to(np.sign(rate), len(block)) for rate in self.likelihood.divergence_rate(block)
        ]
        values = flushed(means.values)
        unknown = self.undetermined(block, means.eta) if self.undetermined else np.zeros(len(block), dtype=bool)
        if len(limit.directions):
            values = np.where(values > BOUNDLESS, np.inf, values)
        if "zero" in design.roles:
            # An infinite count, with no chance of being seen.
            unknown = unknown | ((divergence_rate[0] > 0) & (divergence_rate[design.roles.index("zero")] > 0))
        slopes = {
            k: np.where((divergence_rate[k] != 0) & (np.abs(slope) < SLOPE_AT_LIMIT), 0.0, flushed(slope))
            for k, slope in means.slopes.items()
        }
        return Means(block, np.where(unknown, np.nan, values), means.eta, slopes, divergence_rate)


class Counterfactuals:
    """One block of the fit's rows, at their observed exposures, ready to be changed."""

    def __init__(self, function: MeanFunction, block: Block) -> None:
        self.function = function
        self.block = block
        self.table = block.table()
        self._variants = Variants(function.likelihood.subspace.design, self.table)
        self._anchor: tuple[set[str], Means] | None = None

    def means(self, columns: Mapping[str, Column], held: Sequence[Node] = ()) -> Means:
        """The rows' means with these columns replaced. Expressions that are `held` keep their values."""
        if not columns:
            return self.function(Variant(self.block, {}))
        for node in self._variants.design.spec.absorbed:
            if not columns.keys().isdisjoint(node.names):
                raise OptionError(f"This would change {node.label!r} in every row, but it is absorbed. Make it a term.")
        variant = self._variants(columns, held)
        built = variant.block
        block = replace(self.block, matrices=built.matrices, offsets=built.offsets, random=built.random)
        return self.function(replace(variant, block=block))

    def shifted(self, first: Mapping[str, Column], shifts: Averages | None) -> Averages:
        """The total mean with each column at its `first` value, and `shifts` added to the predictors.

        The rows are built once for a run of calls with the same columns.
        """
        if self._anchor is None or self._anchor[0] != first.keys():
            self._anchor = set(first), self.means({name: repeated(first[name], len(self.block)) for name in first})
        anchor = self._anchor[1]
        if shifts is None:
            return self.total(anchor)
        eta = [own + shift for own, shift in zip_longest(anchor.eta, shifts.values, fillvalue=0.0)]
        means = self.function(Variant(anchor.block, {}), eta)
        gradient = sum(
            np.outer(product(slope, self.block.outcome.multiplier).sum(axis=1), shifts.gradient[k])
            for k, slope in means.slopes.items()
            if k < len(shifts.values)
        )
        return self.total(means) + Averages(np.zeros(1), np.asarray(gradient))

    def total(self, means: Means, weights: Array | None = None) -> Averages:
        return self.function.total(means, product(weights, self.block.outcome.multiplier))


# Gives the total of something over a block.
Scenario: TypeAlias = Callable[[Counterfactuals], Averages]


def changed(columns: Callable[[Table], Mapping[str, Column]]) -> Scenario:
    """The scenario of the mean with the columns that this function makes from each table."""
    return lambda rows: rows.total(rows.means(columns(rows.table)))


def averaged(variables: Variables, scenarios: Sequence[Scenario]) -> Averages:
    """The average (scenarios, L) of each scenario over the rows, which count by frequency, trials and weight."""
    estimate = variables.estimate
    function = MeanFunction.of(variables)
    batches = [scenarios[start : start + SCENARIOS_PER_PASS] for start in range(0, len(scenarios), SCENARIOS_PER_PASS)]
    totals = [
        estimate.fold(partial(_totals, function, batch), rows=variables.rows)
        for batch in tracked(batches, len(batches), "Averaging")
    ]
    return Averages.joined(totals) * (1 / variables.total_weight)


def _totals(function: MeanFunction, scenarios: Sequence[Scenario], block: Block, eta: Eta) -> Averages:
    """The total of each scenario over one block."""
    rows = Counterfactuals(function, block)
    return Averages.stacked([scenario(rows) for scenario in scenarios])
