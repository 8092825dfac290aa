"""Newton's method on the coefficients and the effects together, which are joined in one vector."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from countfit.latent.absorbed.grouped_rows import GroupedRows, LevelSums, SchurComplement
from countfit.latent.absorbed.tolerances import COVARIANCE_ACCURACY, STEP_ACCURACY
from countfit.numerics.types import Array
from countfit.solver import newton
from countfit.solver.accumulate import Sums
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton import Iterate, StepScaling
from countfit.solver.newton_run import RELATIVE_STRICTNESS, Scales

# The number of rows that show how large each column gets.
SCALING_ROWS = 3_000


class AbsorbedNewtonRun:
    """Newton's iterates for the coefficients and the effects, whose steps eliminate the effects.

    The effects go with the columns of `grouped.blocks`. `likelihood` is an ordinary one, without them.
    A run that `holds_coefficients` moves only the effects.
    """

    level_sums: LevelSums

    def __init__(
        self, grouped: GroupedRows, likelihood: Likelihood, scales: Scales, holds_coefficients: bool = False
    ) -> None:
        self._holds_coefficients = holds_coefficients
        self.grouped = grouped
        self.likelihood = likelihood
        self._free = len(likelihood.subspace)
        self._complement: SchurComplement | None = None
        count = grouped.rows.count
        scaling_sample = (
            grouped if count <= SCALING_ROWS else grouped.take(np.arange(SCALING_ROWS) * count // SCALING_ROWS)
        )
        scaling = replace(scales, scaling_sample=scaling_sample.blocks).scaling(likelihood)
        if not scaling.sensitivity.all() and scaling_sample is not grouped:
            scaling = replace(scales, scaling_sample=grouped.blocks).scaling(likelihood)
        self.scaling = scaling
        has_units = likelihood.family.link.has_units
        ones = np.ones(grouped.levels.factors.size)
        sensitivity = ones * (RELATIVE_STRICTNESS / likelihood.unit if has_units else 1.0)
        self._joint = StepScaling(
            np.append(scaling.sensitivity, sensitivity),
            np.append(scaling.cap_units, np.zeros_like(ones) if has_units else ones),
            scaling.loglik_scale,
        )

    def iterates(self, free: Array, effects: Array) -> Iterator[Iterate]:
        return newton.iterates(self._objective, np.append(free, effects), self._joint, stepper=self._step)

    def split(self, joined: Array) -> tuple[Array, Array]:
        """The free coefficients and the effects."""
        return joined[: self._free], joined[self._free :]

    def refined(self) -> SchurComplement:
        """The last iterate's equations, solved well enough for standard errors."""
        return self.level_sums.schur_complement(COVARIANCE_ACCURACY, self._complement)

    def _objective(self, joined: Array) -> Sums:
        self.level_sums = self.grouped.level_sums(self.likelihood.subspace, *self.split(joined), self.likelihood.terms)
        sums = self.level_sums.sums
        return sums._replace(gradient=np.append(sums.gradient, self.level_sums.by_level[1]))

    def _step(self, joined: Array, sums: Sums, scaling: StepScaling) -> Iterate:
        """The Newton step from the point that was evaluated last."""
        self._complement = complement = self.level_sums.schur_complement(STEP_ACCURACY, self._complement)
        free = self.split(joined)[0]
        if self._holds_coefficients:
            inner = Iterate(free, complement.sums, np.zeros(len(free)), 0.0, 0.0, None)
        else:
            inner = newton.newton_step(free, complement.sums, self.scaling)
        step = np.append(inner.step, complement.step - np.dot(inner.step, complement.slopes))
        size = float(np.abs(step * scaling.sensitivity).max())
        return Iterate(joined, sums, step, inner.decrement + complement.decrement, size, inner.factor)
