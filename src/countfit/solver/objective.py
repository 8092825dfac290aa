"""The objective that Newton's method maximizes: a log-likelihood, plus any penalty."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.families.outcome import product
from countfit.families.totals import is_poisson
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array
from countfit.solver.accumulate import Sums, accumulate_with
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton import Objective


class PenaltyTerms(NamedTuple):
    """A smooth penalty on one design, as the solver sees it.

    `at(point)` is what it adds to the log-likelihood at the solver's P coefficients, with the gradient and the
    information. `penalized` (P,) marks the coefficients that it keeps finite and unique.
    """

    at: Callable[[Array], Sums]
    penalized: Array


class PoissonObjective:
    """The log-likelihood of a Poisson model with the log link, whose passes also give Pearson's X2.

    A default fit checks its dispersion, which would otherwise take a pass of its own.
    """

    def __init__(self, rows: Rows, likelihood: Likelihood) -> None:
        self._rows = rows
        self._likelihood = likelihood
        self._last: Array | None = None
        self._pearson = np.nan

    @staticmethod
    def suits(likelihood: Likelihood) -> bool:
        return is_poisson(likelihood.family) and likelihood.family.link.name == "log" and not likelihood.limit

    def __call__(self, free: Array) -> Sums:
        likelihood = self._likelihood
        sums, self._pearson = accumulate_with(_pearson, self._rows, likelihood.subspace, free, likelihood.terms)
        self._last = free
        return sums

    def pearson_at(self, free: Array) -> float:
        """X2 at this point if it was the last to be evaluated, and otherwise NaN."""
        return self._pearson if free is self._last else np.nan


def _pearson(block: Block, jet: Jet) -> float:
    """A block's X2. Under a canonical link, a squared slope over the curvature is the squared Pearson residual."""
    return -float(jet[(0,)].dot(product(jet[(0,)] / jet[0, 0], block.outcome.multiplier)))


def objective_of(rows: Rows, likelihood: Likelihood, penalty: PenaltyTerms | None, expected: bool = False) -> Objective:
    """The penalized log-likelihood as a function of the free coefficients, with either information."""
    loglik = partial(likelihood.evaluate, rows, expected=expected)
    if penalty is None:
        return loglik
    subspace = likelihood.subspace

    def penalized(free: Array) -> Sums:
        own = loglik(free)
        added = penalty.at(subspace.point(free))
        return Sums(
            own.value + added.value,
            own.gradient + subspace.to_free(added.gradient),
            own.information + subspace.to_free(subspace.to_free(added.information).T),
        )

    return penalized
