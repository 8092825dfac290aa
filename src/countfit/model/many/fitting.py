"""Fit every model: in batches where that settles it, and otherwise alone."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from countfit.errors import CountfitError, FormulaError, OptionError
from countfit.model.fitted import FittedModel
from countfit.model.many.batch import Settled, can_batch, settle
from countfit.model.many.correcting import StackCorrections
from countfit.model.many.models import Batch, Models
from countfit.model.many.moderated.alone import HeldDispersions, moderate_alone
from countfit.model.many.moderated.dispersions import Moderation
from countfit.model.many.moderated.together import moderate
from countfit.model.many.references import shared_references
from countfit.model.many.responses import Responses
from countfit.model.many.results import Result
from countfit.model.many.screening import may_need_correction, row_facts
from countfit.notes import Note
from countfit.numerics.threads import ordered_map
from countfit.numerics.types import Array
from countfit.progress import tracked
from countfit.solver.batched import Stack
from countfit.warning import warn


@dataclass(frozen=True, eq=False)
class FittedModels:
    """The models of a `fit_many` with their `results`, and their shrunken dispersions if they have those."""

    models: Models
    moderation: Moderation | HeldDispersions | None
    results: list[Result]

    def fit(self, model: int) -> FittedModel:
        """The whole fit of one model."""
        return (self.moderation or self.models).fit(model)

    def without_rows(self, model: int) -> FittedModel:
        """A fit of one model that serves for predictions and Wald tests. It is the whole fit if no other does."""
        kept = self.results[model].without_rows
        return self.fit(model) if kept is None else kept()

    def verify_for(self, models: Iterable[int]) -> None:
        """Raise if the data have been edited, and `without_rows` would fit one of these models to them."""
        if any(self.results[model].without_rows is None for model in models):
            self.models.verify()

    @cached_property
    def succeeded(self) -> list[int]:
        """The numbers of the models that didn't fail."""
        return [model for model, result in enumerate(self.results) if result.error is None]

    def batches(self) -> Iterable[Batch]:
        """The batches in which the results that are stacked were found."""
        if self.moderation:
            return self.moderation.batches()
        return self.models.batches(self.models.options.checked_family())


def fit_all(models: Models) -> FittedModels:
    """Fit all the models. One that fails has its error in its result."""
    for note in models.table.details.notes():
        warn(note.message)
    moderation, results = _moderated(models) or (None, _fit_batches(models))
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


def _moderated(models: Models) -> tuple[Moderation | HeldDispersions, dict[int, Result]] | None:
    """The shrunken dispersions of responses, with any results that come with them; None where there are none."""
    if not isinstance(models, Responses):
        return None
    if stacked := moderate(models):
        return stacked
    held = moderate_alone(models)
    return None if held is None else (held, held.results())


def _fit_batches(models: Models) -> dict[int, Result]:
    """The results, by model, of those that need no fit of their own."""
    family = models.options.checked_family()
    batches = list(models.batches(family)) if can_batch(models.options, family) else []
    results: dict[int, Result] = {}
    fitted = tracked(ordered_map(partial(_fit_batch, models), batches), len(batches), "Fitting together")
    for batch, (numbers, stack, settled) in zip(batches, fitted, strict=True):
        if settled:
            results |= {int(numbers[position]): result for position, result in _results(batch, stack, settled)}
    return results


def _fit_batch(models: Models, batch: Batch) -> tuple[Array, Stack, dict[int, Settled]]:
    """The numbers of a batch's models, their stack, and the fits that it settles, by position in the stack."""
    numbers, stack = batch.stack()
    if len(numbers):
        with suppress(CountfitError, np.linalg.LinAlgError):
            return numbers, stack, settle(models.formula, models.options, batch.rows.design, batch.family, stack)
    return numbers, stack, {}


def _results(batch: Batch, stack: Stack, settled: dict[int, Settled]) -> Iterator[tuple[int, Result]]:
    """The corrected results of the settled models, each with its position, but for those that must be fitted alone."""
    facts = row_facts(batch.family, stack)
    corrections = StackCorrections(batch, stack, settled)
    for position, (estimate, _) in settled.items():
        if facts[position].is_fractional:
            # Whether a fractional proportion is noted or refused depends on how it was given.
            if batch.family.support != "counts":
                continue
            estimate = replace(estimate, notes=(Note("noninteger", ""), *estimate.notes))
        if not may_need_correction(estimate, facts[position]):
            yield position, Result.of(estimate, is_stacked=True)
            continue
        # A model whose correction fails is fitted alone, which reports the error.
        with suppress(CountfitError, np.linalg.LinAlgError):
            if better := corrections.of(position, estimate):
                yield position, Result.of(better, is_stacked=not better.corrections)
