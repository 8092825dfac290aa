"""A fit's corrections in a model file, with the degrees of freedom that its tests and intervals then need."""

from dataclasses import asdict
from typing import Any

from countfit.entries import Entry
from countfit.model.covariance.base import Computed
from countfit.model.extra_spread import SPREAD_FAMILIES, ExtraSpread, spread_of
from countfit.model.fitted import FittedModel, Uncertainty
from countfit.notes import Note
from countfit.numerics.types import Array


def write_corrections(estimate: FittedModel) -> dict[str, Any] | None:
    """The section of a model file, or None for a fit that has the textbook's numbers."""
    spread = spread_of(estimate)
    if not estimate.corrections and spread is None:
        return None
    estimator = estimate.estimator
    return {
        "notes": [asdict(note) for note in estimate.corrections],
        "errors": estimator.in_words(),
        "robust": estimator.is_robust,
        "df": estimate.df.usual,
        "df_test": estimate.df.own,
        "spread": None if spread is None else {"family": spread.name, "alpha": spread.alpha},
    }


def read_corrections(entry: Entry, covariance: Array, size: int) -> Uncertainty:
    """The uncertainty of a model with `size` coefficients and this saved covariance."""
    df = entry["df"].number() if entry["df"] else None
    own = entry["df_test"].array(size, finite=False) if entry["df_test"] else None
    if own is not None and (own <= 0).any():
        raise entry["df_test"].damaged("must be positive")
    estimator = Computed(covariance, entry["errors"].text(), df, entry["robust"].flag(), own)
    return Uncertainty(estimator, read_notes(entry["notes"]))


def read_spread(entry: Entry) -> ExtraSpread | None:
    """The distribution of new counts, where it isn't the family's."""
    if not entry:
        return None
    if not entry["family"]:
        return ExtraSpread(None)
    spread = ExtraSpread(entry["family"].text(), float(entry["alpha"].array()))
    if spread.name not in SPREAD_FAMILIES or spread.alpha <= 0:
        raise entry.damaged("must be a negative binomial with a positive alpha")
    return spread


def read_notes(entry: Entry) -> tuple[Note, ...]:
    return tuple(Note(note["code"].text(), note["message"].text()) for note in entry)
