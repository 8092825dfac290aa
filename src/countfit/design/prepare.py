"""The making of a model's rows from a table: for training, and for prediction under a frozen design."""

from dataclasses import replace
from typing import Any

import numpy as np

from countfit.data.columns import type_of
from countfit.data.large.source import LargeData
from countfit.data.table import Table
from countfit.design.codes import refuse_missing_codes
from countfit.design.design import Design, lay_out
from countfit.design.frame import check_defined, evaluate_frame
from countfit.design.rows import Block, MemoryRows, Rows
from countfit.design.screening import DataSummary, check_exposure, require_rows, screen
from countfit.design.spec import Spec
from countfit.errors import DataError, listing
from countfit.families import Family
from countfit.formula.bases import State
from countfit.formula.evaluate import COLUMN_TYPES
from countfit.numerics.types import Array

CENTRING_ROWS = 1_000
# Products of values between these sizes stay far from the limits of a float.
ORDINARY_SIZES = (1e-20, 1e20)
# A column is centred if its mean square is below this many times its squared mean: if it varies little for its size.
CENTRING_RATIO = 1.1


def training_rows(spec: Spec, table: Table | LargeData, family: Family) -> tuple[MemoryRows, Family, DataSummary]:
    """The rows, the family for their response's levels, and what was found on the way."""
    if not isinstance(table, Table):
        if spec.random:
            kind = "random effects"
        elif spec.correlation:
            kind = "correlation="
        elif spec.absorbed:
            kind = "absorb="
        else:
            kind = "these columns"
        table = table.loaded(spec.columns, f"A model with {kind}").needing(spec.columns)
    states: dict[str, State] = {}
    frame = evaluate_frame(spec, table, states, learn=True)
    states[COLUMN_TYPES] = {name: type_of(table[name]) for name in spec.columns if name in table}
    summary = screen(frame, family)
    require_rows(summary)
    family = for_response(spec, family, summary)
    rows = MemoryRows(lay_out(spec, family, summary, states), frame, frame.used())
    if spec.smooths:
        from countfit.design.smooths.learning import with_smooths

        rows = with_smooths(rows, family, summary)
    design = centred(rows)
    return rows if design is rows.design else rows.with_design(design), family, summary


def laid_out_again(rows: Rows, spec: Spec, family: Family, summary: DataSummary) -> Rows:
    """The same rows under the design of another spec of the same columns, or of a summary with reordered levels."""
    rows = rows.recoded(lay_out(spec, family, summary, rows.design.states))
    return rows.with_design(centred(rows))


def for_response(spec: Spec, family: Family, summary: DataSummary) -> Family:
    """The family for a categorical response's levels, whose number it must allow; otherwise the family as it is."""
    assert spec.response is not None
    if (levels := summary.levels.get(spec.response.key)) is None:
        return family
    noun = "levels" if len(levels) > 1 else "level"
    found = f"The response {spec.response.label!r} has the {noun} {listing(levels)}"
    if family.support == "trials" and len(levels) != 2:
        remedy = 'For more, use family="multinomial".' if len(levels) > 2 else "Code it as 0 and 1."
        raise DataError(f"{found}, but the {family.name} family needs two. {remedy}")
    if not 2 <= len(levels) <= family.most_categories:
        raise DataError(f"{found}, but the {family.name} family needs from 2 to {family.most_categories}.")
    return family.with_categories(levels)


def centred(rows: Rows) -> Design:
    """The design with centres and units from a sample. Cross-products of uncentred columns lose digits.

    Usually it needs neither, and a small table then keeps the block that is built here.
    """
    sample = rows.sample(CENTRING_ROWS)
    design = rows.design
    if units := _units(sample.values(slice(None) if sample.positions is None else sample.positions)):
        design = replace(design, units=units)
        sample = sample.with_design(design)
    chosen = [k for k, layout in enumerate(design.layouts) if len(layout.centrable_slots)]

    def moments(block: Block) -> tuple[tuple[Array, Array], ...]:
        columns = [block.matrices[k].dense.take(design.layouts[k].centrable_slots, 0) for k in chosen]
        return tuple([(np.add.reduce(each, axis=1), np.vecdot(each, each)) for each in columns])

    centres = None
    for k, (totals, squares) in zip(chosen, sample.fold(moments), strict=True):
        # A column near zero is left alone, so that its zeros stay exact.
        if np.count_nonzero(offset := totals * totals > squares * (sample.count / CENTRING_RATIO)):
            centres = np.zeros(design.size) if centres is None else centres
            centres[design.spans[k]][design.layouts[k].centrable] = totals * offset / sample.count
    return design if centres is None else replace(design, centres=centres)


def _units(values: dict[str, Any]) -> dict[str, float]:
    """A power of two for each variable whose squares might leave the range of a float."""
    units = {}
    low, high = ORDINARY_SIZES
    for key, value in values.items():
        # The sum of squares clears most at a fraction of the cost.
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and not low < np.vdot(value, value) < high:
            size = float(np.abs(value).max())
            if size and not low < size < high:
                units[key] = 2.0 ** np.floor(np.log2(size))
    return units


def new_rows(design: Design, spec: Spec, table: Table) -> MemoryRows:
    """The complete rows of new data. `spec` is the design's own, or one from its `for_prediction`."""
    from countfit.design.new_data import check_types, warn_beyond_knots

    check_types(design, spec, table)
    frame = evaluate_frame(spec, table, design.states)
    # First, since a negative exposure also leaves its logarithm in a zero part undefined.
    if exposure := spec.inputs.get("exposure"):
        check_exposure(frame, exposure)
    check_defined(frame)
    refuse_missing_codes(frame)
    for key, node in spec.variables.items():
        variable = design.variables[key]
        if variable.levels is None and key in frame.values and key not in frame.suffixes:
            frame.numbers(node)
    for node in (*spec.inputs.values(), *spec.offset_nodes):
        frame.numbers(node)
    warn_beyond_knots(design, frame)
    return MemoryRows(design, frame, frame.used())
