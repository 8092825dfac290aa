"""Fitted models: fitting, refitting, covariance, prediction and saving. Higher layers never import the solver."""

from countfit.solver.leverage import Leverage
from countfit.solver.likelihood import Likelihood

# A function of the rows holds one of these, which unlike the fit can be sent to where the rows are.
__all__ = ["Leverage", "Likelihood"]
