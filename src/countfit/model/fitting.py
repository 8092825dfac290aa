"""Fit a formula to data."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from countfit.data.inputs import as_data
from countfit.design.rows import Rows, blas_held
from countfit.design.screening import DataSummary
from countfit.design.streamed.rows import fitting_rows
from countfit.errors import ConvergenceError, FormulaError
from countfit.families import Family
from countfit.model.absorbed.fitting import fit_absorbed
from countfit.model.covariance import cluster_notes
from countfit.model.estimate import FittedModel
from countfit.model.findings import examine
from countfit.model.firth import FirthSolver
from countfit.model.fitted import Training
from countfit.model.mixed.fitting import MixedSetup, as_mixed, check_mixed
from countfit.model.options import Options
from countfit.model.specify import specify, wanted_names, with_inputs
from countfit.numerics.types import Array
from countfit.solver.solve import Solver


def fit_model(
    formula: str, data: Any, options: Options, is_saved: bool = False, near: FittedModel | None = None
) -> FittedModel:
    """A model that `is_saved` keeps the names in its file, whatever they are.

    With `near`, a fit of the same model without latent effects, it seeks the maximum that that one is at.
    """
    family = options.checked_family()
    source = as_data(data, lambda: wanted_names(formula, options), options.encoding)
    with_values, inputs = with_inputs(source, options.by_row)
    spec = specify(formula, options, family, source.names, inputs)
    table = with_values.needing(spec.columns)
    source = table if with_values is source else source.needing(spec.columns)
    check_mixed(spec, options, family)
    rows, family, summary = fitting_rows(spec, table, family)
    source.details.check_codes(spec.levelled)
    if not is_saved and len(set(names := rows.design.names(family))) < len(names):
        shared = Counter(names).most_common(1)[0][0]
        raise FormulaError(f"Two coefficients would be called {shared!r}. Rename or leave out the column in that name.")
    fit_by = partial(_fit_by, formula, options, rows, family, summary, source)
    try:
        if spec.absorbed:
            return fit_absorbed(rows, fit_by)
        if spec.random:
            return as_mixed(fit_by(MixedSetup(options.quadrature)))
        return fit_by(FirthSolver if options.penalty else Solver, near)
    except ConvergenceError as error:
        if not family.link.multiplies or not any(node.kind == "name" for node in spec.offsets["mean"]):
            raise
        hint = "The offset is added to the log of the mean: if it is an amount, such as time, give it as exposure=."
        raise ConvergenceError(f"{error} {hint}") from None


def _fit_by(
    formula: str,
    options: Options,
    rows: Rows,
    family: Family,
    summary: DataSummary,
    data: Any,
    kind: type[Solver] | MixedSetup,
    near: FittedModel | None = None,
) -> FittedModel:
    """`data` is what a later `update` fits to."""
    cautions = cluster_notes(rows.design)
    with blas_held(rows):
        solver = kind.prepare(rows, family)
        if near is None:
            optimum = solver.solve(scoring=options.method == "fisher")
        else:
            optimum = solver.solve(start=_start_near(near, solver), explore=False)
        optimum, notes = examine(solver, optimum)
    assert rows.design.spec.response is not None
    return FittedModel(
        formula=formula,
        options=options,
        likelihood=optimum.likelihood,
        free=optimum.free,
        aliased=solver.aliased,
        aliases=solver.aliases,
        nobs=summary.nobs,
        iterations=optimum.iterations,
        notes=(*data.details.notes(), *summary.notes(rows.design.spec.response.label, family), *notes, *cautions),
        training=Training(data, solver, optimum),
    )


def _start_near(near: FittedModel, solver: Solver) -> Array:
    """Its design may have other centres and units, as those come from a sample of the rows."""
    design = solver.subspace.design
    values = near.design.to_user(near.likelihood.subspace.point(near.free))
    return solver.subspace.coordinates(np.linalg.solve(design.to_user(np.eye(design.size)).T, values))
