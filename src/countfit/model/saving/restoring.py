"""A saved model with its rows again: the refit, and the check that it is the same fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from countfit.data.columns import Factor, as_factor
from countfit.data.inputs import as_data
from countfit.data.large.source import LargeData
from countfit.data.matching import as_fitted
from countfit.data.table import Table
from countfit.data.types import UNRECORDED
from countfit.design.design import Design
from countfit.entries import Entry
from countfit.errors import DataError, listing
from countfit.model.fitted import FittedModel
from countfit.model.fitting import Choices, fit_model
from countfit.model.options import Options
from countfit.model.specify import wanted_names

# Two fits of the same rows agree to this share in their likelihood and estimates, which the solver gets most exactly.
SAME_VALUE = 1e-7
# X2 isn't stationary at the maximum, so it keeps fewer digits.
SAME_PEARSON = 1e-5
# Standard errors come from the pass before the last step, so they keep fewer still. Estimates may differ by this share
# of their error.
SAME_ERROR = 1e-4
# Shrunk estimates have no errors, and may differ by this share of the largest.
SAME_SHRUNK = 1e-6
# A statistic below this, or an error below this share of its estimate, is zero but for rounding.
NEAR_ZERO = 1e-9


def restored(saved: FittedModel, root: Entry, data: Any, options: Options) -> FittedModel:
    """The `saved` model of this file, fitted to `data`. `options` has the values that the file lacks."""
    found = as_data(data, lambda: wanted_names(saved.formula, options), options.encoding)
    source = _with_saved_levels(found, saved.design)
    choices = _choices_of(saved)
    refit = fit_model(saved.formula, source, options, choices)
    if _may_be_another_maximum(saved, refit):
        refit = fit_model(saved.formula, source, options, choices, near=saved)
    # The refit was given the strength and the order of levels, so only the file tells how they were chosen.
    moved = (note for note in saved.corrections if note.code == "reference")
    others = (note for note in refit.adjustments if note.code != "reference")
    refit = replace(refit, adjustments=(*moved, *others), known={**refit.known, "shrinkage": saved.shrinkage})
    _require_same_fit(saved, root["statistics"]["rows"].whole(), refit, root.file)
    return refit


def _choices_of(saved: FittedModel) -> Choices:
    """The choices that the saved fit made, where a new fit might make others."""
    design = saved.design
    codes = {note.code for note in saved.corrections}
    firsts = {key: variable.levels[0] for key, variable in design.variables.items() if variable.levels}
    held: dict[str, Any] = {}
    if saved.shrinkage is not None:
        # Rows in another order fall into other folds.
        held["strength"] = saved.shrinkage.strength
    is_refined = "approximation" in codes or saved.has_note("approximation")
    if saved.latent.points and saved.options.correct and not (saved.options.quadrature or is_refined or design.smooths):
        # A file in format 2 has an approximation that was never checked, and so might now be refined or refused.
        held["quadrature"] = saved.latent.points
    return Choices(
        references=firsts if "reference" in codes else {},
        repeated_random=design.spec.repeated_random,
        held=held,
        # A file's errors are kept, also where a new fit would allow for the doubt about its smoothness.
        declined={"smoothness"} - codes,
        is_saved=True,
    )


def _with_saved_levels(data: Table | LargeData, design: Design) -> Table | LargeData:
    """The data with each column in its saved type, and each factor declared in the model's order of levels.

    Large data are returned as they are.
    """
    if not isinstance(data, Table):
        return data
    spec = design.spec
    columns = {
        name: as_fitted(data[name], fitted)
        for name, fitted in design.types.items()
        if name in data and name in spec.columns
    }
    saved = {node: design.variables[key].levels for key, node in spec.variables.items()}
    for node, levels in (*saved.items(), (spec.response, design.response_levels)):
        if not (node and levels and node.kind == "name" and node.value in data):
            continue
        if isinstance(column := columns.get(node.value), Factor):
            columns[node.value] = _in_order(as_factor(column), levels)
    declared = data.with_columns(columns)
    declared.origin = data.origin
    return declared


def _in_order(factor: Factor, levels: tuple[Any, ...]) -> Factor:
    """The factor with these levels in this order. Its other levels keep their places."""
    shared = set(levels).intersection(factor.levels)
    queue = (level for level in levels if level in shared)
    places = {next(queue) if level in shared else level: j for j, level in enumerate(factor.levels)}
    return factor.relevelled([places[level] for level in factor.levels], list(places))


def _may_be_another_maximum(saved: FittedModel, refit: FittedModel) -> bool:
    """Where there are several, the one that a fit finds can depend on the order of the rows, and on the release."""
    takes_no_start = saved.has_latent_effects or saved.shrinkage is not None
    if saved.family.concave or takes_no_start or (saved.names, saved.nobs) != (refit.names, refit.nobs):
        return False
    return not _agree(saved, refit, "deviance" if saved.loglik is None else "loglik")


def _agree(saved: FittedModel, refit: FittedModel, name: str) -> bool:
    before = getattr(saved, name)
    now = getattr(refit, name)
    tolerance = SAME_PEARSON if name == "pearson_chi2" else SAME_VALUE
    return None in (before, now) or bool(np.isclose(before, now, tolerance, NEAR_ZERO, equal_nan=True))


def _require_same_fit(saved: FittedModel, rows: int, refit: FittedModel, file: str) -> None:
    """Rows are taken to be the same, in any order, if they give the same fit to within the solver's error."""
    caveat = ""
    if UNRECORDED in saved.design.types.values():
        caveat = " Do that too if they are the same rows, which the release that saved the model read differently."

    def refusal(difference: str) -> DataError:
        return DataError(
            f"These are not the rows that {file} was fitted to: {difference}. Pass the original data; "
            f"to fit the same model to other data, use cf.load(path).update(data=...).{caveat}"
        )

    if (rows, saved.nobs) != (refit.rows.count, refit.nobs):
        raise refusal(f"it used {saved.nobs:,} observations in {rows:,} rows, and these have {refit.nobs:,}")
    if saved.names != refit.names:
        raise refusal(f"the coefficients differ ({listing(sorted(set(saved.names) ^ set(refit.names)))})")
    # At a limit, X2 can rest on means that the rows leave open, or on rounding.
    for name in ("loglik", "deviance", "pearson_chi2")[: 3 if saved.is_interior else 2]:
        if not _agree(saved, refit, name):
            raise refusal(f"its {name} is {getattr(saved, name):.9g}, and these give {getattr(refit, name):.9g}")
    slack = SAME_ERROR * np.nan_to_num(saved.errors, posinf=0.0) + refit.negligible
    if saved.shrinkage is not None:
        slack = slack + SAME_SHRUNK * np.abs(np.nan_to_num(saved.coefficients, posinf=0.0, neginf=0.0)).max()
    same = np.isclose(saved.coefficients, refit.coefficients, SAME_VALUE, slack)
    same |= ~np.isfinite(saved.coefficients) & ~np.isfinite(refit.coefficients)
    same &= np.isclose(
        saved.errors, refit.errors, SAME_ERROR, NEAR_ZERO * np.nan_to_num(abs(saved.coefficients)), equal_nan=True
    )
    if not same.all():
        raise refusal(f"they give another estimate or error of {saved.names[same.argmin()]!r}")
