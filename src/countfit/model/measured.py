"""The numbers that describe a fit as a whole: its degrees of freedom, scale, deviance and likelihood."""

from functools import cached_property

import numpy as np

from countfit.design.rows import Block
from countfit.model.covariance import cluster_counts
from countfit.model.fitted import Fitted
from countfit.solver import statistics


class Measured(Fitted):
    @property
    def parameter_count(self) -> int:
        return self.design.size - len(self.aliased) + self.family.free_scale

    @property
    def df_resid(self) -> float:
        return self.nobs - len(self.shown) + sum(j not in self.constants for j in self.aliased.tolist())

    @property
    def df_left(self) -> float:
        """What a sum of squared residuals should come to: `df_resid`, less what latent effects take besides."""
        return self.df_resid

    @property
    def free_share(self) -> float:
        """What the fit leaves of the variance of a row that can vary."""
        return self.df_left / self.nobs

    @property
    def scale_is_estimated(self) -> bool:
        return isinstance(self.options.scale_rule(self.family), str)

    @property
    def has_scale(self) -> bool:
        """Whether an estimated or a given scale multiplies the family's variance."""
        return self.scale_is_estimated or self.scale != 1

    @property
    def df(self) -> float | None:
        """Of the t distribution in tests and intervals; None for the normal."""
        if clusters := cluster_counts(self.design):
            return min(clusters) - 1
        return self.df_resid if self.scale_is_estimated else None

    @cached_property
    def scale(self) -> float:
        rule = self.options.scale_rule(self.family)
        if not isinstance(rule, str):
            return rule
        total = self.pearson_chi2 if rule == "pearson" else self.deviance
        return total / self.df_resid if total is not None and self.df_resid > 0 else np.nan

    @cached_property
    def deviance(self) -> float | None:
        return statistics.deviance(self.rows, self.likelihood, self.free) if self.family.has_deviance else None

    @cached_property
    def null_deviance(self) -> float | None:
        return (
            statistics.null_deviance(self.trained.solver, self.likelihood, self.free)
            if self.family.has_deviance
            else None
        )

    @cached_property
    def pearson_chi2(self) -> float | None:
        return statistics.pearson_chi2(self.rows, self.likelihood, self.free)

    @cached_property
    def largest_count(self) -> int:
        """The largest count, or number of trials, among the rows."""

        def of_block(block: Block) -> float:
            obs = block.outcome
            return float(obs.y.max() if of_counts else 1 if obs.trials is None else obs.trials.max())

        of_counts = self.family.response == "count"
        largest: float = self.rows.fold(of_block, max)
        return round(largest)

    @cached_property
    def loglik(self) -> float | None:
        if self.family.quasi:
            return None
        return statistics.loglik(
            self.rows, self.likelihood, self.free, self.deviance if self.family.free_scale else None
        )

    @property
    def aic(self) -> float | None:
        return None if self.loglik is None else 2 * self.parameter_count - 2 * self.loglik

    @property
    def bic(self) -> float | None:
        return None if self.loglik is None else float(np.log(self.nobs)) * self.parameter_count - 2 * self.loglik
