"""The corrections of the models that a batch has settled, made without fitting them again.

Each model is given its own rows, so the corrections of `cf.fit` decide for themselves. Only the sums behind the
default Poisson's robust errors are taken for the whole stack.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from countfit.families import Family
from countfit.families.outcome import product
from countfit.latent.fitter import Fitter
from countfit.model.corrections import corrected
from countfit.model.corrections.few_clusters import few_clusters
from countfit.model.corrections.robust import robust
from countfit.model.corrections.threshold import matters
from countfit.model.covariance.base import Computed
from countfit.model.covariance.sandwich import Sandwich
from countfit.model.fitted import FittedModel, Training, Uncertainty
from countfit.model.many.batch import Settled
from countfit.model.many.models import Batch
from countfit.numerics.types import Array
from countfit.solver import starts
from countfit.solver.batched import Stack
from countfit.solver.newton_run import Scales
from countfit.solver.problem import Problem
from countfit.solver.subspace import Subspace

# Nearer to one, 1 - leverage loses digits and a row may be fitted exactly, which is left to the model's own sandwich.
MOST_LEVERAGE = 0.99


class RobustSums(NamedTuple):
    """For each model, the `meat` (P, P) of HC3, whether that `is_accurate`, and whether it `may_have_few_rows` for
    some coefficient, in the sense of the `jackknife` correction.
    """

    meat: Array
    is_accurate: Array
    may_have_few_rows: Array


@dataclass(frozen=True, eq=False)
class StackCorrections:
    """The corrections of the `settled` models of a batch, by their position in its `stack`."""

    batch: Batch
    stack: Stack
    settled: dict[int, Settled]

    def of(self, position: int, estimate: FittedModel) -> FittedModel | None:
        """The fit at this position with its corrections; None if it has to be fitted alone."""
        # A zero part is judged at the centre of the model's own rows, and the batch has that of all the rows.
        if self.batch.first_rows is None or self.batch.family.has_zero_part:
            return None
        estimate = self._with_rows(estimate, position, self.batch.first_rows[position])
        if estimate.options.family is not None:
            return corrected(estimate)
        if (found := robust(estimate, estimate.requested)) is None:
            return estimate
        sandwich, note = found
        sums = self._robust_sums
        if sandwich != Sandwich("HC3") or not sums.is_accurate[position]:
            return corrected(estimate)
        covariance = estimate.bread @ sums.meat[position] @ estimate.bread
        estimator = Computed(covariance, sandwich.in_words(), sandwich.df(estimate), is_robust=True)
        uncertainty = Uncertainty(estimator, (note,))
        if sums.may_have_few_rows[position] and (better := few_clusters(estimate, estimator)):
            uncertainty = Uncertainty(better[0], (note, better[1]))
        known = {**estimate.known, "uncertainty": uncertainty, "joint_covariance": covariance}
        return replace(estimate, known=known)

    def _with_rows(self, estimate: FittedModel, position: int, first_row: int) -> FittedModel:
        """The fit of one model, with its rows under the batch's design."""
        optimum = self.settled[position].optimum
        family = estimate.family
        used = self.stack.used[position].nonzero()[0]
        cells = position * self.stack.used.shape[1] + used
        obs = self.stack.outcome.take(cells)
        rows = self.batch.rows.take(first_row + used).with_outcome(obs)
        offsets = [None if offset is None else offset[cells] for offset in self.stack.offsets]
        # A settled model has no aliased column, which spares the search for them in `Problem.prepare`.
        problem = Problem(
            [rows],
            family,
            self._subspace,
            estimate.aliased,
            estimate.aliases,
            Scales.of(rows, family, obs),
            starts.constants(family, obs, offsets),
            starts.typical_size(family, obs),
        )
        return replace(estimate, training=Training(None, Fitter(problem, estimate.options.settings), optimum))

    @cached_property
    def _subspace(self) -> Subspace:
        return Subspace.whole(self.batch.rows.design)

    @cached_property
    def _robust_sums(self) -> RobustSums:
        design = self.batch.rows.design
        positions = np.array(sorted(self.settled))
        free = np.array([self.settled[j].estimate.free for j in positions])
        sums = robust_sums(self.batch.family, self.stack.take(positions), free, design.from_user(np.eye(design.size)))
        # A model that isn't settled is never looked up, so it may have any other's.
        place = np.minimum(np.searchsorted(positions, np.arange(len(self.stack.used))), len(positions) - 1)
        return RobustSums(*(each[place] for each in sums))


@np.errstate(all="ignore")
def robust_sums(family: Family, stack: Stack, free: Array, contrasts: Array) -> RobustSums:
    """The sums for a family with one predictor, at its maxima `free` (B, P). `contrasts` give the user's coefficients.

    The degrees of freedom are a lower bound on those of `jackknife.moments`, which leaves out the light pairs of rows.
    """
    obs = stack.outcome
    shape = stack.used.shape
    matrix = stack.matrices[0]
    eta = stack.predictors(free)
    expected = family.expected_held(obs, eta)[0, 0]
    inverse = np.linalg.inv(stack.sums({(0, 0): expected})[2])
    weights = np.broadcast_to(product(-expected, obs.precision), stack.used.size).reshape(shape)
    # How far a unit of each row's score moves the coefficients.
    moves = inverse @ matrix
    leverages = weights * (moves * matrix).sum(axis=1)
    gains = 1 / (1 - leverages)
    scores = family.derivatives(obs, eta, 1)[0,]
    meat = stack.sums({(0, 0): -product((scores * gains.ravel()) ** 2, obs.precision)})[2]

    least_df = np.full(len(free), np.inf)
    for contrast in contrasts:
        own = weights * (contrast @ moves) ** 2 * gains
        spread = inverse @ stack.sums({(0, 0): expected * (own * gains).ravel()})[2]
        mean = stack.totals(product(own.ravel(), obs.freq))
        within = stack.totals(product((own**2 * (1 - (leverages * gains) ** 2)).ravel(), obs.freq))
        least_df = np.minimum(least_df, mean**2 / (within + (spread * spread.mT).sum(axis=(1, 2))))
    return RobustSums(meat, leverages.max(axis=1) < MOST_LEVERAGE, matters(np.ones(len(free)), least_df, None))
