"""Fit every model: in batches where that settles it, and otherwise alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from countfit.design.design import Design
from countfit.design.screening import REASONS
from countfit.errors import CountfitError, FormulaError, OptionError
from countfit.families import Family
from countfit.families.outcome import fractional, product
from countfit.model.fitted import FittedModel
from countfit.model.fitting import fit_model
from countfit.model.many.batch import can_batch, settle
from countfit.model.many.models import Batch, Models
from countfit.model.many.references import against, shared_references
from countfit.numerics.threads import ordered_map
from countfit.numerics.types import Array
from countfit.progress import tracked
from countfit.warning import warn

STATISTICS = ("nobs", "df_resid", "loglik", "aic", "bic", "deviance", "scale")
# Rows that were left out show in nobs, and a guessed encoding is warned of once for all the models.
UNLISTED = (*REASONS, "encoding", "serial_dates")


@dataclass(frozen=True)
class Result:
    """What is kept of one model. A failed one has a single blank coefficient, and an `error`."""

    names: Sequence[str] = ("",)
    estimates: Array = field(default_factory=lambda: np.full(1, np.nan))
    errors: Array = field(default_factory=lambda: np.full(1, np.nan))
    df: float | None = None
    numbers: dict[str, float | None] = field(default_factory=dict)
    notes: str = ""
    error: str | None = None
    # What the coefficients mean, until that has been made the same for all the models.
    coding: tuple[Design, Family] | None = None

    @classmethod
    def of(cls, estimate: FittedModel, names: Sequence[str] | None = None, more_notes: Sequence[str] = ()) -> "Result":
        shown = estimate.shown
        numbers = {name: getattr(estimate, name) for name in STATISTICS}
        numbers |= {name: value for name, (value, _) in estimate.parameters.items()}
        codes = dict.fromkeys([*more_notes, *(note.code for note in estimate.notes if note.code not in UNLISTED)])
        names = [estimate.names[j] for j in shown] if names is None else names
        values = estimate.coefficients[shown]
        errors = estimate.errors[shown]
        return cls(
            names,
            values,
            errors,
            estimate.df.least,
            numbers,
            ", ".join(codes),
            None,
            (estimate.design, estimate.family),
        )

    def against(self, references: Mapping[str, Any]) -> "Result":
        """With these reference levels. What depends on one that this model's rows lack is NaN."""
        given = against(references, *self.coding) if references and self.coding else None
        if given is None:
            return replace(self, coding=None)
        position = {name: j for j, name in enumerate(self.names)}
        chosen = [position.get(name, -1) if is_given else -1 for name, is_given in given.items()]
        values, errors = (np.append(each, np.nan)[chosen] for each in (self.estimates, self.errors))
        notes = ", ".join(filter(None, (self.notes, "reference")))
        return replace(self, names=list(given), estimates=values, errors=errors, notes=notes, coding=None)


def fit_all(models: Models) -> list[Result]:
    options = models.options
    family = options.checked_family()
    for note in models.table.details.notes():
        warn(note.message)
    batches = list(models.batches(family)) if can_batch(options, family) else []
    results: dict[int, Result] = {}
    for found in tracked(ordered_map(partial(_fit_batch, models), batches), len(batches), "Fitting together"):
        results |= found
    rest = [model for model in range(len(models.keys)) if model not in results]
    mistakes: list[CountfitError] = []
    for model in tracked(rest, len(rest), "Fitting one by one"):
        try:
            results[model] = Result.of(fit_model(*models.alone(model), options))
        except CountfitError as error:
            results[model] = Result(error=str(error))
            if isinstance(error, FormulaError | OptionError):
                mistakes.append(error.with_traceback(None))
    # A formula or an option that suits no model at all is the caller's mistake, and not the data's.
    if len(mistakes) == len(results):
        raise mistakes[0]
    in_order = [results[model] for model in range(len(models.keys))]
    designs = list(dict.fromkeys(result.coding[0] for result in in_order if result.coding))
    references = shared_references(designs, models.table)
    return [result.against(references) for result in in_order]


def _fit_batch(models: Models, batch: Batch) -> dict[int, Result]:
    (numbers, stack) = batch.stack()
    family = batch.family
    if not len(numbers):
        return {}
    try:
        estimates = settle(models.formula, models.options, batch.rows.design, family, stack)
    except (CountfitError, np.linalg.LinAlgError):
        return {}
    has_fractions = np.zeros(len(numbers), dtype=bool)
    if family.takes_fractions and not family.quasi:
        counts = product(stack.outcome.y, stack.outcome.trials)
        has_fractions = stack.totals(fractional(counts, as_given=family.support == "counts")) > 0
    results = {}
    names = None
    for position, estimate in estimates.items():
        # Whether a fractional proportion is noted or refused depends on how it was given.
        if not has_fractions[position] or family.support == "counts":
            results[int(numbers[position])] = result = Result.of(
                estimate, names, ["noninteger"] * int(has_fractions[position])
            )
            names = result.names
    return results
