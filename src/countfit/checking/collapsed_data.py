"""A fit's data collapsed to a row for each bin, at the bin's means; and the same model fitted to those rows."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from countfit.checking.bins import Bins
from countfit.data.columns import Factor, as_numbers, from_numbers
from countfit.data.inputs import as_table
from countfit.design.prepare import new_rows
from countfit.design.rows import Block, MemoryRows
from countfit.families.outcome import product
from countfit.families.totals import as_totals
from countfit.formula.syntax import Node, column_node, quoted
from countfit.model.fitted import FittedModel
from countfit.model.fitting import fit_rows
from countfit.model.options import DEFAULT_FAMILY, DEPENDENCE_INPUTS, INPUTS
from countfit.model.specify import specify
from countfit.numerics.types import Array


@dataclass(frozen=True)
class CollapsedData:
    """The rows of `estimate` in cells: its bins, divided by the model's factors, which have no mean.

    `cells` gives each row's cell. By cell, `means` has the columns that the predictors are made from, of which
    `averaged` are the numeric ones.
    """

    estimate: FittedModel
    rows: MemoryRows
    cells: Array
    means: pd.DataFrame
    averaged: list[str]

    @classmethod
    def of(cls, estimate: FittedModel, bins: Bins) -> Self:
        """The fit's rows, collapsed in these bins."""
        design = estimate.design
        spec = estimate.design.spec
        rows = estimate.rows.in_memory("refit=True")
        source = rows.used_table()
        nodes = [*spec.variables.values(), *spec.offset_nodes]
        names = [name for name in dict.fromkeys(name for node in nodes for name in node.names) if name in source]
        coded = {name for key, node in spec.variables.items() if design.variables[key].levels for name in node.names}
        factors = [name for name in names if name in coded or isinstance(source[name], Factor)]
        keys = source.to_pandas(factors).reset_index(drop=True)
        keys.insert(0, "bin=", estimate.collect(bins.codes, rows))
        groups = keys.groupby(list(keys), observed=True)
        cells = groups.ngroup().to_numpy()
        means = groups.size().index.to_frame(index=False)
        labels = [bins.labels[means.pop("bin=")], *(means[name] for name in factors)]
        means.index = pd.MultiIndex.from_arrays(labels) if factors else pd.Index(labels[0])
        freq = rows.outcome().copies
        averaged = [name for name in names if name not in factors]
        for name in averaged:
            column = np.asarray(source[name])
            numbers = np.bincount(cells, as_numbers(column) * freq) / np.bincount(cells, freq)
            means[name] = from_numbers(numbers, column.dtype.kind)
        return cls(estimate, rows, cells, means, averaged)

    @property
    def bins(self) -> Bins:
        """The cells, as bins of the fit's rows."""
        first = self.rows.first
        return Bins(self.means.index, lambda block, _: self.cells[block.start - first :][: len(block)], self.rows)

    def total(self, values: Array | None) -> Array:
        """The sum of these values in each cell, with frequencies. None counts the rows."""
        return np.bincount(self.cells, product(values, self.rows.outcome().copies))

    @property
    def events(self) -> Array:
        """The total count, or successes, in each cell."""
        obs = as_totals(self.estimate.family, self.rows.outcome())
        return self.total(product(obs.y, obs.trials))

    @property
    def sizes(self) -> Array:
        """The total exposure, or a binomial's total trials, in each cell."""
        obs = as_totals(self.estimate.family, self.rows.outcome())
        if self.estimate.family.support == "trials":
            return self.total(obs.trials)
        offset = np.exp(self.rows.collect(_offset)) if self._offset_is_exposure else None
        return self.total(product(offset, obs.exposure))

    def fit(self) -> FittedModel:
        """The model fitted to the cells, at their means."""
        design = self.estimate.design
        spec = self.estimate.design.spec
        if self._offset_is_exposure or not spec.offsets["mean"]:
            return self.fit_with_offset(None)
        inputs = {name: node for name, node in spec.inputs.items() if name == "offset"}
        at_means = new_rows(design, spec.for_prediction(inputs), as_table(self.means))
        return self.fit_with_offset(at_means.collect(_offset))

    def fit_with_offset(self, offset: Array | None) -> FittedModel:
        """The model fitted to the cells, with this offset in place of its own.

        It keeps the fit's levels, knots and scale, so that the two have comparable coefficients and errors.
        """
        estimate = self.estimate
        family = self.estimate.family
        data = self.means[[name for name in self.means if self._is_predictor(name)]].copy()

        def added(wanted: str, values: Array) -> str:
            name = _unused(wanted, data.columns)
            data[name] = values
            return name

        events = self.events
        sizes = self.sizes
        inputs = {}
        if family.support == "trials":
            response = f"cbind({added('successes', events)}, {added('failures', np.maximum(sizes - events, 0.0))})"
        else:
            count_name, size_name = self._count_names()
            response = quoted(added(count_name, events))
            inputs["exposure"] = added(size_name, sizes)
        if offset is not None:
            inputs["offset"] = added("offset", offset)
        scale = estimate.scale if estimate.has_scale else None
        options = estimate.options.changed(
            dict.fromkeys([*INPUTS, *DEPENDENCE_INPUTS, "subset", "cov", "cluster"]) | inputs | {"scale": scale}
        )
        if options.family is None:
            # The refit tests the Poisson variance, and so states it.
            options = replace(options, family=DEFAULT_FAMILY)
        formula = f"{response} ~ {self._terms()}"
        table = as_table(data)
        spec = specify(formula, options, family, table.names, {key: column_node(name) for key, name in inputs.items()})
        rows = new_rows(replace(estimate.design, spec=spec, response_levels=None, groups={}), spec, table)
        return fit_rows(formula, options, rows, family, table, rows.count)

    @property
    def _offset_is_exposure(self) -> bool:
        """Whether an offset multiplies a count's mean, so that it is summed as an exposure is, and not averaged."""
        family = self.estimate.family
        return bool(self.estimate.design.spec.offsets["mean"]) and family.link.multiplies and family.support == "counts"

    def _is_predictor(self, name: str) -> bool:
        return any(name in node.names for node in self.estimate.design.spec.variables.values())

    def _terms(self) -> str:
        """The formula's right side, without its offsets."""
        terms = self.estimate.design.spec.sides["mean"].terms
        spelled = [":".join(node.spelling for node in term.variables) for term in terms if term.variables]
        return " + ".join(spelled if len(spelled) < len(terms) else ["0", *spelled]) or "1"

    def _count_names(self) -> tuple[str, str]:
        """The names for the totals of the count and the exposure.

        They are the data's own, where they are those columns' sums.
        """
        spec = self.estimate.design.spec
        options = self.estimate.options
        if options.weights is not None:
            return "total", "exposure"
        count = _column_name(spec.response) or "total"
        if self._offset_is_exposure:
            return count, "exposure"
        if options.exposure is None:
            return count, "rows"
        return count, (_column_name(spec.inputs["exposure"]) or "exposure").removesuffix("=")


def _column_name(node: Node | None) -> str | None:
    return node.names[0] if node is not None and node.kind == "name" else None


def _unused(name: str, taken: Container[str]) -> str:
    """The name, with "_total" added until it is none of those taken."""
    while name in taken:
        name += "_total"
    return name


def _offset(block: Block) -> Array:
    return np.zeros(len(block)) if block.offsets[0] is None else block.offsets[0]
