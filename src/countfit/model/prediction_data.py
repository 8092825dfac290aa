"""The rows that a per-row result is about: the fit's own, or new data under its design."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, cast, get_args

import numpy as np
import pandas as pd

from countfit.choices import UnseenRule
from countfit.data.columns import Column
from countfit.data.inputs import as_data, as_table, is_dask_frame
from countfit.data.table import Table
from countfit.design.design import Design
from countfit.design.rows import Block, MemoryRows
from countfit.design.screening import screen_rows
from countfit.design.single_row import SingleRow
from countfit.design.spec import Spec
from countfit.design.streamed.rows import StreamedRows
from countfit.errors import DataError, OptionError, require_choice, suggestion
from countfit.families import Eta
from countfit.formula.evaluate import Evaluator
from countfit.formula.functions import CONSTANTS
from countfit.formula.levels import learns
from countfit.formula.syntax import Node, parse
from countfit.model.combinations import require_exposure_applies
from countfit.model.estimability import non_estimable_rows
from countfit.model.exposure import Exposure, exposure_term, mean_is_proportional
from countfit.model.fitted import FittedModel
from countfit.model.specify import argument_column, names_in, with_inputs
from countfit.model.unseen import Unseen, averaged, unseen_masks
from countfit.numerics.types import Array, PerRow
from countfit.warning import warn

UNSEEN_RULES = get_args(UnseenRule)
WEIGHTS = ("weights", "freq", "sampling_weights")
# For so many models, what reads a single new row is kept from one call to the next.
KEPT_READERS = 64


@dataclass(frozen=True)
class PredictionData:
    """A fit with the rows to give results for, which are its own or new ones.

    `lacks_exposure` marks new data without the exposure that the zero part needs. They serve only the other parts.

    `unseen` marks the rows that stand for the average over a factor's levels.
    """

    estimate: FittedModel
    rows: MemoryRows
    is_new: bool
    lacks_exposure: bool = False
    unseen: Unseen | None = None

    @property
    def index(self) -> pd.Index:
        """The labels of a result's rows. New data keep all their rows; the fit has only those that it used."""
        return self.rows.frame.table.index if self.is_new else self.rows.index

    def in_table(self, mask: Array) -> Array:
        """The places in a result of the rows in a mask."""
        return np.flatnonzero(mask) if self.rows.positions is None else self.rows.positions[mask]

    def collect(self, function: Callable[[Block, Eta], Array], predictors: Iterable[int] | None = None) -> Array:
        """The values of `function(block, eta)` along the last axis, NaN in rows where the model gives no value.

        `predictors` are those that the function reads one by one; by default it concerns the whole distribution.
        """
        estimate = self.estimate
        # A row of the fit decides its own distribution, unless its likelihood leaves out a part.
        if not (self.is_new or (estimate.family.zeros_skip_counts and (estimate.aliases or estimate.likelihood.limit))):
            return estimate.collect(function, self.rows)
        chosen = list(range(len(estimate.design.layouts)) if predictors is None else predictors)
        if self.lacks_exposure and estimate.design.roles.index("zero") in chosen:
            exposure = estimate.design.spec.inputs["exposure"]
            _require_input("exposure", exposure, self.rows.frame.table.names, estimate)

        def of_block(block: Block, eta: Eta) -> Array:
            if predictors is None:
                unknown = non_estimable_rows(estimate, chosen, block, eta)
            else:
                unknown = np.asarray(estimate.undetermined(block)[chosen].any(axis=0))
            unknown |= np.isnan(eta[0]) & (0 in chosen)
            values = function(block, eta if self.unseen is None else self.unseen.shifted(block, eta))
            return np.where(unknown, np.nan, values) if unknown.any() else values

        values = estimate.collect(of_block, self.rows)
        if not self.is_new:
            return values
        self._warn(np.isnan(values).all(axis=tuple(range(values.ndim - 1))))
        if self.rows.positions is None:
            return values
        whole = np.full((*values.shape[:-1], self.rows.frame.table.length), np.nan)
        whole[..., self.rows.positions] = values
        return whole

    def _warn(self, unknown: PerRow) -> None:
        """Warn of any rows without a result, and give the possible causes."""
        if unknown.any():
            causes = []
            exposure = self.rows.outcome().exposure
            if exposure is not None and np.any(unknown & (exposure == 0)):
                causes.append("a hurdle or truncated family has no distribution without exposure")
            if self.estimate.likelihood.bounds:
                causes.append(f"the {self.estimate.family.link.name} link gives no valid mean there")
            if self.estimate.likelihood.limit or self.estimate.aliases:
                causes.append("it depends on estimates that the data leave open (see the fit's notes)")
            if self.estimate.design.spec.absorbed[1:]:
                causes.append("no rows of the fit link its absorbed levels")
            if np.isnan(self.estimate.df.each).any():
                causes.append("it uses a coefficient that has no standard error (see the fit's corrections)")
            where = self.rows.describe(np.flatnonzero(unknown), int(unknown.sum()))
            reason = " or ".join(causes) or "the predictors are too extreme"
            warn(f"The result is NaN in {where}: {reason}.")


def prediction_data(
    estimate: FittedModel,
    data: Any = None,
    given: Mapping[str, Any] | None = None,
    exposure: bool = True,
    response: bool = False,
    per_unit: bool = False,
    observed: bool = False,
    unseen: str = "error",
) -> PredictionData:
    """The rows of `data` under the fit's design, or the fit's own rows if there are no data.

    `given` replaces inputs such as the exposure. New data need that, and the response, only if asked.

    Rows `per_unit` of exposure also do without an offset that stands for it. `observed` rows are read as those of the
    fit were, with their response and any weights. `unseen` is the rule for levels that the fit never saw.
    """
    require_choice("unseen", unseen, UNSEEN_RULES)
    given = {name: value for name, value in (given or {}).items() if value is not None}
    if data is None:
        refuse_without_data(given)
        return PredictionData(estimate, estimate.rows.in_memory("This result"), is_new=False)
    trained = estimate.design.spec
    is_plain = type(data) is dict and not (given or response or observed or per_unit)
    if is_plain and (row := _single_row_reader(estimate.design, exposure).read(data)) is not None:
        return PredictionData(estimate, row, is_new=True)
    if "exposure" in given:
        require_exposure_applies(estimate.family)
    if per_unit or ("exposure" in given and "offset" not in given):
        trained = Exposure.of(estimate.design, estimate.family).removed_from(trained)
    has_term = trained.exposure_term is not None
    # An offset that stood for the exposure is gone from a rate, and so is one that is given in its place.
    needed = ["offset"] if "offset" in trained.inputs else []
    if exposure or (has_term and "exposure" in given):
        needed.append("exposure")
    if response or observed:
        needed.append("trials")
    if observed and "weights" in given:
        needed.append("weights")
        given |= {"trials": given["weights"]} if estimate.family.support == "trials" and not trained.is_paired else {}
    inputs = {name: trained.inputs[name] for name in needed if name in trained.inputs and name not in given}
    for name in given.keys() - estimate.design.spec.inputs.keys() - {"exposure", "weights", "trials"}:
        raise OptionError(f"The fit has no {name}, so new data can't have one.")
    spec = trained.for_prediction(inputs)
    has_response = observed or (response and "trials" not in inputs)
    spec = replace(spec, response=trained.response if has_response else None, allows_unseen=unseen != "error")
    weights = {name: trained.inputs[name] for name in WEIGHTS if observed and name in trained.inputs}
    optional = [name for node in weights.values() for name in node.names]
    table = as_table(data, lambda: [*spec.columns, *optional, *_named(given)], "A result for every row")
    table = _with_inputs_of_terms(estimate.design, table, given)
    for name, node in [*inputs.items(), *(("offset", node) for node in trained.sides["mean"].offsets)]:
        _require_input(name, node, table.names, estimate)
    table, replaced = _read_given(estimate.design, table, {name: given[name] for name in given if name in needed})
    present = {name: node for name, node in weights.items() if all(map(table.__contains__, node.names))}
    spec = replace(spec, inputs=present | inputs | replaced)
    lacks_exposure = False
    if has_term:
        term = _new_exposure_term(estimate, spec, table.names)
        lacks_exposure = term is None
        spec = spec.with_exposure_term(term or exposure_term(parse("1")))
    rows = estimate.rows_of(spec, table)
    if observed:
        screen_rows(rows.frame, estimate.family)
        rows = MemoryRows(rows.design, rows.frame, rows.frame.used())
    found = None
    if masks := unseen_masks(rows) if spec.allows_unseen else None:
        if unseen == "nan":
            rows = rows.take(np.flatnonzero(~np.any(list(masks.values()), axis=0)))
        else:
            rows, found = averaged(estimate, rows, masks)
    return PredictionData(estimate, rows, is_new=True, lacks_exposure=lacks_exposure, unseen=found)


def refuse_without_data(given: Mapping[str, Any]) -> None:
    """Refuse an exposure or another input that was given for the fit's own rows."""
    for name, value in given.items():
        if value is not None:
            raise OptionError(f"{name}= applies to new data; pass the data as well.")


@lru_cache(maxsize=KEPT_READERS)
def _single_row_reader(design: Design, with_exposure: bool) -> SingleRow:
    trained = design.spec
    names = ("offset", "exposure") if with_exposure else ("offset",)
    return SingleRow(
        design, trained.for_prediction({name: trained.inputs[name] for name in names if name in trained.inputs})
    )


def _read_given(design: Design, table: Table, given: dict[str, Any]) -> tuple[Table, dict[str, Node]]:
    """`with_inputs` for new data, from which nothing is learned: `mean(t)` has a value only if the fit found one."""
    table, nodes = with_inputs(table, given)
    for name, whole in nodes.items():
        for node in whole.walk():
            if learns(node) and node.key not in design.states:
                raise OptionError(f"{name}= can't compute {node.label} on new data. Write its value instead.")
    return table, nodes


def _with_inputs_of_terms(design: Design, table: Table, given: Mapping[str, Any]) -> Table:
    """The table with the column of each input that the fit was given as values, and has in a term of its formula.

    `cf.analyze` writes such a term for a mean that isn't proportional to the exposure.
    """
    spec = design.spec
    in_terms = {name for node in spec.variables.values() if node is not spec.exposure_term for name in node.names}
    for name in ("exposure", "offset"):
        if (column := argument_column(name)) not in in_terms:
            continue
        if name in given:
            table, nodes = _read_given(design, table, {name: given[name]})
            values = Evaluator(table, design.states).column(nodes[name])
            table = table.with_columns({column: cast(Column, values)})
        elif column not in table:
            raise DataError(f"The fit's {name} was given as values and is in a term, so new data need {name}= too.")
    return table


def _new_exposure_term(estimate: FittedModel, spec: Spec, columns: Sequence[str]) -> Node | None:
    """The zero part's exposure term for new data that `spec` reads; None if they lack an exposure that it doesn't read.

    It is made from the exposure that the count part has, which `exposure=` or `offset=` may have replaced.
    """
    trained = Exposure.of(estimate.design, estimate.family)
    amount = spec.inputs.get("exposure", trained.amount)
    if amount is not None and "exposure" not in spec.inputs and not set(amount.names) <= {*columns, *CONSTANTS}:
        return None
    keys = {node.key for node in trained.offsets}
    offsets = [node for node in spec.sides["mean"].offsets if node.key in keys]
    if "offset" in spec.inputs and estimate.design.spec.inputs["offset"].key in keys:
        offsets.append(spec.inputs["offset"])
    return exposure_term(amount, offsets)


def for_each_row(
    estimate: FittedModel,
    function: Callable[[PredictionData], Any],
    data: Any = None,
    given: Mapping[str, Any] | None = None,
    **needs: Any,
) -> Any:
    """The pandas object that `function` gives for the fit's rows, or for new data.

    Large data go piece by piece, and Dask's stay on its workers.
    """
    given = {name: value for name, value in (given or {}).items() if value is not None}
    if data is None and not given and isinstance(rows := estimate.rows, StreamedRows):
        return rows.tabulate(lambda part: function(PredictionData(estimate, part, is_new=False)))
    if not is_dask_frame(data):
        return function(prediction_data(estimate, data, given, **needs))
    large, given = with_given(as_data(data), given)
    return large.mapped(
        new_columns(estimate, given), lambda table: function(prediction_data(estimate, table, given, **needs))
    )


def with_given(data: Any, given: Mapping[str, Any]) -> tuple[Any, dict[str, str]]:
    """The data with the inputs that were given as values among their columns, and every input by name."""
    values = {name: value for name, value in given.items() if value is not None and not isinstance(value, str)}
    named = {name: value for name, value in given.items() if isinstance(value, str)}
    return with_inputs(data, values)[0], named | {name: argument_column(name) for name in values}


def new_columns(estimate: FittedModel, given: Mapping[str, Any]) -> list[str]:
    """The names that a result for new data may read."""
    spec = estimate.design.spec
    inputs = {name: node for name, node in spec.inputs.items() if name in ("exposure", "offset", "trials")}
    trials = spec.response.names if spec.response and spec.response.is_call("cbind") else ()
    times = [name for node in spec.series_times.values() for name in node.names]
    return [*spec.for_prediction(inputs, spec.groups).columns, *times, *trials, *_named(given)]


def _named(given: Mapping[str, Any]) -> list[str]:
    return [name for text in given.values() if isinstance(text, str) for name in (text, *names_in(text))]


def _require_input(name: str, node: Node, columns: Iterable[str], estimate: FittedModel) -> None:
    """Refuse new data that lack a column of the fit's exposure, offset or trials."""
    columns = list(columns)
    for column in node.names:
        if column in columns or column in CONSTANTS:
            continue
        rate = ""
        if column in Exposure.of(estimate.design, estimate.family).names:
            rate = ' For a rate per unit, use kind="rate".'
            if not mean_is_proportional(estimate.family):
                rate = f" In the {estimate.family.name} family even the rate depends on it. Add it, or give exposure=."
        if column == argument_column("weights"):
            raise DataError(
                "The fit's trials were given as values, which new data lack. Fit it with weights= as a column."
            )
        if column == argument_column(name):
            raise DataError(f"The fit's {name} was given as values, so new data need {name}= too.{rate}")
        raise DataError(f"The new data lack {column!r}, the fit's {name}.{rate} {suggestion(column, columns)}")
