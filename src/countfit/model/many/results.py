"""What `fit_many` keeps of each model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from countfit.design.design import Design
from countfit.design.screening import REASONS
from countfit.families import Family
from countfit.model.covariance.base import Computed
from countfit.model.fitted import FittedModel, known_errors
from countfit.model.many.references import against
from countfit.notes import Note
from countfit.numerics.types import Array

STATISTICS = ("nobs", "df_resid", "loglik", "aic", "bic", "deviance", "scale")
# Rows that were left out show in nobs, and a guessed encoding is warned of once for all the models.
UNLISTED = (*REASONS, "encoding", "serial_dates")


def _blank() -> Array:
    return np.full(1, np.nan)


@dataclass(frozen=True)
class Result:
    """The coefficients and statistics of one model. A failed one has a single blank coefficient, and an `error`.

    `df` has each coefficient's degrees of freedom, infinite for the normal distribution. `is_stacked` says that
    the model's likelihood in its batch gives its likelihood-ratio tests, with no more than its scale.

    `covariance` is that of the estimates, where those and `df` are all that a Wald test needs. `without_rows` gives
    the fit as a model file would, where that needs no second fit.
    """

    names: Sequence[str] = ("",)
    estimates: Array = field(default_factory=_blank)
    errors: Array = field(default_factory=_blank)
    df: Array = field(default_factory=_blank)
    numbers: dict[str, float | None] = field(default_factory=dict)
    notes: str = ""
    corrections: tuple[Note, ...] = ()
    is_stacked: bool = False
    error: str | None = None
    covariance: Array | None = None
    without_rows: Callable[[], FittedModel] | None = None
    # What the coefficients mean, until that has been made the same for all the models.
    coding: tuple[Design, Family] | None = None

    @classmethod
    def of(cls, estimate: FittedModel, is_stacked: bool = False) -> "Result":
        """The result of a fitted model."""
        shown = estimate.shown
        numbers = {name: getattr(estimate, name) for name in STATISTICS}
        numbers |= {name: value for name, (value, _) in estimate.parameters.items()}
        # These keep results of their own, or ask their rows for them.
        needs_rows = estimate.latent or estimate.penalty or estimate.requested.keys or estimate.requested.is_from_rows
        is_plain = not (needs_rows or estimate.is_robust or len(estimate.aliased)) and estimate.df.own is None
        kept = None if needs_rows or estimate.limit_correction else _without_rows(estimate)
        return cls(
            [estimate.names[j] for j in shown],
            estimate.coefficients[shown],
            estimate.errors[shown],
            estimate.df.each[shown],
            numbers,
            listed_codes(estimate.notes),
            estimate.corrections,
            is_stacked,
            covariance=estimate.vcov[shown[:, None], shown] if is_plain else None,
            without_rows=None if kept is None else partial(replace, kept),
            coding=(estimate.design, estimate.family),
        )

    @property
    def lacks_reference(self) -> bool:
        """Whether the model's rows lack a level that the other models measure from."""
        return "reference" in self.notes.split(", ")

    def against(self, references: Mapping[str, Any]) -> "Result":
        """This result with these reference levels. What depends on one that the model's rows lack is NaN."""
        if self.coding is None:
            return self
        given = against(references, *self.coding) if references else None
        if given is None:
            return replace(self, coding=None)
        position = {name: j for j, name in enumerate(self.names)}
        chosen = [position.get(name, -1) if is_given else -1 for name, is_given in given.items()]
        return replace(
            self,
            names=list(given),
            estimates=np.append(self.estimates, np.nan)[chosen],
            errors=np.append(self.errors, np.nan)[chosen],
            df=np.append(self.df, np.nan)[chosen],
            notes=", ".join(filter(None, (self.notes, "reference"))),
            is_stacked=False,
            covariance=None,
            coding=None,
        )


def _without_rows(estimate: FittedModel) -> FittedModel:
    """The fit with its errors, and nothing that holds its rows."""
    if estimate.training is None:
        return estimate
    errors = Computed(
        estimate.joint_covariance, "as in the whole fit", estimate.df.usual, estimate.is_robust, estimate.df.own
    )
    return replace(estimate, training=None, known=known_errors(errors, estimate.scale), find_limit=None)


def listed_codes(notes: Sequence[Note]) -> str:
    """The codes of these notes, as the `notes` column gives them."""
    return ", ".join(dict.fromkeys(note.code for note in notes if note.code not in UNLISTED))
