"""Penalties on the coefficients. Each is one module, and is named here."""

from countfit.solver.penalties.base import Penalty
from countfit.solver.penalties.firth import Firth

PENALTIES: dict[str, Penalty] = {"firth": Firth()}
NO_PENALTY = Penalty()

__all__ = ["NO_PENALTY", "PENALTIES", "Penalty"]
