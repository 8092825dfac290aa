"""What an estimator of the covariance must give, and the one that trusts the model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from countfit.design.design import Design
from countfit.design.rows import Rows
from countfit.errors import OptionError
from countfit.latent.state import FitState
from countfit.notes import Note
from countfit.numerics.types import Array

if TYPE_CHECKING:
    from countfit.model.covariance.cluster_information import Leverages


class Covariance(ABC):
    """An estimator of the covariance of a fit's free parameters."""

    # Whether it holds where the family's variance doesn't.
    is_robust: bool = False
    # Whether its description and degrees of freedom come from what `on` finds, so that a model file must hold them.
    is_from_rows: bool = False
    # Whether it takes the scores about their mean, so that a false hypothesis doesn't swell it.
    is_centred: bool = False
    # Whether it allows for correlation between times, and for any among the rows of one time.
    is_along_time: bool = False
    # What it assumes in place of independent rows, as the end of "We assumed that ...".
    assumption: str = ""
    # The groupings within which rows may be correlated.
    keys: tuple[str, ...] = ()
    # (P,): each coefficient's own degrees of freedom, in place of `df`. NaN marks one that has no standard error.
    coefficient_df: Array | None = None
    # (R, R): a root of the covariance of a new group's random effects, if that isn't the one of maximum likelihood.
    new_group_root: Array | None = None

    @abstractmethod
    def matrix(self, fit: FitState) -> Array:
        """The covariance, of the shape of `fit.bread`."""

    @abstractmethod
    def in_words(self) -> str:
        """The end of the sentence "Standard errors are ..."."""

    def df(self, fit: FitState) -> float | None:
        """The degrees of freedom of the t distribution in tests and intervals; None for the normal."""
        return fit.df_scale if fit.scale_is_estimated else None

    def restricted_meat(self, fit: FitState, null: FitState) -> Array:
        """For a sandwich, the covariance of the score under a hypothesis. `fit` is `null` without its constraints."""
        raise OptionError('These errors have no score test of their own. Use method="lr" or "wald".')

    def counting(self, absorbed: int) -> "Covariance":
        """This estimator, with so many absorbed effects counted as coefficients in any factor that it has for those."""
        return self

    def jackknifed(self, fit: FitState, leverages: Sequence["Leverages"]) -> "tuple[Covariance, float] | None":
        """The CR3 form of an estimator that has one, given the leverages by each of the `keys`, or else by row.

        With it comes the ratio of its small-sample factor to this estimator's.
        """
        return None

    def on(self, rows: Rows) -> Self:
        """This estimator, with what it must know of the rows before they are fitted, such as their times."""
        return self

    def check(self, design: Design) -> None:  # noqa: B027
        """Refuse a design that can't support this estimator."""

    def cautions(self, design: Design) -> list[Note]:
        """The notes on a design that barely supports it, for a fit without corrections."""
        return []

    def notes(self, fit: FitState) -> list[Note]:
        """The notes that depend on the matrix."""
        return []


@dataclass(frozen=True)
class ModelBased(Covariance):
    """The inverse of an information, which `source` names, times the scale."""

    source: str

    def matrix(self, fit: FitState) -> Array:
        return fit.scale * fit.bread

    def in_words(self) -> str:
        return f"from {self.source}"


@dataclass(frozen=True, eq=False)
class Computed(Covariance):
    """A covariance that is already at hand, from a correction or a model file, with what describes it."""

    values: Array
    words: str
    usual_df: float | None
    is_robust: bool = False
    coefficient_df: Array | None = None
    new_group_root: Array | None = None

    @classmethod
    def of(cls, fit: FitState, estimator: Covariance) -> "Computed":
        """What this estimator gives for this fit."""
        words = estimator.in_words()
        return cls(estimator.matrix(fit), words, estimator.df(fit), estimator.is_robust, estimator.coefficient_df)

    def matrix(self, fit: FitState) -> Array:
        return self.values

    def in_words(self) -> str:
        return self.words

    def df(self, fit: FitState) -> float | None:
        return self.usual_df
