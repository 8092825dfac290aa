"""The models of a `fit_many`: each alone, for the ordinary solver, and in stacks that share a design."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from countfit.data.table import Table
from countfit.data.types import ColumnType
from countfit.design.design import lay_out
from countfit.design.prepare import training_rows
from countfit.design.rows import Block, MemoryRows
from countfit.design.screening import DataSummary
from countfit.design.spec import Spec
from countfit.errors import CountfitError, DataError
from countfit.families import Family
from countfit.families.outcome import product
from countfit.formula.functions import has_ranges
from countfit.formula.syntax import quoted
from countfit.formula.terms import expand
from countfit.model.corrections.reference import references_with_events
from countfit.model.corrections.zero_part import lacking_exposure_term
from countfit.model.exposure import Exposure
from countfit.model.fitted import FittedModel
from countfit.model.fitting import Choices, fit_model
from countfit.model.options import Options
from countfit.model.specify import argument_column, by_column, specify, with_inputs
from countfit.numerics.types import Array
from countfit.solver.batched import Stack

# A stack's rows stay in cache. A model that is larger than these limits gains nothing from company.
STACKED_ROWS = 30_000
STACKED_CELLS = 1_000_000
MOST_ROWS = 10_000
MOST_COEFFICIENTS = 60
STAND_IN = argument_column("responses")


class Batch(NamedTuple):
    """Some models that share a design. `stack()` gives their numbers and their stack, and runs on another thread.

    `first_rows` is where in `rows` each model of the stack begins; None if those rows lack the models' own offsets.
    `shown` picks the coefficients that the results have, among all but the constant dispersions; None is all of them.
    """

    rows: MemoryRows
    family: Family
    stack: Callable[[], tuple[Array, Stack]]
    first_rows: Array | None = None
    shown: Array | slice | None = None


@dataclass(frozen=True, eq=False)
class Models:
    """The models to be fitted, numbered from 0 and labelled by `keys`. The options name columns of `table`.

    `by` has the type of each column that makes the groups, and is empty for the models of responses.
    """

    formula: str
    table: Table
    options: Options
    keys: pd.Index
    by: Mapping[str, ColumnType] = field(default_factory=dict, kw_only=True)
    has_rows: ClassVar[bool] = True

    def require_rows(self, what: str) -> None:
        """Refuse a result that needs the rows, unless those are at hand and unchanged."""
        if not self.has_rows:
            raise DataError(
                f"{what} needs the rows of the fits, which a model file doesn't hold. Fit them again with cf.fit_many."
            )
        self.verify()

    def verify(self) -> None:
        """Raise if the data have been edited. It reads them all, so it is called before a series of refits."""
        self.table.verify()

    def rows_of(self, model: int) -> Array:
        """The positions in `table` of the rows that one model is given."""
        raise NotImplementedError

    def exposure(self, model: int) -> float:
        """The total exposure of one model's rows."""
        return self.exposure_in(self.fit(model))

    @staticmethod
    def exposure_in(estimate: FittedModel) -> float:
        """The total exposure of a fit's rows. Without an exposure, each row or trial has one."""
        exposure = Exposure.of(estimate.design, estimate.family)
        return float(
            estimate.rows.fold(lambda block: product(exposure.in_block(block), block.outcome.multiplier).sum())
        )

    def alone(self, model: int) -> tuple[str, Table]:
        """The formula and data with which `cf.fit` gives this model."""
        raise NotImplementedError

    def fit(self, model: int, options: Options | None = None) -> FittedModel:
        """The ordinary fit of one model, under other `options` if they are given."""
        return fit_model(*self.alone(model), options or self.options, Choices(self.references))

    @cached_property
    def references(self) -> dict[str, Any]:
        """The `reference` correction, chosen once from the events of all the models together."""
        if not self.options.correct or self.options.checked_family().is_continuous:
            return {}
        formula, table, options = self.pooled()
        family = options.checked_family()
        try:
            rows, family, _ = training_rows(_spec(formula, table, options), table, family)
        except CountfitError:  # each model that has this fault reports it
            return {}
        return references_with_events(rows, family)

    def pooled(self) -> tuple[str, Table, Options]:
        """A single model that has events in a level if any of these models has."""
        raise NotImplementedError

    def batches(self, family: Family) -> Iterator[Batch]:
        """The batches of these models. Any that are left out are fitted alone."""
        raise NotImplementedError


def as_columns(formula: str, table: Table, options: Options, hidden: set[str]) -> tuple[Table, Options]:
    """The table without its `hidden` columns, and with the options' values as columns, so that they follow the rows."""
    shown = with_inputs(table.without(hidden), options.by_row)[0]
    options = by_column(options)
    spec = _spec(formula, shown, options)
    table.details.check_codes(spec.levelled)
    return shown.needing(spec.columns), options


def _spec(formula: str, table: Table, options: Options) -> Spec:
    """The expressions that the models read. Where each has its own response, a stand-in takes its place."""
    if expand(formula).response is None:
        formula = f"{quoted(STAND_IN)} {formula}"
    inputs = with_inputs(table, options.by_row)[1]
    return specify(formula, options, options.checked_family(), table.names, inputs)


def shared_rows(
    formula: str, table: Table, options: Options, family: Family, most_coefficients: float = MOST_COEFFICIENTS
) -> tuple[MemoryRows, DataSummary] | None:
    """The rows under a design of dense columns; None if that design doesn't suit a batch."""
    spec = specify(formula, options, family, table.names, with_inputs(table, options.by_row)[1])
    if spec.random or spec.smooths:
        return None
    if has_ranges(spec.response):
        return None
    rows, _, summary = training_rows(spec, table, family)
    if not 0 < rows.design.size <= most_coefficients:
        return None
    # Whether a hurdle's zero part gets the exposure as a term is decided by each model's own rows.
    if options.correct and lacking_exposure_term(rows, family) is not None:
        return None
    dense = lay_out(spec, family, replace(summary, rows=0), rows.design.states)
    return rows.with_design(replace(rows.design, layouts=dense.layouts)), summary


def stack_size(rows: int, coefficients: int) -> int:
    """How many models of this size go in one stack."""
    return max(1, min(STACKED_ROWS // rows, STACKED_CELLS // (coefficients * max(rows, coefficients))))


def stacked_matrices(block: Block, count: int) -> list[Array]:
    """Each predictor's matrices (count, p, n), from a block that holds `count` models in turn."""
    shape = (count, len(block) // count)
    return [np.ascontiguousarray(m.dense.reshape(len(m.dense), *shape).swapaxes(0, 1)) for m in block.matrices]
