"""The maximum of the likelihood, in a model file: its finite part, covariance and directions of divergence."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from countfit.design.design import Design
from countfit.engine.basis import Basis
from countfit.engine.limits import Limit
from countfit.engine.problem import Likelihood
from countfit.families import Family
from countfit.model.estimate import Estimate
from countfit.model.saving.document import Entry
from countfit.numerics.types import Array


def write_solution(estimate: Estimate) -> dict[str, Any]:
    """An ordinary maximum needs only its values and their covariance."""
    likelihood = estimate.likelihood
    basis = estimate.likelihood.basis
    solution: dict[str, Any] = {"values": estimate.z, "covariance": write_symmetric(estimate.covariance)}
    if basis.origin.any() or not np.array_equal(basis.columns, np.arange(estimate.design.size)):
        solution["subspace"] = {"origin": basis.origin, "axes": basis.columns, "vectors": basis.vectors}
    if likelihood.has_limit:
        solution["limit"] = _write_limit(likelihood.limit)
    if likelihood.snap:
        solution["edge_tolerance"] = likelihood.snap
    if len(estimate.aliased):
        solution["aliased"] = {"positions": estimate.aliased, **_write_limit(estimate.aliases)}
    return solution


def read_solution(entry: Entry, design: Design, family: Family) -> dict[str, Any]:
    """Fields of an `Estimate`."""
    size = design.size
    basis = Basis.whole(design)
    if subspace := entry["subspace"]:
        axes = subspace["axes"].positions(size, least=-1)
        if len(axes) > size:
            raise subspace["axes"].damaged("are more than the coefficients")
        vectors = subspace["vectors"].array(int(np.count_nonzero(axes < 0)), size)
        basis = Basis(design, subspace["origin"].array(size), axes, vectors)
    elif entry["limit"]:
        basis = basis.moved_to(basis.origin)
    snap = float(entry["edge_tolerance"].array()) if entry["edge_tolerance"] else 0.0
    return {
        "likelihood": Likelihood(family, basis, _read_limit(entry["limit"], size), snap=snap),
        "z": entry["values"].array(len(basis)),
        "aliased": entry["aliased"]["positions"].positions(size) if entry["aliased"] else np.zeros(0, np.intp),
        "aliases": _read_limit(entry["aliased"], size),
    }


def write_symmetric(matrix: Array) -> list[Array]:
    """Rows up to the diagonal, or whole rows if rounding has left the two halves different."""
    is_symmetric = np.array_equal(matrix, matrix.T, equal_nan=True)
    return [row[: j + 1] if is_symmetric else row for j, row in enumerate(matrix)]


def read_symmetric(entry: Entry, size: int) -> Array:
    rows = [row.value for row in entry]
    if [isinstance(row, list) and len(row) for row in rows] != list(range(1, size + 1)):
        return entry.array(size, size, finite=False)
    matrix = np.empty((size, size))
    lower = np.tri(size, dtype=bool)
    matrix[lower] = matrix.T[lower] = replace(entry, value=list(chain(*rows))).array(None, finite=False)
    return matrix


def _write_limit(limit: Limit) -> dict[str, Any]:
    return {"directions": limit.directions, "flat": limit.flat, "column_sizes": limit.sizes, "void": limit.void}


def _read_limit(entry: Entry, size: int) -> Limit:
    if not entry:
        return Limit.none(size)
    directions, flat = (entry[name].array(None, size) for name in ("directions", "flat"))
    return Limit(directions, flat, entry["column_sizes"].array(size), tuple(entry["void"].positions(size).tolist()))
