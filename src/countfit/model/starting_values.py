"""Where a fit starts, if that is given in the user's coefficients."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from countfit.errors import OptionError, counted, listing, suggestion
from countfit.numerics.types import Array
from countfit.solver.problem import Problem


def start_at(problem: Problem, values: Array) -> Array:
    """The free coefficients at these values of the user's P coefficients."""
    design = problem.subspace.design
    return problem.subspace.coordinates(np.linalg.solve(design.to_user(np.eye(design.size)).T, values))


@np.errstate(all="ignore")
def start_given(problem: Problem, start: Any) -> Array:
    """The free coefficients for the option `start`. Those that it leaves out start where they would by default."""
    design = problem.subspace.design
    constants = design.constant_positions
    positions = {name: j for j, name in enumerate(design.names(problem.family)) if j not in constants}
    is_named = isinstance(start, Mapping | pd.Series)
    for name in start.keys() if is_named else ():
        if name not in positions:
            raise OptionError(f"start names {name!r}, which is no coefficient. {suggestion(str(name), positions)}")
    names = list(start.keys() if is_named else positions)
    try:
        given = np.array([start[name] for name in names] if is_named else start, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        given = np.array([np.nan])
    if given.shape != (len(names),) or not np.isfinite(given).all():
        raise OptionError(
            f"start must be {counted(len(positions), 'finite number')}, for {listing(positions)}, or a dict of "
            "some of them by name."
        )
    values = design.to_user(problem.subspace.point(problem.constant_start(problem.likelihood_on(problem.subspace))))
    values[[positions[name] for name in names]] = given
    return start_at(problem, values)
