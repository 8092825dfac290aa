"""How many quadrature points a model takes: at first, after a check, and at most."""

from countfit.errors import OptionError
from countfit.latent.base import PROPAGATION, Latent
from countfit.latent.random.modes import GroupedBlock
from countfit.latent.random.quadrature import MOST_NODES, MOST_POINTS

# The points for a single random column, unless the user names others.
DEFAULT_POINTS = 15
# The first rule after Laplace's, by the number of columns; with more it has three points.
FIRST_POINTS = {1: 15, 2: 7, 3: 5}
# Of rows times nodes. One grouping takes its nodes in turn, and several hold about twenty such arrays.
MOST_TERMS = 100_000_000
MOST_HELD_TERMS = 16_000_000
# Of the pairs of other effects that meet in a level, and of the entries in their precision.
MOST_PAIRS = 10_000_000


def points_for(grouped: GroupedBlock, quadrature: int | None) -> int:
    """The number of points to start with, after refusing one that is too many."""
    structure = grouped.structure
    if quadrature is None:
        return DEFAULT_POINTS if len(structure.names) == 1 and structure.takes_quadrature else 1
    if quadrature > 1 and structure.series:
        raise OptionError("The times of an ar1 term are correlated, so quadrature can't take them. Use quadrature=1.")
    columns = grouped.integrated_columns
    if int(quadrature) ** columns > MOST_NODES:
        raise OptionError(
            f"quadrature={quadrature} over {columns} random columns is {int(quadrature) ** columns:,} nodes; the "
            f"limit is {MOST_NODES:,}. Use at most quadrature={int(MOST_NODES ** (1 / columns))}."
        )
    if quadrature > 1 and len(structure.groupings) > 1 and not is_affordable(grouped, int(quadrature)):
        raise OptionError(
            f"quadrature={quadrature} needs too much memory for so many rows or crossed levels. Use fewer points, or "
            "quadrature=1."
        )
    return int(quadrature)


def is_affordable(grouped: GroupedBlock, points: int) -> bool:
    """Whether the `integrated` grouping can take this many points, within the limits of time and memory."""
    structure = grouped.structure
    nodes = points**grouped.integrated_columns
    terms = nodes * grouped.z_matrix.rows
    if structure.series or nodes > MOST_NODES:
        return False
    if len(structure.groupings) == 1:
        return terms <= MOST_TERMS
    if terms * len(structure.predictors) > MOST_HELD_TERMS:
        return False
    cells = grouped.others.cells_by_level
    return max(int(cells @ cells), grouped.others.entries) <= MOST_PAIRS


def finest(fit: Latent, fits: list[Latent]) -> int:
    """The most quadrature points of the `fits` that integrate as many columns as this one, or `PROPAGATION`."""
    if any(each.points == PROPAGATION for each in fits):
        return PROPAGATION
    columns = fit.integrated_columns
    return max(next_rule(1, columns), *(each.points for each in fits if each.integrated_columns == columns))


def next_rule(points: int, columns: int) -> int:
    """The next rule, with about twice the points. That after the finest serves only to check it."""
    if points == 1:
        return FIRST_POINTS.get(columns, 3)
    doubled = 2 * points + (1 if columns == 1 else -1)
    return min(doubled, MOST_POINTS) if points < MOST_POINTS else doubled
