"""A model for each of many responses, on the same predictors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.columns import Column, type_of
from countfit.data.inputs import as_table
from countfit.data.table import Table
from countfit.design.rows import Block, MemoryRows
from countfit.errors import CountfitError, DataError, FormulaError, OptionError
from countfit.families import Family
from countfit.formula.syntax import quoted
from countfit.formula.terms import expand
from countfit.model.many import models
from countfit.model.many.models import STAND_IN, Batch, Models
from countfit.model.options import Options
from countfit.model.specify import wanted_names
from countfit.numerics.types import Array
from countfit.solver.batched import Stack


@dataclass(frozen=True, eq=False)
class Responses(Models):
    """`matrix` (rows, responses) may be sparse. It is infinite in the place of `others`, which aren't plain numbers."""

    matrix: Any
    others: dict[int, Column]

    @classmethod
    def of(cls, formula: str, data: Any, options: Options, responses: Any) -> "Responses":
        if expand(formula).response is not None:
            raise FormulaError('With responses=, leave the response out of the formula, as in "~ x + g".')
        wanted = wanted_names(formula, options)
        is_list = isinstance(responses, list | tuple | pd.Index)
        names = list(responses) if is_list and all(isinstance(name, str) for name in responses) else []
        table = as_table(data, lambda: [*wanted, *names], "cf.fit_many", options.encoding)
        if names:
            table.require(names)
            in_frame = isinstance(data, pd.DataFrame) and data.columns.is_unique and data.columns.dtype != np.int64
            # A plain frame gives its matrix at once. A file's has value labels, which only the table knows.
            chosen = Table(names, table.length, table.__getitem__)
            responses = data[names] if in_frame and not data.attrs else chosen
        keys, matrix, others = _as_matrix(responses, table)
        if not keys.is_unique:
            raise DataError(f"Several responses are named {keys[keys.duplicated()][0]!r}. Give each its own name.")
        hidden = {*names, *map(str, keys if isinstance(responses, pd.DataFrame) else ())} - set(wanted)
        table, options = models.as_columns(formula, table, options, hidden)
        matrix = table.guard("responses", matrix) if isinstance(matrix, np.ndarray) else matrix
        return cls(formula, table, options, keys.rename("response"), matrix, others)

    def alone(self, model: int) -> tuple[str, Table]:
        name = self.keys[model]
        if not isinstance(name, str) or name in self.table or "`" in name or name in ("", "."):
            name = STAND_IN
        column = self.others[model] if model in self.others else self._values(slice(model, model + 1))[0]
        return f"{quoted(name)} {self.formula}", self.table.with_columns({name: column})

    def batches(self, family: Family) -> Iterator[Batch]:
        # Zero where the family allows it, as only that lets rows without exposure be left out.
        stand_in = np.full(self.table.length, float(_refused(family, np.zeros(1))[0]))
        table = self.table.with_columns({STAND_IN: stand_in})
        try:
            shared = models.shared_rows(f"{quoted(STAND_IN)} {self.formula}", table, self.options, family)
        except CountfitError:
            return
        if shared is None or shared[0].count > models.MOST_ROWS:
            return
        rows, summary = shared
        block = rows.whole_block()
        step = models.stack_size(rows.count, rows.design.size)
        unexposed = "zero_exposure" in summary.left_out
        for start in range(0, len(self.keys), step):
            yield Batch(rows, family, partial(self._stack, rows, block, family, unexposed, slice(start, start + step)))

    def _stack(
        self, rows: MemoryRows, block: Block, family: Family, unexposed: bool, span: slice
    ) -> tuple[Array, Stack]:
        """Without the responses that a fit would refuse."""
        whole = self._values(span)
        y = whole if rows.positions is None else whole[:, rows.positions]
        used = ~np.isnan(y)
        fine = ~((np.isinf(y) | _refused(family, y.ravel()).reshape(y.shape)) & used).any(axis=1)
        fine &= used.sum(axis=1) > rows.design.size
        if unexposed:
            fine &= (np.abs(whole) > 0).sum(axis=1) == (np.abs(y) > 0).sum(axis=1)
        y = y[fine]
        used = used[fine]
        y = np.where(used, y, y[np.arange(len(y)), used.argmax(axis=1)][:, None])
        cells = np.tile(np.arange(rows.count), len(y))
        offsets = [None if offset is None else offset[cells] for offset in block.offsets]
        outcome = replace(block.outcome.take(cells), y=y.ravel())
        return span.start + np.flatnonzero(fine), Stack(models.stacked_matrices(block, 1), offsets, outcome, used)

    def _values(self, span: slice) -> Array:
        """(responses, rows)"""
        part = self.matrix[:, span]
        return np.array((part if isinstance(part, np.ndarray) else part.toarray()).T, dtype=float, order="C")


def _refused(family: Family, y: Array) -> Array:
    return np.any([np.zeros(len(y), dtype=bool), *(mask for mask, _, _ in family.refusals(y))], axis=0)


def _as_matrix(responses: Any, table: Table) -> tuple[pd.Index, Any, dict[int, Column]]:
    keys = None
    others = {}
    if hasattr(responses, "tocsc"):
        matrix = responses.tocsc(copy=True) if responses.ndim == 2 else responses
    elif isinstance(responses, list | tuple | np.ndarray | pd.Series | str):
        try:
            matrix = np.ma.filled(responses.astype(float), np.nan) if np.ma.isMaskedArray(responses) else responses  # type: ignore[union-attr]
            matrix = (
                matrix if isinstance(matrix, np.ndarray) and matrix.dtype.kind in "fiub" else np.array(matrix, float)
            )
        except (TypeError, ValueError):
            raise OptionError("responses must be a list of column names, a table, or a matrix of numbers.") from None
    elif isinstance(responses, pd.DataFrame) and all(dtype.kind in "fiub" for dtype in responses.dtypes):
        keys = responses.columns.to_flat_index()
        matrix = responses.to_numpy(float, na_value=np.nan)
    else:
        given = as_table(responses)
        keys = pd.Index(given.names)
        matrix = np.full((given.length, len(given.names)), np.inf)
        for j, name in enumerate(given.names):
            column = given[name]
            if isinstance(column, np.ndarray) and column.dtype.kind in "fiub" and not type_of(column).missing_codes:
                matrix[:, j] = column
            else:
                others[j] = column
    if isinstance(responses, pd.DataFrame) and not responses.index.equals(table.index):
        aligned: Any = table.with_array(STAND_IN, pd.Series(np.arange(len(responses)), responses.index))[STAND_IN]
        matrix = matrix[aligned]
        others = {j: column[aligned] for j, column in others.items()}
    if matrix.ndim != 2 or matrix.shape[0] != table.length or not matrix.shape[1]:
        raise DataError(
            f"responses has the shape {matrix.shape}; it needs the data's {table.length:,} rows, and a column for "
            "each response. Is it transposed?"
        )
    return pd.RangeIndex(matrix.shape[1]) if keys is None else keys, matrix, others
