"""A condition on the rows, written as in a formula: what `subset=`, `where=` and --where take."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from countfit.data.columns import Factor, as_numbers, is_amount
from countfit.data.table import Table
from countfit.errors import CountfitError, DataError, FormulaError, OptionError
from countfit.formula.bases import Sample
from countfit.formula.evaluate import Evaluator
from countfit.formula.levels import totals_by_level
from countfit.formula.syntax import Node, parse
from countfit.numerics.types import Array

EXAMPLE = "Write it like this: \"year >= 70 & type == 'A'\"."


def parse_condition(condition: object, argument: str) -> Node:
    """The tree of a condition. Messages call it by its `argument`, such as "subset="."""
    if not isinstance(condition, str):
        raise OptionError(f"{argument} takes a condition as text, or the name of a true-or-false column. {EXAMPLE}")
    with _blaming(argument):
        return parse(condition)


def truth_values(evaluator: Evaluator, condition: Node, argument: str) -> Array:
    """A condition in each row of the evaluator's table: 1 where it is true, 0 where false, and NaN where missing."""
    with _blaming(argument):
        met = evaluator.column(condition)
        met = as_numbers(met) if isinstance(met, Factor) and is_amount(met) else met
        if not isinstance(met, np.ndarray) or met.dtype.kind in "Mm" or ((met != 0) & (met != 1) & (met == met)).any():
            raise FormulaError("It isn't true or false in each row.")
    return np.asarray(met, dtype=float)


def evaluate_condition(table: Table, condition: object, argument: str, freq: Array | None = None) -> Array:
    """The `truth_values` of a condition on a whole table, some row of which must meet it.

    In a summary such as `median(x)`, a row counts `freq` times.
    """
    node = parse_condition(condition, argument)
    evaluator = Evaluator(
        table, {}, lambda _, values: Sample(values, freq), lambda _, factor, by_exposure: totals_by_level(factor, freq)
    )
    met = truth_values(evaluator, node, argument)
    if not (met == 1).any():
        raise unmet(node, argument)
    return met


def unmet(condition: Node, argument: str) -> DataError:
    """The error for a condition that no row meets."""
    given = argument if argument.endswith("=") else f"{argument} "
    return DataError(f"No row meets {given}{condition.label[:60]!r}. Check it against the data.")


@contextmanager
def _blaming(argument: str) -> Iterator[None]:
    """Make any error raised inside name the argument, since it would otherwise seem to be about the formula."""
    try:
        yield
    except CountfitError as error:
        example = f" {EXAMPLE}" if isinstance(error, FormulaError) else ""
        raise type(error)(f"{argument} can't be used. {error}{example}") from None
