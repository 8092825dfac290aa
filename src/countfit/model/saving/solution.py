"""The maximum of the likelihood, in a model file: its finite part, covariance and directions of divergence."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from countfit.design.design import Design
from countfit.families import Family
from countfit.model.estimate import FittedModel
from countfit.model.saving.document import Entry
from countfit.numerics.types import Array
from countfit.solver.likelihood import Likelihood
from countfit.solver.recession import RecessionCone
from countfit.solver.subspace import Subspace


def write_solution(estimate: FittedModel) -> dict[str, Any]:
    """An ordinary maximum needs only its values and their covariance."""
    likelihood = estimate.likelihood
    subspace = estimate.likelihood.subspace
    solution: dict[str, Any] = {"values": estimate.free, "covariance": write_symmetric(estimate.covariance)}
    if subspace.origin.any() or not np.array_equal(subspace.columns, np.arange(estimate.design.size)):
        solution["subspace"] = {"origin": subspace.origin, "axes": subspace.columns, "vectors": subspace.vectors}
    if likelihood.has_limit:
        solution["limit"] = _write_limit(likelihood.limit)
    if likelihood.active_tolerance:
        solution["edge_tolerance"] = likelihood.active_tolerance
    if len(estimate.aliased):
        solution["aliased"] = {"positions": estimate.aliased, **_write_limit(estimate.aliases)}
    return solution


def read_solution(entry: Entry, design: Design, family: Family) -> dict[str, Any]:
    """Fields of an `FittedModel`."""
    size = design.size
    subspace = Subspace.whole(design)
    if saved := entry["subspace"]:
        axes = saved["axes"].positions(size, least=-1)
        if len(axes) > size:
            raise saved["axes"].damaged("are more than the coefficients")
        vectors = saved["vectors"].array(int(np.count_nonzero(axes < 0)), size)
        subspace = Subspace(design, saved["origin"].array(size), axes, vectors)
    elif entry["limit"]:
        subspace = subspace.moved_to(subspace.origin)
    active_tolerance = float(entry["edge_tolerance"].array()) if entry["edge_tolerance"] else 0.0
    return {
        "likelihood": Likelihood(
            family, subspace, _read_limit(entry["limit"], size), active_tolerance=active_tolerance
        ),
        "free": entry["values"].array(len(subspace)),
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


def _write_limit(limit: RecessionCone) -> dict[str, Any]:
    return {
        "directions": limit.directions,
        "flat": limit.null_directions,
        "column_sizes": limit.sizes,
        "void": limit.vanished,
    }


def _read_limit(entry: Entry, size: int) -> RecessionCone:
    if not entry:
        return RecessionCone.none(size)
    directions, flat = (entry[name].array(None, size) for name in ("directions", "flat"))
    return RecessionCone(
        directions, flat, entry["column_sizes"].array(size), tuple(entry["void"].positions(size).tolist())
    )
