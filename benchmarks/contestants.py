"""The same job in each library: from a DataFrame to estimates with their standard errors."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Model:
    """`groups` are absorbed if `absorbs`, and otherwise have random intercepts."""

    columns: list[str]
    family: str = "poisson"
    exposure: str | None = None
    zero_columns: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    absorbs: bool = False

    @property
    def formula(self) -> str:
        random = [] if self.absorbs else [f"(1 | {group})" for group in self.groups]
        zero = " | " + " + ".join(self.zero_columns) if self.zero_columns else ""
        return "y ~ " + " + ".join(self.columns + random) + zero


def countfit(model: Model, data: pd.DataFrame) -> Any:
    import countfit as cf

    # Laplace is what the peers compute.
    grouping = {"absorb": model.groups} if model.absorbs else {"quadrature": 1} if model.groups else {}
    return cf.fit(model.formula, data, model.family, exposure=model.exposure, **grouping).table()


def glum(model: Model, data: pd.DataFrame) -> Any:
    import numpy as np
    from glum import GeneralizedLinearRegressor

    rows = {"X": data[model.columns], "y": data.y, "offset": model.exposure and np.log(data[model.exposure])}
    fit = GeneralizedLinearRegressor(family=model.family, alpha=0, drop_first=True).fit(**rows)
    return fit.std_errors(**rows, dispersion=1.0, robust=False)


def rustystats(model: Model, data: pd.DataFrame) -> Any:
    import polars as pl
    from rustystats import glm_dict

    terms = {name: {"type": "categorical" if data[name].dtype == "category" else "linear"} for name in model.columns}
    return glm_dict("y", terms, pl.from_pandas(data), family=model.family, exposure=model.exposure).fit().bse()


def gpboost(model: Model, data: pd.DataFrame) -> Any:
    from gpboost import GPModel

    likelihood = {"poisson": "poisson", "negbin": "negative_binomial"}[model.family]
    fit = GPModel(likelihood=likelihood, group_data=data[model.groups].apply(lambda group: group.cat.codes))
    fit.fit(data.y, data[model.columns].assign(intercept=1.0))
    return fit.get_coef(std_err=True)


def fastglm(model: Model) -> str:
    if model.zero_columns:
        counts = {"zip": "poisson", "zinb": "negbin"}[model.family]
        return f"vcov(fastglm::fastglm_zi({model.formula}, data, dist = '{counts}'))"
    call = "fastglm_nb(" if model.family == "negbin" else f"fastglm(family = {model.family}(), "
    return f"fastglm::{call}model.matrix({model.formula}, data), data$y, method = 2)$se"


def fixest(model: Model) -> str:
    return f"fixest::se(fixest::fepois({model.formula} | {' + '.join(model.groups)}, data, nthreads = 0), 'iid')"


IN_PYTHON = {work.__name__: work for work in (countfit, glum, rustystats, gpboost)}
IN_R = {work.__name__: work for work in (fastglm, fixest)}
