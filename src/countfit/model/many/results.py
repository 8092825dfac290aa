"""What `fit_many` keeps of each model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from countfit.design.design import Design
from countfit.design.screening import REASONS
from countfit.families import Family
from countfit.model.fitted import FittedModel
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
    # What the coefficients mean, until that has been made the same for all the models.
    coding: tuple[Design, Family] | None = None

    @classmethod
    def of(cls, estimate: FittedModel, is_stacked: bool = False) -> "Result":
        """The result of a fitted model."""
        shown = estimate.shown
        numbers = {name: getattr(estimate, name) for name in STATISTICS}
        numbers |= {name: value for name, (value, _) in estimate.parameters.items()}
        return cls(
            [estimate.names[j] for j in shown],
            estimate.coefficients[shown],
            estimate.errors[shown],
            estimate.df.each[shown],
            numbers,
            listed_codes(estimate.notes),
            estimate.corrections,
            is_stacked,
            coding=(estimate.design, estimate.family),
        )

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
            coding=None,
        )


def listed_codes(notes: Sequence[Note]) -> str:
    """The codes of these notes, as the `notes` column gives them."""
    return ", ".join(dict.fromkeys(note.code for note in notes if note.code not in UNLISTED))
