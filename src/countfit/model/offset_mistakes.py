"""The usual mistakes with an offset: an exposure that is given twice, or without its logarithm."""

from itertools import combinations

import numpy as np

from countfit.design.rows import Rows
from countfit.design.spec import is_logarithm
from countfit.errors import OptionError
from countfit.families import Family
from countfit.families.outcome import product
from countfit.model.exposure import SAMPLED_ROWS, differ_by_a_constant, evaluated, has_rates
from countfit.notes import Note
from countfit.numerics.special import half_deviance
from countfit.numerics.types import Array
from countfit.solver.newton_run import Optimum

# The drop in the scaled deviance, of a chi-square's size, beyond which an offset is taken to lack its logarithm.
CLEARLY_BETTER = 15.0


@np.errstate(all="ignore")
def refuse_repeated_exposure(rows: Rows, family: Family) -> None:
    """Refuse an exposure that is also an offset, which would make the mean proportional to its square."""
    design = rows.design
    amount = design.spec.inputs.get("exposure")
    offsets = design.spec.offsets["mean"]
    if len(offsets) + (amount is not None) < 2 or not has_rates(family):
        return
    table = rows.sample(SAMPLED_ROWS).used_table()
    logarithms = [(f"the offset {node.label.removesuffix('=')}", evaluated(node, table, design)) for node in offsets]
    if amount is not None:
        label = amount.label.removesuffix("=")
        logarithms.append((f"the exposure {label}", np.log(evaluated(amount, table, design))))
    for (first, a), (second, b) in combinations(logarithms, 2):
        if differ_by_a_constant(a, b):
            raise OptionError(
                f"This counts one exposure twice, as {first} and as {second}. Give it once; for a product of two "
                'amounts, write exposure="a * b".'
            )


@np.errstate(all="ignore")
def offset_notes(rows: Rows, optimum: Optimum) -> list[Note]:
    """A note on each offset that the counts follow better as an exposure, and so seems to lack its logarithm."""
    design = rows.design
    likelihood = optimum.likelihood
    doubtful = [node for node in design.spec.offsets["mean"] if not is_logarithm(node)]
    if not doubtful or not has_rates(likelihood.family):
        return []
    block = rows.sample(SAMPLED_ROWS).whole_block()
    assert block.source is not None
    table, positions = block.source
    y = block.outcome.y
    fitted = likelihood.family.mean(block.outcome, likelihood.predictors(block, optimum.free))[()]
    notes = []
    for node in doubtful:
        offset = evaluated(node, table.take(positions), design)
        if not offset.min() > 0:
            continue
        with_terms = _poisson_deviance(y, fitted * offset * np.exp(offset.min() - offset))
        # A large offset ruins the coefficients and takes fitted means to zero, so the amount is also tried alone.
        as_exposure = np.fmin(with_terms, _poisson_deviance(y, product(offset, block.outcome.exposure)))
        if _poisson_deviance(y, fitted) - as_exposure > CLEARLY_BETTER * max(as_exposure / len(y), 1.0):
            message = (
                f"The offset {node.label.removesuffix('=')!r} is added to the log of the mean, but the counts follow "
                "it as an amount, such as a time or a population. If it is one, give it as exposure=."
            )
            notes.append(Note("offset", message))
    return notes


def _poisson_deviance(y: Array, shape: Array) -> float:
    """The Poisson deviance of means that are proportional to `shape`, and have the counts' total."""
    mu = shape * (y.sum() / np.sum(shape))
    return 2 * float(half_deviance(y, mu, y - mu).sum())
