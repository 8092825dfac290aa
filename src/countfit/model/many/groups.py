"""A model for each group of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.columns import as_factor, type_of
from countfit.data.inputs import as_table
from countfit.data.table import Table
from countfit.design.rows import MemoryRows
from countfit.errors import CountfitError, DataError, OptionError, counted
from countfit.families import Family
from countfit.formula.evaluate import COLUMN_TYPES
from countfit.model.many import models
from countfit.model.many.models import Batch, Models
from countfit.model.options import Options
from countfit.model.specify import wanted_names
from countfit.numerics.types import Array
from countfit.solver.batched import Stack
from countfit.warning import warn

# Fewer groups than this aren't worth another attempt at a shared design.
FEWEST_STACKED = 4


@dataclass(frozen=True, eq=False)
class Groups(Models):
    """The models of groups of rows. Group j has the rows `order[bounds[j] : bounds[j + 1]]`."""

    order: Array
    bounds: Array

    @classmethod
    def of(cls, formula: str, data: Any, options: Options, by: Any) -> "Groups":
        """The groups that the values of the columns `by` make, in the order of their levels."""
        names = [by] if isinstance(by, str) else by
        if not (isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names)):
            raise OptionError('by must be the name of a column, as in by="site", or a list of names.')
        if options.is_survey and any(each is not None for each in (options.strata, options.cluster, options.fpc)):
            raise OptionError(
                "by= would cut up a survey's design. Fit each group as a domain, with cf.fit(..., subset=) and a "
                "condition such as \"sex == 'f'\"."
            )
        wanted = wanted_names(formula, options)
        table = as_table(data, lambda: [*wanted, *names], "cf.fit_many", options.encoding)
        factors = [as_factor(table[name]) for name in names]
        table.details.check_codes(names)
        codes = np.array([factor.codes for factor in factors])
        order = np.lexsort(codes[::-1])
        order = order[codes.min(axis=0)[order] >= 0]
        if not len(order):
            raise DataError(f"No row has a value of {' and '.join(map(repr, names))}, so there are no groups.")
        if missing := table.length - len(order):
            warn(f"Left out: {counted(missing, 'row')} with no group.")
        firsts = np.flatnonzero(np.diff(codes[:, order], prepend=-1).any(axis=0))
        labels = [pd.Index(factor.levels)[factor.codes[order[firsts]]] for factor in factors]
        keys = pd.MultiIndex.from_arrays(labels, names=names) if len(names) > 1 else labels[0].rename(names[0])
        types = {name: type_of(table[name]) for name in names}
        table, options = models.as_columns(formula, table, options, set(names) - set(wanted))
        return cls(formula, table, options, keys, order, np.append(firsts, len(order)), by=types)

    def rows_of(self, model: int) -> Array:
        return self.order[self.bounds[model] : self.bounds[model + 1]]

    def alone(self, model: int) -> tuple[str, Table]:
        return self.formula, self.table.copy_of_rows(self.rows_of(model))

    def pooled(self) -> tuple[str, Table, Options]:
        return self.formula, self.table.take(self.order), self.options

    def batches(self, family: Family) -> Iterator[Batch]:
        return self._batches(family, 0, len(self.keys))

    def _batches(self, family: Family, first: int, stop: int) -> Iterator[Batch]:
        """The batches of the groups from `first` up to `stop`, each with groups of like size."""
        bounds = self.bounds[first : stop + 1]
        table = self.table.take(self.order[bounds[0] : bounds[-1]])
        try:
            shared = models.shared_rows(self.formula, table, self.options, family)
        except CountfitError:
            # Halving finds the groups that are at fault, and keeps the others together.
            if stop - first > FEWEST_STACKED:
                yield from self._batches(family, first, (first + stop) // 2)
                yield from self._batches(family, (first + stop) // 2, stop)
            return
        # Each group's own fit learns its own knots and centres.
        if shared is None or shared[0].design.states.keys() - {COLUMN_TYPES}:
            return
        rows = shared[0]
        bounds = bounds - bounds[0] if rows.positions is None else np.searchsorted(rows.positions, bounds - bounds[0])
        sizes = np.diff(bounds)
        waiting = np.flatnonzero((sizes > rows.design.size) & (sizes <= models.MOST_ROWS))
        waiting = waiting[np.argsort(-sizes[waiting], kind="stable")]
        while len(waiting):
            chosen = waiting[: models.stack_size(sizes[waiting[0]], rows.design.size)]
            waiting = waiting[len(chosen) :]
            yield Batch(
                rows, family, partial(_stack, rows, first + chosen, bounds[chosen], sizes[chosen]), bounds[chosen]
            )


def _stack(rows: MemoryRows, numbers: Array, starts: Array, sizes: Array) -> tuple[Array, Stack]:
    """The groups' numbers and their stack, in which each is padded to the longest with its own last row."""
    place = np.arange(sizes.max())
    padded = rows.take((starts[:, None] + np.minimum(place, sizes[:, None] - 1)).ravel())
    block = padded.whole_block()
    matrices = models.stacked_matrices(block, len(numbers))
    return numbers, Stack(matrices, block.offsets, block.outcome, place < sizes[:, None])
