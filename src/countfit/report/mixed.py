"""What a summary says of random effects."""

from collections.abc import Iterator

import numpy as np

from countfit.errors import counted
from countfit.model.mixed.components import components
from countfit.model.mixed.estimate import MixedEstimate
from countfit.numerals import number


def random_lines(estimate: MixedEstimate) -> Iterator[tuple[str, str]]:
    yield "Groups", ", ".join(f"{each.label} ({counted(each.count, 'level')})" for each in estimate.structure.groupings)
    points = estimate.points
    yield "Likelihood", "Laplace's approximation" if points == 1 else f"adaptive quadrature, {points} points"


def random_section(estimate: MixedEstimate) -> tuple[str, list[str], list[list[str]], str]:
    """The fields of a `Section`."""
    table = components(estimate, 0.95)
    rows = []
    for name, (value, error, low, high) in zip(table.index, table.to_numpy(), strict=True):
        cells = [number(error), f"{number(low)} to {number(high)}"] if np.isfinite(error) else ["", ""]
        rows.append([name, number(value), *cells])
    reading = (
        f"Standard deviations are on the {estimate.family.link.name} scale. The coefficients compare rows with the "
        "same random effects."
    )
    return "Random effects", ["", "estimate", "std. error", "95% interval"], rows, reading
