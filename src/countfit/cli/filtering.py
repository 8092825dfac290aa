"""The rows that --where keeps."""

import numpy as np

from countfit.cli.program import say
from countfit.data.table import Table
from countfit.design.frame import frequencies
from countfit.errors import counted
from countfit.formula.conditions import evaluate_condition, parse_condition
from countfit.model.specify import with_inputs


def condition_names(condition: str | None, flag: str) -> tuple[str, ...]:
    """The names of the columns that the condition of this flag uses, if it was given."""
    return () if condition is None else parse_condition(condition, flag).names


def filtered(table: Table, condition: str, freq: str | None) -> Table:
    """The rows that meet the condition. As in R's `subset`, one for which it is missing is left out.

    In a summary such as `median(x)`, a row counts as often as --freq says.
    """
    table_with_freq, inputs = with_inputs(table, {"freq": freq})
    met = evaluate_condition(table, condition, "--where", frequencies(inputs.get("freq"), table_with_freq, {}))
    kept = np.flatnonzero(met == 1)
    unknown = int(np.count_nonzero(np.isnan(met)))
    missing = f"; it is missing in {counted(unknown, 'row')}" if unknown else ""
    say(f"--where keeps {len(kept):,} of {counted(table.length, 'row')}{missing}.")
    return table.take(kept)
