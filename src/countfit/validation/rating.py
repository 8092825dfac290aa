"""A multiplicative model as a table of relativities."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from countfit.arguments import require_level
from countfit.design.coding import Piece, Variable
from countfit.design.design import Design
from countfit.effects.forms import is_condition
from countfit.errors import OptionError, listing
from countfit.inference.coefficients import coefficient_columns
from countfit.model.exposure import mean_is_proportional
from countfit.model.fitted import FittedModel
from countfit.model.level_totals import Crossing, LevelTotals, factor_keys, level_totals, totals_of_rows
from countfit.warning import warn

PER_UNIT = "per unit"
# As text, since an index would take True for another factor's level 1.
LOGICAL_LEVELS = ("False", "True")
COLUMNS = ["relativity", "conf_low", "conf_high", "exposure", "events"]


def rating_table(estimate: FittedModel, level: float) -> pd.DataFrame:
    """A row for each level of each term of the mean. A policy's rate is `base_rate` times its relativities."""
    require_level(level)
    design = estimate.design
    _require_multiplicative(estimate)
    layout = design.layouts[0]
    columns = coefficient_columns(estimate, design.spans[0], level, exp=True)[[0, 4, 5]]
    logical = {key: replace(design.variables[key], levels=(False, True)) for key in _logical_keys(estimate)}
    rated = replace(design, variables={**design.variables, **logical})
    if logical and estimate.training is not None:
        totals: Mapping[Crossing, LevelTotals] = totals_of_rows(estimate, rated)
    else:
        totals = level_totals(estimate) or {}
    labels = []
    values = []
    omitted = [f"the absorbed {node.label}" for node in design.spec.absorbed]
    omitted += [f"the random effects of {label}" for label in estimate.latent.groupings]
    for piece, span in zip(layout.pieces, layout.spans, strict=True):
        if any(len(variable.suffixes) > 1 for variable in piece.variables):
            omitted.append(piece.term.label)
        elif piece.variables:
            name = ":".join(_name_of(design, variable) for variable in piece.variables)
            own = totals.get(factor_keys(rated, piece))
            for cell, (label, column) in enumerate(_cells(rated, piece)):
                relativity = (1.0, np.nan, np.nan) if column is None else columns[:, span.start + column]
                labels.append((name, label))
                values.append([*relativity, *((np.nan, np.nan) if own is None else (each[cell] for each in own))])
    if not labels:
        raise OptionError("The model has no factor or slope to rate. Add one, or band a curve's column with cut().")
    if omitted:
        warn(
            f"The rating table leaves out {listing(dict.fromkeys(omitted))}, so it doesn't give the whole rate. Band a "
            "curve's column with cut(), and enter groups as factors, with a penalty if they are small."
        )
    table = pd.DataFrame(values, pd.MultiIndex.from_tuples(labels, names=["variable", "level"]), COLUMNS, dtype=float)
    if estimate.family.has_ranges:
        table["events"] = np.nan
    base = columns[0, 0] if layout.has_intercept else np.nan if layout.absorbed else 1.0
    return table.assign(base_rate=np.nan if estimate.family.has_zero_part else base)


def _require_multiplicative(estimate: FittedModel) -> None:
    """Refuse a model in which a level doesn't multiply every row's mean by one number."""
    family = estimate.family
    instead = "For ratios at chosen values, use ratio() or contrasts()."
    if not family.link.multiplies or family.categories:
        raise OptionError(f"Relativities need the log link, and this fit has the {family.link.name} link. {instead}")
    if not mean_is_proportional(family):
        raise OptionError(f"The {family.name} family's mean is no product of relativities. {instead}")
    sides = estimate.design.spec.sides
    if "zero" in sides:
        rated = {name for node in sides["mean"].variables.values() for name in node.names}
        if shared := [name for node in sides["zero"].variables.values() for name in node.names if name in rated]:
            raise OptionError(
                f"The zero part also has {listing(map(repr, dict.fromkeys(shared)))}, so the mean is no product of "
                f'relativities. Write the formula as "... | 1". {instead}'
            )


def _logical_keys(estimate: FittedModel) -> list[str]:
    """The variables of the mean that are true or false. A model file doesn't say which of its columns were."""
    nodes = estimate.design.spec.sides["mean"].variables
    columns: set[str] = set()
    if estimate.training is not None:
        table = estimate.rows.sample(1).used_table()
        plain = [node.value for node in nodes.values() if node.kind == "name"]
        columns = {name for name in plain if getattr(table[name], "dtype", None) == np.bool_}
    return [key for key, node in nodes.items() if is_condition(node) or (node.kind == "name" and node.value in columns)]


def _name_of(design: Design, variable: Variable) -> str:
    """A factor's name is that of its column, without the call that makes its levels."""
    names = [name for name in design.spec.variables[variable.key].names if name in design.types]
    return names[0] if variable.levels and len(names) == 1 else variable.label


def _cells(design: Design, piece: Piece) -> Iterator[tuple[Any, int | None]]:
    """Each cell of the piece's factors, the first varying fastest, with its column; a reference cell has none."""
    factors = []
    for variable, full in zip(piece.variables, piece.full, strict=True):
        if variable.levels:
            factors.append((variable.levels, full))
        elif design.variables[variable.key].levels:
            # A logical variable was fitted as a number, so it never has a column for False.
            factors.append((LOGICAL_LEVELS, False))
    unit = [PER_UNIT] if len(factors) < len(piece.variables) else []
    column = 0
    for backwards in product(*(range(len(levels)) for levels, _ in reversed(factors))):
        codes = backwards[::-1]
        parts = [levels[code] for (levels, _), code in zip(factors, codes, strict=True)] + unit
        has_column = all(full or code for (_, full), code in zip(factors, codes, strict=True))
        yield parts[0] if len(parts) == 1 else ":".join(map(str, parts)), column if has_column else None
        column += has_column
