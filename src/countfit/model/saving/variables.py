"""What the design learned from the rows, in a model file: levels, knots and centres."""

from dataclasses import replace
from typing import Any

import numpy as np

from countfit.data.table import Table
from countfit.design.design import MOST_PENALIZED, SMOOTH_BASES, Design, lay_out
from countfit.design.prepare import for_response
from countfit.design.screening import DataSummary
from countfit.entries import Entry
from countfit.families import Family
from countfit.formula.bases import LEARNED, Columns
from countfit.formula.evaluate import COLUMN_TYPES
from countfit.formula.syntax import parse
from countfit.model.exposure import with_own_exposure_term
from countfit.model.family_form import family_for
from countfit.model.fitted import FittedModel
from countfit.model.options import Options
from countfit.model.saving.column_types import read_types, write_types
from countfit.model.saving.settings import Unsaved
from countfit.model.saving.smooths import read_bases
from countfit.model.saving.transforms import read_transforms, write_transforms
from countfit.model.specify import specify, with_inputs


def write_variables(estimate: FittedModel) -> dict[str, Any]:
    """The sections of a model file that describe the data's columns and the design's variables."""
    design = estimate.design
    spec = estimate.design.spec
    texts = [estimate.formula, estimate.options.dispersion or "1"]
    has_dot = any("." in parse(text).names for text in texts)
    used = set(spec.columns)
    variables = []
    for key, variable in design.variables.items():
        described = {
            "name": variable.label,
            "levels": variable.levels,
            "suffixes": None if variable.suffixes == ("",) else variable.suffixes,
            "sparse_entries": variable.entries,
            "unit": design.units.get(key),
            "is_exposure": True if spec.variables[key].kind == "exposure" else None,
        }
        variables.append({field: value for field, value in described.items() if value is not None})
    return {
        "columns": [name for name in estimate.trained.data.names if has_dot or name in used],
        "types": write_types(design),
        "response_levels": design.response_levels,
        "variables": variables,
        "groups": {group.label: group.level_count for group in design.groups.values()},
        "transforms": write_transforms(design),
        "centres": design.centres,
    }


def read_design(root: Entry, options: Options, family: Family) -> tuple[Design, Family]:
    """The design in a model file, and the family for the response's levels."""
    no_rows = Table(root["columns"].texts(), 0, lambda name: np.zeros(0))
    given = {name: np.zeros(0) if isinstance(value, Unsaved) else value for name, value in options.by_row.items()}
    _, inputs = with_inputs(no_rows, given)
    family = family_for(root["formula"].text(), family)
    spec = specify(root["formula"].text(), options, family, no_rows.names, inputs)
    entries = list(root["variables"])
    if any(entry["is_exposure"] for entry in entries):
        spec = with_own_exposure_term(spec)
    if root["random_effects"] and (repeated := root["random_effects"]["repeated_in_zero_part"]):
        spec = spec.with_repeated_random(repeated.positions(len(spec.sides["mean"].random)).tolist())
    assert spec.response is not None
    states = read_transforms(root["transforms"], spec)
    states[COLUMN_TYPES] = read_types(root)
    if bases := read_bases(root["smooths"], spec):
        states[SMOOTH_BASES] = bases
    summary = DataSummary(root["statistics"]["rows"].whole(1), 0)
    units = {}
    # Only the number of each grouping's levels is saved here, as their labels might identify rows.
    sizes = root["groups"].fields()
    if sizes.keys() != {node.label for node in spec.groups}:
        raise root["groups"].damaged("are not those of the options")
    numbered: Any = {node.key: range(sizes[node.label].whole(1, summary.rows)) for node in spec.groups}
    summary.group_levels = numbered
    if root["response_levels"]:
        summary.levels[spec.response.key] = root["response_levels"].levels()
    if [entry["name"].text() for entry in entries] != [node.label for node in spec.variables.values()]:
        raise root["variables"].damaged("are not those of the formula")
    for (key, node), entry in zip(spec.variables.items(), entries, strict=True):
        if entry["levels"]:
            summary.levels[key] = entry["levels"].levels()
        if entry["suffixes"]:
            summary.suffixes[key] = tuple(entry["suffixes"].texts())
        if entry["sparse_entries"]:
            summary.entries[key] = entry["sparse_entries"].whole(0, MOST_PENALIZED)
        if entry["unit"]:
            units[key] = float(entry["unit"].array())
        if node.function in LEARNED:
            with np.errstate(all="ignore"):
                made = LEARNED[node.function][1](np.zeros(1), states[key])
            if summary.suffixes.get(key) != (made.suffixes if isinstance(made, Columns) else None):
                raise entry.damaged("doesn't have the columns that its transform makes")
    family = for_response(spec, family, summary)
    design = lay_out(spec, family, summary, states)
    centres = root["centres"].array(design.size) if root["centres"] else None
    return replace(design, units=units, centres=centres), family
