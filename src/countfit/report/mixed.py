"""What a summary says of random effects."""

from collections.abc import Iterator

import numpy as np

from countfit.errors import counted
from countfit.model.estimate import FittedModel
from countfit.numerals import number


def random_lines(estimate: FittedModel) -> Iterator[tuple[str, str]]:
    yield (
        "Groups",
        ", ".join(f"{label} ({counted(count, 'level')})" for label, count in estimate.latent.groupings.items()),
    )
    points = estimate.latent.points
    yield "Likelihood", "Laplace's approximation" if points == 1 else f"adaptive quadrature, {points} points"


def random_section(estimate: FittedModel) -> tuple[str, list[str], list[list[str]], str]:
    """The fields of a `Section`."""
    table = estimate.random_table(0.95)
    rows = []
    for name, (value, error, low, high) in zip(table.index, table.to_numpy(), strict=True):
        cells = [number(error), f"{number(low)} to {number(high)}"] if np.isfinite(error) else ["", ""]
        rows.append([name, number(value), *cells])
    reading = (
        f"Standard deviations are on the {estimate.family.link.name} scale. The coefficients compare rows with the "
        "same random effects."
    )
    return "Random effects", ["", "estimate", "std. error", "95% interval"], rows, reading
