"""The questions that a fitted model puts to its latent effects, with the answers of a model that has none."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, NoReturn, TypeAlias

import numpy as np
import pandas as pd

from countfit.data.table import Table
from countfit.design.design import Design
from countfit.design.prepare import new_rows
from countfit.design.rows import Block, MemoryRows, Rows
from countfit.design.spec import Spec
from countfit.errors import OptionError
from countfit.families import Outcome
from countfit.latent.state import FitState
from countfit.latent.working_variance import WorkingVariance
from countfit.notes import Note
from countfit.numerics.types import Array, PerRow
from countfit.solver import statistics
from countfit.solver.constrained import score_sums
from countfit.solver.cox_reid import JointLikelihood, RowLikelihood
from countfit.solver.leverage import Leverage, variance_by_row
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum
from countfit.solver.profile_bound import AboutMaximum
from countfit.solver.scores import RowScores, Scores
from countfit.solver.subspace import Subspace

# The delta-method variance of a per-row quantity, from its slope in each predictor. The last argument is its slope
# in `Latent.unseen_variance`, if it has one.
RowVariance: TypeAlias = Callable[[Block, Mapping[int, PerRow], Array | None], Array]
# What `Latent.points` is under expectation propagation, which has no nodes for the effects.
PROPAGATION = -1


class VarianceSample(NamedTuple):
    """The rows or groups that a variance is estimated from: their number, and what those `units` are called.

    The `coefficients` take a degree of freedom each, and the variance's `parameters` share the rest. The times
    of a series, which `is_serial` marks, tell less than their number suggests.
    """

    size: float
    coefficients: int
    units: str
    parameters: int = 1
    is_serial: bool = False

    @property
    def left(self) -> float:
        return self.size - self.coefficients

    @property
    def is_exhausted(self) -> bool:
        """Whether the coefficients leave nothing to estimate the variance from."""
        return self.left < 1

    @property
    def df(self) -> float:
        return max(self.left / self.parameters, 1.0)


class IncidentalBias(NamedTuple):
    """What shows the bias that estimated effects give to the other parameters.

    `outcome` is that of the rows that aren't at a limit, which have `observations_per_level`. `gradient(scale)` is that
    of the term that takes the bias out, where the responses vary `scale` times as much as the family says.
    """

    outcome: Outcome
    observations_per_level: float
    gradient: Callable[[float], Array]


class Latent:
    """The fitted latent effects of a model. This base class is none; each kind overrides what differs for it."""

    # Its section in a model file.
    section: ClassVar[str] = ""
    # As in "Poisson regression with random effects"; empty if the model's name needs no addition.
    qualifier: ClassVar[str] = ""
    # Why a column may be aliased.
    aliasing: ClassVar[str] = "is empty, or a combination of earlier ones"
    # Whether the fit took a finer approximation than the default, which failed.
    is_rescued = False
    # Which random effects a new row gets, as `predict` documents it.
    group = "known"

    def __bool__(self) -> bool:
        return bool(self.section)

    # The fit as a whole

    @property
    def parameter_count(self) -> float:
        """How many parameters the effects add in AIC."""
        return 0

    @property
    def df_taken(self) -> float:
        """How many residual degrees of freedom the effects take."""
        return 0

    def df_left(self, fit: FitState) -> float:
        """What a sum of squared Pearson residuals should come to."""
        return fit.df_resid

    def varying_nobs(self, fit: FitState) -> float:
        """The observations that `df_left` is a share of."""
        return fit.nobs

    def is_interior(self, fit: FitState) -> bool:
        """Whether the coefficients are at an ordinary maximum: finite, unique and off every boundary."""
        return not fit.likelihood.has_limit

    def loglik(self, fit: FitState) -> float:
        """The log-likelihood, with all its constants."""
        return statistics.loglik(fit.rows, fit.likelihood, fit.free, fit.deviance if fit.family.free_scale else None)

    def null_deviance(self, fit: FitState) -> float | None:
        """The deviance of the model with only intercepts, if that can be compared with this one's."""
        return statistics.null_deviance(fit.problem, fit.likelihood, fit.free)

    def notes(self, fit: FitState) -> list[Note]:
        """What must be said about the effects after a fit."""
        return []

    def write(self, fit: FitState) -> dict[str, Any]:
        """The content of `section`."""
        return {}

    # Uncertainty

    def information(self, optimum: Optimum) -> Array:
        """The observed information in the free coefficients, followed by any variance parameters."""
        return optimum.information

    def linearized(self, fit: FitState) -> Likelihood:
        """The likelihood for scores and informations, along which any effects follow the coefficients."""
        return fit.likelihood

    def scores(self, fit: FitState) -> Scores:
        """The scores, in the parameters of `information`."""
        return RowScores(fit.rows, fit.linearized, fit.free)

    def information_columns(self, fit: FitState) -> tuple[Likelihood, Subspace]:
        """Two sets of columns whose weighted product over a cluster's rows is that cluster's information."""
        return fit.linearized, fit.linearized.subspace

    def information_without(self, key: str, cluster: int) -> Array | None:
        """The expected information without one cluster, if the effects make it more than a sum over the other rows."""
        return None

    def effective_clusters(self, fit: FitState, contrasts: Array) -> Array | None:
        """How many equal clusters would carry each contrast (q, F), if the effects know a quicker way than the rows."""
        return None

    def joint_likelihood(self, fit: FitState, likelihood: Likelihood, free: Array) -> JointLikelihood:
        """This likelihood of the fit's rows with any variance parameters added, to be started from `free`."""
        return RowLikelihood(fit.rows, likelihood, free, fit.problem.scales.scaling(likelihood))

    def variance_samples(self, fit: FitState) -> list[VarianceSample]:
        """The groups that each variance of random effects is estimated from."""
        return []

    def unrestricted_score(self, fit: FitState) -> tuple[Array, Array]:
        """At a fit under a hypothesis, the gradient and information in all the directions of `problem.subspace`."""
        return score_sums(fit.rows, fit.optimum, fit.problem.subspace)[1:]

    def about_maximum(self, fit: FitState) -> AboutMaximum | None:
        """The log-likelihood near its maximum, in the parameters of `information`, for one search from there.

        It is None where only refits can be trusted.
        """
        return lambda move: fit.likelihood.evaluate(fit.rows, fit.free + move)

    def leverage(self, fit: FitState) -> Leverage:
        return Leverage.at(fit.rows, fit.likelihood, fit.free, fit.penalty.precisions(fit.likelihood.subspace))

    def row_variance(self, fit: FitState) -> RowVariance:
        subspace = fit.linearized.subspace
        return partial(_from_coefficients, subspace, subspace.spread(fit.covariance))

    @property
    def gradient_size(self) -> int:
        """The length of `RowEffects.gradient`."""
        return 0

    def variances(self, fit: FitState, in_free: Array, in_effects: Array) -> Array:
        """The delta-method variances of quantities with these gradients, one in each row."""
        return np.asarray(np.einsum("qf,qf->q", in_free @ fit.covariance, in_free))

    # New rows

    def new_rows(self, design: Design, spec: Spec, table: Table) -> MemoryRows:
        """New data under the fit's design."""
        return new_rows(design, spec, table)

    def non_estimable(self, fit: FitState, block: Block) -> Array:
        """(K, m): the new rows whose predictor depends on estimates that the data don't determine."""
        found = np.zeros((len(block.matrices), len(block)), dtype=bool)
        for cone in filter(None, (fit.likelihood.limit, fit.aliases)):
            found |= cone.undetermined(fit.design, block)
        return found

    def for_typical_group(self, fit: FitState) -> Likelihood:
        """The likelihood that effects and means are computed from."""
        return fit.likelihood

    # Simulation

    def simulate(self, fit: FitState, rows: Rows, rng: np.random.Generator, n: int) -> Array:
        """(n, rows): responses drawn from the fitted model, as the family sees them."""
        likelihood = fit.likelihood
        scale = fit.scale

        def draw(block: Block, own: np.random.Generator) -> list[Array]:
            eta = likelihood.predictors(block, fit.free)
            return [likelihood.family.sample(block.outcome, eta, own, scale) for _ in range(n)]

        return draws_by_block(rows, rng, draw)

    def simulate_for_check(self, fit: FitState, rows: MemoryRows, rng: np.random.Generator) -> Array:
        """One set of responses for the reference distribution of a check."""
        return np.asarray(self.simulate(fit, rows, rng, 1)[0])

    def biases_checks(self, fit: FitState) -> bool:
        """Whether the error of the estimated effects would shift a simulated reference."""
        return False

    def with_drawn_effects(self, fit: FitState, rng: np.random.Generator) -> Likelihood:
        """The likelihood with any random effects drawn given the rows. Their modes follow the rows too closely."""
        return fit.likelihood

    def resampled_levels(self) -> dict[str, int]:
        """The key and size of a grouping whose levels a bootstrap should keep whole."""
        return {}

    # GEE

    @property
    def working_variance(self) -> WorkingVariance | None:
        """What a GEE has in place of a likelihood; None for any other model."""
        return None

    def qic(self, fit: FitState) -> float | None:
        """Pan's (2001) quasi-likelihood information criterion."""
        return None

    # Absorbed effects

    def effects_fitted_to(self, weights: Array) -> Callable[[Array], Array]:
        """The function that gives the effects' least-squares fit (q, rows) to values, from those times the weights."""
        return np.zeros_like

    @property
    def finite_rank(self) -> int:
        """The part of `df_taken` that the rows that aren't at a limit give up."""
        return 0

    def rank_across(self, fit: FitState, clusters: Sequence[str]) -> int:
        """The part of `df_taken` that isn't nested in one of these groupings."""
        return 0

    def incidental_bias(self, fit: FitState) -> IncidentalBias | None:
        """The bias from the effects' errors, if this family has one that `Fitter.without_bias` can take out."""
        return None

    def absorbed_effects(self, fit: FitState) -> dict[str, pd.Series]:
        raise OptionError("This fit has no absorbed effects. Name their columns in absorb=.")

    # Random effects

    @property
    def deviations(self) -> dict[str, float]:
        """The standard deviation of each random column, by its label."""
        return {}

    @property
    def correlations(self) -> pd.DataFrame | None:
        """The correlations between the random columns."""
        return None

    @property
    def rhos(self) -> dict[str, float]:
        """The correlation over one step of each `ar1` term, by its label."""
        return {}

    @property
    def groupings(self) -> dict[str, int]:
        """The number of levels of each grouping with random effects, by its label."""
        return {}

    @property
    def points(self) -> int:
        """The quadrature points of the marginal likelihood: 1 for Laplace's approximation, and 0 if it is exact.

        It may also be `PROPAGATION`.
        """
        return 0

    @property
    def takes_quadrature(self) -> bool:
        """Whether the random effects could be integrated out by quadrature, one level at a time."""
        return False

    @property
    def variance_components(self) -> frozenset[str]:
        """Keys of the random effects' variances and covariances; those of variances start with "var"."""
        return frozenset()

    @property
    def has_infinite_effects(self) -> bool:
        return False

    def serial_df(self, fit: FitState, contrasts: Array) -> Array:
        """The df that the error of the fit's own variances and rhos leaves these functions (q, F)."""
        return np.full(len(contrasts), np.inf)

    @property
    def is_propagated(self) -> bool:
        return self.points == PROPAGATION

    @property
    def approximation(self) -> str:
        """The name of the method that integrates over any random effects."""
        names = {1: "Laplace's approximation", PROPAGATION: "expectation propagation"}
        return names.get(self.points, f"{self.points}-point adaptive quadrature")

    @property
    def is_refined(self) -> bool:
        """Whether a check showed that the usual approximation of the likelihood was too rough."""
        return False

    @property
    def integrated_columns(self) -> int:
        """The number of random columns in the grouping that takes quadrature, or would."""
        return 0

    def affords(self, points: int) -> bool:
        """Whether a refit with this many quadrature points is within the limits of time and memory."""
        return True

    def shared_points(self, others: Sequence["Latent"]) -> int:
        """The `points` with which this fit's likelihood can be compared with those of the others."""
        return self.points

    def component_table(self, fit: FitState, critical: float) -> dict[str, list[float]]:
        """Each standard deviation, then each correlation, with its error and its interval at this critical value."""
        return {}

    def least_log_scale(self, fit: FitState) -> float | None:
        """Where the effects can take all of the rows' variance, the logarithm of the scale that stands for zero."""
        return None

    def deviation_step(self, column: int) -> float:
        """A change in this random column's standard deviation that moves the predictors noticeably."""
        _refuse("The profile of a standard deviation")

    def moved_deviation(self, column: int, move: Array) -> tuple[float, Array]:
        """This random column's standard deviation after a move of the parameters of `information`, and its slopes."""
        _refuse("The profile of a standard deviation")

    def level_effects(self, kind: str) -> dict[str, pd.DataFrame]:
        """For each grouping, its levels' conditional modes ("estimate") or their errors ("std_error")."""
        _refuse("ranef()")

    def for_group(self, fit: FitState, group: str, root: Array | None) -> tuple["Latent", Likelihood]:
        """The effects and the likelihood for rows whose group is "new", "either" or the "average".

        A `root` of the covariance of a new group's effects takes the place of the fitted one.
        """
        _refuse(f'group="{group}"')

    def unseen_variance(self, block: Block) -> Array:
        """(K, m): what the effects of new levels add to the variance of each predictor."""
        return np.zeros((len(block.matrices), len(block)))

    def require_random_effects(self, what: str) -> None:
        if not self.groupings:
            _refuse(what)


NO_LATENT = Latent()


def draws_by_block(
    rows: Rows, rng: np.random.Generator, draw: Callable[[Block, np.random.Generator], list[Array]]
) -> Array:
    """(draws, rows): what `draw` gives for each block. Each has a generator of its own, so threads change nothing."""
    entropy = int(rng.integers(2**62))
    return rows.collect(lambda block: np.array(draw(block, np.random.default_rng([entropy, block.start]))))


def _refuse(what: str) -> NoReturn:
    raise OptionError(f"{what} needs random effects, and this fit has none. Add one to the formula, as in (1 | g).")


def _from_coefficients(
    subspace: Subspace,
    by_slot: Mapping[tuple[int, int], Array],
    block: Block,
    slopes: Mapping[int, PerRow],
    in_variance: Array | None,
) -> Array:
    return variance_by_row(subspace.extend(block), by_slot, slopes)
