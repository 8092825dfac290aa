"""The objective that Newton's method maximizes: a log-likelihood, plus any penalty."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from countfit.design.rows import Rows
from countfit.numerics.types import Array
from countfit.solver.accumulate import Sums
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton import Objective


class PenaltyTerms(NamedTuple):
    """A smooth penalty on one design, as the solver sees it.

    `at(point)` is what it adds to the log-likelihood at the solver's P coefficients, with the gradient and the
    information. `penalized` (P,) marks the coefficients that it keeps finite and unique.
    """

    at: Callable[[Array], Sums]
    penalized: Array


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
