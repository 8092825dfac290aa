"""What an estimator of the covariance must give, and the one that trusts the model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from countfit.design.design import Design
from countfit.latent.state import FitState
from countfit.notes import Note
from countfit.numerics.types import Array


class Covariance(ABC):
    """An estimator of the covariance of a fit's free parameters."""

    # Whether it holds where the family's variance doesn't.
    is_robust: ClassVar[bool] = False

    @abstractmethod
    def matrix(self, fit: FitState) -> Array:
        """The covariance, of the shape of `fit.bread`."""

    @abstractmethod
    def in_words(self) -> str:
        """The end of the sentence "Standard errors are ..."."""

    def df(self, fit: FitState) -> float | None:
        """The degrees of freedom of the t distribution in tests and intervals; None for the normal."""
        return fit.df_resid if fit.scale_is_estimated else None

    def check(self, design: Design) -> list[Note]:
        """Refuse a design that can't support this estimator, or return the notes on one that barely does."""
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
