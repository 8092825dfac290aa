"""The series that get a colour each in a plot: groups of rows, a multinomial's levels, and several models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from countfit.design.rows import Block
from countfit.errors import OptionError
from countfit.families.outcome import product
from countfit.inference.labels import fit_labels
from countfit.model.fitted import FittedModel
from countfit.numerics.types import Array
from countfit.plots import style
from countfit.plots.observations import Observations

# A fit with its name in a legend.
Model = tuple[str, FittedModel]
# Sums over the same rows agree within this relative error, in whatever blocks they were added up.
SAME_TOTAL = 1e-9


@dataclass(frozen=True)
class Series:
    """The rows that share a colour, with their label. `level` picks one of a multinomial's response levels."""

    label: str
    rows: Array
    level: int | None = None

    def of(self, values: Array) -> Array:
        """This series' share of values that are by row, or by level and row."""
        return np.asarray((values if self.level is None else values[self.level])[self.rows])


def series_of(sample: Observations, by: str | None) -> list[Series]:
    """A series for each level of `by` or of a multinomial's response; otherwise one of all the rows."""
    every = np.arange(sample.rows.count)
    if levels := sample.family.categories:
        if by is not None:
            raise OptionError("A multinomial has a colour for each response level, so by= can't be used with it.")
        style.require_few(len(levels), "response levels")
        return [Series(str(level), every, j) for j, level in enumerate(levels)]
    if by is None:
        return [Series("", every)]
    group = sample.variable(by, as_levels=True)
    assert group.levels is not None
    style.require_few(len(group.levels), f"levels of {by!r}")
    name = style.short(by, 14)
    return [Series(f"{name} = {level}", np.flatnonzero(group.values == j)) for j, level in enumerate(group.levels)]


def named(estimates: Sequence[FittedModel], labels: Sequence[str] | None = None) -> list[Model]:
    """Each model with its name for a legend: the user's label, or one that says how it differs from the others."""
    style.require_few(len(estimates), "models")
    if labels is None:
        labels = fit_labels(estimates)
    elif isinstance(labels, str) or len(labels) != len(estimates):
        raise OptionError(f"labels must be a list with one name for each of the {len(estimates)} fits.")
    return list(zip(map(str, labels), estimates, strict=True))


def require_same_data(models: Sequence[Model]) -> None:
    """Raise unless the models were fitted to the same data, as they must be to share a picture of it."""

    def totals(block: Block) -> Array:
        obs = block.outcome
        weights = product(obs.multiplier, np.ones(len(block)))
        return np.array([weights.sum(), weights @ obs.y, weights @ obs.y**2])

    if len(models) > 1:
        first, *others = (estimate.rows.fold(totals) for _, estimate in models)
        if not all(np.allclose(first, other, rtol=SAME_TOTAL, atol=0) for other in others):
            raise OptionError("The fits differ in their rows, response or weights. Fit them all to the same data.")
