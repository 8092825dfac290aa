"""The code that makes a report again."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from countfit import datasets
from countfit.data.table import Table
from countfit.errors import listing
from countfit.model.fitted import FittedModel
from countfit.model.specify import argument_column

WIDTH = 88


def bundled_name(estimate: FittedModel) -> str | None:
    """The name of the bundled data set that equals the fit's data in every row and column, if one does."""
    table = estimate.trained.data
    if not isinstance(table, Table) or table.length > 1000:
        return None
    for name in datasets.names():
        frame = datasets.load(name)
        if len(frame) == table.length and list(frame.columns) == list(table.names):
            own = table.to_pandas(table.names)
            levels = [list(map(str, getattr(table[column], "levels", ()))) for column in table.names]
            is_sorted = all(each == sorted(each) for each in levels)
            if is_sorted and own.index.equals(frame.index) and (own.astype(object) == frame).all(axis=None):
                return name
    return None


def code(
    function: str,
    formula: str,
    options: Mapping[str, Any],
    estimate: FittedModel,
    path: str | os.PathLike[str],
    title: str | None,
) -> str:
    """The script that writes the report again, by calling the `function` "fit" or "analyze".

    What can't be spelled out is a variable, with a comment on what it holds.
    """
    source = estimate.trained.data
    unspelled = []
    arguments = [_literal(formula), "data"]
    for name, value in options.items():
        if (spelled := _spelled(value, source)) is None:
            unspelled.append(f"# `{name}` is what was given as {name}=.")
        arguments.append(f"{name}={spelled or name}")
    result = "analysis" if function == "analyze" else "fit"
    loading = _loading(estimate)
    if any(variable.entries is not None for variable in estimate.design.variables.values()):
        function = "fit_arrays"
        arguments[:2] = ["X", "y"]
        loading = "# `X` and `y` are the matrix and the response."
    call = f"{result} = cf.{function}({', '.join(arguments)})"
    if len(call) > WIDTH:
        call = "\n".join([f"{result} = cf.{function}(", *(f"    {argument}," for argument in arguments), ")"])
    writing = _literal(os.path.basename(path)) + (f", title={_literal(title)}" if title else "")
    return "\n".join(["import countfit as cf", "", loading, *unspelled, call, f"{result}.report({writing})"])


def _loading(estimate: FittedModel) -> str:
    """The line that loads the fit's data; or a comment that describes them, if they were given in memory."""
    source = estimate.trained.data
    if name := bundled_name(estimate):
        return f"data = cf.datasets.load({_literal(name)})"
    if source.origin is not None:
        path, sheet = source.origin
        return (
            f"data = {_literal(path)}"
            if sheet is None
            else f"data = cf.read({_literal(path)}, sheet={_literal(sheet)})"
        )
    used = [name for name in estimate.design.spec.columns if name in source and name != argument_column(name[:-1])]
    rows = f", of {source.length:,} rows" if isinstance(source, Table) else ""
    columns = listing(map(repr, used), 12)
    return f"# `data` is the table that was fitted{rows}. This file doesn't hold it.\n# Columns used: {columns}"


def _spelled(value: Any, source: Any) -> str | None:
    """An option's value as Python code; None if it can't be spelled out briefly."""
    if isinstance(value, str | int | float | np.number):
        return _literal(value)
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value) and len(value) <= 20:
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, pd.Series) and isinstance(source, Table) and value.name in source:
        name = str(value.name)
        is_column = value.index.equals(source.index) and np.array_equal(value, source.to_pandas([name])[name])
        return _literal(name) if is_column else None
    return None


def _literal(value: Any) -> str:
    """The value as a Python literal, with text in double quotes."""
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return f'"{text[1:-1]}"' if text[0] == "'" and '"' not in text else text
