"""The maximum of the likelihood, in a model file: its finite part, covariance and directions of divergence."""

from typing import Any

import numpy as np

from countfit.design.design import Design
from countfit.entries import Entry, write_symmetric
from countfit.families import Family
from countfit.model.fitted import FittedModel
from countfit.numerics.types import Array
from countfit.solver.likelihood import Likelihood
from countfit.solver.recession import RecessionCone
from countfit.solver.subspace import Subspace


def write_solution(estimate: FittedModel) -> dict[str, Any]:
    """The section of a model file for the maximum. An ordinary one needs only its values and their covariance."""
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


def read_solution(entry: Entry, design: Design, family: Family) -> tuple[Likelihood, Array, Array, RecessionCone]:
    """The `likelihood`, `free`, `aliased` and `aliases` of a `FittedModel`."""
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
    return (
        Likelihood(family, subspace, _read_limit(entry["limit"], size), active_tolerance=active_tolerance),
        entry["values"].array(len(subspace)),
        entry["aliased"]["positions"].positions(size) if entry["aliased"] else np.zeros(0, np.intp),
        _read_limit(entry["aliased"], size),
    )


def _write_limit(limit: RecessionCone) -> dict[str, Any]:
    """The entry for a recession cone."""
    return {
        "directions": limit.directions,
        "flat": limit.null_directions,
        "column_sizes": limit.sizes,
        "void": limit.vanished,
    }


def _read_limit(entry: Entry, size: int) -> RecessionCone:
    """The recession cone in an entry; the empty one if there is no entry."""
    if not entry:
        return RecessionCone.none(size)
    directions, flat = (entry[name].array(None, size) for name in ("directions", "flat"))
    return RecessionCone(
        directions, flat, entry["column_sizes"].array(size), tuple(entry["void"].positions(size).tolist())
    )
