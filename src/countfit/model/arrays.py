"""A ready design matrix as a table and a formula, so that it takes the same path as any other data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.conversion import as_column
from countfit.data.inputs import as_table, is_records
from countfit.data.sparse import SparseColumns
from countfit.data.table import Table
from countfit.design.design import MOST_COEFFICIENTS, MOST_PENALIZED
from countfit.errors import DataError
from countfit.formula.syntax import quoted
from countfit.formula.terms import MOST_TERMS
from countfit.model.fitted import FittedModel

SPARSE_NAME = "x"
# A sparse matrix up to this size is simply made dense.
DENSIFIED_CELLS = 500_000


@dataclass(frozen=True)
class Arrays:
    """The formula and the table that stand for a matrix and a response."""

    formula: str
    table: Table


def as_arrays(matrix: Any, y: Any, intercept: bool = False) -> Arrays:
    """The formula and the table for a design matrix and a response, which may be two columns for a binomial."""
    table = matrix_table(matrix, index=y.index if isinstance(y, pd.Series | pd.DataFrame) else None)
    names = table.names
    columns = [y]
    if np.ndim(y) == 2 and np.shape(y)[1] in (1, 2):
        columns = [column for _, column in y.items()] if isinstance(y, pd.DataFrame) else list(np.asarray(y).T)
    responses = ["y"] if len(columns) == 1 else ["successes", "failures"]
    responses = [name if name not in table else f"{name} (response)" for name in responses]
    for name, values in zip(responses, columns, strict=True):
        if np.ndim(values) == 0:
            raise DataError("y must have one value for each row of X.")
        table = table.with_array(name, values)
    left = quoted(responses[0]) if len(columns) == 1 else f"cbind({', '.join(map(quoted, responses))})"
    terms = map(quoted, names) if len(names) < MOST_TERMS else ["."]
    return Arrays(f"{left} ~ {'+'.join([str(int(intercept)), *terms])}", table)


def as_new_data(estimate: FittedModel, data: Any) -> Any:
    """New data for prediction: a matrix as a table in the form that the fit had, and other data as they are."""
    if is_records(data):
        return data
    if not (
        hasattr(data, "tocsr") or isinstance(data, list) or (isinstance(data, np.ndarray) and not data.dtype.names)
    ):
        return data
    variables = [estimate.design.variables[key] for key in estimate.design.spec.sides["mean"].variables]
    sparse = any(variable.entries is not None for variable in variables)
    names = [variable.label + suffix for variable in variables for suffix in variable.suffixes]
    if names != [f"x{j}" for j in range(len(names))]:
        raise DataError("This fit has named columns, so new data must be a table with them, and not a bare matrix.")
    if (shape := np.shape(data))[1:] != (len(names),):
        raise DataError(f"The fit has {len(names)} columns, but the shape of the new matrix is {shape}.")
    return matrix_table(data, sparse)


def matrix_table(matrix: Any, sparse: bool | None = None, index: pd.Index | None = None) -> Table:
    """A matrix as a table with the columns x0, x1, ... and the rows `index`, or with a DataFrame's own names.

    `sparse` forces the form, which otherwise follows the matrix and its size.
    """
    if isinstance(matrix, pd.DataFrame):
        return as_table(matrix)
    is_sparse = hasattr(matrix, "tocsr")
    if not is_sparse:
        try:
            matrix = np.asarray(matrix)
            matrix = matrix if matrix.dtype.kind in "fiub" else matrix.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise DataError(f"X must be a matrix of numbers ({error}). For a table with text, use cf.fit.") from None
    if matrix.ndim != 2:
        raise DataError(f"X must have two dimensions, but its shape is {matrix.shape}. For one column, use X[:, None].")
    rows, size = matrix.shape
    if size > MOST_PENALIZED:
        raise DataError(
            f"X has {size:,} columns; the limit is {MOST_COEFFICIENTS:,}, or {MOST_PENALIZED:,} with a ridge, lasso "
            "or elastic net. Is it transposed?"
        )
    labels = None if index is None else index.copy
    if sparse is None:
        sparse = is_sparse and rows * size > DENSIFIED_CELLS
    if sparse:
        columns: Any = SparseColumns.of(matrix)
        return Table([SPARSE_NAME], rows, lambda name: columns, labels)
    matrix = matrix.toarray() if is_sparse else matrix
    names = [f"x{j}" for j in range(size)]
    table = Table(names, rows, lambda name: as_column(guarded[:, int(name[1:])], name), labels)
    guarded: Any = table.guard("X", matrix)
    with np.errstate(all="ignore"):
        if np.isfinite(matrix.sum()):
            table.known_finite = frozenset(names)
    return table
