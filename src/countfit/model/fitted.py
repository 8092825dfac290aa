"""Where a fit ended, and the rows that led there: the state of an `FittedModel`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from countfit.data.table import Table
from countfit.design.design import Design
from countfit.design.memory import MemoryRows
from countfit.design.prepare import new_rows
from countfit.design.rows import Block, Rows, summed
from countfit.design.spec import Spec
from countfit.errors import DataError
from countfit.families import Eta, Family
from countfit.model.options import Options
from countfit.notes import Note
from countfit.numerics.types import Array
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum
from countfit.solver.recession import RecessionCone
from countfit.solver.solve import Solver

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Training:
    """What only a fit with its rows has."""

    data: Any
    solver: Solver
    optimum: Optimum


@dataclass(frozen=True, eq=False)
class Fitted:
    """The finite part is z in `likelihood.subspace`, and `likelihood.limit` has any directions of divergence.

    Arrays over the P coefficients include constant dispersion parameters; `shown` picks those of `coef`.
    Everything is computed on first use.
    """

    formula: str
    options: Options
    likelihood: Likelihood
    free: Array
    aliased: Array
    aliases: RecessionCone
    nobs: float
    iterations: int
    notes: tuple[Note, ...]
    training: Training | None

    @property
    def family(self) -> Family:
        return self.likelihood.family

    @property
    def design(self) -> Design:
        return self.likelihood.subspace.design

    @property
    def is_interior(self) -> bool:
        """Whether the maximum is an ordinary one: finite, unique and off every boundary."""
        return not self.likelihood.has_limit

    @property
    def has_latent_effects(self) -> bool:
        """Whether there are random or absorbed effects, so that the log-likelihood is no plain sum over the rows."""
        return type(self.likelihood) is not Likelihood

    def has_note(self, code: str) -> bool:
        return any(note.code == code for note in self.notes)

    # The rows

    @property
    def trained(self) -> Training:
        if self.training is None:
            raise DataError(
                "This needs the rows of the fit, which a model file doesn't hold. Supply them with "
                "cf.load(path, data=...); to predict for new rows, pass those."
            )
        self.training.solver.rows.verify()
        return self.training

    @property
    def rows(self) -> Rows:
        return self.trained.solver.rows

    def reading(self, columns: list[str]) -> Self:
        """The same fit, whose blocks' `source` has these further columns of the data."""
        solver = self.trained.solver
        if (rows := solver.rows.reading(columns)) is solver.rows:
            return self
        return replace(
            self, training=replace(self.trained, solver=replace(solver, subsamples=[*solver.subsamples[:-1], rows]))
        )

    def rows_of(self, spec: Spec, table: Table) -> MemoryRows:
        """New data under this fit's design."""
        return new_rows(self.design, spec, table)

    def fold(
        self,
        function: Callable[[Block, Eta], Result],
        combine: Callable[[Result, Result], Result] = summed,
        rows: Rows | None = None,
    ) -> Result:
        """Combine `function(block, eta)` over the training rows."""
        return (self.rows if rows is None else rows).fold(self._at_estimates(function), combine)

    def collect(self, function: Callable[[Block, Eta], Array], rows: Rows | None = None) -> Array:
        """`function(block, eta)` for every row, along the last axis."""
        return (self.rows if rows is None else rows).collect(self._at_estimates(function))

    def _at_estimates(self, function: Callable[[Block, Eta], Result]) -> Callable[[Block], Result]:
        likelihood = self.likelihood
        free = self.free
        return lambda block: function(block, likelihood.predictors(block, free))

    # The coefficients

    @cached_property
    def names(self) -> list[str]:
        return self.design.names(self.family)

    @cached_property
    def constants(self) -> list[int]:
        """The positions of the dispersion parameters that are constant, and so not among the coefficients."""
        return [self.design.spans[k].start for k in self.design.constant_dispersions]

    @cached_property
    def shown(self) -> Array:
        return np.array([j for j in range(self.design.size) if j not in self.constants], dtype=np.intp)

    @cached_property
    def coefficients(self) -> Array:
        """(P,), in the user's units: infinite where they diverge, and NaN where the data leave them open."""
        values = self.design.to_user(self.likelihood.subspace.point(self.free))
        if self.likelihood.active_tolerance:
            values[np.abs(values) < self.negligible] = 0.0
        if self.likelihood.limit:
            signs = self.likelihood.limit.signs(self.design)
            values[signs != 0] = signs[signs != 0] * np.inf
        values[self.aliased] = np.nan
        return values

    @property
    @np.errstate(all="ignore")
    def negligible(self) -> Array:
        """(P,): where rows are held on the edge of a link's domain, a coefficient below this is rounding."""
        return np.nan_to_num(
            self.likelihood.active_tolerance / (self.likelihood.limit.sizes * self.design.scales), posinf=0.0
        )

    def undetermined(self, block: Block) -> Array:
        """(K, m): the new rows whose predictor depends on estimates that the data leave open."""
        found = np.zeros((len(block.matrices), len(block)), dtype=bool)
        for limit in filter(None, (self.likelihood.limit, self.aliases)):
            found |= limit.undetermined(self.design, block)
        return found
