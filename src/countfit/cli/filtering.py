"""The rows that meet a condition, written as in a formula."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from countfit.cli.program import say
from countfit.data.columns import Factor, as_numbers, is_amount
from countfit.data.table import Table
from countfit.errors import CountfitError, DataError, FormulaError, counted
from countfit.formula.bases import Sample
from countfit.formula.evaluate import Evaluator
from countfit.formula.syntax import parse

EXAMPLE = "Write it like this: \"year >= 70 & type == 'A'\"."


def condition_names(condition: str) -> tuple[str, ...]:
    """The names of the columns that a condition uses."""
    with _blaming_the_condition():
        return parse(condition).names


def filtered(table: Table, condition: str) -> Table:
    """The rows that meet the condition. As in R's `subset`, one for which it is missing is left out."""
    with _blaming_the_condition():
        met = Evaluator(table, {}, lambda node, values: Sample(values, None)).column(parse(condition))
        met = as_numbers(met) if isinstance(met, Factor) and is_amount(met) else met
        if not isinstance(met, np.ndarray) or met.dtype.kind in "Mm" or not np.isin(met[met == met], (0, 1)).all():
            raise FormulaError("It isn't true or false in each row.")
    kept = np.flatnonzero(met == 1)
    if not len(kept):
        raise DataError(f"No row meets --where {condition[:60]!r}. Check it against the data.")
    unknown = int(np.count_nonzero(met != met))
    missing = f"; it is missing in {counted(unknown, 'row')}" if unknown else ""
    say(f"--where keeps {len(kept):,} of {counted(table.length, 'row')}{missing}.")
    return table.take(kept)


@contextmanager
def _blaming_the_condition() -> Iterator[None]:
    """Make any error raised inside name --where, since it would otherwise seem to be about the formula."""
    try:
        yield
    except CountfitError as error:
        example = f" {EXAMPLE}" if isinstance(error, FormulaError) else ""
        raise type(error)(f"--where can't be used. {error}{example}") from None
