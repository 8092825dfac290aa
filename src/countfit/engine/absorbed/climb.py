"""Newton's method on the coefficients and the effects together, which are joined in one vector."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from countfit.engine import newton
from countfit.engine.absorbed.panel import FINE, ROUGH, Eliminated, Gathered, Panel
from countfit.engine.accumulate import Sums
from countfit.engine.climb import RELATIVE_STRICTNESS, Scales
from countfit.engine.newton import Gauge, Iterate
from countfit.engine.problem import Likelihood
from countfit.numerics.types import Array

GLANCED_ROWS = 3_000


class Climb:
    """The effects are those of the panel's blocks; `likelihood` is an ordinary one, without them."""

    gathered: Gathered

    def __init__(self, panel: Panel, likelihood: Likelihood, scales: Scales) -> None:
        self.panel = panel
        self.likelihood = likelihood
        self._free = len(likelihood.basis)
        self._eliminated: Eliminated | None = None
        count = panel.rows.count
        glance = panel if count <= GLANCED_ROWS else panel.take(np.arange(GLANCED_ROWS) * count // GLANCED_ROWS)
        self.gauge = gauge = replace(scales, glance=glance.blocks).gauge(likelihood)
        if not gauge.reach.all() and glance is not panel:
            self.gauge = gauge = replace(scales, glance=panel.blocks).gauge(likelihood)
        has_units = likelihood.family.link.has_units
        ones = np.ones(panel.levels.factors.size)
        reach = ones * (RELATIVE_STRICTNESS / likelihood.unit if has_units else 1.0)
        self._joint = Gauge(np.append(gauge.reach, reach), np.append(gauge.limited, ones * (not has_units)), gauge.tick)

    def iterates(self, z: Array, effects: Array) -> Iterator[Iterate]:
        return newton.iterates(self._objective, np.append(z, effects), self._joint, stepper=self._step)

    def split(self, joined: Array) -> tuple[Array, Array]:
        return joined[: self._free], joined[self._free :]

    def refined(self) -> Eliminated:
        """The last iterate's equations, solved well enough for standard errors."""
        return self.gathered.eliminated(FINE, self._eliminated)

    def _objective(self, joined: Array) -> Sums:
        self.gathered = self.panel.gather(self.likelihood.basis, *self.split(joined), self.likelihood.terms)
        sums = self.gathered.sums
        return sums._replace(gradient=np.append(sums.gradient, self.gathered.by_level[1]))

    def _step(self, joined: Array, sums: Sums, gauge: Gauge) -> Iterate:
        """From the point that was evaluated last."""
        self._eliminated = left = self.gathered.eliminated(ROUGH, self._eliminated)
        inner = newton.newton_step(self.split(joined)[0], left.sums, self.gauge)
        step = np.append(inner.step, left.step - np.dot(inner.step, left.slopes))
        size = float(np.abs(step * gauge.reach).max())
        return Iterate(joined, sums, step, inner.decrement + left.decrement, size, inner.factor)
