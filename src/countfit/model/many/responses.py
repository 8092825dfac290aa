"""A model for each of many responses, on the same predictors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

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
from countfit.model.specify import argument_column, wanted_names
from countfit.numerics.types import Array
from countfit.solver.batched import Stack

# The options that may differ by response, each with the value at which it has no effect.
NEUTRAL = {"exposure": 1.0, "offset": 0.0}
FAILURES = argument_column("failures")


@dataclass(frozen=True, eq=False)
class Responses(Models):
    """The models of the columns of `matrix` (rows, responses), which may be sparse.

    It is infinite in the place of `others`, which aren't plain numbers. `inputs` has the offsets or exposures that
    differ by response, in the same shape; the table has a neutral column in their place. `checksums` has those of
    these matrices. In `table`, every model's fit would check them all.
    """

    matrix: Any
    others: dict[int, Column]
    inputs: dict[str, Array]
    checksums: Table

    @classmethod
    def of(cls, formula: str, data: Any, options: Options, responses: Any) -> "Responses":
        """The models of `responses`, which are names of the data's columns, a table or a matrix."""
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
        checksums = Table([], table.length, table.__getitem__)
        inputs = {
            name: cast(Array, checksums.guard(name, input_matrix(name, given, table, keys)))
            for name in NEUTRAL
            if np.ndim(given := getattr(options, name)) == 2
        }
        options = options.changed({name: NEUTRAL[name] for name in inputs})
        table, options = models.as_columns(formula, table, options, hidden)
        matrix = checksums.guard("responses", matrix) if isinstance(matrix, np.ndarray) else matrix
        return cls(formula, table, options, keys.rename("response"), matrix, others, inputs, checksums)

    def verify(self) -> None:
        super().verify()
        self.checksums.verify()

    def alone(self, model: int) -> tuple[str, Table]:
        name = self.keys[model]
        if not isinstance(name, str) or name in self.table or "`" in name or name in ("", "."):
            name = STAND_IN
        column = self.others[model] if model in self.others else self._values(slice(model, model + 1))[0]
        inputs = {argument_column(option): np.array(values[:, model]) for option, values in self.inputs.items()}
        return f"{quoted(name)} {self.formula}", self.table.with_columns({name: column} | inputs)

    def rows_of(self, model: int) -> Array:
        return np.arange(self.table.length)

    def pooled(self) -> tuple[str, Table, Options]:
        has_event, has_failure = np.zeros((2, self.table.length), dtype=bool)
        step = models.stack_size(self.table.length, 1)
        for start in range(0, len(self.keys), step):
            values = self._values(slice(start, start + step))
            has_event |= ((values > 0) & np.isfinite(values)).any(axis=0)
            has_failure |= (values < 1).any(axis=0)
        columns = {STAND_IN: 1.0 * has_event}
        response = quoted(STAND_IN)
        if self.options.checked_family().support == "trials":
            # A row may be a success in one response and a failure in another.
            columns[FAILURES] = 1.0 * has_failure
            response = f"cbind({response}, {quoted(FAILURES)})"
        return f"{response} {self.formula}", self.table.with_columns(columns), self.options

    def batches(self, family: Family, any_size: bool = False) -> Iterator[Batch]:
        """The batches of these models. With `any_size`, also where a model is too large to gain from a batch."""
        # A zero part may take the exposure as a term, which would give each response a design of its own.
        if self.inputs and family.has_zero_part:
            return
        # Zero where the family allows it, as only that lets rows without exposure be left out.
        stand_in = np.full(self.table.length, float(_refused(family, np.zeros(1))[0]))
        table = self.table.with_columns({STAND_IN: stand_in})
        most = np.inf if any_size else models.MOST_COEFFICIENTS
        try:
            shared = models.shared_rows(f"{quoted(STAND_IN)} {self.formula}", table, self.options, family, most)
        except CountfitError:
            return
        if shared is None or (shared[0].count > models.MOST_ROWS and not any_size):
            return
        rows, summary = shared
        block = rows.whole_block()
        step = models.stack_size(rows.count, rows.design.size)
        unexposed = "zero_exposure" in summary.left_out
        first_rows = None if "offset" in self.inputs else np.zeros(step, dtype=np.intp)
        for start in range(0, len(self.keys), step):
            stack = partial(self._stack, rows, block, family, unexposed, slice(start, start + step))
            yield Batch(rows, family, stack, first_rows)

    def _stack(
        self, rows: MemoryRows, block: Block, family: Family, unexposed: bool, span: slice
    ) -> tuple[Array, Stack]:
        """The numbers and the stack of the responses in `span`, without those that a fit would refuse."""
        kept = slice(None) if rows.positions is None else rows.positions
        whole = self._values(span)
        y = whole[:, kept]
        inputs = {name: values[kept, span].T for name, values in self.inputs.items()}
        used = ~np.isnan(y)
        refused = np.isinf(y) | _refused(family, y.ravel()).reshape(y.shape)
        for name, values in inputs.items():
            is_empty = values == (0.0 if name == "exposure" else -np.inf)
            used &= ~np.isnan(values) & ~(is_empty & (y == 0) & (family.support == "counts") & family.link.multiplies)
            refused |= np.isinf(values) | ((values <= 0) & (name == "exposure"))
        fine = used.any(axis=1) & ~(refused & used).any(axis=1)
        if unexposed:
            fine &= (np.abs(whole) > 0).sum(axis=1) == (np.abs(y) > 0).sum(axis=1)
        used = used[fine]
        cells = np.tile(np.arange(rows.count), len(used))
        offsets = [None if offset is None else offset[cells] for offset in block.offsets]
        outcome = replace(block.outcome.take(cells), y=_filled(y[fine], used))
        if "exposure" in inputs:
            outcome = replace(outcome, exposure=_filled(inputs["exposure"][fine], used))
        if "offset" in inputs:
            offsets[0] = _filled(inputs["offset"][fine], used) + (0.0 if offsets[0] is None else offsets[0])
        return span.start + np.flatnonzero(fine), Stack(models.stacked_matrices(block, 1), offsets, outcome, used)

    def _values(self, span: slice) -> Array:
        """The responses in `span`, as dense numbers (responses, rows)."""
        part = self.matrix[:, span]
        return np.array((part if isinstance(part, np.ndarray) else part.toarray()).T, dtype=float, order="C")


def _filled(values: Array, used: Array) -> Array:
    """The values (responses, rows) laid flat, with a response's first used one in place of those that aren't used."""
    return np.where(used, values, values[np.arange(len(values)), used.argmax(axis=1)][:, None]).ravel()


def _refused(family: Family, y: Array) -> Array:
    """Which values are outside the family's support."""
    return np.any([np.zeros(len(y), dtype=bool), *(mask for mask, _, _ in family.refusals(y))], axis=0)


def _as_matrix(responses: Any, table: Table) -> tuple[pd.Index, Any, dict[int, Column]]:
    """The responses' names, their matrix in the order of the table's rows, and the columns that aren't numbers."""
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
    is_transposed = keys is not None and len(matrix) != table.length and set(keys) == set(table.index)
    if isinstance(responses, pd.DataFrame) and not responses.index.equals(table.index) and not is_transposed:
        aligned = _row_order(STAND_IN, responses, table)
        matrix = matrix[aligned]
        others = {j: column[aligned] for j, column in others.items()}
    if matrix.ndim != 2 or matrix.shape[0] != table.length or not matrix.shape[1]:
        raise DataError(
            f"responses has the shape {matrix.shape}; it needs the data's {table.length:,} rows, and a column for "
            "each response. Is it transposed?"
        )
    return pd.RangeIndex(matrix.shape[1]) if keys is None else keys, matrix, others


def input_matrix(name: str, given: Any, table: Table, keys: pd.Index) -> Array:
    """An offset or exposure for each row and response. A DataFrame is aligned by its index and its columns."""
    if isinstance(given, pd.DataFrame):
        columns = given.columns.to_flat_index()
        if columns.is_unique and keys.isin(columns).all():
            given = given.iloc[:, columns.get_indexer(keys)]
        elif not (isinstance(keys, pd.RangeIndex) or isinstance(columns, pd.RangeIndex)):
            raise DataError(f"{name} needs one column for each response, under the same name. Rename its columns.")
        if not given.index.equals(table.index):
            given = given.iloc[_row_order(name, given, table)]
    try:
        if isinstance(given, pd.DataFrame):
            matrix = given.to_numpy(float, na_value=np.nan)
        else:
            matrix = np.ma.filled(np.ma.asarray(given, dtype=float), np.nan)
    except (TypeError, ValueError):
        raise OptionError(f"A matrix given as {name} must be dense, and hold only numbers.") from None
    if matrix.shape != (table.length, len(keys)):
        raise DataError(
            f"{name} has the shape {matrix.shape}; it needs that of the responses, {(table.length, len(keys))}. For "
            "the same values in every model, give a column's name or a vector."
        )
    return matrix


def _row_order(name: str, frame: pd.DataFrame, table: Table) -> Any:
    """The position in `frame` of each of the table's rows."""
    return table.with_array(name, pd.Series(np.arange(len(frame)), frame.index))[name]
