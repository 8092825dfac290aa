"""Fit every model: in batches where that settles it, and otherwise alone."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from countfit.errors import CountfitError, FormulaError, OptionError
from countfit.model.fitted import FittedModel
from countfit.model.many.batch import can_batch, settle
from countfit.model.many.models import Batch, Models
from countfit.model.many.moderated import Moderation, moderate
from countfit.model.many.references import shared_references
from countfit.model.many.responses import Responses
from countfit.model.many.results import Result
from countfit.model.many.screening import may_need_correction, row_facts
from countfit.notes import Note
from countfit.numerics.threads import ordered_map
from countfit.progress import tracked
from countfit.warning import warn


@dataclass(frozen=True, eq=False)
class FittedModels:
    """The models of a `fit_many` with their `results`, and their shrunken dispersions if they have those."""

    models: Models
    moderation: Moderation | None
    results: list[Result]

    def fit(self, model: int) -> FittedModel:
        """The whole fit of one model."""
        return (self.moderation or self.models).fit(model)

    def batches(self) -> Iterable[Batch]:
        """The batches in which the results that are stacked were found."""
        if self.moderation:
            return self.moderation.batches()
        return self.models.batches(self.models.options.checked_family())


def fit_all(models: Models) -> FittedModels:
    """Fit all the models. One that fails has its error in its result."""
    for note in models.table.details.notes():
        warn(note.message)
    moderated = moderate(models) if isinstance(models, Responses) else None
    moderation, results = moderated or (None, _fit_batches(models))
    rest = [model for model in range(len(models.keys)) if model not in results]
    mistakes: list[CountfitError] = []
    for model in tracked(rest, len(rest), "Fitting one by one"):
        try:
            results[model] = Result.of((moderation or models).fit(model))
        except CountfitError as error:
            results[model] = Result(error=str(error))
            if isinstance(error, FormulaError | OptionError):
                mistakes.append(error.with_traceback(None))
    # A formula or an option that suits no model at all is the caller's mistake, and not the data's.
    if len(mistakes) == len(results):
        raise mistakes[0]
    in_order = [results[model] for model in range(len(models.keys))]
    designs = list(dict.fromkeys(result.coding[0] for result in in_order if result.coding))
    if moderation:
        designs += [batch.rows.design for batch in islice(moderation.batches(), 1)]
    references = shared_references(designs, models.table)
    if references:
        references |= models.references
    return FittedModels(models, moderation, [result.against(references) for result in in_order])


def _fit_batches(models: Models) -> dict[int, Result]:
    """The results, by model, of those that a batch settles and that need no correction."""
    family = models.options.checked_family()
    batches = list(models.batches(family)) if can_batch(models.options, family) else []
    results: dict[int, Result] = {}
    for found in tracked(ordered_map(partial(_fit_batch, models), batches), len(batches), "Fitting together"):
        results |= found
    return results


def _fit_batch(models: Models, batch: Batch) -> dict[int, Result]:
    """The results, by model, of those in one batch that it settles and that need no correction."""
    numbers, stack = batch.stack()
    family = batch.family
    if not len(numbers):
        return {}
    try:
        estimates = settle(models.formula, models.options, batch.rows.design, family, stack)
    except (CountfitError, np.linalg.LinAlgError):
        return {}
    facts = row_facts(family, stack)
    results = {}
    for position, estimate in estimates.items():
        if may_need_correction(estimate, facts[position]):
            continue
        if facts[position].is_fractional:
            # Whether a fractional proportion is noted or refused depends on how it was given.
            if family.support != "counts":
                continue
            estimate = replace(estimate, notes=(Note("noninteger", ""), *estimate.notes))
        results[int(numbers[position])] = Result.of(estimate, is_stacked=True)
    return results
