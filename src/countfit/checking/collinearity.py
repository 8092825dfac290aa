"""Generalized variance inflation (Fox and Monette), by term, so that it doesn't depend on a factor's coding."""

import numpy as np
import pandas as pd

from countfit.checking.tolerances import TINY
from countfit.checking.verdict import Check, label_phrase
from countfit.errors import OptionError
from countfit.model.fitted import FittedModel
from countfit.model.wald import labels
from countfit.numerals import size_phrase
from countfit.numerics.linear import generalized_inverse
from countfit.numerics.types import Array

# The usual bound of 5 on a variance inflation factor, as one on a standard error.
INFLATED = 5**0.5
# The pseudo-inverse drops only exact zeros: a tiny eigenvalue is the very collinearity that is measured.
RANK_TOLERANCE = 1e-17


def variance_inflation(estimate: FittedModel) -> Check:
    """The generalized variance inflation factor of each term, with a verdict."""
    design = estimate.design
    finite = np.isfinite(estimate.coefficients)
    found: dict[str, tuple[float, int]] = {}
    for part, layout, span in zip(estimate.family.parts, design.layouts, design.spans, strict=True):
        if part.role == "dispersion":
            continue
        terms = {part.prefix + t.label: span.start + layout.columns_of(t) for t in layout.terms if t.variables}
        found |= _of_part(estimate, {label: columns[finite[columns]] for label, columns in terms.items()})
    if not found:
        raise OptionError("The model has no predictor, so no variance is inflated.")
    gvif, df = map(np.array, zip(*found.values(), strict=True))
    factors = gvif ** (0.5 / np.maximum(df, 1))
    table = pd.DataFrame({"gvif": gvif, "df": df, "se_factor": factors}, labels(list(found)), copy=False)
    return Check.of(table, _verdict(estimate, list(found), factors))


def _of_part(estimate: FittedModel, terms: dict[str, Array]) -> dict[str, tuple[float, int]]:
    """The GVIF and the df of each term of one predictor, given the positions of its finite coefficients."""
    if not terms:
        return {}
    covariance = _covariance(estimate, np.concatenate(list(terms.values())))
    errors = np.sqrt(np.maximum(covariance.diagonal(), TINY))
    correlation = covariance / errors / errors[:, None]
    both = np.array([correlation, np.linalg.pinv(correlation, RANK_TOLERANCE, hermitian=True)])
    found = {}
    start = 0
    for label, own in terms.items():
        span = slice(start, start + len(own))
        start = span.stop
        log_gvif = np.linalg.slogdet(both[:, span, span])[1].sum()
        found[label] = (float(np.exp(log_gvif)) if len(own) else np.nan, len(own))
    return found


def _covariance(estimate: FittedModel, columns: Array) -> Array:
    """The covariance of these slopes in the solver's units, which have the same correlations as the user's."""
    if estimate.likelihood.active_tolerance:
        # Rows on the edge of a link's domain have infinite working weights, which would tie any columns together.
        subspace = estimate.problem.subspace
        inverse = generalized_inverse(estimate.problem.cross_products())
    else:
        subspace = estimate.likelihood.subspace
        inverse = estimate.leverage.inverse
    slopes = subspace.to_free(np.eye(estimate.design.size)[columns])
    return np.asarray(slopes @ inverse @ slopes.T)


def _verdict(estimate: FittedModel, terms: list[str], factors: Array) -> str:
    """The verdict in words, about the term whose standard error is widened most."""
    lost = set(np.flatnonzero(~np.isfinite(estimate.coefficients))) - set(estimate.design.intercepts)
    caveat = " Aliased and infinite coefficients are left out." if lost else ""
    if np.isnan(factors).all():
        return "No predictor has a finite estimate."
    top = int(np.nanargmax(factors))
    worst = f"{size_phrase(factors[top])} times, for {label_phrase(terms[top])}"
    if factors[top] < INFLATED:
        return f"Little collinearity: it widens a standard error at most {worst}.{caveat}"
    if estimate.design.has_interactions:
        caveat += " Interactions inflate their main effects harmlessly; centre the variables to see what is left."
    return f"Collinearity widens standard errors up to {worst}: its effect is hard to tell from the others'.{caveat}"
