"""The table that compares the candidates of an analysis."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from countfit.analysis.choice import OUTCLASSED, TIED, Choice
from countfit.api.fit import Fit
from countfit.checking.completed import completed
from countfit.checking.terms import totals
from countfit.model.overdispersion import dispersion_ratio


def comparison(fits: Mapping[str, Fit], choice: Choice, is_adequate: bool) -> pd.DataFrame:
    """The table of `Analysis.comparison`, with a row for each fit."""
    rows = {}
    for name, fit in fits.items():
        estimate = fit._estimate
        has_ratio = fit.df_resid > 0 and not estimate.family.categories
        # With weights, each family would count its zeros in its own way, and none as the data do.
        has_zeros = estimate.family.support == "counts" and fit.loglik is not None and estimate.options.weights is None
        rows[name] = {
            "family": fit.family,
            "parameters": estimate.parameter_count,
            "loglik": fit.loglik,
            "aic": fit.aic,
            "bic": fit.bic,
            "dispersion": dispersion_ratio(completed(estimate)) if has_ratio else None,
            "expected_zeros": totals(completed(estimate)).expected_zeros if has_zeros else None,
            "status": _status(name, choice, is_adequate, fits),
        }
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("model")
    table = table.astype(dict.fromkeys(["loglik", "aic", "bic", "dispersion", "expected_zeros"], float))
    # Between a density and Poisson's formula at fractions, likelihoods can't be compared.
    if any(fits[name]._estimate.family.is_continuous for name in choice.scores):
        table.loc[list(choice.barred), ["loglik", "aic", "bic", "expected_zeros"]] = np.nan
    table.insert(5, "delta_bic", table["bic"] - table.loc[list(choice.scores) or table.index, "bic"].min())
    return table


def _status(name: str, choice: Choice, is_adequate: bool, fits: Mapping[str, Fit]) -> str:
    """A few words on how a model fared."""
    if name == choice.name:
        return "recommended" if is_adequate else "closest"
    if name in choice.barred:
        return "ruled out"
    if choice.faults.get(name):
        return "fails the checks"
    if name not in choice.scores:
        return "corrects errors only"
    gap = (fits[name].bic or 0.0) - min(fits[each].bic or 0.0 for each in choice.scores)
    if gap <= TIED:
        return "about as good"
    return "less supported" if gap <= OUTCLASSED else "far less supported"
