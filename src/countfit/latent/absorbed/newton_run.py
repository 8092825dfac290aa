"""Newton's method on the coefficients and the effects together, which are joined in one vector."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from countfit.latent.absorbed.grouped_rows import FINE, ROUGH, GroupedRows, LevelSums, SchurComplement
from countfit.numerics.types import Array
from countfit.solver import newton
from countfit.solver.accumulate import Sums
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton import Iterate, StepScaling
from countfit.solver.newton_run import RELATIVE_STRICTNESS, Scales

GLANCED_ROWS = 3_000


class AbsorbedNewtonRun:
    """The effects are those of the panel's blocks; `likelihood` is an ordinary one, without them."""

    gathered: LevelSums

    def __init__(self, grouped: GroupedRows, likelihood: Likelihood, scales: Scales) -> None:
        self.grouped = grouped
        self.likelihood = likelihood
        self._free = len(likelihood.subspace)
        self._eliminated: SchurComplement | None = None
        count = grouped.rows.count
        scaling_sample = (
            grouped if count <= GLANCED_ROWS else grouped.take(np.arange(GLANCED_ROWS) * count // GLANCED_ROWS)
        )
        self.scaling = scaling = replace(scales, scaling_sample=scaling_sample.blocks).scaling(likelihood)
        if not scaling.sensitivity.all() and scaling_sample is not grouped:
            self.scaling = scaling = replace(scales, scaling_sample=grouped.blocks).scaling(likelihood)
        has_units = likelihood.family.link.has_units
        ones = np.ones(grouped.levels.factors.size)
        reach = ones * (RELATIVE_STRICTNESS / likelihood.unit if has_units else 1.0)
        self._joint = StepScaling(
            np.append(scaling.sensitivity, reach),
            np.append(scaling.cap_units, ones * (not has_units)),
            scaling.loglik_scale,
        )

    def iterates(self, free: Array, effects: Array) -> Iterator[Iterate]:
        return newton.iterates(self._objective, np.append(free, effects), self._joint, stepper=self._step)

    def split(self, joined: Array) -> tuple[Array, Array]:
        return joined[: self._free], joined[self._free :]

    def refined(self) -> SchurComplement:
        """The last iterate's equations, solved well enough for standard errors."""
        return self.gathered.eliminated(FINE, self._eliminated)

    def _objective(self, joined: Array) -> Sums:
        self.gathered = self.grouped.gather(self.likelihood.subspace, *self.split(joined), self.likelihood.terms)
        sums = self.gathered.sums
        return sums._replace(gradient=np.append(sums.gradient, self.gathered.by_level[1]))

    def _step(self, joined: Array, sums: Sums, scaling: StepScaling) -> Iterate:
        """From the point that was evaluated last."""
        self._eliminated = left = self.gathered.eliminated(ROUGH, self._eliminated)
        inner = newton.newton_step(self.split(joined)[0], left.sums, self.scaling)
        step = np.append(inner.step, left.step - np.dot(inner.step, left.slopes))
        size = float(np.abs(step * scaling.sensitivity).max())
        return Iterate(joined, sums, step, inner.decrement + left.decrement, size, inner.factor)
