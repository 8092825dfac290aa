"""Fit a formula to data."""

from collections import Counter
from typing import Any

from countfit.data.inputs import as_data
from countfit.design.rows import Rows, blas_held
from countfit.design.screening import Survey
from countfit.design.streamed.rows import fitting_rows
from countfit.engine.solve import Solver
from countfit.errors import ConvergenceError, FormulaError
from countfit.families import Family
from countfit.model.absorbed.fitting import fit_absorbed
from countfit.model.covariance import cluster_notes
from countfit.model.estimate import Estimate
from countfit.model.findings import examine
from countfit.model.firth import FirthSolver
from countfit.model.fitted import Training
from countfit.model.mixed.fitting import MixedSetup, as_mixed, check_mixed
from countfit.model.options import Options
from countfit.model.specify import specify, wanted_names, with_inputs


def fit_model(formula: str, data: Any, options: Options, is_saved: bool = False) -> Estimate:
    """A model that `is_saved` keeps the names in its file, whatever they are."""
    family = options.checked_family()
    source = as_data(data, lambda: wanted_names(formula, options))
    table, inputs = with_inputs(source, options.by_row)
    spec = specify(formula, options, family, source.names, inputs)
    check_mixed(spec, options, family)
    rows, family, survey = fitting_rows(spec, table, family)
    if not is_saved and len(set(names := rows.design.names(family))) < len(names):
        shared = Counter(names).most_common(1)[0][0]
        raise FormulaError(f"Two coefficients would be called {shared!r}. Rename or leave out the column in that name.")
    try:
        return fit_rows(formula, options, rows, family, survey, source)
    except ConvergenceError as error:
        if not family.link.multiplies or not any(node.kind == "name" for node in spec.offsets["mean"]):
            raise
        hint = "The offset is added to the log of the mean: if it is an amount, such as time, give it as exposure=."
        raise ConvergenceError(f"{error} {hint}") from None


def fit_rows(formula: str, options: Options, rows: Rows, family: Family, survey: Survey, data: Any) -> Estimate:
    """`data` is what a later `update` fits to."""
    if rows.design.spec.absorbed:
        return fit_absorbed(rows, lambda kind: _fit_by(kind, formula, options, rows, family, survey, data))
    if rows.design.spec.random:
        return as_mixed(_fit_by(MixedSetup(options.quadrature), formula, options, rows, family, survey, data))
    return _fit_by(FirthSolver if options.penalty else Solver, formula, options, rows, family, survey, data)


def _fit_by(
    kind: type[Solver] | MixedSetup,
    formula: str,
    options: Options,
    rows: Rows,
    family: Family,
    survey: Survey,
    data: Any,
) -> Estimate:
    cautions = cluster_notes(rows.design)
    with blas_held(rows):
        solver = kind.prepare(rows, family)
        optimum, notes = examine(solver, solver.solve(scoring=options.method == "fisher"))
    assert rows.design.spec.response is not None
    return Estimate(
        formula=formula,
        options=options,
        likelihood=optimum.likelihood,
        z=optimum.z,
        aliased=solver.aliased,
        aliases=solver.aliases,
        nobs=survey.nobs,
        iterations=optimum.iterations,
        notes=(*survey.notes(rows.design.spec.response.label, family), *notes, *cautions),
        training=Training(data, solver, optimum),
    )
