"""The one result type, and the functions that make it."""

import inspect
import os
from typing import Any

from countfit.api.absorbed import Absorbed
from countfit.api.checking import Checking
from countfit.api.effects import Effects
from countfit.api.inference import Inference
from countfit.api.mixed import Mixed
from countfit.api.plots import Plotting
from countfit.api.prediction import Prediction
from countfit.families import Family, make_family
from countfit.formula.terms import updated, without_zero_part
from countfit.model.arrays import as_arrays
from countfit.model.fitting import fit_model
from countfit.model.options import Options
from countfit.report.html import render
from countfit.report.summary import summarize
from countfit.report.text import summary_text


class Fit(Absorbed, Mixed, Prediction, Inference, Effects, Plotting, Checking):
    """A fitted model. Print it for a summary."""

    def update(self, formula: str | None = None, data: Any = None, **options: Any) -> "Fit":
        """Fit again with changes. As in R, a dot stands for that part of the formula: ". ~ . + x"."""
        estimate = self._estimate
        keeps_zero_part = "family" not in options or make_family(options["family"]).has_zero_part
        old = estimate.formula if keeps_zero_part else without_zero_part(estimate.formula)
        formula = old if formula is None else updated(old, formula)
        data = estimate.trained.data if data is None else data
        return Fit(fit_model(formula, data, estimate.options.changed(options)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its rows, as a JSON file for `cf.load`."""
        from countfit.model.saving.document import write_document
        from countfit.model.saving.sections import write_sections

        write_document(path, write_sections(self._estimate, self.notes))

    def __repr__(self) -> str:
        return summary_text(summarize(self._estimate, self.notes))

    def _repr_html_(self) -> str:
        return render("summary.html", summary=summarize(self._estimate, self.notes))


# Python's error for a wrong argument names the class that defines the method, and users know only `Fit`.
for _name, _method in inspect.getmembers(Fit, inspect.isfunction):
    _method.__qualname__ = f"Fit.{_name}"


def fit(
    formula: str,
    data: Any,
    family: str | Family | type[Family] = "poisson",
    link: str | None = None,
    **options: Any,
) -> Fit:
    """Fit a regression.

    formula: R's notation, as in "y ~ a * log(x)"; "y ~ x | z" adds a zero part.
    data: a pandas, polars or Arrow table, a dict of arrays, or the path of a file.
    family: poisson, quasipoisson, negbin, negbin1, zip, zinb, hurdle_poisson, hurdle_negbin, truncated_poisson,
        truncated_negbin, genpoisson, compoisson, gaussian, binomial, quasibinomial, gamma, multinomial, or a
        `Family` of your own.
    link, zero_link: log, identity, sqrt, inverse, logit, probit, cloglog or cauchit.
    exposure, offset: a column's name, or values. Exposure multiplies the mean; an offset adds to eta.
    weights, freq: prior weights as in R's glm; the number of times that each row occurs.
    scale: "pearson", "deviance" or a number, which multiplies the variances.
    theta: holds the negative binomial's theta fixed.
    dispersion: a one-sided formula for log(theta), such as "~ site".
    absorb: columns whose levels are fitted as fixed effects, and left out of the tables.
    quadrature: adaptive Gauss-Hermite points for random effects such as (1 | g); 1 is Laplace's approximation.
    information: "observed" or "expected" (as in R's glm).
    method: "newton" or "fisher".
    cov: "HC0" to "HC3", for standard errors that don't rely on the family's variance.
    cluster: one or two columns, within whose groups the rows may be correlated.
    penalty: "firth", for Jeffreys-prior estimates, which are finite under separation.
    encoding: that of a text file given as `data`, such as "cp1250".
    """
    return Fit(fit_model(formula, data, Options.of(family=family, link=link, **options)))


def fit_arrays(
    X: Any, y: Any, family: str | Family | type[Family] = "poisson", link: str | None = None, **options: Any
) -> Fit:
    """`fit` for a ready NumPy or SciPy sparse matrix, whose columns are named x0, x1, ... No intercept is added."""
    arrays = as_arrays(X, y)
    return fit(arrays.formula, arrays.table, family, link, **options)
