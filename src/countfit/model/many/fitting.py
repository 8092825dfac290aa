"""Fit every model: in batches where that settles it, and otherwise alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from countfit.design.screening import REASONS
from countfit.errors import CountfitError, FormulaError, OptionError
from countfit.families.outcome import fractional, product
from countfit.model.estimate import Estimate
from countfit.model.fitting import fit_model
from countfit.model.many.batch import can_batch, settle
from countfit.model.many.models import Batch, Models
from countfit.numerics.threads import ordered_map
from countfit.numerics.types import Array
from countfit.progress import tracked

STATISTICS = ("nobs", "df_resid", "loglik", "aic", "bic", "deviance", "scale")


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

    @classmethod
    def of(cls, estimate: Estimate, names: Sequence[str] | None = None, more_notes: Sequence[str] = ()) -> "Result":
        shown = estimate.shown
        numbers = {name: getattr(estimate, name) for name in STATISTICS}
        numbers |= {name: value for name, (value, _) in estimate.parameters.items()}
        # Rows that were left out show in nobs.
        codes = dict.fromkeys([*more_notes, *(note.code for note in estimate.notes if note.code not in REASONS)])
        names = [estimate.names[j] for j in shown] if names is None else names
        return cls(names, estimate.coefficients[shown], estimate.errors[shown], estimate.df, numbers, ", ".join(codes))


def fit_all(models: Models) -> list[Result]:
    options = models.options
    family = options.checked_family()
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
    return [results[model] for model in range(len(models.keys))]


def _fit_batch(models: Models, batch: Batch) -> dict[int, Result]:
    (numbers, stack), family = batch.stack(), batch.family
    if not len(numbers):
        return {}
    try:
        estimates = settle(models.formula, models.options, batch.rows.design, family, stack)
    except (CountfitError, np.linalg.LinAlgError):
        return {}
    has_fractions = np.zeros(len(numbers), dtype=bool)
    if family.takes_fractions and not family.quasi:
        counts = product(stack.outcome.y, stack.outcome.trials)
        has_fractions = stack.totals(fractional(counts, as_given=family.response == "count")) > 0
    results, names = {}, None
    for position, estimate in estimates.items():
        # Whether a fractional proportion is noted or refused depends on how it was given.
        if not has_fractions[position] or family.response == "count":
            results[int(numbers[position])] = result = Result.of(
                estimate, names, ["noninteger"] * int(has_fractions[position])
            )
            names = result.names
    return results
