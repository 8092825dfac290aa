"""The rows that meet a condition, written as in a formula."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from countfit.cli.program import say
from countfit.data.table import Table
from countfit.errors import CountfitError, DataError, FormulaError, counted
from countfit.formula.bases import Sample
from countfit.formula.evaluate import Evaluator
from countfit.formula.functions import numbers
from countfit.formula.syntax import Node, parse

EXAMPLE = "Write it like this: \"year >= 70 & type == 'A'\"."


class _Conditions(Evaluator):
    """R's logic, so that `is.na(x) | x > 3` keeps the rows without an x. A formula leaves those out."""

    def _function(self, node: Node) -> Callable[..., Any]:
        function = super()._function(node)
        if node.is_operator("%in%"):
            return lambda x, values: np.nan_to_num(function(x, values))
        if not node.is_operator("&", "&&", "|", "||"):
            return function

        def decided(*sides: Any) -> Any:
            """The result stands if it is the same whether what is missing is false or true."""
            low, high = (function(*(np.nan_to_num(numbers(side), nan=fill) for side in sides)) for fill in (0, 1))
            return np.where(low == high, low, np.nan)[()]

        return decided


def condition_names(condition: str) -> tuple[str, ...]:
    with _blaming_the_condition():
        return parse(condition).names


def filtered(table: Table, condition: str) -> Table:
    """As in R's `subset`, a row for which the condition is missing is left out."""
    with _blaming_the_condition():
        met = _Conditions(table, {}, lambda node, values: Sample(values, None)).column(parse(condition))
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
    try:
        yield
    except CountfitError as error:
        example = f" {EXAMPLE}" if isinstance(error, FormulaError) else ""
        raise type(error)(f"--where can't be used. {error}{example}") from None
